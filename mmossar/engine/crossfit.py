"""Train one member for each fold, and score each clip out of fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine import Config

from mmossar.datasets.store import MemoryStore
from mmossar.engine.calibration import is_refitted
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import override
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import Folds
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import dataset
from mmossar.engine.resolve import resolve
from mmossar.engine.training_data import TrainingData
from mmossar.models.adaptation.neighbours import cluster
from mmossar.structures import Verdicts

CLUSTERS, CLUSTER_CLIPS = 6, 8  # of negatives: at most, and the clips that each takes on average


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
    # Clusters of negatives are further classes, which every member trains on.
    clusters = _cluster_negatives(data, cfg, seed)
    others, count = len(data.labels) + clusters, len(set(clusters))
    cfg = override(cfg, {'scorer.negatives': count}) if count else cfg
    poses, rates = zip(*((clip.poses, clip.fps) for clip in (*data.clips, *data.negatives)))
    store = MemoryStore(poses, data.layout, np.append(data.classes, others), rates)
    known, experiments = range(len(data.labels) + count), []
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


def _cluster_negatives(data: TrainingData, cfg: Config, seed: int) -> np.ndarray:
    """Each negative's cluster, by the features of a network before its training.

    As one class, unlike actions would teach the network to ignore what sets them apart.
    """
    poses = [clip.poses for clip in data.negatives]
    count = min(CLUSTERS, len(poses) // CLUSTER_CLIPS)
    if count < 2:
        return np.zeros(len(poses), int)
    store = MemoryStore(poses, data.layout, np.arange(len(poses)) % 2)
    (own,) = seeded(override(cfg, {'train_cfg.max_epochs': 0}), seed, 1)
    experiment = resolve(own, dataset(own, store, range(2), train=np.arange(len(store))))
    ensemble = Ensemble.of_checkpoints(train_members([experiment], False), store.coords, 'A member')
    unit = ensemble.decide(ensemble.outputs(poses))[2]
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return (
            cluster(F.normalize(unit - unit.mean(0)), count).unique(return_inverse=True)[1].numpy()
        )
