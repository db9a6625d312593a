"""The motion encoder: a temporal network on each person, seen from where that person stands."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.datasets.paths import locate
from mmossar.models.backbones.pretrained import read_state
from mmossar.models.backbones.tempo import Step
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.body import BODY, body_weights, is_body
from mmossar.skeleton.hierarchy import hops
from mmossar.transforms.canonical import bones, radius, seen
from mmossar.transforms.spatial import rotations
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError

SHIPPED = Path(__file__).with_suffix('.pth')
TRUNK = [1, 2, 7, 8]  # shoulders and hips
LEVELLED = 0.5, 0.2  # cosines of a body's tilt: it is levelled fully above one, not below the other


def _mean(poses: Tensor, there: Tensor, axes: tuple[int, ...]) -> Tensor:
    return poses.sum(axes, keepdim=True) / there.sum(axes, keepdim=True).clamp(min=1)


def _with_velocity(values: Tensor) -> Tensor:
    """Flatten [N, T, V, 3] and its change over time into [N, T, 6V]."""
    change = values - torch.cat([values[:, :1], values[:, :-1]], 1)
    return torch.cat([values, change * (values.shape[1] / 6.4)], 2).flatten(2)


def upright(body: Tensor) -> Tensor:
    """Rotations [N, 3, 3] that stand 3-D bodies [N, T, 13, 3] up, and turn them to face one way.

    That takes out the camera's pitch and heading. A body that lies stays lying.
    """
    there, (sideways, up, _) = seen(body), torch.eye(3, device=body.device).to(body)
    top, base = (
        _mean(body[:, :, part], there[:, :, part], (1, 2)) for part in (slice(3), slice(7, 13))
    )
    rise = F.normalize((top - base).flatten(1), dim=1) * seen(base).flatten(1)
    weight = ((rise[:, 1:2] - LEVELLED[1]) / (LEVELLED[0] - LEVELLED[1])).clamp(0, 1)
    y = F.normalize(weight * rise + (1 - weight) * up, dim=1)
    left, right = body[:, :, 1::2], body[:, :, 2::2]
    across = ((right - left) * there[:, :, 1::2] * there[:, :, 2::2])[:, :, ::3].sum((1, 2))
    across = across + 1e-5 * sideways  # for a body that shows no pair
    x = F.normalize(across - (across * y).sum(1, keepdim=True) * y, dim=1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], 2)


class Depth(nn.Sequential):
    """From early features [N, T / 2, D] to each joint's depth in body radii, [N, T, 13]."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(2 * width, 192), nn.ReLU(), nn.Linear(192, 2 * len(BODY.joints)))

    def forward(self, early: Tensor) -> Tensor:
        context = early.mean(1, keepdim=True).expand_as(early)
        return (
            super().forward(torch.cat([early, context], 2)).view(len(early), -1, len(BODY.joints))
        )


def pretrained_state(weights: str, prefix: str) -> dict[str, Tensor]:
    """A part of a pretraining run's checkpoint: the shipped one, or that at a path."""
    path = SHIPPED if weights == 'shipped' else locate(weights)
    state = read_state(path).items()
    return {key.removeprefix(prefix): value for key, value in state if key.startswith(prefix)}


