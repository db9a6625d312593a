"""Cut a long recording into labelled and unknown spans.

A model knows whole, trimmed actions: a window that holds half of one, or the ends of two, looks
unfamiliar to it. So windows of several lengths are tried, and the recording is tiled with those
that are most familiar, frame for frame. Each tile gets its own window's answer.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np

from mmossar.poses.clip import Clip
from mmossar.poses.outliers import drop_outliers
from mmossar.poses.people import shows_body
from mmossar.runtime.inputs import joined
from mmossar.runtime.predictions import Prediction, Span
from mmossar.runtime.stream import Predict

STEPS = 8  # Cuts fall on a grid, with this many steps to a typical clip.
LENGTHS = (4, 5, 6, 7, 8, 10, 12, 14)  # of windows, in steps
LOOK_AHEAD = 3 * max(LENGTHS)  # steps seen past a tile before it is final
UNKNOWN_WEIGHT = 0.01  # Small, or known tiles would spread just to shorten a very unfamiliar one.
ABSENCE = 2  # steps with no body that end an action; fewer are missed detections


def timeline(
    predict: Predict, frames: Iterable[np.ndarray], window: int, threshold: float, name: str
) -> Iterator[Span]:
    """Yield spans that cover the frames [M, V, C] in order. ``window`` is a typical clip's T."""
    return _merged(_tiles(predict, frames, max(1, round(window / STEPS)), threshold, name))


def _tiles(
    predict: Predict, frames: Iterable[np.ndarray], step: int, threshold: float, name: str
) -> Iterator[Span]:
    start = 0
    for occupied, marked in itertools.groupby(_marked(frames, ABSENCE * step), itemgetter(0)):
        stretch = map(itemgetter(1), marked)
        tiles = _tile(predict, stretch, step, threshold) if occupied else _vacancy(predict, stretch)
        for size, answer in tiles:
            yield Span.of(answer, name, start, start + size)
            start += size


def _marked(frames: Iterable[np.ndarray], absence: int) -> Iterator[tuple[bool, np.ndarray]]:
    """Mark each frame as occupied, unless it is in a run of ``absence`` or more with no body."""
    for seen, run in itertools.groupby(frames, lambda frame: shows_body(frame).any()):
        first = list(itertools.islice(run, absence))
        occupied = bool(seen) or len(first) < absence
        yield from ((occupied, frame) for frame in itertools.chain(first, run))


def _vacancy(predict: Predict, frames: Iterator[np.ndarray]) -> Iterator[tuple[int, Prediction]]:
    (answer,) = predict([joined([next(frames)])])
    yield 1 + sum(1 for _ in frames), answer


def _tile(
    predict: Predict, frames: Iterator[np.ndarray], step: int, threshold: float
) -> Iterator[tuple[int, Prediction]]:
    """Yield each tile's frame count and answer, holding twice ``LOOK_AHEAD`` steps at most."""
    held: list[np.ndarray] = []
    answers: dict[tuple[int, int], Prediction] = {}
    while True:
        held += itertools.islice(frames, 2 * LOOK_AHEAD * step - len(held))
        ended = len(held) < 2 * LOOK_AHEAD * step
        poses, windows = drop_outliers(joined(held)), _windows(len(held), step)
        fresh = [window for window in windows if window not in answers]
        answers.update(zip(fresh, predict([_window(poses[:, a:b]) for a, b in fresh])))
        margins = {window: answers[window].score - threshold for window in windows}
        tiles = best_tiling({w: max(m, UNKNOWN_WEIGHT * m) for w, m in margins.items()})
        final = [tile for tile in tiles if ended or tile[1] <= LOOK_AHEAD * step]
        yield from ((stop - start, answers[start, stop]) for start, stop in final)
        if ended:
            return
        done = final[-1][1]
        del held[:done]
        answers = {(a - done, b - done): each for (a, b), each in answers.items() if a >= done}


def _window(poses: np.ndarray) -> Clip | np.ndarray:
    """Spare ``predict`` the cleaning that is done. Float64 poses have yet to be moved."""
    return Clip('', poses) if poses.dtype == np.float32 else poses


def _windows(frames: int, step: int) -> list[tuple[int, int]]:
    cuts = [*range(0, frames, step), frames]
    pairs = [pair for length in LENGTHS for pair in zip(cuts, cuts[length:])]
    return pairs or [(0, frames)]


def best_tiling(scores: dict[tuple[int, int], float]) -> list[tuple[int, int]]:
    """Cover the frames with windows (start, stop), end to end, for the best score per frame.

    Example:
        >>> best_tiling({(0, 2): 1.0, (2, 6): 0.8, (0, 3): 1.1, (3, 6): 0.5})
        [(0, 2), (2, 6)]
    """
    best: dict[int, tuple[float, list[tuple[int, int]]]] = {0: (0.0, [])}
    for (start, stop), score in sorted(scores.items()):
        if start in best:
            total = best[start][0] + (stop - start) * score
            if stop not in best or total > best[stop][0]:
                best[stop] = total, [*best[start][1], (start, stop)]
    return best[max(best)][1]


def _merged(tiles: Iterator[Span]) -> Iterator[Span]:
    """Join neighbours with one label. The most familiar gives the score and the nearest class."""
    for _, run in itertools.groupby(tiles, lambda tile: (tile.label, tile.reason)):
        yield functools.reduce(_join, run)


def _join(first: Span, second: Span) -> Span:
    best = max(first, second, key=lambda span: span.score)
    dropped = max(first.dropped, second.dropped)
    return replace(best, start=first.start, stop=second.stop, dropped=dropped)
