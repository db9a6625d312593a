"""Choose frames, and read them from a video file, a folder of images or a folder of features."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from mmossar.datasets.tensors import load_tensors
from mmossar.formats.video.decode import Video
from mmossar.utils.errors import InputError
from mmossar.utils.text import natural_order

FRAME_SUFFIXES = ('.jpg', '.jpeg', '.png', '.t7')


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
    start: int = 0
    stop: int | None = None

    @property
    def range(self) -> str:
        return f'[{self.start}:{self.stop or ""}]' if self.start or self.stop else ''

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
        kept = range(len(source))[self.start : self.stop]
        if not kept:
            raise InputError(
                f'{self.path} has {len(source):,} frames, so {self.range} holds none. Mend its row.'
            )
        numbers, places = np.unique(self.start + choose(len(kept)), return_inverse=True)
        frames = [
            frame if isinstance(frame, np.ndarray) else centre_crop(frame, size, crop)
            for frame in source.frames(numbers.tolist())
        ]
        if len({frame.shape for frame in frames}) > 1:
            raise InputError(f'{self.path} holds features of different sizes. Make them again.')
        return np.stack([frames[place] for place in places])


def centre_crop(image: Image.Image, size: int, crop: int) -> np.ndarray:
    """Scale the short side to ``size``, and keep the middle ``crop`` pixels of each side."""
    (width, height), side = image.size, min(image.size) * crop / size
    box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
    return np.asarray(image.resize((crop, crop), Image.Resampling.BILINEAR, box))


class Folder:
    """A file for each frame, in the order of the numbers in their names."""

    def __init__(self, path: Path) -> None:
        self.path, self.names = path, _frame_names(path, path.stat().st_mtime_ns)
        if not self.names:
            raise InputError(
                f'{path} holds no frames ({", ".join(FRAME_SUFFIXES)}). List a video file, or '
                "the folder of one video's frames."
            )

    def __len__(self) -> int:
        return len(self.names)

    def frames(self, numbers: Sequence[int]) -> Iterator[Image.Image | np.ndarray]:
        for file in (self.path / self.names[number] for number in numbers):
            yield _vector(file) if file.suffix.lower() == '.t7' else _image(file)


@functools.lru_cache(maxsize=256)  # A folder of Epic-Kitchens has 100,000 frames, and many rows.
def _frame_names(folder: Path, changed: int) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208 (a Path for each frame takes ten times as long)
    names = [name for name in names if name.lower().endswith(FRAME_SUFFIXES) and name[0] != '.']
    return sorted(names, key=natural_order)


def _image(file: Path) -> Image.Image:
    try:
        with Image.open(file, formats=['JPEG', 'PNG']) as image:
            return image.convert('RGB')
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f'{file} is not a whole image ({error}). Replace it.') from None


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
