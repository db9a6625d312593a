"""Joints that hold a number but no position: sentinel values and wild outliers."""

import numpy as np

SENTINELS = (-1, -99, -999, -9999, -99999, 9999, 99999)
GAP = 6  # an outlier's distance from the body's centre, over that of every joint nearer to it
MIN_INLIERS = 4
MIN_INLIER_FRACTION = 0.75


def drop_outliers(poses: np.ndarray) -> np.ndarray:
    """Zero the sentinels and outliers of poses [..., V, C], in which a missing joint is zero.

    A sentinel has one of ``SENTINELS`` in every coordinate. Then the joints are ranked by their
    largest coordinate's distance from the pose's median. Those beyond a ``GAP``-fold jump in that
    distance are outliers, if the others are at least four and three quarters of all.

    Example:
        >>> pose = np.array([[1.0, 2], [2, 1], [3, 3], [2, 4], [-1, -1], [2, 500]])
        >>> drop_outliers(pose).any(-1)
        array([ True,  True,  True,  True, False, False])
    """
    # With the coordinates first, each step is one pass over whole rows of joints.
    values = np.ascontiguousarray(poses.transpose(-1, *range(poses.ndim - 1)))
    if _plainly_sound(values):
        return poses
    wrong = (values == values[0]).all(0) & (values[0] != 0)
    if wrong.any():
        wrong &= np.isin(values[0], SENTINELS)
    seen = values.any(0) & ~wrong
    count = seen.sum(-1, keepdims=True)
    with np.errstate(invalid='ignore', over='ignore'):
        values = np.where(seen, values, np.inf)
        centre = np.take_along_axis(np.sort(values), count[None] // 2, -1)
        distances = np.abs(values - centre).max(0)
        ranked = np.sort(distances)
        inner, outer = ranked[..., :-1], ranked[..., 1:]
        inliers = np.arange(1, poses.shape[-2])
        enough = (inliers >= np.maximum(MIN_INLIER_FRACTION * count, MIN_INLIERS)) & (inner > 0)
        jumps = enough & (inliers < count) & (outer > GAP * inner)
        if jumps.any():
            wrong |= seen & (distances > np.where(jumps, inner, np.inf).min(-1, keepdims=True))
    return np.where(wrong[..., None], 0, poses) if wrong.any() else poses


def _plainly_sound(values: np.ndarray) -> bool:
    """A quick test that passes most whole poses [C, ..., V], and none with a joint to drop."""
    if not values.all() or (values[0] == values[1]).any():
        return False
    joints = values.shape[-1]
    ranked = np.sort(values)[..., [0, -1, joints // 4, -1 - joints // 4, joints // 2]]
    with np.errstate(over='ignore'):
        reach = np.abs(ranked[..., :4] - ranked[..., 4:]).max(0)
        extreme, quartile = np.maximum(reach[..., ::2], reach[..., 1::2]).T
        return bool((extreme <= GAP * quartile).all())
