"""From a pose tool's list of detections to a recording."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmossar.poses.arrays import split_confidences
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout


class Detection(NamedTuple):
    """One person in one frame: keypoints [V, C or C + 1], and the tool's id for that person."""

    frame: int
    keypoints: Any
    person: Hashable = None


def from_detections(
    name: str, detections: Sequence[Detection], frames: int, dims: int, layout: Layout | str | None
) -> Recording:
    if len(counts := {len(detection.keypoints) for detection in detections}) > 1:
        raise ValueError(f'one pose has {min(counts)} joints and another {max(counts)}')
    numbers, poses, ids = zip(*detections) if detections else ((), np.zeros((0, 1, dims)), ())
    keypoints, confidences = split_confidences(np.array(poses, np.float64), dims)
    last = [frames - 1] if frames else []
    return Recording.from_detections(
        name, numbers, keypoints, confidences, ids, None, last, layout=layout
    )
