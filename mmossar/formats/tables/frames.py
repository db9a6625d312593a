"""From a column that counts or tells the time to takes, frame numbers and a frame rate."""

import itertools
from typing import NamedTuple

import numpy as np

from mmossar.formats.table import MAX_TITLE
from mmossar.formats.tables.columns import Column, changes, combined
from mmossar.poses.clip import MAX_FRAMES
from mmossar.skeleton.names import spaced

MAX_STEP = 100  # between frame numbers; a column with larger steps only gives their order
MAX_UNTITLED_STEP = 10  # the same, if no title calls them frames
GAP = 2.5  # steps in time, beyond which frames are missing
UNITS = dict(s=1, sec=1, seconds=1, ms=1e3, msec=1e3, millis=1e3, milliseconds=1e3, us=1e6, ns=1e9)
RATES = {1: (1.1, 1000), 1e3: (1.1, 125), 1e6: (4, 250), 1e7: (4, 250), 1e9: (1.1, 250)}


def usual_step(values: np.ndarray) -> float:
    """The median rise from one value to the next, or 1 if there is none."""
    steps = np.diff(values)
    steps = np.sort(steps[steps > 0])
    return float(steps[(len(steps) - 1) // 2]) if len(steps) else 1.0


def is_shuffled(values: np.ndarray, keys: np.ndarray) -> bool:
    """Whether the values fall about as often as they rise, among the rows of one key."""
    order = np.argsort(keys, kind='stable')
    values = values[order]
    steps = np.where(changes(keys[order])[1:], 0, np.diff(values))
    lows = values[1:][steps < 0]
    short_takes = len(lows) > 1 and (lows == lows[0]).all()
    return bool(len(lows) > 0.55 * np.count_nonzero(steps > 0) and not short_takes)


def restarts(
    values: np.ndarray, starts: np.ndarray, tracks: np.ndarray, digests: np.ndarray
) -> np.ndarray:
    """Where a take begins in addition to ``starts``, because its frames are counted again.

    A fall to frames that the take lacks, as in names sorted as text, begins none. Nor does a
    fall to rows that it has already, unless the whole take comes again.
    """
    falls = np.append(False, values[1:] < values[:-1]) & ~starts
    found = np.zeros(len(values), bool)
    if not falls.any():
        return found
    step = usual_step(values)
    ticks = (
        values if (values == values.round()).all() and step < MAX_UNTITLED_STEP else values / step
    )
    keys = combined(len(values), ticks.round(), tracks)
    seen: dict[int, float] = {}
    low = np.inf
    for start, stop in itertools.pairwise([*np.flatnonzero(starts | falls), len(values)]):
        block = dict(zip(keys[start:stop].tolist(), digests[start:stop].tolist()))
        if not starts[start]:
            shared = [key for key in block if key in seen]
            others = sum(seen[key] != block[key] for key in shared)
            anew = len(shared) > 1 and values[start] <= low
            earlier = values[stop - 1] < low - GAP * step and len(block) > 1
            found[start] = anew or earlier or others >= min(2, len(block), len(seen))
        if starts[start] or found[start]:
            seen, low = {}, np.inf
        seen |= block
        low = min(low, values[start])
    return found


def seconds(column: Column, rows: np.ndarray) -> np.ndarray | None:
    """A column of times in seconds, if its title or its steps along ``rows`` tell the unit."""
    values = column.values
    if values is None or column.is_clock:
        return values
    if not column.is_numeric:
        return None
    title = ''.join(c if c.isalpha() else ' ' for c in spaced(column.title[:MAX_TITLE])).split()
    if title and title[-1] in UNITS:
        return values / UNITS[title[-1]]
    step = usual_step(values[rows])
    units = (unit for unit, (least, most) in RATES.items() if least <= unit / step <= most)
    return next((values / unit for unit in units), None)


class Count(NamedTuple):
    """How the sorted values of a take become frame numbers.

    Attributes:
        step: The values' usual rise.
        exact: Whether they are frame numbers already.
        from_zero: Whether the first value is frame 0, as that of an index is.
    """

    step: float
    exact: bool
    from_zero: bool

    @classmethod
    def of(cls, column: Column | None, values: np.ndarray) -> 'Count':
        step, role = usual_step(values), column and column.role
        if not column or (role is None and usual_step(np.unique(values)) < step):
            return cls(np.inf, False, True)  # An index also counts the rows of other takes.
        whole = role != 'time' and (values == values.round()).all()
        most = MAX_STEP if role == 'frame' else MAX_UNTITLED_STEP
        return cls(step, bool(whole and step <= most), role != 'frame')

    def frames(self, values: np.ndarray) -> np.ndarray:
        steps = np.diff(values, prepend=values[0])
        if self.exact:
            shift = self.from_zero or not 0 <= values[0] < MAX_FRAMES
            frames = values - values[0] * shift
        else:
            frames = np.cumsum(
                np.where(steps > GAP * self.step, np.round(steps / self.step), steps > 0)
            )
        if frames[-1] > max(2 * MAX_FRAMES, MAX_STEP * len(values)):  # They are ids of some kind.
            frames = np.cumsum(steps > 0)
        return frames.astype(np.int64)
