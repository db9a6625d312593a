"""Baselines in which a classifier and the features work against each other."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.adaptation.trunk import Baseline, Step
from mmossar.models.heads.rejecting import ExtraClassHead
from mmossar.registry import RECOGNIZERS
from mmossar.utils.checks import check_non_negative


def reverse(x: Tensor, strength: float) -> Tensor:
    """The identity, with its gradient multiplied by ``-strength``."""
    return x.detach() - strength * (x - x.detach())


class Discriminator(nn.Sequential):
    """Tell the source from the target, and teach the features to hide it."""

    def __init__(self, width: int, reversal: float) -> None:
        super().__init__(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
        self.reversal = check_non_negative("A discriminator's reversal", reversal)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(reverse(x, self.reversal))


def domain_errors(logits: Tensor, source: int) -> Tensor:
    """Each clip's cross-entropy [N], from logits [N, ..., 2] whose first rows are the source's."""
    logs = logits.log_softmax(-1).view(len(logits), -1, 2).mean(1)
    return -torch.cat([logs[:source, 0], logs[source:, 1]])


@RECOGNIZERS.register_module()
class DANN(Baseline):
    """A discriminator on each span, and one on the clip (Ganin and Lempitsky, ICML 2015)."""

    def __init__(
        self, *, span_reversal: float = 0.5, clip_reversal: float = 0.75, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.of_spans = Discriminator(self.span_width, span_reversal)
        self.of_clips = Discriminator(self.head_width, clip_reversal)

    def errors(self, step: Step) -> Tensor:
        """Each clip's cross-entropy, summed over the two discriminators, [N]."""
        levels = self.of_spans(step.spans), self.of_clips(step.dropped)
        return torch.stack([domain_errors(logits, step.source) for logits in levels]).sum(0)

    def align(self, step: Step) -> dict[str, Tensor]:
        return dict(domain=self.errors(step).mean())


def discrepancy(first: Tensor, second: Tensor) -> Tensor:
    return (first.softmax(1) - second.softmax(1)).abs().mean()


@RECOGNIZERS.register_module()
class MCD(Baseline):
    """Two classifiers learn to disagree on the target, and the features to make them agree.

    From Saito et al., CVPR 2018. Only the first classifier is tested.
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
    """Least where the last class has a probability of a half."""
    unknown = logits.softmax(1)[:, -1]
    return -((unknown + 1e-6).log() + (1 - unknown + 1e-6).log()).mean() / 2


@RECOGNIZERS.register_module()
class OSBP(Baseline):
    """The classifier holds target clips at the border of "unknown"; the features move them off it.

    From Saito et al., ECCV 2018.
    """

    head_type = ExtraClassHead

    def __init__(self, *, reversal: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.reversal = check_non_negative('method.reversal', reversal)

    def align(self, step: Step) -> dict[str, Tensor]:
        target = reverse(step.dropped[step.source :], self.reversal)
        return dict(boundary=boundary_loss(self.head.fc(target)))
