"""Estimate and track the poses of videos, and save them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mmossar.formats.discovery import candidates
from mmossar.formats.reader import explained
from mmossar.formats.readers.estimated import Line
from mmossar.formats.sources import Camera, File
from mmossar.formats.video.estimation import PoseEstimation, is_video
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write, check_writable
from mmossar.utils.text import natural_order


@dataclass(frozen=True)
class PoseFile:
    """A pose file, with its numbers of frames, of those that show somebody, and of tracks."""

    path: Path
    frames: int
    found: int
    tracks: int


def estimate_poses(videos: str | Path | Iterable[str | Path], out: str | Path) -> list[PoseFile]:
    """Write a pose file for each video, as the :class:`PoseEstimation` in force says.

    Args:
        videos: Files, folders, zip archives or a camera.
        out: The folder for the pose files. It gets the videos' folders, and so their classes.
    """
    return list(
        each_estimated([videos] if isinstance(videos, str | Path) else [*videos], Path(out))
    )


def each_estimated(sources: list[str | Path], out: Path) -> Iterator[PoseFile]:
    estimation = PoseEstimation.current()
    for path, file in _destinations(sources, out).items():
        frames, found, tracks = 0, 0, set()
        with atomic_write(path) as written, explained(None, file):
            lines = estimation.lines(file)
            written.write(next(lines))
            for line in lines:
                written.write(line)
                ids = msgspec.json.decode(line, type=Line).ids
                frames, found = frames + 1, found + bool(ids)
                tracks.update(ids)
        yield PoseFile(path, frames, found, len(tracks))


def _destinations(sources: list[str | Path], out: Path) -> dict[Path, File]:
    """Each video by its pose file, which lies in ``out`` as the video does among the sources."""
    tops = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100 (keeps links)
    folders = [top if top.is_dir() else top.parent for top in tops]
    chosen: dict[Path, File] = {}
    for source, folder in zip(sources, folders):
        files = sorted(filter(is_video, candidates(source)), key=lambda f: natural_order(str(f)))
        if not files:
            raise InputError(f'{source}: no video. Give a video file, a folder of them, or camera.')
        for file in files:
            inside = folder.relative_to(os.path.commonpath(folders)).joinpath(*file.folders[1:])
            name = file.title.replace(':', '') if isinstance(file, Camera) else Path(file.name).stem
            path = out / inside / f'{name}.jsonl'
            if isinstance(file, Camera) and path.exists():
                raise InputError(f'{path} holds an earlier recording. Rename or remove it.')
            if chosen.setdefault(path, file) != file:
                raise InputError(f'{chosen[path]} and {file} would both be {path}. Rename one.')
            check_writable(path)
    return chosen
