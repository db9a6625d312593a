"""PMAL's prototype mining (Lu et al., AAAI 2022), rebuilt from the paper."""

from typing import Any, cast

import torch
from torch import Tensor

from mmossar.models.heads.prototype import PrototypeHead
from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.scorers.gaussian import whitener
from mmossar.structures import Batch, Epoch

ANCHORS = 2048


def whiten(features: Tensor) -> Tensor:
    centred = features.double() - features.double().mean(0)
    return centred @ whitener(centred, ridge=1e-3)


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """How much each clip's distances to the others differ between two embeddings [N, D], [N]."""
    anchors = torch.linspace(0, len(first) - 1, min(len(first), ANCHORS)).long()
    a, b = (torch.cdist(points.float(), points[anchors].float()) for points in (first, second))
    return a.div_(a.mean() + 1e-12).sub_(b.div_(b.mean() + 1e-12)).norm(dim=1)


def mine(first: Tensor, second: Tensor, labels: Tensor, classes: int, count: int) -> Tensor:
    """Choose each class's robust and diverse clips: [K, count] indices, padded with -1."""
    first = whiten(first)
    gaps = disagreement(first, whiten(second))
    quality = (-gaps / (gaps.mean() + 1e-12)).exp()
    chosen = torch.full((classes, count), -1)
    for label in labels.unique().tolist():
        members = (labels == label).nonzero().squeeze(1)
        members = members[quality[members].argsort(descending=True, stable=True)]
        members = members[quality[members] >= 0.7 * quality[members[0]]]
        distances = torch.cdist(first[members], first[members])
        no_better = torch.ones_like(distances, dtype=torch.bool).triu()
        isolation = distances.masked_fill(no_better, torch.inf).amin(1)
        best = members[isolation.argsort(descending=True, stable=True)[:count]]
        chosen[label, : len(best)] = best
    return chosen


@RECOGNIZERS.register_module()
class PrototypeMining(MultiStream):
    """Prototype mining: keep the clips whose embedding two independent networks agree on.

    The second network trains for half the epochs. Each later epoch embeds the prototypes again.
    """

    has_idle_parameters = True
    head_type = PrototypeHead

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.twin = MultiStream(**{**settings, 'head': dict(type='LinearHead'), 'losses': {}})
        self.mined = False

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        losses = super().loss(batch)
        if not self.mined:
            losses['loss_twin'] = self.twin.loss(batch)['loss_head']
        return losses

    def start_epoch(self, epoch: Epoch) -> None:
        heads = cast(list[PrototypeHead], list(self.heads))
        half = (epoch.total + 1) // 2
        self.mined = epoch.index >= half
        # A run that is validated or stopped early ends before its half.
        if epoch.index == half or (self.mined and not (heads[0].clips >= 0).any()):
            everything = torch.arange(len(epoch.labels))
            ours, twins = (epoch.embed(net, everything).features for net in (self, self.twin))
            for head, first, second in zip(heads, ours.unbind(1), twins.unbind(1)):
                head.clips.copy_(mine(first, second, epoch.labels, *head.clips.shape))
        if self.mined:
            for stream, head in enumerate(heads):
                used = head.clips >= 0
                features = epoch.embed(self, head.clips[used].cpu()).features[:, stream]
                head.prototypes[used] = features.to(head.prototypes)
