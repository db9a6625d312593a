"""From the frames that a pose tool wrote, in one file or a file each, to recordings in pieces."""

import contextlib
import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mmossar.formats.json_stream import WINDOW
from mmossar.formats.numbering import gather_takes, number_frames
from mmossar.formats.reader import PoseReader, explained
from mmossar.formats.safe.bounded import MALFORMED
from mmossar.formats.sources import HEAD, File
from mmossar.poses.clip import check_size
from mmossar.poses.landmarks import HAND, as_expected, name_joints
from mmossar.poses.recording import PIECE, Recording
from mmossar.utils.errors import InputError

JOINED = 'Numbered files of one frame each are joined into a clip.'

Item = TypeVar('Item')


class Frame(NamedTuple):
    """The people of a frame, or some of them: frames of one key are one.

    Attributes:
        key: Its number, if that is an int. Any other key only sorts the frames.
        poses: Each [V, C + 1], with the confidence last.
        ids: Each pose's track, or None.
        facts: Fields of the recording.
        take: What follows the file's title in the recording's name.
    """

    key: Any
    poses: Sequence[np.ndarray] = ()
    ids: Sequence[Hashable] = ()
    facts: Mapping[str, Any] = {}
    time: float | None = None
    take: str = ''


class FrameReader(PoseReader):
    """A pose tool's output. A subclass writes ``frames``.

    Attributes:
        for_images: Whether the tool saves a video in one file, so that one of a frame is a photo's.
    """

    pattern = r'.*\.(?:json|jsonl|ndjson)'
    max_bytes = 2**35
    for_images = False

    def frames(self, file: File) -> Iterator[Frame]:
        """Yield the frames of one file. Raise ``ValueError`` if it is malformed."""
        raise NotImplementedError

    def numbers(self, parts: Sequence[File]) -> list[int]:
        """The frame numbers of a take's files."""
        return number_frames([part.name for part in parts])

    def read(self, file: File) -> Iterator[Recording]:
        frames = self._joined(file.parts) if file.parts else self.frames(file)
        first = next(frames, Frame(0))  # Some tools write nothing when they find nobody.
        takes = itertools.groupby(itertools.chain([first], frames), operator.attrgetter('take'))
        for take, run in takes:
            for piece in pieces(file.title + take, run):
                yield self.finish(piece)

    def finish(self, piece: Recording) -> Recording:
        """Name the joints of a hand, which all the tools order alike, and fit hands to the user."""
        if piece.keypoints.shape[2] == HAND:
            return name_joints(piece, self.layout)
        return as_expected(piece, self.layout)

    def gather(self, files: Sequence[File]) -> list[File]:
        return gather_takes(files, self.first_pose, for_images=self.for_images)

    def first_pose(self, file: File) -> np.ndarray | None:
        """The pose that a file of one frame begins with. For a clip of its own, None."""
        if file.size > HEAD and (file.size > WINDOW or 'face' not in file.head()):
            return None
        with contextlib.suppress(InputError, OSError, *MALFORMED):  # ``read`` will say why.
            frames = list(itertools.islice(self.frames(file), 2))
            if frames[1:] or any(each.facts.get('label') is not None for each in frames):
                return None
            return next((pose for each in frames for pose in each.poses), np.zeros(0))
        return np.zeros(0)

    def _joined(self, parts: Sequence[File]) -> Iterator[Frame]:
        for number, part in zip(self.numbers(parts), parts):
            with explained(self, part):
                frame, *more = list(itertools.islice(self.frames(part), 2)) or [Frame(0)]
                if more:
                    raise InputError(
                        'it holds several frames, and the files numbered like it one each. '
                        'Move it to another folder.'
                    )
            notes = (*frame.facts.get('notes', ()), JOINED)
            yield frame._replace(key=number, take='', facts={**frame.facts, 'notes': notes})


