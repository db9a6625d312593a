"""Clips of any length in one memory-mapped file, so that ranks and workers share its pages.

A store is a folder. ``poses-<hash>.f32`` holds the clips end to end, and ``store.json`` their
index. :mod:`mmossar.datasets.store` writes it.
"""

import itertools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats.safe.bounded import MALFORMED
from mmossar.poses.clip import MAX_FRAMES, MAX_PEOPLE
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

VERSION = 1
INDEX = 'store.json'
DTYPE = np.dtype('<f4')
MAX_BYTES = 2**30  # of the index


def poses_name(digest: str) -> str:
    return f'poses-{digest[:16]}.f32'


class ClipStore:
    """A store opened for reading. ``store[i]`` is a read-only view, [M, T, V, C].

    Attributes:
        names, labels, subjects, views: One entry for each clip, as its source gave it.
        lengths, people: Each clip's T and M, [N].
        originals: For each clip, the first clip with the very same poses: usually itself, [N].
        subsets: The indices of the clips in each named list.
        skipped: The names of the clips left out, by reason.
        digest: A hash of the poses and the index.
        origin: What the writer recorded about its source.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        try:
            if (self.path / INDEX).stat().st_size > MAX_BYTES:
                raise ValueError(f'{INDEX} is over the limit of {MAX_BYTES:,} bytes')
            index = json.loads((self.path / INDEX).read_bytes())
            if index['mmossar_store'] == VERSION:
                self._open(index)
                return
        except (FileNotFoundError, NotADirectoryError, *MALFORMED) as error:
            raise InputError(
                f'{path} is not a whole clip store ({error}). Make it with `mmossar prepare`.'
            ) from None
        raise InputError(
            f'{self.path} is a store of version {index["mmossar_store"]}, and this release '
            f'reads version {VERSION}. Upgrade mmossar, or run `mmossar prepare` again.'
        )

    def _open(self, index: dict[str, Any]) -> None:
        self.layout = Layout.of(index['layout'])
        self.coords: int = index['coords']
        self.digest: str = index['digest']
        self.origin: str | None = index['origin']
        self.skipped: dict[str, list[str]] = index['skipped']
        self.names: list[str] = index['names']
        self.labels: list[Any] = index['labels']
        self.subjects: list[Any] = index['subjects']
        self.views: list[Any] = index['views']
        self.lengths = np.array(index['lengths'], np.int64)
        self.people = np.array(index['people'], np.int64)
        self.originals = np.array(index['originals'], np.int64)
        self.subsets = {name: np.array(rows, np.int64) for name, rows in index['subsets'].items()}
        if not self._adds_up():
            raise ValueError(f'the columns of {INDEX} do not fit together')

        self._starts = np.concatenate([[0], np.cumsum(self.people * self.lengths)])
        shape = int(self._starts[-1]), len(self.layout.joints), self.coords
        file = self.path / poses_name(self.digest)
        found, expected = file.stat().st_size, math.prod(shape) * DTYPE.itemsize
        if found != expected:
            raise ValueError(f'{file.name} has {found:,} bytes of {expected:,}')
        self._poses = np.asarray(np.memmap(file, DTYPE, 'r', shape=shape))

    def _adds_up(self) -> bool:
        columns = self.names, self.labels, self.subjects, self.views
        rows = np.concatenate([self.originals, *self.subsets.values()])
        return (
            all(type(column) is list and len(column) == len(self) for column in columns)
            and {*map(type, itertools.chain(*columns))} <= {bool, int, str, type(None)}
            and self.lengths.shape == self.people.shape == self.originals.shape == (len(self),)
            and 0 < self.lengths.min() <= self.lengths.max() <= MAX_FRAMES
            and 0 < self.people.min() <= self.people.max() <= MAX_PEOPLE
            and 0 <= rows.min() <= rows.max() < len(self)
            and type(self.coords) is int
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        poses = self._poses[self._starts[index] : self._starts[index + 1]]
        return poses.reshape(self.people[index], -1, *poses.shape[1:])

    def __reduce__(self) -> tuple:
        return _reopen, (self.path, self.digest)


def _reopen(path: Path, digest: str) -> ClipStore:
    store = ClipStore(path)
    if store.digest != digest:
        raise InputError(f'{path} was replaced while in use. Start again.')
    return store
