"""Self-train on clustered target pseudo-labels, then fit class prototypes on the source."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.cosine import CosineHead
from mmossar.models.ranks import gather
from mmossar.models.recognizers import MultiStream
from mmossar.registry import HEADS, RECOGNIZERS
from mmossar.scorers.gaussian import class_means
from mmossar.scorers.search import largest_products
from mmossar.structures import Batch, Epoch, Outputs, send
from mmossar.utils.checks import check_non_negative, check_positive_int

ROUNDS = 20  # of k-means, and of label propagation
ONE_WAY = 0.1  # the weight of an edge between neighbours that are not mutual
MIN_CLUSTERS, CLUSTERS_PER_CLASS = 64, 6


def cluster(unit: Tensor, clusters: int) -> Tensor:
    """Spherical k-means on unit rows [N, D], from random centres. Return the clusters [N]."""
    centres = unit[torch.randperm(len(unit))[:clusters]]
    for _ in range(ROUNDS):
        nearest = (unit @ centres.T).argmax(1)
        centres = F.normalize(class_means(unit, nearest, len(centres)))
    return nearest


def propagate(labels: Tensor, unit: Tensor, neighbours: int, reach: float) -> Tensor:
    """Label propagation of ``labels`` [N, G] over the k-nearest-neighbour graph of unit rows.

    The result solves Y = (1 - reach)·labels + reach·W·Y, where W is the row-normalised graph.
    """
    size = len(unit)
    if size == 1:
        return labels
    chosen = largest_products(unit, unit, neighbours + 1)[1][:, 1:]
    own = torch.arange(size)[:, None].expand_as(chosen)
    both_ways = torch.cat([own * size + chosen, chosen * size + own])
    edges, directions = both_ways.unique(return_counts=True)
    rows, columns = edges // size, edges % size
    weights = torch.where(directions > 1, 1, ONE_WAY)
    weights = (weights / rows.bincount(weights)[rows])[:, None]
    propagated = labels
    for _ in range(ROUNDS):
        propagated = ((1 - reach) * labels).index_add_(
            0, rows, reach * weights * propagated[columns]
        )
    return propagated


@RECOGNIZERS.register_module()
class Neighbourhoods(MultiStream):
    """Self-training on the target, with soft cluster pseudo-labels and the frame order task.

    The first stage trains a teacher (``guide``) on the source, as ``TimeOrder`` does. Its features
    over-cluster the target, and label propagation softens the clusters into pseudo-labels. The
    second stage trains a student on them. No known class is forced on a target clip, so an unknown
    action keeps features of its own. The source's clips then only give the class prototypes.

    Args:
        groups: The number of clusters. By default six for each known class, and at least 64.
        neighbours, reach: The settings of ``propagate``.
        guide_is_loaded: Skip the first stage, because ``load_from`` brings a trained teacher.
        guide: The teacher's recognizer, whose pretext task the student learns too.
    """

    adapts = has_idle_parameters = True
    head_type = CosineHead
    takes_losses = False

    def __init__(
        self,
        *,
        groups: int | None = None,
        neighbours: int = 5,
        reach: float = 0.7,
        unchanged: float = 0.5,
        guide_is_loaded: bool = False,
        guide: str = 'TimeOrder',
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if groups is None:
            groups = max(MIN_CLUSTERS, CLUSTERS_PER_CLASS * settings['classes'])
        self.groups = check_positive_int('method.groups', groups)
        self.neighbours = check_positive_int('method.neighbours', neighbours)
        self.reach = check_non_negative('method.reach', reach, below=1)
        self.stages = 1 if guide_is_loaded else 2
        self.guide = RECOGNIZERS.find(guide)(unchanged=unchanged, **settings)
        sizes = dict(width=self.backbones[0].out_channels, classes=groups * self.guide.pretexts)
        self.sorters: Any = nn.ModuleList(
            HEADS.build(settings['head'], **sizes) for _ in self.heads
        )
        self.seed = settings['seed']
        self.soft_labels: Tensor | None = None  # [clips in the target's store, clusters]

    @torch.no_grad()
    def start_epoch(self, epoch: Epoch) -> None:
        if epoch.stage + 1 < self.stages:
            return
        if self.soft_labels is None:  # The teacher is frozen, so a resumed run finds the same.
            self.soft_labels = self.pseudo_label(epoch.embed_target(self.guide), epoch.target_ids)
        if epoch.index == epoch.total:
            features = epoch.embed(self, torch.arange(len(epoch.labels))).features
            for head, own in zip(self.heads, features.unbind(1)):
                head.vectors.copy_(class_means(F.normalize(own), epoch.labels, len(head.vectors)))

    def pseudo_label(self, target: Outputs, ids: Tensor) -> Tensor:
        unit = F.normalize(target.features.flatten(1)).cpu()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)  # All ranks must agree.
            own = F.one_hot(cluster(unit, self.groups), self.groups).float()
        soft = torch.zeros(int(ids.max()) + 1, self.groups)
        return soft.index_copy_(0, ids, propagate(own, unit, self.neighbours, self.reach))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.soft_labels is None:
            return self.guide(batch, 'loss')
        assert batch.target is not None
        target = self.guide.reordered(
            replace(batch.target, labels=torch.zeros_like(batch.target.labels))
        )
        order = F.one_hot(target.labels // self.guide.classes, self.guide.pretexts)
        soft = send(self.soft_labels[target.ids], order.device)
        gathered = partial(gather, total=target.total)
        labels = gathered((order[..., None] * soft[:, None]).flatten(1))
        features = gathered(self.outputs(target).features)
        with torch.autocast(labels.device.type, enabled=False):
            parts = zip(self.sorters, features.unbind(1))
            losses = [head.loss(head(own), own, labels) for head, own in parts]
        return dict(loss_groups=torch.stack(losses).sum())
