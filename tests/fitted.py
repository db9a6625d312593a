"""Small labelled clips, and one model of them that the tests share."""

import functools

import numpy as np

import mmossar
from mmossar.datasets.synthetic import LAYOUT, synthetic_clips

KNOWN = 'bow', 'kick', 'squat', 'wave'
NEW = 'jumping_jack'
BRIEF = {'train_cfg.max_epochs': 1, 'train_cfg.min_steps': 30, 'batch_size': 8}
UNTRAINED = {'train_cfg.max_epochs': 0}


@functools.cache
def everyone():
    return list(synthetic_clips(people=14, repeats=1))


def acted(people, labels=KNOWN):
    """The poses [T, V, 3], labels and subjects of these people's clips."""
    chosen = [clip for clip in everyone() if clip.subject in people and clip.label in labels]
    return map(list, zip(*((clip.poses[0].copy(), clip.label, clip.subject) for clip in chosen)))


@functools.cache
def _shared():
    clips, labels, subjects = acted(range(8))
    return mmossar.fit(
        clips, labels, LAYOUT, subjects, 0.9, method='motion', options=BRIEF, verbose=False
    )


def fitted_model():
    model = _shared()
    return mmossar.Model(model.manifest, model.graph, model.weights, templates=model.templates)


def scores(model, clips):
    return np.array([each.score for each in model.predict(clips)])


def save_clips(folder, clips, labels):
    """Write a folder for each class, and return the files in the clips' order."""
    paths = [folder / str(label) / f'{place:03}.npy' for place, label in enumerate(labels)]
    for path, clip in zip(paths, clips):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, clip)
    return paths


def flags(options):
    return ['--cfg-options', *(f'{key}={value}' for key, value in options.items())]
