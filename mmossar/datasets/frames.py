"""Choose frames, and read them from a video file, a folder of images or a folder of features."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mmossar.datasets.tensors import load_tensors
from mmossar.formats.video.decode import Video
from mmossar.formats.video.folder import Folder
from mmossar.formats.video.pictures import centre_crop
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError


def by_span(length: int, frames: int, spans: int) -> np.ndarray:
    """COLOSEO's sampling: equal spans of a whole number of frames, which leave the last few out.

    Example:
        >>> by_span(32, frames=6, spans=3).tolist()
        [2, 7, 12, 17, 22, 27]
    """
    covered = (length - 1) // spans * spans
    return evenly(covered or length, frames)


def evenly(length: int, frames: int) -> np.ndarray:
    """The middle frame of each of ``frames`` equal parts."""
    return (2 * np.arange(frames) + 1) * length // (2 * frames)


@dataclass(frozen=True)
class Segment:
    """The frames ``[start:stop]`` of a video file or of a folder."""

    path: Path
    start: float = 0
    stop: float | None = None
    in_seconds: bool = False

    @property
    def range(self) -> str:
        return str(Interval(self.start, self.stop, in_seconds=self.in_seconds))

    def name(self, folder: Path) -> str:
        """What a store in ``folder`` calls it."""
        return self.path.as_posix().removeprefix(f'{folder.as_posix()}/') + self.range

    def read(self, choose: Callable[[int], np.ndarray], size: int, crop: int) -> np.ndarray:
        """Read the frames that ``choose`` picks, given how many there are.

        Returns:
            RGB, uint8 [T, crop, crop, 3], or from a folder of features float32 [T, 1, D].
        """
        if not self.path.exists():
            raise InputError(
                f'{self.path} does not exist. Mend its row, or say where the videos are with '
                '`prefix` and `root` (docs/video.md).'
            )
        source = Folder(self.path) if self.path.is_dir() else Video(self.path)
        start, stop = self.start, len(source) if self.stop is None else self.stop
        if self.in_seconds:
            start, stop = source.frame_at(start), source.frame_at(self.stop or np.inf)
        kept = range(len(source))[int(start) : int(stop)]
        if not kept:
            raise InputError(
                f'{self.path} has {len(source):,} frames, so {self.range} holds none. Mend its row.'
            )
        numbers, indices = np.unique(kept.start + choose(len(kept)), return_inverse=True)
        frames = [
            _vector(frame) if isinstance(frame, Path) else centre_crop(frame, size, crop)
            for frame in source.frames(numbers.tolist())
        ]
        if len({frame.shape for frame in frames}) > 1:
            raise InputError(f'{self.path} holds features of different sizes. Make them again.')
        return np.stack([frames[index] for index in indices])


def _vector(file: Path) -> np.ndarray:
    try:
        vector = load_tensors(file, str(file)).detach().float().squeeze()
    except Exception:  # Unpickling a damaged file can raise anything.
        vector = torch.empty(0, 0)
    if vector.ndim != 1 or len(vector) <= 3 or not vector.isfinite().all():
        raise InputError(
            f'{file} is not one finite vector of features, written by `torch.save`. Make it again.'
        )
    return vector.numpy()[None]
