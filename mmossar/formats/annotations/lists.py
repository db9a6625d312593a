"""The annotation tables among a user's sources, as the pose files that they name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mmossar.formats.annotations.bounds import NAME_THE_UNIT
from mmossar.formats.annotations.finder import Finder
from mmossar.formats.annotations.folders import by_folders
from mmossar.formats.annotations.header import TITLES
from mmossar.formats.annotations.rows import Annotations, read_annotations
from mmossar.formats.annotations.search import find_list
from mmossar.formats.discovery import find_files
from mmossar.formats.reader import Hints, explained
from mmossar.formats.sources import File
from mmossar.formats.table import column
from mmossar.poses.clip import Clip
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

SLOWEST = 10  # frames a second of a recording that does not state its rate


class Entry(NamedTuple):
    """One file of an annotation table, its rows, and what was decided about the table."""

    name: str
    path: Path
    intervals: tuple[Interval, ...]
    notes: tuple[str, ...]
    columns: tuple  # (role, titles) that the user gave for the pose file's own columns


def read_lists(sources: Sequence[str | Path], hints: Hints) -> tuple[list[Entry], list[str | Path]]:
    """Read each table that is a source, or at the top of one. Return the other sources too."""
    entries, unlisted = [], []
    for source in sources:
        path = Path(source)
        finder = Finder(path if path.is_dir() else path.parent)
        if file := find_list(path, finder, hints):
            with explained(None, file):
                own = _read_list(file, finder, hints, given=path.is_file())
            folder = f'{file.folders[-1]}/' * (len(sources) > 1)
            entries += [entry._replace(name=folder + entry.name) for entry in own]
        else:
            unlisted.append(source)
    if entries and all(at.label is None for entry in entries for at in entry.intervals):
        entries = _labelled_by_folders(entries)
    return entries, unlisted


def _read_list(file: File, finder: Finder, hints: Hints, given: bool) -> list[Entry]:
    """Paths start from the table's folder, and a row that is there twice counts once."""
    table = read_annotations(file, hints.columns or {}, partial(finder.exists, file))
    files: dict[Path, tuple[str, dict[tuple, Interval]]] = {}
    for line, name, at in table.rows:
        if len(found := finder.find(file, name)) != 1:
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
    notes = table.notes + (() if given else _unlisted(file, table, {*files}, finder, hints))
    rest = tuple((role, at if isinstance(at, str) else (*at,)) for role, at in table.rest.items())
    entries = [
        Entry(name, path, (*own.values(),), notes, rest) for path, (name, own) in files.items()
    ]
    if table.unit is None:
        _check_frames(entries, replace(hints, columns=table.rest, several=True))
    return entries


def _unlisted(
    file: File, table: Annotations, paths: set[Path], finder: Finder, hints: Hints
) -> tuple[str, ...]:
    """Name the files that a folder's table leaves out, or refuse it if it may be remarks."""
    suffixes = {path.suffix for path in paths if path.is_file()}
    alike = (finder.folder / name for name in finder.files if Path(name).suffix in suffixes)
    left = sorted(path.name for path in alike if path not in paths and path != Path(file.path))
    label = table.titles.get('label', '1')
    guessed = not label.isdigit() and column([label], TITLES['label']) is None
    if left and guessed and 'label' not in (hints.columns or {}):
        raise InputError(
            f'it lists only some of the files, and its column {label} may be their label or a '
            f'remark. Give --columns label={label}, or move it away.'
        )
    return (f'{file.name} leaves out {len(left):,} files: {listed(left, 3)}',) * bool(left)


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
