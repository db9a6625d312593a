"""What ``as_clip``, ``Clip.keep`` and ``require_body`` do, in operations that export."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.poses.actors import MIN_CONFIDENCE
from mmossar.poses.people import MIN_JOINTS, MOTION_WEIGHT, ROUNDING


def clean(keypoints: Tensor, people: int, joints: int, coords: int) -> tuple[Tensor, Tensor]:
    """Keep the main ``people`` of raw keypoints [M, T, V, C or C + 1], and the frames with them.

    Returns:
        The poses [1, people, T', V, C], T' being 1 or more, and whether the first has a body.
    """
    keypoints = F.pad(keypoints, (0, 0, 0, 0, 0, 1))  # No axis may be empty below.
    values = torch.cat([keypoints, torch.ones_like(keypoints[..., :1])], 3)
    finite = (values * 0).sum(3, keepdim=True) == 0
    confident = values[..., coords : coords + 1] >= MIN_CONFIDENCE
    poses = torch.where(finite & confident, keypoints[..., :coords], 0.0)
    ranks = torch.cat([_prominence(poses), torch.full((people,), -2.0)])
    poses = F.pad(poses, (0, 0) * 3 + (0, people)).index_select(0, ranks.topk(people).indices)
    shown = poses.abs().amax((0, 2, 3)) > 0
    frames = torch.cat([~_any(shown) | shown[:1], shown[1:]]).nonzero()[:, 0]
    poses = poses.index_select(1, frames)
    usable = _any(_shows_body(poses[0], joints))
    return poses[None], usable[0]


def _any(flags: Tensor) -> Tensor:
    return flags.float().amax(0, keepdim=True) > 0


def _shows_body(poses: Tensor, joints: int) -> Tensor:
    """``formats.people.shows_body`` of one person's poses [T, V, C]."""
    seen = poses.abs().amax(2, keepdim=True) > 0
    high = torch.where(seen, poses, -torch.inf).amax(1)
    low = torch.where(seen, poses, torch.inf).amin(1)
    apart = (high > low + ROUNDING * high.abs()).float().amax(1) > 0
    return apart & (seen.float().sum((1, 2)) >= min(MIN_JOINTS, joints))


def _prominence(poses: Tensor) -> Tensor:
    """``formats.people.prominence``, and -1 for a person who is never seen."""
    seen = poses.abs().sum(3, keepdim=True).sign()
    body = (poses - _mean(poses, seen, 2)) * seen
    total = (body.abs() + MOTION_WEIGHT * (body - _mean(body, seen, 1)).abs() * seen).sum((1, 2, 3))
    return total + (seen.sum((1, 2, 3)).sign() - 1)


def _mean(values: Tensor, seen: Tensor, axis: int) -> Tensor:
    return values.sum(axis, keepdim=True) / seen.sum(axis, keepdim=True).clamp(min=1)
