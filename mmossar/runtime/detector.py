"""Events of everybody in view, from a whole recording or from a live feed."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmossar.poses.actors import sampling_step
from mmossar.poses.following import Follower, in_pairs
from mmossar.poses.people import shows_body
from mmossar.poses.recording import Recording
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.predictions import Event
from mmossar.runtime.track import Judge, Track, Verdict
from mmossar.utils.checks import check_positive
from mmossar.utils.errors import InputError

RECENT = 8  # frame numbers that are kept, to tell their usual step


class Detector:
    """Judges each person on their own, or each pair if the model watches two people.

    The events do not depend on how the frames are divided among the calls.
    """

    on_piece: Callable[[Recording], None] | None = None  # is told each piece, with its people's ids

    def __init__(self, model: Judge, inputs: Inputs, fps: float | None = None) -> None:
        self._model, self._inputs = model, inputs
        self._name, self._fps = 'stream', None if fps is None else check_positive('fps', fps)
        self._tracks: dict[Hashable, Track] = {}
        self._follower, self._recent = Follower(), np.zeros(0, int)

    def push(self, frame: Any, ids: Sequence[Hashable] | None = None) -> list[Event]:
        """Take keypoints [V, C] or [M, V, C], or None for nobody. Return the events now decided.

        Args:
            ids: Each person's track id. By default it is their index on the first axis.
        """
        number = int(self._recent[-1]) + 1 if len(self._recent) else 0
        piece = self._inputs.piece([frame], number, self._name)
        if ids is not None and piece.keypoints.any():
            piece.track_ids = _checked_ids(ids, len(piece.keypoints), number)
        return self.feed(piece)

    def flush(self) -> list[Event]:
        """Return the events that are under way, as at the end of a feed."""
        tracks, self._tracks = self._tracks, {}
        return self._events({person: track.close() for person, track in tracks.items()})

    def run(self, recording: Any) -> Iterator[Event]:
        """Yield the events of whatever ``Model.detect`` takes."""
        for piece in self._inputs.pieces(
            recording, max(1, self._model.manifest['window'] // RECENT)
        ):
            yield from self.feed(piece)
        yield from self.flush()

    def feed(self, piece: Recording) -> list[Event]:
        """Take the next of ``Inputs.pieces``, and return the events now decided."""
        self._name, self._fps = piece.name, piece.fps or self._fps
        numbers = np.append(self._recent, piece.frames)
        step, self._recent = sampling_step(numbers), numbers[-RECENT:]
        seen = shows_body(piece.keypoints)
        if not (piece.slotted or piece.track_ids):
            piece = self._follower(
                replace(piece, keypoints=piece.keypoints * seen[..., None, None])
            )
            seen = np.asarray(piece.keypoints.any((2, 3)))
        if self.on_piece:
            self.on_piece(piece)
        ids = piece.track_ids or range(len(seen))
        groups: list = [((row,), own) for row, own in enumerate(seen) if own.any()]
        if self._model.manifest['people'] > 1 and len(groups) > 1:
            groups = in_pairs(piece.keypoints, seen)
        nobody = piece.frames[:0], piece.keypoints[:, :0]
        sightings = dict.fromkeys(self._tracks, nobody)
        for rows, shown in groups:
            rows = sorted(rows, key=lambda row: (len(str(ids[row])), str(ids[row])))
            person = tuple(ids[row] for row in rows) if rows[1:] else ids[rows[0]]
            sightings[person] = piece.frames[shown], piece.keypoints[rows][:, shown]
        verdicts = {}
        for person, own in sightings.items():
            track = self._tracks.pop(person, None) or Track(self._model, self._fps)
            verdicts[person] = track.extend(*own, piece.frames[-1], step)
            if track.is_seen:
                self._tracks[person] = track
        return self._events(verdicts)

    def _events(self, verdicts: dict[Hashable, list[Verdict]]) -> list[Event]:
        events = [
            Event(self._name, person, s.start, s.stop, s.label, s.nearest, s.score, self._fps)
            for person, own in verdicts.items()
            for s, is_event in own
            if is_event
        ]
        return sorted(events, key=lambda event: event.stop)


def _checked_ids(given: Any, people: int, frame: int) -> list[Hashable]:
    ids = np.ravel(given).tolist() if hasattr(given, 'shape') else given
    is_list = isinstance(ids, Sequence) and all(isinstance(each, Hashable) for each in ids)
    if not is_list or not len(ids) == len(set(ids)) == people:
        raise InputError(
            f'Frame {frame:,} has {people} people and the ids {given!r}. '
            'Give a list with a different id for each.'
        )
    return list(ids)
