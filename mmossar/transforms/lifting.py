"""Estimate a 2-D body's depth from its foreshortened limbs, to see it from another angle."""

import torch
from torch import Tensor, nn

from mmossar.skeleton import Layout
from mmossar.skeleton.body import BODY, body_weights
from mmossar.skeleton.hierarchy import hops
from mmossar.transforms.canonical import bones, middles, mix_joints, radius, root_paths, seen

LIMBS = slice(3, 13)  # of ``BODY``, in pairs: the bones that end in elbows, wrists, hips, ...
FORWARD = 1, 1, -0.5, 0.8, -0.4  # how surely each pair points forward when it looks short
FULL = 0.95, 0.9  # A bone's true length is this much of this quantile of the pair's seen lengths.
FRONTAL = 0.45  # body radii between the shoulders, from which a body faces the camera or away


class Lifter(nn.Module):
    """A limb that looks shorter than it is points along the line of sight (Taylor, 2000)."""

    to_body: Tensor  # [13, V]
    parents: Tensor
    to_joints: Tensor  # [V, 10], each joint's depth from those of the bones
    sides: Tensor  # [V], -1 on the left and 1 on the right
    sideways: Tensor  # [2], the image's horizontal

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        weights = body_weights(layout)
        apart = hops(layout)[:, weights.argmax(1)] + len(layout.joints) * ~weights.any(1)
        nearest = torch.tensor(apart == apart.min(1, keepdims=True)).float()
        nearest /= nearest.sum(1, keepdim=True)
        paths = root_paths(BODY.tree)
        tables = dict(
            to_body=weights,
            parents=BODY.tree,
            to_joints=nearest @ paths[:, LIMBS] * torch.tensor(FORWARD).repeat_interleave(2),
            sides=nearest @ torch.tensor([0.0, *[-1, 1] * 6]),
            sideways=layout.basis[0, :2].astype('f'),
        )
        for name, values in tables.items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)

    def forward(self, clips: Tensor, error: float = 0) -> Tensor:
        """The depths [N, M, T, V, 1] of clips [N, M, T, V, 2], in their unit.

        With ``error``, each joint's changes at random by about so many radii, and so much of it.
        """
        body, shown = mix_joints(clips, self.to_body)
        size, limbs = radius(body), bones(body, shown, self.parents)[..., LIMBS, :]
        pairs = limbs.norm(dim=4).unflatten(3, (-1, 2))
        full = FULL[0] * pairs.transpose(2, 3).flatten(3).quantile(FULL[1], 3)[:, :, None, :, None]
        lost = ((full.square() - pairs.square()).relu().sqrt() * pairs.sign()).flatten(3)
        across = (body[..., 2, :] - body[..., 1, :]) * shown[..., 1, :] * shown[..., 2, :]
        facing = ((across @ self.sideways).mean(2)[..., None, None, None] / size / FRONTAL).clamp(
            -1, 1
        )
        depths = -facing * (lost @ self.to_joints.T)[..., None]
        if not error:
            return depths
        scale, shift = error * torch.randn(2, *depths[:, :, :1].shape, device=clips.device)
        # Seen from the side, either shoulder may be the nearer one.
        width = FRONTAL * (1 - facing.abs()) * torch.randn_like(facing) * self.sides[:, None]
        return depths * (1 + scale) + (shift + width) * size

    def turned(self, clips: Tensor, depths: Tensor, yaws: Tensor) -> Tensor:
        """The clips as a camera would see them that has moved about them by ``yaws`` [N]."""
        there, yaws = seen(clips), yaws.view(-1, 1, 1, 1, 1)
        offsets = ((clips - middles(clips, there, (1, 2, 3))) @ self.sideways)[..., None]
        return clips + (offsets * (yaws.cos() - 1) + depths * yaws.sin()) * self.sideways * there
