"""The one loop that runs readers over files, on all cores where there is much to read."""

import functools
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmossar.formats.discovery import find_files
from mmossar.formats.reader import Reader, explained, progress
from mmossar.formats.sources import File
from mmossar.poses.clip import Clip
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.processes import exit_with_parent

PARALLEL_FROM = 2**28  # bytes; below it, starting workers costs more than they save
BATCH = 2**24  # bytes of files that a worker takes at a time
MAX_WORKERS = 16  # more only wait for the one process that writes


def read_clips(*sources: str | Path, layout: Layout | None = None) -> Iterator[Clip]:
    """Yield each clip of some files, folders and zip archives once, in order of file name."""
    for _, clip in read_files(find_files(sources, layout).taken):
        yield clip


def read_files(taken: Sequence[tuple[Reader, list[File]]]) -> Iterator[tuple[File, Clip]]:
    """Yield each clip once, with its file. Much data is read on all cores, in bounded memory."""
    seen: dict[str, tuple[File, int]] = {}
    for reader, files in taken:
        if reader.many or len(files) == 1 or sum(file.size for file in files) < PARALLEL_FROM:
            pairs = _read(reader, files)
        else:
            pairs = _read_in_parallel(reader, files)
        for file, clip in pairs if reader.many or len(files) == 1 else progress(pairs, len(files)):
            content = hash((zlib.crc32(clip.poses.data), clip.label, clip.subsets))
            if clip.name not in seen:
                seen[clip.name] = file, content
                yield file, clip
            elif seen[clip.name][1] != content:
                raise InputError(
                    f'{seen[clip.name][0]} and {file} hold different clips named {clip.name}. '
                    'Remove or rename one.'
                )


def _read(reader: Reader, files: Iterable[File]) -> Iterator[tuple[File, Clip]]:
    for file in files:
        with explained(reader, file):
            yield from ((file, clip) for clip in reader.read(file))


def _read_batch(parent: int, reader: Reader, files: list[File]) -> list[tuple[File, Clip]]:
    exit_with_parent(parent)
    return list(_read(reader, files))


def _read_in_parallel(reader: Reader, files: list[File]) -> Iterator[tuple[File, Clip]]:
    # Unlike multiprocessing's, joblib's workers inherit no lock and rerun no script.
    import joblib

    ends = itertools.accumulate(file.size for file in files)
    groups = itertools.groupby(zip(ends, files), key=lambda pair: pair[0] // BATCH)
    batches = [[file for _, file in group] for _, group in groups]
    workers = min(joblib.cpu_count(), MAX_WORKERS)
    task = joblib.delayed(functools.partial(_read_batch, os.getpid(), reader))
    with joblib.Parallel(workers, 'loky', return_as='generator', batch_size=1) as pool:
        # A round at a time, or results would pile up in front of a slow disk.
        for start in range(0, len(batches), 16 * workers):
            for pairs in pool(map(task, batches[start : start + 16 * workers])):
                yield from pairs
