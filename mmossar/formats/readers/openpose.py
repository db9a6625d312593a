"""OpenPose's ``--write_json`` output, one file for each frame."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from mmossar.formats.detections import Detection, from_detections
from mmossar.formats.numbering import number_frames
from mmossar.formats.reader import PoseReader, explained
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.poses.clip import check_size
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS
from mmossar.utils.text import natural_order

LAYOUTS = {25: 'body25', 18: 'openpose18'}


@READERS.register_module()
class OpenPose(PoseReader):
    """OpenPose's JSON files. The frames of one video in one folder make a clip."""

    pattern = r'.*\.json'
    example = 'clip_000000000000_keypoints.json'

    def takes(self, file: File) -> bool:
        if not super().takes(file):
            return False
        head = file.head()
        if re.search(r'"people"\s*:\s*\[\s*(\]|\{.*"pose_keypoints)', head, re.DOTALL):
            return True
        # A frame that was cut short must not pass for a stray file.
        return file.size < 100 and bool(re.search(r'\d_keypoints\.json$', file.name))

    def gather(self, files: Sequence[File]) -> list[File]:
        videos: dict[tuple[str, str], list[File]] = {}
        for file in sorted(files, key=lambda file: natural_order(file.name)):
            video = re.sub(r'[-_. ]*\d+\D*$', '', file.name).removesuffix('.json')
            videos.setdefault((str(file)[: -len(file.name)], video), []).append(file)
        return [
            parts[0]._replace(name=f'{video or "frames"}.json', parts=tuple(parts))
            for (_, video), parts in videos.items()
        ]

    def read(self, file: File) -> Iterator[Recording]:
        check_size(file.title, 0, len(file.parts), 0, 2)
        frames = number_frames([part.name for part in file.parts])
        found = []
        for frame, part in zip(frames, file.parts):
            with explained(self, part):
                people = parse_json(part.content())['people']
                found += [_detection(frame, person) for person in people]
        found = [detection for detection in found if len(detection.keypoints)]
        layout = LAYOUTS.get(len(found[0].keypoints)) if found else None
        yield from_detections(file.title, found, max(frames) + 1, 2, layout)


def _detection(frame: int, person: dict) -> Detection:
    values = person['pose_keypoints' if 'pose_keypoints' in person else 'pose_keypoints_2d']
    number = int(np.ravel(person.get('person_id', -1))[0])
    keypoints = np.array(values, np.float64).reshape(-1, 3)
    return Detection(frame, keypoints, number if number >= 0 else None)
