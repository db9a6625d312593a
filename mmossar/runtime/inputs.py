"""From whatever a user passes to clips and frames in the model's layout."""

import itertools
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats import Clip, as_clip, read_frames, read_inputs
from mmossar.formats.inputs import in_layout
from mmossar.poses.arrays import confident, numbers
from mmossar.poses.clip import MAX_PEOPLE, NO_FRAMES, check_layout
from mmossar.poses.people import main_first, require_body
from mmossar.runtime.graph import pad
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.utils.errors import InputError


class Inputs:
    """Reads data that names its layout, or else is in ``stated``, into ``target``."""

    def __init__(self, target: Layout, stated: Any = None) -> None:
        self.target = target
        self.stated = None if stated is None else Layout.of(stated)
        self.source = self.stated or target

    def clips(self, given: Any, people: int) -> Iterator[Clip]:
        """Yield the clips of an array, a ``Clip``, a path, or of an iterable of these.

        A lone array of four axes is a stack of clips if the model watches one person, and
        otherwise one clip of several people.
        """
        lone = getattr(given, 'ndim', 0) in ((3,) if people == 1 else (3, 4))
        if lone or _is_path(given) or isinstance(given, Clip):
            given = [given]
        for clip in self._read(_each(given, 'arrays, clips or paths')):
            if clip.skip == NO_FRAMES:
                raise InputError(f'Clip {clip.name} has no frames. Leave it out.')
            yield require_body(clip.keep(people) if len(clip.poses) > people else clip)

    def _read(self, items: Iterable[Any]) -> Iterator[Clip]:
        # Paths go to the reader together, since several may be the frames of one clip.
        for are_paths, run in itertools.groupby(enumerate(items), lambda pair: _is_path(pair[1])):
            if are_paths:
                yield from read_inputs([Path(path) for _, path in run], self.target, self.stated)
            else:
                yield from (self._clip(item, str(place)) for place, item in run)

    def _clip(self, item: Any, name: str) -> Clip:
        if isinstance(item, Clip):
            clip = item if item.layout else in_layout(item, self.source)
            return main_first(in_layout(clip, self.target))
        clip = as_clip(item, self.source, name)
        return in_layout(in_layout(clip, self.source), self.target) if self.stated else clip

    def frames(self, recording: Any, name: str) -> Iterator[np.ndarray]:
        """Yield the frames [M, V, C] of a path, an array or an iterable of frames."""
        if _is_path(recording):
            yield from read_frames(Path(recording), self.target, self.stated)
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
        people = values[None] if values.ndim == 2 else values
        if people.ndim != 3 or people.shape[2] not in (2, 3, 4) or len(people) > MAX_PEOPLE:
            raise InputError(
                f'{what} has the shape {list(values.shape)}. Give [joints, values] or '
                f'[people, joints, values], with {MAX_PEOPLE} people at most.'
            )
        poses = confident(people, self.source.dims).copy()  # The caller may reuse its buffer.
        check_layout(what, poses.shape, None, self.source)
        return convert(poses, self.source, self.target, what) if self.stated else poses


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _each(given: Any, wanted: str) -> Iterable[Any]:
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InputError(f'{reprlib.repr(given)} is not something to predict on. Give {wanted}.')
    return given


def joined(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Lay frames [M, V, C], whose M may differ, into a clip [M, T, V, C]."""
    return pad(frames).swapaxes(0, 1)
