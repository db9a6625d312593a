"""Curves over every threshold, as x and y arrays of fractions.

Each takes the true ``labels`` [N] (-1 for unknown), the predicted ``classes`` [N] and the
familiarity ``scores`` [N]. Each is None unless there are both known and unknown clips.
"""

import numpy as np
from numpy.typing import ArrayLike

from mmossar.utils.errors import InputError

Curve = tuple[np.ndarray, np.ndarray]


def checked(labels: ArrayLike, classes: ArrayLike, scores: ArrayLike) -> list[np.ndarray]:
    """Validate labels, classes and scores, and return them as arrays [N]."""
    arrays = [np.asarray(values) for values in (labels, classes, scores)]
    shapes = [array.shape for array in arrays]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise InputError(
            f'Labels, classes and scores have the shapes {shapes}. Give one of each for each clip.'
        )
    if any(array.dtype.kind not in 'iuf' for array in arrays):
        raise InputError(
            'Labels, classes and scores must be numbers. '
            'Count classes from 0, and give -1 for unknown.'
        )
    if broken := np.isnan(arrays[2]).sum():
        raise InputError(
            f'{broken} of {len(arrays[2])} scores are NaN, so the clips cannot be ranked. '
            'Check that training did not diverge and that the clips are finite.'
        )
    return [*arrays[:2], arrays[2].astype(np.float64)]


def _cumulative_counts(scores: np.ndarray, *masks: np.ndarray) -> list[np.ndarray]:
    """Count each mask's clips [N] at or above each distinct score, highest first, from zero."""
    distinct, rank = np.unique(-scores, return_inverse=True)
    return [np.bincount(rank[mask] + 1, minlength=len(distinct) + 1).cumsum() for mask in masks]


def oscr_curve(labels: ArrayLike, classes: ArrayLike, scores: ArrayLike) -> Curve | None:
    """The OSCR curve: unknown clips accepted (x), known clips accepted and correct (y)."""
    labels, classes, scores = checked(labels, classes, scores)
    known = labels >= 0
    if known.all() or not known.any():
        return None
    false_accepts, correct = _cumulative_counts(scores, ~known, known & (classes == labels))
    return false_accepts / false_accepts[-1], correct / known.sum()


def roc_curve(labels: ArrayLike, classes: ArrayLike, scores: ArrayLike) -> Curve | None:
    """The ROC curve: unknown clips accepted (x), known clips accepted in any class (y)."""
    return oscr_curve(labels, labels, scores)


def pr_curve(labels: ArrayLike, classes: ArrayLike, scores: ArrayLike) -> Curve | None:
    """Recall (x) against precision (y) of rejection, from (0, 1). Unknown is positive."""
    labels, _, scores = checked(labels, classes, scores)
    known = labels >= 0
    if known.all() or not known.any():
        return None
    true, false = _cumulative_counts(-scores, ~known, known)
    return true / true[-1], np.append(1.0, true[1:] / (true + false)[1:])
