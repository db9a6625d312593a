"""Translate and rotate skeletons. Missing joints and absent people stay zero."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mmossar.registry import TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch, send
from mmossar.utils.checks import check_non_negative


@TRANSFORMS.register_module()
class Centre(nn.Module):
    """Put the origin at the first person's centre joint, in the first frame that shows them.

    If that joint is missing there, the mean of the others is used. A clip that is already
    centred has a zero there too; it is recognised by its origin lying within two body radii.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.joint = layout.centre

    def forward(self, batch: Batch) -> Batch:
        poses = batch.poses
        seen = (poses != 0).any(-1, keepdim=True)
        first = seen[:, 0].flatten(2).any(-1).int().argmax(1)
        clips = torch.arange(poses.shape[0], device=poses.device)
        pose, shown = poses[clips, 0, first], seen[clips, 0, first]
        mean = pose.sum(1) / shown.sum(1).clamp(min=1)
        reach = ((pose - mean[:, None]) * shown).square().sum(2, keepdim=True).amax(1)
        missing = ~shown[:, self.joint] & (mean.square().sum(1, keepdim=True) > 4 * reach)
        origin = torch.where(missing, mean, pose[:, self.joint])
        return replace(batch, poses=(poses - origin[:, None, None, None]) * seen)


def turned(poses: Tensor, angles: Tensor, axis: int) -> Tensor:
    """Turn poses [..., V, 3] about an axis, each by its own angle [...]."""
    cos, sin, xyz = angles.cos()[..., None], angles.sin()[..., None], list(poses.unbind(-1))
    a, b = (axis + 1) % 3, (axis + 2) % 3
    xyz[a], xyz[b] = cos * xyz[a] - sin * xyz[b], sin * xyz[a] + cos * xyz[b]
    return torch.stack(xyz, -1)


def rotations(angles: Tensor, coords: int) -> Tensor:
    """Convert Euler angles about x, y and z [N, 3] into the matrices Rz·Ry·Rx, or in 2-D, Rz."""
    matrix = identity = (
        torch.eye(coords, device=angles.device).to(angles).expand(len(angles), -1, -1)
    )
    for angle, (a, b) in zip(angles.T, [(1, 2), (2, 0), (0, 1)]):
        if max(a, b) < coords:
            turn = identity.clone()
            turn[:, a, a] = turn[:, b, b] = angle.cos()
            turn[:, a, b], turn[:, b, a] = -angle.sin(), angle.sin()
            matrix = turn @ matrix
    return matrix


@TRANSFORMS.register_module()
class Rotate(nn.Module):
    """Random rotation in training: about the origin, by up to ``angle`` radians on each axis."""

    def __init__(self, angle: float = 0.3) -> None:
        super().__init__()
        self.angle = check_non_negative("Rotate's angle", angle)

    def forward(self, batch: Batch) -> Batch:
        if not self.training:
            return batch
        poses = batch.poses
        angles = poses.new_empty(len(poses), 3).uniform_(-self.angle, self.angle)
        turned = poses.flatten(1, 3) @ rotations(angles, poses.shape[-1]).mT
        return replace(batch, poses=turned.view_as(poses))


@TRANSFORMS.register_module()
class CopyPerson(nn.Module):
    """Fill empty person slots with the first person, as official NTU120 weights expect."""

    def forward(self, batch: Batch) -> Batch:
        present = send(batch.present, batch.poses.device)[..., None, None, None]
        poses = torch.where(present, batch.poses, batch.poses[:, :1])
        return replace(batch, poses=poses, present=batch.present | batch.present[:, :1])
