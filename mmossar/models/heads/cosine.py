"""The cosine classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive, check_positive_int


@HEADS.register_module()
class CosineHead(Head):
    """The logits are ``scale`` times the cosine between the features and each class's vector."""

    def __init__(self, width: int, classes: int, scale: float = 10, smoothing: float = 0.2) -> None:
        super().__init__()
        self.scale = check_positive("CosineHead's scale", scale)
        self.label_smoothing = check_non_negative("CosineHead's smoothing", smoothing, below=1)
        self.vectors = nn.Parameter(torch.randn(classes, width) / (3 * width) ** 0.5)

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.vectors))


@HEADS.register_module()
class SplitCosineHead(CosineHead):
    """A ``CosineHead`` on the ``last`` features and one on the others, each with its own loss.

    Neither of a backbone's two branches can then leave the work to the other.
    """

    def __init__(
        self, width: int, classes: int, last: int = 128, scale: float = 10, smoothing: float = 0.3
    ) -> None:
        super().__init__(width, classes, scale, smoothing)
        last = min(check_positive_int("SplitCosineHead's last", last), width // 2)
        self.sizes = [width - last, last]

    def each(self, features: Tensor) -> list[Tensor]:
        pairs = zip(features.split(self.sizes, 1), self.vectors.split(self.sizes, 1))
        return [self.scale * F.linear(F.normalize(own), F.normalize(v)) for own, v in pairs]

    def forward(self, features: Tensor) -> Tensor:
        return torch.stack(self.each(features)).mean(0)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return super().loss(torch.cat(self.each(features)), features, labels.repeat(2))
