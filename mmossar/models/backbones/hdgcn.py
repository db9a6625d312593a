"""HD-GCN: Lee et al., "Hierarchically Decomposed Graph Convolutional Networks", ICCV 2023."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmossar.models.backbones.base import STRIDES, WIDTHS, Backbone, Block, stages
from mmossar.models.backbones.layers import FourBranches, Pointwise, PointwiseNorm, fan_out
from mmossar.models.backbones.norm import Copies, Norm, cells, custom_gradients, sum_rows, track
from mmossar.models.backbones.official import Official
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.hierarchy import level_links, levels


def at_least_float(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


@torch.no_grad()
def nearest(points: Tensor, count: int) -> Tensor:
    """Return the ``count`` nearest of the points [..., C, P] to each, as [..., count, P]."""
    # Half precision would choose other neighbours, and so would a GPU's TF32.
    points = at_least_float(points) if points.is_cpu else points.double()
    with torch.autocast(points.device.type, enabled=False):
        closeness = 2 * points.mT @ points - points.square().sum(-2, keepdim=True)
    return closeness.topk(count, sorted=False).indices.mT


def _summarised(x: Tensor) -> tuple[Tensor, ...]:
    """Pass [R, C, T, V] on, with its sums and squared sums [R, C] and its peaks [R, C, V]."""
    wide = at_least_float(x)
    return x, wide.sum((2, 3)), wide.square().sum((2, 3)), x.amax(2)


class _Summarise(torch.autograd.Function):
    """``_summarised``, with all gradients added in place to the first's, so give it one user."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, ...]:
        # Unlike ``max``, pooling with the joints as channels is vectorised on a CPU.
        peaks, where = F.max_pool2d_with_indices(x.permute(0, 3, 1, 2), (1, x.shape[2]))
        ctx.save_for_backward(x, where.permute(0, 2, 3, 1) % x.shape[2])
        wide = at_least_float(x)
        squares = torch.linalg.vector_norm(wide, dim=(2, 3)).square()
        return x, wide.sum((2, 3)), squares, peaks[..., 0].mT

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        x, where = ctx.saved_tensors
        grad, sums, squares, peaks = grads
        grad.addcmul_(x, squares[..., None, None], value=2).add_(sums[..., None, None])
        return grad.scatter_add_(2, where, peaks[:, :, None])


class _Blend(torch.autograd.Function):
    """Add layers [R, L, C, T, V] by weights [R, L, C] to an offset [R, C, 1], in little memory."""

    @staticmethod
    def forward(ctx: Any, layers: Tensor, weights: Tensor, offset: Tensor) -> Tensor:
        weights = weights[..., None, None]
        ctx.save_for_backward(layers, weights)
        total = torch.addcmul(offset[:, :, None], layers[:, 0], weights[:, 0])
        for layer in range(1, layers.shape[1]):
            total.addcmul_(layers[:, layer], weights[:, layer])
        return total

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        layers, weights = ctx.saved_tensors
        (grad,) = grads
        products = [(layer * grad).sum((2, 3)) for layer in layers.unbind(1)]
        return grad[:, None] * weights, torch.stack(products, 1), grad.sum((2, 3))[..., None]


class PeakNorm(nn.BatchNorm2d):
    """Batch norm of [R, C, T, V] that normalises only the peaks over T.

    The caller multiplies each channel by ``signs`` first, in its weights. Every scale is then
    positive, so the maximum can come before the normalisation.
    """

    running_mean: Tensor
    running_var: Tensor

    def signs(self) -> Tensor:
        return 1 - 2 * (self.weight < 0).to(self.weight.dtype)

    def forward(self, x: Tensor, copies: Copies | None) -> tuple[Tensor, ...]:  # type: ignore[override]
        """Return the normalised peaks [R, C, V], and x with its scale [C] and shift [C]."""
        signs = self.signs()
        if self.training:
            x, sums, squares, peaks = (
                _Summarise.apply(x) if custom_gradients(self) else _summarised(x)
            )
            count = cells(x, copies)
            mean = sum_rows(sums, copies) / count
            var = (sum_rows(squares, copies) / count - mean.square()).clamp(min=0)
            track(self, mean * signs, var, count)
        else:
            peaks, mean, var = x.amax(2), self.running_mean * signs, self.running_var
        scale = self.weight * signs * (var + self.eps).rsqrt()
        shift = self.bias - scale * mean
        return torch.addcmul(shift[:, None], peaks, scale[:, None]), x, scale, shift


