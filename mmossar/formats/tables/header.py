"""The header of a CSV table: one row of titles, several as DeepLabCut writes, or none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mmossar.formats.table import PREAMBLE, Row, cell, number
from mmossar.formats.tables.titles import Title, as_title, axis_of, titled_coordinates
from mmossar.formats.tables.untitled import MAX_BEFORE, is_pose, numbered_titles

MAX_LEVELS = 3  # rows above that of the axes


class Header(NamedTuple):
    """The titles, the rows that they are written in, and the index of the first row of data."""

    titles: list[Title]
    rows: list[list[str]]
    stop: int


def find_header(rows: Sequence[Row]) -> Header | None:
    """The header among a table's first rows. It is empty where rows of numbers have none."""
    first_pose = None
    for at, row in enumerate(rows[:PREAMBLE]):
        if is_pose(row.cells):
            first_pose = at if first_pose is None and not row.is_comment else first_pose
            continue
        cells = [row.cells[0].removeprefix('# '), *row.cells[1:]]  # NumPy writes a comment.
        titles = [as_title(text) for text in cells]
        if header := _of_levels(rows, at):
            return header
        if titled_coordinates(tuple(titles), None):
            return Header(titles, [row.cells], at + 1)
    if first_pose is None:
        return None
    width = len(rows[first_pose].cells)
    start = first_pose
    while start and len(cells := rows[start - 1].cells) == width and not any(cells[MAX_BEFORE:]):
        start -= 1  # Nobody is seen in the first frames.
    for at in (first_pose, start - 1)[: 1 + bool(start)]:
        cells = [rows[at].cells[0].removeprefix('# '), *rows[at].cells[1:]]
        above = at < first_pose and len(cells) == width
        counted = 2 * len(numbered_titles(cells)) > len(cells)
        if counted or (above and 2 * sum(number(text) is None for text in cells) > len(cells)):
            return Header([(text,) for text in cells], [rows[at].cells], at + 1)
    numbered = (at for at in range(start, first_pose) if rows[at].cells[0].isdecimal())
    return Header([], [], next(numbered, first_pose))


def _of_levels(rows: Sequence[Row], at: int) -> Header | None:
    """The header, if row ``at`` has bare axes, and rows above or below it have the joints."""
    cells = rows[at].cells
    if sum(text[:1] in ('x', 'X') and axis_of(text) == 0 for text in cells) < 2:
        return None
    axes = [axis_of(text) for text in cells]
    xs, ys = ([column for column, own in enumerate(axes) if own == axis] for axis in (0, 1))

    def names(row: Row) -> list[str]:
        return [cell(row, column) for column in xs]

    start = stop = at
    if at and all(names(rows[at - 1])):
        start -= 1
        while max(at - MAX_LEVELS, 0) < start and sum(map(bool, names(rows[start - 1]))) > 1:
            start -= 1
    elif at + 1 < len(rows) and len({*names(rows[at + 1])}) == len(xs):
        stop += names(rows[at + 1]) == [cell(rows[at + 1], column) for column in ys]
    if start == stop:
        return None
    levels = [_unmerged(row, axes) for row in rows[start : stop + 1]]
    titles = [
        title if axis is not None else _plain(title) for title, axis in zip(zip(*levels), axes)
    ]
    after = rows[stop + 1].cells if stop + 1 < len(rows) else []
    if any(after) and not re.search(r'\d', ''.join(after)) and not any(names(rows[stop + 1])):
        titles = [(name,) if name else t for t, name in zip(titles, after + [''] * len(titles))]
        stop += 1  # pandas gives the index's names a row of their own.
    elif titles[0] == ('coords',):
        titles[0] = ('frame' if after and after[0].isdecimal() else '',)
    return Header(titles, [row.cells for row in rows[start : stop + 1]], stop + 1)


def _unmerged(row: Row, axes: list[int | None]) -> list[str]:
    """A header row in which each coordinate has the name of the merged cell that it lies under."""
    cells: list[str] = []
    for column, axis in enumerate(axes):
        text = re.sub(r'^Unnamed: .*', '', cell(row, column))
        cells.append(text or (cells[-1] if column and axis is not None else ''))
    return cells


def _plain(title: Title) -> Title:
    return (next(filter(None, reversed(title)), ''),)
