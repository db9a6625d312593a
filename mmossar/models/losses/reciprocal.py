"""The losses of reciprocal points, beside any head."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.models.heads.reciprocal import ARPLHead, RPLHead
from mmossar.registry import LOSSES
from mmossar.structures import Outputs
from mmossar.utils.checks import check_non_negative


@LOSSES.register_module()
class RPL(nn.Module):
    """``weight`` times the loss of an ``RPLHead`` on each stream's features, summed.

    ``penalty`` is that head's weight. Its points shape the features, and take no part in testing.
    """

    head_type = RPLHead

    def __init__(
        self,
        width: int,
        classes: int,
        stream_count: int = 1,
        weight: float = 1.0,
        penalty: float = 0.1,
        temperature: float | str = 'auto',
        std: float | str = 'auto',
    ) -> None:
        super().__init__()
        self.weight = check_non_negative(f"{type(self).__name__}'s weight", weight)
        check_non_negative(f"{type(self).__name__}'s penalty", penalty)
        self.heads = nn.ModuleList(
            self.head_type(width, classes, temperature, penalty, std) for _ in range(stream_count)
        )

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        heads: Iterable[Any] = cycle(self.heads)
        streams = zip(heads, outputs.features.unbind(1))
        return self.weight * torch.stack([h.loss(h(z), z, labels) for h, z in streams]).sum()


@LOSSES.register_module()
class ARPL(RPL):
    """The same with an ``ARPLHead``."""

    head_type = ARPLHead
