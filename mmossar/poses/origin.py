"""Whether poses were centred on one of their joints, which takes the body's path out of them."""

from collections.abc import Sequence

import numpy as np

from mmossar.skeleton import Layout

MOST = 0.9  # of the clips


def is_centred(poses: np.ndarray, layout: Layout) -> bool:
    """Whether the main actor of [M, T, V, C] has a trunk joint at the origin in every frame."""
    if poses[0][:, layout.anchors].any((0, 2)).all():
        return False
    seen = poses[0][poses[0].any(-1)]
    low, high = seen.min(0), seen.max(0)
    size = (high - low).max()
    # On an image the origin may be near the body too, but no coordinate is negative.
    return bool(np.maximum(low, -high).max() < size / 2 and low.min() < -size / 10)


def all_centred(clips: Sequence[np.ndarray], layout: Layout) -> bool | None:
    """Whether most clips are centred, or most are not. None if they are mixed."""
    fraction = np.mean([is_centred(poses, layout) for poses in clips])
    return bool(fraction > MOST) if max(fraction, 1 - fraction) > MOST else None


def origin_hint(poses: np.ndarray, layout: Layout, centred: bool | None) -> str | None:
    """Say so if a clip is centred and a model's training clips were not, or the other way round."""
    if centred is None or is_centred(poses, layout) == centred:
        return None
    which = 'the training clips were' if centred else 'the clip is'
    return (
        f"only {which} centred on a joint in every frame, which hides the body's path; "
        'centre all clips or none'
    )
