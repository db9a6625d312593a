"""A classifier that also measures the distance to each class's prototype clips."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.models.heads.linear import LinearHead
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive_int


@HEADS.register_module()
class PrototypeHead(LinearHead):
    """PMAL's head (Lu et al., AAAI 2022). The ``PrototypeMining`` recognizer fills it.

    With Z_k the prototypes of class k, δ_k = 1 - cos(z, softmax(Z_k·z / √D)ᵀ Z_k). Once there are
    prototypes, the loss is cross-entropy plus max(0, δ_y - min_{k≠y} δ_k + margin).
    """

    provides = (*LinearHead.provides, 'prototype_distances')
    clips: Tensor  # [K, P], indices of training clips; -1 where a class has fewer
    prototypes: Tensor  # [K, P, D], those clips' features

    def __init__(self, width: int, classes: int, per_class: int = 10, margin: float = 0.5) -> None:
        super().__init__(width, classes)
        self.margin = check_non_negative("PrototypeHead's margin", margin)
        per_class = check_positive_int("PrototypeHead's per_class", per_class)
        self.register_buffer('clips', torch.full((classes, per_class), -1))
        self.register_buffer('prototypes', torch.zeros(classes, per_class, width))

    def prototype_distances(self, features: Tensor, maps: Tensor | None = None) -> Tensor:
        """δ, [N, K]."""
        affinity = torch.einsum('nd,kpd->nkp', features, self.prototypes) / features.shape[1] ** 0.5
        attention = affinity.masked_fill(self.clips < 0, -1e30).softmax(-1)
        nearest = torch.einsum('nkp,kpd->nkd', attention, self.prototypes)
        return 1 - F.cosine_similarity(features[:, None], nearest, dim=-1)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        distances = self.prototype_distances(features)
        own = distances.gather(1, labels[:, None]).squeeze(1)
        other = distances.scatter(1, labels[:, None], torch.inf).amin(1)
        hinge = F.relu(own - other + self.margin).mean() * (self.clips >= 0).any()
        return super().loss(logits, features, labels) + hinge
