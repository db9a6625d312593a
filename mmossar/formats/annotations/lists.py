"""The annotation tables among a user's sources, as the pose files that they name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from mmossar.formats.annotations.bounds import NAME_THE_UNIT
from mmossar.formats.annotations.companions import Read, find_companions
from mmossar.formats.annotations.finder import Finder
from mmossar.formats.annotations.folders import by_folders
from mmossar.formats.annotations.header import TITLES
from mmossar.formats.annotations.rows import Annotations, read_annotations
from mmossar.formats.annotations.search import find_list
from mmossar.formats.discovery import find_files
from mmossar.formats.reader import Hints, explained
from mmossar.formats.sources import File
from mmossar.formats.table import column, plain_values
from mmossar.poses.clip import Clip
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

SLOWEST = 10  # frames a second of a recording that does not state its rate
IN_ONE_FOLDER = (
    'Put the annotations and the recordings, one of each name, under one folder, and give that.'
)


class Entry(NamedTuple):
    """One file of an annotation table, its rows, and what was decided about the table."""

    name: str
    path: Path
    intervals: tuple[Interval, ...]
    notes: tuple[str, ...]
    columns: tuple  # (role, titles) that the user gave for the pose file's own columns
    frames: int | None = None  # that a file of labels has lines for


def read_lists(sources: Sequence[str | Path], hints: Hints) -> tuple[list[Entry], list[str | Path]]:
    """Read each table that is a source or at the top of one, or else its other annotation files.

    Return the other sources too.
    """
    entries, unlisted = [], []
    for source in sources:
        path = Path(source)
        finder = Finder(path if path.is_dir() else path.parent)
        readers = find_companions(path, finder, hints)
        if file := find_list(path, finder, hints):
            finder.annotations.add(Path(file.path))
            exists = partial(finder.exists, file)
            readers = {file: partial(read_annotations, file, hints.columns or {}, exists)}
        if readers:
            own = _read_lists(readers, finder, hints, given=path.is_file())
            folder = f'{finder.folder.resolve().name}/' * (len(sources) > 1)
            entries += [entry._replace(name=folder + entry.name) for entry in own]
        else:
            unlisted.append(source)
    if entries and all(at.label is None for entry in entries for at in entry.intervals):
        entries = _labelled_by_folders(entries)
    return entries, unlisted


def _read_lists(
    readers: dict[File, Read], finder: Finder, hints: Hints, given: bool
) -> list[Entry]:
    tables, entries, listing = {}, list[Entry](), dict[Path, File]()
    for file, read in readers.items():
        with explained(None, file):
            tables[file] = read()
            own = _entries(file, tables[file], finder)
        for entry in own:
            if listing.setdefault(entry.path, file) != file:
                raise InputError(
                    f'{listing[entry.path]} and {file} both annotate {entry.path.name}. Move one '
                    'of them away.'
                )
        entries += own
    file, table = next(iter(tables.items()))
    with explained(None, file):
        if not (entries or table.titles):
            raise InputError('it holds no annotation of a stretch of time. Add some, and save it.')
        if unsure := [entry for entry in entries if tables[listing[entry.path]].unit is None]:
            _check_frames(unsure, replace(hints, columns=table.rest, several=True))
        who = 'The annotation' if len(tables) > 1 else file.name
        notes = () if given else _unlisted(who, table, {*listing}, finder, hints)
    entries = [entry._replace(notes=entry.notes + notes) for entry in entries]
    return _spelled_alike(entries) if len(tables) > 1 else entries


def _entries(file: File, table: Annotations, finder: Finder) -> list[Entry]:
    """Paths start from the finder's folder, and a row that is there twice counts once."""
    files: dict[Path, tuple[str, dict[tuple, Interval]]] = {}
    find = cache(partial(finder.find, file))
    for line, name, at in table.rows:
        where = f'line {line}: ' * bool(line) + name
        if len(found := find(name)) != 1:
            cause = f'fits {len(found)} files' if found else f'is not in {finder.folder}'
            remedy = 'Give its path from the folder of the list, or in full.'
            raise InputError(f'{where} {cause}. {remedy if table.titles else IN_ONE_FOLDER}')
        known = files.setdefault(min(found), (name, {}))[1]
        if known.setdefault((at.stop and at.start, at.stop, at.track), at) != at:
            raise InputError(
                f'{where} was listed before with the same end, but another label, group or '
                'start. Keep one of the rows, or give each its own start and stop.'
            )
    rest = tuple(
        (role, at if isinstance(at, str) else (*at,)) for role, at in table.rest.items() if at
    )
    return [
        Entry(name, path, (*own.values(),), table.notes, rest, table.frames)
        for path, (name, own) in files.items()
    ]


def _spelled_alike(entries: list[Entry]) -> list[Entry]:
    """Give a label one spelling in all files."""
    given = [at.label for entry in entries for at in entry.intervals if at.label is not None]
    plain = plain_values(map(str, given))
    labels = {label: plain[str(label)] for label in given}
    return [
        entry._replace(
            intervals=(*(at._replace(label=labels.get(at.label)) for at in entry.intervals),)
        )
        for entry in entries
    ]


def _unlisted(
    who: str, table: Annotations, paths: set[Path], finder: Finder, hints: Hints
) -> tuple[str, ...]:
    """Name the files that a folder's table leaves out, or refuse it if it may be remarks."""
    suffixes = {path.suffix for path in paths if path.is_file()}
    alike = (finder.folder / name for name in finder.files if Path(name).suffix in suffixes)
    left = sorted(path.name for path in {*alike} - paths - finder.annotations)
    label = table.titles.get('label', '1')
    guessed = not label.isdigit() and column([label], TITLES['label']) is None
    if left and guessed and 'label' not in (hints.columns or {}):
        raise InputError(
            f'it lists only some of the files, and its column {label} may be their label or a '
            f'remark. Give --columns label={label}, or move it away.'
        )
    return (f'{who} leaves out {len(left):,} files: {listed(left, 3)}',) * bool(left)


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
