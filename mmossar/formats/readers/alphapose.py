"""AlphaPose's results: its default list of detections, and ``--format open`` and ``cmu``."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from mmossar.formats.frames import Frame, FrameReader, ahead, joints
from mmossar.formats.json_stream import Large, is_object, items, load, whole
from mmossar.formats.numbering import frame_keys
from mmossar.formats.sources import File
from mmossar.poses.landmarks import has_hands
from mmossar.utils.registry import READERS

LAYOUTS = {
    17: 'coco17',
    18: 'openpose18',
    26: 'halpe26',
    68: 'halpe68',
    133: 'wholebody133',
}
HALPE_BODY, HALPE_FACE, HALPE = 26, 68, 136  # joints; the hands come last
NO_FACE = "Halpe's face is left out."
# How a file begins that has an entry for each image, and the file of one image.
BY_IMAGE = re.compile(
    r'\{\s*"(?=[^"]*[\d.])[^"]*"\s*:\s*(\{\s*"(version|people|bodies)"|\[\s*\{\s*"keypoints")'
)
ONE_IMAGE = re.compile(r'"version"\s*:\s*"AlphaPose')


class _Person(msgspec.Struct):
    image_id: Any = None
    idx: Any = None
    keypoints: list[float | None] = []
    pose_keypoints_2d: list[float | None] = []
    joints: list[float | None] = []


class _Image(msgspec.Struct):
    people: list[_Person] = []
    bodies: list[_Person] = []


@READERS.register_module()
class AlphaPose(FrameReader):
    """AlphaPose's JSON results, tracked or not."""

    example = 'alphapose-results.json'

    def takes(self, file: File) -> bool:
        head = file.head().strip() if super().takes(file) else ''
        if head in ('[]', '{}'):  # It found nobody. A numbered file is another tool's empty frame.
            return 'alphapose' in file.name.lower() or (
                head == '[]' and not re.search(r'\d', file.name)
            )
        if re.match(r'\[\s*\{|\{\s*"image_id"', head) and '"image_id"' in head:
            return bool(re.search(r'"keypoints"\s*:\s*\[\s*[-\dNIn"]', head))
        flat = re.search(r'"(keypoints|pose_keypoints_2d|joints)"\s*:\s*\[\s*[-\dNIn"]', head)
        return bool(ONE_IMAGE.search(head) or (flat and BY_IMAGE.match(head)))

    def gather(self, files: Sequence[File]) -> list[File]:
        # Beside these formats' results it saves each image's again, in the folder sep-json.
        copies = {(*file.folders, 'sep-json') for file in files}
        return super().gather([file for file in files if file.folders not in copies])

    def frames(self, file: File) -> Iterator[Frame]:
        root = load(file)
        if isinstance(root, dict) and root.keys() & {'people', 'bodies'}:
            root = {'0': root}
        found = (_image(key, whole(entry), is_object(root)) for key, entry in items(root))
        first, images = ahead(found, None if isinstance(root, Large) else len(root))
        key_of = frame_keys(name for name, _ in first)
        for name, people in images:
            yield self._frame(key_of(name), people)

    def _frame(self, key: Any, people: list[_Person]) -> Frame:
        poses = [
            joints(each.keypoints or each.pose_keypoints_2d or each.joints, 3) for each in people
        ]
        if not all(map(len, poses)):
            raise ValueError('a detection has no keypoints')
        count, notes = len(poses[0]) if poses else 0, []
        if count in (HALPE, HALPE - HALPE_FACE) and self.layout and not has_hands(self.layout):
            poses = [pose[:HALPE_BODY] for pose in poses]
        elif count == HALPE:
            face, notes = slice(HALPE_BODY, HALPE_BODY + HALPE_FACE), [NO_FACE]
            poses = [np.delete(pose, face, 0) for pose in poses]
        # Without tracking, ``idx`` is a list that says nothing.
        ids = [each.idx if isinstance(each.idx, int | float | str) else None for each in people]
        layout = LAYOUTS.get(len(poses[0])) if poses else None
        return Frame(key, poses, ids, dict(layout=layout, notes=notes))


def _image(key: Any, entry: Any, by_image: bool) -> tuple[Any, list[_Person]]:
    """An image's name, and the people that one entry of the file has for it."""
    if not by_image:
        person = msgspec.convert(entry, _Person, strict=False)
        if person.image_id is None:
            raise ValueError('a detection has no image_id')
        return person.image_id, [person]
    image = msgspec.convert(entry, _Image | list[_Person], strict=False)
    return key, image if isinstance(image, list) else image.people + image.bodies
