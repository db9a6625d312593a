"""The poses of Ultralytics' YOLO models, from ``to_json()`` and from ``save_txt``."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from mmossar.formats.dumps.parts import role_of
from mmossar.formats.frames import Frame, FrameReader, ahead, floats, rate, scored
from mmossar.formats.json_stream import MAX_KEYS, Large, is_object, items, load, whole
from mmossar.formats.motion import in_motion
from mmossar.formats.numbering import frame_keys
from mmossar.formats.sources import File
from mmossar.poses.landmarks import HAND
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

COCO = 17  # joints of its own pose models
BOX = 5  # numbers before a line's keypoints: the class and the box
MAX_TEXT = 2**20  # bytes of one frame's text file
CROWD = 8  # poses; so many are one frame's people, however near each other
BOXES_ALONE = 'it has boxes but no keypoints; run a pose model, whose name ends in -pose'
APPENDED = (
    'it holds the people of several frames in one list, where they cannot be told apart. Save a '
    'file or a list for each frame, as `save_txt=True` does.'
)
FRACTIONS = "Ultralytics' text has x and y as fractions of the image's width and height."
LINE = re.compile(r'\s*\d+(?:[ \t]+(?:[01]|[01]\.\d+|[\d.]+e-\d+)){4}((?:[ \t]+[-+.\de]+)*)[ \t]*$')


class _Keypoints(msgspec.Struct):
    x: list[float | None]
    y: list[float | None]
    visible: list[float | None] | None = None


class _Detection(msgspec.Struct):
    keypoints: _Keypoints | None = None
    track_id: int | float | str | None = None


@READERS.register_module()
class Ultralytics(FrameReader):
    """Ultralytics' results: a file for each frame, or a JSON list of the frames."""

    pattern = r'.*\.(?:json|jsonl|ndjson|txt)'
    example = 'video_1.txt'

    def takes(self, file: File) -> bool:
        head = file.head() if super().takes(file) else ''
        if _is_text(file):
            line = LINE.match(head.lstrip('\ufeff\r\n').replace('\r', '\n').partition('\n')[0])
            return bool(line and self._shape(len(line[1].split())))
        nobody = re.fullmatch(r'\s*\[[][",\s]*', head)
        return bool(nobody or re.search(r'"box\\?"\s*:\s*\{(\s|\\n)*\\?"[xy][12]', head))

    def gather(self, files: Sequence[File]) -> list[File]:
        # Files of "[]" alone are not a take: they may be the empty frames of another tool's.
        gathered: list[File] = []
        for take in super().gather(files):
            blank = take.parts and all(part.size <= len('[]\r\n') for part in take.parts)
            gathered += take.parts if blank else [take]
        return gathered

    def numbers(self, parts: Sequence[File]) -> list[int]:
        numbers = super().numbers(parts)
        # It counts a video's frames from one.
        of_video = min(numbers) and all(re.search(r'_[1-9]\d*\.txt$', part.name) for part in parts)
        return [number - bool(of_video) for number in numbers]

    def frames(self, file: File) -> Iterator[Frame]:
        frames = [self._text_frame(file)] if _is_text(file) else _json_frames(load(file))
        for frame in frames:
            tracks = [track for track in frame.ids if track is not None]
            if len({*tracks}) < len(tracks) or (
                len(frame.poses) > CROWD and in_motion(frame.poses)
            ):
                raise InputError(APPENDED)
            layout = 'coco17' if frame.poses and len(frame.poses[0]) == COCO else None
            yield frame._replace(facts={**frame.facts, 'layout': layout})

    def _shape(self, count: int) -> tuple[int, int] | None:
        """The joints, and values of each, in so many numbers. A confidence and an id may follow."""
        known = [len(self.layout.joints)] if self.layout else []
        shapes = ((joints, values) for joints in (COCO, *known, HAND) for values in (3, 2))
        return next((shape for shape in shapes if 0 <= count - math.prod(shape) <= 2), None)

    def _text_frame(self, file: File) -> Frame:
        if file.size > MAX_TEXT:
            raise InputError(APPENDED)
        poses, lasts = [], []
        for number, line in enumerate(file.text().splitlines(), 1):
            if not (cells := line.split()):
                continue
            if not (shape := self._shape(len(cells) - BOX)):
                raise ValueError(f'line {number} has {len(cells)} numbers, which fit no layout')
            values, end = np.array(cells, np.float64), BOX + math.prod(shape)
            pose = values[BOX:end].reshape(shape)
            poses.append(pose if shape[1] == 3 else scored(pose, None))
            lasts.append(float(values[-1]) if len(values) > end else math.nan)
        # The last number is a confidence, unless it is whole and tells the people apart.
        tracked = all(map(float.is_integer, lasts)) and lasts.count(1) < 2
        return Frame(0, poses, list(map(int, lasts)) if tracked else (), dict(notes=[FRACTIONS]))


def _is_text(file: File) -> bool:
    return file.name.lower().endswith('.txt')


def _json_frames(root: Any) -> Iterator[Frame]:
    facts = {}
    if is_object(root):
        top = dict(itertools.islice(items(root), MAX_KEYS))
        if 'box' in top or _number(top) is not None:
            root = [top]
        elif not any(re.search(r'\d', key) for key in top):
            root = next((value for value in top.values() if isinstance(value, list | Large)), [])
            facts = dict(fps=rate(top.get('fps')))
    first, entries = ahead(items(root))
    if first and _is_detection(first[0][1]) and _number(first[0][1]) is None:
        entries = enumerate([[entry for _, entry in first]])  # They are one frame's people.
    key_of = frame_keys(key for key, _ in first) if is_object(root) else int
    for key, entry in entries:
        entry = _parsed(whole(entry))
        number = _number(entry) if isinstance(entry, dict) else None
        if _is_detection(entry):
            entry = [entry]
        elif isinstance(entry, dict):
            lists = (value for value in map(_parsed, entry.values()) if isinstance(value, list))
            entry = next((value for value in lists if value and _is_detection(value[0])), [])
        yield _json_frame(key_of(key) if number is None else number, entry or [], facts)


def _parsed(value: Any) -> Any:
    """``to_json()`` returns text, which users put into their own JSON as it is."""
    return json.loads(value) if isinstance(value, str) and value.startswith('[') else value


def _is_detection(value: Any) -> bool:
    return isinstance(value, dict) and 'box' in value


def _number(entry: dict) -> int | None:
    numbers = (value for key, value in entry.items() if role_of(key) == 'frame')
    return next((number for number in numbers if isinstance(number, int)), None)


def _json_frame(key: Any, entry: Any, facts: dict[str, Any]) -> Frame:
    detections = msgspec.convert(entry, list[_Detection], strict=False)
    people = [(each.keypoints, each.track_id) for each in detections if each.keypoints]
    if detections and not people:
        return Frame(key, facts=dict(skip=BOXES_ALONE))
    poses = [scored(floats([points.x, points.y]).T, points.visible) for points, _ in people]
    return Frame(key, poses, [track for _, track in people], facts)
