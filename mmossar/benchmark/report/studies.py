"""A grid's cells, arranged for comparison: studies, their comparisons, and rows."""

import functools
import math
import statistics
import string
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from mmossar.benchmark.report.estimates import Estimate, estimate, paired
from mmossar.benchmark.report.measures import Measure, measure
from mmossar.benchmark.report.published import Published, published
from mmossar.benchmark.report.setups import Setup, differ, published_setup, value_at
from mmossar.benchmark.report.titles import Titles
from mmossar.benchmark.results import OWN, Cell, Keys, Results, Sweep, select, values_at
from mmossar.benchmark.revisions import is_plugin
from mmossar.evaluation.catalogue import Metric, reported_metrics
from mmossar.registry import METRICS
from mmossar.utils.errors import InputError

BASELINES = 'softmax', 'source_only'
HEADLINES = dict(auroc=('auroc', 'aupr', 'acc'), hos=('os_star', 'unk', 'hos'))  # as in the papers
Item = TypeVar('Item')
Key = TypeVar('Key', bound=Hashable)


class Setting(NamedTuple):
    """The experimental setting that the rows of one table have in common.

    ``family`` is a split's name without its number. Splits of two families, such as '1' with 40
    known classes and 'ten1' with 10, are never averaged together. Nor are near unknowns and
    ``far`` ones.
    """

    dataset: str
    protocol: str
    condition: str
    backbone: str
    family: str
    far: str

    @classmethod
    def of(cls, cell: Cell) -> 'Setting':
        family = cell.split.rstrip(string.digits)
        return cls(cell.dataset, cell.protocol, cell.condition, cell.backbone, family, cell.far)


class Validated(NamedTuple):
    """A cell's sweep: the metric at each point that has run, and the choice once all have."""

    sweep: Sweep
    values: dict[str, float | None]
    choice: str | None


@dataclass
class Row:
    """A method, scorer and point in one setting: the cells asked for, and the finished ones."""

    cells: list[Cell]
    measures: dict[Cell, Measure]
    setups: dict[Cell, Setup]
    titles: Titles

    @property
    def method(self) -> str:
        """The title of its method and scorer."""
        cell = self.cells[0]
        return self.titles(cell.method) + f' + {cell.scorer}' * (cell.scorer != OWN)

    @property
    def title(self) -> str:
        point = self.cells[0].point
        return f'{self.method} ({self.titles.point(point)})' if point else self.method

    @property
    def has_extra_data(self) -> bool:
        """Whether it was trained with outliers from another data set."""
        return any(value_at(each.settings, 'method.outliers') for each in self.setups.values())

    @property
    def rule(self) -> str:
        """The rule that set its threshold, and on whose scores. It is empty with no threshold."""
        found = (self._rule(each) for each in self.measures.values() if each.has_threshold)
        return ', '.join(dict.fromkeys(found))

    def _rule(self, found: Measure) -> str:
        if not isinstance(rule := found.settings.get('threshold'), dict):
            return 'not recorded'
        own = ', '.join(f'{key}={value}' for key, value in rule.items() if key != 'type')
        return f'{self.titles(str(rule.get("type")))}{own and f" ({own})"} on {found.scorer}'

    @property
    def cost(self) -> tuple[float, float] | None:
        """The mean parameters and FLOPs of its networks."""
        found = [each.cost for each in self.measures.values() if None not in each.cost]
        return (*map(statistics.fmean, zip(*found)),) if found else None  # type: ignore[return-value]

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
        *setting, far = Setting.of(cell)
        found = None if far else published().get((*setting, cell.method))
        if found and cell.scorer == OWN and found.splits & {each.split for each in self.cells}:
            return found
        return None

    @functools.cached_property
    def unlike_published(self) -> list[str]:
        """How its setup differs from that of its published figures."""
        setups = self.setups.items() if self.published else ()
        return _phrases(
            differ(ours, published_setup(cell), ['data.store']) for cell, ours in setups
        )

    def unlike(self, other: 'Row') -> list[str]:
        """How its setup differs from another row's, beyond what their titles say."""
        ours, theirs = self.cells[0], other.cells[0]
        ignore = [*values_at(ours.point), *values_at(theirs.point)]
        ignore += ['method', 'scorer'] * (ours.method != theirs.method)
        ignore += ['scorer'] * (ours.scorer != theirs.scorer)
        setups = {cell.split: setup for cell, setup in other.setups.items()}
        return _phrases(
            differ(setup, setups[cell.split], ignore)
            for cell, setup in self.setups.items()
            if cell.split in setups
        )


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


