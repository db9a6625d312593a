"""The motion encoder: a temporal network on each person, seen from where that person stands."""

from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.datasets.paths import locate
from mmossar.models.backbones.pretrained import read_state
from mmossar.models.backbones.tempo import Step
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.body import BODY, body_weights, is_body
from mmossar.transforms.canonical import bones, middles, mix_joints, radius, seen
from mmossar.transforms.spatial import rotations
from mmossar.utils.checks import check_int_range, check_non_negative
from mmossar.utils.errors import InputError

SHIPPED = Path(__file__).with_suffix('.pth')
TRUNK = [1, 2, 7, 8]  # shoulders and hips
SIDE = 64, 96, 128  # the side branch's widths
LEVELLED = 0.5, 0.2  # cosines of a body's tilt: it is levelled fully above one, not below the other


def _with_velocity(values: Tensor) -> Tensor:
    """Flatten [N, T, V, 3] and its change over time into [N, T, 6V]."""
    change = values - torch.cat([values[:, :1], values[:, :-1]], 1)
    return torch.cat([values, change * (values.shape[1] / 6.4)], 2).flatten(2)


def _residual(steps: Any, x: Tensor) -> Tensor:
    for step in steps:
        x = step(x) + x[:, :: step.stride]
    return x


def _side(inputs: int) -> nn.Sequential:
    sizes = zip((inputs, *SIDE), SIDE, (1, 2, 1), (1, 3, 3))
    steps = [Step(*size) for size in sizes]
    for step in steps:  # Before a batch norm, smaller weights learn faster.
        step.mix.weight.data /= 2
    return nn.Sequential(*steps)


def upright(body: Tensor) -> Tensor:
    """Rotations [N, 3, 3] that stand 3-D bodies [N, T, 13, 3] up, and turn them to face one way.

    That takes out the camera's pitch and heading. A body that lies stays lying.
    """
    there, (sideways, up, _) = seen(body), torch.eye(3, device=body.device).to(body)
    top, base = (
        middles(body[:, :, part], there[:, :, part], (1, 2)) for part in (slice(3), slice(7, 13))
    )
    rise = F.normalize((top - base).flatten(1), dim=1) * seen(base).flatten(1)
    weight = ((rise[:, 1:2] - LEVELLED[1]) / (LEVELLED[0] - LEVELLED[1])).clamp(0, 1)
    y = F.normalize(weight * rise + (1 - weight) * up, dim=1)
    left, right = body[:, :, 1::2], body[:, :, 2::2]
    across = ((right - left) * there[:, :, 1::2] * there[:, :, 2::2])[:, :, ::3].sum((1, 2))
    across = across + 1e-5 * sideways  # for a body that shows no pair
    x = F.normalize(across - (across * y).sum(1, keepdim=True) * y, dim=1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], 2)


def pretrained_state(weights: str, prefix: str) -> dict[str, Tensor]:
    """A part of a pretraining run's checkpoint: the shipped one, or that at a path."""
    path = SHIPPED if weights == 'shipped' else locate(weights)
    state = read_state(path).items()
    return {key.removeprefix(prefix): value for key, value in state if key.startswith(prefix)}


@BACKBONES.register_module()
class Motion(nn.Module):
    """Residual convolutions over time, on the 13 joints that every human layout has.

    All of the layout's joints, and the other people's, enter by a second input layer that starts
    at zero, so pretrained weights fit any layout. A small side branch reads them too, and starts
    from scratch, so that an ensemble's members differ; its features follow the others. The
    people's feature maps are averaged.

    Args:
        weights: What it starts from: 'shipped', the ``final.pth`` of a pretraining run, or None.
            A layout that is no human body starts from scratch.
        dropout: The fraction of the inputs that training hides for a whole clip.
        jitter: How far training turns each person about each axis, in radians.
        all_joints: Whether it has the second input layer.
        side: Whether it then has the side branch too.
        frozen: How many of the five steps keep their pretrained weights, with the input layers.
    """

    capturable = True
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
        side: bool = True,
        frozen: int = 0,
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
        self.last = Step(width, features, 1, 1)
        self.side = _side(6 * joints) if all_joints and side else None
        self.out_channels = features + SIDE[-1] * bool(self.side)
        check_int_range("Motion's frozen", frozen, 0, len(self.steps))
        parts = [self.body, self.joints, self.norm, *self.steps[:frozen]]
        self.frozen = [part for part in parts if part and frozen and weights and self.is_body]
        for part in self.frozen:
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self

    def init_weights(self) -> None:
        if not (self.weights and self.is_body):
            return
        own, state = self.state_dict(), pretrained_state(self.weights, 'backbones.0.')
        wanted = {
            key: value.shape
            for key, value in own.items()
            if not key.startswith(('joints.', 'side.'))
        }
        if wanted != {key: value.shape for key, value in state.items()}:
            raise InputError(
                f"Motion's weights ({self.weights}) are not from a pretraining run of this width. "
                'Train configs/pretrain_motion.py with it, or set `backbone.weights=None`.'
            )
        self.load_state_dict(own | state)

    def describe(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The two inputs [N·M, T, ...], from that person's position, size and heading."""
        people, own = clips.shape[1], clips.flatten(0, 1) @ self.basis
        there = seen(own)
        body, shown = mix_joints(own, self.to_body)
        anchor = body if self.is_body else own
        origin, size = middles(anchor, seen(anchor), (1, 2)), radius(anchor)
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
        middle = middles(body[:, :, self.trunk], shown[:, :, self.trunk], (2,))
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

    def early(self, common: Tensor, rest: Tensor) -> Tensor:
        """Each person's features after two steps, at half the frame rate, [N·M, T / 2, D]."""
        x = self.body(self._dropped(common))
        if self.joints:
            x = x + self.joints(self._dropped(rest))
        return _residual(self.steps[:2], self.norm(x.flatten(0, 1)).relu().view_as(x))

    def late(self, early: Tensor) -> Tensor:
        return self.last(_residual(self.steps[2:], early))

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn clips [N, M, T, V, C] into a feature map [N, D, T', 1]."""
        common, rest = self.describe(clips)
        maps = self.late(self.early(common, rest))
        if self.side:
            side = (
                self.side(self._dropped(rest)).mean(1, keepdim=True).expand(-1, maps.shape[1], -1)
            )
            maps = torch.cat([maps, side * (maps.shape[2] / SIDE[-1]) ** 0.5], 2)
        maps = maps.unflatten(0, clips.shape[:2])
        there = seen(clips.flatten(2))[..., None]
        return middles(maps * there, there, (1,)).permute(0, 3, 2, 1)
