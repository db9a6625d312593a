"""NumPy's ``.npy`` and ``.npz`` files of keypoints."""

import math
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from mmossar.formats.reader import PoseReader
from mmossar.formats.safe.bounded import array_header, member_size, open_zip, read_array
from mmossar.formats.sources import File
from mmossar.poses.arrays import from_array, unflatten
from mmossar.poses.clip import check_size
from mmossar.poses.recording import PIECE, Recording
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

PIECES_FROM = 2**20  # bytes
MAX_CLIPS = 1_000_000
KEYS = dict(
    poses=('keypoints', 'keypoint', 'kpts', 'poses', 'pose', 'landmarks', 'joints', 'data', 'x'),
    scores=('keypoint_scores', 'keypoint_score', 'scores', 'confidences', 'confidence', 'conf'),
    labels=('labels', 'label', 'y'),
    groups=('groups', 'group', 'subjects', 'subject'),
)


@READERS.register_module()
class NumPy(PoseReader):
    """One clip as an array, or an ``.npz`` of clips with their labels."""

    pattern = r'.*\.np[yz]'
    example = 'clip.npy'
    max_bytes = 2**31

    def read(self, file: File) -> Iterator[Recording]:
        with file.open() as stream:
            if file.name.lower().endswith('.npy'):
                yield from self._pieces(file, stream)
                return
            with open_zip(stream, str(file), file.size) as archive:
                names = {name.lower().removesuffix('.npy'): name for name in archive.namelist()}
                members = {
                    role: (archive.open(name), member_size(archive, name, self.max_bytes))
                    for role, name in _roles(names).items()
                }
                many = (
                    'labels' in members and math.prod(array_header(*members['labels']).shape) != 1
                )
                poses = _poses(file.title, *members.pop('poses'), many)
                others = {role: read_array(*member) for role, member in members.items()}
        yield from self._clips(file.title, poses, **others)

    def _pieces(self, file: File, stream: IO[bytes]) -> Iterator[Recording]:
        shape = array_header(stream, file.size).shape
        if file.member or len(shape) not in (2, 3, 4) or file.size < PIECES_FROM:
            stream.seek(0)
            yield self._clip(file.title, _poses(file.title, stream, file.size, many=False))
            return
        axis = int(len(shape) == 4)
        for start in range(0, shape[axis], PIECE):
            # Mapped anew, so that the pages of earlier pieces are let go.
            frames = np.arange(start, min(start + PIECE, shape[axis]))
            values = np.asarray(
                np.load(file.path, mmap_mode='r')[(slice(None),) * axis + (frames,)]
            )
            yield self._clip(file.title, values, frames=frames)

    def _clips(
        self,
        name: str,
        poses: np.ndarray,
        scores: Any = None,
        labels: Any = None,
        groups: Any = None,
    ) -> Iterator[Recording]:
        dims = None
        if scores is not None:
            if scores.shape not in (poses.shape[:-1], (*poses.shape[:-1], 1)):
                raise ValueError(f'it has poses {poses.shape} but scores {scores.shape}')
            dims = poses.shape[-1]
            poses = np.concatenate([poses, scores.reshape(*poses.shape[:-1], 1)], -1)
        if labels is None or labels.size == 1:
            poses = poses[0] if poses.shape[:-4] == (1,) else poses
            yield self._clip(name, poses, dims, label=labels, subject=groups)
            return
        for facts in (labels, groups):
            if facts is not None and not len(poses) == len(facts) == facts.size:
                raise ValueError(
                    f'it has {len(poses):,} clips, but labels or groups of the shape '
                    f'{list(facts.shape)}, not one for each clip'
                )
        for row, values in enumerate(poses):
            group = None if groups is None else groups[row]
            yield self._clip(f'{name}[{row}]', values, dims, label=labels[row], subject=group)

    def _clip(
        self, name: str, values: np.ndarray, dims: int | None = None, **facts: Any
    ) -> Recording:
        if _real(values).shape == (0,):
            values = np.zeros((0, 1, 2))
        if values.ndim == 2:
            values = unflatten(values, self.layout)
        return from_array(name, values, dims, self.layout, **facts)


def _poses(name: str, stream: IO[bytes], size: int, many: bool) -> np.ndarray:
    """Read one clip or ``many``, once the header shows that they are within the limits."""
    shape = array_header(stream, size).shape
    if many and shape and shape[0] > MAX_CLIPS:
        raise InputError(f'it has {shape[0]:,} clips, over the limit of {MAX_CLIPS:,}. Split it.')
    clip = shape[many:]
    if len(clip) == 2:
        check_size(name, 1, clip[0], 1, clip[1])
    else:
        check_size(name, *(1, 1, 1, 1, *clip)[-4:])
    return read_array(stream, size)


def _real(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in 'fiu':
        raise ValueError(f'it holds {values.dtype}, not real numbers')
    return values


def _roles(names: Mapping[str, str]) -> dict[str, str]:
    """Which of an archive's arrays are the poses, the scores, the labels and the groups."""
    found = {role: next((k for k in keys if k in names), '') for role, keys in KEYS.items()}
    if not found['poses']:
        if len(others := set(names) - set(found.values())) != 1:
            raise ValueError(f'none of its arrays ({", ".join(names)}) is named keypoints')
        found['poses'] = others.pop()
    return {role: names[key] for role, key in found.items() if key}
