"""From an array of keypoints, as a pose estimator gives it, to a clip."""

import string
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmossar.poses.clip import NO_FRAMES, Clip, check_layout, check_size, zero_missing
from mmossar.poses.people import main_first
from mmossar.skeleton import Layout
from mmossar.skeleton.names import layout_of_names
from mmossar.utils.errors import InputError
from mmossar.utils.text import natural_order

MIN_CONFIDENCE = 0.05
MEDIAPIPE = 33  # joints


def as_clip(array: ArrayLike, layout: Layout | str, name: str = 'clip') -> Clip:
    """Make a clip of keypoints [T, V, C] or [M, T, V, C], with the main actor first.

    One value more than the layout has coordinates is the joint's confidence. If the layout
    leaves that open, three values are coordinates. ``skip`` is ``NOBODY`` if no joint is seen,
    and ``NO_FRAMES`` if T is zero.

    Example:
        >>> keypoints = np.ones((30, 17, 3))
        >>> keypoints[:5, :, 2] = 0
        >>> as_clip(keypoints, 'coco17').poses.shape
        (1, 25, 17, 2)
    """
    layout = Layout.of(layout)
    try:
        values = numbers(array)
    except (TypeError, ValueError):
        raise InputError(
            f'Clip {name} is not an array of numbers. Give every frame the same people and '
            'joints, with NaN for those not seen.'
        ) from None
    if values.shape == (0,):
        values = values.reshape(0, len(layout.joints), layout.dims or 3)
    clip = from_keypoints(name, values, layout.dims, layout)
    check_layout(f'Clip {name}', clip.poses.shape, None, layout)
    return main_first(clip)


def numbers(array: ArrayLike) -> np.ndarray:
    """Return float64 values, with NaN for those that a masked array hides."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.float64), np.nan)
    return np.asarray(array, np.float64)


def from_keypoints(
    name: str, values: np.ndarray, dims: int | None, expected: Layout | None
) -> Clip:
    """Make a clip of [T, V, C] or [M, T, V, C]. See :func:`coordinates`."""
    poses, layout = coordinates(name, values, dims, expected)
    return Clip(name, poses, layout=layout, skip=None if poses.shape[1] else NO_FRAMES)


def coordinates(
    name: str, values: np.ndarray, dims: int | None, expected: Layout | None
) -> tuple[np.ndarray, Layout | None]:
    """Return poses [M, T, V, C], and their layout if the number of joints tells it.

    A value after ``dims`` is a confidence. By default ``dims`` is that of the ``expected``
    layout, if that has as many joints.
    """
    if values.ndim not in (3, 4) or values.shape[-1] not in (2, 3, 4):
        raise InputError(
            f'Clip {name} has the shape {list(values.shape)}. Give [frames, joints, values] or '
            '[people, frames, joints, values]: 2 or 3 coordinates, and a confidence if you have it.'
        )
    check_size(name, *(1, *values.shape)[-4:])
    if expected and len(expected.joints) == values.shape[-2]:
        dims = dims or expected.dims
    poses = confident(values if values.ndim == 4 else values[None], dims)
    return poses, _layout_by_count(poses.shape[2], poses.shape[3], expected)


def layout_of_keys(
    keys: Sequence[str], dims: int, expected: Layout | None
) -> tuple[Layout | None, Sequence[int]]:
    """The layout of joints that a file names or numbers, and the order that puts them in it."""
    if len({key.rstrip(string.digits) for key in keys}) > 1:
        return layout_of_names(tuple(keys), dims)
    order = sorted(range(len(keys)), key=lambda at: natural_order(keys[at]))
    return _layout_by_count(len(keys), dims, expected), order


def _layout_by_count(joints: int, dims: int, expected: Layout | None) -> Layout | None:
    """MediaPipe's layout for 33 unnamed joints. No other count belongs to one tool alone."""
    if joints != MEDIAPIPE:
        return None
    layout = Layout.of('mediapipe33' if dims == 3 else 'mediapipe33_2d')
    other = expected and len(expected.joints) == joints and expected.joints != layout.joints
    return None if other else layout


def unflatten(rows: np.ndarray, expected: Layout | None) -> np.ndarray:
    """Turn rows [T, V * C], which hold one joint after another, into [T, V, C]."""
    for joints in (len(expected.joints) if expected else MEDIAPIPE, MEDIAPIPE):
        if rows.shape[1] / joints in (2, 3, 4):
            return rows.reshape(len(rows), joints, rows.shape[1] // joints)
    known = (
        f'the {len(expected.joints)} joints of {expected.name}' if expected else 'a known layout'
    )
    raise InputError(
        f'a frame has {rows.shape[1]} numbers, which are not 2, 3 or 4 for each of {known}. '
        'Name the layout with --layout, and leave out other columns or give them titles.'
    )


def confident(values: np.ndarray, dims: int | None) -> np.ndarray:
    """Return the coordinates of [..., C], zero where a confidence after ``dims`` is too low."""
    values = zero_missing(values)
    if values.shape[-1] != 4 and (values.shape[-1], dims) != (3, 2):
        return values
    return np.where(values[..., -1:] >= np.float32(MIN_CONFIDENCE), values[..., :-1], 0)
