"""Hyperformer: Zhou et al., "Hypergraph Transformer for Skeleton-based Action Recognition"."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmossar.models.backbones.base import STRIDES, Backbone, Block, stages
from mmossar.models.backbones.layers import FourBranches, Pointwise
from mmossar.models.backbones.norm import Copies
from mmossar.models.backbones.official import Official
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.hierarchy import body_parts, hops
from mmossar.utils.errors import InputError


class JointAttention(nn.Module):
    """Attention among the joints of each frame, aware of their hops and body parts."""

    hops: Tensor  # [V, V]
    members: Tensor  # [V, G], one-hot

    def __init__(
        self, inputs: int, width: int, heads: int, groups: int, hops: Tensor, parts: Tensor
    ) -> None:
        super().__init__()
        if min(heads, groups) < 1 or width % heads or width % groups:
            raise InputError(
                f'Hyperformer has a width of {width}, {heads} heads and {groups} groups. '
                'Use a width that is a multiple of both.'
            )
        self.heads = heads
        self.register_buffer('hops', hops, persistent=False)
        members = F.one_hot(parts).to(torch.get_default_dtype())
        self.register_buffer('members', members, persistent=False)
        self.norm = nn.LayerNorm(inputs)
        self.qkv = Pointwise(inputs, 3 * width)
        self.part_keys = Pointwise(inputs, width)
        self.hop_keys = nn.Parameter(torch.zeros(int(hops.max()) + 1, heads, width // heads))
        self.part_query = nn.Parameter(torch.zeros(heads, width // heads))
        self.graph = nn.Parameter(torch.eye(len(hops)).repeat(heads, 1, 1))
        self.alpha = nn.Parameter(torch.zeros(1))
        self.output = nn.Conv2d(width, width, 1, groups=groups)
        self.skip = Pointwise(inputs, width) if inputs != width else None

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        rows, _, frames, joints = x.shape
        y = self._attend(x.permute(0, 2, 3, 1).contiguous().flatten(0, 1))
        y = y.unflatten(0, (rows, frames)).permute(0, 2, 4, 1, 3)
        # On a CPU, a matrix product beats the grouped convolution.
        weight = self.output.weight.view(self.output.groups, -1, self.output.weight.shape[1])
        y = weight @ y.reshape(rows, len(weight), -1, frames * joints)
        y = y.view(rows, -1, frames, joints) + (x if self.skip is None else self.skip(x))
        return y.add_(cast(Tensor, self.output.bias)[:, None, None])

    def _attend(self, poses: Tensor) -> Tensor:
        """Turn B poses [B, V, C] into each head's mixed values [B, H, V, D / H]."""
        scale = self.part_query.shape[1] ** -0.5
        members = self.members.expand(poses.shape[0], -1, -1)
        means = members.mT @ poses / self.members.sum(0)[:, None]
        parts = F.linear(means, self.part_keys.weight.flatten(1))  # [B, G, D]
        normed = self.norm(poses)
        query, key, value = self.qkv.weight.flatten(1).chunk(3)
        q = self._heads(F.linear(normed, query * scale))
        k = self._heads(F.linear(normed, key).baddbmm_(members.to(parts.dtype), parts))
        v = self._heads(F.linear(normed, value))
        by_part = self._heads(parts).mul(self.part_query[:, None] * scale).sum(3) @ self.members.T
        scores = (q @ k.mT).add_(self._by_hop(q)).add_(by_part[:, :, None])
        return (self.alpha * scores.softmax(3)).add_(self.graph) @ v

    def _by_hop(self, q: Tensor) -> Tensor:
        """Score the queries [B, H, V, D / H] against the key of each pair's hops, [B, H, V, V]."""
        keys = self.hop_keys.index_select(0, self.hops.flatten()).unflatten(0, self.hops.shape)
        return (q.permute(1, 2, 0, 3) @ keys.permute(2, 0, 3, 1)).permute(2, 0, 1, 3)

    def _heads(self, x: Tensor) -> Tensor:
        """Turn [B, V, D] into [B, H, V, D / H]."""
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()

    def load_official(self, official: Official) -> None:
        official.load(self.norm, 'norm1')
        official.load(self.qkv, 'attn.q', 'attn.kv')
        official.load(self.part_keys, 'pe_proj')
        official.set(self.hop_keys, official.get('attn.rpe'))
        official.set(self.part_query, official.get('attn.w1'))
        official.set(self.graph, official.get('attn.outer'))
        official.set(self.alpha, official.get('attn.alpha'))
        official.load(self.output, 'attn.proj')
        if self.skip is not None:
            official.load(self.skip, 'skip_proj')


@BACKBONES.register_module()
class Hyperformer(Backbone):
    """Attention over joints in each frame, and convolutions over time.

    Args:
        layout: The skeleton.
        channels: Values for each joint.
        people: Person slots.
        widths: Each block's width, a multiple of 4, ``heads`` and ``groups``.
        strides: Each block's stride in time.
        heads: Attention heads.
        groups: Channel groups of the projection after the attention.
        parts: A number for each joint, equal within a body part. By default from the layout.
    """

    official_units = ('vit1', 'tcn1')

    def __init__(
        self,
        layout: Layout,
        channels: int,
        people: int,
        widths: Sequence[int] = (216,) * 10,
        strides: Sequence[int] = STRIDES,
        heads: int = 9,
        groups: int = 6,
        parts: Sequence[int] | None = None,
    ) -> None:
        if parts is not None and len(parts) != len(layout.joints):
            raise InputError(
                f'Hyperformer has {len(parts)} entries in `parts`, but the layout {layout.name} '
                f'has {len(layout.joints)} joints. Give each joint one part.'
            )
        labels = body_parts(layout) if parts is None else np.unique(parts, return_inverse=True)[1]
        skeleton = torch.tensor(hops(layout)), torch.tensor(labels)
        blocks = []
        for inputs, width, stride in stages(channels, widths, strides):
            spatial = JointAttention(inputs, width, heads, groups, *skeleton)
            temporal = FourBranches(width, stride)
            blocks.append(Block(spatial, temporal, inputs, width, stride, residual=True))
        super().__init__(blocks, widths[-1], len(layout.joints) * channels, people)
