"""Clips in which one limb is changed for a stretch of time."""

import numpy as np
from scipy.spatial.transform import Rotation

LIMBS = 'left arm', 'right arm', 'left leg', 'right leg'
CHAINS = dict(arm=('shoulder', 'elbow', 'wrist', 'hand'), leg=('hip', 'knee', 'ankle', 'foot'))
EASING = 3  # frames


def in_pixels(poses):
    return 320 - 500 * poses[..., :2] / poses[..., 2:]


def turned(poses, layout, limb, start, stop, degrees, rng):
    """Swing a limb of poses [1, T, V, C] about its socket, in a random direction."""
    side, kind = limb.split()
    socket, *joints = (layout.joints.index(f'{side}_{joint}') for joint in CHAINS[kind])
    poses, dims = poses.copy(), poses.shape[-1]
    stretch = poses[0, start:stop]
    offsets = stretch[:, joints] - stretch[:, [socket]]
    axis = np.cross(offsets.mean((0, 1)), rng.normal(size=3)) if dims == 3 else np.eye(3)[2]
    rising = np.arange(1, len(stretch) + 1)
    angles = np.minimum(np.minimum(rising, rising[::-1]) / EASING, 1) * np.radians(degrees)
    turns = Rotation.from_rotvec(
        np.outer(angles, rng.choice([-1, 1]) * axis / np.linalg.norm(axis))
    )
    stretch[:, joints] = stretch[:, [socket]] + offsets @ turns.as_matrix()[:, :dims, :dims]
    return poses


def hits(explained, poses, layout, limb, degrees, rng):
    """Change 20 to 40% of a clip. Is the limb named first, and with frames of IoU 0.5 or more?"""
    length = round(poses.shape[1] * rng.uniform(0.2, 0.4))
    start = rng.integers(poses.shape[1] - length + 1)
    found = explained(turned(poses, layout, limb, start, start + length, degrees, rng)).differences
    if not found or found[0].part != limb:
        return False, False
    true, named = {*range(start, start + length)}, {*range(found[0].start, found[0].stop)}
    return True, len(true & named) >= len(true | named) / 2
