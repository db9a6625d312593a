"""CSV files of poses: a row for each pose or for each joint, and a column for each coordinate."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmossar.formats.detections import Detection, from_detections
from mmossar.formats.numbering import number_frames
from mmossar.formats.reader import PoseReader
from mmossar.formats.safe.bounded import check_items
from mmossar.formats.sources import File
from mmossar.formats.table import Row, cell, column, number, numbers, plain_values, rows_of, words
from mmossar.poses.arrays import from_array, layout_of_keys, unflatten
from mmossar.poses.clip import check_size
from mmossar.poses.recording import Recording
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

CONFIDENCES = ('v', 'vis', 'visibility', 'c', 'conf', 'confidence', 'score', 'likelihood', 's', 'p')
AXES = dict(x=0, y=1, z=2, **dict.fromkeys(CONFIDENCES, 3))
FILLERS = {'pose', 'landmark', 'keypoint', 'kp', 'joint', 'position', 'pos'}
NOT_JOINTS = {'bbox', 'box', 'image', 'img', 'frame', 'roi'}
LABELS = ('label', 'class', 'action', 'activity', 'gesture', 'exercise', 'category')
GROUPS = ('group', 'subject', 'participant', 'performer', 'actor', 'user')
CLIPS = ('clip', 'video', 'sequence', 'recording', 'trial', 'sample')
FRAMES = ('frame',)
TIMES = ('timestamp', 'time', 'image')
PEOPLE = ('track', 'person', 'body')
JOINTS = ('landmark', 'joint', 'keypoint', 'name', 'id', 'index')
MIN_COLUMNS = 6
PREAMBLE = 30  # rows that may stand above the header


@READERS.register_module()
class CSV(PoseReader):
    """Tables with a column for each coordinate, as MediaPipe's users write them."""

    pattern = r'.*\.[ct]sv'
    example = 'clip.csv'

    def takes(self, file: File) -> bool:
        rows = rows_of(file.head())[:PREAMBLE] if super().takes(file) else []
        return any(_joints(row.cells) or _is_pose(row) for row in rows)

    def read(self, file: File) -> Iterator[Recording]:
        rows = rows_of(file.text(), blanks=True)
        start = next((at for at, row in enumerate(rows[:PREAMBLE]) if _joints(row.cells)), None)
        if start is None:
            yield from self._bare(file.title, [row for row in rows if any(row.cells)])
            return
        header = rows[start].cells
        check_items(len(header) * len(rows))  # Short rows are padded.
        rows = _body(header, rows[start + 1 :])
        keys = _keys(header, rows)
        parts = _parts(file.title, keys, rows, scattered=column(header, CLIPS) is not None)
        for name, (_, label, group, _), part in parts or [(file.title, (None,) * 4, [])]:
            yield replace(self._titled(name, header, part), label=label, subject=group)

    def _titled(self, name: str, header: list[str], rows: list[Row]) -> Recording:
        joints = _joints(header)
        dims = 3 if all(2 in places for places in joints.values()) else 2
        check_size(name, 0, 0, len(joints), dims)
        values = np.ones((len(rows), len(joints), dims + 1))
        for at, axis in enumerate([*range(dims), 3]):
            has = [joint for joint, places in enumerate(joints.values()) if axis in places]
            values[:, has, at] = numbers(rows, [p[axis] for p in joints.values() if axis in p])
        frames, people, marks = (
            [cell(row, place) for row in rows]
            for place in (column(header, titles) for titles in (FRAMES + TIMES, PEOPLE, JOINTS))
        )
        names = list(joints)
        if names == [''] and rows:
            names, frames, people, values = _pivot(name, marks, frames, people, values[:, 0])
        layout, order = layout_of_keys(names, dims, self.layout)
        times = _times(frames, people, counted=column(header, FRAMES) is not None)
        poses = values[:, order]
        found = [Detection(t, pose, who or None) for t, pose, who in zip(times, poses, people)]
        return from_detections(name, found, max(times, default=-1) + 1, dims, layout)

    def _bare(self, title: str, rows: list[Row]) -> Iterator[Recording]:
        """Read rows without titles. Text beside the numbers names the frame, or the class."""
        rows = list(itertools.dropwhile(lambda row: not _is_pose(row), rows))
        if _counts(rows[0].cells[1:]) or _counts(rows[0].cells):  # pandas numbers its columns.
            rows = [Row(line, cells[not rows[0].cells[0] :]) for line, cells in rows[1:]]
        texts = [_text(row) for row in rows]
        widths = collections.Counter(len(_without_text(row).cells) for row in rows if _is_pose(row))
        width = max(widths, key=widths.__getitem__, default=0)
        check_items(width * len(rows))
        values = numbers([_numeric_part(row, width) for row in rows], range(width))
        while values.size and np.isnan(values[:, -1]).all() and not self._fits(values):
            values = values[:, :-1]
        for _ in range(2):  # A frame's number and its time may come first.
            if len(values) > 1 and (np.diff(values[:, 0]) > 0).all() and not self._fits(values):
                values = values[:, 1:]
        keypoints = unflatten(values if self._fits(values) else np.empty((0, width)), self.layout)
        classes = [(text[-1] if text else None,) for text in texts]
        if (None,) in classes or 2 * len(set(classes)) > len(classes):
            classes = [(None,)] * len(rows)
        for name, (label,), part in _parts(title, classes, list(keypoints), scattered=False):
            yield from_array(name, np.array(part), None, self.layout, label=label)

    def _fits(self, values: np.ndarray) -> bool:
        try:
            unflatten(values, self.layout)
        except InputError:
            return False
        return True


