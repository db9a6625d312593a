"""The pose files that a table's names stand for."""

import functools
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmossar.formats.discovery import readable
from mmossar.formats.sources import File
from mmossar.formats.video.estimation import MEDIA, is_video

# What pose tools put around the name of a video.
AFFIXES = re.compile(r'(?<![^/])results_|(_keypoints|_landmarks|_poses?|dlc_.*|\.analysis)$')
DEPTH = 30  # of the folders in a name


class Finder:
    """Finds a file by a name in another letter case, without folder or suffix, or by its video's.

    Args:
        folder: Where the names start.
        members: Its files, if it is a zip archive.

    Attributes:
        annotations: Files that are known to be no recordings.
    """

    def __init__(self, folder: Path, members: list[File] | None = None) -> None:
        self.folder, self.members = folder, members
        self.annotations: set[Path] = set()

    def exists(self, table: File, name: str) -> bool:
        return any(map(str.isalnum, name)) and bool(self.find(table, name))

    def find(self, table: File, name: str) -> set[Path]:
        """The files or folders that fit a name best, other than the table itself."""
        name = name.replace('\\', '/')
        if os.path.lexists(self.folder / name) and not MEDIA.search(Path(name).suffix.lower()):
            return {self.folder / name}
        key = _key(name.removeprefix('./'))
        keys = [key, key.rpartition('/')[2]] if MEDIA.search(name.lower()) else [key]
        poses = (known.get(key, ()) for key in keys for known in self._paths[0])
        found = itertools.chain(poses, self._videos(name, keys))
        paths = ({self.folder / path for path in own} - {Path(str(table))} for own in found)
        return next(filter(None, (own - self.annotations for own in paths)), set())

    def near(self, table: File, names: Sequence[str]) -> str | None:
        """The path of the first of some names to fit one recording, or else a name that fits more.

        A name may be of another computer, or of the file's own folder in a tree that mirrors
        another, as ``labels/ann/1.txt`` finds ``poses/ann/1.npy``.
        """
        folders, vague = Path(os.path.relpath(table.path, self.folder)).parts[:-1], None
        for *own, last in (re.split(r'[/\\]', name)[-DEPTH:] for name in names if name):
            ends = [parts[at:] for parts in (own, folders) for at in range(len(parts))]
            for name in filter(None, ('/'.join([*end, last]) for end in (*ends, ()))):
                if len(found := self.find(table, name)) == 1:
                    return Path(os.path.relpath(min(found), self.folder)).as_posix()
                vague = vague or (name if found else None)
        return vague

    @functools.cached_property
    def files(self) -> list[str]:
        """The paths, from the folder, of the videos and the files whose names some reader knows."""
        files = self.members or readable(self.folder, videos=True)
        return [file.member or '/'.join([*file.folders[1:], file.name]) for file in files]

    def _videos(self, name: str, keys: list[str]) -> list[list[str]]:
        """The video itself, which counts if there is no pose file of it."""
        if (self.folder / name).is_file():
            return [[name]]
        return [[*filter(is_video, self._paths[1][0].get(key, ()))] for key in keys]

    @functools.cached_property
    def _paths(self) -> list[tuple[dict[str, list[str]], ...]]:
        """The index of the pose files, and that of the videos."""
        splits = itertools.filterfalse, filter
        return [_index([*split(is_video, self.files)]) for split in splits]


def _index(files: list[str]) -> tuple[dict[str, list[str]], ...]:
    """The files and folders by each end of their paths, with and without ``AFFIXES``."""
    exact, loose = defaultdict(list), defaultdict(list)
    folders = {path.rpartition('/')[0] for path in files} - {''}
    names = [(path, path) for path in (*files, *folders)]
    for name, path in names + [(path.rpartition('.')[0], path) for path in files]:
        key = _key(name)
        while key:
            exact[key].append(path)
            if (bare := AFFIXES.sub('', key)) != key:
                loose[bare].append(path)
            key = key.partition('/')[2]
    return exact, loose


def _key(name: str) -> str:
    """macOS stores the accents of names apart from their letters."""
    return MEDIA.sub('', unicodedata.normalize('NFC', name).casefold())
