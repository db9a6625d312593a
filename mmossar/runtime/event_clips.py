"""The poses of unknown events, for ``discover`` to group."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from mmossar.formats import Clip, Recording, read_recordings
from mmossar.poses.clips import to_clips
from mmossar.poses.following import Follower
from mmossar.poses.intervals import Interval, track_name
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.predictions import Event

KEPT = 2**13  # frames; a longer event is known by its end


def unknown_events(
    detect: Callable[[Iterable[Recording]], Iterable[Event]], inputs: Inputs, given: Any
) -> Iterator[tuple[Event, Clip]]:
    """Each unknown event of a recording or of a list of them, in one pass, and its clip."""
    for index, source in enumerate(given if isinstance(given, list | tuple) else [given]):
        is_path = isinstance(source, str | os.PathLike)
        read = read_recordings(Path(source), inputs.stated, inputs.columns) if is_path else [source]
        for recording in read:
            recent = deque[Recording]()
            name = str(index) if hasattr(source, 'shape') else None
            for event in detect(_remembered(inputs.pieces(recording, 1), recent, name)):
                if event.label is None:
                    yield event, _clip(event, recent)


def _remembered(
    pieces: Iterable[Recording], recent: deque[Recording], name: str | None
) -> Iterator[Recording]:
    follower = Follower()
    for piece in pieces:
        piece = piece if piece.slotted or piece.track_ids else follower(piece)
        piece.name = name or piece.name
        recent.append(piece)
        while piece.frames[0] - recent[0].frames[-1] > KEPT:
            recent.popleft()
        yield piece


def _clip(event: Event, recent: Iterable[Recording]) -> Clip:
    span = Interval(event.start, event.stop, track=track_name(event.person))
    return to_clips(recent, intervals=[span])[0]
