"""Nearest-neighbour scorers on the streams' concatenated features ``z``."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.scorers.search import largest_products, neighbours
from mmossar.structures import Outputs
from mmossar.utils.checks import check_positive_int


def _unit(outputs: Outputs) -> Tensor:
    return F.normalize(outputs.features.flatten(1), dim=1)


def _energy(outputs: Outputs) -> Tensor:
    return outputs.logits.mean(1).logsumexp(1)


@SCORERS.register_module()
class KNN(Scorer):
    """Minus the distance to the ``k``-th nearest training clip, in unit features.

    ``k`` defaults to half the smallest class, and at most 50. Sun et al., ICML 2022.
    """

    bank: Tensor  # [B, S·D], unit length
    ranks: Tensor  # [k]; an exported graph can take k from a shape, but not from a value

    def __init__(self, k: int | None = None) -> None:
        super().__init__()
        self.k = None if k is None else check_positive_int("KNN's k", k)

    def fit(self, train: Outputs, labels: Tensor) -> None:
        half = int(labels.unique(return_counts=True)[1].min()) // 2
        k = min(self.k or min(max(half, 1), 50), len(labels))
        self.register_buffer('bank', _unit(train))
        self.register_buffer('ranks', torch.arange(k, device=self.bank.device))

    def familiarity(self, outputs: Outputs) -> Tensor:
        return -neighbours(_unit(outputs), self.bank, len(self.ranks))[0][:, 1]


@SCORERS.register_module()
class NNGuide(Scorer):
    """The energy score, scaled by the similarity to confident training clips.

    ``s = LSE(m) ·`` the mean of the ``k`` largest ``LSE(m_i)·cos(z, z_i)``. Park et al., ICCV 2023.
    """

    bank: Tensor  # [B, S·D], unit features times their clip's energy

    def __init__(self, k: int = 10) -> None:
        super().__init__()
        self.k = check_positive_int("NNGuide's k", k)

    def fit(self, train: Outputs, labels: Tensor) -> None:
        self.register_buffer('bank', _energy(train)[:, None] * _unit(train))

    def familiarity(self, outputs: Outputs) -> Tensor:
        return _energy(outputs) * largest_products(_unit(outputs), self.bank, self.k)[0].mean(1)
