"""A video as a folder with a file for each frame."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from mmossar.formats.video.pictures import read_image
from mmossar.utils.errors import InputError
from mmossar.utils.text import natural_order

FRAME_SUFFIXES = ('.jpg', '.jpeg', '.png', '.t7')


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

    def frame_at(self, seconds: float) -> int:
        raise InputError(
            f'{self.path} is a folder of frames, which have no times. Give its rows in frames.'
        )

    def frames(self, numbers: Sequence[int]) -> Iterator[Image.Image | Path]:
        """Yield each image, or the path of a vector of features, which takes torch to read."""
        for file in (self.path / self.names[number] for number in numbers):
            yield file if file.suffix.lower() == '.t7' else read_image(file)


@functools.lru_cache(maxsize=256)  # A folder of Epic-Kitchens has 100,000 frames, and many rows.
def _frame_names(folder: Path, changed: int) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208 (a Path for each frame takes ten times as long)
    names = [name for name in names if name.lower().endswith(FRAME_SUFFIXES) and name[0] != '.']
    return sorted(names, key=natural_order)
