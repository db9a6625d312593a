"""Which columns hold coordinates, where no title says so."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np

from mmossar.formats.table import Row, decimal_mark, number, numbers
from mmossar.formats.tables.columns import counts
from mmossar.formats.tables.titles import Coordinates
from mmossar.poses.arrays import by_axis, from_array, unflatten
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.text import natural_order

MIN_COLUMNS = 6
MAX_BEFORE, MAX_AFTER = 4, 2  # numbers in a row that are no coordinates
MAX_CLASS = 100  # a larger whole number is more likely a pixel's


def is_pose(cells: Sequence[str]) -> bool:
    found = (text for text in cells[:40] if text and number(text) is not None)
    return len(list(itertools.islice(found, MIN_COLUMNS))) == MIN_COLUMNS


def numbered_titles(titles: Sequence[str]) -> list[int]:
    """The longest run of titles such as ``0, 1, 2`` or ``f0, f1, f2``, if it could hold a pose.

    Its indices are in the order of the numbers, also where the titles were sorted as text.
    """

    def run(rank: int) -> object:
        found = re.fullmatch(r'(\D*)(\d{1,5})', titles[order[rank]])
        return (found[1], int(found[2]) - rank) if found else rank

    order = sorted(range(len(titles)), key=lambda at: natural_order(titles[at]))
    runs = ([order[rank] for rank in own] for _, own in itertools.groupby(range(len(order)), run))
    longest = max(runs, key=len, default=[])
    return longest if MIN_COLUMNS <= len(longest) == max(longest) + 1 - min(longest) else []


def untitled_coordinates(
    titles: Sequence[str], sample: Sequence[Row], others: Collection[int], expected: Layout | None
) -> Coordinates:
    """Find a run of numbers that is as long as a layout's pose, outside the columns ``others``."""
    free = [at for at in numbered_titles(titles) or range(len(titles)) if at not in others]
    for end in (0, -1):
        while free and 2 * sum(number(row.cells[free[end]]) is None for row in sample) > len(
            sample
        ):
            free.pop(end)
    mark = decimal_mark(row.cells[at] for row in sample[:8] for at in free)
    values = numbers(sample, free, mark)
    kept = _trimmed(values, free, expected)
    values, indices = values[:, kept], np.array(free[kept])
    poses = unflatten(values, expected)
    joints, width = poses.shape[1:]
    notes: tuple[str, ...] = ()
    if joints * width > len(indices):  # Holistic's parts have different widths.
        traced = unflatten(np.vstack([values, indices + 1]), expected)[-1]
        columns = np.nan_to_num(traced).astype(int) - 1
    elif (other := by_axis(values, poses)) is not None:
        poses, columns = other, indices.reshape(width, joints).T
        notes = ('A row holds the x of every joint, and then the y.',)
    else:
        columns = indices.reshape(joints, width)
    if from_array('poses', poses, None, expected).confidences is None:
        columns = np.pad(columns, [(0, 0), (0, 1)], constant_values=-1)
    return Coordinates(columns[None], notes=notes)


def _trimmed(values: np.ndarray, columns: list[int], expected: Layout | None) -> slice:
    """Leave out numbers before and after the pose: a frame, a time, a class."""
    width = len(columns)
    ends = {*range(min(MAX_BEFORE, width)), *range(max(width - MAX_AFTER, 0), width)}
    scores = np.zeros(width)
    for at in ends:
        scores[at] = _unlike_a_coordinate(values[:, at])
    if width and np.isnan(values[:, -1]).all():  # A delimiter ends each row.
        scores[-1] = 0.125
    options = {}
    for before, after in itertools.product(range(MAX_BEFORE + 1), range(MAX_AFTER + 1)):
        score = scores[:before].sum() + scores[width - after :].sum()
        if np.isfinite(score) and _fits(width - before - after, expected):
            options[before, width - after] = score
    best = [bounds for bounds, score in options.items() if score == max(options.values())]
    if len(best) > 1:
        first, last = columns[best[0][0]] + 1, columns[best[1][1] - 1] + 1
        raise InputError(
            f'it has no titles, and either column {first} or column {last} is no coordinate. '
            f'Say which, as in --columns label={first} or --columns label={last}.'
        )
    return slice(*best[0]) if best else slice(None)


def _unlike_a_coordinate(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    if len(values) > 2 and counts(values) and len(np.unique(values)) > len(values) / 3:
        return 2
    if (values != values.round()).any():
        return -np.inf
    if len(values) and not 0 <= values.min() <= values.max() < MAX_CLASS:
        return -1
    return 1 if len(np.unique(values)) > 1 else -0.25


def _fits(width: int, expected: Layout | None) -> bool:
    try:
        return width > 0 and unflatten(np.zeros((0, width)), expected) is not None
    except InputError:
        return False
