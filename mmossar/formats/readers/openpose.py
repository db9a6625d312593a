"""OpenPose's ``--write_json`` output, one file for each frame and camera."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from mmossar.formats.frames import Frame, FrameReader, joints
from mmossar.formats.json_stream import load, whole
from mmossar.formats.numbering import gather_takes
from mmossar.formats.sources import File
from mmossar.poses.landmarks import HAND, has_hands
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS

LAYOUTS = {(25, 3): 'body25', (18, 3): 'openpose18', (67, 3): 'openpose67', (25, 4): 'body25_3d'}
CAMERA = re.compile(r'_keypoints_(\d+)\.json$')
NO_3D = "OpenPose's 3-D poses are left out. Read them with --layout body25_3d."
NO_HANDS = "OpenPose's hands are read only with the 2-D body of 25 joints, and are left out."
NO_FACE = "OpenPose's face is left out."

Values = list[float | None]


class _Person(msgspec.Struct):
    person_id: list[float] | float = -1
    pose_keypoints: Values = []  # before version 1.3
    pose_keypoints_2d: Values = []
    pose_keypoints_3d: Values = []
    face_keypoints_2d: list = []
    hand_left_keypoints_2d: Values = []
    hand_right_keypoints_2d: Values = []


class _File(msgspec.Struct):
    people: list[_Person]


@READERS.register_module()
class OpenPose(FrameReader):
    """OpenPose's JSON files. The frames of one video and camera in one folder make a clip."""

    pattern = r'.*\.json'
    example = 'clip_000000000000_keypoints.json'
    max_bytes = 2**25

    def takes(self, file: File) -> bool:
        if not super().takes(file):
            return False
        head = file.head()
        if re.search(r'"people"\s*:\s*\[\s*(\]|\{.*"pose_keypoints)', head, re.DOTALL):
            return True
        # A frame that was cut short must not pass for a stray file.
        return file.size < 100 and bool(re.search(r'\d_keypoints(_\d+)?\.json$', file.name))

    def gather(self, files: Sequence[File]) -> list[File]:
        takes = gather_takes(files, self._image_pose, fewest=1)
        if self.layout and self.layout.dims == 3:  # Each camera's files repeat the 3-D poses.
            return [take for take in takes if not _camera(take)] or takes
        return takes

    def _image_pose(self, file: File) -> np.ndarray | None:
        """Only images can be photos: a video's frames are numbered with twelve digits."""
        return np.zeros(0) if re.search(r'\d{12}_keypoints', file.name) else self.first_pose(file)

    def read(self, file: File) -> Iterator[Recording]:
        return (replace(piece, view=_camera(file)) for piece in super().read(file))

    def frames(self, file: File) -> Iterator[Frame]:
        poses, ids, notes, warnings = [], [], [], []
        for person in msgspec.convert(whole(load(file)), _File, strict=False).people:
            pose = joints(person.pose_keypoints_2d or person.pose_keypoints, 3)
            hands = person.hand_left_keypoints_2d, person.hand_right_keypoints_2d
            if person.pose_keypoints_3d and self.layout and self.layout.dims == 3:
                pose = joints(person.pose_keypoints_3d, 4)
            elif person.pose_keypoints_3d and not self.layout:
                warnings.append(NO_3D)
            if any(hands) and (not self.layout or has_hands(self.layout)):
                if pose.shape == (25, 3):
                    unseen = [0.0] * 3 * HAND
                    pose = np.concatenate([pose, *(joints(hand or unseen, 3) for hand in hands)])
                else:
                    warnings.append(NO_HANDS)
            notes += [NO_FACE] * bool(person.face_keypoints_2d)
            if len(pose):
                poses.append(pose)
                ids.append(next((int(n) for n in np.ravel(person.person_id) if n >= 0), None))
        layout = LAYOUTS.get(poses[0].shape) if poses else None
        yield Frame(0, poses, ids, dict(layout=layout, notes=notes, warnings=warnings))


def _camera(file: File) -> int | None:
    """The number of a further camera."""
    found = CAMERA.search((file.parts or [file])[0].name)
    return int(found[1]) if found else None
