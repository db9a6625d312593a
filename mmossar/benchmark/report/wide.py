"""A study as one wide LaTeX table, laid out as the main table of the OS-SAR paper."""

from collections.abc import Sequence

from mmossar.benchmark.report import tables
from mmossar.benchmark.report.comparisons import Comparison
from mmossar.benchmark.report.markup import PREAMBLE, tex_entry, tex_float, tex_text
from mmossar.benchmark.report.rows import grouped
from mmossar.benchmark.report.studies import Grid
from mmossar.benchmark.report.tables import Entry, Table
from mmossar.benchmark.study import STANDARD
from mmossar.evaluation.catalogue import Metric


def wide(grid: Grid) -> str:
    """A table for each study, to ``\\input``."""
    found = (_table(study, own, grid.headline) for study, own in grid.studies.items())
    return '\n\n'.join([PREAMBLE, *found]) + '\n'


def _table(study: str, comparisons: Sequence[Comparison], metrics: Sequence[Metric]) -> str:
    """Columns are data sets, then metrics, then protocols. Rows are methods, in blocks."""
    protocols = {
        dataset: list(dict.fromkeys(each.facts['Protocol'] for each in related))
        for dataset, related in grouped(comparisons, lambda each: each.facts['Data set']).items()
    }
    columns = [(d, metric, p) for d in protocols for metric in metrics for p in protocols[d]]
    ruled = any(row.rule for each in comparisons for row in each.rows)
    labels = ['Method', *['Threshold'] * ruled]

    lines, entries = _header(labels, protocols, metrics), []
    blocks = grouped(comparisons, _block)
    for title, block in blocks.items():
        lines += [r'\midrule', _spanning(len(labels) + len(columns), 'l', title, r'\textit{{{}}}')]
        lines[-1] += r' \\'
        at = {(each.facts['Data set'], each.facts['Protocol']): each for each in block}
        for rows in grouped(
            (row for each in block for row in each.rows), lambda r: r.name
        ).values():
            rule = ', '.join(dict.fromkeys(row.rule for row in rows if row.rule)) or tables.NOTHING
            line = [Entry(rows[0].title), *[Entry(rule)] * ruled]
            line += [_mean(at.get((d, p)), rows[0].name, metric) for d, metric, p in columns]
            entries.append(line)
            lines.append(' & '.join(map(tex_entry, line)) + r' \\')

    remarks = tables.unlike(comparisons, 'the baseline', Comparison.unlike_baseline)
    caption = [
        f'{study}: the mean over {tables.over(comparisons)}s in per cent, the best in bold.',
        *tables.tuning(comparisons),
        *Table('', [], entries, remarks=remarks).notes,
    ]
    alignment = 'l' * len(labels) + 'c' * len(columns)
    return tex_float(' '.join(caption), alignment, lines, 'table*')


def _header(
    labels: Sequence[str], protocols: dict[str, list[str]], metrics: Sequence[Metric]
) -> list[str]:
    """Each level of headings, with a rule under each heading that spans those below it."""
    several = any(len(own) > 1 for own in protocols.values())
    titles = (
        d if several or own == [STANDARD] else f'{d} ({own[0]})' for d, own in protocols.items()
    )
    levels = [
        [(title, len(metrics) * len(own)) for title, own in zip(titles, protocols.values())],
        [(tables.heading(metric), len(own)) for own in protocols.values() for metric in metrics],
    ]
    if several:
        levels.append([(name, 1) for own in protocols.values() for _ in metrics for name in own])
    lines = []
    for level in levels:
        last = level is levels[-1]
        names = [label * last for label in labels]
        lines.append(' & '.join([*names, *(_spanning(n, 'c', text) for text, n in level)]) + r' \\')
        end, rules = len(labels), ''
        for _, width in level:
            rules += rf'\cmidrule(lr){{{end + 1}-{(end := end + width)}}}'
        lines += [rules] * (not last)
    return lines


def _spanning(width: int, alignment: str, text: str, style: str = '{}') -> str:
    return rf'\multicolumn{{{width}}}{{{alignment}}}{{{style.format(tex_text(text))}}}'


def _block(comparison: Comparison) -> str:
    facts, setting = comparison.facts, comparison.setting
    words = [facts['Backbone'], f'splits {facts["Splits"]}']
    words += [facts['Condition']] * (setting.condition != STANDARD)
    return ', '.join(words + [facts['Unknowns']] * bool(setting.far))


def _mean(comparison: Comparison | None, name: str, metric: Metric) -> Entry:
    for row in comparison.rows if comparison else ():
        if comparison and row.name == name:
            found = tables.mean_entry(comparison, row, metric, show_sd=False, digits=2)
            return found._replace(mark=found.mark + '§' * bool(comparison.unlike_baseline(row)))
    return Entry(tables.NOTHING)
