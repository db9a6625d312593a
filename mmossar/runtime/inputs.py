"""From whatever a user passes to clips and frames in the model's layout."""

import contextvars
import itertools
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats import read_inputs, read_recordings
from mmossar.formats.inputs import read_takes
from mmossar.formats.layouts import as_layout
from mmossar.formats.reader import Columns
from mmossar.formats.sources import Camera
from mmossar.poses.actors import trusted
from mmossar.poses.arrays import (
    as_recording,
    from_array,
    is_flat,
    numbers,
    split_confidences,
    unflatten,
)
from mmossar.poses.clip import MAX_PEOPLE, NO_FRAMES, Clip
from mmossar.poses.clips import check_order, in_layout, pieces_of, to_clips, to_recording
from mmossar.poses.fractions import Pixels
from mmossar.poses.landmarks import PARTS
from mmossar.poses.outliers import drop_outliers
from mmossar.poses.people import require_body
from mmossar.poses.recording import PIECE, Recording, part_of
from mmossar.skeleton import Layout
from mmossar.utils.checks import check_positive
from mmossar.utils.errors import InputError


class Inputs:
    """Reads data that names its layout, or else is in ``stated``, into ``target``."""

    def __init__(self, target: Layout, stated: Any = None, columns: Columns | None = None) -> None:
        self.target, self.columns = target, columns
        self.stated = target if stated is None else as_layout(stated)
        self._context = contextvars.copy_context()  # A video may be read after its `with` block.

    def clips(self, given: Any, people: int, fps: Any = None) -> Iterator[Clip]:
        """Yield the clips of an array, a ``Clip``, a ``Recording``, a path, or of several.

        A lone array of four axes is a stack of clips if the model watches one person, and
        otherwise one clip of several people. ``fps`` is the frame rate of the clips that state
        none: one number, or one for each clip.
        """
        return with_rates(self._clips(given, people), fps)

    def _clips(self, given: Any, people: int) -> Iterator[Clip]:
        shape = tuple(getattr(given, 'shape', ()))
        axes = (2,) if is_flat(shape, self.stated) else (3,) if people == 1 else (3, 4)
        lone = len(shape) in axes
        if lone or _is_path(given) or isinstance(given, Clip | Recording):
            given = [given]
        for source, stated in self._sources(_each(given, 'arrays, clips or paths')):
            (clip,) = to_clips(source, self.target, stated=stated, people=people)
            if clip.skip == NO_FRAMES:
                raise InputError(f'Clip {clip.name} has no frames. Leave it out.')
            yield require_body(clip)

    def _sources(self, items: Iterable[Any]) -> Iterator[tuple[Clip | Recording, Layout | None]]:
        # Paths go to the reader together, since several may be the frames of one clip.
        for are_paths, run in itertools.groupby(enumerate(items), lambda pair: _is_path(pair[1])):
            if are_paths:
                paths = [Path(path) for _, path in run]
                clips = read_inputs(paths, self.target, self.stated, columns=self.columns)
                yield from ((clip, None) for clip in clips)
                continue
            for index, item in run:
                is_read = isinstance(item, Clip | Recording)
                yield item if is_read else as_recording(item, self.stated, str(index)), self.stated

    def whole(self, given: Any, name: str) -> Clip | Recording:
        """A path or an array as one recording, in its own layout. A clip or recording stays."""
        if isinstance(given, Clip | Recording):
            return given
        if not _is_path(given):
            return as_recording(given, self.stated, name)
        first, *others = map(to_recording, read_recordings(Path(given), self.stated, self.columns))
        if others:
            raise InputError(f'{given} holds {len(others) + 1:,} recordings. Give one.')
        return first

    def pieces(self, recording: Any, frames: int) -> Iterator[Recording]:
        """Yield a recording in cleaned pieces of the target layout, whose frames go on counting.

        Args:
            recording: A path, an array, a ``Clip``, a ``Recording``, its pieces, or frames.
            frames: How many of an iterable's frames make a piece.
        """
        name, done = name_of(recording), 0
        if _is_path(recording):
            takes: Iterable = self._context.run(read_takes, recording, self.stated, self.columns)
        elif isinstance(recording, Clip | Recording):
            takes = [pieces_of(recording)]
        elif hasattr(recording, 'shape'):
            takes = [[as_recording(recording, self.stated, name)]]
        else:
            items = iter(_each(recording, 'a path, an array or frames'))
            first = list(itertools.islice(items, 1))
            takes, items = [], itertools.chain(first, items)
            if first and isinstance(first[0], Recording):
                takes = [items]
            while not takes and (some := list(itertools.islice(items, frames))):
                yield self.piece(some, done, name)
                done += len(some)
        for take in takes:
            start = done
            for piece in self._cleaned(take):
                piece.frames = piece.frames + start
                check_order(piece.name, piece.frames[0], done)
                done = piece.frames[-1] + 1
                yield replace(piece, name=name) if _is_path(recording) else piece
        if not done:
            raise InputError(f'{name} has no frames. Give a recording with one or more.')

    def _cleaned(self, pieces: Iterable[Recording]) -> Iterator[Recording]:
        own, fps, pixels = None, None, Pixels(self.target)
        for piece in pieces:
            if piece.rule:
                ruled: Any = dict(
                    keypoints=piece.rule(piece), frames=None, times=None, track_ids=None
                )
                piece = replace(piece, **ruled, confidences=None, slotted=True, rule=None)
            own, fps = own or piece.layout, fps or piece.fps
            for start in range(0, len(piece.frames), PIECE):
                part = part_of(piece, slice(start, start + PIECE))
                poses = pixels(trusted(part.keypoints, part.confidences), piece.image_size)
                poses = in_layout(poses, own, self.stated, self.target, f'Clip {piece.name}')
                yield replace(part, keypoints=poses, confidences=None, layout=self.target, fps=fps)

    def piece(self, frames: Sequence[Any], first: int, name: str) -> Recording:
        """Clean some frames, the first of which has that number, as :meth:`pieces` does."""
        cleaned = [self.frame(x, f'Frame {n:,} of {name}') for n, x in enumerate(frames, first)]
        poses, counted = drop_outliers(joined(cleaned)), first + np.arange(len(frames))
        return Recording(name, poses, frames=counted, layout=self.target, slotted=True)

    def frame(self, frame: Any, what: str) -> np.ndarray:
        """Clean keypoints [V, C] or [M, V, C] into [M, V, C]. None or an empty list is nobody."""
        try:
            values = numbers([] if frame is None else frame)
        except (TypeError, ValueError):
            raise InputError(
                f'{what} is not an array of numbers. Give every person the same joints.'
            ) from None
        if not values.size:
            return np.zeros((0, len(self.target.joints), self.target.dims or 0), np.float32)
        if values.ndim == 1 and is_flat(values.shape, self.stated):
            values = unflatten(values[None], self.stated)
        people = values[None] if values.ndim == 2 else values
        if people.ndim != 3 or people.shape[2] not in (2, 3, 4) or len(people) > MAX_PEOPLE:
            raise InputError(
                f'{what} has the shape {list(values.shape)}. Give [joints, values] or '
                f'[people, joints, values], with {MAX_PEOPLE} people at most.'
            )
        keypoints, confidences, own = *split_confidences(people, self.stated.dims), None
        if people.shape[1] in PARTS:  # They may be MediaPipe's landmarks.
            one = from_array(what, people[:, None], None, self.stated)
            keypoints, own = one.keypoints[:, 0], one.layout
            confidences = None if one.confidences is None else one.confidences[:, 0]
        # Outliers can wait for the window, unless joints are to be averaged first. It is a copy,
        # as the caller may reuse its buffer.
        poses = trusted(keypoints, confidences, outliers=self.stated is not self.target).copy()
        return in_layout(poses, own, self.stated, self.target, what)


