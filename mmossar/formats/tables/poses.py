"""A table's coordinates, kept on disk once they are many, and how far its rows lie apart."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

IN_MEMORY = 2**23  # bytes
SAMPLE = 128  # pairs of rows that are compared to decide anything


class Poses:
    """The poses of a table, which can be taken in any order once all have been added.

    Attributes:
        indices: Where each value of a pose lies in a row of numbers, [people, V, C + 1], or -1.
        rows: In a table with a row for each joint, each pose's rows [N, V], or -1.
        digests: A number that is equal for equal poses, and zero for an empty one, [N].
        filled, positive: Whether a row of numbers ever has a value, or one above zero, at an index.
    """

    def __init__(self, stream: IO[bytes], indices: np.ndarray) -> None:
        self.stream, self.indices, self.width = stream, indices, int(indices.max()) + 1
        self.rows: np.ndarray | None = None
        self.digests = np.zeros(0)
        self.filled, self.positive = np.zeros((2, self.width + 1), bool)

    @classmethod
    @contextmanager
    def opened(cls, indices: np.ndarray) -> Iterator['Poses']:
        # The file has no name, so nothing of it outlasts a killed process.
        with tempfile.SpooledTemporaryFile(IN_MEMORY) as stream:
            yield cls(stream, indices)

    @property
    def joints(self) -> int:
        return (self.indices if self.rows is None else self.rows).shape[1]

    def add(self, values: np.ndarray) -> np.ndarray:
        """Append rows of numbers, and return their digests."""
        self.stream.write(np.ascontiguousarray(values, np.float64).tobytes())
        finite = np.isfinite(values)
        self.filled[:-1] |= finite.any(0)
        self.positive[:-1] |= (values > 0).any(0)
        weights = 1 / np.sqrt(np.arange(self.width) + np.pi) / self.width
        return (np.where(finite, values, 0) * weights).sum(1)

    def take(self, poses: np.ndarray) -> np.ndarray:
        """The values [n, people, V, C + 1] of some poses, with NaN where there is none."""
        rows = poses if self.rows is None else self.rows[poses].ravel()
        wanted, back = np.unique(rows, return_inverse=True)
        values = np.full((len(wanted), self.width), np.nan)
        first = int(np.searchsorted(wanted, 0))
        breaks = first + 1 + np.flatnonzero(np.diff(wanted[first:]) > 1)
        for start, stop in itertools.pairwise([first, *breaks.tolist(), len(wanted)]):
            if start < stop:
                self.stream.seek(int(wanted[start]) * self.width * 8)
                self.stream.readinto(values[start:stop])  # type: ignore[attr-defined]
        values = np.concatenate([values, np.full((len(values), 1), np.nan)], 1)
        values = values[back].take(self.indices, 1)
        if self.rows is None:
            return values
        return values.reshape(len(poses), 1, self.rows.shape[1], self.indices.shape[-1])

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance between the joints of two poses, over the first one's radius, [n].

        It is the power mean of order 1/2, so that a small shift of the whole body counts for more
        than a swing of one arm. It is NaN for poses that share no joint.
        """
        points = self.take(np.concatenate([first, second]))[..., :2]
        points = points.reshape(2, len(first), np.prod(points.shape[1:3]), 2)
        with np.errstate(all='ignore'):
            x, y = points[..., 0], points[..., 1]
            shared = (np.isfinite(x + y) & (x != y)).all(0)  # Not 0,0 or a sentinel.
            points = np.where(shared, x + 1j * y, 0)
            centres = points[0].sum(1, keepdims=True) / shared.sum(1, keepdims=True)
            radii = np.abs(points[0] - centres).sum(1, where=shared)
            return np.sqrt(np.abs(points[0] - points[1])).sum(1) ** 2 / shared.sum(1) / radii

    def typical(self, first: np.ndarray, second: np.ndarray, quantile: float = 0.5) -> float:
        """A quantile of the distances within a sample of the pairs, or NaN if there are none."""
        some = sampled(len(first))
        found = self.distances(first[some], second[some])
        found = np.sort(found[np.isfinite(found)])
        return float(found[int(quantile * len(found))]) if len(found) else np.nan


def sampled(count: int) -> np.ndarray:
    """Up to ``SAMPLE`` indices from the whole range, with no period that rows could share."""
    if count <= SAMPLE:
        return np.arange(count)
    return np.unique((np.arange(SAMPLE) * 0.6180339887 % 1 * count).astype(int))
