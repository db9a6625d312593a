"""A grid's cells, arranged for comparison: studies, their comparisons, and rows."""

import functools
import math
import statistics
import string
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from mmossar.benchmark.report.estimates import Estimate, estimate, paired
from mmossar.benchmark.report.measures import Measure, measure
from mmossar.benchmark.report.published import Published, published
from mmossar.benchmark.results import OWN, Cell, Keys, Results
from mmossar.evaluation.catalogue import Metric, reported_metrics
from mmossar.utils.errors import InputError

BASELINES = 'softmax', 'source_only'
Item = TypeVar('Item')
Key = TypeVar('Key', bound=Hashable)


class Setting(NamedTuple):
    """The experimental setting that the rows of one table have in common.

    ``family`` is a split's name without its number. Splits of two families, such as '1' with 40
    known classes and 'ten1' with 10, are never averaged together.
    """

    dataset: str
    protocol: str
    condition: str
    backbone: str
    family: str

    @classmethod
    def of(cls, cell: Cell) -> 'Setting':
        family = cell.split.rstrip(string.digits)
        return cls(cell.dataset, cell.protocol, cell.condition, cell.backbone, family)


@dataclass
class Row:
    """One method and scorer in one setting: the cells asked for, and those that have finished."""

    cells: list[Cell]
    measures: dict[Cell, Measure]

    @property
    def name(self) -> str:
        return row_name(self.cells[0])

    @property
    def study(self) -> str:
        return self.cells[0].study

    def values(self, metric: Metric) -> dict[Cell, float]:
        """The metric in each cell where it is defined."""
        name = metric.name
        return {cell: m.metrics[name] for cell, m in self.measures.items() if name in m.metrics}

    def by_split(self, metric: Metric) -> dict[str, float]:
        """The same on each split, averaged over seeds."""
        values = self.values(metric)
        splits = grouped(values, lambda cell: cell.split).items()
        return {split: statistics.fmean(map(values.__getitem__, seeds)) for split, seeds in splits}

    @property
    def over_seeds(self) -> bool:
        """Whether its replicates are seeds, because it has only one split."""
        return len({cell.split for cell in self.cells}) == 1 < len(self.cells)

    def replicates(self, metric: Metric) -> dict[str, float]:
        if not self.over_seeds:
            return self.by_split(metric)
        return {cell.replicate: value for cell, value in self.values(metric).items()}

    def estimate(self, metric: Metric) -> Estimate:
        return estimate(self.replicates(metric))

    @property
    def published(self) -> Published | None:
        cell = self.cells[0]
        found = published().get((*Setting.of(cell), cell.method))
        if found and cell.scorer == OWN and found.splits & {each.split for each in self.cells}:
            return found
        return None


@dataclass
class Comparison:
    """The rows of one study in one setting, and their baseline."""

    setting: Setting
    rows: list[Row]
    baseline: Row | None = None

    @functools.cached_property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(cell.split for row in self.rows for cell in row.cells))

    @property
    def title(self) -> str:
        *setting, splits = self.facts.values()
        return ' · '.join([*setting, f'splits {splits}'])

    @property
    def facts(self) -> dict[str, str]:
        """The setting, under column headings."""
        headings = 'Data set', 'Protocol', 'Condition', 'Backbone', 'Splits'
        splits = splits_label(self.splits, self.setting.family)
        return dict(zip(headings, (*self.setting[:-1], splits)))

    def complete(self, row: Row, metric: Metric) -> bool:
        """Whether a row's mean is over every split and seed, and so can be ranked."""
        finished = all(cell in row.measures for cell in row.cells if cell.split in self.splits)
        return finished and row.by_split(metric).keys() >= set(self.splits)

    def best(self, metric: Metric) -> list[str]:
        """The rows with the best complete mean, unless all are tied."""
        means = {
            row.name: metric.sign * statistics.fmean(row.by_split(metric).values())
            for row in self.rows
            if self.complete(row, metric)
        }
        top = [name for name, mean in means.items() if math.isclose(mean, max(means.values()))]
        return top if len(top) < len(means) else []

    def difference(self, row: Row, metric: Metric) -> Estimate | None:
        if self.baseline is None or row is self.baseline:
            return None
        replicates = Row.replicates if row.over_seeds and self.baseline.over_seeds else Row.by_split
        return paired(replicates(row, metric), replicates(self.baseline, metric))

    def sample(self) -> dict[str, Cell]:
        """Each row's cell on one split and seed: the first that most rows have finished."""
        cells = [(row.name, cell) for row in self.rows for cell in row.measures]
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


