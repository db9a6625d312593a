"""Labelled motions from a small kinematic model, for trying things with no data set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mmossar.formats import Clip
from mmossar.skeleton import Layout

LAYOUT = 'kinect20'
PITCH, YAW, ROLL = range(3)

# Each joint's parent, and its offset in metres at rest: x to the left, y up, z forward.
TRUNK = dict(
    spine=('pelvis', (0, 0.2, 0)), neck=('spine', (0, 0.3, 0)), head=('neck', (0, 0.2, 0.02))
)
LEFT_SIDE = dict(
    shoulder=('neck', (0.18, -0.05, 0)),
    elbow=('shoulder', (0.02, -0.28, 0)),
    wrist=('elbow', (0, -0.25, 0.02)),
    hand=('wrist', (0, -0.08, 0)),
    hip=('pelvis', (0.09, -0.07, 0)),
    knee=('hip', (0, -0.43, 0.01)),
    ankle=('knee', (0, -0.4, -0.01)),
    foot=('ankle', (0, -0.05, 0.12)),
)
BONES = TRUNK | {
    f'{side}_{joint}': (f'{side}_{parent}' if parent in LEFT_SIDE else parent, (sign * x, y, z))
    for side, sign in (('left', 1), ('right', -1))
    for joint, (parent, (x, y, z)) in LEFT_SIDE.items()
}


class Move(NamedTuple):
    """A joint turns by ``hold`` radians, and swings about that angle ``cycles`` times."""

    joint: str
    axis: int
    hold: float
    swing: float = 0.0
    cycles: float = 2.0


def _both(joint: str, axis: int, hold: float, swing: float = 0.0) -> list[Move]:
    mirror = 1 if axis == PITCH else -1
    right = Move(f'right_{joint}', axis, mirror * hold, mirror * swing)
    return [Move(f'left_{joint}', axis, hold, swing), right]


ACTIONS = dict(
    wave=[Move('right_shoulder', ROLL, -1.4), Move('right_elbow', ROLL, -1.4, 0.5, 3)],
    punch=[Move('right_shoulder', PITCH, -1.0, -0.5), Move('right_elbow', PITCH, -1.0, 0.9)],
    drink=[Move('right_shoulder', PITCH, -0.8), Move('right_elbow', PITCH, -2.2)],
    clap=[*_both('elbow', PITCH, -1.5), *_both('shoulder', YAW, -0.3, 0.4)],
    squat=[*_both('hip', PITCH, -1.3), *_both('knee', PITCH, 1.7), Move('spine', PITCH, 0.3)],
    bow=[Move('spine', PITCH, 0.9), Move('neck', PITCH, 0.3)],
    kick=[Move('right_hip', PITCH, -0.8, 0.4, 1), Move('right_knee', PITCH, 0.6, 0.6, 1)],
    jumping_jack=[*_both('shoulder', ROLL, 1.4, 1.2), *_both('hip', ROLL, 0.2, 0.2)],
    salute=[Move('right_shoulder', ROLL, -1.3), Move('right_elbow', ROLL, -2.4)],
    throw=[Move('right_shoulder', PITCH, -1.8, -0.9, 1), Move('right_elbow', PITCH, -0.9, -0.8, 1)],
    march=[Move('left_hip', PITCH, -0.4, 0.5), Move('right_hip', PITCH, -0.4, -0.5)],
    stretch=[*_both('shoulder', ROLL, 2.6), Move('spine', ROLL, 0, 0.3, 1)],
)


def perform(action: str, body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Act once, at a random speed and from a random viewpoint, [T, V, 3].

    ``body`` scales each bone, [V - 1].
    """
    frames = rng.integers(30, 80)
    time = np.linspace(0, 1, frames) ** rng.uniform(0.7, 1.4)
    effort = np.minimum(1, 1.5 * np.sin(np.pi * time))
    # Every joint fidgets a little, whatever the action.
    waves = np.sin(2 * np.pi * (time[:, None] + rng.random((len(BONES) + 1, 1, 3))))
    turns = dict(zip(['pelvis', *BONES], waves * rng.normal(0, 0.08, (len(BONES) + 1, 1, 3))))
    for move in ACTIONS[action]:
        swing = move.swing * np.sin(2 * np.pi * move.cycles * rng.uniform(0.85, 1.15) * time)
        turns[move.joint][:, move.axis] += effort * (move.hold + swing) * rng.uniform(0.6, 1.25)
    turns['pelvis'][:, YAW] += rng.uniform(-0.7, 0.7)

    facing = dict(pelvis=Rotation.from_rotvec(turns['pelvis']))
    positions = dict(pelvis=np.zeros((frames, 3)))
    for (joint, (parent, offset)), scale in zip(BONES.items(), body):
        positions[joint] = positions[parent] + facing[parent].apply(scale * np.array(offset))
        facing[joint] = facing[parent] * Rotation.from_rotvec(turns[joint])
    poses = np.stack([positions[joint] for joint in Layout.of(LAYOUT).joints], 1)
    poses[..., 1] -= poses[..., 1].min(1, keepdims=True)  # The lowest joint is on the floor.
    return poses + rng.normal([0, 0, 3], [0.5, 0.1, 0.5]) + rng.normal(0, 0.01, poses.shape)


def synthetic_clips(people: int, repeats: int, seed: int = 0) -> Iterator[Clip]:
    """Each person repeats each action. Even people are in 'train', and odd ones in 'test'."""
    rng = np.random.default_rng(seed)
    for person in range(people):
        body = rng.uniform(0.85, 1.15) * rng.uniform(0.92, 1.08, len(BONES))
        subset = 'test' if person % 2 else 'train'
        for action in ACTIONS:
            for repeat in range(repeats):
                poses = perform(action, body, rng)[None]
                yield Clip(f'{action}-{person}-{repeat}', poses, action, person, subsets=(subset,))


def data_settings(store: str, known: int = 8) -> dict:
    """The ``data`` of a config for a store of these clips, with the first actions known."""
    return dict(
        store=store,
        layout=LAYOUT,
        frames=32,
        protocol='cs',
        protocols=dict(cs=dict(train='train', test='test')),
        split='1',
        splits={'1': dict(known=list(ACTIONS)[:known])},
        classes=list(ACTIONS),
    )
