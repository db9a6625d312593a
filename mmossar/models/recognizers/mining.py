"""PMAL's prototype mining (Lu et al., AAAI 2022), rebuilt from the paper."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from mmossar.models.heads.prototype import Prototypes
from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.scorers.gaussian import whitener
from mmossar.structures import Batch, Epoch, Outputs
from mmossar.utils.errors import InputError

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
    provides = ('prototype_distances',)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if len(self.sets) != len(self.streams):
            raise InputError(
                'PrototypeMining needs one set of prototypes. Either set `method.head.type` to '
                'PrototypeHead, or put PMAL in `method.losses`.'
            )
        self.twin = MultiStream(**{**settings, 'head': dict(type='LinearHead'), 'losses': {}})
        self.mined = False

    @property
    def sets(self) -> list[Prototypes]:
        """Each stream's prototypes, which its head or a loss holds."""
        holders = *self.heads, *self.losses.modules()
        return [each for each in holders if isinstance(each, Prototypes)]

    def outputs(self, batch: Batch, wanted: Collection[str] = ()) -> Outputs:
        outputs = super().outputs(batch, set(wanted) - set(self.provides))
        if 'prototype_distances' in wanted:
            with torch.autocast(batch.poses.device.type, enabled=False):
                streams = zip(self.sets, outputs.features.unbind(1))
                distances = [own.prototype_distances(features) for own, features in streams]
            outputs.extras['prototype_distances'] = torch.stack(distances, 1)
        return outputs

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        losses = super().loss(batch)
        if not self.mined:
            losses['loss_twin'] = self.twin.loss(batch)['loss_head']
        return losses

    def start_epoch(self, epoch: Epoch) -> None:
        half = (epoch.total + 1) // 2
        self.mined = epoch.index >= half
        # A run that is validated or stopped early ends before its half.
        if epoch.index == half or (self.mined and not (self.sets[0].clips >= 0).any()):
            everything = torch.arange(len(epoch.labels))
            ours, twins = (epoch.embed(net, everything).features for net in (self, self.twin))
            for own, first, second in zip(self.sets, ours.unbind(1), twins.unbind(1)):
                own.clips.copy_(mine(first, second, epoch.labels, *own.clips.shape))
        if self.mined:
            for stream, own in enumerate(self.sets):
                used = own.clips >= 0
                features = epoch.embed(self, own.clips[used].cpu()).features[:, stream]
                own.prototypes[used] = features.to(own.prototypes)
