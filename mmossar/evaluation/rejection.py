"""The metrics of domain adaptation, which judge the answers at one threshold."""

import numpy as np
from numpy import ndarray

from mmossar.registry import METRICS


def _right(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> ndarray:
    return np.where(labels < 0, scores < threshold, (scores >= threshold) & (classes == labels))


@METRICS.register_module()
def hos(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """HOS: the harmonic mean of OS* and UNK."""
    known, unknown = (metric(labels, classes, scores, threshold) for metric in (os_star, unk))
    if known is None or unknown is None:
        return None
    return 2 * known * unknown / (known + unknown) if known + unknown else 0.0


@METRICS.register_module()
def os_star(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """OS*: the mean recall of the known classes, where a rejected clip is wrong."""
    right = _right(labels, classes, scores, threshold)
    recalls = [right[labels == label].mean() for label in np.unique(labels[labels >= 0])]
    return 100 * float(np.mean(recalls)) if recalls else None


@METRICS.register_module()
def unk(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """UNK: the unknown clips that are rejected."""
    rejected = scores[labels < 0] < threshold
    return 100 * float(rejected.mean()) if len(rejected) else None


@METRICS.register_module(name='all')
def overall(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """ALL: the clips answered rightly, with "unknown" as one more class."""
    return 100 * float(_right(labels, classes, scores, threshold).mean()) if len(labels) else None
