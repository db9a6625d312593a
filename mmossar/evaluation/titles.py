"""What each metric is called, and means."""

import inspect
from typing import NamedTuple

from mmossar.registry import METRICS


class Metric(NamedTuple):
    """A registered metric. ``sign`` is 1 if higher is better, and -1 if lower is."""

    name: str
    title: str
    meaning: str
    sign: int
    at_threshold: bool


def registered_metrics() -> list[Metric]:
    """Describe every metric from its docstring, 'Title: meaning. Lower is better.'"""
    METRICS.import_from_location()
    found = []
    for name, function in METRICS.module_dict.items():
        doc = inspect.getdoc(function) or ''
        summary = doc.partition('\n')[0]
        title, colon, meaning = summary.partition(': ')
        if not colon or ' ' in title:
            title, meaning = name, summary
        sign = -1 if 'lower is better' in doc.lower() else 1
        at_threshold = 'threshold' in inspect.signature(function).parameters
        found.append(Metric(name, title, meaning, sign, at_threshold))
    return found
