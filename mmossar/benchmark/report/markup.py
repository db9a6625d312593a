"""The tables as LaTeX and as Markdown, with every name escaped."""

import re
from collections.abc import Callable, Sequence

from mmossar.benchmark.report import sweeps, tables
from mmossar.benchmark.report.comparisons import varying_facts
from mmossar.benchmark.report.studies import Grid
from mmossar.benchmark.report.tables import Entry, Table
from mmossar.utils.text import markdown_table, one_line

PREAMBLE = '% Needs \\usepackage{booktabs,graphicx}.'
TEX = str.maketrans(
    {character: f'\\{character}' for character in '&%$#_{}'}
    # Bare, these would be read as arguments of the line break before them, or as ligatures.
    | {character: f'{{{character}}}' for character in '[]*`'}
    | {
        '\\': r'\textbackslash{}',
        '~': r'\textasciitilde{}',
        '^': r'\textasciicircum{}',
        '<': r'\textless{}',
        '>': r'\textgreater{}',
        '|': r'\textbar{}',
        '±': r'$\pm$',
        '−': '$-$',
        '↓': r'$\downarrow$',
        '→': r'$\rightarrow$',
        '↔': r'$\leftrightarrow$',
        '¶': r'\P{}',
        '§': r'\S{}',
        '·': r'$\cdot$',
        '–': '--',
        '†': r'\dag{}',
        '‡': r'\ddag{}',
    }
)


def tex_text(text: str) -> str:
    return one_line(text).translate(TEX)


def markdown_text(text: str) -> str:
    # An underscore inside a word, or a bracket with no link after it, is already plain.
    special = r'[\\`*<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]'
    return re.sub(special, r'\\\g<0>', one_line(text))


def latex(grid: Grid) -> str:
    """Every comparison's tables, to ``\\input``."""
    parts = [PREAMBLE]
    for study, comparisons in grid.studies.items():
        for each in comparisons:
            found = (
                tables.means([each], grid.metrics),
                sweeps.choices(grid, each),
                sweeps.oracle(each, grid.metrics),
                tables.intervals(each, grid.metrics),
                tables.confusions(each, grid.metrics[0]),
            )
            parts += [_tex_table(f'{study}: {each.title}.', table) for table in found if table]
            # LaTeX holds only a few dozen tables that it has yet to place.
            parts.append(r'\clearpage')
    return '\n\n'.join(parts) + '\n'


def markdown(grid: Grid) -> str:
    """One table for each study, and then each setting's choices."""
    parts = []
    for study, comparisons in grid.studies.items():
        varying = varying_facts(comparisons)[0]
        common = [f'{k}: {v}.' for k, v in comparisons[0].facts.items() if k not in varying]
        title = ' '.join([*common, f'{grid.progress(study)}.'])
        parts.append(f'## {markdown_text(study)}')
        parts += _markdown_table(title, tables.means(comparisons, grid.metrics))
        for each in comparisons:
            for table in filter(
                None, [sweeps.choices(grid, each), sweeps.oracle(each, grid.metrics)]
            ):
                parts += _markdown_table(f'{each.title}.', table)
    return '\n\n'.join(parts) + '\n'


def _markdown_table(title: str, table: Table) -> list[str]:
    header = [markdown_text(heading) for heading in table.header]
    rows = ([_entry(entry, markdown_text, '**{}**') for entry in row] for row in table.rows)
    return [
        markdown_text(f'{title} {table.caption}'),
        markdown_table(header, rows, table.labels),
        *map(markdown_text, table.notes),
    ]


def _entry(entry: Entry, escape: Callable[[str], str], bold: str) -> str:
    text = escape(entry.text + entry.mark)
    return bold.format(text) if entry.style == 'best' else text


def tex_entry(entry: Entry) -> str:
    return _entry(entry, tex_text, r'\textbf{{{}}}')


def _tex_table(title: str, table: Table) -> str:
    columns = 'l' * table.labels + 'r' * (len(table.header) - table.labels)
    lines = [
        ' & '.join(map(tex_text, table.header)) + r' \\',
        r'\midrule',
        *(' & '.join(map(tex_entry, row)) + r' \\' for row in table.rows),
    ]
    return tex_float(' '.join([title, table.caption, *table.notes]), columns, lines)


def tex_float(caption: str, columns: str, lines: Sequence[str], kind: str = 'table') -> str:
    """A captioned table of finished ``lines``, which shrinks to the page's width."""
    return '\n'.join(
        [
            rf'\begin{{{kind}}}',
            r'\centering',
            rf'\caption{{{tex_text(caption)}}}',
            r'\smallskip',
            r'\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%',
            rf'\begin{{tabular}}{{{columns}}}',
            r'\toprule',
            *lines,
            r'\bottomrule',
            r'\end{tabular}}',
            rf'\end{{{kind}}}',
        ]
    )
