"""The poses of unknown events, for ``discover`` to group."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmossar.formats import Clip, Recording, read_recordings
from mmossar.poses.arrays import as_recording
from mmossar.poses.clips import to_clips
from mmossar.poses.intervals import Interval, track_name
from mmossar.runtime.detector import Detector
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.predictions import Event
from mmossar.runtime.track import Judge

KEPT = 2**13  # frames; a longer event is known by its end


def unknown_events(
    model: Judge, inputs: Inputs, given: Any, fps: float | None
) -> Iterator[tuple[Event, Clip]]:
    """Each unknown event of a recording or of a list of them, in one pass, and its clip."""
    for index, source in enumerate(given if isinstance(given, list | tuple) else [given]):
        if isinstance(source, str | os.PathLike):
            read: Any = read_recordings(Path(source), inputs.stated, inputs.columns)
        else:
            is_array = hasattr(source, 'shape')
            read = [as_recording(source, inputs.stated, str(index)) if is_array else source]
        for recording in read:
            yield from _of_one(Detector(model, inputs, fps), recording)


def _of_one(detector: Detector, recording: Any) -> Iterator[tuple[Event, Clip]]:
    recent = deque[Recording]()

    def remember(piece: Recording) -> None:
        recent.append(piece)
        while piece.frames[0] - recent[0].frames[-1] > KEPT:
            recent.popleft()

    detector.on_piece = remember
    for event in detector.run(recording):
        if event.label is None:
            span = Interval(event.start, event.stop, track=track_name(event.person))
            yield event, to_clips(recent, intervals=[span], fps=event.fps)[0]
