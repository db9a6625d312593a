"""The results as CSV. An undefined value is an empty field, and a name is never a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import astuple

from mmossar.benchmark.report.comparisons import Comparison
from mmossar.benchmark.report.measures import Confusion
from mmossar.benchmark.report.rows import Row, Setting
from mmossar.benchmark.report.studies import Grid
from mmossar.benchmark.results import AXES
from mmossar.evaluation.catalogue import Metric
from mmossar.utils.text import no_formula


def cells_csv(grid: Grid) -> str:
    """A line for each cell, finished or not."""
    names = [metric.name for metric in grid.metrics]
    lines = []
    for cell in grid.index:
        found = grid.measures.get(cell)
        values = [found.metrics.get(name) if found else None for name in names]
        facts = (found.scorer, *found.cost) if found else [None] * 3
        lines.append([*astuple(cell), bool(found), *facts, *values])
    return _csv([*AXES, 'finished', 'scored_by', 'parameters', 'flops', *names], lines)


def sweeps_csv(grid: Grid) -> str:
    """A line for each point of each cell's sweep that has run."""
    lines = (
        [*astuple(cell), point, sweep.metric.name, value, point == choice]
        for cell, (sweep, values, choice) in grid.sweeps.items()
        for point, value in values.items()
    )
    return _csv([*AXES, 'candidate', 'metric', 'validation', 'chosen'], lines)


def confusions_csv(grid: Grid) -> str:
    """A line for each unknown class of each finished cell."""
    lines = (
        [*vars(cell).values(), *confusion]
        for cell, found in grid.measures.items()
        for confusion in found.confusions
    )
    return _csv([*AXES, *Confusion._fields], lines)


def summary_csv(grid: Grid) -> str:
    """A line for each metric of each row."""
    lines = [
        _summary(comparison, row, metric)
        for comparisons in grid.studies.values()
        for comparison in comparisons
        for row in comparison.rows
        for metric in grid.metrics
    ]
    return _csv(list(lines[0]), (line.values() for line in lines))


def _summary(comparison: Comparison, row: Row, metric: Metric) -> dict[str, object]:
    found, gap = row.estimate(metric), comparison.difference(row, metric)
    low, high = (gap and gap.interval) or (None, None)
    baseline, paper = comparison.baseline, row.published
    if paper and metric.name not in paper.metrics:
        paper = None
    return dict(
        study=row.study,
        **dict(zip(Setting._fields, comparison.setting)),
        method=row.cells[0].method,
        scorer=row.cells[0].scorer,
        point=row.cells[0].point,
        threshold=row.rule,
        metric=metric.name,
        mean=found.mean,
        sd=found.sd,
        splits=found.splits,
        complete=comparison.complete(row, metric),
        baseline=baseline and baseline.name,
        baseline_study=baseline and baseline.study,
        difference=gap and gap.mean,
        low=low,
        high=high,
        paired_splits=gap and gap.splits,
        published=paper and paper.metrics[metric.name],
        published_table=paper and paper.table,
        published_same_splits=paper and row.by_split(metric).keys() == paper.splits,
        unlike_baseline='; '.join(comparison.unlike_baseline(row)),
        unlike_published='; '.join(row.unlike_published),
    )


def _field(value: object) -> object:
    return f'{value:.4f}' if isinstance(value, float) else no_formula(value)


def _csv(header: Sequence[str], lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_field, line) for line in (header, *lines))
    return text.getvalue()
