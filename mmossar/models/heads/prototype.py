"""A classifier that also measures the distance to each class's prototype clips."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.linear import LinearHead
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive_int


class Prototypes(nn.Module):
    """One stream's prototypes, for PMAL (Lu et al., AAAI 2022). ``PrototypeMining`` fills them.

    With Z_k the prototypes of class k, δ_k = 1 - cos(z, softmax(Z_k·z / √D)ᵀ Z_k).
    """

    clips: Tensor  # [K, P], indices of training clips; -1 where a class has fewer
    prototypes: Tensor  # [K, P, D], those clips' features

    def allocate(self, owner: str, width: int, classes: int, per_class: int, margin: float) -> Self:
        self.margin = check_non_negative(f"{owner}'s margin", margin)
        per_class = check_positive_int(f"{owner}'s per_class", per_class)
        self.register_buffer('clips', torch.full((classes, per_class), -1))
        self.register_buffer('prototypes', torch.zeros(classes, per_class, width))
        return self

    def prototype_distances(self, features: Tensor, maps: Tensor | None = None) -> Tensor:
        """δ, [N, K]."""
        affinity = torch.einsum('nd,kpd->nkp', features, self.prototypes) / features.shape[1] ** 0.5
        attention = affinity.masked_fill(self.clips < 0, -1e30).softmax(-1)
        nearest = torch.einsum('nkp,kpd->nkd', attention, self.prototypes)
        return 1 - F.cosine_similarity(features[:, None], nearest, dim=-1)

    def hinge(self, features: Tensor, labels: Tensor) -> Tensor:
        """The mean of max(0, δ_y - min_{k≠y} δ_k + margin), or 0 until there are prototypes."""
        distances = self.prototype_distances(features)
        own = distances.gather(1, labels[:, None]).squeeze(1)
        other = distances.scatter(1, labels[:, None], torch.inf).amin(1)
        return F.relu(own - other + self.margin).mean() * (self.clips >= 0).any()


@HEADS.register_module()
class PrototypeHead(LinearHead, Prototypes):
    """PMAL's head: its loss is cross-entropy plus the prototypes' hinge."""

    provides = (*LinearHead.provides, 'prototype_distances')

    def __init__(self, width: int, classes: int, per_class: int = 10, margin: float = 0.5) -> None:
        super().__init__(width, classes)
        self.allocate('PrototypeHead', width, classes, per_class, margin)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return super().loss(logits, features, labels) + self.hinge(features, labels)