def _joints(header: Sequence[str]) -> dict[str, dict[int, int]]:
    """For each joint that has an x and a y, the column of each axis. Axis 3 is the confidence."""
    joints: dict[str, dict[int, int]] = {}
    for place, title in enumerate(header):
        parts = words(title)
        ends = [at for at in (len(parts) - 1, 0, len(parts) - 2) if 0 <= at < len(parts)]
        at = next((at for at in ends if parts[at] in AXES), None)
        if at is not None and not NOT_JOINTS & {*parts}:
            axis = AXES[parts.pop(at)]
            name = '_'.join(word for word in parts if word not in FILLERS)
            joints.setdefault(name, {}).setdefault(axis, place)
    joints = {name: places for name, places in joints.items() if {0, 1} <= places.keys()}
    if len(joints) > 1:
        return {name: places for name, places in joints.items() if name}
    return joints if '' in joints and column(header, JOINTS) is not None else {}


def _body(header: list[str], rows: list[Row]) -> list[Row]:
    """The rows of data at the header's width, without units, repeated headers and notes."""
    joints = _joints(header)
    first = min(min(places.values()) for places in joints.values())
    last = max(max(places.values()) for places in joints.values())
    counted = column(header, FRAMES + TIMES) is not None
    rows = [row for row in rows if row.cells != header and (any(row.cells) or not counted)]
    if rows and _is_units(rows[0].cells[first : last + 1]):
        rows.pop(0)
    while rows and not any(rows[-1].cells[1:]) and not rows[-1].cells[0].isdigit():
        rows.pop()
    for row in rows:
        if any(row.cells[len(header) :]) or (
            len(row.cells) <= last and any(row.cells[first + 1 :])
        ):
            raise _ragged(row, len(header))
    return [_padded(row, len(header), False) for row in rows]


def _is_units(cells: list[str]) -> bool:
    return not re.search(r'\d|nan', ''.join(cells).lower()) and any(cells)


def _padded(row: Row, width: int, exact: bool) -> Row:
    if exact and len(row.cells) != width:
        raise _ragged(row, width)
    return Row(row.line, row.cells + [''] * (width - len(row.cells)))


def _ragged(row: Row, width: int) -> InputError:
    return InputError(
        f'line {row.line} has {len(row.cells)} cells, not {width}. Correct or remove the line; '
        'with decimal commas, separate the cells by semicolons.'
    )


def _is_pose(row: Row) -> bool:
    return sum(bool(text) and number(text) is not None for text in row.cells[:40]) >= MIN_COLUMNS


def _counts(cells: list[str]) -> bool:
    return cells == [str(count) for count in range(len(cells))]


def _is_text(text: str) -> bool:
    return number(text) is None


