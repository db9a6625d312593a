"""Which figures the page shows. Their number grows with the settings, and not with the cells."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mmossar import visualization
from mmossar.benchmark.report.studies import Comparison, Grid, Row, differences, grouped
from mmossar.benchmark.results import Cell
from mmossar.evaluation.catalogue import Metric
from mmossar.registry import STREAMS
from mmossar.visualization.canvas import palette

FEWEST_SPOKES = 3
MOST_CLIPS = 1000
MOST_NETWORKS = 3

Maps = dict[str, list[np.ndarray]]  # Each stream's t-SNE map, by its training's key.


class Plate(NamedTuple):
    title: str
    caption: str
    figure: Figure


def setting_radars(comparisons: Sequence[Comparison], metric: Metric) -> Iterator[Plate]:
    """A radar for each backbone, with a spoke for each of its settings."""
    by_spokes: dict[tuple[str, ...], dict[str, dict[str, list[float]]]] = {}
    for backbone, alike in grouped(comparisons, lambda each: each.setting.backbone).items():
        names = [row.name for row in max((each.leaders(metric) for each in alike), key=len)]
        if len(alike) >= FEWEST_SPOKES and names:
            means = [{row.name: _mean(each, row, metric) for row in each.rows} for each in alike]
            spokes = tuple(' '.join(facts.values()) for facts in differences(alike))
            series = {name: [each.get(name, math.nan) for each in means] for name in names}
            by_spokes.setdefault(spokes, {})[backbone] = series
    for spokes, values in by_spokes.items():
        caption = f'Mean {metric.title}. An incomplete mean leaves a gap.'
        yield Plate('Across settings', caption, visualization.radars(values, spokes))


def comparison_plates(grid: Grid, comparison: Comparison) -> Iterator[Plate]:
    rows, sample = comparison.leaders(grid.metrics[0]), comparison.sample()
    colors = palette(row.name for row in rows)
    begun = sum(bool(row.measures) for row in comparison.rows)
    chosen = ''
    if len(rows) < begun:
        chosen = f' Showing {len(rows)} of {begun} rows: any baseline, and the best of the rest.'

    if rows and len(comparison.splits) >= FEWEST_SPOKES:
        values = {
            metric.title: {
                row.name: [row.by_split(metric).get(each, math.nan) for each in comparison.splits]
                for row in rows
            }
            for metric in grid.metrics
        }
        caption = f'A spoke for each split. A regular polygon is a steady method.{chosen}'
        yield Plate(
            'Across splits', caption, visualization.radars(values, comparison.splits, colors)
        )

    yield from _stream_bars(comparison, grid.metrics)

    cells = {row.name: sample[row.name] for row in rows if row.name in sample}
    if cells:
        found = {name: grid.results.result(grid.index[cell]) for name, cell in cells.items()}
        scored = {name: (each.labels, each.classes, each.scores) for name, each in found.items()}
        where = _where(cells) + chosen
        yield Plate('ROC, precision-recall and OSCR', where, visualization.curves(scored, colors))
        caption = f"Each scorer's own scale, higher for known. Each side has unit area. {where}"
        yield Plate('Scores', caption, visualization.histograms(scored))


def feature_maps(grid: Grid, comparison: Comparison, drawn: Maps) -> Plate | None:
    """t-SNE of the networks with the most streams, unless ``drawn`` already has them all."""
    sample = comparison.sample()
    # Rows that share a training share its features, and the first of them names it.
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
    names = [name for name, found in networks.items() if len(found.streams) == most][:MOST_NETWORKS]
    if all(keys[name].training in drawn for name in names):
        return None

    result, places = grid.results.result(keys[names[0]]), networks[names[0]].places
    # Even steps through the clips in class order keep every class's share.
    steps = np.linspace(0, len(places) - 1, min(len(places), MOST_CLIPS)).round().astype(int)
    kept = np.argsort(result.actions[places], kind='stable')[steps]
    maps: dict[str, np.ndarray] = {}
    for name in names:
        found, training = networks[name], keys[name].training
        if training not in drawn:
            drawn[training] = [
                visualization.tsne(each) for each in found.features[kept].swapaxes(0, 1)
            ]
        maps |= {f'{name}: {stream}': each for stream, each in zip(found.streams, drawn[training])}
    figure = visualization.embedding_maps(
        maps, result.labels[places[kept]], most if most > 1 else 3
    )
    return Plate('t-SNE of features', f'{len(kept):,} test clips. {_where(sample)}', figure)


def _where(sample: dict[str, Cell]) -> str:
    cell = next(iter(sample.values()))
    return f'Split {cell.split}, seed {cell.seed}.'


def _mean(comparison: Comparison, row: Row, metric: Metric) -> float:
    mean = row.estimate(metric).mean
    return mean if mean is not None and comparison.complete(row, metric) else math.nan


def _stream_bars(comparison: Comparison, metrics: Sequence[Metric]) -> Iterator[Plate]:
    """Bars of the rows named for a stream, such as 'cne_bone' and 'softmax_bone'."""
    rows = {
        (row.name.removesuffix(f'_{stream}'), stream): row
        for row in comparison.rows
        for stream in STREAMS.names()
        if row.measures and row.name.endswith(f'_{stream}')
    }
    if len(rows) < 2:
        return
    kinds, streams = (list(dict.fromkeys(part)) for part in zip(*rows))
    values = {}
    for metric in metrics:
        means = {place: _mean(comparison, row, metric) for place, row in rows.items()}
        values[metric.title] = {k: [means.get((k, s), math.nan) for s in streams] for k in kinds}
    caption = 'Means over splits. An incomplete mean leaves a gap.'
    yield Plate('Stream by stream', caption, visualization.bars(values, streams))
