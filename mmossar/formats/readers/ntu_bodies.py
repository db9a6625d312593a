"""Choose up to two actors among the tracks of a Kinect, which also sees bodies in furniture.

The rules and their constants are those of the NTU RGB+D preparation used by CTR-GCN
(Chen et al., ICCV 2021), so that the clips equal the ones behind published results.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmossar.poses.recording import Recording

MIN_FRAMES = 12
WIDE = 0.8  # a pose's width over its height
MAX_WIDE_FRACTION = 0.69754


class Track(NamedTuple):
    """The poses [T, V, 3] of one tracking id, laid without gaps from the frame ``start``."""

    start: int
    poses: np.ndarray

    @property
    def last(self) -> int:
        return self.start + len(self.poses) - 1


def choose_actors(recording: Recording) -> np.ndarray:
    """Lay the tracks into [2, T, V, 3], the liveliest first. Frames of nobody are not counted."""
    shown = ~np.isnan(recording.keypoints[:, :, 0, 0])
    if not shown.any():
        return recording.keypoints
    starts = shown[:, shown.any(0)].argmax(1).tolist()
    tracks = [
        Track(*own) for own in zip(starts, map(np.ndarray.__getitem__, recording.keypoints, shown))
    ]
    main, *others = _plausible(tracks)
    actors = np.zeros((2, max(t.last for t in tracks) + 1, *main.poses.shape[1:]), np.float32)
    actors[0, main.start : main.last + 1] = main.poses
    extents = [(main.start, main.last), (0, 0)]
    for track in others:
        for slot, (start, last) in enumerate(extents):
            if min(last, track.last) <= max(start, track.start):
                actors[slot, track.start : track.last + 1] = track.poses
                extents[slot] = min(start, track.start), max(last, track.last)
                break
    return actors


def _plausible(tracks: Sequence[Track]) -> list[Track]:
    """Drop brief and mostly wide tracks, leaving at least one, and sort by falling motion."""
    long = [track for track in tracks if len(track.poses) >= MIN_FRAMES]
    if len(long) < 2:
        return [max(tracks, key=lambda track: len(track.poses))]
    kept, left = [], len(long)
    for track in long:
        extent = np.ptp(track.poses.transpose(2, 0, 1).copy(), axis=-1)
        wide = extent[0] > WIDE * extent[1]
        motion = _motion(track.poses)
        if left > 1 and wide.mean() >= MAX_WIDE_FRACTION:
            left -= 1
            continue
        if left > 1 and wide.any():
            motion = min(motion, _motion(track.poses[~wide]))
        kept.append((motion, track))
    return [track for _, track in sorted(kept, key=lambda pair: -pair[0])]


def _motion(poses: np.ndarray) -> float:
    return poses.reshape(-1, 3).T.astype(np.float64, order='C').var(axis=1).sum()
