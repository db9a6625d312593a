"""Who is who, and who is with whom, in a recording that arrives in pieces."""

from dataclasses import replace

import numpy as np

from mmossar.poses.recording import Recording
from mmossar.poses.tracking import MEMORY, track


class Follower:
    """Gives ids from 0 to the detections of cleaned pieces that have none, by where they stand."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, np.ndarray]] = {}  # each id's time and pose
        self._time = self._count = 0

    def __call__(self, piece: Recording) -> Recording:
        columns, rows = np.nonzero(piece.keypoints.any((2, 3)).T)
        poses, times = piece.keypoints[rows, columns], self._time + columns
        self._time += len(piece.frames)
        if not len(poses):
            return piece
        if self._count < 2 and np.diff(times).all():  # So far one person is alone.
            ids, self._count = [0] * len(poses), 1
        else:
            ids = self._followed(poses, times)
        self._latest.update(zip(ids, zip(times.tolist(), poses)))
        self._latest = {k: at for k, at in self._latest.items() if self._time - at[0] <= MEMORY}
        known, slots = np.unique(ids, return_inverse=True)
        keypoints = np.zeros((len(known), *piece.keypoints.shape[1:]), poses.dtype)
        keypoints[slots, columns] = poses
        return replace(piece, keypoints=keypoints, track_ids=known.tolist())

    def _followed(self, poses: np.ndarray, times: np.ndarray) -> list[int]:
        old = sorted(self._latest, key=lambda each: self._latest[each][0])
        found = track(
            np.array([*(self._latest[each][1] for each in old), *poses]),
            np.array([*(self._latest[each][0] for each in old), *times]),
        ).tolist()
        names = dict(zip(found, old))
        for each in found:
            if each not in names:
                names[each], self._count = self._count, self._count + 1
        return [names[each] for each in found[len(old) :]]


def in_pairs(poses: np.ndarray, seen: np.ndarray) -> list[tuple[tuple[int, ...], np.ndarray]]:
    """In each frame, pair the people [M, T, V, C] who are each other's nearest.

    Returns:
        The rows of each pair, or of a person who is left over, and their frames, bool [T].
    """
    centres = poses.sum(2) / np.maximum(poses.any(-1).sum(2), 1)[..., None]
    apart = np.linalg.norm(centres[:, None] - centres, axis=-1)
    rows = np.arange(len(poses))[:, None]
    apart[~(seen[:, None] & seen) | (rows == rows.T)[..., None]] = np.inf
    nearest = apart.argmin(1)
    mutual = (np.take_along_axis(nearest, nearest, 0) == rows) & np.isfinite(apart.min(1))
    partners = np.where(mutual, nearest, rows)
    return [
        (tuple({row: 0, other: 0}), seen[row] & (partners[row] == other))
        for row in range(len(poses))
        for other in np.unique(partners[row, seen[row]]).tolist()
        if other >= row
    ]
