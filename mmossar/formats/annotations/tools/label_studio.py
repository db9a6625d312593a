"""Label Studio's JSON, JSON-MIN and CSV exports of video, audio and time-series regions."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from mmossar.formats.annotations.bounds import value_of
from mmossar.formats.annotations.tools.marks import Mark
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.formats.table import PREAMBLE, rows_of
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded

TITLE = 'Label Studio'
SIGNS = re.compile(r'"(timelinelabels|timeserieslabels|from_name|was_cancelled)"|lead.time', re.I)
KINDS = 'timelinelabels', 'timeserieslabels', 'labels'
SOURCE = re.compile(r'(?:.*\?d=)?([^?]*\.[a-z]\w+)(?:\?.*)?', re.IGNORECASE)
UPLOADED = re.compile(r'^[0-9a-f]{8}-')
OWN_RATE = (
    "Label Studio's frames are taken to be the recordings'. They are only if the Video tag's "
    'frameRate, 24 by default, is their rate; otherwise give each task the fps that it had.'
)

Regions = dict[str, list[dict[str, Any]]]  # by the name of their control


class _Result(msgspec.Struct):
    from_name: str = ''
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


class _Range(msgspec.Struct):
    start: float | str
    end: float | str


def takes(head: str) -> bool:
    return bool(SIGNS.search(head))


def read(file: File) -> Iterator[Mark]:
    """Of a task's annotations, the ground truth counts, or else the last to be changed."""
    if file.name.lower().endswith('.json'):
        content = parse_json(file.content(), list[dict[str, Any]] | dict[str, Any])
        records = content if isinstance(content, list) else [content]
    else:
        records = list(_records(file))
    tasks = {}
    for record in sorted(records, key=lambda each: str(each.get('updated_at') or '')):
        data, regions = _full(record) if 'annotations' in record else _flat(record)
        if regions:
            tasks[_names(data)] = data, regions
    for names, (data, regions) in tasks.items():
        rate = _rate(data, regions)
        for control, values in regions.items():
            for value in values:
                yield from (at._replace(names=names, tier=control) for at in _marks(value, rate))


def _records(file: File) -> Iterator[dict[str, Any]]:
    """The rows of a CSV export, whose cells hold the regions as JSON."""
    rows = rows_of(file.text())
    start = max(range(len(rows[:PREAMBLE])), key=lambda at: sum(map(bool, rows[at].cells)))
    titles = [folded(title).replace(' ', '_') for title in rows[start].cells]
    for row in rows[start + 1 :]:
        cells = (parse_json(text.encode()) if text[:2] == '[{' else text for text in row.cells)
        yield dict(zip(titles, cells))


def _full(record: dict[str, Any]) -> tuple[dict[str, Any], Regions]:
    task, regions = msgspec.convert(record, _Task), defaultdict(list)
    done = (each for each in task.annotations if not each.was_cancelled)
    last = max(done, key=lambda at: (at.ground_truth, at.updated_at or ''), default=_Annotation())
    for result in last.result:
        regions[result.from_name].append(result.value)
    return task.data, regions


def _flat(record: dict[str, Any]) -> tuple[dict[str, Any], Regions]:
    lists = {key: own for key, own in record.items() if isinstance(own, list) and own}
    return record, {key: own for key, own in lists.items() if {*map(type, own)} == {dict}}


def _names(data: dict[str, Any]) -> tuple[str, ...]:
    """An uploaded file is renamed: it gets a prefix, and underscores for its spaces."""
    found = (SOURCE.fullmatch(text[:4096]) for text in data.values() if isinstance(text, str))
    paths = [unquote(each[1]) for each in found if each and '@' not in each[1]]
    if not paths:
        raise InputError("a task names no file. Give each task its recording's path or URL.")
    bare = [UPLOADED.sub('', path.rpartition('/')[2]) for path in paths]
    return *paths, *bare, *(name.replace('_', ' ') for name in bare)


def _rate(data: dict[str, Any], regions: Regions) -> float | None:
    """The rate at which Label Studio counted frames, if the task or a box says."""
    for key, value in data.items():
        if folded(key).replace(' ', '') in ('fps', 'framerate') and (rate := value_of(str(value))):
            return rate
    for value in (value for values in regions.values() for value in values):
        with contextlib.suppress(KeyError, TypeError, ZeroDivisionError):
            return value['framesCount'] / value['duration']
    return None


def _marks(value: dict[str, Any], rate: float | None) -> Iterator[Mark]:
    """A timeline's frames count from 1, and include their end."""
    kind = next((kind for kind in KINDS if kind in value), None)
    if kind is None or not value.keys() & {'ranges', 'start'}:
        return
    label = '+'.join(map(str.strip, msgspec.convert(value[kind], list[str])))
    for own in msgspec.convert(value.get('ranges', [value]), list[_Range]):
        start, stop = (value_of(str(bound)) for bound in (own.start, own.end))
        if start is None or stop is None:
            raise InputError(
                f'it has a region from {own.start} to {own.end}. Label time series by a column of '
                'frames or seconds.'
            )
        if kind == 'timelinelabels' and rate:
            yield Mark((), (start - 1) / rate, stop / rate, label)
        elif kind == 'timelinelabels':
            yield Mark((), int(start) - 1, int(stop), label, unit='frames', note=OWN_RATE)
        elif kind == 'timeserieslabels' and not (start % 1 or stop % 1):
            yield Mark((), int(start), int(stop) + 1, label, unit=None)
        else:
            yield Mark((), start, stop, label)
