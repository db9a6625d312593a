"""Pictures as a player shows them: mirrored, turned, and with square pixels."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from mmossar.utils.errors import InputError

PICTURES = 2  # rises when a file gives other pixels than before, so its features are made anew
MAX_ASPECT = 8  # of a pixel; a file that states more is wrong


class Display(NamedTuple):
    """What is done to a decoded frame, in this order.

    Attributes:
        aspect: A pixel's width over its height.
        flipped: Whether top and bottom change places.
        angle: Degrees to turn it, anticlockwise.
    """

    aspect: float = 1
    flipped: bool = False
    angle: int = 0

    @classmethod
    def of(cls, stream: Any, frame: Any) -> 'Display':
        """Read PyAV's stream, and the display matrix of one of its frames."""
        aspect = float(stream.sample_aspect_ratio or 1)
        aspect = aspect if 1 / MAX_ASPECT <= aspect <= MAX_ASPECT else 1
        if (matrix := frame.side_data.get('DISPLAYMATRIX')) is None:
            return cls(aspect)
        # The pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        return cls(aspect, a * d < b * c, -round(math.degrees(math.atan2(b, a))))

    def __call__(self, image: Image.Image) -> Image.Image:
        if (width := max(round(image.width * self.aspect), 1)) != image.width:
            image = image.resize((width, image.height), Image.Resampling.BILINEAR)
        image = ImageOps.flip(image) if self.flipped else image
        return image.rotate(self.angle, expand=True) if self.angle else image


def read_image(file: Path) -> Image.Image:
    """Read a JPEG or a PNG in RGB, turned as its EXIF orientation says."""
    try:
        with Image.open(file, formats=['JPEG', 'PNG']) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return image.convert('RGB')
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f'{file} is not a whole image ({error}). Replace it.') from None


def centre_crop(image: Image.Image, size: int, crop: int) -> np.ndarray:
    """Scale the short edge to ``size``, and keep the middle ``crop`` pixels of each edge."""
    (width, height), edge = image.size, min(image.size) * crop / size
    box = (width - edge) / 2, (height - edge) / 2, (width + edge) / 2, (height + edge) / 2
    return np.asarray(image.resize((crop, crop), Image.Resampling.BILINEAR, box))
