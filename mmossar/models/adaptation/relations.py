"""TA2N and TA3N (Chen et al., ICCV 2019): adversarial alignment of temporal relations."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.models.adaptation.adversarial import DANN, Discriminator, domain_loss
from mmossar.models.adaptation.trunk import Step
from mmossar.models.heads.rejecting import entropy
from mmossar.registry import RECOGNIZERS
from mmossar.utils.checks import check_int_range, check_non_negative

WIDTH = 256


class Relation(nn.Module):
    """A temporal relation module: one layer, summed over up to three ``scale``-segment tuples."""

    choices: Tensor

    def __init__(self, spans: int, scale: int, inputs: int, width: int) -> None:
        super().__init__()
        every = list(itertools.combinations(range(spans), scale))
        taken = min(3, len(every))
        choices = [every[math.ceil(i * len(every) / taken)] for i in range(taken)]
        self.register_buffer('choices', torch.tensor(choices), persistent=False)
        self.fc = nn.Linear(scale * inputs, width)

    def forward(self, segments: Tensor) -> Tensor:
        return self.fc(segments.relu()[:, self.choices].flatten(2)).relu().sum(1)


@RECOGNIZERS.register_module()
class TA2N(DANN):
    """DANN on multi-scale temporal relations, with one more discriminator for each scale."""

    min_spans = 2

    def __init__(self, *, relation_reversal: float = 0.75, **settings: Any) -> None:
        super().__init__(**settings)
        scales = range(check_int_range('data.spans', self.spans, 2, 16), 1, -1)
        self.relations = nn.ModuleList(
            Relation(self.spans, scale, self.span_width, WIDTH) for scale in scales
        )
        self.of_scales = nn.ModuleList(Discriminator(WIDTH, relation_reversal) for _ in scales)

    def width_for(self, channels: int) -> int:
        return WIDTH

    def parts(self, segments: Tensor) -> Tensor:
        return torch.stack([relation(segments) for relation in self.relations], 1)

    def join(self, parts: Tensor) -> Tensor:
        return parts.sum(1)

    def domains(self, parts: Tensor) -> Tensor:
        """Each scale's domain logits, [N, scales, 2]."""
        return torch.stack([net(parts[:, n]) for n, net in enumerate(self.of_scales)], 1)

    def align(self, step: Step) -> dict[str, Tensor]:
        domain_losses = domain_loss(self.domains(step.parts), step.source)
        return dict(super().align(step), relations=domain_losses.mean())


def attentive_entropy(logits: Tensor, domains: Tensor) -> Tensor:
    """The attentive entropy loss: the class entropy, weighted by one plus the domain entropy."""
    return ((1 + entropy(domains)) * entropy(logits)).mean()


@RECOGNIZERS.register_module()
class TA3N(TA2N):
    """TA2N with domain attention over the scales, and the attentive entropy loss."""

    def __init__(self, *, weight: float = 0.01, **settings: Any) -> None:
        super().__init__(**settings)
        self.weight = check_non_negative('method.weight', weight)

    def join(self, parts: Tensor) -> Tensor:
        return ((2 - entropy(self.domains(parts)))[..., None] * parts).sum(1)

    def align(self, step: Step) -> dict[str, Tensor]:
        loss = attentive_entropy(step.logits, self.of_clips(step.dropped))
        return dict(super().align(step), entropy=self.weight * loss)
