"""Segments: the stretches into which one person's poses are cut, before the model judges them."""

from typing import NamedTuple, Protocol

import numpy as np

from mmossar.poses.people import offsets

PARTS = 8  # of a segment; each is averaged, so that tremor is no motion
CLEAR = 0.3  # body radii that some joint must stray from its usual position, in two parts


class Segment(NamedTuple):
    """The frames from ``start`` to ``stop``, counted from a track's first.

    Attributes:
        idle: Whether it looks like background.
        open: Whether the next segment goes on with the same action, if it has the same label.
        busy: Whether activity goes on, so that an unknown event may.
        beliefs: The segmenter's mean probability of each class that it knows.
    """

    start: int
    stop: int
    idle: bool = False
    open: bool = False
    busy: bool = False
    beliefs: np.ndarray = np.zeros(0)


class Cutter(Protocol):
    """Cuts a growing track into segments that cover it, however it is divided among the calls."""

    @property
    def needed(self) -> int:
        """The first frame that a later call will look at, or put in a segment."""

    def advance(self, poses: np.ndarray, offset: int, ended: bool) -> list[Segment]:
        """Return the segments that are now final. ``poses`` [M, T, V, C] start at ``offset``."""


def moves(poses: np.ndarray) -> bool:
    """Whether poses [M, T, V, C] show clear activity, rather than a posture that is held."""
    body, seen = offsets(poses)
    radius = np.sqrt(np.square(body).sum() / max(seen.sum(), 1))
    starts = np.unique(np.arange(PARTS) * poses.shape[1] // PARTS)
    counts = np.add.reduceat(seen, starts, 1, float)
    means = np.add.reduceat(poses, starts, 1, float) / np.maximum(counts, 1)
    usual = (means * counts).sum(1, keepdims=True) / np.maximum(counts.sum(1, keepdims=True), 1)
    means = np.where(counts > 0, means, usual)
    strays = np.linalg.norm(means - np.median(means, 1, keepdims=True), axis=-1).max((0, 2))
    return bool((strays > CLEAR * radius).sum() > 1)
