"""Which files of a user's sources are read, and by which reader."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmossar.formats.reader import Hints, PoseReader, Reader, explained
from mmossar.formats.sources import File, is_zip, members, walk
from mmossar.formats.video.estimation import VideoReader, is_video
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS
from mmossar.utils.text import natural_order

WORKBOOKS = ('.xlsx', '.xls', '.ods')
POSE_SUFFIXES = ('.csv', '.tsv', '.json', '.parquet', *WORKBOOKS)


def readers(hints: Hints) -> list[Reader]:
    """Every reader, those of data sets first: their names for files are the more exact."""
    kinds = [READERS.find(name) for name in READERS.names()]
    found = [k(hints.layout, hints.columns) if issubclass(k, PoseReader) else k() for k in kinds]
    return sorted(found, key=lambda reader: isinstance(reader, PoseReader))


def readable(source: str | Path, videos: bool = False) -> list[File]:
    """The zip archives and workbooks at ``source``, and the files whose names a reader knows."""
    patterns = (f'(?:{reader.pattern})' for reader in readers(Hints()))
    known = re.compile('|'.join(patterns), re.IGNORECASE)
    return [
        file
        for file in walk(source)
        if is_zip(file)
        or known.fullmatch(file.name)
        or file.name.lower().endswith(WORKBOOKS)
        or (videos and is_video(file))
    ]


def candidates(source: str | Path) -> list[File]:
    """What may be poses or a video at ``source``, with archives' members in their place."""
    tops = readable(source, videos=True)
    return [file for top in tops for file in (members(top) if is_zip(top) else [top])]


class Found(NamedTuple):
    """Each reader that is needed with its files, and the files that only look like poses."""

    taken: list[tuple[Reader, list[File]]]
    strays: list[File]


def find_files(sources: Sequence[str | Path], hints: Hints) -> Found:
    """Sort the files by reader and name. A data set's format is read alone.

    A source's videos are read if it has no pose files, which would be theirs.
    """
    every, of_videos, passed = readers(hints), None, []
    found: dict[Reader | None, list[File]] = {}
    for source in sources:
        files = candidates(source)
        takers = [_taker(every, file) for file in files]
        if any(takers):
            passed += _without_poses(files, takers)
        elif any(map(is_video, files)):
            of_videos = of_videos or VideoReader(hints.layout)
            takers = [of_videos if is_video(file) else None for file in files]
        if len(files) == 1 and not files[0].size and not takers[0]:
            raise InputError(f'{files[0]} is empty. Copy or download it again, or remove it.')
        if not any(takers):
            raise InputError(
                f'{source}: no file of a known format. Give a file, a folder or a zip archive '
                f'with names such as {", ".join(reader.example for reader in every)}, video.mp4; '
                'a CSV file needs x and y columns for each joint, or a file and a label column. '
                'Save a workbook as CSV, and unpack any other kind of archive first.'
            )
        for reader, file in zip(takers, files):
            found.setdefault(reader, []).append(file)
    taken = [
        (reader, found[reader]) for reader in (*every, of_videos) if reader and reader in found
    ]
    strays = [f for f in found.get(None, []) if f.name.lower().endswith(POSE_SUFFIXES)]
    strays += passed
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
        reader.alone = len(files) == len(taken) == 1 and not hints.several
        reader.whole = hints.whole
    ordered = [(reader, sorted(reader.gather(files), key=_order)) for reader, files in taken]
    return Found(ordered, sorted(strays, key=_order))


def _without_poses(files: list[File], takers: list[Reader | None]) -> list[File]:
    """The videos whose names are in no pose file's."""
    videos = list(filter(is_video, files))
    names = '\n'.join(file.title for file, taker in zip(files, takers) if taker) if videos else ''
    return [video for video in videos if Path(video.name).stem not in names]


def _taker(every: Sequence[Reader], file: File) -> Reader | None:
    with explained(None, file):
        return next((reader for reader in every if reader.takes(file)), None)


def _order(file: File) -> tuple[str, str]:
    return natural_order(file.name), natural_order(str(file))
