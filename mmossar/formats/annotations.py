"""Labels and groups from the names of folders, or from a CSV list of files."""

import collections
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmossar.formats.reader import Columns, explained
from mmossar.formats.readers.csv import CSV, GROUPS, LABELS, PREAMBLE
from mmossar.formats.sources import File, walk
from mmossar.formats.table import Row, cell, column, plain_values, rows_of
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError

ROLES = ('file', 'label', 'group', 'start', 'stop', 'track')
FILES = ('file', 'path', 'filepath', 'clip', 'video', 'name')
SPLITS = {'train', 'training', 'val', 'valid', 'validation', 'test', 'testing'}

Name = int | str | None


class Entry(NamedTuple):
    """One file of an annotation table, its rows, and what was decided about the table."""

    name: str
    path: Path
    intervals: tuple[Interval, ...]
    notes: tuple[str, ...] = ()


def by_folders(files: Sequence[File]) -> dict[File, tuple[Name, Name]]:
    """Each file's label and group: its first two folders below those that all files share."""
    places = [list(file.folders) for file in files]
    zipped = all(file.member for file in files)  # An archive often wraps its folders in another.
    while len({tuple(place[:1]) for place in places}) == 1 and places[0]:
        places = [place[1:] for place in places]
        if not zipped:
            break
    if _in_folders_of_their_own(files, places):
        places = [
            place[:-1] if len(place) > 1 and _is_anonymous(file) else place
            for file, place in zip(files, places)
        ]
    pairs = [(*place, '', '')[:2] for place in places]
    labels, groups = (plain_values(pair[at] for pair in pairs) for at in (0, 1))
    return {file: (labels[label], groups[group]) for file, (label, group) in zip(files, pairs)}


def _is_anonymous(file: File) -> bool:
    """Whether a tool, not a person, named the file, so that its folder names the clip."""
    return bool(file.parts) or file.name.lower().startswith('alphapose-results')


def _in_folders_of_their_own(files: Sequence[File], places: list[list[str]]) -> bool:
    counts = collections.Counter(map(tuple, places))
    pairs = zip(files, map(tuple, places))
    return all(counts[place] == 1 for file, place in pairs if _is_anonymous(file) and place[1:])


def check_classes(source: str, labels: set[Name]) -> None:
    """Refuse folders that part training from testing where classes should be."""
    found = sorted(str(label) for label in labels - {None})
    if len(found) > 1 and all(label.lower() in SPLITS for label in found):
        raise InputError(
            f'{source} has the folders {", ".join(found)} where classes are expected. '
            'Give the one that holds the training classes.'
        )


def find_list(source: Path, columns: Columns) -> File | None:
    """The CSV list that ``source`` is, or that lies at the top of that folder."""
    paths = sorted(source.glob('[!.]*.[cCtT][sS][vV]')) if source.is_dir() else [source]
    files = [file for path in paths if path.is_file() for file in walk(path)]
    # Among other files, a table of names and labels is more likely a list of the classes.
    lists = [file for file in files if _is_list(file, FILES[:-1] if source.is_dir() else FILES)]
    if len(lists) > 1:
        raise InputError(f'{lists[0]} and {lists[1]} both list clips. Give the one to use.')
    return lists[0] if lists else None


def _is_list(file: File, titles: Sequence[str]) -> bool:
    if not file.name.lower().endswith(('.csv', '.tsv')):
        return False
    with explained(None, file):
        return not CSV().takes(file) and bool(_columns(file, rows_of(file.head()), titles))


def _columns(
    file: File, rows: list[Row], files: Sequence[str] = FILES
) -> tuple[int, list[int | None]] | None:
    """The first row of data, and the columns of the file, the label and the group."""
    for at, row in enumerate(rows[:PREAMBLE]):
        places = [column(row.cells, titles) for titles in (files, LABELS, (*GROUPS, 'person'))]
        if None not in places[:2]:
            return at + 1, places
    cells = rows[0].cells if rows else []
    bare = len(cells) in (2, 3) and cells[0] and os.path.lexists(_beside(file, cells[0]))
    return (0, [0, 1, 2]) if bare else None


def _beside(file: File, name: str) -> Path:
    return Path(file.path).parent / name.replace('\\', '/')


def read_list(file: File, columns: Columns) -> list[Entry]:
    """Read a list. Paths start from its folder, and a file that is listed twice counts once."""
    rows = rows_of(file.text())
    start, places = _columns(file, rows) or (0, [])
    header = rows[start - 1].cells if start else []
    if column(header, ('start', 'startframe', 'starttime', 'begin')) is not None:
        raise InputError(
            f'{file} has a start column, but a row is a whole file. Cut the clips out.'
        )
    rows = [row for row in rows[start:] if row.cells != header and cell(row, places[0])]
    table = [[_composed(cell(row, place)) for place in places] for row in rows]
    labels, groups = (plain_values(cells[at] for cells in table) for at in (1, 2))
    finder = _Finder(Path(file.path).parent)
    entries: dict[Path, Entry] = {}
    for row, (name, label, group) in zip(rows, table):
        path = _beside(file, name)
        found = {path} if path.exists() else finder.find(name)
        if not found and sum(map(bool, row.cells)) == 1 and row is rows[-1]:
            continue  # a closing note
        if len(found) != 1:
            cause = f'fits {len(found)} files' if found else f'is not in {finder.folder}'
            raise InputError(
                f'{file}, line {row.line}: {name} {cause}. Give its path from the folder of the '
                'list, or in full.'
            )
        entry = Entry(name, found.pop(), (Interval(label=labels[label], group=groups[group]),))
        if entries.setdefault(entry.path, entry)[2:] != entry[2:]:
            raise InputError(
                f'{file}, line {row.line}: {name} was listed before with another label or group. '
                'Keep one of the rows.'
            )
    return list(entries.values())


class _Finder:
    """Finds a file whose name is given in another letter case, or without folder or suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, set[Path]] = {}

    def find(self, name: str) -> set[Path]:
        if not self.paths:
            for file in walk(self.folder):
                path = Path(file.path).relative_to(self.folder)
                names = {path: path, path.with_suffix(''): path, path.parent: path.parent}
                for known, target in names.items():
                    for start in range(len(known.parts)):
                        key = _composed('/'.join(known.parts[start:])).casefold()
                        self.paths.setdefault(key, set()).add(self.folder / target)
        key = name.replace('\\', '/').removeprefix('./').casefold()
        video = re.sub(r'\.(avi|mkv|mov|mp4|webm)$', '', key)
        return set(self.paths.get(video, ()))


def _composed(text: str) -> str:
    """macOS stores the accents of names apart from their letters."""
    return unicodedata.normalize('NFC', text)