@BACKBONES.register_module()
class Motion(nn.Module):
    """Residual convolutions over time, on the 13 joints that every human layout has.

    All of the layout's joints, and the other people's, enter by a second input layer that starts
    at zero, so pretrained weights fit any layout. The people's feature maps are averaged.

    Args:
        weights: What it starts from: 'shipped', the ``final.pth`` of a pretraining run, or None.
            A layout that is no human body starts from scratch.
        dropout: The fraction of the inputs that training hides for a whole clip.
        jitter: How far training turns each person about each axis, in radians.
        all_joints: Whether it has the second input layer.
    """

    to_body: Tensor  # [13, V]
    basis: Tensor  # [C, 3], to a Kinect's axes
    body_parents: Tensor
    trunk: Tensor
    parents: Tensor

    def __init__(
        self,
        layout: Layout,
        channels: int,
        people: int,
        weights: str | None = None,
        width: int = 144,
        features: int = 256,
        dropout: float = 0.2,
        jitter: float = 0.25,
        all_joints: bool = True,
    ) -> None:
        super().__init__()
        self.weights, self.is_body = weights, is_body(layout)
        self.dropout = check_non_negative("Motion's dropout", dropout, below=1)
        self.jitter = check_non_negative("Motion's jitter", jitter)
        basis = torch.eye(3)[:channels]
        basis[:, :channels] = torch.tensor(layout.basis[:channels, :channels].T)
        tables = dict(to_body=body_weights(layout), body_parents=BODY.tree, parents=layout.tree)
        for name, values in dict(tables, basis=basis, trunk=TRUNK).items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)
        self.body = nn.Linear(6 * (1 + 2 * len(BODY.joints)) + len(BODY.joints), width, bias=False)
        joints = len(layout.joints) * (2 + (people > 1))
        self.joints = nn.Linear(6 * joints, width, bias=False) if all_joints else None
        if self.joints:
            nn.init.zeros_(self.joints.weight)
        self.norm = nn.BatchNorm1d(width)
        self.steps = nn.ModuleList(Step(width, width, stride, 3) for stride in (2, 1, 2, 1, 1))
        self.last, self.out_channels = Step(width, features, 1, 1), features

    def init_weights(self) -> None:
        if not (self.weights and self.is_body):
            return
        own, state = self.state_dict(), pretrained_state(self.weights, 'backbones.0.')
        wanted = {key: value.shape for key, value in own.items() if not key.startswith('joints.')}
        if wanted != {key: value.shape for key, value in state.items()}:
            raise InputError(
                f"Motion's weights ({self.weights}) are not from a pretraining run of this width. "
                'Train configs/pretrain_motion.py with it, or set `backbone.weights=None`.'
            )
        self.load_state_dict(own | state)

    def body_of(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """The 13 joints of poses [..., V, C], and which of them are seen, [..., 13, 1]."""
        shown = (self.to_body @ seen(poses) > 0.99).to(poses)
        return (self.to_body @ poses) * shown, shown

    def describe(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The two inputs [N·M, T, ...], from that person's position, size and heading."""
        people, own = clips.shape[1], clips.flatten(0, 1) @ self.basis
        there = seen(own)
        body, shown = self.body_of(own)
        anchor = body if self.is_body else own
        origin, size = _mean(anchor, seen(anchor), (1, 2)), radius(anchor)
        solid = seen(own[..., 2].flatten(1))[..., None]
        turn = solid * upright(body) + (1 - solid) * torch.eye(3, device=own.device)
        if self.training:
            angles = self.jitter * (2 * torch.rand_like(turn[:, 0]) - 1)
            roll = 0.6 * torch.eye(3, device=own.device)[2]  # A 2-D body turns in its plane alone.
            turn = turn @ rotations(angles * solid[:, 0].maximum(roll), 3)

        def placed(poses: Tensor, mask: Tensor) -> Tensor:
            return (((poses - origin) * (mask / size)).flatten(1, 2) @ turn).view_as(poses)

        def shape(poses: Tensor, mask: Tensor, parents: Tensor) -> list[Tensor]:
            limbs = bones(poses, mask, parents)
            return [(poses - middle) * mask, limbs * (limbs.square().sum(3, True) + 1e-2).rsqrt()]

        body = placed(body, shown)
        middle = _mean(body[:, :, self.trunk], shown[:, :, self.trunk], (2,))
        common = _with_velocity(torch.cat([middle, *shape(body, shown, self.body_parents)], 2))
        common = torch.cat([common, 1 - shown[..., 0]], 2)
        if not self.joints:
            return common, common
        rest = shape(placed(own, there), there, self.parents)
        if people > 1:
            others = [x.unflatten(0, (-1, people)) for x in (own, there)]
            total, count = ((x.sum(1, keepdim=True) - x).flatten(0, 1) for x in others)
            rest.append(placed(total / count.clamp(min=1), count.sign()))
        return common, _with_velocity(torch.cat(rest, 2))

    def _dropped(self, x: Tensor) -> Tensor:
        return x * F.dropout(torch.ones_like(x[:, :1]), self.dropout) if self.training else x

    def encode(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Each person's features at half the frame rate, and their last ones at a quarter."""
        common, rest = self.describe(clips)
        x = self.body(self._dropped(common))
        if self.joints:
            x = x + self.joints(self._dropped(rest))
        x = self.norm(x.flatten(0, 1)).relu().view_as(x)
        for n, step in enumerate(self.steps):
            x = step(x) + x[:, :: step.stride]
            if n == 1:
                early = x
        return early, self.last(x)

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn clips [N, M, T, V, C] into a feature map [N, D, T', 1]."""
        maps = self.encode(clips)[1].unflatten(0, clips.shape[:2])
        there = seen(clips.flatten(2))[..., None]
        return _mean(maps * there, there, (1,)).permute(0, 3, 2, 1)


class Lifter(nn.Module):
    """The shipped encoder as it was pretrained, which estimates the depth of a 2-D body."""

    spread: Tensor  # [V, 13], each joint as a mean of the nearest ones of ``BODY``

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.encoder = Motion(layout, 2, 1, 'shipped', all_joints=False)
        self.encoder.init_weights()
        self.depth = Depth(self.encoder.norm.num_features)
        self.depth.load_state_dict(pretrained_state('shipped', 'depth.'))
        weights = body_weights(layout)
        apart = hops(layout)[:, weights.argmax(1)] + len(layout.joints) * ~weights.any(1)
        nearest = torch.tensor(apart == apart.min(1, keepdims=True)).float()
        self.register_buffer('spread', nearest / nearest.sum(1, keepdim=True))
        self.eval().requires_grad_(False)

    def turned(self, clips: Tensor, yaws: Sequence[float]) -> Iterator[Tensor]:
        """Yield 2-D clips [N, M, T, V, 2] as a camera would see them from each further angle."""
        alone, there = clips.flatten(0, 1)[:, None], seen(clips)
        depths = self.depth(self.encoder.encode(alone)[0])[:, : clips.shape[2]] @ self.spread.T
        depths = depths[..., None] * radius(self.encoder.body_of(alone[:, 0])[0])
        sideways = self.encoder.basis[:, 0]
        offsets = ((clips - _mean(clips, there, (1, 2, 3))) @ sideways)[..., None]
        for yaw in yaws:
            shift = offsets * (math.cos(yaw) - 1) + depths.view_as(offsets) * math.sin(yaw)
            yield clips + shift * sideways * there
