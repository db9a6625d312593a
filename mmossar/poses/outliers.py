"""Joints that hold a number but no position: sentinel values and wild outliers."""

import numpy as np

SENTINELS = (-1, -99, -999, -9999, -99999, -1000, 999, 1000, 9999)
SMALL, LARGE = 999, 9999  # a whole number from 0 to SMALL is no sentinel, and one over LARGE is
GAP = 6  # an outlier's distance from the body's centre, over that of every joint nearer to it
MIN_INLIERS = 4
MIN_INLIER_FRACTION = 0.75


def drop_outliers(poses: np.ndarray) -> np.ndarray:
    """Zero the sentinels and outliers of poses [..., V, C], in which a missing joint is zero.

    The joints that are no sentinels are ranked by their largest coordinate's distance from the
    pose's median. Those beyond a ``GAP``-fold jump in that distance are outliers, if the others
    are at least four and three quarters of all.

    Example:
        >>> pose = np.array([[1.0, 2], [2, 1], [3, 3], [2, 4], [-1, -1], [2, 500]])
        >>> drop_outliers(pose).any(-1)
        array([ True,  True,  True,  True, False, False])
    """
    # With the coordinates first, each step is one pass over whole rows of joints.
    values = np.ascontiguousarray(poses.transpose(-1, *range(poses.ndim - 1)))
    if _plainly_sound(values):
        return poses
    wrong = _sentinels(values)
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


def _sentinels(values: np.ndarray) -> np.ndarray:
    """Which joints of poses [C, ..., V] hold a number that stands for no position.

    That is one whole number as x, y and any z but zero, if it is a usual sentinel or the other
    joints have fractions. One coordinate will do, on an axis that has no other negative value.
    """
    x, rounded = values[0], values.round()
    level = (x == values[1]) & ((x < 0) | (x >= SMALL))
    if not (level.any() or (values == np.minimum(rounded, -1)).any()):
        return level
    whole = (values == rounded).all(0)
    level &= whole & ((values == x) | (values == 0)).all(0)
    listed = np.zeros(values.shape, bool)
    for sentinel in SENTINELS:
        listed |= values == sentinel
    pixels = (whole & ~level & values.any(0)).any(-1, keepdims=True)
    negative = values < 0
    lone = negative & ~(negative & ~listed).any(-1, keepdims=True)
    return level & (listed[0] | (np.abs(x) > LARGE) | ~pixels) | lone.any(0)


def _plainly_sound(values: np.ndarray) -> bool:
    """A quick test that passes most whole poses [C, ..., V], and none with a joint to drop."""
    if not values.all() or (values[0] == values[1]).any():
        return False
    joints = values.shape[-1]
    ranked = np.sort(values)[..., [0, -1, joints // 4, -1 - joints // 4, joints // 2]]
    if (ranked[..., :1] == SENTINELS).any():
        return False
    with np.errstate(over='ignore'):
        reach = np.abs(ranked[..., :4] - ranked[..., 4:]).max(0)
        extreme, quartile = np.maximum(reach[..., ::2], reach[..., 1::2]).T
        return bool((extreme <= GAP * quartile).all())
