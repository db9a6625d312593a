"""A user's files as clips in one layout: to learn from, to predict, or frame by frame."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats.annotations.background import without_background
from mmossar.formats.annotations.companions import find_companions
from mmossar.formats.annotations.finder import Finder
from mmossar.formats.annotations.folders import labels_for_model
from mmossar.formats.annotations.search import is_detected
from mmossar.formats.discovery import find_files
from mmossar.formats.file_index import FileIndex
from mmossar.formats.layouts import LayoutLike, as_layout
from mmossar.formats.reader import Columns, Hints, Reader, explained
from mmossar.formats.reading import read_files, sources_of
from mmossar.formats.sources import File, walk
from mmossar.poses.clip import MAX_PEOPLE, NO_FRAMES, Clip
from mmossar.poses.clips import pieces_of, to_clips, to_frames
from mmossar.poses.intervals import Interval
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.registry import LAYOUTS
from mmossar.utils.text import listed

SAMPLE = 64  # frames

Paths = str | Path | Iterable[str | Path]


def read_inputs(
    paths: Paths,
    layout: LayoutLike,
    stated: LayoutLike | None = None,
    *,
    columns: Columns | None = None,
    fps: float | None = None,
) -> Iterator[Clip]:
    """Yield the clips of files, folders and zip archives in the order given, in ``layout``.

    A table of events gives a clip of each.

    Args:
        stated: The layout of files that do not say theirs, if it is not ``layout``.
        columns: The title of a table's column for each role, as in ``dict(clip='session')``.
        fps: The frame rate of files that do not state theirs.
    """
    layout = as_layout(layout)
    own = as_layout(stated or layout)
    paths = _as_list(paths)
    hints = Hints(own, columns, fps, several=len(paths) > 1)
    for sources in _recordings_together(paths, hints):
        if _is_table(Path(sources[0])):
            for _, clip in FileIndex(sources, hints).read():
                yield from to_clips(clip, layout, stated=own, people=MAX_PEOPLE)
            continue
        for file, clip in read_files(find_files(sources, hints).taken, fps):
            if clip.skip == NO_FRAMES:
                raise InputError(f'{file} has no frames. Record it again, or leave it out.')
            if not file.parts:
                clip.name = clip.name.replace(file.title, str(file))
            yield from to_clips(clip, layout, stated=own, people=MAX_PEOPLE)


def _is_table(path: Path) -> bool:
    """Whether a path is a table of events, as ``mmossar detect`` writes it."""
    is_csv = path.suffix.lower() == '.csv' and path.is_file()
    return is_csv and is_detected(next(walk(path)))


def _recordings_together(paths: list[str | Path], hints: Hints) -> Iterator[list[str | Path]]:
    """Each path alone, but for neighbours that are the frames of one recording."""

    def folder(path: str | Path) -> object:
        numbered = any(map(str.isdigit, Path(path).stem)) and Path(path).is_file()
        numbered = numbered and not _is_table(Path(path))
        return (Path(path).parent, Path(path).suffix) if numbered else object()

    for _, neighbours in itertools.groupby(paths, folder):
        run = list(neighbours)
        taken = find_files(run, hints).taken if run[1:] else []
        joined = any(file.parts for _, files in taken for file in files)
        yield from [run] if joined else ([path] for path in run)


def read_frames(
    path: str | Path,
    layout: LayoutLike,
    stated: LayoutLike | None = None,
    *,
    columns: Columns | None = None,
) -> Iterator[np.ndarray]:
    """Yield each frame [M, V, C] of a file in ``layout``; a frame of nobody is all zero."""
    layout = as_layout(layout)
    own = as_layout(stated or layout)
    for pieces in read_takes(path, own, columns):
        yield from to_frames(pieces, layout, own)


def read_takes(
    path: str | Path, stated: Layout, columns: Columns | None = None
) -> Iterator[Iterator[Recording]]:
    """Yield the pieces of each take of one recording's file, as they are read."""
    taken = find_files([path], Hints(stated, columns, whole=True)).taken
    (reader, file), *others = ((reader, file) for reader, files in taken for file in files)
    if others:
        raise InputError(f'{path} holds {len(others) + 1:,} recordings. Give one of them.')
    read = partial(_explaining, reader, file)
    return (read(pieces_of(source)) for source in read(sources_of(reader, file)))


