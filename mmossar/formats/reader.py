"""What a reader is, and the one loop that runs readers over files."""

import contextlib
import functools
import itertools
import os
import pickle
import re
import struct
import threading
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from mmossar.errors import InputError
from mmossar.formats.clip import Clip
from mmossar.formats.sources import File, is_zip, members, natural_order, walk
from mmossar.registry import READERS
from mmossar.skeleton import Layout

Item = TypeVar('Item')

PARALLEL_FROM = 2**28  # bytes; below it, starting workers costs more than they save
BATCH = 2**24  # bytes of files that a worker takes at a time
MAX_WORKERS = 16  # more only wait for the one process that writes
POSE_SUFFIXES = ('.csv', '.tsv', '.json')

# What parsers and their libraries raise on bytes that are not their format.
MALFORMED = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
    *(
        MemoryError,
        SystemError,
        pickle.UnpicklingError,
        struct.error,
        zipfile.BadZipFile,
        zlib.error,
    ),
)


class Reader:
    """A file format. A subclass sets the attributes, writes ``read`` and joins ``READERS``.

    Attributes:
        pattern: A regular expression for the whole name of its files, in any letter case.
        example: A name that matches, for messages.
        max_bytes: The largest file that it takes.
        many: Whether a file holds many clips. Such files are streamed one after another, and
            ``read`` shows its own :func:`progress`.
    """

    pattern: str
    example: str
    max_bytes = 2**26
    many = False

    def read(self, file: File) -> Iterator[Clip]:
        """Yield the file's clips. Raise ``ValueError`` with the cause if it is malformed."""
        raise NotImplementedError

    def check(self, files: Sequence[File]) -> None:
        """Refuse, before any is read, files that are too large or do not belong together."""
        for file in files:
            if file.size > self.max_bytes:
                raise InputError(
                    f'{file} has {file.size:,} bytes, over the limit of {self.max_bytes:,} for '
                    'its format. Split it into smaller files.'
                )

    def takes(self, file: File) -> bool:
        """Whether the file is of this format. Formats that share a suffix also look inside."""
        return bool(re.fullmatch(self.pattern, file.name, re.IGNORECASE))

    def gather(self, files: Sequence[File]) -> list[File]:
        """What to hand to ``read``. A format with a file for each frame joins them as ``parts``."""
        return list(files)

    def groups(self, file: File) -> tuple[str, ...]:
        """What the groups of ``pattern`` catch in the name of a file that it takes."""
        return re.fullmatch(self.pattern, file.name, re.IGNORECASE).groups()  # type: ignore[union-attr]


class PoseReader(Reader):
    """A format of users' own clips, whose files have any name and may be mixed with others.

    Attributes:
        layout: What the user expects of files that do not name their joints.
    """

    max_bytes = 2**28

    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout


def progress(clips: Iterable[Item], total: int | None = None) -> Iterable[Item]:
    """Show the count and the time left, once reading has taken a second."""
    from tqdm import tqdm

    return tqdm(clips, 'Reading', total, leave=False, unit=' clips', delay=1, mininterval=1)


def readers(layout: Layout | None = None) -> list[Reader]:
    """Every reader, those of data sets first: their names for files are the more exact."""
    kinds = [READERS.find(name) for name in READERS.names()]
    found = [kind(layout) if issubclass(kind, PoseReader) else kind() for kind in kinds]
    return sorted(found, key=lambda reader: isinstance(reader, PoseReader))


def readable(source: str | Path) -> list[File]:
    """The zip archives at ``source``, and the files there whose names some reader knows."""
    known = re.compile('|'.join(f'(?:{reader.pattern})' for reader in readers()), re.IGNORECASE)
    return [file for file in walk(source) if is_zip(file) or known.fullmatch(file.name)]


class Found(NamedTuple):
    """Each reader that is needed with its files, and the files that only look like poses."""

    taken: list[tuple[Reader, list[File]]]
    strays: list[File]


