"""What the report says of config keys: a sweep's choices, and the oracle among tested points."""

import math
from collections import Counter
from collections.abc import Sequence

from mmossar.benchmark.report.comparisons import Comparison
from mmossar.benchmark.report.rows import Row, grouped
from mmossar.benchmark.report.studies import Grid
from mmossar.benchmark.report.tables import Entry, Table, heading, mean_entry
from mmossar.benchmark.results import values_at
from mmossar.evaluation.catalogue import Metric

Curves = dict[str, dict[str, dict[str, float]]]  # By panel, then by line, then by value.


def choices(grid: Grid, comparison: Comparison) -> Table | None:
    """What each row's sweep chose, and how often."""
    rows = []
    for row in () if comparison.setting.far else comparison.rows:  # Those of near ones are equal.
        if found := [grid.sweeps[cell] for cell in row.cells if cell in grid.sweeps]:
            counts = Counter(each.choice for each in found if each.choice is not None)
            chosen = [
                f'{row.titles.point(point) or "default"} ({n})' for point, n in counts.most_common()
            ]
            sweep, text = found[0].sweep, '; '.join(chosen) or 'missing'
            texts = row.title, text, str(len(sweep.trials)), sweep.metric.title
            rows.append([*map(Entry, texts)])
    caption = (
        'Each split and seed has its own choice, made on held-out training subjects and known '
        'classes, and then trained on all the training clips. In brackets: how many made it.'
    )
    return Table(caption, ['Method', 'Choice', 'Points', 'Chosen by'], rows, 2) if rows else None


def oracle(comparison: Comparison, metrics: Sequence[Metric]) -> Table | None:
    """Each method's best varied point, by the first metric's mean on the test clips."""
    lead, rows = metrics[0], []
    for title, points in _varied(comparison).items():
        if all(comparison.complete(row, lead) for row in points):
            best = max(points, key=lambda row: lead.sign * comparison.mean(row, lead))
            names = f'{title} (oracle)', best.titles.point(best.cells[0].point)
            rows.append([*map(Entry, names), *(mean_entry(comparison, best, m) for m in metrics)])
    caption = (
        f'Oracle: the point with the best {lead.title} on the test clips themselves. It is an '
        'upper bound, and no fair result. A `sweep` chooses on validation.'
    )
    return Table(caption, ['Method', 'Point', *map(heading, metrics)], rows, 2) if rows else None


def tested_curves(comparison: Comparison, metric: Metric) -> Curves:
    """A panel for each varied key, with a line for each method and each value of the other keys."""
    curves: Curves = {}
    varied = _varied(comparison)
    for title, points in varied.items():
        for row in points:
            point = row.cells[0].point
            for key, value in values_at(point).items():
                others = row.titles.point(point, without=key)
                line = others if others and len(varied) == 1 else f'{title} {others}'.strip()
                curves.setdefault(row.titles.key(key), {}).setdefault(line, {})[value] = (
                    comparison.mean(row, metric)
                )
    return curves


def validation_curves(grid: Grid, rows: Sequence[Row]) -> tuple[Curves, Curves]:
    """A panel for each row and swept key, with a line for each split and seed; and the choices.

    Where there are other keys, a line takes the best of their values.
    """
    curves: Curves = {}
    chosen: Curves = {}
    for row in rows:
        for cell in filter(grid.sweeps.__contains__, row.cells):
            sweep, validated, choice = grid.sweeps[cell]
            best = max if sweep.metric.sign > 0 else min
            for point in sweep.trials if validated else ():
                for key, value in values_at(point).items():
                    panel, found = f'{row.title}: {row.titles.key(key)}', validated.get(point)
                    line = curves.setdefault(panel, {}).setdefault(cell.replicate, {})
                    both = [x for x in (line.get(value), found) if x is not None]
                    line[value] = best(filter(math.isfinite, both), default=math.nan)
                    if point == choice:
                        chosen.setdefault(panel, {})[cell.replicate] = {value: line[value]}
    return curves, chosen


def _varied(comparison: Comparison) -> dict[str, list[Row]]:
    rows = grouped((row for row in comparison.rows if row.cells[0].point), lambda row: row.method)
    return {title: points for title, points in rows.items() if len(points) > 1}
