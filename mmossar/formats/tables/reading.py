"""From a table, whatever file holds it, to recordings."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from mmossar.formats.annotations.bounds import bound_of
from mmossar.formats.reader import PoseReader, progress
from mmossar.formats.safe.bounded import check_items
from mmossar.formats.sources import File
from mmossar.formats.table import ROW, Row
from mmossar.formats.tables import long
from mmossar.formats.tables.columns import (
    HEADER,
    Column,
    Packed,
    changes,
    counts,
    find_stated,
    hint,
    is_even,
    packed,
)
from mmossar.formats.tables.poses import Poses
from mmossar.formats.tables.takes import Take, Takes
from mmossar.formats.tables.titles import Coordinates, Title, titled_coordinates
from mmossar.formats.tables.untitled import is_pose, numbered_titles, untitled_coordinates
from mmossar.poses.landmarks import BODY, HAND, as_expected, is_mediapipe, name_joints
from mmossar.poses.recording import PIECE, Recording
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded, listed

ROW_ROLES = {'clip=row': 'clip', 'frame=row': 'frame'}
BY_ORDER = 'No title names an x and a y, so the coordinates are taken in their order.'
MANY = 100  # takes, from which progress is shown
NARROW = 34  # columns; fewer than a flat body's coordinates

Batch = tuple[np.ndarray, list[Sequence[str]]]


class Table(Protocol):
    """A file's header and rows. ``repeats`` has the rows so far that follow the header again."""

    titles: list[Title]
    repeats: list[int]

    def sample(self) -> list[Row]:
        """The first rows, with a cell for each title."""

    def batches(self, numeric: Sequence[int], others: Sequence[int]) -> Iterator[Batch]:
        """Yield the values [rows, numeric] of some columns, and the cells of each of the others."""


class TableReader(PoseReader):
    """A format of tables. A subclass writes ``table``."""

    max_bytes = 2**33

    def table(self, file: File, whole: bool) -> Table | None:
        """The file's table, if it may hold poses. Unless ``whole``, its start will do."""
        raise NotImplementedError

    def takes(self, file: File) -> bool:
        if not (table := super().takes(file) and self.table(file, whole=False)):
            return False
        if not (found := titled_coordinates(tuple(table.titles), self.layout)):
            return not _lists_actions(table) and any(is_pose(row.cells) for row in table.sample())
        titles = [' '.join(title) for title in table.titles]
        named = 'joint' in self.columns
        return not found.is_long or named or long.may_name_joints(titles, table.sample())

    def read(self, file: File) -> Iterator[Recording]:
        if not (table := self.table(file, whole=True)):
            raise ValueError('it has no coordinates')
        titles = [' '.join(filter(None, title)) for title in table.titles]
        stated, lacking = find_stated(titles, self.columns)
        row_roles = [ROW_ROLES[name] for name in lacking if name in ROW_ROLES]
        warnings = self._lacking([name for name in lacking if name not in ROW_ROLES], titles)
        free = tuple(() if at in stated else title for at, title in enumerate(table.titles))
        found = titled_coordinates(free, self.layout)
        bare = not found and len(numbered_titles(titles)) + titles.count('') == len(titles)
        if not found:
            hinted = [at for at, title in enumerate(titles) if hint(title)[0]]
            found = untitled_coordinates(titles, table.sample(), {*stated, *hinted}, self.layout)
            warnings += (BY_ORDER,) * (any(titles) and not numbered_titles(titles))
        numeric = np.unique(found.columns[found.columns >= 0]).tolist()
        skipped = {*numeric, *found.unused, *(at for at in stated if stated[at] == 'ignore')}
        others = {at: '' if bare else title for at, title in enumerate(titles) if at not in skipped}
        indices = np.where(found.columns < 0, -1, np.searchsorted(numeric, found.columns))
        with Poses.opened(indices) as poses:
            columns, unused = _load(table, numeric, others, stated, poses)
            if _drop_depth(poses):
                free = tuple(() if at in found.columns[..., 2] else t for at, t in enumerate(free))
                found = found._replace(
                    layout=(titled_coordinates(free, self.layout) or found).layout
                )
            layout, whole, naming = found.layout, columns, list[Column]()
            if found.is_long and len(poses.digests):
                columns, layout, naming = long.pivot(columns, poses, self.layout)
            elif table.repeats:
                parts = np.searchsorted(table.repeats, np.arange(len(poses.digests)), 'right')
                texts = np.arange(len(table.repeats) + 1).astype('S')
                columns = [*columns, Column(HEADER, HEADER, texts, parts, HEADER)]
            given = columns, poses, ['clip', 'frame'] if found.in_time else row_roles, bare
            labelled = self.whole and any(c.varies and (bare or c.role == 'label') for c in columns)
            takes = (Takes.untrimmed(*given) if labelled else None) or Takes(*given)
            takes.roles['joints'] = naming
            used = {column.name for own in takes.roles.values() for column in own}
            unused += [str(c) for c in whole if c.name not in used and not c.blank.all()]
            notes = (*found.notes, *takes.notes)
            notes += (f'Unused columns: {listed(unused, 8)}.',) * bool(unused)
            if names := [titles[at] for at in found.unused]:
                warnings += (f'Unused coordinate columns ({len(names):,}): {listed(names, 12)}.',)
            facts = dict(layout=layout, notes=notes, warnings=warnings + takes.warnings)
            yield from self._recordings(file.title, takes, poses, found, facts)

    def _lacking(self, names: list[str], titles: list[str]) -> tuple[str, ...]:
        if names and self.alone:
            raise InputError(
                f'it has no column for --columns {names[0]}. Give a title, or a number from 1 to '
                f'{len(titles)}. Its titles are: {listed(filter(None, titles), 8) or "none"}.'
            )
        return tuple(f'A table has no column for --columns {name}.' for name in names)

    def _recordings(
        self, name: str, takes: Takes, poses: Poses, found: Coordinates, facts: dict[str, Any]
    ) -> Iterator[Recording]:
        count = len(takes)
        if not count:
            empty = np.zeros((0, 0, poses.joints, poses.indices.shape[-1] - 1))
            yield Recording(name, empty, **facts)
        reported = poses.positive[poses.indices[..., -1]].any()
        for number, take in enumerate(progress(takes, count) if count > MANY else takes):
            own = f'{name}[{number}]' if count > 1 else name
            bounds = np.flatnonzero(changes(take.frames))[::PIECE]
            for start, stop in itertools.pairwise([*bounds, len(take.rows)]):
                piece = _piece(own, take, slice(start, stop), poses, found, facts)
                piece.confidences = piece.confidences if reported else None
                yield _in_parts(piece, self.layout)


