"""One table: the rows of a study in one setting, ranked and paired with their baseline."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from mmossar.benchmark.report.estimates import Estimate, paired
from mmossar.benchmark.report.rows import Row, Setting, grouped
from mmossar.benchmark.results import Cell
from mmossar.evaluation.catalogue import Metric


@dataclass
class Comparison:
    """The rows of one study in one setting, and their baseline."""

    setting: Setting
    rows: list[Row]
    baseline: Row | None = None
    _unlike: dict[str, list[str]] = field(default_factory=dict)

    @functools.cached_property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(cell.split for row in self.rows for cell in row.cells))

    @property
    def title(self) -> str:
        *setting, splits, unknowns = self.facts.values()
        far = [unknowns] * bool(self.setting.far)
        return ' · '.join([*setting, f'splits {splits}', *far])

    @property
    def facts(self) -> dict[str, str]:
        """The setting, under column headings."""
        headings = 'Data set', 'Protocol', 'Condition', 'Backbone', 'Splits', 'Unknowns'
        *names, family, far = self.setting
        title = self.rows[0].titles
        unknowns = f'far: {title(far)}' if far else 'near'
        return dict(
            zip(headings, (*map(title, names), splits_label(self.splits, family), unknowns))
        )

    def complete(self, row: Row, metric: Metric) -> bool:
        """Whether a row's mean is over every split and seed, and so can be ranked."""
        finished = all(cell in row.measures for cell in row.cells if cell.split in self.splits)
        return finished and row.by_split(metric).keys() >= set(self.splits)

    def mean(self, row: Row, metric: Metric) -> float:
        """A complete mean, or NaN."""
        mean = row.estimate(metric).mean
        return mean if mean is not None and self.complete(row, metric) else math.nan

    def best(self, metric: Metric) -> list[str]:
        """The rows with the best complete mean, unless all are tied.

        Varied points are not ranked: to choose among them by their test results takes an oracle.
        Nor are rows with extra data.
        """
        means = {
            row.name: metric.sign * statistics.fmean(row.by_split(metric).values())
            for row in self.rows
            if self.complete(row, metric) and not (row.cells[0].point or row.has_extra_data)
        }
        top = [name for name, mean in means.items() if math.isclose(mean, max(means.values()))]
        return top if len(top) < len(means) else []

    def difference(self, row: Row, metric: Metric) -> Estimate | None:
        if self.baseline is None or row is self.baseline:
            return None
        replicates = Row.replicates if row.over_seeds and self.baseline.over_seeds else Row.by_split
        return paired(replicates(row, metric), replicates(self.baseline, metric))

    def unlike_baseline(self, row: Row) -> list[str]:
        if self.baseline and row.name not in self._unlike:
            self._unlike[row.name] = row.unlike(self.baseline)
        return self._unlike.get(row.name, [])

    def sample(self) -> dict[str, Cell]:
        """Each row's cell on one split and seed: the first that most rows have finished."""
        cells = [(row.title, cell) for row in self.rows for cell in row.measures]
        replicates = grouped(cells, lambda pair: pair[1].replicate)
        return max(map(dict, replicates.values()), key=len) if replicates else {}

    @property
    def sampled(self) -> str:
        """The split and seed of ``sample``."""
        return next(iter(self.sample().values())).replicate

    def top_rows(self, metric: Metric, most: int = 8) -> list[Row]:
        """As many rows as a figure can hold, the baseline and the best, in the grid's order."""

        def rank(row: Row) -> tuple[bool, bool, float]:
            mean = metric.sign * (row.estimate(metric).mean or 0)
            return row is self.baseline, self.complete(row, metric), mean

        started = [row for row in self.rows if row.measures]
        chosen = {row.name for row in sorted(started, key=rank, reverse=True)[:most]}
        return [row for row in started if row.name in chosen]


def splits_label(splits: Sequence[str], family: str) -> str:
    """Abbreviate a list of splits.

    Example:
        >>> splits_label(['ten1', 'ten2', 'ten3'], 'ten'), splits_label(['1', '3'], '')
        ('ten1–3', '1, 3')
    """
    unbroken = set(splits) == {f'{family}{number + 1}' for number in range(len(splits))}
    return f'{family}1–{len(splits)}' if unbroken and len(splits) > 1 else ', '.join(splits)


def varying_facts(comparisons: Sequence[Comparison]) -> list[dict[str, str]]:
    """For each comparison, the parts of its setting that differ among them."""
    facts = [comparison.facts for comparison in comparisons]
    varying = [heading for heading in facts[0] if len({each[heading] for each in facts}) > 1]
    return [{heading: each[heading] for heading in varying} for each in facts]
