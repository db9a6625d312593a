"""Each result's metrics, and the confusions of its unknown classes with known ones."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from mmossar.benchmark.results import Keys, Result, Results
from mmossar.evaluation.catalogue import Metric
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
    """One cell's summary. ``metrics`` leaves out those that are undefined.

    ``plugins`` are those that were stored, since their code is not at hand. ``settings`` are the
    scorer's, and ``cost`` is the parameters and the FLOPs, if they were recorded.
    """

    metrics: dict[str, float]
    confusions: list[Confusion]
    scorer: str
    has_threshold: bool
    plugins: list[Metric]
    settings: dict[str, Any]
    cost: tuple[int | None, int | None]


def measure(results: Results, keys: Keys) -> Measure:
    result = results.result(keys)
    try:
        metrics = result.metrics
    except InputError as error:
        raise InputError(f'{results.result_file(keys)}: {error}') from None
    defined = {k: float(v) for k, v in metrics.items() if v is not None and math.isfinite(v)}
    stored = {m: x for m, x in results.plugin_metrics(keys).items() if m.name not in metrics}
    return Measure(
        defined | {metric.name: value for metric, value in stored.items()},
        confusions(result),
        result.scorer,
        result.threshold is not None,
        list(stored),
        json.loads(result.settings or '{}'),
        (result.parameters, result.flops),
    )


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
