"""CTR-GCN: Chen et al., "Channel-wise Topology Refinement Graph Convolution", ICCV 2021."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmossar.models.backbones.base import STRIDES, WIDTHS, Backbone, Block, stages
from mmossar.models.backbones.layers import (
    FourBranches,
    Pointwise,
    PointwiseNorm,
    fan_out,
    outer,
    project,
)
from mmossar.models.backbones.norm import Copies, Norm
from mmossar.models.backbones.official import Official
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.graphs import adjacency

CACHED = 3_000_000  # numbers for each thread


def _transposed(x: Tensor) -> Tensor:
    """Copy [R, C, A, B] to [R, C, B, A]. Of torch's CPU kernels, only this one is vectorised."""
    if torch.compiler.is_compiling():
        return x.mT.contiguous()
    planes = F.channel_shuffle(x.flatten(2)[:, :, None].permute(0, 3, 1, 2), groups=x.shape[2])
    return planes.permute(0, 2, 3, 1).reshape(x.mT.shape)


class _Mix(torch.autograd.Function):
    """Project x to three sets of values, and mix the joints of each by its own graphs.

    It takes x [R, I, T, V], weight [C, 3, I + 1] with the bias last, and the graphs' bases and
    mixes. With time last, the three subsets lie side by side and one product sums over them.
    Autograd would copy the largest tensors to get their gradients into that order.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bases: Tensor, mixes: Tensor) -> Tensor:
        rows, _, frames, joints = x.shape
        inputs = torch.cat([_transposed(x), x.new_ones(rows, 1, joints, frames)], 1)
        values = project(inputs, weight.flatten(0, 1)).view(-1, 3 * joints, frames)
        graphs = x.new_empty(rows, len(weight), 3, joints * joints)
        for subset, mix in enumerate(mixes):
            graphs[:, :, subset].baddbmm_(mix.expand(rows, -1, -1), bases[:, subset], beta=0)
        graphs = graphs.view(-1, 3 * joints, joints)
        ctx.save_for_backward(inputs, weight, bases, mixes, values, graphs)
        return _transposed(torch.bmm(graphs.mT, values).view(rows, -1, joints, frames))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        inputs, weight, bases, mixes, values, graphs = ctx.saved_tensors
        rows, _, frames, joints = grad.shape
        grad = grad.flatten(0, 1)
        part = torch.bmm(graphs, grad.mT).view(rows, -1, joints, frames)
        dx = _transposed(project(part, weight.flatten(0, 1)[:, :-1].T))
        dweight = outer(inputs, part).T.reshape_as(weight)
        del part
        parts = torch.bmm(values, grad).view(rows, -1, 3, joints * joints).unbind(2)
        dbases = [project(part, mix.T) for part, mix in zip(parts, mixes)]
        dmixes = [outer(basis, part).T for part, basis in zip(parts, bases.unbind(1))]
        return dx, dweight, torch.stack(dbases, 1), torch.stack(dmixes)


def _mix(x: Tensor, weight: Tensor, bases: Tensor, mixes: Tensor) -> Tensor:
    """Apply ``_Mix``, on a CPU to so few rows at a time that its products stay in the cache."""
    x, weight, mixes = (tensor.to(bases.dtype) for tensor in (x, weight, mixes))
    if not x.is_cpu or torch.compiler.is_compiling():
        return _Mix.apply(x, weight, bases, mixes)
    frames, joints = x.shape[2:]
    row = 3 * len(weight) * joints * (frames + joints)  # its values and graphs
    rows = torch.get_num_threads() * max(CACHED // row, 1)
    pieces = zip(x.split(rows), bases.split(rows))
    mixed = [_Mix.apply(piece, weight, basis, mixes) for piece, basis in pieces]
    return torch.cat(mixed) if len(mixed) > 1 else mixed[0]


class RefinedGraph(nn.Module):
    """Mix the joints by three shared graphs, each refined for every row and channel."""

    def __init__(self, inputs: int, width: int, graph: Tensor) -> None:
        super().__init__()
        rank = inputs // 8 if inputs >= 16 else 8
        self.graph = nn.Parameter(graph.clone())  # [3, V, V]
        self.alpha = nn.Parameter(torch.zeros(1))
        self.ends = fan_out(Pointwise(inputs, 6 * rank, bias=True), parts=6)
        self.expand = fan_out(Pointwise(rank, 3 * width, bias=True), parts=3)
        self.values = fan_out(Pointwise(inputs, 3 * width, bias=True), parts=3)
        self.norm = Norm(width)
        nn.init.constant_(self.norm.weight, 1e-6)
        self.down = PointwiseNorm(inputs, width) if inputs != width else None

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        weight = torch.cat([self.values.weight.flatten(1), self.values.bias[:, None]], 1)
        weight = weight.unflatten(0, (3, -1))
        bases, mixes = self._graphs(x)
        if self.training:
            z: Any = _mix(x, weight.transpose(0, 1).contiguous(), bases, mixes)
        else:  # The same sum in operations that export well.
            z = sum(
                project(x, w[:, :-1], w[:, -1]) @ project(basis, mix).unflatten(2, (x.shape[3], -1))
                for w, basis, mix in zip(weight, bases.unbind(1), mixes)
            )
        return self.norm(z, copies, x if self.down is None else self.down(x, copies), relu=True)

    def _graphs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's graphs, sender first, as bases [R, 3, B, V * V] and mixes [3, C, B]."""
        ends = self.ends(x.sum(2, keepdim=True) / x.shape[2])
        to, of = (2 * ends.to(self.graph.dtype)).unflatten(1, (2, 3, -1)).unbind(1)
        # tanh(d) / 2, three times as fast on a CPU.
        gaps = (to + of.neg().mT).sigmoid_() - 0.5
        shared = self.graph.mT[:, None].expand(x.shape[0], -1, -1, -1, -1)
        bases = torch.cat([gaps, torch.ones_like(shared), shared], 2)
        mixes = torch.cat([2 * self.expand.weight.flatten(1), self.expand.bias[:, None]], 1)
        mixes = F.pad(self.alpha * mixes, (0, 1), value=1)
        return bases.flatten(3).to(ends.dtype), mixes.unflatten(0, (3, -1))

    def load_official(self, official: Official) -> None:
        official.set(self.graph, official.get('PA'))
        official.set(self.alpha, official.get('alpha'))
        official.load(self.ends, *(f'convs.{k}.conv{end}' for end in (1, 2) for k in range(3)))
        official.load(self.values, *(f'convs.{k}.conv3' for k in range(3)))
        official.load(self.expand, *(f'convs.{k}.conv4' for k in range(3)))
        official.load(self.norm, 'bn')
        if self.down is not None:
            self.down.load_official(official, ('down.0', 'down.1'))


@BACKBONES.register_module()
class CTRGCN(Backbone):
    """Graph convolutions whose graph is refined for each clip and channel.

    Args:
        layout: The skeleton.
        channels: Values for each joint.
        people: Person slots.
        widths: Each block's width, a multiple of 4.
        strides: Each block's stride in time.
    """

    def __init__(
        self,
        layout: Layout,
        channels: int,
        people: int,
        widths: Sequence[int] = WIDTHS,
        strides: Sequence[int] = STRIDES,
    ) -> None:
        graph = torch.tensor(adjacency(layout.parents), dtype=torch.get_default_dtype())
        blocks = [
            Block(
                RefinedGraph(inputs, width, graph),
                FourBranches(width, stride),
                inputs,
                width,
                stride,
                residual=index > 0,
            )
            for index, (inputs, width, stride) in enumerate(stages(channels, widths, strides))
        ]
        super().__init__(blocks, widths[-1], len(layout.joints) * channels, people)

    def load_official(self, official: Official) -> None:
        super().load_official(official)
        official.drop('data_norm')  # OS-SAR's checkpoints hold this unused layer.
