"""A trained backbone, rearranged to answer for one clip at a time in an exported graph.

Batch norms are folded into plain convolutions, which ONNX Runtime runs at nearly the processor's
peak and joins with the sums and ReLUs after them. In torch they would be slower.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmossar.engine.ensemble import Member
from mmossar.models.backbones.base import Backbone
from mmossar.models.backbones.ctrgcn import RefinedGraph
from mmossar.models.backbones.layers import Branches, PointwiseNorm, every
from mmossar.models.backbones.motion import Motion
from mmossar.models.backbones.tempo import Step, Tempo
from mmossar.structures import Batch

DOMAIN = 'mmossar'  # of a Scan that still lacks its body


def _affine(norm: Any) -> tuple[Tensor, Tensor]:
    """The scale and shift [C] that a batch norm applies in evaluation mode."""
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - scale * norm.running_mean


class _Conv(nn.Module):
    """A convolution over time by ``weight`` [O, I, taps, 1], then a scale and a shift [O]."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, weight: Tensor, scale: Tensor, shift: Tensor, stride: int = 1, gap: int = 1
    ) -> None:
        super().__init__()
        self.register_buffer('weight', weight * scale.view(-1, 1, 1, 1))
        self.register_buffer('bias', shift.clone())
        # On WebGPU, ONNX Runtime strides a 1x1 kernel rightly only over multiples of 4 channels.
        self.skip = stride if weight.shape[2] == 1 and weight.shape[1] % 4 else 1
        self.steps = (stride // self.skip, 1), (gap * (weight.shape[2] // 2), 0), (gap, 1)

    def forward(
        self, x: Tensor, copies: None = None, add: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        y = F.conv2d(every(x, self.skip), self.weight, self.bias, *self.steps)
        y = y if add is None else y + add
        return y.relu() if relu else y


class _Branches(nn.Module):
    def __init__(self, unit: Any) -> None:
        super().__init__()
        self.stride = unit.stride
        reducing = unit.reduce.conv.weight, *_affine(unit.reduce.norm)
        self.reduce = nn.ModuleList(map(_Conv, *(each.split(unit.sizes) for each in reducing)))
        sizes = [*unit.sizes, unit.direct.out_channels]
        *timed, pooled, direct = zip(*(each.split(sizes) for each in _affine(unit.norm)))
        self.convs = nn.ModuleList(
            _Conv(conv.weight, scale, shift, unit.stride, conv.dilation[0])
            for conv, (scale, shift) in zip(unit.convs, timed)
        )
        self.direct = _Conv(unit.direct.weight, direct[0], direct[1], unit.stride)
        self.pooled = nn.Conv2d(sizes[-2], sizes[-2], 1, groups=sizes[-2])
        self.pooled.load_state_dict(dict(weight=pooled[0].view(-1, 1, 1, 1), bias=pooled[1]))

    def forward(self, x: Tensor, copies: None, add: Tensor | None) -> Tensor:
        *parts, last = (reduce(x, relu=True) for reduce in self.reduce)
        pooled = self.pooled(F.max_pool2d(last, (3, 1), (self.stride, 1), (1, 0)))
        y = torch.cat([*(conv(x) for conv, x in zip(self.convs, parts)), pooled, self.direct(x)], 1)
        return (y if add is None else y + add).relu()


class _RefinedGraph(nn.Module):
    shift: Tensor

    def __init__(self, unit: RefinedGraph) -> None:
        super().__init__()
        scale, shift = _affine(unit.norm)
        self.unit: Any = unit
        self.shape = -1, len(scale), *unit.graph.shape[1:]
        self.values = nn.ModuleList(
            _Conv(weight, scale, scale * bias)
            for weight, bias in zip(unit.values.weight.chunk(3), unit.values.bias.chunk(3))
        )
        self.register_buffer('shift', shift.view(-1, 1, 1))

    def forward(self, x: Tensor, copies: None) -> Tensor:
        bases, mixes = self.unit._graphs(F.avg_pool2d(x, (int(x.shape[2]), 1)))
        z = self.shift + (x if self.unit.down is None else self.unit.down(x))
        for subset, values in enumerate(self.values):
            z = z + values(x) @ (mixes[subset] @ bases[:, subset]).reshape(self.shape)
        return z.relu()


class _Step(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, step: Step) -> None:
        super().__init__()
        scale, shift = _affine(step.norm)
        self.kernel, self.stride = step.kernel, step.stride
        self.register_buffer('weight', step.mix.weight * scale[:, None])
        self.register_buffer('bias', shift)

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:  # the segments of a clip
            return torch.cat([self(each) for each in x.split(1)])
        rows, reach = x[0], self.kernel // 2
        if reach or self.stride > 1:
            windows = np.arange(0, len(rows), self.stride)[:, None] + np.arange(self.kernel)
            rows = F.embedding(torch.tensor(windows), F.pad(rows, (0, 0, reach, reach))).flatten(1)
        return F.linear(rows, self.weight, self.bias).relu()[None]


def _folded(module: nn.Module) -> nn.Module:
    if isinstance(module, Step):
        return _Step(module)
    if isinstance(module, PointwiseNorm):
        return _Conv(module.conv.weight, *_affine(module.norm), module.stride)
    if isinstance(module, Branches):
        return _Branches(module)
    for name, child in list(module.named_children()):
        setattr(module, name, _folded(child))
    return _RefinedGraph(module) if isinstance(module, RefinedGraph) else module


class _Blocks(nn.Module):
    def __init__(self, blocks: nn.Module) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            self.folded = _folded(blocks).eval()

    def forward(self, row: Tensor) -> Tensor:
        return self.folded(row, None)


class Frozen(nn.Module):
    """Give what ``backbone`` gives for clips of ``shape``, [1, M, T, V, C], in evaluation mode.

    The blocks are a graph of their own, which a ``Scan`` runs on each person who is present. An
    absent person's features depend on the slot alone, so they are computed here, once.
    """

    absent: Tensor  # [M, D, T', V]

    @torch.no_grad()
    def __init__(self, backbone: Backbone, shape: Sequence[int], stream: int) -> None:
        super().__init__()
        self.people, self.stream = shape[1], stream
        rows = backbone.rows(torch.zeros(shape)).contiguous()
        self.row_shape = rows[:1].shape
        self.backbone, self.blocks = backbone, _Blocks(backbone.blocks)
        del backbone.blocks
        self.register_buffer('absent', self.blocks(rows))

    def scan(self, rows: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            return self.blocks(rows)
        shape = rows.shape[0], 1, *self.absent.shape[1:]
        return torch.onnx.ops.symbolic(
            f'{DOMAIN}::Scan',
            [rows[:, None]],
            dict(stream=self.stream),
            dtype=rows.dtype,
            shape=shape,
            version=1,
        )[:, 0]

    def forward(self, clips: Tensor, present: Tensor) -> Tensor:
        rows = self.backbone.rows(clips)
        if self.people == 1:
            return self.scan(rows)
        if len(clips) > 1:  # the segments of a clip
            return torch.cat(list(map(self, clips.split(1), present.split(1))))
        there = present[0] | (torch.arange(self.people) == 0)  # A Scan needs at least one row.
        found = self.scan(rows.index_select(0, there.nonzero()[:, 0]))
        rest = (self.absent * (~there).float()[:, None, None, None]).sum(0, keepdim=True)
        return (found.sum(0, keepdim=True) + rest) / self.people


def _recording(shapes: dict[nn.Module, torch.Size]) -> Callable:
    return lambda module, inputs: shapes.update({module: inputs[0].shape})


def folded(member: Member, clip: Batch) -> Member:
    """Copy a member, with its shipped backbones folded for transformed clips like this one."""
    member, shapes = copy.deepcopy(member), dict[nn.Module, torch.Size]()
    backbones = member.network.backbones
    with ExitStack() as stack:  # A recognizer may cut the clip before its backbones get it.
        for each in backbones:
            stack.enter_context(each.register_forward_pre_hook(_recording(shapes)))
        member(clip)
    for stream, backbone in enumerate(backbones):
        if isinstance(backbone, Backbone):
            backbones[stream] = Frozen(backbone, (1, *shapes[backbone][1:]), stream)
        elif type(backbone) in (Motion, Tempo):
            _folded(backbone)
    return member
