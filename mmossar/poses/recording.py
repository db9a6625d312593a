"""What a reader gives: every frame and every person of a source."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmossar.poses.clip import check_size
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

PIECE = 1024  # frames in a piece of a long recording


@dataclass
class Recording:
    """Poses over time, as the source has them. :func:`to_clips` makes clips of it.

    A reader gives a long recording in pieces: consecutive ``Recording`` objects of one name, whose
    ``frames`` go on counting. The first piece's label, layout and other facts hold for all.

    Attributes:
        keypoints: Coordinates [M, T, V, C], float32 or float64. NaN or all zero is missing.
        confidences: [M, T, V], with NaN where none is reported.
        track_ids: Who each of the M is. With None, they are each frame's detections in any order.
        frames: The source's frame numbers, rising, [T]. By default they count from 0. A number
            that is left out is an empty frame or, if the numbers rise in steps, one not sampled.
        times: Each frame's time in seconds, [T].
        fps: Frame numbers a second. By default it follows from ``times``.
        image_size: Width and height in pixels.
        layout: Its layout or the name of one, where the source says.
        label, subject, view, subsets, skip, notes, warnings: As in :class:`Clip`.
        slotted: Whether the M are the slots of a clip already, as in an array.
        rule: A data set's published way from the recording to its actors' poses [M, T, V, C].
            It replaces mmossar's own cleaning and choice of people.
        intervals: An ``Interval`` for each action, if it is annotated. The rest is background.
    """

    name: str
    keypoints: np.ndarray
    confidences: np.ndarray | None = None
    track_ids: Sequence[Hashable] | None = None
    frames: Any = None
    times: np.ndarray | None = None
    fps: float | None = None
    image_size: tuple[int, int] | None = None
    layout: Layout | str | None = None
    label: Any = None
    subject: Any = None
    view: Any = None
    subsets: tuple[str, ...] = ()
    skip: str | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    slotted: bool = False
    rule: Callable[['Recording'], np.ndarray] | None = None
    intervals: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        shape = self.keypoints.shape
        if len(shape) != 4 or shape[2] == 0 or shape[3] not in (2, 3):
            raise InputError(
                f'Clip {self.name} has the shape {list(shape)}. '
                'Give [people, frames, joints, coordinates], with 2 or 3 coordinates.'
            )
        if self.confidences is not None and self.confidences.shape != shape[:3]:
            raise ValueError(f'it has poses {shape} but scores {self.confidences.shape}')
        self.frames = np.arange(shape[1]) if self.frames is None else np.asarray(self.frames)
        if self.fps is None and self.times is not None and len(self.times) > 1:
            seconds = self.times[-1] - self.times[0]
            self.fps = float((self.frames[-1] - self.frames[0]) / seconds) if seconds > 0 else None

    @classmethod
    def from_detections(
        cls,
        name: str,
        frames: ArrayLike,
        keypoints: np.ndarray,
        confidences: np.ndarray | None = None,
        ids: Sequence[Hashable] | None = None,
        times: ArrayLike | None = None,
        empty: ArrayLike = (),
        **facts: Any,
    ) -> 'Recording':
        """Lay N detections, in any order, on the axes of people and frames.

        Args:
            frames, times: Each detection's frame number, from 0, and its time, [N].
            keypoints, confidences: [N, V, C] and [N, V].
            ids: Each detection's track. They count only if no frame has one twice, or None.
            empty: The numbers of frames that the source lists, but with nobody.
            facts: The recording's other fields.

        Example:
            >>> poses = np.ones((3, 17, 2))
            >>> recording = Recording.from_detections('a', [4, 2, 4], poses, ids='bbc', empty=[3])
            >>> recording.keypoints.shape, recording.frames.tolist(), recording.track_ids
            ((2, 3, 17, 2), [2, 3, 4], ['b', 'c'])
        """
        frames = np.asarray(frames, np.int64)
        numbers = np.union1d(frames, np.asarray(empty, np.int64))
        columns = np.searchsorted(numbers, frames)
        rows, tracks = _rows(columns, ids)
        people = int(rows.max(initial=-1)) + 1
        check_size(name, np.bincount(columns, minlength=1).max(), 1, *keypoints.shape[1:])
        check_size(name, 1, len(numbers), keypoints.shape[1], people * keypoints.shape[2])

        def spread(values: np.ndarray) -> np.ndarray:
            kind = np.result_type(values, np.float32)
            laid = np.full((people, len(numbers), *values.shape[1:]), np.nan, kind)
            laid[rows, columns] = values
            return laid

        if times is not None and len(frames):
            order = np.argsort(frames, kind='stable')
            facts['times'] = np.interp(numbers, frames[order], np.asarray(times, float)[order])
        scores = None if confidences is None else spread(confidences)
        return cls(name, spread(keypoints), scores, tracks, numbers, **facts)


def part_of(recording: Recording, window: slice) -> Recording:
    """A view of some of a recording's frames."""
    return replace(
        recording,
        keypoints=recording.keypoints[:, window],
        confidences=None if recording.confidences is None else recording.confidences[:, window],
        frames=recording.frames[window],
        times=None if recording.times is None else recording.times[window],
    )


def _rows(
    columns: np.ndarray, ids: Sequence[Hashable] | None
) -> tuple[np.ndarray, list[Hashable] | None]:
    """Each detection's index on the axis of people, and the tracks' ids if there are any."""
    if ids is not None and len(ids):
        tracks = {track: row for row, track in enumerate(dict.fromkeys(ids))}
        rows = np.array([tracks[track] for track in ids])
        repeated = len(np.unique(columns * len(tracks) + rows)) < len(rows)
        serial = len(tracks) == len(rows) and columns.max() > 0  # They number the detections.
        if None not in tracks and not repeated and not serial:
            return rows, list(tracks)
    order = np.argsort(columns, kind='stable')
    rows = np.empty(len(columns), int)
    rows[order] = np.arange(len(columns)) - np.searchsorted(columns[order], columns[order])
    return rows, None


def as_recorded(recording: Recording) -> np.ndarray:
    """The ``rule`` of a data set whose files hold the actors alone."""
    return recording.keypoints
