"""What the distances between poses say of a table's rows. A distance of 1 is a body's radius."""

import numpy as np

from mmossar.formats.tables.columns import changes
from mmossar.formats.tables.poses import Poses, sampled

APART = 0.1  # two people are further apart
STILL = 0.01  # a tracker's jitter
JUMP, JOLT = 2, 1.25  # a cut's distance over that of the steps around it: plainly, and perhaps
MIN_STEPS = 8  # from fewer, unrelated poses cannot be told from motion
SHORT = 24  # rows, in fewer of which a slow camera's clip may look unrelated
STRIDE = 0.2  # the step that so few photos are apart at least
CHANCE = 0.62  # how often unrelated neighbours may be nearer than other rows
LEAP, LEAP_CHANCE = 0.5, 0.8  # the same, for rows that are far apart


def seen_together(poses: Poses, rows: np.ndarray, codes: np.ndarray) -> bool:
    """Whether neighbouring rows of one code are people in one frame, and not frames of one person.

    They are if they lie further apart than the first rows of neighbouring runs do.
    """
    starts = changes(codes)
    tied, firsts = np.flatnonzero(~starts), rows[starts]
    apart = poses.typical(rows[tied - 1], rows[tied])
    return apart > APART and not apart < 2 * poses.typical(firsts[:-1], firsts[1:], 0.25)


def follows_people(poses: Poses, rows: np.ndarray, codes: np.ndarray) -> bool:
    """Whether rows of one code go on from each other, while their neighbours are other people."""
    other = np.flatnonzero(changes(codes))[1:]
    order = np.argsort(codes, kind='stable')
    same = np.flatnonzero(~changes(codes[order]))
    apart = poses.typical(rows[other - 1], rows[other])
    onward = poses.typical(rows[order[same - 1]], rows[order[same]], 0.8)
    return apart > APART and apart > 2 * onward and not unrelated(poses, rows[order], codes[order])


def jumps(
    poses: Poses, rows: np.ndarray, runs: np.ndarray, cuts: np.ndarray, factor: float = JUMP
) -> float:
    """The fraction of ``cuts`` into ``rows`` at which the pose jumps, within one of ``runs``."""
    cuts = cuts[sampled(len(cuts))]
    after = np.clip(cuts[:, None] + np.arange(-2, 3), 1, len(rows) - 1)
    steps = poses.distances(rows[after.ravel() - 1], rows[after.ravel()]).reshape(after.shape)
    around = (runs[after] == runs[after - 1]) & (after != cuts[:, None]) & np.isfinite(steps)
    return float((steps[:, 2] > factor * steps.max(1, where=around, initial=0)).mean())


def unrelated(poses: Poses, rows: np.ndarray, runs: np.ndarray, likely: bool = False) -> bool:
    """Whether a row is no nearer to the next one than to the others of its run, as photos are.

    Where the runs are too short to tell, rows that lie apart are unrelated if that is ``likely``.
    """
    numbers = np.cumsum(changes(runs)) - 1
    lengths = np.bincount(numbers)
    firsts = (np.cumsum(lengths) - lengths)[numbers]
    lengths = lengths[numbers]
    own = np.flatnonzero((lengths > 3) & (np.arange(len(rows)) < firsts + lengths - 1))
    own = own[sampled(len(own))]
    if likely and len(rows) < MIN_STEPS * changes(runs).sum():
        later = np.flatnonzero(~changes(runs))
        if poses.typical(rows[later - 1], rows[later]) > STRIDE:
            return True
    if len(own) < MIN_STEPS:
        return False
    offsets = 2 + (np.linspace(0.1, 0.9, 5)[:, None] * (lengths[own] - 3)).astype(int)
    others = firsts[own] + (own - firsts[own] + offsets) % lengths[own]
    found = poses.distances(np.tile(rows[own], 6), rows[np.append(own + 1, others)]).reshape(6, -1)
    steps, far = found[0, np.isfinite(found).all(0)], found[1:, np.isfinite(found).all(0)]
    if len(steps) < MIN_STEPS or (step := np.median(steps)) < (
        STRIDE if len(steps) < SHORT else STILL
    ):
        return False
    return bool((steps < far).mean() < (LEAP_CHANCE if step > LEAP else CHANCE))


def take_turns(poses: Poses, rows: np.ndarray) -> bool:
    """Whether every second or third row goes on from one, as where people's rows alternate."""
    step = poses.typical(rows[:-1], rows[1:])
    onward = (poses.typical(rows[:-lag], rows[lag:]) for lag in (2, 3))
    return step > APART and any(3 * each < step for each in onward)
