"""The videos that a folder's list files name, decoded a batch at a time."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.datasets.frames import Segment, by_span
from mmossar.datasets.lists import Row, find_lists, read_videos
from mmossar.datasets.paths import locate
from mmossar.datasets.store import JOURNAL, ClipStore, is_store
from mmossar.formats.store import Modality
from mmossar.poses.clip import check_layout
from mmossar.skeleton import Layout
from mmossar.utils.checks import check_int_range, check_positive_int
from mmossar.utils.errors import InputError

MAX_SIZE = 4096
MAX_FRAMES = 4096


class VideoStore:
    """A row of a list is a clip, and a list is a subset, named by its path less the suffix.

    The attributes are those of a ``ClipStore``. A video that is in several lists has a clip in
    each, with that list's label, and ``originals`` leads to the first of them.

    Args:
        path: A folder of lists, or one list.
        frames: How many frames are read of each video, in all.
        spans: How many equal parts they come from.
        prefix: Leading folders to take off each listed path, which makes it relative.
        root: Where relative paths start. By default, beside the list or in ``path``.
        size: The length that a frame's short side is scaled to.
        crop: The side of the square that is kept, in the middle.
        workers: How many videos are decoded at once.
    """

    def __init__(
        self,
        path: str | Path,
        frames: int = 48,
        spans: int = 3,
        prefix: str = '',
        root: str | Path | None = None,
        size: int = 256,
        crop: int = 224,
        workers: int = 8,
    ) -> None:
        self.path, self.layout = Path(path).absolute(), Layout.of('frame')
        if not self.path.exists():
            raise InputError(
                f'There is no data at {self.path}. Put the list files and the videos there '
                '(docs/video.md). A config looks for a bare name under $MMOSSAR_DATA.'
            )
        self.frames, self.spans = (
            check_int_range('frames', frames, 1, MAX_FRAMES),
            check_positive_int('spans', spans),
        )
        self.size = check_int_range('size', size, 1, MAX_SIZE)
        self.crop = check_int_range('crop', crop, 1, self.size)
        self.workers = check_positive_int('workers', workers)
        folder = self.path.parent if self.path.is_file() else self.path
        start = Path(root).expanduser().absolute() if root else None
        lists = self._read_lists(folder, str(prefix), start)
        self.rows = [row for rows in lists.values() for row in rows]
        ends = np.cumsum([len(rows) for rows in lists.values()])
        self.subsets = dict(zip(lists, np.split(np.arange(len(self)), ends[:-1])))
        self.names = [row.segment.name(start or folder) for row in self.rows]
        self.labels: list[Any] = [row.label for row in self.rows]
        self.subjects: list[Any] = [row.subject for row in self.rows]
        firsts: dict[Segment, int] = {}
        self.originals = np.array(
            [firsts.setdefault(r.segment, i) for i, r in enumerate(self.rows)]
        )

    def _read_lists(self, folder: Path, prefix: str, root: Path | None) -> dict[str, list[Row]]:
        lists = {}
        for file in find_lists(folder) if self.path == folder else [self.path]:
            if rows := read_videos(file, [root] if root else [file.parent, folder], prefix):
                name = file.relative_to(folder).with_suffix('').as_posix()
                if name in lists:
                    raise InputError(f'{folder} has two lists named {name}. Rename one.')
                lists[name] = rows
        if not lists:
            raise InputError(
                f'{self.path} holds no list of videos. Write a .txt with rows of `path label`, or '
                'a .csv with the headings file and label, and check the paths (docs/video.md).'
            )
        return lists

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def digest(self) -> str:
        """A hash of the lists, the sampling and the sizes of the video files."""
        paths = [row.segment.path for row in self.rows]
        sizes = [path.stat().st_size if path.is_file() else 0 for path in paths]
        lists = {name: len(ids) for name, ids in self.subsets.items()}
        facts = self.names, self.labels, sizes, lists, self.frames, self.spans, self.size, self.crop
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    @cached_property
    def coords(self) -> int:
        """3 for RGB, or the length of a vector of features."""
        first = next((row for row in self.rows if row.segment.path.exists()), self.rows[0]).segment
        if first.path.exists() and not any(first.path.glob('*.[tT]7')):
            return 3
        return Segment(first.path).read(lambda _: np.zeros(1, int), 1, 1).shape[-1]

    @property
    def modality(self) -> Modality:
        return 'video' if self.coords == 3 else 'features'

    def read(self, index: int, choose: Callable[[int], np.ndarray] | None = None) -> np.ndarray:
        """One clip, as ``Segment.read`` gives it. ``choose`` replaces COLOSEO's sampling."""
        choose = choose or partial(by_span, frames=self.frames, spans=self.spans)
        segment = self.rows[index].segment
        clip = segment.read(choose, self.size, self.crop)
        if clip.shape[-1] != self.coords:
            raise InputError(
                f'{segment.path} has {clip.shape[-1]} channels, but the first listed video has '
                f'{self.coords}. Keep frames, and each kind of features, under separate folders.'
            )
        return clip

    def gather(self, ids: Iterable[int]) -> np.ndarray:
        """RGB, uint8 [N, 1, T, crop, crop, 3], or per-frame features, float32 [N, 1, T, 1, D]."""
        with ThreadPoolExecutor(self.workers) as pool:
            return np.stack(list(pool.map(self.read, ids)))[:, None]


def open_videos(location: str | Path, **reading: Any) -> ClipStore | VideoStore:
    """Open extracted features, or else list files. A bare name lies under ``$MMOSSAR_DATA``.

    ``reading`` holds the settings of ``VideoStore``, which features do not need.
    """
    known = list(inspect.signature(VideoStore).parameters)[3:]
    if unknown := reading.keys() - {'frames', 'spans', *known}:
        raise InputError(
            f'A domain of videos has no `{min(unknown)}`. Its reader takes: {", ".join(known)}.'
        )
    path = locate(location)
    if is_store(path):
        store = ClipStore(path)
        shape = len(store.layout.joints), store.coords
        check_layout(str(path), shape, store.layout, Layout.of('frame'))
        return store
    if (path / JOURNAL).exists():
        raise InputError(f'{path} is not finished. Wait for `mmossar extract`, or run it again.')
    return VideoStore(path, **reading)
