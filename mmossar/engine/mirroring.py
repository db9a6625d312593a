"""Which classes must not accept their mirror image, because that is another known class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmossar.engine.ensemble import Ensemble
from mmossar.skeleton import Layout

CONFUSED = 0.3  # of a class's mirrored clips


def sided_classes(
    ensemble: Ensemble, clips: Sequence[np.ndarray], classes: np.ndarray, threshold: float
) -> list[int]:
    """The classes whose mirrored clips are often accepted as another class, and those others."""
    layout = Layout.of(ensemble.settings['model']['layout'])
    found = ensemble.predict([layout.mirrored(poses) for poses in clips])
    taken = (found.scores >= threshold) & (found.classes != classes)
    pairs, counts = np.unique([classes[taken], found.classes[taken]], axis=1, return_counts=True)
    return np.unique(pairs[:, counts >= CONFUSED * np.bincount(classes)[pairs[0]]]).tolist()


def better_sides(
    ensemble: Ensemble, clips: Sequence[np.ndarray], rates: Any, sided: Sequence[int]
) -> list[np.ndarray]:
    """Each clip or its mirror image, whichever a model with ``mirror`` answers by."""
    layout = Layout.of(ensemble.settings['model']['layout'])
    images = [layout.mirrored(poses) for poses in clips]
    own, other = ensemble.predict(clips, rates), ensemble.predict(images, rates)
    wins = (other.scores > own.scores) & ~np.isin(other.classes, sided)
    return [image if won else poses for poses, image, won in zip(clips, images, wins)]
