"""Take out what does not tell actions apart: speed, gaps, position, size, heading and build."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.registry import TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch, send
from mmossar.utils.checks import check_fraction, check_non_negative, check_positive_int
from mmossar.utils.errors import InputError


def seen(poses: Tensor) -> Tensor:
    """1 for each joint of [..., C] that is there and 0 for a missing one, [..., 1]."""
    return poses.abs().sum(-1, keepdim=True).sign()


def middles(poses: Tensor, there: Tensor, axes: tuple[int, ...] = (-2,)) -> Tensor:
    """The mean of the joints [..., V, C] that are ``there``, over ``axes``, which stay."""
    return poses.sum(axes, keepdim=True) / there.sum(axes, keepdim=True).clamp(min=1)


def mix_joints(poses: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Means by ``weights`` [J, V] of the joints [..., V, C], and which are seen, [..., J, 1]."""
    shown = (weights @ seen(poses) > 0.99).to(poses)
    return (weights @ poses) * shown, shown


def root_paths(parents: Sequence[int]) -> Tensor:
    """1 for each bone that lies between a joint and the root, [V, V]."""
    each = torch.eye(len(parents))
    return (each - each[list(parents)] * (1 - each)).inverse().round()


def radius(poses: Tensor) -> Tensor:
    """The RMS distance of joints [..., T, V, C] from their frame's middle, [..., 1, 1, 1]."""
    there = seen(poses)
    squares = ((poses - middles(poses, there)) * there).square().sum((-3, -2, -1), keepdim=True)
    mean = squares / there.sum((-3, -2), keepdim=True).clamp(min=1)
    return torch.where(mean > 0, mean, 1).sqrt()


def weighted_mean(poses: Tensor, weights: Tensor) -> Tensor:
    """Mix the frames of [N, M, T, V, C] by weights [N, T', T], over each joint's sightings."""
    counts = (weights[:, None] @ seen(poses)[..., 0])[..., None]
    sums = (weights[:, None] @ poses.flatten(3)).view(*counts.shape[:-1], poses.shape[4])
    return sums / counts.clamp(min=1e-30)


def warp_randomly(times: Tensor, like: Tensor, least: float, warp: float) -> Tensor:
    """Warp times from 0 to 1 and crop them to ``least`` or more, for each entry of ``like``."""
    cut, start, bend = torch.rand(3, *like.shape, device=like.device).to(like)
    cut = cut * (1 - least)
    times = times + warp * (2 * bend - 1) * (torch.pi * times).sin() / torch.pi
    return start * cut + (1 - cut) * times


def bones(poses: Tensor, there: Tensor, parents: Tensor) -> Tensor:
    """Vectors from each joint's parent, [..., V, C]. A bone with a missing end is zero."""
    return (poses - poses.index_select(-2, parents)) * (there * there.index_select(-2, parents))


@TRANSFORMS.register_module()
class KeepOrigin(nn.Module):
    """Tell a joint that poses were centred on from a missing one, though both are zero.

    It is the root or a joint of the trunk, if that alone is zero throughout and the origin lies at
    the body. It is moved off zero by a millionth of the body's size.
    """

    anchors: Tensor  # [V, 1], 1 for the joints that poses are centred on

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        anchors = torch.zeros(len(layout.joints), 1)
        anchors[layout.anchors] = 1
        self.register_buffer('anchors', anchors, persistent=False)

    def forward(self, batch: Batch) -> Batch:
        # Nearly every batch shows these joints in its first frame. A GPU or a graph cannot ask.
        eager = batch.poses.is_cpu and not torch.compiler.is_compiling()
        if eager and (seen(batch.poses[:, :, 0]) >= self.anchors)[batch.present].all():
            return batch
        poses, there = batch.poses, seen(batch.poses)
        absent = self.anchors * (1 - there.amax(2, keepdim=True))
        # With the coordinates before the joints, ONNX Runtime is much faster.
        shown, values = there.flatten(2, 3).mT > 0, poses.flatten(2, 3).mT
        low = torch.where(shown, values, torch.inf).amin(3)[:, :, None, None]
        high = torch.where(shown, values, -torch.inf).amax(3)[:, :, None, None]
        size = (high - low).amax(4, keepdim=True)
        gap = torch.maximum(low, -high).amax(4, keepdim=True)
        # On an image the origin may be near the body too, but no coordinate is negative.
        centred = (gap < size / 2) & (low.amin(4, keepdim=True) < -size / 10)
        nudge = torch.where(centred & (absent.sum(3, keepdim=True) == 1), size * 1e-6, 0)
        return replace(batch, poses=poses + nudge * absent * there.amax(3, keepdim=True))


