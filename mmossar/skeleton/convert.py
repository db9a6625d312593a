"""Move poses from one layout to another by the names of the joints."""

import functools

import numpy as np

from mmossar.skeleton.layout import Layout
from mmossar.skeleton.names import plain_name
from mmossar.utils.errors import InputError

MIN_SHARED = 2 / 3
HAND = 21  # joints

# A joint that the source lacks is the mean of others. The first rule that can be met counts.
STAND_INS = [
    ('neck', 'left_shoulder', 'right_shoulder'),
    ('pelvis', 'left_hip', 'right_hip'),
    ('spine', 'neck', 'pelvis'),
    ('head', 'left_ear', 'right_ear'),
    ('head', 'nose'),
    ('head', 'left_fhd', 'right_fhd', 'left_bhd', 'right_bhd'),  # Plug-in Gait's markers
    ('upper_neck', 'neck', 'head'),
    *(
        tuple(f'{side}_{part}' for part in rule)
        for side in ('left', 'right')
        for rule in [('hand', 'index', 'pinky'), ('hand_tip', 'index'), ('foot', 'big_toe')]
    ),
]


def convert(poses: np.ndarray, source: Layout, target: Layout, what: str = 'It') -> np.ndarray:
    """Return poses [..., V, C] in the target's joints and axes. A joint not to be had is zero.

    Example:
        >>> hips = Layout(['left_hip', 'right_hip'], [0, 0])
        >>> convert(np.array([[1.0, 5.0], [3.0, 5.0]]), hips, Layout(['pelvis'], [0]))
        array([[2., 5.]])
    """
    weights = joint_weights(tuple(source.joints), tuple(target.joints))
    coords, shared = poses.shape[-1], weights.any(1).sum()
    if target.dims == 2 and source.on_image:
        poses = poses[..., :2]
    fits = target.dims in (None, poses.shape[-1])
    if not fits or shared < MIN_SHARED * _needed(source, target):
        cause = f'only {shared} of those joints can be had' if fits else '2-D and 3-D do not mix'
        raise InputError(
            f'{what} has {len(source.joints)} joints with {coords} coordinates ({source.name}), '
            f'but the layout {target.name} has {len(target.joints)} joints with '
            f'{target.dims or "2 or 3"} coordinates, and {cause}. Use a model for the layout '
            'of the data, or choose that layout with --layout; `mmossar list layouts` shows them.'
        )
    lacking = (weights > 0) @ ~poses.any(-1, keepdims=True)
    moved = np.where(lacking, 0, weights @ poses)
    if not (source.axes and target.axes):
        return moved
    coords = moved.shape[-1]
    return moved @ (source.basis[:coords, :coords].T @ target.basis[:coords, :coords])


def _needed(source: Layout, target: Layout) -> int:
    """How many of the target's joints count. Hands that were not found do not."""
    extra = [joint for joint in target.joints if joint not in source.joints]
    hands_alone = len(extra) == len(target.joints) - len(source.joints) == 2 * HAND
    return len(source.joints if hands_alone and 'left_hand_root' in extra else target.joints)


@functools.lru_cache(maxsize=64)
def joint_weights(source: tuple[str, ...], target: tuple[str, ...]) -> np.ndarray:
    """Each target joint as a mean of source joints, [V', V]."""
    rows = dict(zip(map(plain_name, source), np.eye(len(source), dtype=np.float32)))
    for joint, *parts in STAND_INS:
        if joint not in rows and all(part in rows for part in parts):
            rows[joint] = np.mean([rows[part] for part in parts], axis=0)
    nothing = np.zeros(len(source), np.float32)
    return np.array([rows.get(plain_name(joint), nothing) for joint in target])
