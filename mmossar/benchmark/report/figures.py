"""Which figures the page shows. Their number grows with the settings, and not with the cells."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mmossar import visualization
from mmossar.benchmark.report import sweeps
from mmossar.benchmark.report.comparisons import Comparison, varying_facts
from mmossar.benchmark.report.rows import Row, grouped
from mmossar.benchmark.report.studies import Grid
from mmossar.evaluation.catalogue import Metric
from mmossar.registry import STREAMS
from mmossar.visualization.canvas import palette

MIN_SPOKES = 3
MAX_CLIPS = 1000
MAX_NETWORKS = 3

Maps = dict[str, list[np.ndarray]]  # Each stream's t-SNE embedding, by its training's key.


class Plot(NamedTuple):
    title: str
    caption: str
    figure: Figure


def setting_radars(comparisons: Sequence[Comparison], metric: Metric) -> Iterator[Plot]:
    """A radar for each backbone, with a spoke for each of its settings."""
    by_spokes: dict[tuple[str, ...], dict[str, dict[str, list[float]]]] = {}
    for backbone, related in grouped(comparisons, lambda each: each.facts['Backbone']).items():
        names = [row.title for row in max((each.top_rows(metric) for each in related), key=len)]
        if len(related) >= MIN_SPOKES and names:
            means = [{row.title: each.mean(row, metric) for row in each.rows} for each in related]
            spokes = tuple(' '.join(facts.values()) for facts in varying_facts(related))
            series = {name: [each.get(name, math.nan) for each in means] for name in names}
            by_spokes.setdefault(spokes, {})[backbone] = series
    for spokes, values in by_spokes.items():
        caption = f'Mean {metric.title}. An incomplete mean leaves a gap.'
        yield Plot('Across settings', caption, visualization.radars(values, spokes))


def comparison_figures(grid: Grid, comparison: Comparison, drawn: Maps) -> Iterator[Plot]:
    rows, sample = comparison.top_rows(grid.metrics[0]), comparison.sample()
    colors = palette(row.title for row in rows)
    started = sum(bool(row.measures) for row in comparison.rows)
    chosen = ''
    if len(rows) < started:
        chosen = f' Showing {len(rows)} of {started} rows: any baseline, and the best of the rest.'

    if rows and len(comparison.splits) >= MIN_SPOKES:
        values = {
            metric.title: {
                row.title: [row.by_split(metric).get(each, math.nan) for each in comparison.splits]
                for row in rows
            }
            for metric in grid.metrics
        }
        caption = f'A spoke for each split. A regular polygon is a steady method.{chosen}'
        yield Plot(
            'Across splits', caption, visualization.radars(values, comparison.splits, colors)
        )

    yield from _stream_bars(comparison, grid.metrics)
    yield from _key_curves(grid, comparison, rows, chosen)

    cells = {row.title: sample[row.title] for row in rows if row.title in sample}
    if cells:
        found = {name: grid.results.result(grid.index[cell]) for name, cell in cells.items()}
        scored = {name: (each.labels, each.classes, each.scores) for name, each in found.items()}
        where = f'{comparison.sampled}.{chosen}'
        yield Plot('ROC, precision-recall and OSCR', where, visualization.curves(scored, colors))
        caption = f"Each scorer's own scale, higher for known. Each has unit area. {where}"
        yield Plot('Scores', caption, visualization.histograms(scored))

    # t-SNE takes seconds, so a study gets it once: in the first setting that has any result.
    first = next(filter(Comparison.sample, grid.studies[comparison.rows[0].study]), None)
    if comparison is first and (maps := feature_maps(grid, comparison, drawn)):
        yield maps


def feature_maps(grid: Grid, comparison: Comparison, drawn: Maps) -> Plot | None:
    """t-SNE of the networks with the most streams, unless ``drawn`` already has them all."""
    sample = comparison.sample()
    # Rows of one training have the same features, and the first of them names it.
    firsts = (
        names[0] for names in grouped(sample, lambda n: grid.index[sample[n]].training).values()
    )
    keys = {name: grid.index[sample[name]] for name in firsts}
    networks = {
        name: grid.results.embeddings(each)
        for name, each in keys.items()
        if grid.results.embeddings_file(each).exists()
    }
    most = max((len(found.streams) for found in networks.values()), default=0)
    names = [name for name, found in networks.items() if len(found.streams) == most][:MAX_NETWORKS]
    if all(keys[name].training in drawn for name in names):
        return None

    result, indices = grid.results.result(keys[names[0]]), networks[names[0]].places
    # Even steps through the clips in class order give a stratified sample.
    steps = np.linspace(0, len(indices) - 1, min(len(indices), MAX_CLIPS)).round().astype(int)
    kept = np.argsort(result.actions[indices], kind='stable')[steps]
    maps: dict[str, np.ndarray] = {}
    for name in names:
        found, training = networks[name], keys[name].training
        if training not in drawn:
            drawn[training] = [
                visualization.tsne(each) for each in found.features[kept].swapaxes(0, 1)
            ]
        maps |= {f'{name}: {stream}': each for stream, each in zip(found.streams, drawn[training])}
    figure = visualization.embedding_maps(
        maps, result.labels[indices[kept]], most if most > 1 else 3
    )
    return Plot('t-SNE of features', f'{len(kept):,} test clips. {comparison.sampled}.', figure)


def _key_curves(
    grid: Grid, comparison: Comparison, rows: Sequence[Row], note: str
) -> Iterator[Plot]:
    lead = grid.metrics[0]
    if tested := sweeps.tested_curves(comparison, lead):
        caption = f'Mean {lead.title} on the test clips. A peak here is an oracle choice.'
        yield Plot('Varied settings', caption, visualization.lines(tested, f'Test {lead.title}'))
    curves, chosen = sweeps.validation_curves(grid, rows)
    if curves and not comparison.setting.far:  # Those of near unknowns are the same.
        swept = (grid.sweeps[cell] for row in rows for cell in row.cells if cell in grid.sweeps)
        title = f'Validation {next(swept).sweep.metric.title}'
        caption = (
            f"{title}, at the best values of a sweep's other keys. A ring is the choice.{note}"
        )
        yield Plot('Sweeps', caption, visualization.lines(curves, title, chosen))


def _stream_bars(comparison: Comparison, metrics: Sequence[Metric]) -> Iterator[Plot]:
    """Bars of the rows named for a stream, such as 'cne_bone' and 'softmax_bone'."""
    rows = {
        (row.title.removesuffix(stream)[:-1] or row.title, stream): row
        for row in comparison.rows
        for stream in STREAMS.names()
        if row.measures and row.name.endswith(f'_{stream}')
    }
    if len(rows) < 2:
        return
    kinds, streams = (list(dict.fromkeys(part)) for part in zip(*rows))
    values = {}
    for metric in metrics:
        means = {key: comparison.mean(row, metric) for key, row in rows.items()}
        values[metric.title] = {k: [means.get((k, s), math.nan) for s in streams] for k in kinds}
    caption = 'Means over splits. An incomplete mean leaves a gap.'
    yield Plot('Stream by stream', caption, visualization.bars(values, streams))
