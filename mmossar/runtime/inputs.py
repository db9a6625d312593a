"""From whatever a user passes to clips and frames in the model's layout."""

import itertools
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats import read_frames, read_inputs
from mmossar.formats.layouts import as_layout
from mmossar.formats.reader import Columns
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
from mmossar.poses.clips import in_layout, to_clips, to_frames
from mmossar.poses.landmarks import PARTS
from mmossar.poses.people import require_body
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError


class Inputs:
    """Reads data that names its layout, or else is in ``stated``, into ``target``."""

    def __init__(self, target: Layout, stated: Any = None, columns: Columns | None = None) -> None:
        self.target, self.columns = target, columns
        self.stated = target if stated is None else as_layout(stated)

    def clips(self, given: Any, people: int) -> Iterator[Clip]:
        """Yield the clips of an array, a ``Clip``, a ``Recording``, a path, or of several.

        A lone array of four axes is a stack of clips if the model watches one person, and
        otherwise one clip of several people.
        """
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

    def frames(self, recording: Any, name: str) -> Iterator[np.ndarray]:
        """Yield the frames [M, V, C] of a path, a ``Recording``, an array or some frames."""
        if _is_path(recording):
            yield from read_frames(Path(recording), self.target, self.stated, columns=self.columns)
            return
        if isinstance(recording, Recording):
            yield from to_frames(recording, self.target, self.stated)
            return
        if getattr(recording, 'ndim', 0) == 4:
            recording = recording.swapaxes(0, 1)
        number = -1
        for number, frame in enumerate(_each(recording, 'a path, an array or frames')):
            yield self.frame(frame, f'Frame {number:,} of {name}')
        if number < 0:
            raise InputError(f'{name} has no frames. Give a recording with one or more.')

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
