"""Which classes must not accept their mirror image, because that is another known class."""

from collections.abc import Sequence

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
