"""What ``mmossar.poses`` does to an array of keypoints, in operations that export.

The coordinates come first here, [C, M, T, V]: ONNX Runtime is slow along a short last axis.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.poses.actors import MIN_CONFIDENCE
from mmossar.poses.outliers import GAP, LARGE, MIN_INLIER_FRACTION, MIN_INLIERS, SENTINELS, SMALL
from mmossar.poses.people import MIN_JOINTS, MOTION_WEIGHT, ROUNDING, TIE


def clean(keypoints: Tensor, people: int, coords: int) -> tuple[Tensor, Tensor]:
    """Keep the main ``people`` of raw keypoints [M, T, V, C or C + 1], and the frames with them.

    Returns:
        The poses [1, people, T', V, C], T' being 1 or more, and whether the first has a body.
    """
    # One more frame keeps T above zero, and one more value stands in for a missing confidence.
    values = F.pad(F.pad(keypoints.permute(3, 0, 1, 2), (0, 0, 0, 1)), (0, 0) * 3 + (0, 1), value=1)
    trusted = (values * 0).sum(0) + values[coords] >= MIN_CONFIDENCE  # False for a NaN
    poses = torch.where(trusted, values[:coords], 0.0)
    seen = _seen(poses)
    offsets = _from_median(poses, seen)
    seen = _without_outliers(offsets, seen)
    ranks = F.pad(_prominence(offsets * seen, seen[None]), (0, people), value=-2)
    poses = F.pad(poses * seen, (0, 0, 0, 0, 0, people)).index_select(1, ranks.topk(people).indices)
    shown = poses.abs().amax((0, 1)).amax(1)
    frames = torch.cat([(shown.amax(0) == 0) + shown[:1], shown[1:]]).nonzero()[:, 0]
    poses = poses.index_select(2, frames)
    return poses.permute(1, 2, 3, 0)[None], _shows_body(poses[:, 0])


def _seen(poses: Tensor) -> Tensor:
    """1 for each joint that is neither zero nor one of ``outliers._sentinels``, [M, T, V]."""
    x, there = poses[0], poses.abs().amax(0).sign()
    whole = 1 - (poses - poses.floor()).amax(0).sign()
    uneven = (x - poses[1]).abs() + torch.minimum((poses[-1] - x).abs(), poses[-1].abs())
    level = whole * ((uneven == 0) & ((x < 0) | (x >= SMALL)))
    unlisted = (
        (poses - torch.tensor([*SENTINELS]).float().view(-1, 1, 1, 1, 1)).abs().amin(0).sign()
    )
    pixels = (whole * (1 - level) * there).amax(2, keepdim=True)
    negative = (poses < 0).float()
    lone = negative * (1 - (negative * unlisted).amax(3, keepdim=True))
    return (
        there * (1 - level * (1 - unlisted[0] * (x.abs() <= LARGE) * pixels)) * (1 - lone.amax(0))
    )


def _from_median(poses: Tensor, seen: Tensor) -> Tensor:
    """Each seen joint's offset from its pose's median, and zero for the others."""
    there, middle = seen > 0, (seen.sum(2, keepdim=True) / 2).long()
    lower, _ = torch.where(there, poses, torch.inf).topk(poses.shape[3] // 2 + 1, largest=False)
    return torch.where(there, poses - lower.gather(3, middle.expand(len(poses), -1, -1, -1)), 0.0)


def _without_outliers(offsets: Tensor, seen: Tensor) -> Tensor:
    """Take out of ``seen`` what ``outliers.drop_outliers`` calls an outlier."""
    joints = seen.shape[2]
    most = int(min((1 - MIN_INLIER_FRACTION) * joints, joints - MIN_INLIERS))
    if most < 1:
        return seen
    count, distances = seen.sum(2, keepdim=True), offsets.abs().amax(0)
    ranked = distances.topk(most + 1).values
    outer, inner = ranked[..., :-1], ranked[..., 1:]
    needed = (MIN_INLIER_FRACTION * count).clamp(min=MIN_INLIERS) + torch.arange(1.0, most + 1)
    jumps = (count >= needed) & (inner > 0) & (outer > GAP * inner)
    return seen * (distances <= torch.where(jumps, inner, torch.inf).amin(2, keepdim=True))


def _shows_body(poses: Tensor) -> Tensor:
    """Whether ``people.shows_body`` holds in any frame of one person's poses [C, T, V]."""
    seen = poses.abs().amax(0).sign()
    high = torch.where(seen > 0, poses, -torch.inf).amax(2)
    low = torch.where(seen > 0, poses, torch.inf).amin(2)
    apart = high > low + ROUNDING * high.abs()
    return (apart * seen.sum(1)).max() >= min(MIN_JOINTS, poses.shape[2])


def _prominence(offsets: Tensor, seen: Tensor) -> Tensor:
    """``people.prominence``, and -1 for a person who is never seen.

    It takes offsets from the median, whose sums float32 holds even far from the origin.
    """
    body = (offsets - _mean(offsets, seen, 3)) * seen
    sizes = body.abs() + MOTION_WEIGHT * (body - _mean(body, seen, 2)).abs() * seen
    total = sizes.sum(3).sum((0, 2)) * (1 - TIE * torch.arange(seen.shape[1]))
    return total + (seen.sum((0, 2, 3)).sign() - 1)


def _mean(values: Tensor, seen: Tensor, axis: int) -> Tensor:
    return values.sum(axis, keepdim=True) / seen.sum(axis, keepdim=True).clamp(min=1)
