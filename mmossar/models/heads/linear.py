"""Linear classifiers."""

from typing import cast

import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative, check_positive


def initial_std(head: Head, std: float | str | None, classes: int) -> float:
    """The standard deviation of a head's first weights. 'auto' and None stand for CTR-GCN's √(2/K).

    They scale the backbone's gradient, so heads compare fairly only if they start alike.
    """
    if std in ('auto', None):
        return (2 / classes) ** 0.5
    return check_non_negative(f"{type(head).__name__}'s std", cast(float, std))


@HEADS.register_module()
class LinearHead(Head):
    """One linear layer, trained by cross-entropy. Weights start at deviation ``std`` or √(2/K)."""

    provides = (*Head.provides, 'linear')

    def __init__(
        self, width: int, classes: int, std: float | str | None = None, smoothing: float = 0.0
    ) -> None:
        super().__init__()
        self.fc = nn.Linear(width, classes)
        self.label_smoothing = check_non_negative("LinearHead's smoothing", smoothing, below=1)
        nn.init.normal_(self.fc.weight, std=initial_std(self, std, classes))

    def forward(self, features: Tensor) -> Tensor:
        return self.fc(features)

    def linear(self) -> tuple[Tensor, Tensor]:
        return self.fc.weight, self.fc.bias


@HEADS.register_module()
class LogitNormHead(LinearHead):
    """LogitNorm (Wei et al., ICML 2022): the loss is CE(l / (temperature·|l|)).

    It cannot fall by lengthening the logits, which stay unnormalised in testing.
    """

    def __init__(self, width: int, classes: int, temperature: float = 0.04) -> None:
        super().__init__(width, classes)
        self.temperature = check_positive("LogitNormHead's temperature", temperature)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return super().loss(F.normalize(logits, eps=1e-7) / self.temperature, features, labels)
