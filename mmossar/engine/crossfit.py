"""Train one member for each fold, and score the clips that it did not see."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from mmengine import Config

from mmossar.datasets.store import write_store
from mmossar.engine.config import compose, override
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import Folds
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import DEFAULT, QUIET, Recipe
from mmossar.engine.training_data import Survey
from mmossar.scorers.thresholds import shrink_to_ensemble

FRAMES = 32


@dataclass(frozen=True)
class CrossFit:
    """The members, and each held-out clip's class and score by the one that did not see it."""

    ensemble: Ensemble
    classes: np.ndarray
    scores: np.ndarray


def cross_fit(data: Survey, folds: Folds, recipe: Recipe, seed: int, verbose: bool) -> CrossFit:
    members = train_members(partial(_configs, data, folds, recipe, seed), recipe, verbose)
    coords = data.clips[0].poses.shape[-1]
    classes, scores = np.zeros(len(data.clips), int), np.zeros(len(data.clips))
    for fold, member in enumerate(members):
        rows = np.flatnonzero(folds.of == fold)
        alone = Ensemble.of_checkpoints([member], coords, 'A member')
        classes[rows], scores[rows], _ = alone.judge([data.clips[row].poses for row in rows])
    ensemble = Ensemble.of_checkpoints(members, coords, 'A member')
    classes, scores = classes[folds.held_out], scores[folds.held_out]
    # Guessed groups leak people between folds, and need the margin that this would take away.
    if recipe.method == DEFAULT and not folds.guessed:
        scores = shrink_to_ensemble(scores, len(members))
    return CrossFit(ensemble, classes, scores)


def _configs(data: Survey, folds: Folds, recipe: Recipe, seed: int, folder: Path) -> list[Config]:
    sides = [dict(train=f'seen{fold}', test=f'held{fold}') for fold in range(folds.count)]
    clips = (
        replace(
            clip,
            label=label,
            subsets=tuple(side['test' if n == fold else 'train'] for n, side in enumerate(sides)),
        )
        for clip, label, fold in zip(data.clips, data.classes, folds.of)
    )
    store = write_store(folder / 'clips', clips, data.layout)
    classes = list(range(len(data.labels)))
    settings = dict(
        store=str(store.path),
        layout=dict(data.layout.as_dict()),
        people=data.people,
        frames=FRAMES,
        protocols={str(fold): side for fold, side in enumerate(sides)},
        split='all',
        splits=dict(all=dict(known=classes)),
        classes=classes,
    )
    cfg = override(compose(dict(QUIET, data=settings), **recipe.fragments), recipe.options)
    each = seeded(cfg, seed, folds.count, folder)
    return [override(own, {'data.protocol': fold}) for fold, own in enumerate(each)]
