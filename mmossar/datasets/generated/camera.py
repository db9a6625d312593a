"""What cameras and pose estimators make of a body."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.datasets.generated.actions import chance, uniform, waves
from mmossar.transforms.spatial import turned

MIRRORED = torch.tensor([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11])
LEGS = slice(9, 13)


class Setups(NamedTuple):
    """How each of N classes is recorded, [N, 1] each."""

    flat: Tensor  # whether in 2-D
    yaw: Tensor
    yaw_spread: Tensor
    noise: Tensor  # from 0 to 1
    occlusion: Tensor  # likewise
    cropped: Tensor  # whether the legs are out of view


def is_flat(count: int) -> Tensor:
    """Which of so many classes are recorded in 2-D: the first half, [count]."""
    return torch.arange(count) < count // 4 * 2


def draw_setups(count: int) -> Setups:
    """Draw an even number. Neighbours share theirs, or it would tell their classes apart."""
    n = count // 2
    yaw = torch.where(chance(0.25, n, 1), uniform(-3.2, 3.2, n, 1), 0.7 * torch.randn(n, 1))
    flat = is_flat(count)[::2, None]
    drawn = (
        *(flat, yaw * chance(0.7, n, 1), 0.15 + 0.75 * torch.rand(n, 1) ** 1.5, torch.rand(n, 1)),
        *(torch.rand(n, 1) * chance(0.1 + 0.4 * flat, n, 1), chance(0.06, n, 1)),
    )
    return Setups(*(each.repeat_interleave(2, 0) for each in drawn))


def record(joints: Tensor, setups: Setups, clock: Tensor) -> Tensor:
    """View joints [N, T, 13, 3] in a Kinect's axes, as a pose estimator would give them.

    A missing joint is zero. A 2-D view is in perspective, and keeps its depth as the third value.
    """
    n = len(joints)
    joints = _misplaced(joints, setups.noise[..., None, None], clock)
    joints = turned(joints, torch.pi + setups.yaw + setups.yaw_spread * torch.randn(n, 1), 1)
    pitch = torch.randn(n, 1) * torch.where(chance(0.15, n, 1), 0.35, 0.12)
    joints = turned(turned(joints, pitch, 0), 0.04 * torch.randn(n, 1), 2)
    joints = joints - joints.mean((1, 2), keepdim=True)

    flat = setups.flat[..., None, None]
    distance = uniform(3, 9, n, 1, 1, 1)
    joints = joints * torch.where(flat, distance / (distance + joints[..., 2:]).clamp(min=1), 1)
    following = chance(0.15, n, 1, 1, 1) * torch.rand(n, 1, 1, 1)  # a camera that pans
    joints = joints - following * joints.mean(2, keepdim=True) * torch.tensor([1.0, 0, 1])
    return joints * _visible(joints, setups, clock)[..., None]


def _misplaced(joints: Tensor, noise: Tensor, clock: Tensor) -> Tensor:
    """Add a bias, drift, jitter, brief jumps, and frames in which the sides are swapped."""
    n, frames = clock.shape
    drift = waves(joints[0, 0].numel(), clock, 8).view_as(joints)
    jitter = torch.rand(n, 1, 13, 1) * torch.randn_like(joints)
    joints = joints + 0.015 * torch.randn(n, 1, 13, 3) + noise * (0.012 * drift + 0.02 * jitter)
    jumps = F.max_pool1d(chance(0.012 * noise[..., 0], n, 13, frames).float(), 3, 1, 1).mT
    joints = joints + jumps[..., None] * 0.12 * torch.randn(n, 1, 13, 3)
    swapped = chance(0.05 * noise * chance(0.15, n, 1, 1, 1), n, frames, 1, 1)
    return torch.where(swapped, joints[:, :, MIRRORED], joints)


def _visible(joints: Tensor, setups: Setups, clock: Tensor) -> Tensor:
    """Joints behind the trunk are hidden more often. Some views cut off the legs, [N, T, 13]."""
    behind = joints[..., 2] - joints[:, :, [1, 2, 7, 8], 2].mean(2, keepdim=True)
    cover = (6 * behind).clamp(-1, 1) + 0.5 * waves(13, clock, 3)
    seen = cover < 2.6 - 2.3 * setups.occlusion[..., None] + 9 * (setups.occlusion == 0)[..., None]
    lost = setups.cropped | (chance(0.08, len(joints), 1) & (setups.occlusion > 0))
    seen[..., LEGS] &= ~lost[..., None]
    return seen
