"""The registered metrics, with their titles and directions."""

import inspect
from collections.abc import Callable, Collection
from typing import NamedTuple

from mmossar.registry import METRICS

_DECLARED: dict[Callable, tuple[str, bool]] = {}


class Metric(NamedTuple):
    """A registered metric. ``sign`` is 1 if higher is better, and -1 if lower is."""

    name: str
    title: str
    meaning: str
    sign: int
    at_threshold: bool


def register_metric(title: str, lower_is_better: bool = False, name: str | None = None) -> Callable:
    """Decorate a function of labels, classes, scores and perhaps ``threshold`` as a metric."""

    def register(function: Callable) -> Callable:
        _DECLARED[function] = title, lower_is_better
        return METRICS.register_module(name, module=function)

    return register


def registered_metrics() -> list[Metric]:
    """Every metric, in the order of registration."""
    METRICS.import_from_location()
    return [_describe(name, function) for name, function in METRICS.module_dict.items()]


def find_metric(name: str) -> Metric:
    """The metric of a registered name or a title, in any letter case."""
    titled = (each for each in registered_metrics() if each.title.lower() == name.lower())
    return next(titled, None) or _describe(METRICS.name_of(name), METRICS.find(name))


def reported_metrics(thresholded: Collection[bool]) -> list[Metric]:
    """The metrics for a table of results, given which of them have a threshold.

    The first ranks the results: HOS if all have one, and else O-AUROC.
    """
    metrics = [each for each in registered_metrics() if any(thresholded) or not each.at_threshold]
    return sorted(metrics, key=lambda metric: metric.at_threshold != all(thresholded))


def _describe(name: str, function: Callable) -> Metric:
    doc = inspect.getdoc(function) or ''
    meaning = doc.partition('\n')[0]
    title, lower = _DECLARED.get(function, (name, 'lower is better' in doc.lower()))
    # With ``METRICS.register_module`` alone, the docstring may start with 'Title: '.
    heading, colon, rest = meaning.partition(': ')
    if function not in _DECLARED and colon and ' ' not in heading:
        title, meaning = heading, rest
    at_threshold = 'threshold' in inspect.signature(function).parameters
    return Metric(name, title, meaning, -1 if lower else 1, at_threshold)
