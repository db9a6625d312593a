"""A classifier for Monte Carlo dropout."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive, check_positive_int


@HEADS.register_module()
class DropoutHead(Head):
    """Two layers with dropout, for MCD-V (Roitberg et al., IV 2020).

    The masks for testing are drawn once and stored, so a clip's score is repeatable.
    """

    provides = (*Head.provides, 'dropout')
    masks: Tensor  # [2, passes, D]

    def __init__(self, width: int, classes: int, rate: float = 0.4, passes: int = 100) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.fc = nn.Linear(width, classes)
        check_positive("DropoutHead's rate", rate)
        self.rate = check_non_negative("DropoutHead's rate", rate, below=1)
        passes = check_positive_int("DropoutHead's passes", passes)
        self.register_buffer('masks', torch.rand(2, passes, width) >= rate)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(F.dropout(features, self.rate, self.training)).relu()
        return self.fc(F.dropout(hidden, self.rate, self.training))

    def dropout(self, features: Tensor, maps: Tensor) -> Tensor:
        """The mean and variance of the class probabilities over the stored masks, [N, 2, K]."""
        first, second = self.masks.to(features) / (1 - self.rate)
        passes = self.fc(self.hidden(features[:, None] * first).relu() * second).softmax(-1)
        return torch.stack([passes.mean(1), passes.var(1, correction=0)], 1)
