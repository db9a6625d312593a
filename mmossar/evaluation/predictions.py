"""A model's predictions against the true labels of clips, as plain data."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmossar.evaluation.metrics import open_set_metrics
from mmossar.runtime import Model, Prediction
from mmossar.runtime.labels import UNKNOWN, class_of
from mmossar.runtime.predictions import Label
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

# The table of thresholds has those that accept these per cent of known clips, or reject as many
# unknown ones.
KNOWN_ACCEPTED, UNKNOWN_REJECTED = (100, 99, 95, 90, 80), (50, 80, 90, 95, 100)
FALSE_ACCEPT, MISNAMED, FALSE_REJECT = 'unknown accepted', 'known misnamed', 'known rejected'
NO_POSE_SCORE = float(np.finfo(np.float32).min)


def decisive_scores(predictions: Sequence[Prediction], threshold: float) -> np.ndarray:
    """The scores [N], which reach ``threshold`` just where the graph accepted.

    The graph compares in float32, and its score of a clip with no pose means nothing.
    """
    scores = np.array([NO_POSE_SCORE if each.reason else each.score for each in predictions])
    accepted = np.array([each.label is not None for each in predictions], bool)
    below = np.nextafter(threshold, -np.inf)
    return np.where(accepted, scores.clip(min=threshold), scores.clip(max=below))


def evaluate_predictions(
    model: Model, predictions: Sequence[Prediction], labels: Sequence[Label | None]
) -> dict[str, Any]:
    """Score each prediction against its label. See :func:`mmossar.evaluate` for the keys."""
    left_out = defaultdict(list)
    for each in predictions:
        if each.reason:
            left_out[each.reason].append(each.name)
    rows = [row for row, each in enumerate(predictions) if not each.reason]
    if not rows:
        why = f' ({listed(left_out)})' if left_out else ''
        raise InputError(f'There is no usable clip to evaluate{why}. Give labelled clips of poses.')
    used, given = [predictions[row] for row in rows], [labels[row] for row in rows]
    indices = {label: class_of(label, model.labels) for label in dict.fromkeys(given)}
    truths = np.array([indices[label] for label in given])
    names = [label if true < 0 else model.labels[true] for label, true in zip(given, truths)]
    classes = np.array([model.labels.index(each.nearest) for each in used])
    scores = decisive_scores(used, model.threshold)
    answers = np.where(scores >= model.threshold, classes, UNKNOWN)
    mistakes = [
        dict(
            index=row,
            name=each.name,
            kind=FALSE_ACCEPT if true < 0 else FALSE_REJECT if answer < 0 else MISNAMED,
            label=name,
            predicted=each.label,
            nearest=each.nearest,
            score=each.score,
            hint=each.hint,
        )
        for row, each, name, true, answer in zip(rows, used, names, truths, answers)
        if true != answer
    ]
    confusions = Counter((each['label'], each['predicted']) for each in mistakes)
    return dict(
        known_clips=int((truths >= 0).sum()),
        unknown_clips=int((truths < 0).sum()),
        left_out=dict(left_out),
        **_rates(truths, classes, scores, model.threshold),
        metrics=open_set_metrics(truths, classes, scores, model.threshold),
        classes=_classes(model.labels, names, truths, answers),
        confusions=[
            dict(label=label, predicted=predicted, clips=count)
            for (label, predicted), count in confusions.most_common()
        ],
        thresholds=[
            _rates(truths, classes, scores, each)
            for each in sorted({model.threshold, *_thresholds(truths, scores)})
        ],
        mistakes=sorted(mistakes, key=lambda each: -abs(each['score'] - model.threshold)),
        notes=label_notes(model.labels, indices, 'clip'),
    )


def _per_cent(hits: np.ndarray) -> float | None:
    return 100 * float(hits.mean()) if len(hits) else None


def _rates(
    truths: np.ndarray, classes: np.ndarray, scores: np.ndarray, threshold: float
) -> dict[str, float | None]:
    known, accepted = truths >= 0, scores >= threshold
    return dict(
        threshold=threshold,
        known_accepted=_per_cent(accepted[known]),
        known_correct=_per_cent((accepted & (classes == truths))[known]),
        unknown_rejected=_per_cent(~accepted[~known]),
    )


def _thresholds(truths: np.ndarray, scores: np.ndarray) -> list[float]:
    """Short numbers that lie between two scores, so that they can be typed as they are shown."""
    distinct = np.unique(scores)
    edges = np.r_[distinct[0] - 0.01, distinct, distinct[-1] + 0.01]
    known, unknown = np.sort(scores[truths >= 0])[::-1], np.sort(scores[truths < 0])
    lowest_accepted = np.searchsorted(distinct, _first(known, KNOWN_ACCEPTED))
    highest_rejected = np.searchsorted(distinct, _first(unknown, UNKNOWN_REJECTED))
    cuts = {*lowest_accepted, *(highest_rejected + 1)}
    pairs = (edges[cut : cut + 2].tolist() for cut in cuts)
    return [round((low + high) / 2, 1 - int(np.floor(np.log10(high - low)))) for low, high in pairs]


def _first(scores: np.ndarray, rates: Sequence[int]) -> list[float]:
    """For each rate, the last of the fewest leading scores that make up that per cent."""
    return [scores[math.ceil(len(scores) * rate / 100) - 1] for rate in rates if len(scores)]


def _classes(
    known: Sequence[Label], names: Sequence[Label | None], truths: np.ndarray, answers: np.ndarray
) -> list[dict[str, Any]]:
    """A row for each of the model's classes, and then for each unknown label."""
    rows = {label: row for row, label in enumerate(dict.fromkeys([*known, *names]))}
    row_of = np.array([rows[name] for name in names])
    return [
        dict(
            label=label,
            known=row < len(known),
            clips=int((row_of == row).sum()),
            correct=_per_cent((answers == truths)[row_of == row]),
            rejected=_per_cent(answers[row_of == row] < 0),
            precision=_per_cent(truths[answers == row] == row),
        )
        for label, row in rows.items()
    ]


def label_notes(known: Sequence[Label], indices: dict[Label | None, int], kind: str) -> list[str]:
    """What to say of the labels of some clips or intervals, given each one's class."""
    respelled = [
        f'{label!r} as {known[index]!r}'
        for label, index in indices.items()
        if index >= 0 and str(label) != str(known[index])
    ]
    notes = {
        f'Labels were taken for classes of another spelling: {listed(respelled)}.': respelled,
        f"No label ({listed(indices, 5)}) is one of the model's ({listed(known, 5)}), so every "
        f'{kind} counts as unknown.': max(indices.values()) < 0,
        f'No {kind} is of an unknown action, so rejecting them is not measured. Add {kind}s under '
        'any label that the model lacks.': min(indices.values()) >= 0,
    }
    return [note for note, applies in notes.items() if applies]
