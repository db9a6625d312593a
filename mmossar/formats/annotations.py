"""The annotation table of poses and video: ``file, label, group, start, stop, track``."""

import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mmossar.formats.reader import Columns, explained
from mmossar.formats.readers.csv import CSV, GROUPS, LABELS, PREAMBLE
from mmossar.formats.sources import File, walk
from mmossar.formats.table import Row, cell, column, number, plain_values, rows_of
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError

FILES = ('file', 'path', 'filepath', 'clip', 'video', 'name')
TITLES = dict(file=FILES, label=LABELS, group=(*GROUPS, 'person'), track=('track',)) | dict(
    start=('start', 'startframe', 'from'), stop=('stop', 'stopframe', 'end', 'endframe', 'to')
)
ROLES = ('file', 'label', 'group', 'start', 'stop', 'track')


class Annotation(NamedTuple):
    line: int
    file: str
    interval: Interval

    @classmethod
    def checked(cls, line: int, file: str, at: Interval) -> 'Annotation':
        if at.start < 0 or (at.stop is not None and at.stop <= at.start):
            raise InputError(
                f'line {line} has the frames {at.start} to {at.stop}. '
                'Count from 0, and put stop after start.'
            )
        return cls(line, file, at)


class Entry(NamedTuple):
    """One file of an annotation table, its rows, and what was decided about the table."""

    name: str
    path: Path
    intervals: tuple[Interval, ...]
    notes: tuple[str, ...] = ()


def _header(rows: list[Row], exists: Callable[[str], bool]) -> tuple[int, list[str]]:
    """The index of the first row of data, and the titles. Other text has no titles."""
    for at, row in enumerate(rows[:PREAMBLE]):
        if column(row.cells, FILES) is not None and not (row.cells[1:] and exists(row.cells[0])):
            return at + 1, row.cells
    cells = rows[0].cells if rows and exists(rows[0].cells[0]) else []
    return 0, list(ROLES[: len(cells)] if len(cells) != 4 else ROLES[:2] + ROLES[3:5])


def read_annotations(file: File, exists: Callable[[str], bool]) -> list[Annotation]:
    """Read a table, or nothing of other text. ``exists`` tells whether a name is a file's."""
    start, header = _header(rows_of(file.head()), exists)
    indices = [column(header, TITLES[role]) for role in ROLES]
    rows = rows_of(file.text())[start:] if header else []
    rows = [row for row in rows if row.cells != header and cell(row, indices[0])]
    for at, title in enumerate(header):
        if at not in indices and title and any(cell(row, at)[:1].isdigit() for row in rows):
            raise InputError(f'its column {title} may bound an interval. Rename it start or stop.')
    table = [[unicodedata.normalize('NFC', cell(row, at)) for at in indices] for row in rows]
    labels, groups = (plain_values(cells[at] for cells in table) for at in (1, 2))
    annotations = []
    for row, (name, label, group, first, stop, track) in zip(rows, table):
        if any(row.cells[len(header) :]):
            raise InputError(f'line {row.line} has {len(row.cells)} cells, not {len(header)}.')
        if row is rows[-1] and header[1:] and not any(row.cells[1:]) and not exists(name):
            break  # a closing note
        bounds = _frame(row, first) or 0, _frame(row, stop)
        interval = Interval(*bounds, labels[label], groups[group], track or None)
        annotations.append(Annotation.checked(row.line, name, interval))
    return annotations


def _frame(row: Row, text: str) -> int | None:
    if text and not ((value := number(text)) is not None and value.is_integer()):
        raise InputError(f'line {row.line} has {text!r} where the number of a frame belongs.')
    return int(value or 0) if text else None


def find_list(source: Path, columns: Columns) -> File | None:
    """The CSV list that ``source`` is, or that lies at the top of that folder."""
    paths = sorted(source.glob('[!.]*.[cCtT][sS][vV]')) if source.is_dir() else [source]
    files = [file for path in paths if path.is_file() for file in walk(path)]
    # Among other files, a table of names and labels is more likely a list of the classes.
    lists = [file for file in files if _is_list(file, FILES[:-1] if source.is_dir() else FILES)]
    if len(lists) > 1:
        raise InputError(f'{lists[0]} and {lists[1]} both list clips. Give the one to use.')
    return lists[0] if lists else None


def _is_list(file: File, titles: tuple[str, ...]) -> bool:
    with explained(None, file):
        if not file.name.lower().endswith(('.csv', '.tsv')) or CSV().takes(file):
            return False
        header = _header(rows_of(file.head()), _Finder(Path(file.path).parent).exists)[1]
        return None not in (column(header, titles), column(header, LABELS))


def read_list(file: File, columns: Columns) -> list[Entry]:
    """Read a list. Paths start from its folder, and a row that is listed twice counts once."""
    finder = _Finder(Path(file.path).parent)
    entries: dict[Path, tuple[str, dict[str, Interval]]] = {}
    for line, name, interval in read_annotations(file, finder.exists):
        if len(found := finder.find(name)) != 1:
            cause = f'fits {len(found)} files' if found else f'is not in {finder.folder}'
            raise InputError(
                f'line {line}: {name} {cause}. Give its path from the folder of the list.'
            )
        known = entries.setdefault(found.pop(), (name, {}))[1]
        if known.setdefault(str(interval), interval) != interval:
            raise InputError(
                f'line {line}: {name}{interval} was listed before with another label or group. '
                'Keep one of the rows.'
            )
    return [Entry(name, path, (*rows.values(),)) for path, (name, rows) in entries.items()]


class _Finder:
    """Finds a file whose name is given in another letter case, or without folder or suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, set[Path]] = {}

    def exists(self, name: str) -> bool:
        return bool(name and self.find(name))

    def find(self, name: str) -> set[Path]:
        name = name.replace('\\', '/')
        if os.path.lexists(self.folder / name):
            return {self.folder / name}
        for file in () if self.paths else walk(self.folder):
            path = Path(file.path).relative_to(self.folder)
            names = {path: path, path.with_suffix(''): path, path.parent: path.parent}
            for known, target in names.items():
                for start in range(len(known.parts)):
                    key = unicodedata.normalize('NFC', '/'.join(known.parts[start:])).casefold()
                    self.paths.setdefault(key, set()).add(self.folder / target)
        key = re.sub(r'^\./|\.(avi|mkv|mov|mp4|webm)$', '', name.casefold())
        return set(self.paths.get(key, ()))
