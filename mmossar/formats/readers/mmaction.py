"""The annotation pickles of MMAction2 and PYSKL."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mmossar.formats.reader import Reader, progress
from mmossar.formats.readers import ntu
from mmossar.formats.safe import unpickle
from mmossar.formats.sources import File
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS

MIN_SCORE = 0.01


@READERS.register_module()
class MMAction(Reader):
    """MMAction2 and PYSKL annotation pickles, opened without running code."""

    pattern = r'.*\.(?:pkl|pickle)'
    example = 'ntu60_3danno.pkl'
    max_bytes = 2**36
    many = True

    def read(self, file: File) -> Iterator[Recording]:
        with file.open() as stream:
            content = unpickle.load(stream, file.size)
        if isinstance(content, dict) and 'keypoint' in content:  # ntu_pose_extraction.py's
            content = [content]
        if isinstance(content, list):  # Older releases keep each subset in a file of its own.
            content = dict(annotations=content)
        if not isinstance(content, dict):
            raise ValueError('it holds neither a dict nor a list of annotations')
        subsets = defaultdict(list)
        for subset, names in content.get('split', {}).items():
            for name in dict.fromkeys(map(str, names)):
                subsets[name].append(str(subset))
        for entry in progress(content['annotations']):
            name = str(entry['filename'] if 'filename' in entry else entry['frame_dir'])
            poses, scores = np.asarray(entry['keypoint']), entry.get('keypoint_score')
            facts, size = ntu.describe(name), entry.get('img_shape')
            yield Recording(
                name,
                poses,
                None if scores is None else np.asarray(scores),
                image_size=None if size is None else (int(size[1]), int(size[0])),
                rule=_confident,
                label=entry.get('label'),
                subject=entry.get('subject', facts.get('subject')),
                view=entry.get('view', facts.get('view')),
                subsets=tuple(subsets.get(name, ())) if subsets else facts.get('subsets', ()),
                layout='ntu25' if facts and poses.shape[2:] == (ntu.JOINTS, 3) else None,
                skip=facts.get('skip'),
            )


def _confident(recording: Recording) -> np.ndarray:
    poses, scores = recording.keypoints, recording.confidences
    # 3-D trackers give a score of zero to joints that they place well.
    if scores is None or poses.shape[-1] != 2:
        return poses
    return np.where(scores[..., None] > MIN_SCORE, poses, 0)
