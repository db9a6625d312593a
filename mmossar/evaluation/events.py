"""Detected events against true intervals: one-to-one matching, F1, false alarms and delay."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmossar.poses.intervals import track_keys
from mmossar.runtime.labels import class_of
from mmossar.runtime.predictions import Event, Label

OVERLAPS = 0.1, 0.25, 0.5, 0.75
INSTANT = None  # in place of an overlap: a hit holds exactly one true instant


class Truth(NamedTuple):
    """A true action in ``frames[start:stop]`` of the recording ``name``.

    An instant is one frame long. The ``label`` None is an unknown action, and the ``person`` None
    is anyone.
    """

    name: str
    start: int
    stop: int
    label: Label | None
    person: Hashable = None


def in_terms_of(known: Sequence[Label], truths: Sequence[Truth]) -> list[Truth]:
    """Spell each label as the model does, with None for those that it lacks."""
    indices = {label: class_of(label, known) for label in {truth.label for truth in truths}}
    names = {label: known[index] for label, index in indices.items() if index >= 0}
    return [truth._replace(label=names.get(truth.label)) for truth in truths]


def match(
    events: Sequence[Event], truths: Sequence[Truth], overlap: float | None = 0.5
) -> dict[int, int]:
    """Pair events with truths of the same recording, person and label, greatest overlap first.

    Args:
        overlap: The least intersection over union. With ``INSTANT``, an event must hold the
            middle frame of its truth, and that of no other.

    Returns:
        The index of the truth for the index of each hit.

    Example:
        >>> events = [Event('a', 0, start, 20, 'wave', 'wave', 1.0) for start in (0, 8)]
        >>> match(events, [Truth('a', 10, 20, 'wave')])
        {1: 0}
    """
    pairs = []
    for index, (event, rows) in enumerate(zip(events, _touched(events, truths))):
        if overlap is INSTANT:
            rows = [row for row in rows if event.start <= _middle(truths[row]) < event.stop]
            rows = rows if len(rows) == 1 else []
        for row in rows:
            shared = _iou(event, truths[row])
            if truths[row].label == event.label and shared >= (overlap or 0):
                pairs.append((-shared, index, row))
    hits, taken = dict[int, int](), set[int]()
    for _, index, row in sorted(pairs):
        if index not in hits and row not in taken:
            hits[index] = row
            taken.add(row)
    return hits


def f1_scores(
    events: Sequence[Event], truths: Sequence[Truth], overlap: float | None = 0.5
) -> dict[str, dict[str, Any]]:
    """The :func:`rates` of ``known`` and of ``unknown`` events. See :func:`in_terms_of`."""
    hits = [events[index] for index in match(events, truths, overlap)]
    return {
        kind: rates(
            *(sum((at.label is None) == unknown for at in own) for own in (hits, events, truths))
        )
        for kind, unknown in (('known', False), ('unknown', True))
    }


def rates(hits: int, found: int, true: int) -> dict[str, Any]:
    """The counts, with ``precision``, ``recall`` and ``f1`` in per cent, or None if undefined."""
    return dict(
        hits=hits,
        found=found,
        true=true,
        precision=100 * hits / found if found else None,
        recall=100 * hits / true if true else None,
        f1=200 * hits / (found + true) if found + true else None,
    )


def false_alarms(events: Sequence[Event], truths: Sequence[Truth]) -> list[Event]:
    """The known events in the background: no truth holds their middle, and they hold no truth's."""
    return [
        event
        for event, rows in zip(events, _touched(events, truths))
        if event.label is not None
        and not any(
            outer.start <= _middle(inner) < outer.stop
            for row in rows
            for outer, inner in ((event, truths[row]), (truths[row], event))
        )
    ]


def background_minutes(truths: Sequence[Truth], lengths: Mapping[str, tuple[int, float]]) -> float:
    """The time outside every truth, summed over the people whom a recording's truths name.

    Args:
        lengths: The frames and the frame rate of each recording.
    """
    by_name, minutes = _rows_by_name(truths), 0.0
    for name, (frames, fps) in lengths.items():
        own = [truths[row] for row in by_name[name]]
        for person in {truth.person for truth in own} - {None} or {None}:
            idle = np.ones(frames, bool)
            for truth in own:
                if truth.person in (None, person):
                    idle[truth.start : truth.stop] = False
            minutes += int(idle.sum()) / fps / 60
    return minutes


def delays(
    events: Sequence[Event],
    decided: Sequence[int],
    truths: Sequence[Truth],
    overlap: float | None = 0.5,
) -> dict[int, int]:
    """The frames from the end of its truth until it was reported, for the index of each known hit.

    Args:
        decided: How many frames a live detector had been given when it returned each event.
    """
    return {
        index: decided[index] - truths[row].stop
        for index, row in match(events, truths, overlap).items()
        if events[index].label is not None
    }


def _touched(events: Sequence[Event], truths: Sequence[Truth]) -> Iterator[list[int]]:
    """For each event, the truths of its recording and person that share a frame with it."""
    by_name = _rows_by_name(truths)
    bounds = {
        name: (
            np.array([truths[row].start for row in rows]),
            np.maximum.accumulate([truths[row].stop for row in rows]),
        )
        for name, rows in by_name.items()
    }
    for event in events:
        starts, reach = bounds.get(event.name, ((), ()))
        near = slice(
            np.searchsorted(reach, event.start, 'right'), np.searchsorted(starts, event.stop)
        )
        yield [
            row
            for row in by_name[event.name][near]
            if truths[row].stop > event.start and is_of(event, truths[row].person)
        ]


def is_of(event: Event, person: Hashable) -> bool:
    """Whether the person, or with None anyone, takes part in the event."""
    return person is None or track_keys(person) <= track_keys(event.person)


def _rows_by_name(truths: Sequence[Truth]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row in sorted(range(len(truths)), key=lambda row: truths[row].start):
        rows[truths[row].name].append(row)
    return rows


def _middle(span: Event | Truth) -> int:
    return (span.start + span.stop) // 2


def _iou(event: Event, truth: Truth) -> float:
    shared = min(event.stop, truth.stop) - max(event.start, truth.start)
    return shared / (max(event.stop, truth.stop) - min(event.start, truth.start))
