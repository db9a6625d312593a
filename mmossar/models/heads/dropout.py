"""A classifier for Monte Carlo dropout."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.models.heads.linear import initial_std
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive, check_positive_int


@HEADS.register_module()
class DropoutHead(Head):
    """Dropout before each linear layer, for MCD-V (Roitberg et al., IV 2020).

    Without the ``hidden`` layer it starts as a ``LinearHead`` does, and learns as fast. The masks
    for testing are drawn once and stored, so a clip's score is repeatable.
    """

    provides = (*Head.provides, 'dropout')
    masks: Tensor  # [layers, passes, D]

    def __init__(
        self, width: int, classes: int, rate: float = 0.4, passes: int = 100, hidden: bool = True
    ) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width) if hidden else None
        self.fc = nn.Linear(width, classes)
        if not hidden:
            nn.init.normal_(self.fc.weight, std=initial_std(self, 'auto', classes))
        check_positive("DropoutHead's rate", rate)
        self.rate = check_non_negative("DropoutHead's rate", rate, below=1)
        passes = check_positive_int("DropoutHead's passes", passes)
        self.register_buffer('masks', torch.rand(2 if hidden else 1, passes, width) >= rate)

    def forward(self, features: Tensor) -> Tensor:
        if self.hidden:
            features = self.hidden(F.dropout(features, self.rate, self.training)).relu()
        return self.fc(F.dropout(features, self.rate, self.training))

    def dropout(self, features: Tensor, maps: Tensor) -> Tensor:
        """The mean and variance of the class probabilities over the stored masks, [N, 2, K]."""
        masks = self.masks.to(features) / (1 - self.rate)
        dropped = features[:, None] * masks[0]
        if self.hidden:
            dropped = self.hidden(dropped).relu() * masks[1]
        passes = self.fc(dropped).softmax(-1)
        return torch.stack([passes.mean(1), passes.var(1, correction=0)], 1)
