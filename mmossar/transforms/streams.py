"""The input streams of a skeleton network. Each takes joints [N, M, T, V, C] and parents [V]."""

import torch
from torch import Tensor

from mmossar.registry import STREAMS


@STREAMS.register_module()
def joint(joints: Tensor, parents: Tensor) -> Tensor:
    """Joint positions."""
    return joints


@STREAMS.register_module()
def bone(joints: Tensor, parents: Tensor) -> Tensor:
    """Vectors from each joint's parent. The root's is zero.

    Example:
        >>> leg = torch.tensor([9.0, 5.0, 0.0]).view(1, 1, 1, 3, 1)
        >>> bone(leg, torch.tensor([0, 0, 1])).flatten()
        tensor([ 0., -4., -5.])
    """
    return joints - joints.index_select(-2, parents)


@STREAMS.register_module()
def velocity(joints: Tensor, parents: Tensor) -> Tensor:
    """Each joint's displacement to the next frame. The last frame's is zero."""
    return torch.cat([joints[:, :, 1:], joints[:, :, -1:]], 2) - joints


@STREAMS.register_module()
def bone_velocity(joints: Tensor, parents: Tensor) -> Tensor:
    """Each bone's displacement to the next frame."""
    return velocity(bone(joints, parents), parents)


def _at_root(parents: Tensor) -> Tensor:
    return (parents == torch.arange(len(parents), device=parents.device))[:, None]


@STREAMS.register_module()
def rooted_joint(joints: Tensor, parents: Tensor) -> Tensor:
    """Joints relative to the root, which keeps its position, as in Hyperformer's own recipe."""
    root = _at_root(parents)
    return joints - (joints * root).sum(-2, keepdim=True) * ~root


@STREAMS.register_module()
def rooted_bone(joints: Tensor, parents: Tensor) -> Tensor:
    """Bones, with the root's position in place of zero, as in Hyperformer's own recipe."""
    return bone(joints, parents) + joints * _at_root(parents)
