"""What the columns beside the coordinates are, by what their values do. Titles are hints."""

import itertools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mmossar.formats.tables import motion
from mmossar.formats.tables.columns import (
    HEADER,
    Column,
    changes,
    combined,
    counts,
    first_rows,
    hint,
    is_even,
)
from mmossar.formats.tables.poses import Poses
from mmossar.poses.landmarks import HAND
from mmossar.utils.errors import InputError

CROWD = 10  # people whom a column with no telling title may follow
FEW = 4  # people who may all be in each frame
SCATTERED = 1 / 3  # of the rows; a column that changes more often is not in runs
SURE, UNSURE = 0.6, 0.25  # of a column's changes, at which the pose jumps


class Roles:
    """The columns that give the frames, people, labels and so on of a table of N poses.

    Args:
        row_roles: The roles that the user gave to the rows themselves.
        bare: Whether the table has no titles.

    Attributes:
        roles: The columns that are in use, by what they give.
        free: The other columns.
        rows: The poses that are in use. A row with neither a pose nor a frame is not.
        order: Each pose's frame, time or count, [N].
        clock: The column of times, even if it is too coarse to tell frames apart.
        photos: Whether each frame is a take of its own.
    """

    def __init__(
        self, columns: list[Column], poses: Poses, row_roles: Collection[str], bare: bool
    ) -> None:
        self.poses, self.size = poses, len(poses.digests)
        self.stated = {column.role for column in columns if column.stated} | {*row_roles}
        self.free = [self._filled(column) for column in columns if not column.blank.all()]
        self.roles: dict[str, list[Column]] = {}
        self.rows = np.arange(self.size)
        self.order = self.rows.astype(float)
        self.clock: Column | None = None
        self.images: Column | None = None
        self.photos = 'clip' in row_roles
        self._find_order(by_row='frame' in row_roles)
        if not len(self.rows):
            return
        self._find_keys()
        self._find_people()
        if bare and 'label' not in self.stated:
            self._find_untitled_label()
        for role in ('fps', 'width', 'height'):
            self._use(role, next((c for c in self._hinted(role) if c.is_numeric), None))

    def _one(self, role: str) -> Column | None:
        return next(iter(self.roles.get(role, ())), None)

    def _use(self, role: str, column: Column | None) -> None:
        if column:
            self.roles.setdefault(role, []).append(column)
            self.free = [other for other in self.free if other is not column]

    def _hinted(self, role: str | None) -> list[Column]:
        """The free columns that the user gave a role or, failing that, whose titles suggest it."""
        own = [c for c in self.free if c.role == role and c.stated == (role in self.stated)]
        return sorted(own, key=lambda column: 0 if column.stated else hint(column.title)[1])

    def _filled(self, column: Column) -> Column:
        """Fill blanks from above: in rows of nobody, and where merged cells have left them."""
        blank = column.blank
        if not blank.any() or column.role in ('frame', 'time', 'image'):
            return column
        merged = column.role in ('clip', 'label', 'group', None) and not blank[0]
        merged = merged and bool((blank[1:] | blank[:-1]).all())
        kept = ~blank | (self.poses.digests != 0) & (not merged)
        above = np.maximum.accumulate(np.where(kept, np.arange(self.size), kept.argmax()))
        return column.at(above)

    def _find_order(self, by_row: bool) -> None:
        """Find the column of frames, or else of times, of images, or one that counts."""
        frame, time, image = (self._ordering(role) for role in ('frame', 'time', 'image'))
        self.images = image
        if time and not time.stated and self._is_duration(time, frame):
            time = None
        if time and not time.stated and not frame and self._is_coarse(time):
            self.clock, time = time, None
        else:
            self.clock = time
        self._use('times', time)
        column = None if by_row else frame or time or image or self._counter()
        self._use('frames', column)
        if not column:
            return
        values = column.values
        if values is None:  # Names with no number count in their order.
            values = np.argsort(np.argsort(first_rows(column.codes)))[column.codes]
            values = np.where(column.blank, np.nan, values)
        if (lacking := np.isnan(values) & (self.poses.digests != 0)).any():
            raise InputError(
                f'pose {lacking.argmax() + 1:,} has no number in {column}. Fill it in, or give '
                f'--columns ignore={column.name}.'
            )
        self.rows = np.flatnonzero(~np.isnan(values))
        self.order = np.nan_to_num(values.astype(float))

    def _ordering(self, role: str) -> Column | None:
        for column in self._hinted(role):
            if column.values is None and role != 'image' and (fault := column.fault):
                raise InputError(
                    f'{column} has {fault[:40]!r} among its numbers. Correct it, or give '
                    f'--columns ignore={column.name}.'
                )
            if column.values is None and role == 'time' and not column.stated:
                continue
            if column.stated or self.size == 1 or self._tells_frames(column):
                return column
        return None

    def _tells_frames(self, column: Column) -> bool:
        """Whether a column does what its title says, unlike a take's number of frames."""
        if not column.varies:
            photos = any(other.role == 'image' and other.varies for other in self.free)
            return self.size <= 2 * CROWD and not photos and self._together(column)
        tied = np.flatnonzero(~changes(column.codes))
        if column.role == 'time' or len(tied) < (1 - UNSURE) * self.size:
            return True
        return not 0 < self.poses.typical(tied - 1, tied) < motion.APART

    def _together(self, column: Column) -> bool:
        return motion.seen_together(self.poses, self.rows, column.codes[self.rows])

    def _is_per_frame(self, column: Column) -> bool:
        changing = changes(column.codes if column.values is None else column.values).mean()
        return changing > 2 * SCATTERED or (changing > 1 / CROWD and self._together(column))

    def _is_duration(self, time: Column, frame: Column | None) -> bool:
        """Whether times go up and down along rows that are in order, as a tool's latency does."""
        if time.values is None or (np.diff(time.values) < 0).sum() <= SCATTERED * self.size:
            return False
        if frame and frame.values is not None:
            falls = np.diff(time.values) < 0
            return bool((falls == (np.diff(frame.values) < 0)).mean() < 1 - UNSURE)
        return self._is_smoother(self.rows, np.argsort(time.values))

    def _is_smoother(self, rows: np.ndarray, others: np.ndarray) -> bool:
        """Whether one order of the rows makes far smaller steps than another."""
        step, other = (self.poses.typical(own[:-1], own[1:]) for own in (rows, others))
        return 2 * step < other

    def _is_coarse(self, time: Column) -> bool:
        """Whether several frames share a time, as whole seconds or the date of a take do."""
        return not self._is_per_frame(time) and not self._together(time)

    def _counter(self) -> Column | None:
        """A column that counts the frames, though its title does not say so."""
        found, down = [], None
        for column in self.free:
            if column.stated or column.role not in (None, 'clip') or column.values is None:
                continue
            values = column.values
            if np.isnan(values[self.poses.digests != 0]).any() or not column.varies:
                continue
            if self._follows_people(column) or self._is_cycle(column, values):
                continue
            if counts(values) and self._is_per_frame(column):
                found.append((len(column.texts), column))
            elif len(column.texts) == self.size:
                if self._is_smoother(np.argsort(values), self.rows):  # A shuffled index.
                    found.append((self.size, column))
                elif self.size > CROWD and (np.diff(values) < 0).all() and is_even(values):
                    down = column
        if down and not found:
            raise InputError(
                f'{down} counts down, so its rows may be in reverse. Give --columns '
                f'frame={down.name} if they are, and otherwise --columns frame=row.'
            )
        return min(found, key=lambda pair: pair[0])[1] if found else None

    def _is_cycle(self, column: Column, values: np.ndarray) -> bool:
        """Whether a fraction or a short count starts again in smooth motion, as a phase does."""
        falls = 1 + np.flatnonzero(np.diff(values) < 0)
        if not len(falls) or column.role or (column.is_whole and len(column.texts) > CROWD):
            return False
        phase = column.is_numeric and counts(values)
        return phase and motion.jumps(self.poses, self.rows, np.zeros(self.size), falls) < UNSURE

    def _find_keys(self) -> None:
        """Find the labels, the groups and the columns that name the takes."""
        labels = sorted(self._hinted('label'), key=lambda column: column.is_handedness)
        self._use('labels', next(iter(labels), None))
        self._use('groups', next(iter(self._hinted('group')), None))
        for column in [*self._hinted('clip'), *self._hinted('group')]:
            if column.stated or not self._is_serial(column):
                self._use('clips', column)
        frames = self._one('frames')
        stems = frames.stems if frames and 'clip' not in self.stated else None
        if frames and stems is not None and 0 < stems.max() < self.size / 2:
            self._use('clips', replace(frames, codes=stems))
        elif frames and stems is not None and stems.max():  # Its numbers count nothing.
            self.order = first_rows(frames.codes)[frames.codes].astype(float)

    def _is_serial(self, column: Column) -> bool:
        """Whether a column that is titled as a clip's has a new value for each frame."""
        codes, order = column.codes[self.rows], self.order[self.rows]
        if not column.varies:
            return False
        if combined(len(codes), codes, order).max() + 1 < 1.5 * len(column.texts):
            return True
        with_frames = (changes(codes) == changes(order)).mean() > 0.9
        return with_frames and column.values is not None and counts(column.values[self.rows])

    def _keys(self, *roles: str) -> np.ndarray:
        """A code for each of ``rows`` that is equal where the columns of some roles are."""
        columns = [(role, column) for role in roles for column in self.roles.get(role, ())]
        codes = (c.plain()[1] if role in ('labels', 'groups') else c.codes for role, c in columns)
        return combined(len(self.rows), *(own[self.rows] for own in codes))

    def _find_people(self) -> None:
        rows, frames = self.rows, self._one('frames')
        tied = 1 - changes(self.order[rows]).mean()
        by_turns = not tied and not (frames and frames.role in ('frame', 'image'))
        hands = [c for c in self.free if c.is_handedness and self.poses.joints == HAND]
        others = filter(self._follows_people, self.free if by_turns or tied > SCATTERED else ())
        column = next(itertools.chain(self._hinted('track'), hands, others), None)
        if not column:
            self._refuse_two_readings()
            return
        turns = changes(column.codes[rows]).mean() > SCATTERED
        vague = not column.stated and hint(column.title)[2] in ('person', 'player', 'individual')
        if vague and column.varies and not turns and not self._in_one_view(column):
            self._use('clips' if self._one('groups') else 'groups', column)
            return
        self._use('people', column)
        if turns and by_turns:
            self._frames_by_turns(column)

    def _refuse_two_readings(self) -> None:
        """Refuse a column of a few takes or groups that stand side by side in the same frames."""
        rows, frames, groups = self.rows, self._one('frames'), self.roles.get('groups', [])
        if not frames or self.stated & {'clip', 'group'}:
            return
        for column in (
            c for c in (*self.free, *groups) if 1 < len(c.texts) <= FEW and c.name != HEADER
        ):
            codes, grouped = column.codes[rows], column in groups
            keys = self._keys('clips', 'labels', *['groups'] * (not grouped))
            instants = combined(len(rows), keys, self.order[rows])
            by = np.lexsort((codes, instants))
            pairs = np.flatnonzero(~changes(instants[by]))
            alike = (np.bincount(instants) == len(column.texts)).all()
            turns = not grouped or changes(codes).mean() > SCATTERED
            if not (alike and turns and changes(codes[by])[pairs].all()):
                continue
            if self.poses.typical(rows[by[pairs - 1]], rows[by[pairs]]) > 1:
                raise _together_or_not(column, 'group' if grouped else 'clip')

    def _follows_people(self, column: Column) -> bool:
        codes = column.codes[self.rows]
        few = not column.stated and 1 < len(column.texts) <= CROWD
        if not (few and changes(codes).mean() > SCATTERED):
            return False
        return motion.follows_people(self.poses, self.rows, codes)

    def _in_one_view(self, column: Column) -> bool:
        """Whether a column of people, each in a run of rows, has those of one recording."""
        rows, codes, order = self.rows, column.codes[self.rows], self.order[self.rows]
        if not self._one('frames'):
            return False
        instants = combined(len(rows), self._keys('clips', 'labels', 'groups'), order)
        if (~changes(instants) & changes(codes)).any():
            return True
        by = np.lexsort((codes, instants))
        pairs = np.flatnonzero(~changes(instants[by]) & changes(codes[by]))
        if not len(pairs):  # One after another: a tracker's new id, unless the pose jumps.
            cuts = np.flatnonzero(changes(codes))[1:]
            return motion.jumps(self.poses, rows, np.zeros(len(rows)), cuts) < SURE
        if not self.poses.typical(rows[by[pairs - 1]], rows[by[pairs]]) > 1:
            return False
        if np.bincount(instants).min() < 2:
            raise _together_or_not(column, 'group')
        return True

    def _frames_by_turns(self, track: Column) -> None:
        """Start a frame whenever somebody comes again."""
        self.free += [c for c in self.roles.pop('frames', ()) if c is not self._one('times')]
        frame, seen = 0, set[int]()
        for row, code in zip(self.rows, track.codes[self.rows]):
            if code in seen:
                frame, seen = frame + 1, set()
            seen.add(code)
            self.order[row] = frame

    def _find_untitled_label(self) -> None:
        """Text that repeats is the label, and so is a whole number that names no single take."""
        free = [c for c in self.free if c.role is None and len(c.texts) <= self.size / 2]
        found = [column for column in free if not column.is_numeric][-1:]
        takes = 1 + np.count_nonzero(np.diff(self.order[self.rows]) < 0)
        for column in free if not found else ():
            names_takes = self._one('frames') and len(column.texts) in (1, takes)
            found += [column] * (column.is_whole and not names_takes)
        found = [column for column in found if column.varies] or found[:1]
        if found[1:]:
            first, second = (column.name for column in found[:2])
            raise InputError(
                f'it has no titles, and column {first} or column {second} may be the label. Say '
                f'which, as in --columns label={first},group={second}.'
            )
        self._use('labels', next(iter(found), None))
        if found and found[0].is_numeric and not self._one('frames') and 'frame' not in self.stated:
            # Hands about their own wrists are a classifier's samples, though a webcam took them.
            wrists = self.poses.take(self.rows[: motion.MIN_STEPS])[:, 0, 0, :2]
            self.photos |= self.poses.joints == HAND and not wrists.any()


def _together_or_not(column: Column, role: str) -> InputError:
    return InputError(
        f'{column} may tell apart people who are in view together, or who were recorded one by '
        f'one. Give --columns track={column.name} or --columns {role}={column.name}.'
    )
