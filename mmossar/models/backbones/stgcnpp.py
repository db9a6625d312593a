"""ST-GCN++: Duan et al., "PYSKL: Towards Good Practices for Skeleton Action Recognition", 2022."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmossar.models.backbones.base import STRIDES, WIDTHS, Backbone, Block, stages
from mmossar.models.backbones.layers import Branches, Pointwise, PointwiseNorm
from mmossar.models.backbones.norm import Copies, Norm
from mmossar.models.backbones.official import Official
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.graphs import adjacency
from mmossar.utils.errors import InputError


class LearnedGraph(nn.Module):
    """Mix the joints by three learned graphs, which all rows and channels share."""

    def __init__(self, inputs: int, width: int, graph: Tensor) -> None:
        super().__init__()
        self.graph = nn.Parameter(graph.clone())  # [3, V, V], sender first
        self.values = Pointwise(inputs, 3 * width, bias=True)
        self.norm = Norm(width)
        self.down = PointwiseNorm(inputs, width) if inputs != width else None

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        rows, _, frames, joints = x.shape
        # The joints are mixed first, so that the projections add up in place.
        bias = self.values.bias.view(3, -1).T @ self.graph.sum(1)
        z = bias.repeat(1, frames)
        for subset, (weight, graph) in enumerate(
            zip(self.values.weight.flatten(1).chunk(3), self.graph)
        ):
            mixed = (x @ graph).flatten(2)
            factors = weight.to(mixed.dtype).expand(rows, -1, -1), mixed
            z = z.baddbmm_(*factors) if subset else z.baddbmm(*factors)
        z = z.unflatten(2, (frames, joints))
        return self.norm(z, copies, x if self.down is None else self.down(x, copies), relu=True)

    def load_official(self, official: Official) -> None:
        official.set(self.graph, official.get('A'))
        official.load(self.values, 'conv')
        official.load(self.norm, 'bn')
        if self.down is not None:
            self.down.load_official(official, ('down.0', 'down.1'))


class SixBranches(nn.Module):
    """Six branches over time, then a 1x1 convolution that blends them."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        if width < 6:
            raise InputError(f'ST-GCN++ has a width of {width}. Use at least 6.')
        self.branches = Branches(width, stride, count=6, taps=3)
        self.blend = PointwiseNorm(width, width)

    def forward(self, x: Tensor, copies: Copies | None, add: Tensor | None) -> Tensor:
        return self.blend(self.branches(x, copies, None), copies, add, relu=True)

    def load_official(self, official: Official) -> None:
        self.branches.load_branches(official, '3.conv.bias', '5', 'transform.0')
        self.blend.load_official(official, ('transform.2', 'bn'))


@BACKBONES.register_module()
class STGCNPP(Backbone):
    """Graph convolutions with learned graphs. It takes any number of people.

    Args:
        layout: The skeleton.
        channels: Values for each joint.
        widths: Each block's width, at least 6.
        strides: Each block's stride in time.
    """

    official_head = 'cls_head.fc_cls'
    official_units = ('gcn', 'tcn')

    def __init__(
        self,
        layout: Layout,
        channels: int,
        widths: Sequence[int] = WIDTHS,
        strides: Sequence[int] = STRIDES,
    ) -> None:
        graph = torch.tensor(adjacency(layout.tree), dtype=torch.get_default_dtype())
        blocks = []
        for index, (inputs, width, stride) in enumerate(stages(channels, widths, strides)):
            units = LearnedGraph(inputs, width, graph), SixBranches(width, stride)
            blocks.append(Block(*units, inputs, width, stride, residual=index > 0))
        super().__init__(blocks, widths[-1], len(layout.joints) * channels, slots=1)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.reset_parameters()  # ST-GCN++ keeps torch's default initialisation.

    def load_official(self, official: Official) -> None:
        official.load(self.norm, 'backbone.data_bn')
        for index, block in enumerate(self.blocks):
            block.load_official(official.at(f'backbone.gcn.{index}'), *self.official_units)
