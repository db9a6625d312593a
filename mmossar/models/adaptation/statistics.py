"""Baselines that match the two domains' statistics."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmossar.models.adaptation.trunk import Baseline, Step
from mmossar.models.losses.mmd import gaussian_kernel, mmd
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError


def joint_mmd(logits: Tensor, features: Tensor) -> Tensor:
    """The joint MMD of logits and features, between the first and second half of the rows."""
    joint = gaussian_kernel(logits, (0.5, 1)) * gaussian_kernel(features, (0.25, 0.5, 1, 2, 4))
    return mmd(joint)


@RECOGNIZERS.register_module()
class JAN(Baseline):
    """Joint adaptation network: minimise the joint MMD between domains (Long et al., ICML 2017)."""

    def __init__(self, *, weight: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.weight = check_non_negative('method.weight', weight)

    def align(self, step: Step) -> dict[str, Tensor]:
        n = min(step.source, len(step.logits) - step.source)
        halves = (torch.cat([x[:n], x[step.source :][:n]]) for x in (step.logits, step.pooled))
        return dict(mmd=self.weight * joint_mmd(*halves))


class SegmentNorm(nn.BatchNorm1d):
    """Batch norm of [N, c, W]."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT).mT


@RECOGNIZERS.register_module()
class AdaBN(Baseline):
    """Adaptive batch normalisation (Li et al., 2016), in the backbone too.

    Each domain is normalised by its own statistics, and testing uses the target's.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.shared.insert(1, SegmentNorm(self.span_width))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        assert batch.target is not None
        if self.spans * min(batch.total, batch.target.total) < 2:
            raise InputError(
                'AdaBN has no statistics of one clip in one segment. '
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
