"""The rows of an annotation table, for poses and video: file, label, group, start, stop, track."""

import unicodedata
from typing import NamedTuple

from mmossar.formats.annotations.bounds import SECONDS, WORDS, read_bounds
from mmossar.formats.annotations.header import Exists, Table, find_table, named, table_of
from mmossar.formats.annotations.roles import ROLES, assign_roles
from mmossar.formats.reader import Columns
from mmossar.formats.sources import File
from mmossar.formats.table import Row, cell, plain_values, rows_of
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed, unquoted


class Annotation(NamedTuple):
    line: int
    file: str
    interval: Interval

    @classmethod
    def checked(cls, line: int, file: str, at: Interval) -> 'Annotation':
        if at.start < 0 or (at.stop is not None and at.stop <= at.start):
            where, unit = f'line {line}' if line else file, 'seconds' if at.in_seconds else 'frames'
            raise InputError(
                f'{where} has the {unit} {at.start} to {at.stop}. Count from 0, and put stop after '
                'start.'
            )
        return cls(line, file, at)


class Annotations(NamedTuple):
    """A table's rows, and what was decided about its columns.

    Attributes:
        titles: The title of each role's column.
        unit: That of the bounds as the table has them. With None, they are whole numbers that
            have been taken for frames.
        rest: What the user said of other columns than this table's.
        frames: How many frames the file labels, if its bounds count its lines.
    """

    rows: list[Annotation]
    titles: dict[str, str]
    unit: str | None
    notes: tuple[str, ...]
    rest: Columns
    frames: int | None = None


def read_annotations(
    file: File, columns: Columns, exists: Exists, recording: str | None = None
) -> Annotations:
    """Read a file that ``find_table`` takes, or else the intervals of one ``recording``.

    ``exists`` tells whether a name is on the disk.
    """
    lines = rows_of(file.text())
    table = find_table(lines, columns, exists) if recording is None else table_of(lines, recording)
    if table is None:
        raise InputError('no column names files. Give that column the title file.')
    table = table._replace(rows=_body(table, exists))
    titles, roles, unused = assign_roles(table, columns)
    names, labels, groups, tracks = (
        [unicodedata.normalize('NFC', unquoted(cell(row, roles.get(role)))) for row in table.rows]
        for role in ('file', 'label', 'group', 'track')
    )
    facts = [map(plain_values(texts).get, texts) for texts in (labels, groups, tracks)]
    bounds, unit = read_bounds(table.rows, titles, roles)
    rows = [
        Annotation.checked(
            row.line, name, Interval(start, stop, label, group, track, unit in SECONDS)
        )
        for row, name, (start, stop), label, group, track in zip(table.rows, names, bounds, *facts)
    ]
    said = {role: titles[at] for role, at in sorted(roles.items(), key=lambda pair: pair[1])}
    shown = {role: title for role, title in said.items() if role != 'file' or not recording}
    note = ', '.join(role + f' = column {title}' * (title != role) for role, title in shown.items())
    note += f'; in {unit or "frames"}' * bool(roles.keys() & WORDS)
    note += f'; unused columns: {listed(titles[at] for at in unused)}' * bool(unused)
    ignored = columns.get('ignore', ())
    ignored = [
        t for t in ([ignored] if isinstance(ignored, str) else ignored) if not named(titles, t)
    ]
    rest = {
        role: own
        for role, own in {**columns, 'ignore': ignored}.items()
        if own and role not in ROLES
    }
    return Annotations(rows, said, unit, (f'{"Tables" if recording else file.name}: {note}',), rest)


def _body(table: Table, exists: Exists) -> list[Row]:
    """The rows without a closing note, each with a file and with no cell out of its column."""
    rows, width = list(table.rows), len(table.titles or table.rows[0].cells)
    while width > 1 and rows[1:] and sum(map(bool, rows[-1].cells)) == 1:
        if exists(cell(rows[-1], table.file)):
            break
        rows.pop()
    for row in rows:
        if any(row.cells[width:]):
            raise InputError(
                f'line {row.line} has {len(row.cells)} cells, not {width}. Give one for each '
                'column, and quote a cell that holds the separator.'
            )
        if not cell(row, table.file):
            raise InputError(f'line {row.line} names no file. Repeat its name in each row.')
    return rows
