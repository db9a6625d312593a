"""The metrics of open-set domain adaptation, which evaluate predictions at one threshold."""

import numpy as np
from numpy import ndarray

from mmossar.evaluation.catalogue import register_metric


def _correct(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> ndarray:
    return np.where(labels < 0, scores < threshold, (scores >= threshold) & (classes == labels))


@register_metric('HOS')
def hos(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """The harmonic mean of OS* and UNK."""
    known, unknown = (metric(labels, classes, scores, threshold) for metric in (os_star, unk))
    if known is None or unknown is None:
        return None
    return 2 * known * unknown / (known + unknown) if known + unknown else 0.0


@register_metric('OS*')
def os_star(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """The mean recall of the known classes, where a rejected clip is wrong."""
    correct = _correct(labels, classes, scores, threshold)
    recalls = [correct[labels == label].mean() for label in np.unique(labels[labels >= 0])]
    return 100 * float(np.mean(recalls)) if recalls else None


@register_metric('UNK')
def unk(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """The recall of the unknown class: the unknown clips that are rejected."""
    rejected = scores[labels < 0] < threshold
    return 100 * float(rejected.mean()) if len(rejected) else None


@register_metric('ALL', name='all')
def overall(labels: ndarray, classes: ndarray, scores: ndarray, threshold: float) -> float | None:
    """Accuracy over all clips, with "unknown" as one more class."""
    return 100 * float(_correct(labels, classes, scores, threshold).mean()) if len(labels) else None
