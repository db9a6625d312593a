"""Which rows of a table make a take, and in which order."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from mmossar.formats.tables import motion
from mmossar.formats.tables.columns import HEADER, Column, changes, combined, first_rows
from mmossar.formats.tables.frames import GAP, Count, is_shuffled, restarts, seconds, usual_step
from mmossar.formats.tables.poses import Poses
from mmossar.formats.tables.roles import CROWD, SCATTERED, SURE, UNSURE, Roles
from mmossar.poses.intervals import Interval
from mmossar.poses.intervals import runs as label_runs
from mmossar.poses.recording import PIECE
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

PAUSE, LONG_PAUSE = 2, 60  # seconds
SLOWEST = 0.5  # seconds between frames; a slower clock may be that of photos
GOES_ON = (
    'The motion goes on where {0} changes, so no clip starts there. If one should, give '
    '--columns clip={0}; otherwise --columns ignore={0}.'
)
ONE_CLIP = (
    'Its rows are read as frames, but do not look like continuous motion. If each is a photo, '
    'give --columns clip=row; otherwise sort them, or give --columns frame=row.'
)


class Take(NamedTuple):
    """A recording's rows by rising frame, what each is, and its other fields."""

    rows: np.ndarray
    frames: np.ndarray
    times: np.ndarray | None
    tracks: np.ndarray | None
    facts: dict[str, Any]