def _text(row: Row) -> list[str]:
    """The text at the two ends of a row."""
    return [text for text in row.cells[:2] + row.cells[2:][-1:] if _is_text(text)]


def _without_text(row: Row) -> Row:
    cells = list(itertools.dropwhile(_is_text, row.cells))
    return Row(row.line, cells[:-1] if cells and _is_text(cells[-1]) else cells)


def _numeric_part(row: Row, width: int) -> Row:
    part = _without_text(row)
    if _is_pose(part) and len(part.cells) < width <= len(row.cells):
        numbers([row], range(len(row.cells) - width, len(row.cells)))  # Names the faulty cell.
    return _padded(part, width, _is_pose(part))


def _keys(header: list[str], rows: list[Row]) -> list[tuple]:
    """Each row's clip, label and group, and how often its count of frames has begun again."""
    places = [column(header, titles) for titles in (CLIPS, LABELS, GROUPS, FRAMES, PEOPLE)]
    places.append(column(header, JOINTS) if '' in _joints(header) else None)
    keys: list[tuple] = []
    takes: dict[tuple, tuple[int, set[tuple]]] = {}
    labels, groups = (plain_values(cell(row, place) for row in rows) for place in places[1:3])
    before = ''
    for row in rows:
        clip, label, group, *others = (cell(row, place) for place in places)
        cells: tuple = clip, labels[label], groups[group], *others
        take, seen = takes.setdefault(cells[:3], (0, set()))
        if cells[3:] in seen and cells[3] and cells[3] != before:
            take, seen = takes[cells[:3]] = take + 1, set()
        seen.add(cells[3:])
        before = cells[3]
        keys.append((*cells[:3], take) if any(row.cells) else ())
    last: tuple = next(filter(None, keys), ())
    return [last := key or last for key in keys]  # A blank row belongs to the clip above it.


def _parts(title: str, keys: list[tuple], rows: list, scattered: bool) -> list[tuple]:
    """Cut rows into named clips, at each change of key or, if ``scattered``, by key."""
    runs = itertools.accumulate(key != before for key, before in zip(keys, keys[:1] + keys))
    parts: dict[tuple, list] = {}
    for run, key, row in zip(runs, keys, rows):
        parts.setdefault((0 if scattered else run, key), []).append(row)
    return [
        (f'{title}[{at}]' if len(parts) > 1 else title, key, part)
        for at, ((_, key), part) in enumerate(parts.items())
    ]


def _times(frames: list[str], people: list[str], counted: bool) -> list[int]:
    """Each row's frame. Rows of one frame, or of one time and two people, are seen together."""
    if not all(frames) or not (counted or any(people)):
        return list(range(len(frames)))
    values = [number(text) for text in frames]
    if any(value is None or not np.isfinite(value) for value in values):
        places = {text: at for at, text in enumerate(dict.fromkeys(frames))}
        return [places[text] for text in frames]
    times = np.array(values, np.float64)
    if counted and (times == times.round()).all() and ((times >= 0) & (times < 2**63)).all():
        return number_frames(times.astype(np.int64).tolist())
    return np.unique(times, return_inverse=True)[1].tolist()


def _pivot(
    name: str, marks: list[str], frames: list[str], people: list[str], values: np.ndarray
) -> tuple[list[str], list[str], list[str], np.ndarray]:
    """Gather rows of one joint each [N, C] into poses. A joint that repeats starts a new pose."""
    joints = {mark: at for at, mark in enumerate(dict.fromkeys(filter(None, marks)))}
    poses: list[tuple[str, str, dict[int, int]]] = []
    latest: dict[tuple[str, str], dict[int, int]] = {}
    for row, (mark, key) in enumerate(zip(marks, zip(frames, people))):
        if key not in latest or joints.get(mark) in latest[key]:
            latest[key] = {}
            poses.append((*key, latest[key]))
        if mark:
            latest[key][joints[mark]] = row
    check_size(name, 0, 0, len(joints), values.shape[1])
    check_items(len(poses) * len(joints) * 2)
    wide = np.zeros((len(poses), len(joints), values.shape[1]))
    for pose, (*_, rows) in zip(wide, poses):
        pose[list(rows)] = values[list(rows.values())]
    return list(joints), [pose[0] for pose in poses], [pose[1] for pose in poses], wide
