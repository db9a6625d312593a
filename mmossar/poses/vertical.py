"""Which way is up, as the bodies in some clips show it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmossar.poses.people import offsets
from mmossar.skeleton import Layout
from mmossar.skeleton.names import plain_name

UPPER, LOWER = (
    re.compile(r'(^|_)(head|neck|shoulder)$'),
    re.compile('(^|_)(pelvis|hip|knee|ankle)$'),
)
AGREEMENT = 0.8  # the mean cosine between bodies and an axis that overrules a built-in layout
LEANING = 0.5  # and the one that names the vertical of any other
MOST_CLIPS, MOST_FRAMES = 500, 32  # that are looked at
# Axes by their vertical. Those in 3-D are right-handed.
AXES = {
    2: {'y': '-x y', '-y': '-x -y', 'x': 'y x', '-x': '-y -x'},
    3: {'y': 'x y z', '-y': '-x -y z', 'z': 'x z -y', '-z': 'x -z y', 'x': 'z x y', '-x': 'y -x z'},
}


def body_direction(poses: np.ndarray, layout: Layout) -> np.ndarray:
    """The mean unit vector [C] from legs to head of one person's poses [T, V, C], or zero."""
    poses = poses[:: len(poses) // MOST_FRAMES + 1]
    ends = [poses[:, part] for part in _ends(tuple(layout.joints))]
    counts = [end.any(-1).sum(1, keepdims=True) for end in ends]
    upper, lower = (end.sum(1) / np.maximum(n, 1) for end, n in zip(ends, counts))
    rise = ((upper - lower) * (counts[0] * counts[1] > 0)).sum(0)
    return rise / (np.linalg.norm(rise) or 1)


@functools.lru_cache(maxsize=16)
def _ends(joints: tuple[str, ...]) -> list[np.ndarray]:
    """The indices of the upper joints, and of the lower ones."""
    names = list(map(plain_name, joints))
    return [np.flatnonzero([bool(part.search(name)) for name in names]) for part in (UPPER, LOWER)]


def _nearest_axis(direction: np.ndarray) -> str:
    axis = np.abs(direction).argmax()
    return '-' * bool(direction[axis] < 0) + 'xyz'[axis]


def with_vertical(layout: Layout, clips: Any) -> Layout:
    """Give the layout the axes that its clips [M, T, V, C] show, unless the user has stated them.

    Up is where the heads are. Without named heads and legs, it is the axis along which the mean
    pose is longest. A built-in layout keeps its own axes unless the bodies plainly disagree, and
    bodies along x are then taken to be lying down.
    """
    if layout.has_own_axes:
        return layout
    actors = [clips[at][0] for at in range(0, len(clips), len(clips) // MOST_CLIPS + 1)]
    mean = np.mean([body_direction(poses, layout) for poses in actors], 0)
    up, axes = _nearest_axis(mean), AXES[len(mean)]
    if layout.axes:
        differs = np.abs(mean).max() > AGREEMENT and up not in (vertical(layout), 'x', '-x')
        return replace(layout, axes=axes[up]) if differs else layout
    if np.abs(mean).max() < LEANING:
        bodies = [offsets(poses[:: len(poses) // MOST_FRAMES + 1])[0].mean(0) for poses in actors]
        longest = _nearest_axis(np.square(np.mean(bodies, 0)).sum(0))
        up = longest if len(mean) == 3 else '-y'
    return replace(layout, axes=axes[up])


def vertical(layout: Layout) -> str:
    """The axis that points up, such as ``'-y'``."""
    return _nearest_axis(layout.basis[1])


def uprightness(clips: Sequence[np.ndarray], layout: Layout) -> list[float]:
    """The least and the greatest cosine between the clips' bodies and the vertical."""
    cosines = [body_direction(poses[0], layout) @ layout.basis[1] for poses in clips]
    return [round(float(pick(cosines)), 3) for pick in (min, max)]


def axes_hint(poses: np.ndarray, layout: Layout, upright: Sequence[float]) -> str | None:
    """Say so if a clip's body lies along another axis than any that a model was trained on."""
    direction = body_direction(poses[0], layout)
    if np.abs(direction).max() < AGREEMENT or direction @ layout.basis[1] > upright[0] - LEANING:
        return None
    return (
        f'the head is towards {_nearest_axis(direction)}, but the model has {vertical(layout)} up; '
        "unless the person is lying or upside down, state the data's axes in a --layout file"
    )
