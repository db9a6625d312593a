"""Logits as evidence for a Dirichlet distribution over the classes."""

import math

import torch
from torch import Tensor

from mmossar.models.heads.linear import LinearHead
from mmossar.models.losses.evidential import concentration, evidential_loss
from mmossar.registry import HEADS
from mmossar.structures import Epoch
from mmossar.utils.checks import check_non_negative


@HEADS.register_module()
class EvidentialHead(LinearHead):
    """DEAR (Bao et al., ICCV 2021): the evidential loss, with uncertainty calibration.

    With u = K / Σα and q = max α / Σα, a correctly classified clip adds -λ·q·log(1 - u) and any
    other adds -(1 - λ)·(1 - q)·log u. λ anneals from 0.01 to 1 over the epochs. ``kl`` adds λ times
    the KL divergence of the wrong classes' Dirichlet from the uniform one.

    Both start after the fraction ``warmup`` of the epochs. DEAR starts from a trained backbone.
    From scratch most predictions are wrong, which would clamp the evidence and stop its gradient.
    The first fraction ``pretrain`` of the epochs has cross-entropy alone. A ``std`` above DEAR's
    needs that, because a class whose logit starts far below 0 gets no evidential gradient.
    """

    def __init__(
        self,
        width: int,
        classes: int,
        kl: bool = False,
        warmup: float = 0.5,
        std: float | str = 0.01,
        pretrain: float = 0.0,
    ) -> None:
        super().__init__(width, classes, std)
        self.kl = kl
        self.warmup = check_non_negative("EvidentialHead's warmup", warmup, below=1)
        self.pretrain = check_non_negative("EvidentialHead's pretrain", pretrain, below=1)
        self.anneal, self.calibrating, self.pretraining = 0.01, not warmup, bool(pretrain)

    def start_epoch(self, epoch: Epoch) -> None:
        self.anneal = 0.01 ** (1 - epoch.index / max(epoch.total, 1))
        self.calibrating = epoch.index >= self.warmup * epoch.total
        # Never the last epoch, or a run of one would not be DEAR at all.
        self.pretraining = epoch.index < min(self.pretrain * epoch.total, epoch.total - 1)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        if self.pretraining:
            return super().loss(logits, features, labels)
        alpha = concentration(logits)
        if not self.calibrating:
            return evidential_loss(alpha, labels)
        top, classes = alpha.max(1)
        uncertainty, confidence = alpha.shape[1] / alpha.sum(1), top / alpha.sum(1)
        calibration = torch.where(
            classes == labels,
            -self.anneal * confidence * (1 - uncertainty + 1e-10).log(),
            -(1 - self.anneal) * (1 - confidence) * (uncertainty + 1e-10).log(),
        )
        loss = evidential_loss(alpha, labels) + calibration.mean()
        if self.kl:
            loss = (
                loss + self.anneal * _kl_to_uniform(alpha.scatter(1, labels[:, None], 1.0)).mean()
            )
        return loss


def _kl_to_uniform(alpha: Tensor) -> Tensor:
    """KL(Dir(α) ‖ Dir(1)), [N]."""
    return -torch.distributions.Dirichlet(alpha, False).entropy() - math.lgamma(alpha.shape[1])
