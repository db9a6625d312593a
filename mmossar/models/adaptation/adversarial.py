"""Adversarial adaptation baselines."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.adaptation.trunk import Baseline, Step
from mmossar.models.heads.rejecting import ExtraClassHead
from mmossar.registry import RECOGNIZERS
from mmossar.utils.checks import check_non_negative


def reverse(x: Tensor, strength: float) -> Tensor:
    """Gradient reversal: the identity, with its gradient multiplied by ``-strength``."""
    return x.detach() - strength * (x - x.detach())


class Discriminator(nn.Sequential):
    """A domain discriminator behind a gradient reversal layer."""

    def __init__(self, width: int, reversal: float) -> None:
        super().__init__(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
        self.reversal = check_non_negative("A discriminator's reversal", reversal)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(reverse(x, self.reversal))


def domain_loss(logits: Tensor, source: int) -> Tensor:
    """Each clip's domain cross-entropy [N], from logits [N, ..., 2] with source rows first."""
    logs = logits.log_softmax(-1).view(len(logits), -1, 2).mean(1)
    return -torch.cat([logs[:source, 0], logs[source:, 1]])


@RECOGNIZERS.register_module()
class DANN(Baseline):
    """Domain-adversarial training on segments and clips (Ganin and Lempitsky, ICML 2015)."""

    def __init__(
        self, *, span_reversal: float = 0.5, clip_reversal: float = 0.75, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.of_spans = Discriminator(self.span_width, span_reversal)
        self.of_clips = Discriminator(self.head_width, clip_reversal)

    def domain_losses(self, step: Step) -> Tensor:
        """Each clip's cross-entropy, summed over the two discriminators, [N]."""
        levels = self.of_spans(step.spans), self.of_clips(step.dropped)
        return torch.stack([domain_loss(logits, step.source) for logits in levels]).sum(0)

    def align(self, step: Step) -> dict[str, Tensor]:
        return dict(domain=self.domain_losses(step).mean())


def discrepancy(first: Tensor, second: Tensor) -> Tensor:
    return (first.softmax(1) - second.softmax(1)).abs().mean()


@RECOGNIZERS.register_module()
class MCD(Baseline):
    """Maximum classifier discrepancy (Saito et al., CVPR 2018).

    Two classifiers maximise their discrepancy on the target, and the features minimise it. Only
    the first classifier is tested.
    """

    def __init__(self, *, classes: int, reversal: float = 1.0, **settings: Any) -> None:
        super().__init__(classes=classes, **settings)
        self.second = nn.Linear(self.head_width, classes)
        self.reversal = check_non_negative('method.reversal', reversal)

    def align(self, step: Step) -> dict[str, Tensor]:
        target = reverse(step.dropped[step.source :], self.reversal)
        return dict(
            second=F.cross_entropy(self.second(step.dropped[: step.source]), step.labels),
            discrepancy=-discrepancy(self.head(target), self.second(target)),
        )


def boundary_loss(logits: Tensor) -> Tensor:
    """The binary cross-entropy of the last class's probability against a half."""
    unknown = logits.softmax(1)[:, -1]
    return -((unknown + 1e-6).log() + (1 - unknown + 1e-6).log()).mean() / 2


@RECOGNIZERS.register_module()
class OSBP(Baseline):
    """Open-set back-propagation (Saito et al., ECCV 2018).

    The classifier pulls p(unknown) on the target to a half, and the features push it away.
    """

    head_type = ExtraClassHead

    def __init__(self, *, reversal: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.reversal = check_non_negative('method.reversal', reversal)

    def align(self, step: Step) -> dict[str, Tensor]:
        target = reverse(step.dropped[step.source :], self.reversal)
        return dict(boundary=boundary_loss(self.head.fc(target)))
