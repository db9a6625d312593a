"""The report's tables, as plain text. HTML, LaTeX and Markdown each escape them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mmossar.benchmark.report.comparisons import Comparison, varying_facts
from mmossar.benchmark.report.measures import Confusion
from mmossar.benchmark.report.published import CITATION
from mmossar.benchmark.report.rows import Row
from mmossar.evaluation.catalogue import Metric

MAX_CLASSES = 10
MAX_DIFFERENCES = 8
NOTHING = '–'
NOTES = {
    '†': 'Some splits or seeds are missing or undefined, so this figure is not comparable.',
    '‡': 'Published over five splits, which are not the ones measured here.',
    '§': 'The two setups differ, so this is no like-for-like comparison.',
    '¶': 'Trained with extra data, and so not ranked with the others.',
}


class Entry(NamedTuple):
    """A table's cell. ``mark`` holds keys of ``NOTES``, and ``shade`` is from 0 to 1."""

    text: str
    style: str = ''
    mark: str = ''
    shade: float = 0


@dataclass
class Table:
    """``labels`` counts the leading columns that name a row. ``remarks`` follow the notes."""

    caption: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int = 1
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        entries = [entry for row in self.rows for entry in row]
        notes = [
            f'{mark} {text}' for mark, text in NOTES.items() if any(mark in e.mark for e in entries)
        ]
        notes += self.remarks
        if any(entry.style == 'published' for entry in entries):
            notes.append(f'Published figures are not measured here. They are from {CITATION}.')
        return notes


def means(comparisons: Sequence[Comparison], metrics: Sequence[Metric]) -> Table:
    """Each row's means, with any published ones and the first metric's paired difference."""
    papers = [paper for each in comparisons for row in each.rows if (paper := row.published)]
    printed = {name for paper in papers for name in paper.metrics}
    against = any(each.baseline for each in comparisons)
    settings = varying_facts(comparisons)

    every = [row for each in comparisons for row in each.rows]
    ruled, costed = any(row.rule for row in every), any(row.cost for row in every)

    header = [*settings[0], 'Method', *['Threshold'] * ruled, 'Cells']
    for metric in metrics:
        header.append(heading(metric))
        if metric.name in printed:
            header.append(f'{metric.title}, published')
    if against:
        header.append(f'{metrics[0].title} against baseline')
    header += ['Parameters (M)', 'GFLOPs'] * costed

    rows = []
    for comparison, setting in zip(comparisons, settings):
        for row in comparison.rows:
            entries = [*map(Entry, setting.values()), Entry(row.title)]
            entries += [Entry(row.rule or NOTHING)] * ruled
            entries.append(Entry(f'{len(row.measures)}/{len(row.cells)}', 'quiet'))
            for metric in metrics:
                entries.append(mean_entry(comparison, row, metric))
                if metric.name in printed:
                    entries.append(_published(row, metric))
            if against:
                entries.append(_difference(comparison, row, metrics[0]))
            rows.append(entries + _cost(row) * costed)
    caption = [
        f'Measured, in per cent: mean ± standard deviation over {over(comparisons)}s, '
        'the best in bold.',
        *filter(None, [*tuning(comparisons), _baselines(comparisons)]),
    ]
    remarks = unlike(comparisons, 'the baseline', Comparison.unlike_baseline)
    remarks += unlike(comparisons, 'the published setup', lambda _, row: row.unlike_published)
    return Table(' '.join(caption), header, rows, len(settings[0]) + 1 + ruled, remarks)


def tuning(comparisons: Sequence[Comparison]) -> list[str]:
    """What a caption says of sweeps and varied keys."""
    rows = [row for each in comparisons for row in each.rows]
    swept = any(setup.sweep for row in rows for setup in row.setups.values())
    varied = any(row.cells[0].point for row in rows)
    return [
        *['Swept settings were chosen on validation, with no test clip.'] * swept,
        *['Rows with a varied setting are not ranked: that would be an oracle choice.'] * varied,
    ]


def intervals(comparison: Comparison, metrics: Sequence[Metric]) -> Table | None:
    """Each row's paired difference from the baseline, on every metric."""
    rows = [
        [Entry(row.title), *(_difference(comparison, row, metric) for metric in metrics)]
        for row in comparison.rows
        if row.measures and row is not comparison.baseline
    ]
    if comparison.baseline is None or not rows:
        return None
    remarks = unlike([comparison], 'the baseline', Comparison.unlike_baseline)
    return Table(_baselines([comparison]), ['Method', *map(heading, metrics)], rows, 1, remarks)