class EdgeConv(nn.Module):
    """Describe each point by its nearest ones, in S separate sets of points, [R, S, C, P]."""

    def __init__(self, width: int, sets: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.conv = fan_out(Pointwise(2 * width, sets * width), parts=sets)
        self.norm = PeakNorm(sets * width)

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        _, sets, width, points = x.shape
        index = nearest(x, min(self.neighbours, points)).flatten(2)
        weight = self.conv.weight.flatten(1) * self.norm.signs()[:, None]
        gap, own = weight.view(sets, width, -1).chunk(2, 2)
        others = (gap @ x).gather(3, index[:, :, None].expand(-1, -1, width, -1))
        edges = others.unflatten(3, (-1, points)) + ((own - gap) @ x)[:, :, :, None]
        peaks, *_ = self.norm(edges.flatten(1, 2), copies)
        return F.leaky_relu(peaks, 0.2).unflatten(1, (sets, width))

    def load_official(self, official: Official, *names: str) -> None:
        official.load(self.conv, *(f'{name}.conv.0' for name in names))
        official.load(self.norm, *(f'{name}.conv.1' for name in names))


class LayerGates(nn.Module):
    """Weigh each layer and channel, from the layers' peaks over time: [R, L, C, V] to [R, L, C]."""

    members: Tensor  # [L, V], 1 where a layer holds a joint

    def __init__(self, width: int, members: Tensor) -> None:
        super().__init__()
        self.register_buffer('members', members, persistent=False)
        self.reduce = PointwiseNorm(width, width // 4)
        self.edges = EdgeConv(width // 4, 1, neighbours=3)
        self.expand = Pointwise(width // 4, width, bias=True)

    def forward(self, peaks: Tensor, copies: Copies | None) -> Tensor:
        joints = self.reduce(peaks.transpose(1, 2), copies, relu=True)
        layers = (joints * self.members).sum(3) / self.members.sum(1)
        layers = self.edges(layers[:, None], copies).transpose(1, 2)
        return self.expand(layers)[:, :, 0].sigmoid().transpose(1, 2)

    def load_official(self, official: Official) -> None:
        self.reduce.load_official(official, ('conv_down.0', 'conv_down.1'))
        self.edges.load_official(official, 'edge_conv')
        official.load(self.expand, 'aggregate')


class LayeredGraph(nn.Module):
    """Mix the joints in each of L layers by three graphs and an EdgeConv, then sum the layers."""

    def __init__(self, inputs: int, width: int, graph: Tensor, gated: bool) -> None:
        super().__init__()
        layers, part = len(graph), width // 4
        self.graph = nn.Parameter(graph.clone())  # [L, 3, V, V]
        self.reduce = PointwiseNorm(inputs, layers * part, parts=layers)
        self.values = fan_out(Pointwise(part, layers * 3 * part), parts=layers * 3)
        self.values_norm = PeakNorm(layers * 3 * part)
        self.edges = EdgeConv(part, layers, neighbours=5)
        self.gates = LayerGates(width, graph[:, 0].sum(1)) if gated else None
        self.norm = Norm(width)
        nn.init.constant_(self.norm.weight, 1e-6)
        self.down = PointwiseNorm(inputs, width) if inputs != width else None

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        rows, _, frames, joints = x.shape
        layers = len(self.graph)
        h = self.reduce(x, copies, relu=True).unflatten(1, (layers, -1))
        still = self.edges(h.sum(3) / frames, copies)  # The last quarter, constant in time.
        weight = self.values.weight.flatten(1) * self.values_norm.signs()[:, None]
        y = weight.view(layers, -1, h.shape[2]) @ h.flatten(3)
        y = y.view(rows, layers, 3, -1, joints) @ self.graph.mT
        peaks, y, scale, shift = self.values_norm(y.view(rows, -1, frames, joints), copies)
        peaks = torch.cat([peaks.unflatten(1, (layers, -1)), still], 2)
        gates = torch.ones_like(peaks[..., 0]) if self.gates is None else self.gates(peaks, copies)
        moving_gates, still_gates = gates.split([3 * h.shape[2], h.shape[2]], 2)
        moving = _Blend.apply(
            y.unflatten(1, (layers, -1)),
            (moving_gates * scale.view(layers, -1)).to(y.dtype),
            (moving_gates * shift.view(layers, -1)).sum(1)[..., None].to(y.dtype),
        )
        still = (still * still_gates[..., None]).sum(1).to(y.dtype)
        z = torch.cat([moving, still[:, :, None].expand(-1, -1, frames, -1)], 1)
        return self.norm(z, copies, x if self.down is None else self.down(x, copies), relu=True)

    def load_official(self, official: Official) -> None:
        layers = range(len(self.graph))
        official.set(self.graph, official.get('PA'))
        self.reduce.load_official(
            official, *((f'conv_down.{i}.0', f'conv_down.{i}.1') for i in layers)
        )
        subsets = [f'conv.{i}.{k}' for i in layers for k in range(3)]
        official.load(self.values, *(f'{name}.0' for name in subsets))
        official.load(
            self.values_norm,
            *(f'{name}.1' for name in subsets),
            biases=[f'{name}.0.bias' for name in subsets],
        )
        self.edges.load_official(official, *(f'conv.{i}.3' for i in layers))
        official.drop('conv_d')  # Second names of the last layer's tensors.
        official.load(self.norm, 'bn')
        if self.gates is not None:
            self.gates.load_official(official.at('aha'))
        if self.down is not None:
            self.down.load_official(official, ('down.0', 'down.1'))


@BACKBONES.register_module()
class HDGCN(Backbone):
    """Graph convolutions between the levels of a hierarchy that grows from one joint.

    Args:
        layout: The skeleton.
        channels: Values for each joint.
        people: Person slots.
        widths: Each block's width, a multiple of 4.
        strides: Each block's stride in time.
        centre: The joint at level 0. By default "pelvis", or the root where there is none.
            On NTU, the official centres 1, 2 and 21 are "pelvis", "spine" and "neck".
        depth: The most layers. Joints farther from the centre share the last level.
    """

    def __init__(
        self,
        layout: Layout,
        channels: int,
        people: int,
        widths: Sequence[int] = WIDTHS,
        strides: Sequence[int] = STRIDES,
        centre: str | None = None,
        depth: int = 6,
    ) -> None:
        links = level_links(levels(layout, centre, depth))
        graph = torch.tensor(links, dtype=torch.get_default_dtype())
        blocks = []
        for index, (inputs, width, stride) in enumerate(stages(channels, widths, strides)):
            temporal = FourBranches(width, stride, bias='3.bias')
            spatial = LayeredGraph(inputs, width, graph, gated=index > 0)
            blocks.append(Block(spatial, temporal, inputs, width, stride, residual=index > 0))
        super().__init__(blocks, widths[-1], len(layout.joints) * channels, people)
