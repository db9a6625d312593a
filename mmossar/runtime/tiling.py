"""Segments from the clip model alone, for a model that has no segmenter.

A model knows whole, trimmed actions: a window that holds half of one, or the ends of two, looks
unfamiliar to it. So windows of several lengths are tried, and the track is tiled with those that
are most familiar, frame for frame.
"""

from collections.abc import Callable

import numpy as np

from mmossar.runtime.predictions import Prediction
from mmossar.runtime.segments import Segment, moves

STEPS = 8  # Cuts fall on a grid, with this many steps to a typical clip.
LENGTHS = (4, 5, 6, 7, 8, 10, 12, 14)  # of windows, in steps
LOOK_AHEAD = max(LENGTHS)  # steps seen past a tile before it is final
UNKNOWN_WEIGHT = 0.01  # Small, or known tiles would spread just to shorten a very unfamiliar one.

Window = tuple[int, int]
Predict = Callable[[list[np.ndarray]], list[Prediction]]


class Tiler:
    """A ``Cutter`` that scores about one window a frame. ``window`` is a typical clip's frames."""

    def __init__(self, judge: Predict, window: float, threshold: float) -> None:
        self._judge, self._threshold = judge, threshold
        self._step = max(1, round(window / STEPS))
        self._margins: dict[Window, float] = {}
        self._cuts = [0]

    @property
    def needed(self) -> int:
        return self._cuts[0]

    def advance(self, poses: np.ndarray, offset: int, ended: bool) -> list[Segment]:
        end, tiles = offset + poses.shape[1], list[tuple[Window, float]]()
        while (last := self._cuts[-1]) + (1 if ended else self._step) <= end:
            now = min(last + self._step, end)
            starts = [self._cuts[-n] for n in LENGTHS if n <= len(self._cuts)]
            answers = self._judge([poses[:, start - offset : now - offset] for start in starts])
            for start, answer in zip(starts, answers):
                margin = answer.score - self._threshold
                self._margins[start, now] = max(margin, UNKNOWN_WEIGHT * margin)
            self._cuts.append(now)
            best = best_tiling(self._margins, self.needed)
            tiles += self._settle([t for t in best if t[1] <= now - LOOK_AHEAD * self._step])
        if ended and self.needed < end:
            tiles += self._settle(best_tiling(self._margins, self.needed) or [(self.needed, end)])
        return [
            Segment(a, b, open=margin < 0 or not _is_whole(poses[:, a - offset : b - offset]))
            for (a, b), margin in tiles
        ]

    def _settle(self, tiles: list[Window]) -> list[tuple[Window, float]]:
        settled = [(tile, self._margins.get(tile, 0)) for tile in tiles]
        if tiles:
            self._cuts = [cut for cut in self._cuts if cut >= tiles[-1][1]]
            self._margins = {w: each for w, each in self._margins.items() if w[0] >= self.needed}
        return settled


def _is_whole(poses: np.ndarray) -> bool:
    """Whether a motion ends where it began, so that the next tile would be a repetition."""
    return moves(poses) and not moves(poses[:, [0, 0, -1, -1]])


def best_tiling(scores: dict[Window, float], first: int = 0) -> list[Window]:
    """Cover the frames from ``first`` with windows, end to end, for the best score per frame.

    Example:
        >>> best_tiling({(0, 2): 1.0, (2, 6): 0.8, (0, 3): 1.1, (3, 6): 0.5})
        [(0, 2), (2, 6)]
    """
    best: dict[int, tuple[float, list[Window]]] = {first: (0.0, [])}
    for (start, stop), score in sorted(scores.items()):
        if start in best:
            total = best[start][0] + (stop - start) * score
            if stop not in best or total > best[stop][0]:
                best[stop] = total, [*best[start][1], (start, stop)]
    return best[max(best)][1]
