"""COLOSEO (Zara et al., Simplifying Open-Set Video Domain Adaptation with Contrastive Learning)."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from mmengine import print_log
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmossar.models.adaptation.base import SpanRecognizer
from mmossar.models.adaptation.contrastive import (
    OrderPrediction,
    any_orders,
    contrast,
    reorder,
    wrong_orders,
)
from mmossar.models.heads.rejecting import ExtraClassHead, entropy
from mmossar.registry import RECOGNIZERS
from mmossar.scorers.gaussian import class_means
from mmossar.scorers.thresholds import apply_rule, check_rule
from mmossar.structures import UNKNOWN, Batch, Epoch
from mmossar.utils.checks import check_choice, check_non_negative, check_positive
from mmossar.utils.errors import InputError

EPS = 1e-5  # in the entropy's logarithm, as in the authors' code


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


@RECOGNIZERS.register_module()
class COLOSEO(SpanRecognizer):
    """Contrastive pretraining, then pseudo-label target clips far from all prototypes unknown.

    Stage 1 is closed + sup + aug + temp, and stage 2 is open + cross + temp.

    Args:
        sup, aug, cross, temp: The terms' weights. 0 removes a term from both stages.
        temperature: That of the three contrastive terms.
        margin: That of the triplet loss.
        reject: What makes a target clip familiar: its cosine to the nearest source 'prototype',
            or, for COLOSEO-E, minus its 'entropy'.
        threshold: The rule that thresholds this familiarity before each epoch of stage 2.
        order: The temporal loss: a 'triplet' loss, or order 'prediction'.
        sup_views: How many of the two source augmentations sup contrasts.
        source_temp: Whether temp covers the source as well as the target.
        keep_contrast: Whether stage 2 keeps sup and aug.
        freeze_norm: Whether stage 2 keeps the batch statistics of stage 1.
    """

    stages = 2
    min_spans = 2
    head_type = ExtraClassHead
    has_idle_parameters = True
    prototypes: Tensor  # [K, D], unit length
    cut: Tensor

    def __init__(
        self,
        *,
        classes: int,
        sup: float = 1.0,
        aug: float = 1.0,
        cross: float = 1.0,
        temp: float = 0.1,
        temperature: float = 0.1,
        margin: float = 1.0,
        reject: str = 'prototype',
        threshold: Mapping[str, Any] | None = None,
        order: str = 'triplet',
        sup_views: int = 2,
        source_temp: bool = True,
        keep_contrast: bool = False,
        freeze_norm: bool = True,
        projection: Sequence[int] = (512, 512),
        **settings: Any,
    ) -> None:
        super().__init__(classes=classes, **settings)
        self.data_preprocessor.twins = True
        weights = dict(sup=sup, aug=aug, cross=cross, temp=temp, closed=1, open=1)
        self.weights = {
            name: check_non_negative(f'method.{name}', value) for name, value in weights.items()
        }
        temperature = check_positive('method.temperature', temperature)
        self.contrast = partial(contrast, temperature=temperature)
        self.margin = check_positive('method.margin', margin)
        self.reject = check_choice('method.reject', reject, ['prototype', 'entropy'])
        self.rule = threshold or dict(type='otsu')
        check_rule(self.rule, ['target'])
        self.sup_views = check_choice('method.sup_views', sup_views, [1, 2])
        self.source_temp, self.keep_contrast = source_temp, keep_contrast
        self.freeze_norm, self.stage = freeze_norm, 0

        if not isinstance(projection, Sequence) or len(projection) != 2:
            raise InputError(f'method.projection is {projection!r}. Give two widths: [512,512].')
        width = self.head_width
        self.aggregator = mlp(self.spans * width, width, width)
        self.projection = mlp(width, *projection)
        self.closed = nn.Linear(width, classes)
        predicts = check_choice('method.order', order, ['triplet', 'prediction']) == 'prediction'
        self.order = OrderPrediction(self.spans, width) if predicts else None
        self.register_buffer('prototypes', torch.zeros(classes, width))
        self.register_buffer('cut', torch.zeros(()))

    def embed(self, segments: Tensor) -> Tensor:
        return self.aggregator(segments.flatten(-2))

    def familiarity(self, h: Tensor) -> Tensor:
        if self.reject == 'entropy':
            return -entropy(self.closed(h), EPS)
        return (F.normalize(h) @ self.prototypes.T).amax(1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.modules():
            if self.stage and self.freeze_norm and isinstance(part, _BatchNorm):
                part.eval()
        return self

    @torch.no_grad()
    def start_epoch(self, epoch: Epoch) -> None:
        self.stage = epoch.stage
        if self.stage and not epoch.index:
            self.head.fc.weight[:-1] = self.closed.weight
            self.head.fc.bias.copy_(torch.cat([self.closed.bias, self.closed.bias.min()[None] - 1]))
        if self.stage and epoch.index < epoch.total:
            source = epoch.embed(self, torch.arange(len(epoch.labels))).features[:, 0]
            means = class_means(source, epoch.labels, len(self.prototypes))
            self.prototypes.copy_(F.normalize(means))
            scores = self.familiarity(epoch.embed_target(self).features[:, 0])
            self.cut.fill_(apply_rule(self.rule, target=scores))
            _log_rejected(float((scores < self.cut).float().mean()))

    def passes(self, batch: Batch) -> list[Tensor]:
        """Each domain's two augmentations, [2, N, c, D], each with its own batch statistics."""
        return [
            torch.stack([self.features(each)[0] for each in (domain, domain.twin) if each])
            for domain in (batch, batch.target)
            if domain
        ]

    def terms(self, labels: Tensor, *features: Tensor) -> dict[str, Tensor]:
        source, target = hs = [self.embed(segments) for segments in features]
        zs, zt = (self.projection(h).flatten(0, 1) for h in hs)
        domains = list(zip(features, hs))[not self.source_temp :]
        terms = dict(temp=torch.stack([self.temporal(*domain) for domain in domains]).sum())
        if not self.stage or self.keep_contrast:
            ids = labels.repeat(self.sup_views)
            terms['sup'] = self.contrast(zs[: len(ids)], ids)
            clips = torch.arange(len(target[0]), device=zt.device)
            terms['aug'] = self.contrast(zt, clips.repeat(2))
        if not self.stage:
            terms['closed'] = F.cross_entropy(self.closed(source[0]), labels)
        else:
            pseudo, accepted, confident = self.pseudo_labels(target[0])
            ids = torch.cat([labels, labels, pseudo, pseudo])
            keep = F.pad((accepted & confident).repeat(2), (len(zs), 0), value=True)
            terms['cross'] = self.contrast(torch.cat([zs, zt]), ids, keep)
            targets = torch.cat([labels, torch.where(accepted, UNKNOWN, len(self.prototypes))])
            logits = self.head.fc(torch.cat([source[0], target[0]]))
            terms['open'] = F.cross_entropy(logits, targets, ignore_index=UNKNOWN)
        return {name: self.weights[name] * t for name, t in terms.items() if self.weights[name]}

    def temporal(self, segments: Tensor, h: Tensor) -> Tensor:
        """The temporal loss: the positive is a second augmentation, the negative is shuffled."""
        if self.order is not None:
            return self.order(segments[0], any_orders(segments[0]))
        shuffled = self.embed(reorder(segments[0], wrong_orders(segments[0])))
        return F.triplet_margin_loss(h[0], h[1], shuffled, self.margin)

    @torch.no_grad()
    def pseudo_labels(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each target clip's pseudo-label, whether it is accepted, and whether it is confident."""
        logits = self.closed(h)
        confident = entropy(logits, EPS) < math.log(logits.shape[1]) / 6
        return logits.argmax(1), self.familiarity(h) >= self.cut, confident


def _log_rejected(rejected: float) -> None:
    message = f'COLOSEO takes {rejected:.0%} of the target clips for unknown.'
    if 0 < rejected < 1:
        print_log(message, 'current')
    else:
        remedy = 'It cannot learn to tell them from the known. Change `method.threshold`.'
        print_log(f'{message} {remedy}', 'current', logging.WARNING)