def _lists_actions(table: Table) -> bool:
    """Whether a narrow table's numbers are those of intervals, or of BORIS's events."""
    titles = [folded(' '.join(title)) for title in table.titles if len(table.titles) < NARROW]
    return {'start', 'stop'} <= {*map(bound_of, titles)} or 'observation id' in titles


def _load(
    table: Table, numeric: list[int], others: dict[int, str], stated: dict[int, str], poses: Poses
) -> tuple[list[Column], list[str]]:
    """Read the numbers into ``poses``. Return the other columns, and the names of measurements."""
    cells: dict[int, list[Packed]] = {at: [packed([])] for at in others}
    digests, rows, measured = [np.zeros(0)], 0, []
    for values, texts in table.batches(numeric, list(others)):
        digests.append(poses.add(values))
        for at, own in zip(others, texts):
            if at in cells:
                cells[at].append(packed(own))
        for at in [at for at in cells if not rows and at not in stated]:
            if _is_measured(column := Column.of(at, others[at], cells[at], None)):
                measured.append(str(column))
                del cells[at]
        rows += len(values)
        check_items(rows * (ROW + len(cells)))
    poses.digests = np.concatenate(digests)
    columns = [Column.of(at, others[at], cells.pop(at), stated.get(at)) for at in [*cells]]
    return columns, measured


def _is_measured(column: Column) -> bool:
    """Whether a column's fractions go up and down from row to row, as an angle's do."""
    if column.role or len(column.texts) < 8 or not column.is_numeric or column.is_whole:
        return False
    values = np.asarray(column.values)
    return changes(column.codes).mean() > 0.5 and not counts(values) and not is_even(values)


def _drop_depth(poses: Poses) -> bool:
    """Read a table as 2-D if its z is empty throughout, and say whether it is."""
    filled = poses.filled[poses.indices].any((0, 1))
    if flat := len(filled) == 4 and filled[0] and not filled[2]:
        poses.indices = poses.indices[..., [0, 1, 3]]
    return flat


def _piece(
    name: str, take: Take, part: slice, poses: Poses, found: Coordinates, facts: dict[str, Any]
) -> Recording:
    values, frames = poses.take(take.rows[part]), take.frames[part]
    people = found.people
    if found.in_time:
        values, frames, people = values.swapaxes(0, 1), np.arange(len(people)), ()
        take = take._replace(tracks=None, times=None)
    rows, slots = np.nonzero(np.isfinite(values[..., 0]).any(-1))
    ids = None if take.tracks is None else take.tracks[part][rows].tolist()
    ids = [people[slot] for slot in slots.tolist()] if people else ids
    seen = values[rows, slots]
    recording = Recording.from_detections(
        name, frames[rows], seen[..., :-1], seen[..., -1], ids, None, frames, **facts, **take.facts
    )
    if take.times is not None:
        recording.times = take.times[part][changes(frames)]
    return recording


def _in_parts(piece: Recording, expected: Layout | None) -> Recording:
    """Name MediaPipe's unnamed joints, and give its hands as the expected layout has them."""
    if not piece.layout:
        piece = name_joints(piece, expected)
    layout = Layout.of(piece.layout) if piece.layout else None
    if not (layout and is_mediapipe(layout)):
        return piece
    scores = piece.confidences
    if (
        len(layout.joints) > BODY
        and scores is not None
        and not (scores[..., -2 * HAND :] > 0).any()
    ):
        scores[..., -2 * HAND :] = np.nan  # MediaPipe never sets the visibility of a hand.
    two = expected and is_mediapipe(expected) and len(expected.joints) == 2 * HAND
    sides = [str(track)[0].lower() for track in piece.track_ids or '?']
    if not (two and len(layout.joints) == HAND and {*sides} <= {'l', 'r'}):
        return as_expected(piece, expected)
    hands = np.full((2, *piece.keypoints.shape[1:]), np.nan)
    hands[['lr'.index(side) for side in sides]] = piece.keypoints
    both = np.concatenate(list(hands), 1)[None]
    return name_joints(
        replace(piece, keypoints=both, confidences=None, track_ids=None, layout=None), expected
    )
