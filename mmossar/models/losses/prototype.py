"""The loss of mined prototypes, beside any head."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.models.heads.prototype import Prototypes
from mmossar.registry import LOSSES
from mmossar.structures import Outputs
from mmossar.utils.checks import check_non_negative


@LOSSES.register_module()
class PMAL(nn.Module):
    """``weight`` times the hinge of each stream's ``Prototypes``, summed (Lu et al., AAAI 2022)."""

    recognizer = 'PrototypeMining'

    def __init__(
        self,
        width: int,
        classes: int,
        stream_count: int = 1,
        weight: float = 1.0,
        per_class: int = 10,
        margin: float = 0.5,
    ) -> None:
        super().__init__()
        self.weight = check_non_negative("PMAL's weight", weight)
        self.sets = nn.ModuleList(
            Prototypes().allocate('PMAL', width, classes, per_class, margin)
            for _ in range(stream_count)
        )

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        sets: Iterable[Any] = cycle(self.sets)
        streams = zip(sets, outputs.features.unbind(1))
        return self.weight * torch.stack([own.hinge(z, labels) for own, z in streams]).sum()
