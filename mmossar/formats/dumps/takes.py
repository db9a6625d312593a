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
from mmossar.formats.motion import jumps, unrelated
from mmossar.formats.numbering import counts_frames, frame_keys
from mmossar.formats.tables.frames import RATES, UNITS
from mmossar.formats.tables.takes import GOES_ON
from mmossar.poses.clip import MAX_FRAMES
from mmossar.poses.recording import PIECE

LOOK = 16  # records that show whether a fall in their numbers begins a take
RUN = 6  # records on each side of a change, in which a key that names takes is constant
IMAGE = re.compile(r'\.(jpe?g|png|bmp|webp)$', re.IGNORECASE)
TAKES = 'A JSON file holds several takes, which are a clip each.'
LABELS = 'Labels are read from the JSON files. If they are none, give --columns ignore=KEY.'
PHOTOS = 'Records whose poses do not follow from one another are a clip each.'


def frames_of(records: Iterable[Record], poses: Poses) -> Iterator[Frame]:
    for take, run in itertools.groupby(_takes(records), lambda pair: pair[0]):
        yield from _frames(take, (record for _, record in run), poses)


def _takes(records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """Name each record's take: its list, until its label or clip changes or its numbers restart."""
    records = iter(records)
    queue = collections.deque(itertools.islice(records, LOOK))
    # A key such as "sequence" that changes with every pose of a motion counts frames.
    clips = {(record.path, record.facts.get('clip')) for record in queue}
    counter = len(clips) == len(queue) > 2 and not _unrelated(queue)
    roles = ('label', 'group') if counter else ('label', 'group', 'clip')
    counts: collections.Counter[tuple] = collections.Counter()
    identity, last, rising, seen = None, None, True, set[tuple]()
    before = collections.deque[Record](maxlen=RUN)
    while queue:
        key, cut = _other_key(before, queue) if 'clip' not in queue[0].facts else (None, False)
        before.append(record := queue.popleft())
        queue.extend(itertools.islice(records, 1))
        facts, order = record.facts, _order(record)
        own = record.path, *map(facts.get, roles)
        if identity and own[0] == identity[0] and not record.parts and not any(own[1:]):
            own = identity  # A frame of nobody need not repeat the label.
        falls = order is not None and last is not None and order < last
        if cut or own != identity or (falls and rising and _restarts([record, *queue], seen)):
            identity, rising, seen = own, True, set()
            count = counts[record.path]
            counts[record.path] += 1
            take = ''.join(f'[{key}]' for key in (*record.path, *[count] * bool(count)))
        else:
            rising = rising and not falls
            record = record._replace(facts=facts | dict(passed=key)) if key else record
        if len(seen) < PIECE:
            seen.add((order, _who(record)))
        last = order
        yield take, record


def _other_key(before: Sequence[Record], after: Sequence[Record]) -> tuple[str | None, bool]:
    """A key with no role that changes between two runs of records, and whether the pose jumps."""
    if len(before) < RUN or len(after) < RUN or 'others' not in after[0].facts:
        return None, False
    for key, new in after[0].facts['others'].items():
        around = [*before, *itertools.islice(after, RUN)]
        values = [record.facts.get('others', {}).get(key) for record in around]
        if values[0] != new and values == [values[0]] * RUN + [new] * RUN:
            shown = all(record.parts for record in around)
            return key if shown else None, shown and jumps([r.parts[0].values for r in around])
    return None, False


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
    facts['notes'] = [TAKES] * bool(take) + [LABELS] * (facts['label'] is not None)
    passed = [record.facts['passed'] for record in first if 'passed' in record.facts]
    facts['warnings'] = [GOES_ON.format(key) for key in passed[:1]]
    unit = _unit(first)
    if _are_photos(first):
        for index, record in enumerate(records):
            for frame in poses.frames([[record]], {**facts, 'notes': [*facts['notes'], PHOTOS]}):
                yield frame._replace(take=f'{take}[{index}]')
        return
    runs = itertools.groupby(_keyed(first, records, bool(take)), lambda pair: pair[0])
    groups = ((key, [pair[1] for pair in itertools.islice(run, PIECE)]) for key, run in runs)
    while batch := list(itertools.islice(groups, PIECE)):
        for (key, own), frame in zip(batch, poses.frames([own for _, own in batch], facts)):
            time = own[0].facts.get('time')
            time = time / unit if unit and isinstance(time, int | float) else None
            yield frame._replace(key=key, time=time, take=take)


def _keyed(
    first: list[Record], records: Iterator[Record], later: bool
) -> Iterator[tuple[Any, Record]]:
    """Each record's frame number or, if the records have none, what sorts them."""
    shown = [record for record in first if record.parts] or first
    role = next((r for r in ('frame', 'name') if all(r in each.facts for each in shown)), None)
    if not role:
        yield from _counted(records, timed=_unit(first) is not None)
        return
    values = [record.facts[role] for record in first if role in record.facts]
    named = any(isinstance(value, str) for value in values)
    key_of = frame_keys(values) if named else float
    if (
        not named
        and 0 <= (low := min(values)) < MAX_FRAMES
        and counts_frames([v - low for v in values])
    ):
        # A take that follows another in its file may go on counting.
        origin = low if later and low > 1 else 0
        key_of = lambda value: int(value - origin)  # noqa: E731
    for record in records:
        if (value := record.facts.get(role)) is not None and (named or not isinstance(value, str)):
            yield key_of(value), record
        elif record.parts:
            raise ValueError('only some of its frames are numbered')


def _counted(records: Iterator[Record], timed: bool) -> Iterator[tuple[Any, Record]]:
    """Records of one time that are of different people or hands make one frame."""
    index, last, who = -1, None, set[Hashable]()
    for record in records:
        time = _order(record)
        if time is None or time != last or _who(record) in who:
            index, who = index + 1, set()
        who.add(_who(record))
        last = last if time is None else time
        yield (last or 0, index) if timed else index, record


def _unit(records: Sequence[Record]) -> float | None:
    """How many of the records' units of time make a second, if they have times."""
    times = [record.facts.get('time') for record in records]
    if not all(isinstance(time, int | float) and math.isfinite(time) for time in times):
        return None
    steps = np.diff(np.unique(np.array(times, np.float64)))
    step = float(np.median(steps)) if len(steps) else 1
    # MediaPipe asks only that timestamps rise, so its users may count frames in them.
    if step == 1:
        return None
    likely = (unit for unit, (least, most) in RATES.items() if least <= unit / step <= most)
    return UNITS.get(records[0].facts['unit']) or next(likely, None)


def _facts(said: dict[str, Any]) -> dict[str, Any]:
    width, height, fps = (rate(said.get(role)) for role in ('width', 'height', 'fps'))
    size = (int(width), int(height)) if width and height else None
    return dict(label=said.get('label'), subject=said.get('group'), fps=fps, image_size=size)


def _are_photos(records: Sequence[Record]) -> bool:
    facts = records[0].facts
    named = IMAGE.search(str(facts.get('image', facts.get('name'))))
    return (
        not facts.keys() & {'frame', 'time'}
        and bool(named or 'label' in facts)
        and _unrelated(records)
    )


def _unrelated(records: Iterable[Record]) -> bool:
    return unrelated([record.parts[0].values for record in records if record.parts])
