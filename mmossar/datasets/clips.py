"""Labelled clips of a store, gathered a batch at a time."""

import hashlib
import statistics
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from mmengine import dist

from mmossar.formats.store import ClipStore
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.structures import Batch

# A batch is not padded to a clip that is over both: this many frames, and this times its median.
LONG_FRAMES, LONG_RATIO = 1000, 8


@dataclass(frozen=True)
class Clips:
    """Some of a store's clips.

    Attributes:
        store: Where the poses, features or videos are.
        ids: Each clip's index in the store, [N].
        labels: Known classes from 0, or ``UNKNOWN``, [N].
        people: The person slots in a batch. A clip's further people are left out.
        layout: The layout of a batch, if it may not be the store's.
        domain: Sets the clips' names apart from those of another store.
    """

    store: Any
    ids: np.ndarray
    labels: np.ndarray
    people: int
    layout: Layout | None = None
    domain: str = ''

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> 'Clips':
        return replace(self, ids=self.ids[rows], labels=self.labels[rows])

    @property
    def metainfo(self) -> dict[str, str]:
        return dict(store=str(self.store.path))

    @property
    def names(self) -> list[str]:
        prefix = self.domain and f'{self.domain}:'
        return [prefix + self.store.names[clip] for clip in self.ids]

    def copies_of(self, others: 'Clips') -> np.ndarray:
        """Which clips are among ``others`` or equal one, in any store or list, [N]."""
        theirs = set(others._identities())
        found = np.array([identity in theirs for identity in self._identities()], bool)
        if isinstance(self.store, ClipStore) and self.store.digest == others.store.digest:
            return found
        # Only the clips whose sketches match are read whole.
        ours, other = self._sketches(), others._sketches()
        common = {sketch for sketch, copy in zip(ours, found) if not copy} & set(other)
        hashes = {others._hash(row) for row, sketch in enumerate(other) if sketch in common}
        for row, sketch in enumerate(ours):
            found[row] = found[row] or (sketch in common and self._hash(row) in hashes)
        return found

    def _sketches(self) -> list[Any]:
        """Cheap facts that copies share: a middle frame, or a video's size and range."""
        if isinstance(self.store, ClipStore):
            clips = (self.store[clip] for clip in self.ids)
            return [(x.shape, zlib.crc32(x[0, x.shape[1] // 2].tobytes())) for x in clips]
        segments = (self.store.rows[clip].segment for clip in self.ids)
        return [(s.range, s.path.stat().st_size) if s.path.is_file() else s for s in segments]

    def _hash(self, row: int) -> Any:
        if isinstance(self.store, ClipStore):
            return hashlib.sha256(self.store[self.ids[row]].tobytes()).digest()
        segment = self.store.rows[self.ids[row]].segment
        with segment.path.open('rb') as file:
            return segment.range, hashlib.file_digest(file, 'sha256').digest()

    def _identities(self) -> list[Any]:
        store = self.store
        if isinstance(store, ClipStore):
            return [(store.digest, original) for original in store.originals[self.ids].tolist()]
        return [store.rows[clip].segment for clip in self.ids]

    def batch(self, total: int | None = None) -> Batch:
        """Gather all these clips, as one rank's shard of a step of ``total`` clips."""
        long, rates = {}, None
        if isinstance(self.store, ClipStore):
            lengths = self.store.lengths[self.ids]
            is_long = lengths > max(LONG_FRAMES, LONG_RATIO * statistics.median_low(lengths))
            long = {row: self[[row]].batch() for row in np.flatnonzero(is_long).tolist()}
            lengths = lengths.clip(max=lengths[~is_long].max())
            poses, present = self._padded(lengths.max())
            rates = torch.tensor([self.store.fps[clip] or 0.0 for clip in self.ids])
        else:
            poses = np.asarray(self.store.gather(self.ids))
            lengths, present = np.full(len(self), poses.shape[2]), np.ones((len(self), 1), bool)
        integers = (torch.tensor(x, dtype=torch.long) for x in (lengths, self.labels, self.ids))
        frames, labels, ids = integers
        tensors = torch.from_numpy(poses), frames, torch.tensor(present), labels, ids
        return Batch(*tensors, total or len(self), long=long, rates=rates)

    def _padded(self, frames: int) -> tuple[np.ndarray, np.ndarray]:
        store = self.store
        # The slots of stored features hold augmented views, any of which a transform may draw.
        slots = store.people.max() if store.modality == 'features' else self.people
        poses = np.zeros((len(self), slots, frames, len(store.layout.joints), store.coords), 'f4')
        for row, clip in zip(poses, self.ids):
            people = store[clip][:slots, :frames]
            row[: len(people), : people.shape[1]] = people
        stored, wanted = store.layout, self.layout or store.layout
        if (stored, stored.axes) != (wanted, wanted.axes):
            poses = convert(poses, stored, wanted, str(store.path))
        return poses, np.arange(slots) < store.people[self.ids, None]


class TrainLoader:
    """Shuffled steps of ``batch_size`` clips, sharded over the ranks. The remainder is dropped.

    An epoch is one pass, or goes on through further shuffles until it has ``min_steps`` steps.
    With a ``target``, each step has as many of its clips too, and a pass is over the longer list.
    ``outliers`` take the target's place in a step, but do not lengthen a pass.
    The steps depend on the seed and the epoch alone, not on the number of ranks.
    """

    def __init__(
        self,
        dataset: Clips,
        batch_size: int,
        seed: int,
        min_steps: int = 0,
        target: Clips | None = None,
        outliers: Clips | None = None,
    ) -> None:
        self.dataset, self.target, self.batch_size = dataset, target, batch_size
        self.seed, self.min_steps, self.outliers = seed, min_steps, outliers
        self.epoch = 0

    def __len__(self) -> int:
        longest = max(len(self.dataset), len(self.target or ()))
        return max(longest // self.batch_size, self.min_steps, 1)

    def __iter__(self) -> Iterator[Batch]:
        source = self._steps(self.dataset, [self.seed, self.epoch])
        if not (unlabelled := self.target or self.outliers):
            return source
        target = self._steps(unlabelled, [self.seed, self.epoch, 1])
        return (replace(ours, target=theirs) for ours, theirs in zip(source, target))

    def _steps(self, clips: Clips, entropy: list[int]) -> Iterator[Batch]:
        rank, ranks = dist.get_dist_info()
        rng, size = np.random.default_rng(entropy), min(self.batch_size, len(clips))
        shuffles = [rng.permutation(len(clips)) for _ in range(0, len(self) * size, len(clips))]
        for step in np.concatenate(shuffles)[: len(self) * size].reshape(len(self), -1):
            yield clips[step[rank::ranks]].batch(size)