class Takes(Roles):
    """The takes of a table. Its ``rows`` are sorted by take, and then by frame.

    Args:
        whole: Read the labels as those of single frames, which start no take.

    Attributes:
        starts: Whether a take starts at each of ``rows``.
        ranks: Each pose's position in the table, once shuffled rows are sorted, [N].
        repeats: Whether a pose was left out because it is there twice.
    """

    def __init__(
        self,
        columns: list[Column],
        poses: Poses,
        row_roles: Collection[str],
        bare: bool,
        whole: bool = False,
    ) -> None:
        super().__init__(columns, poses, row_roles, bare)
        if whole:
            self.roles['frame labels'] = self.roles.pop('labels', [])
        self.starts = np.zeros(0, bool)
        self.warnings: tuple[str, ...] = ()
        self.ranks = np.arange(self.size)
        self.repeats = False
        if len(self.rows):
            self._sort_by_keys()
            self._cut_at_restarts()
            passed = self._cut_at_other_columns()
            self._find_photos()
            for column, cuts, smooth in passed:
                self._ask_about(column, cuts, smooth)

    @classmethod
    def untrimmed(cls, *args: Any) -> 'Takes | None':
        """The takes with a label for each frame, if the motion goes on where the label changes."""
        with contextlib.suppress(InputError):  # The labels may be what tells the takes apart.
            takes = cls(*args, whole=True)  # type: ignore[misc]
            if (column := takes._one('frame labels')) and not takes.photos:
                rows, runs = takes._neighbours()
                cuts = np.flatnonzero(changes(column.plain()[1][rows]) & ~changes(runs))
                if 0 < len(cuts) <= len(rows) / 4 and ONE_CLIP not in takes.warnings:
                    return takes if motion.jumps(takes.poses, rows, runs, cuts) < UNSURE else None
        return None

    def __len__(self) -> int:
        return int(self.starts.sum())

    def __iter__(self) -> Iterator[Take]:
        """Yield the takes in the table's order."""
        if not len(self.rows):
            return
        count = Count.of(self._one('frames'), self.order[self.rows])
        time, track = self._one('times'), self._one('people')
        times = seconds(time, self.rows) if time else None
        ids = np.array([t.decode() or None for t in track.texts], object) if track else None
        named = dict(label=self._one('labels'), subject=self._one('groups'))
        plain = {field: column.plain() for field, column in named.items() if column}
        labels = column.plain() if (column := self._one('frame labels')) else None
        bounds = np.append(np.flatnonzero(self.starts), len(self.rows))
        end = 0
        ranks = self.rows if self.photos else self.ranks[self.rows]
        for take in np.argsort(np.minimum.reduceat(ranks, bounds[:-1])):
            rows = self.rows[bounds[take] : bounds[take + 1]]
            frames = count.frames(self.order[rows])
            # A count that runs through the table's takes goes on from the last one's end.
            shift, end = end * (frames[0] >= end), frames[-1] + 1
            frames = np.zeros_like(frames) if self.photos else frames - shift
            facts = {field: values[codes[rows[0]]] for field, (values, codes) in plain.items()}
            own = None if times is None else _timed(frames, times[rows])
            if own is not None and own[-1] > own[0] and frames[-1] > frames[0]:
                facts['fps'] = round(float((frames[-1] - frames[0]) / (own[-1] - own[0])), 6)
            fps, width, height = (self._constant(r, rows) for r in ('fps', 'width', 'height'))
            facts |= dict(fps=fps) if fps else {}
            facts |= dict(image_size=(int(width), int(height))) if width and height else {}
            tracks = ids[track.codes[rows]] if track and ids is not None else None
            if labels:
                facts['intervals'] = _intervals(labels[0], labels[1][rows], frames, tracks)
            yield Take(rows, frames, own, tracks, facts)

    @property
    def notes(self) -> tuple[str, ...]:
        named = dict(frames='names') if self.photos else {}
        roles = [
            f'{named.get(role, role)} from {listed(own, 4)}'
            for role, own in self.roles.items()
            if own
        ]
        notes = [f'Table columns: {"; ".join(roles)}.'] * bool(roles)
        notes += ['A pose that a table has twice in one frame counts once.'] * self.repeats
        return (*notes, *['Each row or photo of a table is a clip of its own.'] * self.photos)

    def _constant(self, role: str, rows: np.ndarray) -> float | None:
        column = self._one(role)
        values = column.values[rows] if column and column.values is not None else np.zeros(1)
        return float(values[0]) if values[0] > 0 and (values == values[0]).all() else None

    def _sort_by_keys(self) -> None:
        """Bring each take's rows together, and start a take wherever a key changes."""
        keys = self._keys('clips', 'groups', 'labels')
        if self._one('frames') and (is_shuffled(self.order[self.rows], keys) or self._by_label()):
            self._unshuffle()
            keys = self._keys('clips', 'groups', 'labels')
        self.ranks[self.rows] = np.arange(len(keys))
        by = np.argsort(keys, kind='stable')
        self.rows, self.starts = self.rows[by], changes(keys[by])
        if changes(keys).sum() <= max(SCATTERED * len(keys), keys.max() + 1):
            order = self.order[self.rows]
            steps = np.diff(order) / usual_step(order)
            goes_on = (steps >= 0) & (steps < 1.5) & bool(self._one('frames'))
            self.starts[1:] |= (np.diff(by) > 1) & ~goes_on

    def _by_label(self) -> bool:
        """Whether the rows of a recording with a label for each frame were sorted by label."""
        order = self.order[self.rows]
        falls = np.append(False, np.diff(order) < 0) & ~changes(self._keys('clips', 'groups'))
        if not falls.any() or (falls & ~changes(self._keys('labels'))).any():
            return False
        instants = combined(len(order), self._keys('clips', 'groups', 'people'), order)
        return bool((order == order.round()).all() and instants.max() + 1 == len(order))

    def _unshuffle(self) -> None:
        rows, order = self.rows, self.order[self.rows]
        distinct = combined(len(rows), order, self.poses.digests[rows])
        for roles in [('clips', 'groups'), ('clips', 'groups', 'labels')]:
            keys = self._keys(*roles)
            instants = combined(len(rows), keys, order, self._keys('people'))
            poses = combined(len(rows), instants, distinct).max()
            if poses == instants.max() or changes(instants).sum() == instants.max() + 1:
                self.rows = rows[np.lexsort((order, keys))]
                return
        fitting = (c for c in self.free if 1 < len(c.texts) <= len(rows) / 2)
        other = next(fitting, None)
        raise InputError(
            f'its rows are not in the order of {self._one("frames")}, and several have one frame: '
            'they may be of several takes, or of people in view together. '
            + (
                f'Give --columns clip={other.name} or --columns track={other.name}.'
                if other
                else 'Sort the rows, or add a column clip or track.'
            )
        )

    def _cut_at_restarts(self) -> None:
        """Start a take where the frames or the times begin again, then sort each by frame."""
        frames, clock = self._one('frames'), self.clock
        if frames:
            people, digests = self._keys('people'), self.poses.digests[self.rows]
            self.starts |= restarts(self.order[self.rows], self.starts, people, digests)
            takes = np.cumsum(self.starts)
            by = np.lexsort((self.order[self.rows], takes))
            self.rows = self.rows[by]
            self._drop_repeats(takes, people[by])
        if clock and clock.values is not None and 'clip' not in self.stated:
            before = len(self)
            self.starts[1:] |= self._breaks(clock, frames)
            if len(self) > before and clock not in self.roles.get('times', ()):
                self._use('clips', clock)

    def _drop_repeats(self, takes: np.ndarray, people: np.ndarray) -> None:
        """Keep one of the rows that have one pose in one frame, exactly or, if few do, nearly."""
        order = self.order[self.rows]
        if changes(order).all():
            return
        poses = combined(len(order), takes, order, people, self.poses.digests[self.rows])
        kept = np.isin(np.arange(len(order)), first_rows(poses))
        tied = np.flatnonzero(kept & ~(self.starts | changes(order) | changes(people)))
        if len(tied) <= len(order) / CROWD:
            for some in np.array_split(tied, len(tied) // PIECE + 1):
                apart = self.poses.distances(self.rows[some - 1], self.rows[some])
                kept[some[apart < motion.APART / 2]] = False
        self.repeats = not kept.all()
        self.rows, self.starts = self.rows[kept], self.starts[kept]

    def _breaks(self, clock: Column, frames: Column | None) -> np.ndarray:
        """Where the time falls, or pauses for longer than the frames account for."""
        times = seconds(clock, self.rows)
        times = (clock.values if times is None else times)[self.rows]  # type: ignore[index]
        steps, step = np.diff(times), usual_step(times)
        counted = np.diff(self.order[self.rows]) / usual_step(self.order[self.rows])
        numbered = frames is not clock and bool(frames)
        pause = PAUSE if numbered or self._one('labels') else LONG_PAUSE
        expected = step * (np.maximum(counted, 1) if numbered else 1)
        return (steps < -GAP * step / 5) & (counted > 0) | (steps > pause + 2 * GAP * expected)

    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that hold a pose, person by person, and a code for each take's person."""
        takes, people = np.cumsum(self.starts), self._keys('people')
        if not self._one('people'):
            new = self.starts | changes(self.order[self.rows])
            people = np.arange(len(new)) - np.flatnonzero(new)[np.cumsum(new) - 1]
        runs = combined(len(takes), takes, people)
        by = np.argsort(runs, kind='stable')
        by = by[self.poses.digests[self.rows[by]] != 0]
        return self.rows[by], runs[by]

    def _cut_at_other_columns(self) -> list[tuple[Column, np.ndarray, bool]]:
        """Find the columns that name takes, though their titles do not say so.

        Returns:
            Each other column in runs, the rows where it changes, and whether motion goes on.
        """
        others = [c for c in self.free if c.varies and len(c.texts) <= self.size / 4]
        frames, passed = self._one('frames'), []
        counted = bool(frames and frames.role in ('frame', 'time', 'image'))
        for column in others * ('clip' not in self.stated):
            rows, runs = self._neighbours()
            codes, blank = column.codes[rows], column.blank[rows]
            cuts = np.flatnonzero(changes(codes) & ~changes(runs) & ~blank & ~np.roll(blank, 1))
            if not 0 < len(cuts) <= len(rows) / 4:
                continue
            pairs = combined(len(rows), runs, codes)
            state = changes(pairs).sum() > pairs.max() + 1  # Its values come again.
            # A tracker's glitch has two jumps, and a column may flag it.
            if motion.jumps(self.poses, rows, runs, cuts) >= SURE and not (state and len(cuts) < 3):
                self._use('clips', column)
                new = changes(column.codes[self.rows]) & changes(self.order[self.rows])
                self.starts |= new
            elif column is not self.clock and column.name != HEADER:
                smooth = motion.jumps(self.poses, rows, runs, cuts, motion.JOLT) < 0.5 + state / 4
                passed.append((column, rows[cuts], smooth and (state or counted)))
        return passed

    def _ask_about(self, column: Column, cuts: np.ndarray, smooth: bool) -> None:
        """Tell of a column whose changes start no take, or refuse it if they well may."""
        if self.starts[np.isin(self.rows, cuts)].all():
            return
        if not smooth:
            raise InputError(
                f'{column} may name its takes, or change within one: the poses do not tell. '
                f'Give --columns clip={column.name} or --columns ignore={column.name}.'
            )
        self.warnings = self.warnings or (GOES_ON.format(column.name),)

    def _find_photos(self) -> None:
        """Make each frame a take if the rows are unrelated, and are labelled or named."""
        frames = self._one('frames')
        timed = {'frame', 'time'} & self.stated or (frames and frames.role == 'frame')
        if frames and frames.role == 'time' and not self.images:
            times = seconds(frames, self.rows)
            timed = timed or (times is not None and usual_step(times[self.rows]) < SLOWEST)
        if frames and frames is self.images:  # Every n-th frame of a video.
            steps = np.diff(self.order[self.rows])[~self.starts[1:]]
            timed = timed or (len(steps) > 2 and 1 < steps.min() == steps.max())
        if not (self.photos or timed):
            rows, runs = self._neighbours()
            if not motion.unrelated(self.poses, rows, runs, likely=bool(self.images)):
                return
            if motion.take_turns(self.poses, rows):
                raise InputError(
                    'its rows are of several people in turn, but no column says which are in '
                    'view together. Add a column frame or track.'
                )
            serial = any(len(c.texts) > self.size / 2 and not c.is_numeric for c in self.free)
            named = self.images or serial or (frames and not frames.is_numeric)
            labels = self._one('labels')
            labelled = labels and (labels.varies or len(rows) >= motion.SHORT)
            titled = any(c.role == 'clip' for c in self.roles.get('clips', ()))
            self.photos = 'clip' not in self.stated and bool(named or (labelled and not titled))
            self.warnings = () if self.photos else (ONE_CLIP,)
        if self.photos:
            self.starts |= changes(self.order[self.rows]) | (not frames)


def _intervals(
    labels: list, codes: np.ndarray, frames: np.ndarray, tracks: np.ndarray | None
) -> list[Interval]:
    """The runs of the rows' labels: those of each track if people differ, and else everyone's."""
    own = {None: np.flatnonzero(changes(frames))}
    if tracks is not None and (changes(codes) & ~changes(frames)).any():
        own = {track: np.flatnonzero(tracks == track) for track in dict.fromkeys(tracks.tolist())}
    step = int(usual_step(frames))
    return [
        at
        for track, rows in own.items()
        for at in label_runs(
            map(labels.__getitem__, codes[rows]),
            np.append(frames[rows], frames[rows[-1]] + step).tolist(),
            track,
        )
    ]


def _timed(frames: np.ndarray, times: np.ndarray) -> np.ndarray | None:
    """The times of some frames, with blanks on the line through the others."""
    known = ~np.isnan(times)
    if known.all() or len(np.unique(frames[known])) < 2:
        return times if known.all() else None
    return np.where(known, times, np.polyval(np.polyfit(frames[known], times[known], 1), frames))
