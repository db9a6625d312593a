"""Train one member for each fold, and score each clip out of fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mmengine import Config

from mmossar.datasets.store import MemoryStore
from mmossar.engine.calibration import is_refitted
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import Folds
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import dataset
from mmossar.engine.resolve import resolve
from mmossar.engine.training_data import TrainingData
from mmossar.structures import Verdicts


def cross_fit(
    data: TrainingData,
    folds: Folds,
    cfg: Config,
    seed: int,
    verbose: bool,
    capture: Callable[[Ensemble], Any] = lambda _: None,
) -> tuple[Ensemble, Verdicts]:
    """Return the members, and each held-out clip's result by the one that did not see it.

    ``capture`` may get an ensemble of the final shape early, while other cores still train.
    """
    # Negatives are one more class, which every member trains on.
    others = np.full(len(data.negatives), len(data.labels))
    poses, rates = zip(*((clip.poses, clip.fps) for clip in (*data.clips, *data.negatives)))
    store = MemoryStore(poses, data.layout, np.append(data.classes, others), rates)
    known, experiments = range(len(data.labels) + bool(data.negatives)), []
    for fold, own in enumerate(seeded(cfg, seed, folds.count)):
        train = np.setdiff1d(np.arange(len(store)), np.flatnonzero(folds.of == fold))
        if is_refitted(data, cfg):  # Repeats fill a step, and the final scorer sees none.
            train = np.resize(train, max(len(train), cfg.batch_size))
        experiments.append(resolve(own, dataset(cfg, store, known, train=train)))

    def joined(*members: Checkpoint) -> Ensemble:
        return Ensemble.of_checkpoints(members, store.coords, 'A member')

    def meanwhile(first: Checkpoint) -> None:
        capture(joined(*[first] * folds.count))

    members = train_members(experiments, verbose, meanwhile)
    classes, scores = np.zeros(len(data.clips), int), np.zeros(len(data.clips))
    for fold in np.unique(folds.of[folds.held_out]):
        rows = np.flatnonzero(folds.of == fold)
        found = joined(members[fold]).predict([poses[n] for n in rows], [rates[n] for n in rows])
        classes[rows], scores[rows] = found.classes, found.scores
    ensemble = joined(*members)
    if is_refitted(data, cfg):
        ensemble.refit(poses, rates, np.append(data.classes, others))
    return ensemble, Verdicts(*(each[folds.held_out] for each in (data.classes, classes, scores)))