def find_files(sources: Sequence[str | Path], layout: Layout | None = None) -> Found:
    """Sort the files by reader and name. A data set's format is read alone."""
    every = readers(layout)
    found: dict[Reader | None, list[File]] = {}
    for source in sources:
        files = [f for top in readable(source) for f in (members(top) if is_zip(top) else [top])]
        takers = [_taker(every, file) for file in files]
        if len(files) == 1 and not files[0].size and not takers[0]:
            raise InputError(f'{files[0]} is empty. Copy or download it again, or remove it.')
        if not any(takers):
            raise InputError(
                f'{source}: no file of a known format. Give a file, a folder or a zip archive '
                f'with names such as {", ".join(reader.example for reader in every)}; a CSV file '
                'needs x and y columns for each joint, or a file and a label column. '
                'Unpack any other kind of archive first.'
            )
        for reader, file in zip(takers, files):
            found.setdefault(reader, []).append(file)
    taken = [(reader, found[reader]) for reader in every if reader in found]
    strays = [f for f in found.get(None, []) if f.name.lower().endswith(POSE_SUFFIXES)]
    if not isinstance(taken[0][0], PoseReader):
        if len(taken) > 1 and not isinstance(taken[1][0], PoseReader):
            raise InputError(
                f'{taken[0][1][0]} and {taken[1][1][0]} are of different formats, and may hold the '
                'same clips. Keep one format in the folder, or give `mmossar prepare` its files '
                'alone.'
            )
        taken, strays = taken[:1], [file for _, files in taken[1:] for file in files]
    for reader, files in taken:
        reader.check(files)
    ordered = [(reader, sorted(reader.gather(files), key=_place)) for reader, files in taken]
    return Found(ordered, sorted(strays, key=_place))


def _taker(every: Sequence[Reader], file: File) -> Reader | None:
    with explained(None, file):
        return next((reader for reader in every if reader.takes(file)), None)


def _place(file: File) -> tuple[str, str]:
    return natural_order(file.name), natural_order(str(file))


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


@contextlib.contextmanager
def explained(reader: Reader | None, file: File) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into an ``InputError`` that names it."""
    try:
        yield
    except InputError as error:
        named = str(error).startswith(tuple(map(str, (file, *file.parts))))
        raise InputError(str(error) if named else f'{file}: {error}') from None
    except UnicodeDecodeError as error:
        line = error.object.count(b'\n', 0, error.start) + 1
        raise InputError(
            f'{file}: line {line} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel), '
            'or copy or download it again.'
        ) from None
    except OSError as error:
        raise InputError(f'{file} cannot be read: {error}. Check it, or remove it.') from None
    except MALFORMED as error:
        kind = f', or is not in the {type(reader).__name__} format' if reader else ''
        raise InputError(
            f'{file} is damaged{kind}: {_cause(file, error)}. '
            'Copy or download it again, or remove it.'
        ) from None


def _cause(file: File, error: Exception) -> str:
    if not file.size:
        return 'it is empty'
    if isinstance(error, KeyError):
        return f'it has no {error}'
    return str(error).rstrip('.')[:300] or type(error).__name__


@functools.cache
def _end_with(parent: int) -> None:
    """Or a worker would outlive a killed parent, and keep its output open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


def _read_batch(parent: int, reader: Reader, files: list[File]) -> list[tuple[File, Clip]]:
    _end_with(parent)
    return list(_read(reader, files))


def _read_in_parallel(reader: Reader, files: list[File]) -> Iterator[tuple[File, Clip]]:
    # Unlike multiprocessing's, joblib's workers inherit no lock and rerun no script.
    import joblib

    ends = itertools.accumulate(file.size for file in files)
    groups = itertools.groupby(zip(ends, files), key=lambda pair: pair[0] // BATCH)
    batches = [[file for _, file in group] for _, group in groups]
    workers = min(joblib.cpu_count(), MAX_WORKERS)
    task = joblib.delayed(functools.partial(_read_batch, os.getpid(), reader))
    with joblib.Parallel(workers, return_as='generator', batch_size=1) as pool:
        # A round at a time, or results would pile up in front of a slow disk.
        for start in range(0, len(batches), 16 * workers):
            for pairs in pool(map(task, batches[start : start + 16 * workers])):
                yield from pairs