def read_recordings(
    paths: Paths, stated: LayoutLike, columns: Columns | None = None
) -> Iterator[Iterator[Recording]]:
    """Yield the pieces of each recording in files, folders and zip archives, as they are read.

    A file's only recording is named by its path.
    """
    paths = _as_list(paths)
    hints = Hints(as_layout(stated), columns, several=len(paths) > 1, whole=True)
    for sources in _recordings_together(paths, hints):
        folders = [Path(each) for each in sources if Path(each).is_dir()]
        labels = {file for at in folders for file in find_companions(at, Finder(at), hints)}
        for reader, files in find_files(sources, hints).taken:
            for file in (file for file in files if file not in labels):
                for source in _explaining(reader, file, sources_of(reader, file)):
                    pieces = _explaining(reader, file, pieces_of(source))
                    yield map(partial(_named_by_path, file), pieces)


def _explaining(reader: Reader, file: File, items: Iterable[Any]) -> Iterator[Any]:
    with explained(reader, file):
        yield from items


def _named_by_path(file: File, piece: Recording) -> Recording:
    path = str(Path(file.parts[0].path).parent) if file.parts else str(file)
    return replace(piece, name=piece.name.replace(file.title, path))


def read_labelled(
    data: Paths,
    layout: LayoutLike | None = None,
    *,
    fps: float | None = None,
    columns: Columns | None = None,
    is_class: Callable[[Any], bool] | None = None,
) -> tuple[list[Clip], Layout]:
    """Read a folder of class folders, an annotation table, or a data set that has its labels.

    Args:
        fps: The frame rate of files that do not state theirs.
        columns: The title of a table's column for each role, as in ``dict(clip='session')``.
        is_class: Whether a name is that of a model's class. With it, one class's folder will do.

    Returns:
        The clips, each with its ``label`` and its group as ``subject``, and their layout, whose
        ``dims`` is set. Clips that cannot be learnt from are among them, with ``skip`` set.
    """
    hints = Hints(as_layout(layout) if layout else None, columns, fps)
    return _read_labelled(_as_list(data), hints, is_class)[1:]


def read_annotated(
    data: Paths,
    layout: LayoutLike | None = None,
    *,
    fps: float | None = None,
    columns: Columns | None = None,
    is_class: Callable[[Any], bool] | None = None,
    background: Sequence[Any] | None = None,
) -> tuple[list[Recording], list[Clip], Layout]:
    """Read as :func:`read_labelled` does, but cut no recording that has intervals.

    Args:
        background: The labels that mean no action. By default they are known by their names.

    Returns:
        The untrimmed recordings in their files' layouts, each with its ``intervals`` in frames;
        the trimmed clips; and the layout.
    """
    hints = Hints(as_layout(layout) if layout else None, columns, fps, whole=True)
    recordings, clips, chosen = _read_labelled(_as_list(data), hints, is_class)
    if recordings or background:
        recordings, clips = without_background(recordings, clips, background, is_class)
    return recordings, clips, chosen


def _read_labelled(
    sources: list[str | Path], hints: Hints, is_class: Callable[[Any], bool] | None
) -> tuple[list[Recording], list[Clip], Layout]:
    index, expected = FileIndex(sources, hints), hints.layout
    folders_of: dict = {file: label for file, (label, _) in index.folders.items()}
    pairs = [(clip, folders_of.get(index.items[item])) for item, clip in index.read()]
    recordings = [each for each, _ in pairs if isinstance(each, Recording)]
    pairs = [pair for pair in pairs if isinstance(pair[0], Clip)]
    renamed = {(clip.label, folder) for clip, folder in pairs if not clip.skip}
    labels, folders = ({pair[at] for pair in renamed} for at in (0, 1))
    if None not in folders and len(renamed) == len(labels) == len(folders) > 1:
        for clip, folder in pairs:  # The user sorted a data set's files into classes.
            clip.label = folder
    if is_class and not recordings:
        given, own = [clip.label for clip, _ in pairs], [folder for _, folder in pairs]
        is_folder = all(
            path.is_dir() or path.suffix.lower() == '.zip' for path in map(Path, sources)
        )
        found = labels_for_model(given, own, list(index.folders), is_folder, is_class)
        for (clip, _), label in zip(pairs, found):
            clip.label = label
    where = describe(sources)
    samples = [to_clips(each, intervals=_sample(each))[0] for each in recordings]
    chosen = choose_layout([*samples, *(clip for clip, _ in pairs)], expected, where)
    samples = [in_chosen(clip, chosen, expected, where) for clip in samples]
    clips = [in_chosen(clip, chosen, expected, where, MAX_PEOPLE) for clip, _ in pairs]
    marked = [at for each in recordings for at in each.intervals or ()]
    if all(each.label is None for each in (*clips, *marked)):
        raise InputError(
            f'{where} has no labels. Put the clips in a folder for each class, or '
            'list them in a CSV file with the columns file, label and group. If a column of '
            'a table has them, give --columns label=TITLE. Annotations of untrimmed recordings '
            'go in the same folder.'
        )
    for clip in clips:
        clip.skip = clip.skip or ('it has no label' if clip.label is None else None)
    for field in ('label', 'subject'):
        if {type(getattr(clip, field)) for clip in clips} >= {int, str}:
            for clip in clips:
                value = getattr(clip, field)
                setattr(clip, field, None if value is None else str(value))
    coords = {clip.poses.shape[-1] for clip in (*samples, *clips) if not clip.skip}
    return recordings, clips, replace(chosen, dims=coords.pop()) if len(coords) == 1 else chosen


