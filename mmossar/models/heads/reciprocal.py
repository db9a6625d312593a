"""Reciprocal points: each stands for "not this class", so the farthest one names the class."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.models.heads.linear import initial_std
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive


@HEADS.register_module()
class RPLHead(Head):
    """Reciprocal point learning (Chen et al., ECCV 2020).

    The logits are e_k = |z - P_k|² / D, and the loss is CE(e / temperature) + weight·(e_y - R)²,
    with learned points P, which start at deviation ``std``, and radius R. The defaults are the
    authors'. With both at 'auto', √(2/K) and 2/D, it learns as fast as a ``LinearHead``.
    """

    provides = (*Head.provides, 'linear')

    def __init__(
        self,
        width: int,
        classes: int,
        temperature: Any = 1.0,
        weight: float = 0.1,
        std: float | str = 0.1,
    ) -> None:
        super().__init__()
        self.points = nn.Parameter(initial_std(self, std, classes) * torch.randn(classes, width))
        self.radius = nn.Parameter(torch.zeros(()))
        if temperature == 'auto':  # Undo the factor by which the points enter the logits.
            temperature = (self.linear()[0].norm() / self.points.norm()).item()
        self.temperature = check_positive(f"{type(self).__name__}'s temperature", temperature)
        self.weight = check_non_negative(f"{type(self).__name__}'s weight", weight)

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, *self.linear()) + features.square().mean(1, keepdim=True)

    def linear(self) -> tuple[Tensor, Tensor]:
        return -2 * self.points / self.points.shape[1], self.points.square().mean(1)

    def penalty(self, excess: Tensor) -> Tensor:
        return excess.square()

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        own = F.one_hot(labels, len(self.points)).to(features) @ self.points
        penalty = self.penalty((features - own).square().mean(1) - self.radius).mean()
        return F.cross_entropy(logits / self.temperature, labels) + self.weight * penalty


@HEADS.register_module()
class ARPLHead(RPLHead):
    """Adversarial reciprocal point learning (Chen et al., TPAMI 2022).

    The logits are e_k - z·P_k, and the penalty is max(0, e_y - R + 1).
    """

    def linear(self) -> tuple[Tensor, Tensor]:
        weight, bias = super().linear()
        return weight - self.points, bias

    def penalty(self, excess: Tensor) -> Tensor:
        return F.relu(excess + 1)
