"""From an array of keypoints, as a pose estimator gives it, to a recording or a clip."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmossar.poses.clip import MAX_PEOPLE, Clip, check_layout, check_size
from mmossar.poses.clips import to_clips
from mmossar.poses.landmarks import is_mediapipe, layout_by_count, name_joints, split_rows
from mmossar.poses.recording import PIECE, Recording
from mmossar.skeleton import Layout
from mmossar.skeleton.names import layout_of_names
from mmossar.utils.errors import InputError
from mmossar.utils.text import natural_order

CROWD = 4  # people, up to which the first of four axes is never the frames'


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
    return to_clips(as_recording(array, layout, name), layout, people=MAX_PEOPLE)[0]


def as_recording(array: ArrayLike, layout: Layout, name: str) -> Recording:
    """Take a user's keypoints [T, V * C], [T, V, C] or [M, T, V, C].

    They must be in ``layout``, unless the number of joints shows them to be MediaPipe's.
    """
    try:
        values = numbers(array)
    except (TypeError, ValueError):
        raise InputError(
            f'Clip {name} is not an array of numbers. Give every frame the same people and '
            'joints, with NaN for those not seen.'
        ) from None
    if values.shape == (0,):
        values = values.reshape(0, len(layout.joints), layout.dims or 3)
    if values.ndim == 2 and is_flat(values.shape, layout):
        values = unflatten(values, layout)
    recording = from_array(name, values, None, layout)
    if not recording.layout:
        check_layout(f'Clip {name}', recording.keypoints.shape, None, layout)
    return recording


def numbers(array: ArrayLike) -> np.ndarray:
    """Return floats, with NaN for those that a masked array hides."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.float64), np.nan)
    single = isinstance(array, np.ndarray) and array.dtype == np.float32
    return np.asarray(array, np.float32 if single else np.float64)


def from_array(
    name: str, values: np.ndarray, dims: int | None, expected: Layout | None, **facts: Any
) -> Recording:
    """Make a recording of [T, V, C] or [M, T, V, C], with a layout if its joints' number tells it.

    A value after ``dims`` is a confidence. By default ``dims`` is that of the ``expected``
    layout, if that has as many joints. ``facts`` are the recording's other fields.
    """
    if values.ndim not in (3, 4) or values.shape[-1] not in (2, 3, 4):
        raise InputError(
            f'Clip {name} has the shape {list(values.shape)}. Give [frames, joints, values] or '
            '[people, frames, joints, values]: 2 or 3 coordinates, and a confidence if you have it.'
        )
    values = values.swapaxes(0, 1) if _frames_first(values) else values
    check_size(name, *(1, *values.shape)[-4:])
    dims = dims or coordinates(values, expected)
    keypoints, confidences = split_confidences(values if values.ndim == 4 else values[None], dims)
    tracks = range(len(keypoints))
    return name_joints(
        Recording(name, keypoints, confidences, tracks, slotted=True, **facts), expected
    )


def _frames_first(values: np.ndarray) -> bool:
    """Whether an array is [T, M, V, C], as a tool's results are when they are stacked.

    It is if its many "people" lie nearly on top of each other.
    """
    if values.ndim < 4 or not values.size or len(values) <= max(values.shape[1], CROWD):
        return False
    poses = values[:PIECE, 0, :, :2].astype(float)
    with np.errstate(all='ignore'):
        poses = np.where((poses != 0) & np.isfinite(poses), poses, np.nan)
        steps, bones = (np.abs(np.diff(poses, axis=axis)) for axis in (0, 1))
    steps, bones = steps[steps > 0], bones[bones > 0]
    return bool(steps.size and bones.size and 4 * np.median(steps) < np.median(bones))


def coordinates(values: np.ndarray, expected: Layout | None) -> int | None:
    """How many of the values [..., V, C] are coordinates, if the expected layout says."""
    if not expected or len(expected.joints) != values.shape[-2]:
        return None
    # MediaPipe's depth is negative for some joint, which no confidence is.
    return 3 if is_mediapipe(expected) and (values[..., -1] < 0).any() else expected.dims


def split_confidences(values: np.ndarray, dims: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Part [..., C] into coordinates and the confidence after ``dims``, if there is one.

    In an array, a confidence that is not finite is zero.
    """
    if values.shape[-1] != 4 and (values.shape[-1], dims) != (3, 2):
        return values, None
    return values[..., :-1], np.where(np.isfinite(values[..., -1]), values[..., -1], 0)


def layout_of_keys(
    keys: Sequence[str], dims: int, expected: Layout | None
) -> tuple[Layout | None, Sequence[int]]:
    """The layout of joints that a file names or numbers, and the order that puts them in it."""
    if len({key.rstrip(string.digits) for key in keys}) > 1:
        return layout_of_names(tuple(keys), dims)
    order = sorted(range(len(keys)), key=lambda at: natural_order(keys[at]))
    return layout_by_count(len(keys), dims, expected), order


def unflatten(rows: np.ndarray, expected: Layout | None) -> np.ndarray:
    """Turn rows [T, V * C], which hold one joint after another, into [T, V, C].

    The joints are those of ``expected`` if the length allows it, and otherwise MediaPipe's.
    """
    joints = len(expected.joints) if expected and not is_mediapipe(expected) else 0
    if joints and rows.shape[1] / joints in (2, 3, 4):
        return rows.reshape(len(rows), joints, rows.shape[1] // joints)
    if (values := split_rows(rows)) is not None:
        return values
    known = (
        f'the {len(expected.joints)} joints of {expected.name}' if expected else 'a known layout'
    )
    raise InputError(
        f'a frame has {rows.shape[1]} numbers, which are not 2, 3 or 4 for each of {known}. '
        'Name the layout with --layout, and leave out other columns or give them titles.'
    )


def by_axis(rows: np.ndarray, poses: np.ndarray) -> np.ndarray | None:
    """Rows [T, C * V] as [T, V, C], if each holds every x and then every y.

    They do if the axes vary far less over the joints than in ``poses``, the rows unflattened.
    """
    if poses.size != rows.size:  # Holistic's parts have different widths.
        return None
    other = rows.reshape(poses.swapaxes(1, 2).shape).swapaxes(1, 2)
    with np.errstate(over='ignore', invalid='ignore'):
        spreads = [
            np.nan_to_num(p[:PIECE], posinf=0, neginf=0).var(1).sum() for p in (other, poses)
        ]
    return other if spreads[0] < spreads[1] / 4 else None


def is_flat(shape: tuple[int, ...], layout: Layout) -> bool:
    """Whether the last axis of an array holds all the joints of a pose."""
    width = shape[-1] if shape else 0
    own = width / len(layout.joints) in (2, 3, 4)
    return width > 4 and (own or split_rows(np.zeros((0, width))) is not None)
