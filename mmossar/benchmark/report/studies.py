"""Measure a benchmark's folder, and arrange its cells by study."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tqdm import tqdm

from mmossar.benchmark.report.comparisons import Comparison
from mmossar.benchmark.report.measures import Measure, measure
from mmossar.benchmark.report.rows import Item, Row, Setting, grouped, row_name
from mmossar.benchmark.report.setups import Setup
from mmossar.benchmark.report.titles import Titles
from mmossar.benchmark.results import Cell, Keys, Results, Sweep, select
from mmossar.benchmark.revisions import is_plugin
from mmossar.evaluation.catalogue import Metric, reported_metrics
from mmossar.registry import METRICS
from mmossar.utils.errors import InputError

BASELINES = 'softmax', 'source_only'
HEADLINES = dict(auroc=('auroc', 'aupr', 'acc'), hos=('os_star', 'unk', 'hos'))  # as in the papers


class Validated(NamedTuple):
    """A cell's sweep: the metric at each point that has run, and the choice once all have."""

    sweep: Sweep
    values: dict[str, float | None]
    choice: str | None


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
