"""Who the main actor is, and whether enough of them is seen."""

import copy

import numpy as np

from mmossar.poses.clip import Clip

MOTION_WEIGHT = 4
TIE = 1e-5  # of a prominence; more than the graph's float32 sums can be off by
MIN_JOINTS = 3
ROUNDING = 1e-6  # of a coordinate; joints no further apart are at one point
NO_BODY = 'too little of a body is seen'


def main_first(clip: Clip) -> Clip:
    """Order a clip's people by falling :func:`prominence`. Equals keep their order."""
    if len(clip.poses) < 2:
        return clip
    return clip.with_poses(clip.poses[np.argsort(-prominence(clip.poses), kind='stable')])


def require_body(clip: Clip) -> Clip:
    """Mark a clip to be skipped if its first person shows a body in no frame."""
    # The first frame nearly always settles it.
    if not (clip.skip or shows_body(clip.poses[0, 0]) or shows_body(clip.poses[0]).any()):
        clip = copy.copy(clip)
        clip.skip = NO_BODY
    return clip


def shows_body(poses: np.ndarray) -> np.ndarray:
    """Whether each pose of [..., V, C] has three joints, or all V, and not all at one point."""
    # With the joints and the coordinates first, each step is one pass over whole rows of poses.
    values = np.ascontiguousarray(poses.transpose(-2, -1, *range(poses.ndim - 2)))
    seen = values.any(1, keepdims=True)
    high, low = np.where(seen, values, -np.inf).max(0), np.where(seen, values, np.inf).min(0)
    apart = (high > low + np.float32(ROUNDING) * np.abs(high)).any(0)
    return apart & (seen.sum((0, 1)) >= min(MIN_JOINTS, len(values)))


def prominence(poses: np.ndarray) -> np.ndarray:
    """How large, lively and long in view each person of [M, T, V, C] is, [M].

    With r a joint's offset from its body's centre in that frame, it is the sum of
    |r| + 4 |r - mean of r over time|, over frames, coordinates and the joints that are seen.
    """
    body, seen = offsets(poses)
    usual = body.sum(1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)
    total = (np.abs(body) + MOTION_WEIGHT * np.abs(body - usual) * seen).sum((1, 2, 3))
    return total * (1 - TIE * np.arange(len(poses)))  # So rounding never reorders equals.


def offsets(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each joint of [..., V, C] less the mean of those seen, and which are seen, [..., V, 1]."""
    seen = np.asarray(poses.any(-1, keepdims=True))
    total = poses.sum(-2, np.float64, keepdims=True)
    return (poses - total / np.maximum(seen.sum(-2, keepdims=True), 1)) * seen, seen