def pieces(name: str, frames: Iterable[Frame]) -> Iterator[Recording]:
    """Yield a recording in pieces as its frames come or, if they come out of order, at the end."""
    held: dict[Any, list[Frame]] = {}
    done, last, ordered = 0, None, True
    for frame in frames:
        if frame.key not in held:
            if last is not None and type(frame.key) is not type(last):
                raise ValueError('only some of its frames are numbered')
            ordered = ordered and (last is None or last < frame.key)
            if ordered and len(held) == PIECE:
                yield _piece(name, held, done)
                held, done = {}, done + PIECE
            elif len(held) >= PIECE:
                check_size(name, 0, len(held), 0, 0)
            held[frame.key] = []
        else:
            check_size(name, len(held[frame.key]), 0, 0, 0)
        held[last := frame.key].append(frame)
    keys = sorted(held)
    for start in range(0, len(keys), PIECE):
        yield _piece(
            name, {key: held.pop(key) for key in keys[start : start + PIECE]}, done + start
        )


def _piece(name: str, held: Mapping[Any, list[Frame]], done: int) -> Recording:
    numbers = [key if isinstance(key, int) else rank for rank, key in enumerate(held, done)]
    if numbers[0] < 0:
        raise ValueError(f'it has the frame number {numbers[0]}')
    found: list[tuple[int, np.ndarray, Hashable]] = []
    facts: dict[str, Any] = dict(notes=(), warnings=())
    merged = None
    for number, (first, *others) in zip(numbers, held.values()):
        # A frame that is written twice holds no more people for that.
        others = [each for each in others if not _repeats(each, first)]
        for frame in (first, *others):
            ids = frame.ids or itertools.repeat(None)
            found += zip(itertools.repeat(number), frame.poses, ids)
            if frame.facts != merged:
                merged, lines = frame.facts, ('notes', 'warnings')
                told = {
                    key: (*dict.fromkeys((*facts[key], *merged.get(key, ()))),) for key in lines
                }
                facts |= {key: value for key, value in merged.items() if value is not None} | told
    if len(shapes := sorted({pose.shape for _, pose, _ in found})) > 1:
        (joints, values), (most, more) = shapes[0], shapes[-1]
        raise ValueError(
            f'one pose has {joints} joints with {values - 1} coordinates, and another {most} '
            f'with {more - 1}'
        )
    frames, poses, ids = zip(*found) if found else ((), np.zeros((0, 1, 3)), ())
    stack = np.array(poses)
    piece = Recording.from_detections(
        name, frames, stack[..., :-1], stack[..., -1], ids, empty=numbers, **facts
    )
    times = np.array([frames[0].time for frames in held.values()], np.float64)
    if len(times) < 2 or not (np.diff(times) > 0).all():
        return piece
    # Frames that were left out without a number must not lower the rate.
    steps = np.diff(times) / np.diff(piece.frames)
    usual = steps[steps < 1.5 * np.median(steps)]
    return replace(piece, times=times, fps=piece.fps or float(1 / usual.mean()))


def _repeats(frame: Frame, other: Frame) -> bool:
    alike = len(frame.poses) == len(other.poses) and list(frame.ids) == list(other.ids)
    return alike and all(np.array_equal(*pair, True) for pair in zip(frame.poses, other.poses))


def ahead(items: Iterable[Item], count: int | None = None) -> tuple[list[Item], Iterator[Item]]:
    """The first ``count`` items, by default a piece's, and an iterator over all of them."""
    items = iter(items)
    first = list(itertools.islice(items, count or PIECE))
    return first, itertools.chain(first, items)


def rate(value: Any) -> float | None:
    """A frame rate or a size that a file states. OpenCV gives 0 or NaN for one it does not know."""
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else None


def floats(values: Any) -> np.ndarray:
    """JSON's numbers as an array, with NaN for null."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError('a pose is not a list of numbers, as many for each joint') from None


def joints(values: Sequence[float | None], width: int) -> np.ndarray:
    """Turn a flat list into [V, width]."""
    if len(values) % width:
        raise ValueError(f'a pose has {len(values)} numbers, which are not {width} for each joint')
    return floats(values).reshape(-1, width)


def scored(points: Any, scores: Any) -> np.ndarray:
    """Join points [V, C] and their scores, which may be None, into [V, C + 1]."""
    points = floats(points)
    if points.ndim < 2 or points.shape[-1] not in (2, 3):
        raise ValueError(f'a pose has the shape {list(points.shape)}, not [joints, 2 or 3]')
    points = points.reshape(-1, points.shape[-1])
    scores = np.full(len(points), np.nan) if scores is None else floats(scores).ravel()
    if len(scores) != len(points):
        raise ValueError(f'a pose has {len(points)} keypoints but {len(scores)} scores')
    return np.concatenate([points, scores[:, None]], 1)
