"""A model's events in annotated recordings against their intervals, as plain data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmossar.evaluation import events as metrics
from mmossar.evaluation.events import INSTANT, OVERLAPS, Truth
from mmossar.evaluation.predictions import label_notes
from mmossar.poses.recording import Recording, part_of
from mmossar.runtime import Event, Model
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.labels import class_of

OVERLAP = 0.5  # of the main figures


def evaluate_recordings(
    model: Model, recordings: Sequence[Recording], layout: Any = None
) -> dict[str, Any]:
    """Detect in recordings of distinct names, whose ``intervals`` are in frames.

    See :func:`mmossar.evaluate` for the keys.
    """
    given = [
        Truth(each.name, at.start, at.stop, at.label, at.track)
        for each in recordings
        for at in each.intervals or ()
    ]
    truths = metrics.in_terms_of(model.labels, given)
    overlap = INSTANT if {at.stop - at.start for at in truths} == {1} else OVERLAP
    found = [(each, list(model.detect(each, layout=layout))) for each in recordings]
    events = [event for each, own in found for event in own if _is_annotated(event, each)]
    hits = metrics.match(events, truths, overlap)
    lengths = {each.name: (int(each.frames[-1]) + 1, each.fps or model.fps) for each in recordings}
    timed = all(fps for _, fps in lengths.values())
    minutes = metrics.background_minutes(truths, lengths) if timed else None
    alarms = len(metrics.false_alarms(events, truths))
    return dict(
        recordings=len(recordings),
        known_events=sum(at.label is not None for at in truths),
        unknown_events=sum(at.label is None for at in truths),
        threshold=model.threshold,
        overlap=overlap,
        **_main_figures(metrics.f1_scores(events, truths, overlap)),
        overlaps=[
            dict(overlap=each, **metrics.f1_scores(events, truths, each))
            for each in (*OVERLAPS * (overlap is not INSTANT), INSTANT)
        ],
        false_alarms=alarms,
        background_minutes=minutes,
        false_alarms_per_minute=alarms / minutes if minutes else None,
        **_live(model, found, layout, truths, overlap),
        classes=_classes(model.labels, events, truths, hits),
        timelines=_timelines(lengths, events, given, truths, hits),
        notes=_notes(model, recordings, given),
    )


def _is_annotated(event: Event, recording: Recording) -> bool:
    """Where the intervals name tracks, another track may just lack labels."""
    tracks = {at.track for at in recording.intervals or ()} or {None}
    return any(metrics.is_of(event, track) for track in tracks)


def _main_figures(scores: dict[str, dict[str, Any]]) -> dict[str, float | None]:
    known = {key: scores['known'][key] for key in ('f1', 'precision', 'recall')}
    return dict(known, unknown_f1=scores['unknown']['f1'])


def _live(
    model: Model,
    found: Sequence[tuple[Recording, list[Event]]],
    layout: Any,
    truths: Sequence[Truth],
    overlap: float | None,
) -> dict[str, Any]:
    pairs = [
        (event, frames)
        for each, own in found
        for event, frames in _replayed(model, each, layout, own)
        if _is_annotated(event, each)
    ]
    events, decided = [event for event, _ in pairs], [frames for _, frames in pairs]
    frames = metrics.delays(events, decided, truths, overlap)
    seconds = [late / fps for at, late in frames.items() if (fps := events[at].fps or model.fps)]
    return dict(
        live_f1=metrics.f1_scores(events, truths, overlap)['known']['f1'],
        delay_frames=float(np.median([*frames.values()])) if frames else None,
        delay_seconds=float(np.median(seconds)) if 0 < len(seconds) == len(frames) else None,
    )


def _replayed(
    model: Model, recording: Recording, layout: Any, expected: Sequence[Event]
) -> Iterator[tuple[Event, int]]:
    """Each event of a live detector, and how many frames that had been given by then.

    No event is decided before it stops, so frames come singly only while one that has is awaited.
    """
    detector, done = model.detector(recording.fps, layout), 0
    awaited = Counter(event.stop for event in expected)
    for piece in Inputs(model.layout, layout).pieces(recording, 1):
        at = 0
        while at < len(piece.frames):
            until = np.searchsorted(piece.frames + 1, min(awaited, default=np.inf))
            part = part_of(piece, slice(at, at := max(int(until), at + 1)))
            done, events = int(part.frames[-1]) + 1, detector.feed(part)
            awaited -= Counter(event.stop for event in events)
            yield from ((event, done) for event in events)
    yield from ((event, done) for event in detector.flush())


def _classes(
    labels: Sequence[Any], events: Sequence[Event], truths: Sequence[Truth], hits: dict[int, int]
) -> list[dict[str, Any]]:
    matched = [events[index] for index in hits]
    counts = [Counter(each.label for each in own) for own in (matched, events, truths)]
    return [
        dict(label=label, **metrics.rates(*(count[label] for count in counts)))
        for label in (*labels, None)
    ]


def _timelines(
    lengths: dict[str, tuple[int, Any]],
    events: Sequence[Event],
    given: Sequence[Truth],
    truths: Sequence[Truth],
    hits: dict[int, int],
) -> list[dict[str, Any]]:
    lines: dict[str, dict[str, Any]] = {
        name: dict(name=name, frames=frames, fps=fps, truths=[], events=[])
        for name, (frames, fps) in lengths.items()
    }

    def add(key: str, at: Event | Truth, **facts: Any) -> None:
        person = list(at.person) if isinstance(at.person, tuple) else at.person
        lines[at.name][key].append(dict(person=person, start=at.start, stop=at.stop, **facts))

    found = {*hits.values()}
    for row, (own, truth) in enumerate(zip(given, truths)):
        known = truth.label is not None
        add('truths', truth, label=(truth if known else own).label, known=known, hit=row in found)
    for index, event in enumerate(events):
        facts = dict(label=event.label, known=event.label is not None, hit=index in hits)
        add('events', event, **facts, nearest=event.nearest, score=event.score)
    return list(lines.values())


def _notes(model: Model, recordings: Sequence[Recording], given: Sequence[Truth]) -> list[str]:
    notes = [*dict.fromkeys(text for each in recordings for text in (*each.warnings, *each.notes))]
    if not all(each.fps for each in recordings):
        used = f"the model's {model.fps:g} is used" if model.fps else 'no figure is in time'
        notes.append(f'Not every recording states its frame rate, so {used}. Give it with --fps.')
    indices = {at.label: class_of(at.label, model.labels) for at in given}
    return notes + (label_notes(model.labels, indices, 'interval') if indices else [])
