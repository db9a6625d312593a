"""AlphaPose's results in its default format: one flat list of detections."""

from collections.abc import Iterator

import numpy as np

from mmossar.formats.detections import Detection, from_detections
from mmossar.formats.numbering import number_frames
from mmossar.formats.reader import PoseReader
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS

LAYOUTS = {17: 'coco17', 26: 'halpe26', 133: 'wholebody133', 136: 'halpe26'}
HALPE_BODY = {136: 26}  # The face and hands follow.


@READERS.register_module()
class AlphaPose(PoseReader):
    """AlphaPose's JSON results, tracked or not."""

    pattern = r'.*\.json'
    example = 'alphapose-results.json'

    def takes(self, file: File) -> bool:
        if not super().takes(file):
            return False
        head = file.head().strip()
        # It writes an empty list when it finds nobody.
        return head == '[]' or (head[:1] == '[' and '"image_id"' in head and '"keypoints"' in head)

    def read(self, file: File) -> Iterator[Recording]:
        entries = parse_json(file.content())
        frames = number_frames([entry['image_id'] for entry in entries])
        found, count = [], 0
        for frame, entry in zip(frames, entries):
            keypoints = np.array(entry['keypoints'], np.float64).reshape(-1, 3)
            count, person = len(keypoints), entry.get('idx')
            # Without tracking, ``idx`` is a list that says nothing.
            person = None if isinstance(person, list) else person
            found.append(Detection(frame, keypoints[: HALPE_BODY.get(count)], person))
        yield from_detections(file.title, found, max(frames, default=0) + 1, 2, LAYOUTS.get(count))
