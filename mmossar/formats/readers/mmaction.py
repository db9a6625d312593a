"""The annotation pickles of MMAction2 and PYSKL."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from mmossar.formats.reader import Reader, progress
from mmossar.formats.readers import ntu
from mmossar.formats.safe import unpickle
from mmossar.formats.sources import File
from mmossar.formats.table import plain_values
from mmossar.poses.intervals import Interval
from mmossar.poses.recording import Recording
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

MIN_SCORE = 0.01
DECOMPRESS = "Save annotations that have their keypoints, as PYSKL's DecompressPose makes them."


class _Annotation(msgspec.Struct):
    keypoint: Any
    keypoint_score: Any = None
    frame_dir: Any = None
    filename: Any = None
    img_shape: Any = None
    label: Any = None
    subject: Any = None
    view: Any = None
    segments: Any = None


class _File(msgspec.Struct):
    annotations: list[dict[Any, Any]]
    split: dict[Any, Any] = {}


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
        if not isinstance(content, dict) or 'annotations' not in content:
            raise InputError(_other_variant(content))
        content = msgspec.convert(content, _File)
        subsets = defaultdict(list)
        for subset, names in content.split.items():
            if not np.iterable(names):
                raise ValueError(f'its split {subset} is not a list of names')
            for name in dict.fromkeys(map(str, names)):
                subsets[name].append(str(subset))
        for fields in progress(content.annotations):
            if 'raw_file' in fields and 'keypoint' not in fields:
                raise InputError(
                    f"it is PYSKL's index of Kinetics-400, whose poses are in kpfiles. {DECOMPRESS}"
                )
            entry = msgspec.convert(fields, _Annotation)
            if entry.filename is None and entry.frame_dir is None:
                raise ValueError("an annotation has no 'frame_dir'")
            name = str(entry.frame_dir if entry.filename is None else entry.filename)
            poses, facts = _numbers(entry.keypoint), ntu.describe(name)
            intervals = _intervals(name, entry)
            yield Recording(
                name,
                poses,
                None if entry.keypoint_score is None else _numbers(entry.keypoint_score),
                image_size=_image_size(entry.img_shape),
                rule=_confident,
                label=entry.label if intervals is None else None,
                subject=facts.get('subject') if entry.subject is None else entry.subject,
                view=facts.get('view') if entry.view is None else entry.view,
                subsets=tuple(subsets.get(name, ())) if subsets else facts.get('subsets', ()),
                layout='ntu25' if facts and poses.shape[2:] == (ntu.JOINTS, 3) else None,
                skip=facts.get('skip'),
                intervals=intervals,
            )


def _intervals(name: str, entry: _Annotation) -> list[Interval] | None:
    """The ``segments`` of an untrimmed recording, each ``[start, stop, label]``."""
    if entry.segments is None:
        return None
    rows = np.asarray(entry.segments, object)
    if rows.size and rows.shape[1:] != (3,):
        raise ValueError(f'the segments of {name} are not [start, stop, label]')
    segments = [(*_numbers(row[:2]).tolist(), row[2]) for row in rows.reshape(-1, 3)]
    for start, stop, label in segments:
        if not 0 <= start < stop or start % 1 or stop % 1 or np.ndim(label):
            raise InputError(
                f'{name} has the segment {[start, stop, label]}. Give a start and a later stop in '
                'frames from 0, and one label.'
            )
    labels = plain_values(str(label) for *_, label in segments if label is not None)
    found = [Interval(int(a), int(b), labels.get(str(label))) for a, b, label in segments]
    return found if found or str(entry.label) in ('None', '-1') else None


def _other_variant(content: Any) -> str:
    first = next(iter(content.values()), None) if isinstance(content, dict) else None
    if isinstance(first, dict) and 'keypoint' in first:
        return f"it is one of PYSKL's kpfiles, whose frame numbers are in its index. {DECOMPRESS}"
    return (
        'it is a sound pickle, but holds neither a dict nor a list of annotations as MMAction2 and '
        'PYSKL write them. Save the poses as an .npz file, with their labels.'
    )


def _numbers(values: Any) -> np.ndarray:
    array = np.asarray(values)
    try:
        return array if array.dtype.kind in 'biuf' else array.astype(np.float64)
    except TypeError:
        raise ValueError('an annotation has something other than numbers in an array') from None


def _image_size(shape: Any) -> tuple[int, int] | None:
    """The width and the height, if the shape gives them."""
    sizes = _numbers(shape).ravel()[:2]
    return (int(sizes[1]), int(sizes[0])) if np.isfinite(sizes).sum() == 2 else None


def _confident(recording: Recording) -> np.ndarray:
    poses, scores = recording.keypoints, recording.confidences
    # 3-D trackers give a score of zero to joints that they place well.
    if scores is None or poses.shape[-1] != 2:
        return poses
    return np.where(scores[..., None] > MIN_SCORE, poses, 0)
