"""The one loop that runs readers over files, on all cores where there is much to read."""

import functools
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats.discovery import find_files
from mmossar.formats.reader import Hints, Reader, explained, progress
from mmossar.formats.sources import File
from mmossar.poses.clip import Clip
from mmossar.poses.clips import Source, to_clips, to_recording
from mmossar.poses.intervals import in_frames
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.memory import keep_freed_memory
from mmossar.utils.processes import exit_with_parent

PARALLEL_FROM = 2**28  # bytes; below it, starting workers costs more than they save
BATCH = 2**24  # bytes of files that a worker takes at a time
MAX_WORKERS = 16  # more only wait for the one process that writes


def read_clips(*sources: str | Path, layout: Layout | None = None) -> Iterator[Clip]:
    """Yield each clip of some files, folders and zip archives once, in order of file name."""
    for _, clip in read_files(find_files(sources, Hints(layout)).taken):
        yield clip


def read_files(
    taken: Sequence[tuple[Reader, list[File]]], fps: float | None = None
) -> Iterator[tuple[File, Any]]:
    """Yield each clip once, with its file. Much data is read on all cores, in bounded memory.

    A recording that has intervals gives a clip of each or, if its reader is ``whole``, itself.
    """
    seen: dict[str, tuple[File, int]] = {}
    for reader, files in taken:
        small = len(files) == 1 or sum(file.size for file in files) < PARALLEL_FROM
        if reader.many or small or not find_spec('joblib'):  # The light runtime has none.
            pairs = _read(reader, files, fps)
        else:
            pairs = _read_in_parallel(reader, files, fps)
        for file, clip in pairs if reader.many or len(files) == 1 else progress(pairs, len(files)):
            poses = clip.poses if isinstance(clip, Clip) else np.ascontiguousarray(clip.keypoints)
            content = hash((zlib.crc32(poses.data), clip.label, clip.subsets))
            if clip.name not in seen:
                seen[clip.name] = file, content
                yield file, clip
            elif seen[clip.name][1] != content:
                raise InputError(
                    f'{seen[clip.name][0]} and {file} hold different clips named {clip.name}. '
                    'Remove or rename one.'
                )


def _read(reader: Reader, files: Iterable[File], fps: float | None) -> Iterator[tuple[File, Any]]:
    for file in files:
        with explained(reader, file):
            for source in sources_of(reader, file):
                yield from ((file, each) for each in _as_wanted(source, reader.whole, fps))


def _as_wanted(source: Source, whole: bool, fps: float | None) -> Sequence[Clip | Recording]:
    if isinstance(source, Clip):
        return to_clips(source, fps=fps)
    pieces = iter([source] if isinstance(source, Recording) else source)
    first = next(pieces)
    pieces = itertools.chain([first], pieces)
    if first.intervals is None or not whole:
        return to_clips(pieces, intervals=first.intervals, fps=fps)
    recording = to_recording(pieces, fps)
    recording.intervals = in_frames(recording, first.intervals)
    return [recording]


def sources_of(reader: Reader, file: File) -> Iterator[Source]:
    """What a reader yields for a file, with the pieces of each long recording together."""

    def recording(item: Recording | Clip) -> str | None:
        return item.name if isinstance(item, Recording) and not item.rule else None

    items: Iterator[Any] = reader.read(file)
    for name, run in itertools.groupby(items, recording):
        yield from run if name is None else [run]  # noqa: B031


def _read_batch(
    parent: int, reader: Reader, files: list[File], fps: float | None
) -> list[tuple[File, Clip]]:
    exit_with_parent(parent)
    if os.getpid() != parent:  # Or each file's buffers would be mapped and faulted in anew.
        keep_freed_memory()
    return list(_read(reader, files, fps))


def _read_in_parallel(
    reader: Reader, files: list[File], fps: float | None
) -> Iterator[tuple[File, Clip]]:
    # Unlike multiprocessing's, joblib's workers inherit no lock and rerun no script.
    import joblib

    ends = itertools.accumulate(file.size for file in files)
    groups = itertools.groupby(zip(ends, files), key=lambda pair: pair[0] // BATCH)
    batches = [[file for _, file in group] for _, group in groups]
    workers = min(joblib.cpu_count(), MAX_WORKERS)
    task = joblib.delayed(functools.partial(_read_batch, os.getpid(), reader, fps=fps))
    with joblib.Parallel(workers, 'loky', return_as='generator', batch_size=1) as pool:
        # A round at a time, or results would pile up in front of a slow disk.
        for start in range(0, len(batches), 16 * workers):
            for pairs in pool(map(task, batches[start : start + 16 * workers])):
                yield from pairs
