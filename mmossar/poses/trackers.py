"""Trackers: who is who, decided as each frame of a video comes."""

import itertools
from typing import NamedTuple

import numpy as np

from mmossar.poses.tracking import closest_pairs
from mmossar.utils.registry import TRACKERS

MEMORY = 2  # seconds for which a person who is not seen is still expected
SMOOTHING = 0.2  # seconds over which a velocity is averaged


class Track(NamedTuple):
    """A person's last pose [V, C + 1], its time, and their velocity [2] in pixels a second."""

    pose: np.ndarray
    time: float
    velocity: np.ndarray


@TRACKERS.register_module()
class ConstantVelocity:
    """Match each pose to the nearest person, who is expected to have kept their velocity.

    Each video gets a new tracker, which is called on each frame.
    """

    def __init__(self) -> None:
        self.tracks: dict[int, Track] = {}
        self.unused = itertools.count()

    def __call__(self, poses: np.ndarray, time: float) -> list[int]:
        """The ids of a frame's poses [M, V, C + 1], in pixels, at ``time`` seconds."""
        self.tracks = {id: old for id, old in self.tracks.items() if time - old.time <= MEMORY}
        known = list(self.tracks)
        pairs = dict(closest_pairs(self._gaps(poses, time))) if known and len(poses) else {}
        ids = [
            known[pairs[row]] if row in pairs else next(self.unused) for row in range(len(poses))
        ]
        for id, pose in zip(ids, poses):
            velocity = np.zeros(2)
            if old := self.tracks.get(id):
                moved = np.average((pose - old.pose)[:, :2], 0, _weights(pose, old.pose))
                velocity = (SMOOTHING * old.velocity + moved) / (SMOOTHING + time - old.time)
            self.tracks[id] = Track(pose, time, velocity)
        return ids

    def _gaps(self, poses: np.ndarray, time: float) -> np.ndarray:
        """Mean distances of joints [M, tracks], and infinity beyond the smaller body's size."""
        last, times, velocities = map(np.array, zip(*self.tracks.values()))
        expected = last[..., :2] + (velocities * (time - times)[:, None])[:, None]
        apart = np.linalg.norm(poses[:, None, :, :2] - expected, axis=-1)
        gaps = np.average(apart, -1, _weights(poses[:, None], last))
        new, old = (np.linalg.norm(np.ptp(each[..., :2], 1), axis=-1) for each in (poses, last))
        return np.where(gaps > np.minimum.outer(new, old), np.inf, gaps)


def _weights(poses: np.ndarray, others: np.ndarray) -> np.ndarray:
    return poses[..., -1] * others[..., -1] + 1e-6