def _sample(recording: Recording) -> list[Interval] | None:
    """A stretch that shows the recording's joints, so that the rest need not be cleaned."""
    seen = recording.frames[np.nan_to_num(recording.keypoints[..., 0]).any((0, 2))]
    return [Interval(seen[0], seen[:SAMPLE][-1] + 1)] if len(seen) else None


def until_usable(clips: Iterable[Clip]) -> list[Clip]:
    """Take clips up to the first that is not skipped."""
    early = []
    for clip in clips:
        early.append(clip)
        if not clip.skip:
            break
    return early


def choose_layout(early: Sequence[Clip], expected: Layout | None, where: str) -> Layout:
    """Return ``expected``, or else the first usable clip's layout, with hands if any has them."""
    if not early:
        raise InputError(f'{where} holds no clip. Check that it is the file you meant.')
    first = next((clip for clip in early if not clip.skip), early[0])
    if first.skip and not (expected or first.layout):
        raise InputError(f'{where} has no usable clip: {first.name} is skipped ({first.skip}).')
    chosen = Layout.of(expected or first.layout or _ask_for_layout(first, where))
    others = () if expected else dict.fromkeys(clip.layout for clip in early if not clip.skip)
    return next((Layout.of(own) for own in others if own and _extends(own, chosen)), chosen)


def _extends(own: Layout | str, chosen: Layout) -> bool:
    """Whether a layout has all the chosen joints and as many more, as with a body's hands."""
    joints = chosen.joints if own == chosen.name else Layout.of(own).joints
    return len(joints) >= 2 * len(chosen.joints) and {*chosen.joints} < {*joints}


def in_chosen(
    clip: Clip, chosen: Layout, expected: Layout | None, where: str, people: int | None = None
) -> Clip:
    """Convert a clip. Unless the user named a layout, it must name its own."""
    if not (expected or clip.layout or clip.skip):
        _ask_for_layout(clip, where)
    if not expected and not clip.skip and clip.layout and _extends(clip.layout, chosen):
        fuller = Layout.of(clip.layout).name
        raise InputError(
            f'{where}: the first clip has the layout {chosen.name}, but {clip.name} has {fuller}. '
            f'Give --layout {fuller} to keep all its joints, or --layout {chosen.name}.'
        )
    try:
        return to_clips(clip, chosen, people=people)[0]
    except InputError as error:
        raise InputError(f'{where}: {error}') from None


def _ask_for_layout(clip: Clip, where: str) -> Layout:
    joints, coords = clip.poses.shape[2:]
    fitting = [name for name in LAYOUTS.names() if len(Layout.of(name).joints) == joints]
    hint = f'{", ".join(fitting)} would fit' if fitting else '`mmossar list layouts` shows them'
    raise InputError(
        f'{where} does not say which joint is which ({joints} joints with {coords} coordinates '
        f'in {clip.name}). Name the layout with --layout; {hint}.'
    )


def describe(sources: Sequence[str | Path]) -> str:
    return listed(sources, 3)


def _as_list(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)
