"""Cut a file's records into takes, and give their frames numbers and times."""

import collections
import itertools
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mmossar.formats.dumps.poses import Poses
from mmossar.formats.dumps.records import Record
from mmossar.formats.frames import Frame, ahead, rate
from mmossar.formats.numbering import counts_frames, frame_keys
from mmossar.poses.motion import unrelated
from mmossar.poses.recording import PIECE

UNITS = dict(s=1, sec=1, secs=1, seconds=1, ms=1e-3, msec=1e-3, millis=1e-3, us=1e-6, ns=1e-9)
SLOWEST = 2  # seconds between frames; a longer step is in a smaller unit
LOOK = 16  # records that show whether a fall in their numbers begins a take
IMAGE = re.compile(r'\.(jpe?g|png|bmp|webp)$', re.IGNORECASE)
PHOTOS = 'Images whose poses do not follow from one another are a clip each.'


def frames_of(records: Iterable[Record], poses: Poses) -> Iterator[Frame]:
    for take, run in itertools.groupby(_takes(records), lambda pair: pair[0]):
        yield from _frames(take, (record for _, record in run), poses)


def _takes(records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """Name each record's take: its list, until its label or clip changes or its numbers restart."""
    records = iter(records)
    queue = collections.deque(itertools.islice(records, LOOK))
    counts: collections.Counter[tuple] = collections.Counter()
    identity, last, rising, seen = None, None, True, set[tuple]()
    while queue:
        record = queue.popleft()
        queue.extend(itertools.islice(records, 1))
        facts, order = record.facts, _order(record)
        own = record.path, *map(facts.get, ('label', 'group', 'clip'))
        if identity and own[0] == identity[0] and not record.parts and not any(own[1:]):
            own = identity  # A frame of nobody need not repeat the label.
        falls = order is not None and last is not None and order < last
        if own != identity or (falls and rising and _restarts([record, *queue], seen)):
            identity, rising, seen = own, True, set()
            count = counts[record.path]
            counts[record.path] += 1
            take = ''.join(f'[{key}]' for key in (*record.path, *[count] * bool(count)))
        elif falls:
            rising = False
        if len(seen) < PIECE:
            seen.add((order, _who(record)))
        last = order
        yield take, record


def _order(record: Record) -> float | None:
    order = record.facts.get('frame', record.facts.get('time'))
    return None if isinstance(order, str) or order != order else order


def _who(record: Record) -> Hashable:
    return record.facts.get('track'), record.facts.get('side')


def _restarts(records: Sequence[Record], seen: set) -> bool:
    """Whether records go over a take's frames again, and are not just out of order."""
    if any((_order(record), _who(record)) in seen for record in records):
        return True
    times = [_order(record) or 0 for record in records[: LOOK // 2]]
    known = _who(records[0]) in {who for _, who in seen}
    return 'frame' not in records[0].facts and known and len(seen) > 3 and times == sorted(times)


def _frames(take: str, records: Iterator[Record], poses: Poses) -> Iterator[Frame]:
    """One take's frames, with their numbers and times."""
    first, records = ahead(records)
    facts = _facts({**first[0].context, **first[0].facts})
    seconds = _unit(first)
    if _are_photos(first):
        for index, record in enumerate(records):
            for frame in poses.frames([[record]], {**facts, 'notes': [PHOTOS]}):
                yield frame._replace(take=f'{take}[{record.facts.get("image", index)}]')
        return
    runs = itertools.groupby(_keyed(first, records, bool(take), seconds), lambda pair: pair[0])
    groups = ((key, [pair[1] for pair in itertools.islice(run, PIECE)]) for key, run in runs)
    while batch := list(itertools.islice(groups, PIECE)):
        for (key, own), frame in zip(batch, poses.frames([own for _, own in batch], facts)):
            time = own[0].facts.get('time')
            time = time * seconds if seconds and isinstance(time, int | float) else None
            yield frame._replace(key=key, time=time, take=take)


def _keyed(
    first: list[Record], records: Iterator[Record], later: bool, seconds: float | None
) -> Iterator[tuple[Any, Record]]:
    """Each record's frame number or, if the records have none, what sorts them."""
    role = next((r for r in ('frame', 'name') if all(r in each.facts for each in first)), None)
    values = [record.facts[role] for record in first] if role else []
    if any(isinstance(value, str) for value in values):
        key_of = frame_keys(values)
    elif values:
        # A take that follows another in one list may go on counting.
        origin = min(values) if later and min(values) > len(values) / 2 else 0
        counted = counts_frames([value - origin for value in values])
        key_of = (lambda value: int(value - origin)) if counted else float
    index, last, who = -1, None, set[Hashable]()
    for record in records:
        if role:
            if type(value := record.facts.get(role)) not in {type(values[0]), type(values[-1])}:
                raise ValueError('only some of its frames are numbered')
            yield key_of(value), record
            continue
        # Rows of one time that are of different people or hands make one frame.
        time = _order(record)
        if time is None or time != last or _who(record) in who:
            index, who = index + 1, set()
        who.add(_who(record))
        last = time
        yield (time or 0, index) if seconds else index, record


def _unit(records: Sequence[Record]) -> float | None:
    """The seconds in one unit of the records' times, or None if they are no times."""
    times = [record.facts.get('time') for record in records]
    if not all(isinstance(time, int | float) and math.isfinite(time) for time in times):
        return None
    steps = np.diff(np.unique(np.array(times, np.float64)))
    step = float(np.median(steps)) if len(steps) else 1
    if step == 1:  # MediaPipe asks for rising timestamps, and a counter will do.
        return None
    likely = next((unit for unit in (1, 1e-3, 1e-6) if step * unit < SLOWEST), 1e-9)
    return UNITS.get(records[0].facts['unit'], likely)


def _facts(said: dict[str, Any]) -> dict[str, Any]:
    width, height, fps = (rate(said.get(role)) for role in ('width', 'height', 'fps'))
    size = (int(width), int(height)) if width and height else None
    return dict(label=said.get('label'), subject=said.get('group'), fps=fps, image_size=size)


def _are_photos(records: Sequence[Record]) -> bool:
    names = [str(record.facts.get('image', record.facts.get('name'))) for record in records]
    if 'frame' in records[0].facts or not all(map(IMAGE.search, names)):
        return False
    return unrelated([record.parts[0].values for record in records if record.parts])
