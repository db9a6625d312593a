"""The main actor's events, with unknown spans between them, so that every frame has a label."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mmossar.poses.clip import Clip
from mmossar.poses.clips import to_frames
from mmossar.poses.people import shows_body
from mmossar.poses.recording import Recording
from mmossar.runtime.inputs import joined
from mmossar.runtime.predictions import Span
from mmossar.runtime.track import Judge, Track, join

WINDOWS = 4  # typical actions whose frames are taken at a time


def timeline(model: Judge, pieces: Iterator[Recording], pace: float | None) -> Iterator[Span]:
    """Yield spans that cover the frames of cleaned pieces in order. See ``Track`` for ``pace``."""
    first = next(pieces)
    track = Track(model, first.fps, pace, everything=True)
    frames = to_frames(itertools.chain([first], pieces), model.layout)
    held = None
    for span in _spans(model, track, frames):
        span = replace(span, name=first.name)
        if held is None:
            held = span
        elif held.reason and held.stop < track.absence - 1:  # The first detections were missed.
            held = replace(span, start=0)
        elif span.reason and span.stop - span.start < track.absence - 1:  # The last were.
            held = replace(held, stop=span.stop)
        elif held.label is span.label is None and held.reason == span.reason:
            held = join(held, span)
        else:
            yield held
            held = span
    assert held
    yield held


def _spans(model: Judge, track: Track, frames: Iterator[np.ndarray]) -> Iterator[Span]:
    """The track's spans, and one with a ``reason`` for each gap between them."""
    read = covered = 0
    vacant = np.zeros(0)

    def gap(stop: int) -> Iterator[Span]:
        if covered < stop:
            yield Span.of(model.predict([Clip('', vacant)], hints=False)[0], '', covered, stop)

    while True:
        if some := list(
            itertools.islice(frames, max(1, round(WINDOWS * model.manifest['window'])))
        ):
            poses = joined(some)
            seen = shows_body(poses).any(0)
            vacant = vacant if seen.all() else poses[:, ~seen][:, -1:]
            verdicts = track.extend(
                read + np.flatnonzero(seen), poses[:, seen], read + len(some) - 1
            )
            read += len(some)
        for span, _ in verdicts if some else track.close():
            yield from gap(span.start)
            yield span
            covered = span.stop
        if not some:
            yield from gap(read)
            return
