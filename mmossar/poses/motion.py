"""Whether a list of poses is one person in motion, several people, or unrelated photos."""

from collections.abc import Sequence

import numpy as np

SAMPLE = 32  # poses that tell frames from photos
STILL = 0.05  # a step between poses, over the body's size, that is only jitter
OVERLAP = 0.2  # and one that is too small for two people
UNORDERED = 0.6  # the step between neighbours, over that between any two poses


def unrelated(poses: Sequence[np.ndarray | None]) -> bool:
    """Whether neighbours among poses [V, C] differ as much as any two, as photos do."""
    points = _points(poses)[:SAMPLE]
    if len(points) < 4:
        return False
    return _step(points, 1) > max(STILL, UNORDERED * _step(points, *range(2, len(points))))


def in_motion(poses: Sequence[np.ndarray]) -> bool:
    """Whether poses [V, C] lie where the last or the last but one did, as in a video's frames."""
    points = _points(poses)
    return len(points) > 2 and min(_step(points, 1), _step(points, 2)) < OVERLAP


def _points(poses: Sequence[np.ndarray | None]) -> np.ndarray:
    """The x and y [N, V, 2] of the poses that show somebody, with NaN for a missing joint."""
    points = [pose[:, :2] for pose in poses if pose is not None and pose.size]
    points = [each for each in points if each.shape == points[0].shape]
    values = np.array(points, np.float64) if points else np.zeros((0, 1, 2))
    seen = np.asarray((np.abs(values) < np.finfo(np.float32).max).all(-1) & values.any(-1))
    return np.where(seen[..., None], values, np.nan)[seen.any(1)]


def _step(points: np.ndarray, *lags: int) -> float:
    """A joint's median distance from itself ``lags`` poses later, over the body's size."""
    size = np.median((np.nanmax(points, 1) - np.nanmin(points, 1)).max(-1))
    distances = np.linalg.norm(np.concatenate([points[n:] - points[:-n] for n in lags]), axis=-1)
    distances = distances[~np.isnan(distances)]
    return float(np.median(distances) / size) if size and distances.size else 0.0
