"""Whether some rows are an annotation table, and where its titles and its files are."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mmossar.formats.annotations.bounds import bound_of, is_bound
from mmossar.formats.reader import Columns
from mmossar.formats.table import PREAMBLE, Row, cell, column
from mmossar.formats.tables.columns import GROUPS, LABELS
from mmossar.utils.text import folded, unquoted

TITLES = dict(
    file=('file', 'path', 'filepath', 'clip', 'video', 'name'),
    label=(*LABELS, 'behavior', 'behaviour', 'event', 'annotation'),
    group=(*GROUPS, 'person'),
    track=('track', 'individual'),
)
PROBES = 20  # rows that are looked up on the disk

Exists = Callable[[str], bool]


class Table(NamedTuple):
    """The rows of an annotation table.

    Attributes:
        titles: Empty if it has no header.
        file: The index of the column that names the files.
        found: The names in its first rows that are on the disk.
        in_blocks: Whether each file had a line of its own, above its intervals.
    """

    titles: list[str]
    rows: list[Row]
    file: int
    found: list[str]
    in_blocks: bool = False


def find_table(rows: list[Row], columns: Columns, exists: Exists) -> Table | None:
    """Find the header by its titles, or else as the row above the first that names a file."""
    top = rows[:PREAMBLE]
    first = next((at for at, row in enumerate(top) if _names(row, exists)), len(top))
    counts = [_known(row.cells, columns) for row in top[: first + 1]]
    if first < len(top) and counts[-1] < 2:  # A label may be a title too, such as "stop".
        counts.pop()
    if any(counts):
        start = len(counts) - counts[::-1].index(max(counts))
    elif first == len(top):
        return None
    else:  # The rows above it may name files that are missing.
        start = first
        while start and _looks(rows[start - 1]) == _looks(rows[first]):
            start -= 1
        name = ' '.join(_filled(rows[first]))
        if exists(name) and (blocks := _from_blocks(rows, start, exists)):
            return Table([], blocks, 0, [name], in_blocks=True)
    titles = rows[start - 1].cells if start else []
    body = [row for row in rows[start:] if row.cells != titles]
    if not any(counts) and _is_caption(titles, body[0].cells):
        titles = []
    probes = body[:PROBES]
    hinted = column(titles, TITLES['file'])
    titled = named(titles, columns.get('file', ()))[:1] or ([] if hinted is None else [hinted])
    others = range(0 if 'file' in columns else max((len(row.cells) for row in probes), default=0))
    found = {
        at: [name for row in probes if (name := unquoted(cell(row, at))) and exists(name)]
        for at in (*titled, *others)
    }
    index = max(
        found, key=lambda at: (at in titled and bool(found[at]), len({*found[at]})), default=0
    )
    hits, ragged = len(found.get(index, ())), len({len(row.cells) for row in probes}) > 1
    if index in titled or (hits and 2 * hits >= len(probes) + ragged):
        return Table(titles, body, index, found[index])
    return None


def table_of(rows: list[Row], recording: str) -> Table | None:
    """The table of some intervals with no column of files, to which one is added at the end."""
    top = list(enumerate(rows[:PREAMBLE]))
    start = next((at + 1 for at, row in top if _known(row.cells, {}) > 1), 0)
    titles = rows[start - 1].cells if start else []
    body = [row for row in rows[start:] if row.cells != titles and len(_filled(row)) > 1]
    if not body:
        return None
    width = 1 + max(
        at for row in (*body, Row(0, titles)) for at, text in enumerate(row.cells) if text
    )

    def padded(cells: list[str], last: str) -> list[str]:
        return [*(cells + [''] * width)[:width], last]

    body = [Row(row.line, padded(row.cells, recording)) for row in body]
    return Table(titles and padded(titles, 'file'), body, width, [recording])


def named(titles: list[str], wanted: str | Sequence[str]) -> list[int]:
    """The indices of the columns that the user has named."""
    keys = {folded(title) for title in ([wanted] if isinstance(wanted, str) else wanted)}
    return [at for at, title in enumerate(titles) if folded(title) in keys]


def _names(row: Row, exists: Exists) -> bool:
    return any(map(exists, _filled(row))) or exists(' '.join(_filled(row)))


def _filled(row: Row) -> list[str]:
    return [text for text in row.cells if text]


def _known(cells: list[str], columns: Columns) -> int:
    """How many of the cells are titles that give a role."""
    hinted = {column(cells, titles) for titles in TITLES.values()}
    bounds = {at for at, text in enumerate(cells) if bound_of(text)}
    given = {at for wanted in columns.values() for at in named(cells, wanted)}
    known = {at for at in hinted | bounds | given if at is not None and not is_bound(cells[at])}
    alone = len(known) == 1 and known != {column(cells, TITLES['file'])} and not given
    return 0 if alone else len(known)


def _looks(row: Row) -> list[tuple[bool, bool]]:
    """Which cells are numbers, and which have a suffix, as a header's do not."""
    return [(is_bound(text), bool(re.search(r'\.[a-z]\w+$', text, re.I))) for text in row.cells]


def _is_caption(above: list[str], cells: list[str]) -> bool:
    """Whether the row above the data is too short to be its header."""
    titles, values = sum(map(bool, above)), sum(map(bool, cells))
    return titles < values - 1 or titles == 1 < values


def _from_blocks(rows: list[Row], start: int, exists: Exists) -> list[Row]:
    """Put a file's name before each of the rows ``[label] start stop`` that lie below it."""
    name, flat = '', list[Row]()
    for row in rows[start:]:
        cells = _filled(row)
        if len(cells) == 1 or exists(' '.join(cells)):
            name = ' '.join(cells)
        elif not any(map(is_bound, cells)) and not flat:
            break
        else:
            flat.append(Row(row.line, [name, *(text.removesuffix(':') for text in cells)]))
    return flat
