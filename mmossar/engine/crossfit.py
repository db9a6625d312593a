"""Train one member for each fold, and score each clip out of fold."""

import numpy as np
from mmengine import Config

from mmossar.datasets.store import MemoryStore
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import Folds
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import dataset
from mmossar.engine.resolve import resolve
from mmossar.engine.training_data import TrainingData
from mmossar.scorers.thresholds import shrink_to_ensemble
from mmossar.structures import Verdicts


def cross_fit(
    data: TrainingData, folds: Folds, cfg: Config, seed: int, verbose: bool
) -> tuple[Ensemble, Verdicts]:
    """Return the members, and each held-out clip's result by the one that did not see it."""
    # Negatives are one more class, which every member trains on.
    others = np.full(len(data.negatives), len(data.labels))
    poses, rates = zip(*((clip.poses, clip.fps) for clip in (*data.clips, *data.negatives)))
    store = MemoryStore(poses, data.layout, np.append(data.classes, others), rates)
    known, experiments = range(len(data.labels) + bool(data.negatives)), []
    for fold, own in enumerate(seeded(cfg, seed, folds.count)):
        test = np.flatnonzero(folds.of == fold)
        train = np.setdiff1d(np.arange(len(store)), test)
        experiments.append(resolve(own, dataset(cfg, store, known, train=train, test=test)))
    members = train_members(experiments, verbose)

    classes, scores = np.zeros(len(data.clips), int), np.zeros(len(data.clips))
    for fold, member in enumerate(members):
        rows = np.flatnonzero(folds.of == fold).tolist()
        alone = Ensemble.of_checkpoints([member], store.coords, 'A member')
        _, classes[rows], scores[rows], _ = alone.predict(
            *zip(*((poses[n], rates[n]) for n in rows))
        )
    labels, classes, scores = (each[folds.held_out] for each in (data.classes, classes, scores))
    # Guessed groups leak people between folds, and need the margin that this would take away.
    if cfg.get('shrink_scores') and not folds.guessed:
        scores = shrink_to_ensemble(scores, len(members))
    ensemble = Ensemble.of_checkpoints(members, store.coords, 'A member')
    return ensemble, Verdicts(labels, classes, scores)
