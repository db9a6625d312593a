"""NumPy's ``.npy`` and ``.npz`` files of keypoints."""

import math
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from mmossar.formats.reader import PoseReader, explained
from mmossar.formats.safe.bounded import array_header, member_size, open_zip, read_array
from mmossar.formats.sources import File
from mmossar.poses.arrays import coordinates, from_keypoints, unflatten
from mmossar.poses.clip import NO_FRAMES, Clip, check_size
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

PIECE = 1024  # frames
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

    def read(self, file: File) -> Iterator[Clip]:
        with file.open() as stream:
            if file.name.lower().endswith('.npy'):
                yield self._clip(file.title, _poses(file.title, stream, file.size, many=False))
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

    def pieces(self, file: File) -> Iterator[tuple[np.ndarray, Layout | None]]:
        """Yield an ``.npy`` file on disk as poses [M, T, V, C] of a few frames, with a layout."""
        with explained(self, file), file.open() as stream:
            array_header(stream, file.size)
            values = _real(np.load(file.path, mmap_mode='r'))
            values = unflatten(values, self.layout) if values.ndim == 2 else values
            for start in range(0, values.shape[-3], PIECE):
                piece = values[..., start : start + PIECE, :, :]
                yield coordinates(file.title, piece, None, self.layout)

    def _clips(
        self,
        name: str,
        poses: np.ndarray,
        scores: Any = None,
        labels: Any = None,
        groups: Any = None,
    ) -> Iterator[Clip]:
        dims = None
        if scores is not None:
            if scores.shape not in (poses.shape[:-1], (*poses.shape[:-1], 1)):
                raise ValueError(f'it has poses {poses.shape} but scores {scores.shape}')
            dims = poses.shape[-1]
            poses = np.concatenate([poses, scores.reshape(*poses.shape[:-1], 1)], -1)
        if labels is None or labels.size == 1:
            clip = self._clip(name, poses[0] if poses.shape[:-4] == (1,) else poses, dims)
            yield clip.named(labels, groups)
            return
        for facts in (labels, groups):
            if facts is not None and not len(poses) == len(facts) == facts.size:
                raise ValueError(
                    f'it has {len(poses):,} clips, but labels or groups of the shape '
                    f'{list(facts.shape)}, not one for each clip'
                )
        for row, values in enumerate(poses):
            clip = self._clip(f'{name}[{row}]', values, dims)
            yield clip.named(labels[row], None if groups is None else groups[row])

    def _clip(self, name: str, values: np.ndarray, dims: int | None = None) -> Clip:
        if _real(values).shape == (0,):
            return Clip(name, np.zeros((0, 0, 1, 2)), skip=NO_FRAMES)
        if values.ndim == 2:
            values = unflatten(values, self.layout)
        return from_keypoints(name, values, dims, self.layout)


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
