"""Each result's metrics, and the confusions of its unknown classes with known ones."""

import math
from typing import NamedTuple

import numpy as np

from mmossar.benchmark.results import Keys, Result, Results
from mmossar.utils.errors import InputError


class Confusion(NamedTuple):
    """An unknown class at the threshold that accepts 95% of the known test clips.

    Of its ``clips``, ``accepted`` pass as known, and ``taken`` of those as the class ``known``,
    the commonest one.
    """

    unknown: str
    clips: int
    accepted: int
    known: str | None
    taken: int


class Measure(NamedTuple):
    """One cell's summary. ``metrics`` leaves out those that are undefined."""

    metrics: dict[str, float]
    confusions: list[Confusion]
    scorer: str
    has_threshold: bool


def measure(results: Results, keys: Keys) -> Measure:
    result = results.result(keys)
    try:
        metrics = result.metrics
    except InputError as error:
        raise InputError(f'{results.result_file(keys)}: {error}') from None
    defined = {k: float(v) for k, v in metrics.items() if v is not None and math.isfinite(v)}
    return Measure(defined, confusions(result), result.scorer, result.threshold is not None)


def confusions(result: Result) -> list[Confusion]:
    """One entry for each unknown class, or none if no known clip can set the threshold."""
    unknown = result.labels < 0
    if unknown.all():
        return []
    known = np.sort(result.scores[~unknown])
    accepted = unknown & (result.scores >= known[len(known) // 20])
    counts = np.zeros((len(result.names), len(result.names)), dtype=int)
    np.add.at(counts, (result.actions[accepted], result.classes[accepted]), 1)
    return [
        Confusion(
            unknown=result.names[action],
            clips=int(clips),
            accepted=int(counts[action].sum()),
            known=result.names[counts[action].argmax()] if counts[action].any() else None,
            taken=int(counts[action].max()),
        )
        for action, clips in zip(*np.unique(result.actions[unknown], return_counts=True))
    ]
