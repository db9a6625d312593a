"""What MMPose's demos and its inferencer save, for an image or a video, in 2-D or 3-D."""

import re
from collections.abc import Iterator

import numpy as np

from mmossar.formats.detections import Detection, from_detections
from mmossar.formats.reader import PoseReader
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.poses.clip import check_size
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout
from mmossar.skeleton.names import layout_of_names
from mmossar.utils.registry import READERS

# The inferencer does not name the joints. These are its models' layouts, by joints and dims.
LAYOUTS = {(17, 2): 'coco17', (26, 2): 'halpe26', (133, 2): 'wholebody133', (17, 3): 'h36m17'}


@READERS.register_module()
class MMPose(PoseReader):
    """MMPose's JSON predictions."""

    pattern = r'.*\.json'
    example = 'results_clip.json'

    def takes(self, file: File) -> bool:
        keys = '"(meta_info|instance_info|instances|keypoint_scores)"'
        return super().takes(file) and bool(re.search(keys, file.head()))

    def read(self, file: File) -> Iterator[Recording]:
        content = parse_json(file.content())
        entries = content['instance_info'] if isinstance(content, dict) else content
        if entries and 'instances' not in entries[0]:
            entries = [dict(instances=entries)]  # One image lists its people directly.
        numbers = [int(entry.get('frame_id', place)) for place, entry in enumerate(entries)]
        first, last = min(numbers, default=0), max(numbers, default=-1)
        found = [
            _detection(number - first, person)
            for number, entry in zip(numbers, entries)
            for person in entry['instances']
        ]
        joints, dims = (
            (len(found[0].keypoints), found[0].keypoints.shape[1] - 1) if found else (0, 2)
        )
        check_size(file.title, 0, 0, joints, dims)
        layout: Layout | str | None = LAYOUTS.get((joints, dims))
        meta = content.get('meta_info', {}) if isinstance(content, dict) else {}
        if found and (names := meta.get('keypoint_id2name')):
            if len(names) != joints:
                raise ValueError(f'it names {len(names)} joints, but a pose has {joints}')
            layout, order = layout_of_names(tuple(names[k] for k in sorted(names, key=int)), dims)
            found = [each._replace(keypoints=each.keypoints[list(order)]) for each in found]
        yield from_detections(file.title, found, last - first + 1, dims, layout)


def _detection(frame: int, person: dict) -> Detection:
    points = np.array(person['keypoints'], np.float64)
    points = points.reshape(-1, points.shape[-1])
    scores = np.array(person.get('keypoint_scores', np.ones(len(points))), np.float64)
    if scores.size != len(points):
        raise ValueError(f'a pose has {len(points)} keypoints but {scores.size} scores')
    number = person.get('track_id', -1)
    keypoints = np.column_stack([points, scores.ravel()])
    return Detection(frame, keypoints, None if number == -1 else number)
