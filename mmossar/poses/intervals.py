"""Labelled stretches of a recording."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mmossar.poses.recording import Recording
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

CLOCK = 1e6  # seconds; later times are a clock's, not a recording's own
ROUNDING = 0.25  # of a frame; a time that is no further before a bound counts as on it


class Interval(NamedTuple):
    """The frames from ``start`` up to but not including ``stop``, of one track or of all."""

    start: float = 0
    stop: float | None = None
    label: Any = None
    group: Any = None
    track: Any = None
    in_seconds: bool = False

    def __str__(self) -> str:
        unit = 's' * self.in_seconds
        stop = '' if self.stop is None else f'{self.stop:.12g}{unit}'
        bounds = f'[{self.start:.12g}{unit}:{stop}]' if self.start or stop else ''
        return bounds + ('' if self.track is None else f'#{self.track}')


def cut(pieces: Iterable[Recording], intervals: Sequence[Interval]) -> list[list[Recording]]:
    """Copy each interval's part of each piece, so that the pieces need not be kept."""
    parts: list[list[Recording]] = [[] for _ in intervals]
    tracks: dict[str, None] = {}
    origin, end, last = None, 0, 0.0
    for piece in pieces:
        if not len(piece.frames):
            continue
        ids = list(map(track_key, piece.track_ids or range(len(piece.keypoints))))
        tracks.update(dict.fromkeys(ids))
        seconds = _seconds(piece, intervals)
        origin = seconds[0] if origin is None else origin
        end, last = max(end, piece.frames[-1] + 1), max(last, seconds[-1])
        for interval, own in zip(intervals, parts):
            axis = seconds if interval.in_seconds else piece.frames
            shift = origin if interval.in_seconds and interval.start < CLOCK < origin else 0
            stop = np.inf if interval.stop is None else interval.stop
            window = slice(*np.searchsorted(axis, [interval.start + shift, stop + shift]))
            if window.start < window.stop:
                rows = [
                    row
                    for row, track in enumerate(ids)
                    if interval.track is None or track in track_keys(interval.track)
                ]
                own.append(_part(piece, rows, window, piece.name + str(interval)))
    for interval, own in zip(intervals, parts):
        if interval.track is not None:
            _check_track(piece, interval, tracks)
        _check_within(piece.name, interval, last if interval.in_seconds else end, bool(own))
    return parts


def in_frames(recording: Recording, intervals: Sequence[Interval]) -> list[Interval]:
    """The intervals in the recording's frame numbers and track ids, in order of time."""
    frames, seconds = recording.frames, _seconds(recording, intervals)
    if not len(frames):
        raise InputError(f'{recording.name} has no frames. Record it again, or leave it out.')
    ids = {track_key(each): each for each in recording.track_ids or range(len(recording.keypoints))}
    step, end = 1 / (recording.fps or 1), int(frames[-1]) + 1
    times = np.r_[seconds[0] - (frames[0] + 1) * step, seconds, seconds[-1] + step]
    numbers, found = np.r_[-1, frames, end], []
    for at in intervals:
        if at.track is not None:
            _check_track(recording, at, dict.fromkeys(ids))
        bounds = np.array([at.start, np.inf if at.stop is None else at.stop])
        if at.in_seconds:
            shift = seconds[0] if at.start < CLOCK < seconds[0] else 0
            bounds = np.ceil(np.interp(bounds + shift, times, numbers))
        start, stop = bounds.clip(0, end).astype(int).tolist()
        _check_within(recording.name, at, seconds[-1] if at.in_seconds else end, start < end)
        track = None if at.track is None else ids.get(track_key(at.track), at.track)
        found.append(Interval(start, max(stop, start + 1), at.label, at.group, track))
    return sorted(found, key=lambda at: at[:2])


def without_unlabelled(recording: Recording) -> Recording:
    """Blank what lies only in intervals with no label, which is neither a class nor background."""
    intervals = recording.intervals or ()
    labelled = [at for at in intervals if at.label is not None]
    if len(labelled) == len(intervals):
        return recording
    ids = list(map(track_key, recording.track_ids or range(len(recording.keypoints))))
    blank = np.zeros(recording.keypoints.shape[:2], bool)
    for at in (*intervals, *labelled):
        rows = [at.track is None or track in track_keys(at.track) for track in ids]
        blank[rows, slice(*np.searchsorted(recording.frames, at[:2]))] = at.label is None
    keypoints = np.where(blank[..., None, None], np.float32('nan'), recording.keypoints)
    return replace(recording, keypoints=keypoints, intervals=labelled)


def runs(labels: Iterable[Any], edges: Sequence[float], track: Any = None) -> list[Interval]:
    """An interval for each run of one label but None. Label ``k`` lasts to ``edges[k + 1]``.

    Example:
        >>> [at[:3] for at in runs(['a', 'a', None, 'b'], range(5))]
        [(0, 2, 'a'), (3, 4, 'b')]
    """
    found, start = [], 0
    for label, run in itertools.groupby(labels):
        stop = start + sum(1 for _ in run)
        if label is not None:
            found.append(Interval(edges[start], edges[stop], label, track=track))
        start = stop
    return found


def _check_within(name: str, interval: Interval, length: float, has_frames: bool) -> None:
    # A tool may leave out the last frames, but hardly over half of an interval.
    if not has_frames or (interval.stop or 0) > length + (length - interval.start):
        cause = 'long before the end of' if has_frames else 'and has no frame in'
        unit = 'seconds' if interval.in_seconds else 'frames'
        raise InputError(
            f'{name} ends after {round(length, 3):,.12g} {unit}, {cause} {interval}. '
            'Correct the interval, or its unit: frames or seconds.'
        )


def track_key(track: Any) -> str:
    """A track id, however a table spells it."""
    return str(track).casefold().removesuffix('.0')


def track_name(track: Any) -> str:
    """A track's id as text, or a pair's, as in ``3+7``."""
    ids = track if isinstance(track, tuple | list) else [] if track is None else [track]
    return '+'.join(map(str, ids))


def track_keys(track: Any) -> set[str]:
    return {*map(track_key, track_name(track).split('+'))}


def _seconds(piece: Recording, intervals: Sequence[Interval]) -> np.ndarray:
    if not any(interval.in_seconds for interval in intervals):
        return piece.frames
    if piece.times is not None:
        return piece.times + (ROUNDING / piece.fps if piece.fps else 0)
    if piece.fps is None:
        raise InputError(
            f'{piece.name} has intervals in seconds, but does not state its frame rate. '
            'Give it with --fps.'
        )
    return (piece.frames + ROUNDING) / piece.fps


def _part(piece: Recording, rows: list[int], window: slice, name: str) -> Recording:
    return replace(
        piece,
        name=name,
        keypoints=piece.keypoints[rows, window],
        confidences=None if piece.confidences is None else piece.confidences[rows, window],
        track_ids=piece.track_ids and [piece.track_ids[row] for row in rows],
        frames=piece.frames[window].copy(),
        times=None if piece.times is None else piece.times[window].copy(),
    )


def _check_track(piece: Recording, interval: Interval, tracks: dict[str, None]) -> None:
    if not (piece.track_ids or piece.slotted) and len(tracks) > 1:
        raise InputError(
            f'{piece.name} does not say who is who, so it has no track {interval.track}. '
            "Run the pose tool with tracking, or leave the table's track empty."
        )
    if not track_keys(interval.track) <= tracks.keys():
        raise InputError(
            f'{piece.name} has no track {interval.track}. Choose from: {listed(tracks)}.'
        )
