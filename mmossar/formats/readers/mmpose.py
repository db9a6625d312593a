"""What MMPose's demos and its inferencer save, for an image or a video, in 2-D or 3-D."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from mmossar.formats.frames import Frame, FrameReader, ahead, floats, scored
from mmossar.formats.json_stream import MAX_KEYS, is_object, items, load, whole
from mmossar.formats.sources import File
from mmossar.poses.clip import check_size
from mmossar.skeleton import Layout
from mmossar.skeleton.names import layout_of_names
from mmossar.utils.registry import READERS

# The inferencer does not name the joints. These are its models' layouts, by joints and dims.
LAYOUTS = {
    (17, 2): 'coco17',
    (26, 2): 'halpe26',
    (133, 2): 'wholebody133',
    (17, 3): 'h36m17',
}
# A pose of the whole image is weak if its upper quartile of scores is below this fraction of the
# detected people's or, where nobody is detected, below this score.
WEAK_FRACTION, WEAK_SCORE = 0.8, 0.5
NOBODY_DETECTED = 'A weak pose that MMPose saved for the whole image is taken for nobody.'


class _Meta(msgspec.Struct):
    keypoint_id2name: dict[str, str] | None = None


class _Instance(msgspec.Struct):
    keypoints: list
    keypoint_scores: list | None = None
    bbox: list | None = None
    bbox_score: Any = 1
    track_id: int | float | str | None = None


class _Entry(msgspec.Struct):
    frame_id: int | None = None
    instances: list[_Instance] | None = None
    predictions: list[list[_Instance]] | None = None  # as the inferencer yields a frame


@READERS.register_module()
class MMPose(FrameReader):
    """MMPose's JSON predictions."""

    example = 'results_clip.json'
    for_images = True

    def takes(self, file: File) -> bool:
        keys = '"(meta_info|instance_info|instances|keypoint_scores)"'
        return super().takes(file) and bool(re.search(keys, file.head()))

    def frames(self, file: File) -> Iterator[Frame]:
        entries, names = _content(load(file))
        first, frames = ahead(_frames(entries))
        # The demos count frames from one, and the inferencer from zero.
        origin = int(min((frame.key for frame in first), default=0) == 1)
        detected = [frame.poses[0] for frame in first if frame.poses and not frame.facts]
        weak = WEAK_SCORE
        for frame in frames:
            if frame.facts and detected:
                weak, detected = WEAK_FRACTION * np.median([*map(_strength, detected)]), []
            if frame.facts and _strength(frame.poses[0]) < weak:
                frame = Frame(frame.key, facts={**frame.facts, 'notes': [NOBODY_DETECTED]})
            poses, layout = _named(frame.poses, names)
            yield Frame(frame.key - origin, poses, frame.ids, {**frame.facts, 'layout': layout})


def _content(root: Any) -> tuple[Any, tuple[str, ...]]:
    """The list of frames or of one image's people, and the joints' names if the file has them."""
    if not is_object(root):
        return root, ()
    found = {}
    for key, value in items(root):
        found[key] = value
        if found.keys() >= {'meta_info', 'instance_info'} or len(found) > MAX_KEYS:
            break
    meta = msgspec.convert(whole(found.get('meta_info', {})), _Meta).keypoint_id2name or {}
    check_size('with these names', 0, 0, len(meta), 0)
    return found.get('instance_info', [root]), tuple(meta[key] for key in sorted(meta, key=int))


def _frames(entries: Any) -> Iterator[Frame]:
    """Only a frame whose one pose is that of the whole image has facts: the image's size."""
    first, entries = ahead((whole(entry) for _, entry in items(entries)), 1)
    if first and isinstance(first[0], dict) and 'keypoints' in first[0]:
        entries = [ahead(entries)[0]]  # One image lists its people directly.
    for index, content in enumerate(entries):
        content = dict(instances=content) if isinstance(content, list) else content
        entry = msgspec.convert(content, _Entry, strict=False)
        if entry.instances is None and entry.predictions is None:
            raise ValueError('a frame has no instances')
        people = entry.instances or [each for group in entry.predictions or () for each in group]
        yield Frame(
            index if entry.frame_id is None else entry.frame_id,
            [scored(each.keypoints, each.keypoint_scores) for each in people],
            [None if each.track_id == -1 else each.track_id for each in people],
            _whole_image(people),
        )


def _whole_image(people: Sequence[_Instance]) -> dict[str, Any]:
    """With no detection, MMPose estimates a pose in a box of the image's size, of score 1."""
    if len(people) != 1 or people[0].bbox_score != 1 or people[0].bbox is None:
        return {}
    box = floats(people[0].bbox).ravel()[:4].tolist()
    if len(box) < 4 or any(box[:2]) or not all(side > 0 and side.is_integer() for side in box[2:]):
        return {}
    return dict(image_size=(int(box[2]), int(box[3])))


def _strength(pose: np.ndarray) -> float:
    return np.sort(pose[:, -1])[3 * len(pose) // 4] if len(pose) else 0


def _named(
    poses: Sequence[np.ndarray], names: tuple[str, ...]
) -> tuple[Sequence[np.ndarray], Layout | str | None]:
    """A frame's poses in the order of their layout, and that layout."""
    if not poses:
        return poses, None
    joints, dims = len(poses[0]), poses[0].shape[1] - 1
    if not names:
        return poses, LAYOUTS.get((joints, dims))
    if other := {len(pose) for pose in poses} - {len(names)}:
        raise ValueError(f'it names {len(names)} joints, but a pose has {min(other)}')
    layout, order = layout_of_names(names, dims)
    return [pose.take(order, 0) for pose in poses], layout
