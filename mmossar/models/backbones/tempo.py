"""A small network over time, which takes a whole pose as one vector."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.backbones.base import stages
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.transforms.canonical import bones, middles, seen
from mmossar.transforms.streams import velocity
from mmossar.utils.checks import check_non_negative


class Step(nn.Module):
    """A convolution over [N, T, D], with batch norm and ReLU.

    At these sizes one matrix product trains much faster than ``Conv1d`` on a CPU.
    """

    def __init__(self, inputs: int, width: int, stride: int, kernel: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        self.mix, self.norm = nn.Linear(kernel * inputs, width, bias=False), nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel > 1 or self.stride > 1:
            padded = F.pad(x, (0, 0, self.kernel // 2, self.kernel // 2))
            taps = [padded[:, tap : tap + x.shape[1] : self.stride] for tap in range(self.kernel)]
            x = torch.cat(taps, 2)
        return self.norm(self.mix(x.flatten(0, 1))).relu().view(*x.shape[:2], -1)


@BACKBONES.register_module()
class Tempo(nn.Module):
    """Convolutions over time on all people's joints and bone directions, and their velocities.

    It expects clips of about unit size, as ``Standardise`` gives them. The first layer sees one
    frame and the others three. Training drops the fraction ``dropout`` of the inputs for a whole
    clip.
    """

    capturable = True
    parents: Tensor

    def __init__(
        self,
        layout: Layout,
        channels: int,
        people: int,
        widths: Sequence[int] = (64, 96, 128, 128),
        strides: Sequence[int] = (1, 1, 2, 1),
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        self.register_buffer('parents', torch.tensor(layout.tree), persistent=False)
        self.dropout = check_non_negative("Tempo's dropout", dropout, below=1)
        sizes = stages(people * (4 * len(layout.joints) + 1) * channels, widths, strides)
        self.steps = nn.Sequential(*(Step(*size, 3 if n else 1) for n, size in enumerate(sizes)))
        self.out_channels = widths[-1]

    def describe(self, clips: Tensor) -> Tensor:
        """Turn clips [N, M, T, V, C] into one vector for each frame, [N, T, M·(4V + 1)·C]."""
        there = seen(clips)
        middle, limbs = middles(clips, there), bones(clips, there, self.parents)
        directions = limbs / (limbs.square().sum(-1, keepdim=True) + 1e-4).sqrt()
        speeds = velocity(torch.cat([clips, directions], 3), self.parents) * (clips.shape[2] / 6.4)
        parts = [middle, (clips - middle) * there, directions, speeds]
        return torch.cat(parts, 3).transpose(1, 2).flatten(2)

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn clips [N, M, T, V, C] into a feature map [N, D, T', 1]."""
        x = self.describe(clips)
        if self.training:
            x = x * F.dropout(torch.ones_like(x[:, :1]), self.dropout)
        return self.steps(x).transpose(1, 2)[..., None]
