"""MediaPipe's landmarks as its users dump them: JSON objects with x, y, z and visibility."""

import re
from collections.abc import Iterator
from typing import Any

from mmossar.formats.detections import Detection, from_detections
from mmossar.formats.reader import PoseReader
from mmossar.formats.safe.bounded import check_items, parse_json
from mmossar.formats.sources import File
from mmossar.poses.arrays import layout_of_keys
from mmossar.poses.clip import check_size
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS

OTHER_PARTS = re.compile('hand|face', re.IGNORECASE)
NO_LANDMARKS = re.compile(r'landmarks?"\s*:\s*(\[\s*\]|null)', re.IGNORECASE)


@READERS.register_module()
class MediaPipe(PoseReader):
    """A JSON list of frames, each with MediaPipe's landmarks."""

    pattern = r'.*\.json'
    example = 'landmarks.json'

    def takes(self, file: File) -> bool:
        head = file.head() if super().takes(file) else ''
        return len(re.findall(r'"x"\s*:', head)) > 2 or bool(NO_LANDMARKS.search(head))

    def read(self, file: File) -> Iterator[Recording]:
        frames = _frames(parse_json(file.content()))
        poses = [(frame, pose) for frame, node in enumerate(frames) for pose in _poses(node)]
        if not poses:
            if re.search(r'"x"\s*:', file.head()):
                raise ValueError("it has no list of a body's landmarks")
            yield from_detections(file.title, [], len(frames) or 1, 3, None)
            return
        first = poses[0][1]
        dims = 3 if any(mark.get('z') is not None for mark in first.values()) else 2
        keys = list(first)
        check_size(file.title, 1, len(frames), len(keys), dims)
        check_items(len(poses) * len(keys) * dims)
        layout, order = layout_of_keys([str(key) for key in keys], dims, self.layout)
        found = [
            Detection(frame, [_values(pose.get(keys[at], {}), dims) for at in order])
            for frame, pose in poses
        ]
        if max(len(pose) for _, pose in poses) > len(first):
            raise ValueError(f'its first pose has {len(first)} landmarks, and another has more')
        yield from_detections(file.title, found, len(frames), dims, layout)


def _values(landmark: dict, dims: int) -> list[float | None]:
    visibility = landmark.get('visibility')  # MediaPipe leaves what it does not know as None.
    return [*map(landmark.get, 'xyz'[:dims]), 1 if visibility is None else visibility]


def _landmarks(node: Any) -> dict | None:
    """The landmarks by name or number, if the node is one pose."""
    items = dict(enumerate(node)) if isinstance(node, list) else node
    if not isinstance(items, dict):
        return None
    marks = {key: mark for key, mark in items.items() if isinstance(mark, dict) and 'x' in mark}
    if len(marks) < 3:
        return None
    return {key if mark.get('name') is None else mark['name']: mark for key, mark in marks.items()}


def _frames(node: Any) -> list:
    """The list of frames, or the frames by number, under whatever keys wrap them."""
    if _landmarks(node):
        return [node]
    if isinstance(node, list):
        return node
    numbered = {re.sub(r'\D', '', key): value for key, value in node.items()}
    if all(numbered):
        return [numbered[number] for number in sorted(numbered, key=int)]
    return _frames(inner) if (inner := _inner(node)) else []


def _poses(node: Any) -> list[dict]:
    if pose := _landmarks(node):
        return [pose]
    if isinstance(node, list):
        return [pose for person in node for pose in _poses(person)]
    return _poses(_inner(node)) if isinstance(node, dict) else []


def _inner(node: dict) -> Any:
    """The value that holds the body's landmarks. Those on the image come before the world's."""
    keys = sorted((key for key in node if not OTHER_PARTS.search(key)), key=_is_world)
    return next((node[key] for key in keys if _has_landmark(node[key])), None)


def _is_world(key: str) -> bool:
    return 'world' in key.lower()


def _has_landmark(node: Any) -> bool:
    if isinstance(node, dict):
        return bool(_landmarks(node)) or any(map(_has_landmark, node.values()))
    return isinstance(node, list) and (bool(_landmarks(node)) or any(map(_has_landmark, node)))
