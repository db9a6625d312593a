"""Fit a model on generated motion, and draw the events of three new people: the README's picture.

python examples/draw_events.py events.gif
"""

import sys

import numpy as np

import mmossar
from mmossar.datasets.synthetic import BONES, LAYOUT, perform

FPS = 20
KNOWN = 'wave', 'squat', 'bow', 'kick', 'clap'
SCENE = [
    ['squat', 'squat', 'squat'],
    ['wave', 'jumping_jack', 'bow'],  # The model has never seen a jumping jack.
    ['kick', 'bow', 'clap'],
]


def recording(actions, rng):
    """One person who pauses between these actions: poses [T, V, 3], and their intervals."""
    body, frames, intervals = rng.uniform(0.9, 1.1, len(BONES)), [], []
    for action in actions:
        poses = perform(action, body, rng)
        poses -= [poses[0, :, 0].mean(), poses[0, :, 1].min(), poses[0, :, 2].mean() - 3]
        frames += [*np.linspace(frames[-1] if frames else poses[0], poses[0], rng.integers(10, 30))]
        intervals.append((len(frames), len(frames) + len(poses), action))
        frames += [*poses]
    return np.array(frames), intervals


def scene(rng):
    """The people side by side, [M, T, V, 3]. Each stands still once they are done."""
    people = [recording(actions, rng)[0] for actions in SCENE]
    frames = np.arange(max(map(len, people)))
    places = np.linspace([1.7, 0, 0], [-1.7, 0, 0], len(people))
    return np.array([poses.take(frames, 0, mode='clip') + at for poses, at in zip(people, places)])


if __name__ == '__main__':
    rng = np.random.default_rng(0)
    takes, intervals = zip(*(recording(rng.permutation(KNOWN * 2), rng) for _ in range(8)))
    model = mmossar.fit(takes, intervals, LAYOUT, groups=range(len(takes)), fps=FPS)
    slow = scene(rng)[:, ::2]  # as a camera of half the rate sees it
    for event in mmossar.render(model, slow, sys.argv[1], fps=FPS / 2):
        print(event.person, event.seconds, event.label)
