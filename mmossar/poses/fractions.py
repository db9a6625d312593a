"""Tell poses that are fractions of an image's sides, and turn them into pixels."""

from typing import Any

import numpy as np

from mmossar.skeleton import Layout

MIN_INSIDE = 1 / 3  # of the joints; a webcam's estimator puts the legs below the picture
MAX_NEGATIVE = 0.2
MIN_SIDE = 32  # pixels; a smaller width or height is not the image's


def are_fractions(x: Any, y: Any) -> Any:
    """Whether joints [..., J], as arrays or tensors, lie on the unit square or its mirror image.

    Poses that were centred, as world landmarks are, lie on both sides of an axis.

    Example:
        >>> x = np.array([[0.4, 0.6], [400, 600], [-0.4, 0.6]])
        >>> are_fractions(x, abs(x)).tolist()
        [True, False, False]
    """
    joints = (abs(x) + abs(y) > 0).sum(-1)
    inside = ((abs(x) < 1) & (abs(y - 0.5) < 0.5)).sum(-1)
    one_side = abs((x > 0).sum(-1) - (x < 0).sum(-1)) > (1 - 2 * MAX_NEGATIVE) * joints
    return (inside > MIN_INSIDE * joints) & one_side & ((y < 0).sum(-1) < MAX_NEGATIVE * joints)


def is_fractional(poses: np.ndarray) -> bool:
    return bool(are_fractions(poses[..., 0].ravel(), poses[..., 1].ravel()))


class Pixels:
    """Turns one source's fractions into pixels, if the layout asks for that and a size is stated.

    The first size holds for all later pieces, as does the finding that they are fractions.
    """

    def __init__(self, layout: Layout) -> None:
        self.wanted, self.found, self.sides = layout.in_pixels, False, list[int]()

    def __call__(self, poses: np.ndarray, image_size: tuple[int, int] | None) -> np.ndarray:
        if self.wanted and not self.sides and image_size is not None:
            width, height = image_size  # A depth is a fraction of the width, as MediaPipe's is.
            self.sides = [width, height, width] if min(width, height) >= MIN_SIDE else []
        self.found = self.found or (bool(self.sides) and is_fractional(poses))
        return poses * np.array(self.sides, poses.dtype)[: poses.shape[-1]] if self.found else poses
