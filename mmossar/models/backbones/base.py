"""What every graph backbone does around its own spatial and temporal units."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.models.backbones.layers import PointwiseNorm
from mmossar.models.backbones.norm import Copies
from mmossar.models.backbones.official import Official
from mmossar.structures import send
from mmossar.utils.errors import InputError

WIDTHS = (64, 64, 64, 64, 128, 128, 128, 256, 256, 256)
STRIDES = (1, 1, 1, 1, 2, 1, 1, 2, 1, 1)


def stages(
    channels: int, widths: Sequence[int], strides: Sequence[int]
) -> list[tuple[int, int, int]]:
    """Return each block's input width, output width and stride."""
    if not widths or len(widths) != len(strides) or min(*widths, *strides) < 1:
        raise InputError(
            f'The backbone has the widths {list(widths)} and the strides {list(strides)}. '
            'Give one positive width and one positive stride for each block.'
        )
    return list(zip([channels, *widths], widths, strides))


class Block(nn.Module):
    """ReLU(temporal(spatial(x)) + residual(x)) on rows [R, C, T, V].

    The units are called as ``spatial(x, copies)`` and ``temporal(y, copies, add)``. The temporal
    unit adds the residual and applies the ReLU. Both have ``load_official``.
    """

    def __init__(
        self, spatial: Any, temporal: Any, inputs: int, width: int, stride: int, residual: bool
    ) -> None:
        super().__init__()
        self.spatial, self.temporal, self.residual = spatial, temporal, residual
        reshapes = residual and (inputs != width or stride != 1)
        self.shortcut = PointwiseNorm(inputs, width, stride) if reshapes else None

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        y = self.spatial(x, copies)
        if self.shortcut is not None:
            x = self.shortcut(x, copies)
        return self.temporal(y, copies, x if self.residual else None)

    def load_official(self, official: Official, spatial: str, temporal: str) -> None:
        self.spatial.load_official(official.at(spatial))
        self.temporal.load_official(official.at(temporal))
        if self.shortcut is not None:
            self.shortcut.load_official(official, ('residual.conv', 'residual.bn'))


class Blocks(nn.ModuleList):
    """Blocks in a row. Only the number of rows changes between steps, so this is what compiles."""

    capturable = True

    def forward(self, x: Tensor, copies: Copies | None) -> Tensor:
        for block in self:
            x = block(x, copies)
        return x


class Backbone(nn.Module):
    """Normalise the input, run the blocks on each person, and average the people.

    Args:
        blocks: The blocks, in order.
        out_channels: The last block's width.
        values: Numbers in one person's pose, V * C.
        slots: Person slots with their own input statistics. With 1, all people share them.
    """

    official_head = 'fc'
    official_units = ('gcn1', 'tcn1')
    fixed_rows: dict[int, int] | None = None  # for CUDA graphs: the rows to compute, by N * M

    def __init__(self, blocks: Sequence[Block], out_channels: int, values: int, slots: int) -> None:
        super().__init__()
        self.out_channels, self.values, self.slots = out_channels, values, slots
        self.norm = nn.BatchNorm1d(slots * values)
        self.blocks: Any = Blocks(blocks)

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn clips into a feature map.

        Args:
            clips: [N, M, T, V, C].
            present: Who is there, bool [N, M] on the host. The absent must be all zero; they
                are then computed once for each slot, with the same result.

        Returns:
            The mean over all M slots, [N, D, T', V].
        """
        _, people, _, joints, channels = clips.shape
        if joints * channels != self.values or self.slots not in (1, people):
            raise InputError(
                f'The clips are [N, M, T, V, C] = {list(clips.shape)}, but the backbone has '
                f'V * C = {self.values} and {self.slots} person slots. Build it for these clips.'
            )
        x = self.rows(clips)
        if present is not None and self.training and self.fixed_rows is not None:
            present = _filled(present, self.slots, self.fixed_rows)
        # An exported or compiled graph cannot depend on who is there.
        if present is None or torch.compiler.is_compiling() or present.all():
            x = self.blocks(x.contiguous(), None)
        else:
            kept, inverse, copies = _distinct(present, self.slots, x)
            x = self.blocks(x.index_select(0, kept).contiguous(), copies).index_select(0, inverse)
        return x if people == 1 else x.unflatten(0, (-1, people)).mean(1)

    def rows(self, clips: Tensor) -> Tensor:
        """Normalise clips [N, M, T, V, C], and give each person a row: [N * M, C, T, V]."""
        frames, joints, channels = clips.shape[2:]
        x = clips.flatten(3).transpose(2, 3).reshape(-1, self.norm.num_features, frames)
        return self.norm(x).reshape(-1, joints, channels, frames).permute(0, 2, 3, 1)

    def load_official(self, official: Official) -> None:
        """Set every tensor from the official ones. ``import_official`` calls this."""
        official.load(self.norm, 'data_bn')
        for number, block in enumerate(self.blocks, 1):
            block.load_official(official.at(f'l{number}'), *self.official_units)


def _filled(present: Tensor, slots: int, fixed_rows: dict[int, int]) -> Tensor:
    """Count so many absent people as present that the rows to compute are a fixed number.

    That number starts with a margin over the first batch's, and grows if a batch needs more.
    """
    filled, total = present.flatten().clone(), present.numel()
    absent = (~filled).nonzero()[:, 0]
    spare = torch.cat([absent[absent % slots == slot][1:] for slot in range(slots)])
    needed = total - len(spare)
    rows = max(needed, fixed_rows.get(total, needed + total // 16))
    fixed_rows[total] = min(8 * math.ceil(rows / 8), total)
    filled[absent if fixed_rows[total] == total else spare[: fixed_rows[total] - needed]] = True
    return filled.view_as(present)


def _distinct(present: Tensor, slots: int, like: Tensor) -> tuple[Tensor, Tensor, Copies]:
    """Return the rows to compute, each row's index among them, and the copies left out.

    The present rows come first, then one absent row for each slot that has any.
    """
    rows = torch.arange(present.numel())
    kinds = torch.where(present.flatten(), rows, len(rows) + rows % slots)
    _, inverse, counts = kinds.unique(return_inverse=True, return_counts=True)
    kept = torch.zeros_like(counts).scatter_reduce(0, inverse, rows, 'amax')
    kept, inverse, each = (send(x, like.device) for x in (kept, inverse, counts[-slots:] - 1))
    return kept, inverse, Copies(each, len(rows))
