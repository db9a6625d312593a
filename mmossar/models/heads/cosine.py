"""The cosine classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive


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
