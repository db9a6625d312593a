"""Generated actions on the skeleton of a data set."""

import numpy as np
import torch

from mmossar.datasets.clips import Clips
from mmossar.datasets.generated.actions import draw_actions, perform
from mmossar.datasets.generated.camera import draw_setups, record
from mmossar.datasets.generated.puppet import pose
from mmossar.skeleton import Layout
from mmossar.skeleton.body import BODY, is_body
from mmossar.skeleton.convert import joint_weights
from mmossar.utils.errors import InputError

FRAMES, STYLE, YAW = 32, 0.6, 0.3
MEASURED = 128  # clips


def generate_like(clips: Clips, count: int) -> np.ndarray:
    """Always the same actions [count, 1, T, V, C], in the clips' joints, axes and bone lengths.

    A network could otherwise tell them from the clips by their skeleton alone.
    """
    layout = clips.layout or clips.store.layout
    if not (is_body(layout) and layout.axes):
        raise InputError(
            f'Generated actions need a human body with known axes, which the layout {layout.name} '
            'is not. Give it `axes`, or name a `store` in `method.outliers`.'
        )
    sample = clips[:: len(clips) // MEASURED + 1].batch().poses[:, 0].numpy()
    coords = sample.shape[-1]
    weights = joint_weights(tuple(BODY.joints), tuple(layout.joints))
    poses = weights @ _generate(count)[..., :coords]
    poses = poses @ (BODY.basis[:coords, :coords].T @ layout.basis[:coords, :coords])
    return _retargeted(poses, weights.sum(1) != 0, sample, layout)[:, None]


def _generate(count: int) -> np.ndarray:
    """Actions that face a Kinect with every joint in view, [count, T, 13, 3]."""
    even = count + count % 2
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        clock, none = torch.linspace(0, 1, FRAMES).expand(even, -1), torch.zeros(even, 1)
        setups = draw_setups(even)._replace(
            flat=none > 0, yaw=none, yaw_spread=none + YAW, occlusion=none, cropped=none > 0
        )
        joints = pose(perform(draw_actions(even), clock, STYLE))
        return record(joints, setups, clock)[:count].numpy()


def _retargeted(
    poses: np.ndarray, generated: np.ndarray, sample: np.ndarray, layout: Layout
) -> np.ndarray:
    """Give the bones of poses [N, T, V, C] the sample's lengths, and the root its position.

    A bone without two ``generated`` joints continues the one before it.
    """
    tree, seen = np.array(layout.tree), sample.any(-1)
    both = seen & seen.take(tree, 2)
    lengths = np.linalg.norm(sample - sample[:, :, tree], axis=-1)
    wanted = np.ma.median(np.ma.array(lengths, mask=~both), (0, 1)).filled(0)
    bones, placed = poses - poses[:, :, tree], np.zeros_like(poses)
    found = np.median(np.linalg.norm(bones, axis=-1), (0, 1))
    whole = generated & generated[tree] & (found > 0)
    size = wanted[whole].sum() / found[whole].sum()
    (root,) = order = [joint for joint, parent in enumerate(tree) if joint == parent]
    anchor = poses[:, :, root] if generated[root] else poses[:, :, generated].mean(2)
    placed[:, :, root] = np.median(sample[seen], 0) + size * anchor
    bones[:, :, root], found[root] = layout.basis[1, : poses.shape[-1]], 1
    for parent in order:
        for joint in np.flatnonzero((tree == parent) & (np.arange(len(tree)) != root)).tolist():
            if not whole[joint]:
                bones[:, :, joint], found[joint] = bones[:, :, parent], found[parent]
            bone = bones[:, :, joint] * wanted[joint] / found[joint]
            placed[:, :, joint] = placed[:, :, parent] + bone
            order.append(joint)
    return placed
