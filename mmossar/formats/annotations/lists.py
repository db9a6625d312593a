"""The annotation tables among a user's sources of poses, and the files that they name."""

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmossar.formats.annotations.bounds import NAME_THE_UNIT, bound_of
from mmossar.formats.annotations.folders import by_folders
from mmossar.formats.annotations.header import TITLES, find_table
from mmossar.formats.annotations.roles import ROLES
from mmossar.formats.annotations.rows import read_annotations
from mmossar.formats.discovery import find_files, readable, readers
from mmossar.formats.reader import Hints, PoseReader, Reader, explained
from mmossar.formats.sources import File, is_zip, members, walk
from mmossar.formats.table import column, rows_of
from mmossar.poses.clip import Clip
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError

SUFFIXES = ('.csv', '.tsv', '.txt')
MEDIA = re.compile(r'\.(avi|m4v|mkv|mov|mp4|mpe?g|mts|webm|wmv)\b')
# What pose tools put around the name of a video.
AFFIXES = re.compile(r'(?<![^/])results_|(_keypoints|_landmarks|_poses?|dlc_.*|\.analysis)$')
SLOWEST = 10  # frames a second of a recording that does not state its rate


class Entry(NamedTuple):
    """One file of an annotation table, its rows, and what was decided about the table."""

    name: str
    path: Path
    intervals: tuple[Interval, ...]
    notes: tuple[str, ...] = ()


def read_lists(sources: Sequence[str | Path], hints: Hints) -> tuple[list[Entry], list[str | Path]]:
    """Read each table that is a source, or at the top of one. Return the other sources too."""
    entries, unlisted = [], []
    for source in sources:
        if file := _find_list(Path(source), hints):
            with explained(None, file):
                own = _read_list(file, hints)
            folder = f'{file.folders[-1]}/' * (len(sources) > 1)
            entries += [entry._replace(name=folder + entry.name) for entry in own]
        else:
            unlisted.append(source)
    if entries and all(at.label is None for entry in entries for at in entry.intervals):
        entries = _labelled_by_folders(entries)
    return entries, unlisted


def check_no_list(sources: Sequence[str | Path], read: Iterable[File], hints: Hints) -> None:
    """Refuse a table that lies deeper in a folder or in an archive, and would be passed over."""
    poses = {part for file in read for part in (file, *file.parts)}
    for top in (top for source in sources for top in walk(source)):
        files = list(members(top)) if is_zip(top) else [top]
        for file in files:
            if file not in poses and _is_list(file, hints, among=files if file.member else None):
                raise InputError(
                    f'{file} lists clips, but is not at the top of a folder. Give it in place of '
                    'the folder, unpacked and with any others like it, or move it away.'
                )


def without_roles(hints: Hints) -> Hints:
    """The hints for the files that a table names. The table has taken its own roles."""
    columns = hints.columns or {}
    return replace(hints, columns={role: columns[role] for role in columns if role not in ROLES})


def _find_list(source: Path, hints: Hints) -> File | None:
    paths = sorted(source.glob('[!.]*.[cCtT][sSxX][vVtT]')) if source.is_dir() else [source]
    files = [file for path in paths if path.is_file() for file in walk(path)]
    every = readers(hints)
    lists = [
        file
        for file in files
        if not _is_poses(file, every) and _is_list(file, hints, given=source.is_file())
    ]
    if len(lists) > 1:
        raise InputError(f'{lists[0]} and {lists[1]} both list clips. Give the one to use.')
    return lists[0] if lists else None


def _is_poses(file: File, every: Sequence[Reader]) -> bool:
    with explained(None, file):
        return any(reader.takes(file) for reader in every)


def _is_list(
    file: File, hints: Hints, given: bool = False, among: list[File] | None = None
) -> bool:
    """Whether text is an annotation table. Among other files, it may list classes or a split."""
    if not file.name.lower().endswith(SUFFIXES):
        return False
    finder = _Finder(file, among)
    with explained(None, file):
        table = find_table(rows_of(file.head()), hints.columns or {}, finder.exists)
    if table is None or given:
        return table is not None
    titled = column(table.titles, TITLES['file'][:-1]) is not None
    if titled and (
        column(table.titles, TITLES['label']) is not None or any(map(bound_of, table.titles))
    ):
        return True
    if not table.found or all(sum(map(bool, row.cells)) == 1 for row in table.rows):
        return False
    path = min(finder.find(table.found[0]))
    if among:
        return bool(path.suffix)
    try:
        (reader, files), *others = find_files([path], without_roles(hints)).taken
    except InputError:
        return False
    is_class = path.parent == finder.folder and bool(
        files[1:] or others or (path.is_dir() and not files[0].parts)
    )
    return isinstance(reader, PoseReader) and not is_class


