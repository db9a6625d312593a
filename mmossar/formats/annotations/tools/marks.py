"""From a tool's annotations, by tier and person, to the rows of an annotation table."""

import fnmatch
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mmossar.formats.annotations.rows import ROLES, Annotation, Annotations
from mmossar.formats.reader import Columns
from mmossar.formats.table import plain_values
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded, listed

REACH = 1.0  # seconds on each side of an instant
PEOPLE = {'subject', 'participant'}


class Mark(NamedTuple):
    """One annotation. An instant has ``start == stop``.

    Attributes:
        names: What its recording may be called, the likeliest first.
        tier: ELAN's tier, or Label Studio's control.
        unit: ``seconds``, ``frames``, or None for whole numbers that may be either.
    """

    names: tuple[str, ...]
    start: float
    stop: float
    label: str
    person: str = ''
    tier: str = ''
    line: int = 0
    unit: str | None = 'seconds'
    note: str = ''


def as_table(
    marks: Iterable[Mark], columns: Columns, choose: Callable[[Sequence[str]], str]
) -> Annotations:
    """A recording's only person is its group. Several people in one are its tracks too.

    Args:
        columns: ``label`` names the tiers to read, and ``ignore`` others, or the people.
        choose: Gives the one of a recording's names that is on the disk.
    """
    wanted, ignored = (_patterns(columns.get(role, ())) for role in ('label', 'ignore'))
    recordings, tiers = defaultdict(list), set()
    for mark in marks:
        tiers.add(mark.tier)
        if not _fits(mark.tier, ignored) and (not wanted or _fits(mark.tier, wanted)):
            recordings[mark.names].append(mark)
    if wanted and tiers and not recordings:
        raise InputError(
            f'it has no annotation on a tier {listed(wanted)}. Its tiers are: '
            f'{listed(sorted(filter(None, tiers))) or "none"}.'
        )
    rows, units, notes = [], set(), dict[str, None]()
    spans: dict[tuple, list] = defaultdict(list)
    for names, own in recordings.items():
        own, name = _widened(_labelled(own, chosen=bool(wanted))), choose(names)
        span = min(mark.start for mark in own), max(mark.stop for mark in own)
        for key in {(name, mark.person) for mark in own}:
            if any(start < span[1] and span[0] < stop for start, stop in spans[key]):
                raise InputError(
                    f'it annotates the same time of {name} twice. Export one annotation of each '
                    'recording, and give each recording its own name.'
                )
            spans[key].append(span)
        people = plain_values(mark.person for mark in own)
        several = len({*people.values()} - {None}) > 1
        for mark in own:
            person = None if PEOPLE & ignored else people[mark.person]
            facts = mark.label or None, person, person if several else None
            at = Interval(max(mark.start, 0), mark.stop, *facts, mark.unit == 'seconds')
            rows.append(Annotation.checked(mark.line, name, at))
            units.add(mark.unit)
            notes[mark.note] = None
    rest = {role: own for role, own in columns.items() if role not in ROLES}
    rest['ignore'] = [
        each for each in ignored - PEOPLE if not any(_fits(tier, {each}) for tier in tiers)
    ]
    unit = None if None in units else min(map(str, units), default='seconds')
    return Annotations(rows, {}, unit, (*filter(None, notes),), rest)


def _patterns(titles: str | Sequence[str]) -> set[str]:
    return {*map(folded, [titles] if isinstance(titles, str) else titles)}


def _fits(tier: str, patterns: set[str]) -> bool:
    return any(each == folded(tier) or fnmatch.fnmatch(folded(tier), each) for each in patterns)


def _labelled(marks: list[Mark], chosen: bool) -> list[Mark]:
    """The marks of the tiers that hold labels. If none does, each tier is named for its action."""
    tiers = {mark.tier: mark.person for mark in marks if mark.label}
    if not tiers:
        return [mark._replace(label=mark.tier) for mark in marks]
    people = {*tiers.values()}
    if not chosen and len(tiers) > 1 and len(people - {''}) < len(tiers):
        raise InputError(
            f'any of its tiers {listed(tiers)} may hold the actions. Name one or more, as in '
            f'--columns label={next(iter(tiers))}.'
        )
    return [mark for mark in marks if mark.tier in tiers]


def _widened(marks: list[Mark]) -> list[Mark]:
    """Put an interval around each instant, which reaches at most half way to its neighbours."""
    instants = defaultdict(set)
    for mark in marks:
        if mark.start == mark.stop:
            instants[mark.person].add(mark.start)
    reach = {}
    for person, own in instants.items():
        times = sorted(own)
        for before, time, after in zip([-times[0], *times], times, [*times[1:], float('inf')]):
            reach[person, time] = min(REACH, (time - before or REACH) / 2, (after - time) / 2)
    note = f'An instant stands for up to {REACH:g} s on each side of it.'
    return [
        mark._replace(start=mark.start - half, stop=mark.stop + half, note=note)
        if mark.start == mark.stop and (half := reach[mark.person, mark.start])
        else mark
        for mark in marks
    ]
