"""Clips of any length in one memory-mapped file, so that ranks and workers share its pages.

A store is a folder. ``poses-<hash>.f32`` holds the clips end to end, and ``store.json`` their
index. :mod:`mmossar.datasets.store` writes it.
"""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from mmossar.poses.clip import MAX_FRAMES, MAX_PEOPLE
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

VERSION = 2
INDEX = 'store.json'
DTYPE = np.dtype('<f4')
MAX_BYTES = 2**30  # of the index

Modality = Literal['skeletons', 'video', 'features']
Column = list[bool | int | str | None]
Indices = list[Annotated[int, Meta(ge=0)]]


def poses_name(digest: str) -> str:
    return f'poses-{digest[:16]}.f32'


class Header(msgspec.Struct):
    mmossar_store: int


class Index(Header):
    """The content of ``store.json``. ``ClipStore`` describes the fields."""

    names: Annotated[list[str], Meta(min_length=1)]
    labels: Column
    subjects: Column
    views: Column
    people: list[Annotated[int, Meta(ge=1, le=MAX_PEOPLE)]]
    lengths: list[Annotated[int, Meta(ge=1, le=MAX_FRAMES)]]
    originals: Indices
    layout: dict[str, Any]
    coords: Annotated[int, Meta(ge=1)]
    subsets: dict[str, Indices]
    digest: str
    origin: str | None
    skipped: dict[str, list[str]]
    modality: Modality = 'skeletons'
    fps: list[Annotated[float, Meta(gt=0)] | None] = []
    notes: list[str] = []

    def __post_init__(self) -> None:
        if self.mmossar_store == 1:  # It has no frame rates, and marks features by their layout.
            self.fps = [None] * len(self.names)
            if Layout.of(self.layout) == Layout.of('frame'):
                self.modality = 'features'
        columns: Any = self.labels, self.subjects, self.views, self.people, self.lengths, self.fps
        clips = len(self.names)
        last = max(max(rows, default=0) for rows in (self.originals, *self.subsets.values()))
        if any(len(each) != clips for each in (*columns, self.originals)) or last >= clips:
            raise ValueError(f'the columns of {INDEX} do not fit together')


class ClipStore:
    """A store opened for reading. ``store[i]`` is a read-only view, [M, T, V, C].

    Attributes:
        modality: 'skeletons', or 'features', each [views, steps, 1, D].
        names, labels, subjects, views, fps: One entry for each clip, as its source gave it.
        lengths, people: Each clip's T and M, [N].
        originals: For each clip, the first clip with the very same poses: usually itself, [N].
        subsets: The indices of the clips in each named list.
        skipped: The names of the clips left out, by reason.
        notes: What the readers decided or warned of, each line once.
        digest: A hash of the poses, and of the clips' names, labels and subsets.
        origin: What the writer recorded about its source.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        try:
            if (self.path / INDEX).stat().st_size > MAX_BYTES:
                raise ValueError(f'{INDEX} is over the limit of {MAX_BYTES:,} bytes')
            # msgspec's own parser refuses the escapes of a file name that is not UTF-8.
            fields = json.loads((self.path / INDEX).read_bytes())
            version = msgspec.convert(fields, Header).mmossar_store
            if 1 <= version <= VERSION:
                self._load_index(msgspec.convert(fields, Index))
                self._map_poses()
                return
        except (
            *(FileNotFoundError, NotADirectoryError),
            *(InputError, RecursionError, ValueError, msgspec.ValidationError),
        ) as error:
            raise InputError(
                f'{path} is not a whole clip store ({error}). Make it with `mmossar prepare`.'
            ) from None
        raise InputError(
            f'{self.path} is a store of version {version}, and this release reads up to '
            f'version {VERSION}. Upgrade mmossar, or run `mmossar prepare` again.'
        )

    def _load_index(self, index: Index) -> None:
        self.layout, self.coords = Layout.of(index.layout), index.coords
        self.modality, self.digest, self.origin = index.modality, index.digest, index.origin
        self.names, self.fps = index.names, index.fps
        self.labels: list[Any] = index.labels
        self.subjects: list[Any] = index.subjects
        self.views: list[Any] = index.views
        self.skipped, self.notes = index.skipped, index.notes
        self.lengths = np.array(index.lengths, np.int64)
        self.people = np.array(index.people, np.int64)
        self.originals = np.array(index.originals, np.int64)
        self.subsets = {name: np.array(rows, np.int64) for name, rows in index.subsets.items()}

    def _map_poses(self) -> None:
        self._starts = np.concatenate([[0], np.cumsum(self.people * self.lengths)])
        shape = int(self._starts[-1]), len(self.layout.joints), self.coords
        file = self.path / poses_name(self.digest)
        found, expected = file.stat().st_size, math.prod(shape) * DTYPE.itemsize
        if found != expected:
            raise ValueError(f'{file.name} has {found:,} bytes of {expected:,}')
        self._poses = np.asarray(np.memmap(file, DTYPE, 'r', shape=shape))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        poses = self._poses[self._starts[index] : self._starts[index + 1]]
        return poses.reshape(self.people[index], -1, *poses.shape[1:])

    def __reduce__(self) -> Any:
        return _reopen, (self.path, self.digest)


def _reopen(path: Path, digest: str) -> ClipStore:
    store = ClipStore(path)
    if store.digest != digest:
        raise InputError(f'{path} was replaced while in use. Start again.')
    return store
