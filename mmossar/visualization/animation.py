"""A moving skeleton as a GIF, captioned with the model's prediction for each frame."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

from mmossar.runtime import Span
from mmossar.runtime.inputs import joined
from mmossar.skeleton import Layout
from mmossar.utils.files import atomic_write
from mmossar.visualization.canvas import INK, MUTED, literal
from mmossar.visualization.timeline import caption, colors

MAX_PICTURES = 600
SIZE, MARGIN, BAR = 320, 36, 12  # pixels
MILLISECONDS = 60  # a picture; every second frame of a video at 30 a second plays in real time
FONT = Path(get_data_path(), 'fonts', 'ttf', 'DejaVuSans.ttf')


def animate(
    path: Path, frames: Iterable[np.ndarray], layout: Layout, spans: Sequence[Span]
) -> None:
    """Write frames [M, V, C], which ``spans`` cover. A long recording plays faster."""
    total = spans[-1].stop
    step = max(2, math.ceil(total / MAX_PICTURES))
    poses = joined(list(itertools.islice(frames, 0, total, step)))
    shown = in_picture(poses, layout, SIZE, MARGIN).swapaxes(0, 1)

    legend, stops = colors(spans), [span.stop for span in spans]
    blank, font = Image.new('P', (SIZE, SIZE + BAR), 'white'), ImageFont.truetype(FONT, 15)
    for span in spans:
        box = SIZE * span.start / total, SIZE, SIZE * span.stop / total, SIZE + BAR
        ImageDraw.Draw(blank).rectangle(box, legend[caption(span)])

    def picture(number: int, people: np.ndarray) -> Image.Image:
        name = caption(spans[bisect.bisect_right(stops, number)])
        image = blank.copy()
        draw = ImageDraw.Draw(image)
        for joints in people:
            for bone in np.stack([joints, joints[list(layout.tree)]], 1):
                if np.isfinite(bone).all():
                    draw.line(bone.ravel().tolist(), legend[name], 3)
                if np.isfinite(bone[0]).all():
                    draw.ellipse([*(bone[0] - 2), *(bone[0] + 2)], INK)
        draw.text((8, 6), literal(name, 26).replace(r'\$', '$'), INK, font)
        draw.text((SIZE - 8, 6), f'{number:,}', MUTED, font, anchor='ra')
        draw.line([SIZE * number / total, SIZE - 4, SIZE * number / total, SIZE + BAR], INK, 2)
        return image

    pictures = map(picture, itertools.count(0, step), shown)
    with atomic_write(path) as file:
        next(pictures).save(
            file, 'GIF', save_all=True, append_images=pictures, duration=MILLISECONDS, loop=0
        )


def projected(poses: np.ndarray, layout: Layout) -> np.ndarray:
    """Poses [..., C] from the front, [..., 2] with y down. A missing joint is NaN."""
    flat = poses @ -layout.basis[:2].T if poses.shape[-1] == len(layout.basis) else poses[..., :2]
    return np.where(poses.any(-1, keepdims=True), flat, np.nan).astype(np.float64)


def in_picture(poses: np.ndarray, layout: Layout, size: int, margin: int) -> np.ndarray:
    """Fit poses [..., C] into a square, as pixels [..., 2] with y down. A missing joint is NaN."""
    flat = projected(poses, layout)
    seen = flat[np.isfinite(flat).all(-1)]
    # Percentiles, so that one stray joint does not shrink the rest.
    low, high = np.percentile(seen if len(seen) else [[0, 0]], [0.2, 99.8], axis=0)
    scale = (size - 2 * margin) / ((high - low).max() or 1)
    return ((flat - (low + high) / 2) * scale + size / 2).clip(-size, 2 * size)
