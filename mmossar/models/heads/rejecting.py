"""Heads with a built-in rejection rule. Each gives a ``margin`` [N], negative to reject."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.base import Head
from mmossar.models.heads.linear import LinearHead
from mmossar.registry import HEADS

PROVIDES = (*LinearHead.provides, 'margin')


def entropy(logits: Tensor, eps: float = 0.0) -> Tensor:
    """The softmax entropy over the last axis, in nats. Some released code takes log(p + eps)."""
    probabilities = logits.softmax(-1)
    logs = (probabilities + eps).log() if eps else logits.log_softmax(-1)
    return -(probabilities * logs).sum(-1)


@HEADS.register_module()
class ExtraClassHead(Head):
    """A linear (K + 1)-way classifier, whose last class is "unknown"."""

    provides = PROVIDES

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.fc = nn.Linear(width, classes + 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.fc(features)[:, :-1]

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.fc(features), labels)

    def linear(self) -> tuple[Tensor, Tensor]:
        return self.fc.weight[:-1], self.fc.bias[:-1]

    def margin(self, features: Tensor, maps: Tensor) -> Tensor:
        logits = self.fc(features)
        return logits[:, :-1].amax(1) - logits[:, -1]


def one_vs_all_loss(pairs: Tensor, labels: Tensor) -> Tensor:
    """The mean of ½·(-ln in_y + max over k ≠ y of -ln out_k), from (out, in) logits [N, 2, K]."""
    outside, inside = (-(pairs.softmax(1) + 1e-8).log()).unbind(1)
    hardest = outside.scatter(1, labels[:, None], 0).amax(1)
    return (inside.gather(1, labels[:, None])[:, 0] + hardest).mean() / 2


@HEADS.register_module()
class OneVsAllHead(Head):
    """A closed-set classifier and K one-vs-all classifiers (Saito and Saenko, ICCV 2021).

    The margin is the predicted class's inlier probability, less a half.
    """

    provides = PROVIDES

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.fc = nn.Linear(width, classes, bias=False)
        self.judges = nn.Linear(width, 2 * classes, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.fc(features)

    def pairs(self, features: Tensor) -> Tensor:
        """Each class's outlier and inlier logits, [N, 2, K]."""
        return self.judges(features).unflatten(1, (2, -1))

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        self.judges.weight.data.copy_(F.normalize(self.judges.weight.data))
        return F.cross_entropy(logits, labels) + one_vs_all_loss(self.pairs(features), labels)

    def linear(self) -> tuple[Tensor, Tensor]:
        return self.fc.weight, torch.zeros_like(self.fc.weight[:, 0])

    def margin(self, features: Tensor, maps: Tensor) -> Tensor:
        inside = self.pairs(features).softmax(1)[:, 1]
        return inside.gather(1, self(features).argmax(1, keepdim=True))[:, 0] - 0.5


@HEADS.register_module()
class EntropyHead(LinearHead):
    """A linear head that rejects a clip whose entropy exceeds its class's threshold, for CEVT."""

    provides = PROVIDES
    cuts: Tensor  # [K]. At ln K, the greatest entropy, a class has no threshold.

    def __init__(self, width: int, classes: int, std: float | None = None) -> None:
        super().__init__(width, classes, std)
        self.register_buffer('cuts', torch.full((classes,), math.log(classes)))

    def margin(self, features: Tensor, maps: Tensor) -> Tensor:
        logits = self(features)
        return self.cuts[logits.argmax(1)] - entropy(logits).clamp(max=math.log(len(self.cuts)))
