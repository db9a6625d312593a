"""Which files among a user's poses are annotation tables."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from mmossar.formats.annotations.bounds import bound_of, is_bound
from mmossar.formats.annotations.finder import Finder
from mmossar.formats.annotations.header import PREAMBLE, TITLES, Table, find_table
from mmossar.formats.annotations.roles import assign_roles
from mmossar.formats.discovery import find_files, readers
from mmossar.formats.reader import Hints, PoseReader, explained
from mmossar.formats.sources import File, is_zip, members, walk
from mmossar.formats.table import Row, column, rows_of
from mmossar.utils.errors import InputError

SUFFIXES = ('.csv', '.tsv', '.txt')
DETECTED = (
    'file',
    'label',
    'track',
    'start_frame',
    'stop_frame',
    'start_s',
    'stop_s',
    'score',
    'nearest',
)


def find_list(source: Path, finder: Finder, hints: Hints) -> File | None:
    """The table that ``source`` is, or that lies at the top of that folder."""
    paths = sorted(source.glob('[!.]*')) if source.is_dir() else [source]
    every, lists = readers(hints), []
    paths = [path for path in paths if path not in finder.annotations]
    for path in (path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()):
        (file,) = walk(path)
        with explained(None, file):
            is_poses = any(reader.takes(file) for reader in every)
        if not is_poses and _is_list(file, finder, hints, given=path == source):
            lists.append(file)
    if len(lists) > 1:
        raise InputError(f'{lists[0]} and {lists[1]} both list clips. Give the one to use.')
    return lists[0] if lists else None


def is_detected(file: File) -> bool:
    """Whether a file is a table of events that ``mmossar detect`` wrote."""
    with explained(None, file):
        return re.findall(r'\w+', file.head()[:200])[: len(DETECTED)] == list(DETECTED)


def check_no_list(sources: Sequence[str | Path], read: Iterable[File], hints: Hints) -> None:
    """Refuse a table that lies deeper in a folder or in an archive, and would be passed over."""
    poses, finder_of = {part for file in read for part in (file, *file.parts)}, cache(Finder)
    for top in (top for source in sources for top in walk(source)):
        archive = Finder(Path(top.path), list(members(top))) if is_zip(top) else None
        for file in (archive.members or ()) if archive else [top]:
            if file in poses or not file.name.lower().endswith(SUFFIXES):
                continue
            if _is_list(file, archive or finder_of(Path(file.path).parent), hints):
                raise InputError(
                    f'{file} lists clips, but is not at the top of a folder. Give it in place of '
                    'the folder, unpacked and with any others like it, or move it away.'
                )


def _is_list(file: File, finder: Finder, hints: Hints, given: bool = False) -> bool:
    """Whether text is a table. Among other files, it may list classes, a split or other facts."""
    with explained(None, file):
        rows = rows_of(file.head())
        table = find_table(rows, hints.columns or {}, partial(finder.exists, file))
    if not given and is_detected(file):
        return False  # A model's answers are no annotation until the user says so.
    if _has_intervals(rows) or (table and given):
        return True
    if table is None or not _annotates(table, hints):
        return False
    if None not in (
        column(table.titles, TITLES['file'][:-1]),
        column(table.titles, TITLES['label']),
    ):
        return True
    return bool(table.found) and _is_recording(
        min(finder.find(file, table.found[0])), finder, hints
    )


def _has_intervals(rows: list[Row]) -> bool:
    """Whether numbers stand under the titles of a start and of a stop or a duration."""
    for header, row in itertools.pairwise(rows[:PREAMBLE]):
        bounds = {bound_of(title) for title, text in zip(header.cells, row.cells) if is_bound(text)}
        if 'start' in bounds and bounds & {'stop', 'duration'}:
            return True
    return False


def _annotates(table: Table, hints: Hints) -> bool:
    """Whether some column beside the files' has a role, or may have one."""
    try:
        return len(assign_roles(table, hints.columns or {})[1]) > 1 or not table.rows
    except InputError:
        return True


def _is_recording(path: Path, finder: Finder, hints: Hints) -> bool:
    """Whether a path is neither a class's folder nor a file of a data set, which has its labels."""
    if finder.members:
        return bool(path.suffix)
    try:
        (reader, files), *others = find_files([path], replace(hints, columns=None)).taken
    except InputError:
        return False
    is_one = not (files[1:] or others) and (path.is_file() or bool(files[0].parts))
    return isinstance(reader, PoseReader) and (is_one or path.parent != finder.folder)
