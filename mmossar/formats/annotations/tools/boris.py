"""BORIS's project files, and its exports of aggregated and of tabular events."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from mmossar.formats.annotations.bounds import value_of
from mmossar.formats.annotations.tools.marks import Mark
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.formats.table import cell, rows_of
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded

TITLE = 'BORIS'
PLAYER = re.compile(r'player #\d+:', re.IGNORECASE)
NOBODY = 'no focal subject'
AGGREGATED = {'start (s)': 'start', 'stop (s)': 'stop'}


class _Event(NamedTuple):
    """``status`` is ``start``, ``stop``, ``point``, or ``state`` for either of the first two."""

    time: float
    subject: str
    behavior: str
    modifiers: str
    status: str
    line: int = 0


class _Observation(NamedTuple):
    """The ``media`` of the first player run one after another, from the time ``offset``."""

    name: str
    media: tuple[str, ...]
    lengths: tuple[float, ...]
    offset: float


class _Lengths(msgspec.Struct):
    length: dict[str, Any] = {}


class _Saved(msgspec.Struct, rename=dict(offset='time offset')):
    events: list[list[Any]]
    file: dict[str, list[str]] | list[str] = {}
    media_info: _Lengths = msgspec.field(default_factory=_Lengths)
    offset: float | None = None


class _Behavior(msgspec.Struct):
    code: str
    type: str


class _Project(msgspec.Struct):
    observations: dict[str, _Saved]
    behaviors_conf: dict[str, _Behavior]


def takes(head: str) -> bool:
    return all(re.search(title, head) for title in (r'(?i)observation.id\b', r'(?i)\bbehavior\b'))


def read(file: File) -> Iterator[Mark]:
    observations = _project(file) if file.name.lower().endswith('.boris') else _export(file)
    for observation, events in observations.items():
        for first, last in _paired(observation, events):
            person = '' if folded(first.subject) == NOBODY else first.subject
            for names, start, stop in _in_media(observation, first.time, last.time):
                yield Mark(names, start, stop, first.behavior, person, line=first.line)


def _project(file: File) -> dict[_Observation, list[_Event]]:
    project = parse_json(file.content(), _Project)
    states = {each.code for each in project.behaviors_conf.values() if 'state' in each.type.lower()}
    observations = {}
    for name, saved in project.observations.items():
        media = tuple(saved.file.get('1', ()) if isinstance(saved.file, dict) else ())
        lengths = tuple(
            filter(None, (value_of(str(saved.media_info.length.get(at))) for at in media))
        )
        rows = msgspec.convert([row[:4] for row in saved.events], list[tuple[float, str, str, str]])
        observations[_Observation(name, media, lengths, saved.offset or 0)] = [
            _Event(*row, 'state' if row[2] in states else 'point') for row in sorted(rows)
        ]
    return observations


def _export(file: File) -> dict[_Observation, list[_Event]]:
    """Before version 8, tabular events have the observation's facts above their header."""
    # Unquoted cells hold bars and semicolons, so the header tells the separator.
    separator = re.search(r'(?i)\bbehavior\W?([,;\t|])', text := file.text())
    rows = rows_of(text, separator[1] if separator else None)
    keys = ([*map(folded, row.cells)] for row in rows)
    start = next((at for at, own in enumerate(keys) if {'behavior', 'subject'} <= {*own}), None)
    if start is None:
        raise InputError('it has no columns Subject and Behavior. Export the aggregated events.')
    titles = [*map(folded, rows[start].cells)]
    above = {folded(row.cells[0]): cell(row, 1) for row in rows[:start]}
    observations: dict[_Observation, list[_Event]] = defaultdict(list)
    for row in rows[start + 1 :]:
        if row.cells == rows[start].cells or not any(row.cells[1:]):
            continue
        facts = above | dict(zip(titles, row.cells))
        source = _first(facts, 'source', 'media file', 'media file path')
        media = _first_player(source) if source != 'NA' else ()
        lengths = tuple(
            filter(None, map(value_of, _first_player(_first(facts, 'media duration (s)'))))
        )
        offset = value_of(_first(facts, 'time offset (s)') or '0') or 0
        events = observations[_Observation(_first(facts, 'observation id'), media, lengths, offset)]
        status = folded(_first(facts, 'status', 'behavior type'))
        modifiers = '|'.join(facts.get(title, '') for title in titles if 'modifier' in title)
        said = _first(facts, 'subject'), _first(facts, 'behavior'), modifiers
        for title, own in (AGGREGATED if 'start (s)' in titles else dict(time=status)).items():
            if (time := value_of(_first(facts, title))) is None:
                raise InputError(
                    f'line {row.line} has no time under {title.capitalize()}. Mend the event in '
                    'BORIS, and export the events again.'
                )
            events.append(_Event(time, *said, own, row.line))
    names = [each.name for each in observations]
    if len({*names}) < len(names):
        raise InputError(
            'an observation has several media files, whose lengths this export lacks. Give the '
            'project file.'
        )
    return observations


def _first(facts: dict[str, str], *titles: str) -> str:
    return next((facts[title] for title in titles if title in facts), '')


def _first_player(text: str) -> tuple[str, ...]:
    own = next(filter(None, PLAYER.split(text.partition('|')[0])), '')
    return tuple(filter(None, map(str.strip, own.split(';'))))


def _paired(observation: _Observation, events: list[_Event]) -> Iterator[tuple[_Event, _Event]]:
    running: dict[tuple, _Event] = {}
    stray = None
    for event in events:
        key = event.subject, event.behavior, event.modifiers
        if event.status == 'point':
            yield event, event
        elif key in running and event.status != 'start':
            yield running.pop(key), event
        elif key not in running and event.status != 'stop':
            running[key] = event
        else:
            stray = stray or running.get(key, event)
    if stray := stray or next(iter(running.values()), None):
        raise InputError(
            f'in the observation {observation.name}, {stray.behavior} at {stray.time:g} s lacks '
            'its start or its stop. Mend it with "Fix unpaired events" in BORIS.'
        )


def _in_media(
    observation: _Observation, start: float, stop: float
) -> Iterator[tuple[tuple[str, ...], float, float]]:
    """An event's part of each media file, in that file's own time."""
    name, media, lengths, offset = observation
    if len(media) < 2:
        yield (*media, name), round(start - offset, 6), round(stop - offset, 6)
        return
    if len(lengths) != len(media):
        raise InputError(
            f'the observation {name} has several media files, but not their lengths. Open and '
            'save it in BORIS, and give the project file.'
        )
    edges = [*itertools.accumulate(lengths[:-1], initial=offset), float('inf')]
    for path, (begin, end) in zip(media, itertools.pairwise(edges)):
        if start < end and (begin < stop or begin == start):
            yield (path,), round(max(start, begin) - begin, 6), round(min(stop, end) - begin, 6)