@dataclass
class Grid:
    """A benchmark's folder, measured. The first metric leads summaries and ranks the rows.

    ``headline`` has the metrics of a paper's main table.
    """

    results: Results
    index: dict[Cell, Keys]
    measures: dict[Cell, Measure]
    metrics: list[Metric]
    headline: list[Metric]
    baseline: str
    studies: dict[str, list[Comparison]]
    sweeps: dict[Cell, Validated]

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
    name = cell.method if cell.scorer == OWN else f'{cell.method}+{cell.scorer}'
    return name + ''.join(f' {key}={value}' for key, value in values_at(cell.point).items())


def _phrases(by_key: Iterable[dict[str, str]]) -> list[str]:
    return list({key: phrase for each in by_key for key, phrase in each.items()}.values())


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


def measure_grid(
    results: Results,
    baseline: str | None,
    metrics: Sequence[str] = (),
    only: Mapping[str, Collection[str]] | None = None,
) -> Grid:
    plan = results.plan()
    if not plan.cells:
        raise InputError(
            f'{results.folder} holds no benchmark: no index.json there lists any cells. '
            'Give the folder that `mmossar benchmark GRID --out DIR` filled.'
        )
    entries = select(plan.cells, only or {})
    sweeps = {
        c: _validated(results, each) for c, each in entries.items() if isinstance(each, Sweep)
    }
    index = {cell: results.keys(entry) for cell, entry in entries.items()}
    names = {row_name(cell).lower(): row_name(cell) for cell in index}
    if baseline is not None and not names.keys() & set(_spellings(baseline)):
        raise InputError(
            f'{results.folder} has no results named {baseline!r}. '
            f'Choose --baseline among: {", ".join(names.values())}.'
        )
    finished = {cell: keys for cell, keys in index.items() if results.result_file(keys).exists()}
    if not finished:
        raise InputError(
            f'{results.folder}: none of its {len(index):,} cells has finished. '
            'Wait for `mmossar benchmark`, or run it again to resume.'
        )
    distinct = tqdm(dict.fromkeys(finished.values()), 'Measuring', leave=False, disable=None)
    by_keys = {keys: measure(results, keys) for keys in distinct}
    measures = {cell: by_keys[keys] for cell, keys in finished.items()}
    configs = {keys.training: keys for keys in by_keys}
    config = {training: results.config(keys) for training, keys in configs.items()}
    setups = {
        cell: _setup(cell, config[keys.training], measures[cell], entries[cell])
        for cell, keys in finished.items()
        if config[keys.training]
    }
    titles = Titles(plan)

    studies: dict[str, list[Comparison]] = {}
    for (study, setting), cells in grouped(index, lambda c: (c.study, Setting.of(c))).items():
        rows = [
            Row(own, _among(own, measures), _among(own, setups), titles)
            for own in grouped(cells, row_name).values()
        ]
        rows.sort(key=lambda row: row.has_extra_data)
        studies.setdefault(study, []).append(Comparison(setting, rows))
    baseline = baseline or next((name for name in BASELINES if name in names), BASELINES[0])
    _set_baselines([each for study in studies.values() for each in study], baseline)
    shown, headline = _metrics(list(by_keys.values()), metrics)
    return Grid(results, index, measures, shown, headline, baseline, studies, sweeps)


def _among(cells: Iterable[Cell], values: Mapping[Cell, Item]) -> dict[Cell, Item]:
    return {cell: values[cell] for cell in cells if cell in values}


def _validated(results: Results, sweep: Sweep) -> Validated:
    values = results.validated(sweep)
    return Validated(sweep, values, sweep.choice(values))


def _setup(cell: Cell, config: dict, found: Measure, entry: Keys | Sweep) -> Setup:
    """A training's config has the scorer of any one of its cells, so the result's own counts."""
    scorer = {key: value for key, value in found.settings.items() if value is not None}
    return Setup.of(cell, dict(config, scorer=scorer), entry if isinstance(entry, Sweep) else None)


def _metrics(
    measures: Sequence[Measure], names: Sequence[str]
) -> tuple[list[Metric], list[Metric]]:
    """The metrics to show, and those for a paper's table: its own three, and every plugin's."""
    found = reported_metrics([each.has_threshold for each in measures])
    stored = list({each.name: each for one in measures for each in one.plugins}.values())
    known = {name.lower(): each for each in found + stored for name in (each.title, each.name)}
    if absent := [name for name in names if name.lower() not in known]:
        listed = ', '.join(each.name for each in found + stored)
        raise InputError(f'The results have no metric {absent[0]}. Choose from: {listed}.')
    if named := list(dict.fromkeys(known[name.lower()] for name in names)):
        return named, named
    plugins = [each for each in found if is_plugin(METRICS.find(each.name))] + stored
    return found + stored, [known[name] for name in HEADLINES[found[0].name]] + plugins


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
