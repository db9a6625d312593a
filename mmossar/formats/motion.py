"""Whether a list of poses is one person in motion, several people, or unrelated photos.

The rules are those for a table's rows.
"""

import io
from collections.abc import Sequence

import numpy as np

from mmossar.formats.tables import motion
from mmossar.formats.tables.poses import Poses

FEWEST = 4  # poses that can be told to be unrelated


def unrelated(poses: Sequence[np.ndarray | None]) -> bool:
    """Whether neighbours among poses [V, C] differ as much as any two, as photos do."""
    table, rows = _as_table(poses)
    if len(rows) > motion.MIN_STEPS:
        # A take of somebody who keeps still has no order either.
        moves = table.typical(rows[:-1], rows[1:]) > motion.APART
        return moves and motion.unrelated(table, rows, np.zeros(len(rows)))
    return len(rows) >= FEWEST and not in_motion(poses)


def in_motion(poses: Sequence[np.ndarray | None]) -> bool:
    """Whether poses [V, C] lie where the last or the last but one did, as in a video's frames."""
    table, rows = _as_table(poses)
    return any(table.typical(rows[:-lag], rows[lag:]) < motion.LEAP for lag in (1, 2))


def jumps(poses: Sequence[np.ndarray]) -> bool:
    """Whether the second half of some poses [V, C] does not go on from the first."""
    table, rows = _as_table(poses)
    cut = np.array([len(rows) // 2])
    return len(rows) == len(poses) and motion.jumps(table, rows, np.zeros(len(rows)), cut) > 0


def _as_table(poses: Sequence[np.ndarray | None]) -> tuple[Poses, np.ndarray]:
    points = [pose[:, :2].ravel() for pose in poses if pose is not None and pose.size]
    points = [each for each in points if each.shape == points[0].shape] or [np.zeros(2)]
    table = Poses(io.BytesIO(), np.arange(len(points[0])).reshape(1, -1, 2))
    table.add(np.array(points))
    return table, np.arange(len(points))
