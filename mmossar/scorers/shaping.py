"""Activation shaping: the energy score of a linear head on altered features."""

import math

import torch
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.scorers.linear import concatenated_head
from mmossar.structures import Outputs
from mmossar.utils.checks import check_choice, check_non_negative


class Shaping(Scorer):
    """``s = LSE(W·shape(z) + b)``. Each stream is shaped alone, and the logits are averaged."""

    requires = ('linear',)
    weight: Tensor  # [K, S·D]
    bias: Tensor  # [K]

    def __init__(self, percentile: float) -> None:
        super().__init__()
        name = f"{type(self).__name__}'s percentile"
        self.fraction = check_non_negative(name, percentile, below=100) / 100

    def fit(self, train: Outputs, labels: Tensor) -> None:
        for name, tensor in zip(('weight', 'bias'), concatenated_head(train)):
            self.register_buffer(name, tensor.to(train.features))

    def shape(self, features: Tensor) -> Tensor:
        """Alter the features, [N, S, D]."""
        raise NotImplementedError

    def familiarity(self, outputs: Outputs) -> Tensor:
        return (self.shape(outputs.features).flatten(1) @ self.weight.T + self.bias).logsumexp(1)


@SCORERS.register_module()
class ReAct(Shaping):
    """Clip the features at a percentile of all the training clips'. Sun et al., NeurIPS 2021."""

    ceiling: Tensor  # [S, 1]

    def __init__(self, percentile: float = 90) -> None:
        super().__init__(percentile)

    def fit(self, train: Outputs, labels: Tensor) -> None:
        super().fit(train, labels)
        # torch.quantile refuses more than 16 million values.
        values = train.features.transpose(0, 1).flatten(1)
        rank = self.fraction * (values.shape[1] - 1)
        low, high = (values.kthvalue(to(rank) + 1).values for to in (math.floor, math.ceil))
        self.register_buffer('ceiling', low.lerp(high, rank % 1)[:, None])

    def shape(self, features: Tensor) -> Tensor:
        return features.minimum(self.ceiling)


@SCORERS.register_module()
class SCALE(Shaping):
    """Scale a clip's features by ``exp(r)``. Xu et al., ICLR 2024.

    r is their sum, over the sum of those above the clip's own ``percentile``.
    """

    def __init__(self, percentile: float = 65) -> None:
        super().__init__(percentile)

    def largest(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Which features are above the percentile [N, S, D], and ``exp(r)`` [N, S, 1]."""
        width, positive = features.shape[-1], features.relu()
        indices = features.topk(max(width - round(width * self.fraction), 1)).indices
        kept = torch.zeros_like(features).scatter(2, indices, 1.0)
        # The papers' features follow a ReLU. Negative ones would let r take any value.
        ratio = positive.sum(2, True) / (positive * kept).sum(2, True).clamp_min(1e-12)
        return kept, ratio.clamp(max=50).exp()

    def shape(self, features: Tensor) -> Tensor:
        return features * self.largest(features)[1]


@SCORERS.register_module()
class ASH(SCALE):
    """Zero a clip's features under its own ``percentile``. Djurisic et al., ICLR 2023.

    The ``variant`` 'p' leaves the rest as they are, 'b' gives them equal parts of the former sum,
    and 's' scales them as ``SCALE`` does.
    """

    def __init__(self, percentile: float = 65, variant: str = 'p') -> None:
        super().__init__(percentile)
        self.variant = check_choice("ASH's variant", variant, ['p', 'b', 's'])

    def shape(self, features: Tensor) -> Tensor:
        kept, scale = self.largest(features)
        if self.variant == 'b':
            return kept * features.sum(2, True) / kept.sum(2, True)
        return kept * features * (scale if self.variant == 's' else 1)