def name_of(recording: Any) -> str:
    if isinstance(recording, Clip | Recording):
        return recording.name
    return str(Camera.of(recording) or recording) if _is_path(recording) else 'recording'


def with_rates(clips: Iterable[Clip], fps: Any) -> Iterator[Clip]:
    """Give the clips that state no frame rate ``fps``: one number, one for each, or None."""
    for clip, rate in paired_with_rates(clips, fps, 'clip'):
        clip.fps = clip.fps or rate
        yield clip


def paired_with_rates(items: Iterable[Any], fps: Any, kind: str) -> Iterator[tuple[Any, Any]]:
    """Yield each item with its frame rate, from one number, one for each, or None."""
    if not getattr(fps, 'ndim', isinstance(fps, Iterable) and not isinstance(fps, str)):
        fps = itertools.repeat(fps)
    elif len(items := list(items)) != len(fps := list(fps)):
        raise InputError(
            f'There are {len(items):,} {kind}s and {len(fps):,} frame rates. '
            f'Give one for each {kind}.'
        )
    for item, rate in zip(items, fps):
        rate = rate.item() if hasattr(rate, 'item') else rate
        yield item, None if rate is None else float(check_positive('fps', rate))


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _each(given: Any, wanted: str) -> Iterable[Any]:
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InputError(f'{reprlib.repr(given)} is not something to predict on. Give {wanted}.')
    return given


def joined(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Lay frames [M, V, C], whose M may differ, into a clip [M, T, V, C]."""
    shape = max(1, *map(len, frames)), len(frames), *frames[0].shape[1:]
    poses = np.zeros(shape, np.result_type(*{frame.dtype for frame in frames}))
    for time, frame in enumerate(frames):
        poses[: len(frame), time] = frame
    return poses
