"""Untrimmed recordings of the synthetic people, and one model of them that the tests share."""

import functools

import numpy as np
from fitted import BRIEF, KNOWN, everyone

import mmossar
from mmossar.datasets.synthetic import LAYOUT

FPS = 30
SEGMENTER = BRIEF | {'segmenter.train_cfg.min_steps': 100}


def performance(person, actions, rest=40):
    """Poses [T, V, 3], and each action's (start, stop, label). None in ``actions`` is a rest."""
    own = {clip.label: clip.poses[0] for clip in everyone() if clip.subject == person}
    rng, parts, intervals = np.random.default_rng(person), [], []
    for action in actions:
        poses = _facing_front(own[action or 'wave'])
        if action is None:
            poses = poses[:1] + rng.normal(0, 0.01, (rest, *poses.shape[1:]))
        else:
            start = sum(map(len, parts))
            intervals.append((start, start + len(poses), action))
        parts.append(poses)
    return np.concatenate(parts).astype(np.float32), intervals


def _facing_front(poses):
    """Each clip has a viewpoint of its own, which would show where it starts."""
    x, _, z = (poses[:, 12] - poses[:, 16]).mean(0)
    turn = np.array([[x, 0, -z], [0, np.hypot(x, z), 0], [z, 0, x]]) / np.hypot(x, z)
    return (poses - poses[0, 0]) @ turn + [0, 1, 3]


def training_recordings(people=range(8)):
    """Recordings, their intervals, and two groups."""
    orders = (np.roll([*KNOWN, None], person).tolist() for person in people)
    each = [performance(p, [None, *order, None]) for p, order in zip(people, orders)]
    return *map(list, zip(*each)), [person % 2 for person in people]


@functools.cache
def segmenting_model():
    """Do not change it."""
    recordings, intervals, groups = training_recordings()
    settings = dict(fps=FPS, options=SEGMENTER, verbose=False)
    return mmossar.fit(recordings, intervals, LAYOUT, groups, 0.9, **settings)