def _read_list(file: File, hints: Hints) -> list[Entry]:
    """Paths start from the table's folder, and a row that is there twice counts once."""
    finder = _Finder(file)
    table = read_annotations(file, hints.columns or {}, finder.exists)
    files: dict[Path, tuple[str, dict[tuple, Interval]]] = {}
    for line, name, at in table.rows:
        if len(found := finder.find(name)) != 1:
            cause = f'fits {len(found)} files' if found else f'is not in {finder.folder}'
            raise InputError(
                f'line {line}: {name} {cause}. Give its path from the folder of the list, or in '
                'full.'
            )
        known = files.setdefault(found.pop(), (name, {}))[1]
        if known.setdefault((at.stop and at.start, at.stop, at.track), at) != at:
            raise InputError(
                f'line {line}: {name} was listed before with the same end, but another label, '
                'group or start. Keep one of the rows, or give each its own start and stop.'
            )
    entries = [
        Entry(name, path, (*own.values(),), table.notes) for path, (name, own) in files.items()
    ]
    if table.unit is None:
        _check_frames(entries, without_roles(hints))
    return entries


def _check_frames(entries: Sequence[Entry], hints: Hints) -> None:
    """Whole numbers with no unit are frames if seconds would run past the end of a recording."""
    ends = {entry.path: max(at.stop or at.start for at in entry.intervals) for entry in entries}
    for path in sorted(filter(ends.get, ends), key=ends.__getitem__, reverse=True):
        frames, fps = max(_lengths(path, hints), key=lambda pair: pair[0], default=(0, None))
        if ends[path] > 2 * frames:
            raise InputError(
                f'{path.name} has {frames:,} frames, so its bound {ends[path]} is no frame. '
                + NAME_THE_UNIT
            )
        if ends[path] - 1 > frames / (fps or hints.fps or SLOWEST):
            return
    if any(ends.values()):
        raise InputError(
            f'its bounds, up to {max(ends.values())}, fit the recordings both as frames and as '
            f'seconds. {NAME_THE_UNIT}'
        )


def _lengths(path: Path, hints: Hints) -> Iterator[tuple[int, float | None]]:
    """The frame at which each piece of a recording ends, and its rate."""
    for reader, files in find_files([path], hints).taken:
        for file in files:
            with explained(reader, file):
                for piece in reader.read(file):
                    if isinstance(piece, Clip):
                        yield len(piece.present), piece.fps
                    else:
                        yield int(piece.frames.max(initial=-1)) + 1, piece.fps


def _labelled_by_folders(entries: Sequence[Entry]) -> list[Entry]:
    paths = [Path(os.path.normpath(entry.path.absolute())) for entry in entries]
    shared = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    files = [File(path.name, 0, 0, str(path), None, path.parts[shared - 1 : -1]) for path in paths]
    facts = by_folders(files)
    labelled = []
    for entry, (label, group) in zip(entries, map(facts.__getitem__, files)):
        own = [
            at._replace(label=label, group=group if at.group is None else at.group)
            for at in entry.intervals
        ]
        notes = entry.notes + ('The labels are the names of the folders.',) * (label is not None)
        labelled.append(entry._replace(intervals=(*own,), notes=notes))
    return labelled


class _Finder:
    """Finds a file by a name in another letter case, without folder or suffix, or by its video's.

    Args:
        table: The annotation table, from whose folder the names start.
        among: The members of the archive that the table is in.
    """

    def __init__(self, table: File, among: list[File] | None = None) -> None:
        self.table, self.among = table, among
        self.folder = Path(table.path) if among else Path(table.path).parent

    def exists(self, name: str) -> bool:
        return any(map(str.isalnum, name)) and bool(self.find(name))

    def find(self, name: str) -> set[Path]:
        name = name.replace('\\', '/')
        if os.path.lexists(self.folder / name) and not MEDIA.search(Path(name).suffix.lower()):
            return {self.folder / name}
        key = MEDIA.sub('', _key(name.removeprefix('./')))
        keys = [key, key.rpartition('/')[2]] if MEDIA.search(name.lower()) else [key]
        found = (known.get(key) for key in keys for known in self._paths)
        return set(next(filter(None, found), ()))

    @functools.cached_property
    def _paths(self) -> tuple[dict[str, set[Path]], ...]:
        """The files and folders by each end of their paths, with and without ``AFFIXES``."""
        exact, loose = defaultdict(set), defaultdict(set)
        for file in self.among or readable(self.folder):
            if Path(str(file)) == Path(str(self.table)):
                continue
            path = Path(str(file)).relative_to(self.folder)
            names = {path: path, path.with_suffix(''): path, path.parent: path.parent}
            for known, target in names.items():
                for start in range(len(known.parts)):
                    key = MEDIA.sub('', _key('/'.join(known.parts[start:])))
                    exact[key].add(self.folder / target)
                    loose[AFFIXES.sub('', key)].add(self.folder / target)
        return exact, loose


def _key(name: str) -> str:
    """macOS stores the accents of names apart from their letters."""
    return unicodedata.normalize('NFC', name).casefold()
