"""Baselines that match the two domains' statistics."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmossar.models.adaptation.trunk import Baseline, Step
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError


def kernel(rows: Tensor, widths: Sequence[float]) -> Tensor:
    """A sum of Gaussians [N, N], whose ``widths`` are in units of the mean squared distance."""
    squares = (rows[:, None] - rows).square().sum(2)
    unit = (squares.detach().sum() / (len(rows) * (len(rows) - 1))).clamp(min=1e-12)
    return torch.stack([(-squares / (width * unit)).exp() for width in widths]).sum(0)


def joint_mmd(logits: Tensor, features: Tensor) -> Tensor:
    """The discrepancy between the first and the second half of the rows, in both at once."""
    both = kernel(logits, (0.5, 1)) * kernel(features, (0.25, 0.5, 1, 2, 4))
    n = len(both) // 2
    return (both[:n, :n] + both[n:, n:] - both[:n, n:] - both[n:, :n]).mean()


@RECOGNIZERS.register_module()
class JAN(Baseline):
    """Match the joint law of the features and the logits (Long et al., ICML 2017)."""

    def __init__(self, *, weight: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.weight = check_non_negative('method.weight', weight)

    def align(self, step: Step) -> dict[str, Tensor]:
        n = min(step.source, len(step.logits) - step.source)
        halves = (torch.cat([x[:n], x[step.source :][:n]]) for x in (step.logits, step.pooled))
        return dict(mmd=self.weight * joint_mmd(*halves))


class SpanNorm(nn.BatchNorm1d):
    """Batch norm of [N, c, W]."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT).mT


@RECOGNIZERS.register_module()
class AdaBN(Baseline):
    """Each domain is normalised by its own statistics, and testing uses the target's.

    From Li et al., 2016. It holds for the backbone's batch norms too.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.shared.insert(1, SpanNorm(self.span_width))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.target is not None
        if self.spans * min(batch.total, batch.target.total) < 2:
            raise InputError(
                'AdaBN has no statistics of one clip in one span. '
                'Raise `data.spans` or `batch_size`, or give each domain more clips.'
            )
        with torch.no_grad():
            self.shared(*self.features(batch.target))
        momenta = {part: part.momentum for part in self.modules() if isinstance(part, _BatchNorm)}
        for norm in momenta:
            norm.momentum = 0.0
        losses = super().loss(batch)
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        return losses

    def passes(self, batch: Batch) -> list[Tensor]:
        return self.features(batch)
