"""The baselines' common network, as in CEVT's code (Chen et al., ACM MM Asia 2021)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmossar.models.adaptation.base import SpanRecognizer
from mmossar.registry import RECOGNIZERS
from mmossar.utils.checks import check_non_negative


class Step(NamedTuple):
    """A training step's activations: ``source`` rows for source clips, then the target's."""

    source: int
    labels: Tensor  # [source]
    spans: Tensor  # [N, c, W], segment features after the shared layer
    parts: Tensor  # [N, P, W], what is pooled
    pooled: Tensor  # [N, W]
    dropped: Tensor  # [N, W], the same after dropout
    logits: Tensor  # [N, K]


@RECOGNIZERS.register_module()
class SourceOnly(SpanRecognizer):
    """No adaptation: a shared layer on each segment, mean pooling and a classifier."""

    adapts = False
    strength = 1.0

    def __init__(self, *, dropout: float = 0.5, **settings: Any) -> None:
        super().__init__(**settings)
        inputs = self.backbones[0].out_channels
        self.span_width = min(512, inputs)
        self.shared = nn.Sequential(nn.Linear(inputs, self.span_width), nn.ReLU())
        self.dropout = nn.Dropout(check_non_negative('method.dropout', dropout, below=1))

    def width_for(self, channels: int) -> int:
        return min(512, channels)

    def parts(self, segments: Tensor) -> Tensor:
        return segments

    def join(self, parts: Tensor) -> Tensor:
        return parts.mean(1)

    def embed(self, segments: Tensor) -> Tensor:
        return self.join(self.parts(self.shared(segments)))

    def terms(self, labels: Tensor, *features: Tensor) -> dict[str, Tensor]:
        segments = self.dropout(self.shared(torch.cat(features)))
        parts = self.parts(segments)
        pooled = self.join(parts)
        dropped, n = self.dropout(pooled), len(labels)
        step = Step(n, labels, segments, parts, pooled, dropped, self.head(dropped))
        terms = dict(head=self.head.loss(step.logits[:n], dropped[:n], labels))
        return terms | {name: self.strength * term for name, term in self.align(step).items()}

    def align(self, step: Step) -> dict[str, Tensor]:
        """The method's weighted adaptation losses, beyond the source classification loss."""
        return {}


class Baseline(SourceOnly):
    """The base of the adaptation baselines: ``SourceOnly`` with target clips in each step.

    ``strength`` scales the method's own losses. The published 1 suits pretrained features, and
    can stop a backbone that starts from scratch from learning the classes.
    """

    adapts = True

    def __init__(self, *, strength: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.strength = check_non_negative('method.strength', strength)
