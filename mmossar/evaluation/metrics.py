"""The metrics: functions of labels, classes and scores that give per cent, or None if undefined."""

import numpy as np
from numpy.typing import ArrayLike

from mmossar.evaluation.curves import Curve, checked, oscr_curve, pr_curve, roc_curve
from mmossar.evaluation.titles import registered_metrics
from mmossar.registry import METRICS


def open_set_metrics(
    labels: ArrayLike, classes: ArrayLike, scores: ArrayLike, threshold: float | None = None
) -> dict[str, float | None]:
    """Compute every registered metric in per cent, in the order of registration.

    Args:
        labels: True classes from 0, or -1 for unknown, [N].
        classes: Predicted known classes, [N].
        scores: Familiarity, higher for known, [N]. Equal scores share a threshold.
        threshold: The least score of a known clip. Metrics that take one are left out without it.

    Example:
        >>> found = open_set_metrics([0, 1, 0, 1, -1, -1], [0, 1, 1, 1, 0, 0], [9, 8, 7, 2, 6, 1])
        >>> {name: round(value, 1) for name, value in found.items()}
        {'auroc': 87.5, 'aupr': 79.2, 'acc': 75.0, 'fpr95': 50.0, 'oscr': 62.5}
    """
    arrays = checked(labels, classes, scores)
    return {
        metric.name: METRICS.find(metric.name)(*arrays, *[threshold] * metric.at_threshold)
        for metric in registered_metrics()
        if threshold is not None or not metric.at_threshold
    }


def area(curve: Curve | None) -> float | None:
    """The trapezoid area under a curve, in per cent."""
    if curve is None:
        return None
    x, y = curve
    return 50 * float(np.sum(np.diff(x) * (y[1:] + y[:-1])))


@METRICS.register_module()
def auroc(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """O-AUROC: how often a known clip outscores an unknown one, a tie counting half."""
    return area(roc_curve(labels, classes, scores))


@METRICS.register_module()
def aupr(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """O-AUPR: the trapezoid area under precision and recall, with unknown as positive."""
    return area(pr_curve(labels, classes, scores))


@METRICS.register_module()
def acc(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """C-ACC: top-1 accuracy on the known clips, with none rejected."""
    right = (classes == labels)[labels >= 0]
    return 100 * float(right.mean()) if len(right) else None


@METRICS.register_module()
def fpr95(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """FPR@95: the unknown clips accepted once 95% of known clips are. Lower is better."""
    curve = roc_curve(labels, classes, scores)
    if curve is None:
        return None
    unknown, known = curve
    return 100 * float(unknown[np.searchsorted(known, 0.95)])


@METRICS.register_module()
def oscr(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """OSCR: O-AUROC in which a wrongly classified known clip counts as zero."""
    return area(oscr_curve(labels, classes, scores))