def overview(comparisons: Sequence[Comparison], metric: Metric) -> Table:
    """One metric's means, with a row for each method and a column for each setting."""
    columns = [
        {row.title: mean_entry(each, row, metric, show_sd=False) for row in each.rows}
        for each in comparisons
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    return Table(
        f'Measured {metric.title}, in per cent: the mean over splits, the best in bold.',
        ['Method', *(' '.join(setting.values()) for setting in varying_facts(comparisons))],
        [[Entry(name), *(column.get(name, Entry('')) for column in columns)] for name in names],
    )


def confusions(comparison: Comparison, metric: Metric) -> Table | None:
    """The most often accepted unknown classes, and the known class each is confused with."""
    sample = comparison.sample()
    columns = {
        row.title: {each.unknown: each for each in row.measures[sample[row.title]].confusions}
        for row in comparison.top_rows(metric)
        if row.title in sample
    }
    rates: Counter[str] = Counter()
    for column in columns.values():
        rates.update({name: each.accepted / each.clips for name, each in column.items()})
    if not rates:
        return None
    worst = [name for name, _ in rates.most_common(MAX_CLASSES)]
    return Table(
        'The known class that an unknown one is most often taken for, and the fraction of its '
        f'clips so taken, once 95% of known clips are accepted. {comparison.sampled}: '
        f'{len(worst)} of {len(rates)} unknown classes, the most accepted first.',
        ['Unknown class', *columns],
        [[Entry(name), *(_taken(each.get(name)) for each in columns.values())] for name in worst],
    )


def heading(metric: Metric) -> str:
    return metric.title if metric.sign > 0 else f'{metric.title} ↓'


def over(comparisons: Sequence[Comparison]) -> str:
    seeds = {row.over_seeds for each in comparisons for row in each.rows}
    return 'split or seed' if len(seeds) > 1 else 'seed' if seeds.pop() else 'split'


def _baselines(comparisons: Sequence[Comparison]) -> str:
    names = dict.fromkeys(
        row.title if row.study == each.rows[0].study else f'{row.title} of the study {row.study}'
        for each in comparisons
        if (row := each.baseline)
    )
    if not names:
        return ''
    return (
        f'Differences are from {" or ".join(names)}, in points, paired by {over(comparisons)}, '
        'with a 95% confidence interval.'
    )


def unlike(
    comparisons: Sequence[Comparison], other: str, differ: Callable[[Comparison, Row], list[str]]
) -> list[str]:
    """A sentence for each set of differences, which names the rows that have them."""
    rows: dict[tuple[str, ...], dict[str, None]] = {}
    for comparison, setting in zip(comparisons, varying_facts(comparisons)):
        where = f' ({", ".join(setting.values())})' if setting else ''
        for row in comparison.rows:
            if phrases := differ(comparison, row):
                rows.setdefault(tuple(phrases), {})[row.title + where] = None
    return [
        f'{", ".join(titles)} against {other}: {"; ".join(phrases[:MAX_DIFFERENCES])}'
        + '; and more in summary.csv' * (len(phrases) > MAX_DIFFERENCES)
        + '.'
        for phrases, titles in rows.items()
    ]


def _cost(row: Row) -> list[Entry]:
    if row.cost is None:
        return [Entry(NOTHING, 'quiet')] * 2
    return [Entry(f'{count / unit:.3g}') for count, unit in zip(row.cost, (1e6, 1e9))]


def mean_entry(
    comparison: Comparison, row: Row, metric: Metric, show_sd: bool = True, digits: int = 1
) -> Entry:
    found = row.estimate(metric)
    if found.mean is None:
        return Entry('undefined' if row.measures else 'missing', 'quiet')
    text = f'{found.mean:.{digits}f}'
    if show_sd and found.sd is not None:
        text += f' ± {found.sd:.1f}'
    mark = '¶' * row.has_extra_data
    if not comparison.complete(row, metric):
        return Entry(text, 'quiet', f'†{mark}')
    return Entry(text, 'best' if row.name in comparison.best(metric) else '', mark)


def _published(row: Row, metric: Metric) -> Entry:
    paper = row.published
    if paper is None:
        return Entry(NOTHING, 'quiet')
    mark = '' if row.by_split(metric).keys() == paper.splits else '‡'
    return Entry(
        f'{paper.metrics[metric.name]:.2f}', 'published', mark + '§' * bool(row.unlike_published)
    )


def _difference(comparison: Comparison, row: Row, metric: Metric) -> Entry:
    found = comparison.difference(row, metric)
    if comparison.baseline is None or found is None or found.mean is None:
        return Entry('baseline' if row is comparison.baseline else NOTHING, 'quiet')
    text, style = f'{found.mean:+.1f}', ''
    if found.interval:
        low, high = found.interval
        text += f' [{low:+.1f}, {high:+.1f}]'
        if low > 0 or high < 0:
            style = 'better' if metric.sign * found.mean > 0 else 'worse'
    text, mark = text.replace('-', '−'), '§' * bool(comparison.unlike_baseline(row))
    if comparison.complete(row, metric) and comparison.complete(comparison.baseline, metric):
        return Entry(text, style, mark)
    return Entry(text, 'quiet', f'†{mark}')


def _taken(confusion: Confusion | None) -> Entry:
    if confusion is None or confusion.known is None:
        return Entry(NOTHING, 'quiet')
    rate = confusion.taken / confusion.clips
    return Entry(f'{confusion.known} {rate:.0%}', 'words', shade=rate)
