"""The linear classifier."""

from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.registry import HEADS
from mmossar.utils.checks import check_non_negative


@HEADS.register_module()
class LinearHead(Head):
    """One linear layer, trained by cross-entropy. Weights start at deviation ``std`` or √(2/K)."""

    provides = (*Head.provides, 'linear')

    def __init__(
        self, width: int, classes: int, std: float | None = None, smoothing: float = 0.0
    ) -> None:
        super().__init__()
        self.fc = nn.Linear(width, classes)
        self.label_smoothing = check_non_negative("LinearHead's smoothing", smoothing, below=1)
        std = (2 / classes) ** 0.5 if std is None else check_non_negative("LinearHead's std", std)
        nn.init.normal_(self.fc.weight, std=std)

    def forward(self, features: Tensor) -> Tensor:
        return self.fc(features)

    def linear(self) -> tuple[Tensor, Tensor]:
        return self.fc.weight, self.fc.bias