@dataclass
class Grid:
    """A benchmark's folder, measured. The first metric leads summaries and ranks the rows."""

    results: Results
    index: dict[Cell, Keys]
    measures: dict[Cell, Measure]
    metrics: list[Metric]
    baseline: str
    studies: dict[str, list[Comparison]]

    def count(self, study: str | None = None) -> tuple[int, int]:
        """How many cells of a study, or of the whole grid, have finished, and how many have not."""
        found = [cell in self.measures for cell in self.index if study in (None, cell.study)]
        return found.count(True), found.count(False)

    def progress(self, study: str | None = None) -> str:
        finished, missing = self.count(study)
        text = f'{finished:,} of {finished + missing:,} cells finished'
        return f'{text}, {missing:,} missing' if missing else text


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def row_name(cell: Cell) -> str:
    return cell.method if cell.scorer == OWN else f'{cell.method}+{cell.scorer}'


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


def measure_grid(results: Results, baseline: str | None) -> Grid:
    index = results.index()
    if not index:
        raise InputError(
            f'{results.folder} holds no benchmark: no index.json there lists any cells. '
            'Give the folder that `mmossar benchmark GRID --out DIR` filled.'
        )
    names = {row_name(cell).lower(): row_name(cell) for cell in index}
    if baseline is not None and not names.keys() & set(_spellings(baseline)):
        raise InputError(
            f'{results.folder} has no results named {baseline!r}. '
            f'Choose --baseline among: {", ".join(names.values())}.'
        )
    if not (finished := results.finished()):
        raise InputError(
            f'{results.folder}: none of its {len(index):,} cells has finished. '
            'Wait for `mmossar benchmark`, or run it again to resume.'
        )
    distinct = tqdm(dict.fromkeys(finished.values()), 'Measuring', leave=False, disable=None)
    by_keys = {keys: measure(results, keys) for keys in distinct}
    measures = {cell: by_keys[keys] for cell, keys in finished.items()}

    studies: dict[str, list[Comparison]] = {}
    for (study, setting), cells in grouped(index, lambda c: (c.study, Setting.of(c))).items():
        rows = [
            Row(own, {cell: measures[cell] for cell in own if cell in measures})
            for own in grouped(cells, row_name).values()
        ]
        studies.setdefault(study, []).append(Comparison(setting, rows))
    baseline = baseline or next((name for name in BASELINES if name in names), BASELINES[0])
    _set_baselines([each for study in studies.values() for each in study], baseline)
    metrics = reported_metrics([each.has_threshold for each in by_keys.values()])
    return Grid(results, index, measures, metrics, baseline, studies)


def _spellings(baseline: str) -> tuple[str, str]:
    # A study of scorers names softmax's own scorer outright, as 'softmax+SoftMax'.
    return baseline.lower(), f'{baseline}+{baseline}'.lower()


def _set_baselines(comparisons: Sequence[Comparison], baseline: str) -> None:
    """Use a comparison's own baseline row, or else another study's in the same setting."""
    for related in grouped(comparisons, lambda each: each.setting).values():
        for comparison in related:
            candidates = (
                row
                for source in (comparison, *related)
                for spelling in _spellings(baseline)
                for row in source.rows
                if row.name.lower() == spelling
            )
            comparison.baseline = next(candidates, None)
