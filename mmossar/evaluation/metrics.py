"""The metrics: functions of labels, classes and scores that give per cent, or None if undefined."""

import numpy as np
from numpy.typing import ArrayLike

from mmossar.evaluation.catalogue import register_metric, registered_metrics
from mmossar.evaluation.curves import Curve, checked, oscr_curve, pr_curve, roc_curve
from mmossar.registry import METRICS


def open_set_metrics(
    labels: ArrayLike, classes: ArrayLike, scores: ArrayLike, threshold: float | None = None
) -> dict[str, float | None]:
    """Compute every registered metric in per cent, in the order of registration.

    Args:
        labels: True classes from 0, or -1 for unknown, [N].
        classes: Predicted known classes, [N].
        scores: Familiarity, higher for known, [N]. Tied scores are accepted together.
        threshold: The lowest score that is accepted. Metrics that take one are left out without it.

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


@register_metric('O-AUROC')
def auroc(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """The area under the ROC curve: how often a known clip outscores an unknown one."""
    return area(roc_curve(labels, classes, scores))


@register_metric('O-AUPR')
def aupr(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """The trapezoid area under the precision-recall curve, with unknown as positive."""
    return area(pr_curve(labels, classes, scores))


@register_metric('C-ACC')
def acc(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """Closed-set accuracy: top-1 on the known clips, with none rejected."""
    correct = (classes == labels)[labels >= 0]
    return 100 * float(correct.mean()) if len(correct) else None


@register_metric('FPR@95', lower_is_better=True)
def fpr95(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """The false positive rate: unknown clips accepted when 95% of known are. Lower is better."""
    curve = roc_curve(labels, classes, scores)
    if curve is None:
        return None
    unknown, known = curve
    return 100 * float(unknown[np.searchsorted(known, 0.95)])


@register_metric('OSCR')
def oscr(labels: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> float | None:
    """Open-set classification rate: O-AUROC in which a misclassified known clip counts as zero."""
    return area(oscr_curve(labels, classes, scores))