@TRANSFORMS.register_module()
class Resample(nn.Module):
    """Bring each clip to ``frames`` frames, each a weighted mean of the sightings near its time.

    Long clips are smoothed, and a joint's gaps are filled from the frames around them. Training
    keeps from ``train_share`` of a clip to all of it, and changes its pace by up to ``warp``.
    """

    def __init__(self, frames: int, train_share: float = 0.6, warp: float = 0.5) -> None:
        super().__init__()
        self.frames = check_positive_int("Resample's frames", frames)
        self.train_share = check_fraction("Resample's train_share", train_share)
        self.warp = check_non_negative("Resample's warp", warp, below=1)

    def forward(self, batch: Batch) -> Batch:
        poses = batch.poses
        lengths = batch.lengths.to(poses.dtype)[:, None, None]
        times = (torch.arange(self.frames, device=poses.device)[:, None] + 0.5) / self.frames
        if self.training:
            times = warp_randomly(times, lengths, self.train_share, self.warp)
        frames = torch.arange(poses.shape[2], device=poses.device) + 0.5
        apart = (times * lengths - frames) / (lengths / self.frames).clamp(min=1)
        # The tails are heavy, so that even a distant sighting fills a gap.
        weights = (1 + apart.square()).square().square().reciprocal()
        lengths = torch.full_like(batch.lengths, self.frames)
        return replace(batch, poses=weighted_mean(poses, weights), lengths=lengths)


@TRANSFORMS.register_module()
class Standardise(nn.Module):
    """Give the first person a mean position of zero and a radius of one, and move the rest along.

    A 3-D clip also turns about the axis ``up``, until the first person's mean direction from
    right to left is the same in every clip. It does not with None, or in a layout with no pairs.
    By default the axis is the layout's vertical.
    """

    pairs: Tensor  # [2, P], the left joints and the right

    def __init__(self, layout: Layout, up: str | None = 'layout') -> None:
        super().__init__()
        axes = dict(x=0, y=1, z=2, layout=int(abs(layout.basis[1]).argmax()))
        if up not in (*axes, None):
            raise InputError(f"Standardise's up is {up!r}. Choose 'layout', 'x', 'y', 'z' or None.")
        self.up = axes[up] if up and layout.pairs else None
        self.register_buffer('pairs', torch.tensor(layout.pairs).view(-1, 2).T, persistent=False)

    def forward(self, batch: Batch) -> Batch:
        poses, there = batch.poses, seen(batch.poses)
        first, shown = poses[:, :1], there[:, :1]
        total = shown.sum((2, 3), keepdim=True).clamp(min=1)
        poses = (poses - first.sum((2, 3), keepdim=True) / total) * (there / radius(first))
        if self.up is None or poses.shape[-1] == 2:
            return replace(batch, poses=poses)
        left, right = (poses[:, :1].index_select(3, side) for side in self.pairs.unbind())
        across = ((left - right) * (seen(left) * seen(right))).sum((2, 3), keepdim=True)
        a, b = (axis for axis in range(3) if axis != self.up)
        # The small term leaves a clip that shows no pair as it is.
        cos, sin = F.normalize(torch.stack([across[..., a] + 1e-6, across[..., b]]), dim=0).unbind()
        xyz = list(poses.unbind(-1))
        xyz[a], xyz[b] = cos * xyz[a] + sin * xyz[b], cos * xyz[b] - sin * xyz[a]
        return replace(batch, poses=torch.stack(xyz, -1))


@TRANSFORMS.register_module()
class VaryBones(nn.Module):
    """In training, give each clip another build and another style.

    Each bone's length and direction change by about ``std`` for the whole clip. Its end also
    follows four slow waves, each about ``sway`` of its length high.
    """

    parents: Tensor
    paths: Tensor  # [V, V], the bones between each joint and the root

    def __init__(self, layout: Layout, std: float = 0.1, sway: float = 0.06) -> None:
        super().__init__()
        self.std, self.sway = (
            check_non_negative("VaryBones's std", std),
            check_non_negative("VaryBones's sway", sway),
        )
        self.register_buffer('parents', torch.tensor(layout.tree), persistent=False)
        self.register_buffer('paths', root_paths(layout.tree), persistent=False)

    def forward(self, batch: Batch) -> Batch:
        if not self.training:
            return batch
        poses, there = batch.poses, seen(batch.poses)
        limbs = bones(poses, there, self.parents)
        lengths = limbs.square().mean(2, keepdim=True).sum(-1, keepdim=True).sqrt()
        clips, people, frames, joints, coords = poses.shape
        phases = torch.pi * (torch.arange(frames)[:, None] + 0.5) / frames * torch.arange(5)
        waves = send(phases.cos() * torch.tensor([self.std] + 4 * [self.sway]), poses.device)
        heights = torch.randn(clips, people, 5, joints * coords, device=poses.device)
        turns = (waves @ heights).to(poses).view_as(poses)
        changes = self.std * torch.randn_like(lengths) * limbs + lengths * turns
        moves = torch.einsum('vb,nmtbc->nmtvc', self.paths, changes)
        return replace(batch, poses=poses + (moves - moves.mean((2, 3), keepdim=True)) * there)
