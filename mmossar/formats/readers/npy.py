"""NumPy's ``.npy`` and ``.npz`` files of keypoints."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from mmossar.formats.frames import JOINED, rate
from mmossar.formats.numbering import gather_takes, number_frames
from mmossar.formats.reader import PoseReader, explained
from mmossar.formats.safe.bounded import MALFORMED, array_header, member_size, open_zip, read_array
from mmossar.formats.sources import File
from mmossar.poses.arrays import by_axis, from_array, unflatten
from mmossar.poses.clip import check_size
from mmossar.poses.recording import PIECE, Recording
from mmossar.skeleton.layout import MAX_JOINTS
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

PIECES_FROM = 2**20  # bytes
MAX_CLIPS = 1_000_000
KEYS = dict(
    poses=('keypoints', 'keypoint', 'kpts', 'poses', 'pose', 'landmarks', 'joints', 'data', 'x'),
    scores=('keypoint_scores', 'keypoint_score', 'scores', 'confidences', 'confidence', 'conf'),
    labels=('labels', 'label', 'y'),
    groups=('groups', 'group', 'subjects', 'subject'),
    rates=('fps', 'frame_rate', 'framerate'),
)


@READERS.register_module()
class NumPy(PoseReader):
    """One clip as an array or as a file for each frame, or an ``.npz`` of labelled clips."""

    pattern = r'.*\.np[yz]'
    example = 'clip.npy'
    max_bytes = 2**31

    def gather(self, files: Sequence[File]) -> list[File]:
        return gather_takes(files, self._pose)

    def _pose(self, file: File) -> np.ndarray | None:
        """The pose [V, C] of a file of one frame. For any other file, None."""
        with contextlib.suppress(InputError, OSError, *MALFORMED):  # ``read`` will say why.
            with file.open() as stream:
                if not self._is_frame(array_header(stream, file.size).shape):
                    return None
                values = _real(read_array(stream, file.size))
            return unflatten(values[None], self.layout)[0] if values.ndim == 1 else values
        return None if file.name.lower().endswith('.npz') else np.zeros(0)

    def _is_frame(self, shape: tuple[int, ...]) -> bool:
        """Whether the shape is [V * C] or [V, C]. Rows of so few values hold no whole pose."""
        rows = self.layout is not None and len(self.layout.joints) <= 2
        frame = len(shape) == 1 or (len(shape) == 2 and shape[1] <= 4 and not rows)
        return frame and shape[0] <= 4 * MAX_JOINTS

    def _take(self, file: File) -> Iterator[Recording]:
        numbers = number_frames([part.name for part in file.parts])
        shape: tuple[int, ...] = ()
        for start in range(0, len(numbers), PIECE):
            poses = []
            for part in file.parts[start : start + PIECE]:
                with explained(self, part), part.open() as stream:
                    own = array_header(stream, part.size).shape
                    shape = shape or own * all(own)
                    if not self._is_frame(own) or (all(own) and own != shape):
                        raise InputError(
                            f'it has the shape {list(own)}, and the files numbered like it are '
                            'frames of another. Give every frame the same joints.'
                        )
                    poses.append(_real(read_array(stream, part.size)))
            values = [
                pose if pose.size else np.zeros(shape or (1, 2), pose.dtype) for pose in poses
            ]
            frames = numbers[start : start + PIECE]
            yield self._clip(file.title, np.array(values), frames=frames, notes=(JOINED,))

    def read(self, file: File) -> Iterator[Recording]:
        if file.parts:
            yield from self._take(file)
            return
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
        in_pieces = len(shape) in (2, 3) or (len(shape) == 4 and shape[0] <= shape[1])
        if file.member or not in_pieces or file.size < PIECES_FROM:
            stream.seek(0)
            values = _poses(file.title, stream, file.size, many=False)
            yield self._clip(
                file.title, values[None] if self._is_frame(shape) and shape[0] else values
            )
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
        rates: Any = None,
    ) -> Iterator[Recording]:
        dims, count = None, 1 if labels is None else labels.size
        if rates is not None and rates.size not in (1, count):
            raise ValueError(f'it has {rates.size:,} frame rates, not one or one for each clip')
        fps = [None] if rates is None else list(map(rate, _real(rates).ravel().tolist()))
        if not poses.ndim:
            raise ValueError('its poses are a single value')
        if scores is not None:
            if scores.shape not in (poses.shape[:-1], (*poses.shape[:-1], 1)):
                raise ValueError(f'it has poses {poses.shape} but scores {scores.shape}')
            dims = poses.shape[-1]
            poses = np.concatenate([_real(poses), _real(scores).reshape(*poses.shape[:-1], 1)], -1)
        if count == 1:
            poses = poses[0] if poses.shape[:-4] == (1,) else poses
            yield self._clip(name, poses, dims, label=labels, subject=groups, fps=fps[0])
            return
        for facts in (labels, groups):
            if facts is not None and not (facts.ndim and len(poses) == len(facts) == facts.size):
                raise ValueError(
                    f'it has {len(poses):,} clips, but labels or groups of the shape '
                    f'{list(facts.shape)}, not one for each clip'
                )
        for row, values in enumerate(poses):
            group = None if groups is None else groups[row]
            facts = dict(label=labels[row], subject=group, fps=fps[row % len(fps)])
            yield self._clip(f'{name}[{row}]', values, dims, **facts)

    def _clip(
        self, name: str, values: np.ndarray, dims: int | None = None, **facts: Any
    ) -> Recording:
        if _real(values).shape == (0,):
            values = np.zeros((0, 1, 2))
        if values.ndim == 2:
            poses = unflatten(values, self.layout)
            values = poses if (other := by_axis(values, poses)) is None else other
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
        people, frames, *pose = (1, 1, 1, 1, *clip)[-4:]
        check_size(name, *sorted((people, frames)), *pose)  # The frames may come first.
    return read_array(stream, size)


def _real(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in 'fiu':
        raise ValueError(f'it holds {values.dtype}, not real numbers')
    return values


def _roles(names: Mapping[str, str]) -> dict[str, str]:
    """Which of an archive's arrays are the poses, the scores, the labels and so on."""
    found = {role: next((k for k in keys if k in names), '') for role, keys in KEYS.items()}
    if not found['poses']:
        if len(others := set(names) - set(found.values())) != 1:
            raise ValueError(f'none of its arrays ({", ".join(names)}) is named keypoints')
        found['poses'] = others.pop()
    return {role: names[key] for role, key in found.items() if key}
