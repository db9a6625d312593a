"""What a pose estimator is, and the geometry that they share."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image


class PoseEstimator:
    """Finds the people of one video. A subclass writes ``__call__`` and joins ``ESTIMATORS``.

    Each video gets a new instance, which may remember earlier frames. Its options are keyword
    arguments, and ``weights`` is passed if the user names a path.

    Attributes:
        layout: The name of its joints' layout, if it has one.
        version: Raise it when the poses change, so that cached ones are not used.
    """

    layout: str | None = None
    version = 1

    @staticmethod
    def takes(weights: Path) -> bool:
        """Whether a file or a folder holds weights of its kind."""
        return False

    def __call__(self, image: 'Image') -> np.ndarray:
        """The poses of the next frame, [M, V, C + 1]: pixels from the top left, then confidence."""
        raise NotImplementedError


def suppress(boxes: np.ndarray, scores: np.ndarray, overlap: float, most: int) -> list[int]:
    """Non-maximum suppression of boxes [N, 4], each a centre and a size. The best come first.

    Example:
        >>> boxes = np.array([[0, 0, 4, 4], [1, 0, 4, 4], [9, 9, 4, 4]])
        >>> suppress(boxes, np.array([0.7, 0.9, 0.8]), overlap=0.5, most=10)
        [1, 2]
    """
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    areas, rest = boxes[:, 2:].prod(1), np.argsort(-scores, kind='stable')
    kept: list[int] = []
    while len(rest) and len(kept) < most:
        best, rest = rest[0], rest[1:]
        sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
        shared = sides.clip(0).prod(1)
        rest = rest[shared <= overlap * (areas[best] + areas[rest] - shared)]
        kept.append(int(best))
    return kept
