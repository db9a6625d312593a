"""Learn the target's own motions, and only then place the known classes among them."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.heads.cosine import CosineHead
from mmossar.models.ranks import gather
from mmossar.models.recognizers import MultiStream
from mmossar.models.recognizers.time_order import TimeOrder, orders
from mmossar.registry import HEADS, RECOGNIZERS
from mmossar.scorers.gaussian import class_means
from mmossar.scorers.search import largest_products
from mmossar.structures import Batch, Epoch, Outputs, send
from mmossar.utils.checks import check_non_negative, check_positive_int
from mmossar.utils.errors import InputError

ROUNDS = 20  # of k-means, and of spreading
ONE_WAY = 0.1  # the weight of a link that only one of its clips chose
LEAST_GROUPS, GROUPS_PER_CLASS = 64, 6


def cluster(unit: Tensor, groups: int) -> Tensor:
    """Spherical k-means on unit rows [N, D], from centres drawn at random. Return groups [N]."""
    centres = unit[torch.randperm(len(unit))[:groups]]
    for _ in range(ROUNDS):
        nearest = (unit @ centres.T).argmax(1)
        centres = F.normalize(class_means(unit, nearest, len(centres)))
    return nearest


def spread(labels: Tensor, unit: Tensor, neighbours: int, reach: float) -> Tensor:
    """Blend each row of ``labels`` [N, G] with those of its neighbours, of theirs, and so on.

    The result solves Y = (1 - reach)·labels + reach·W·Y, where W averages over a row's links.
    """
    size = len(unit)
    if size == 1:
        return labels
    chosen = largest_products(unit, unit, neighbours + 1)[1][:, 1:]
    own = torch.arange(size)[:, None].expand_as(chosen)
    both_ways = torch.cat([own * size + chosen, chosen * size + own])
    links, choosers = both_ways.unique(return_counts=True)
    rows, columns = links // size, links % size
    weights = torch.where(choosers > 1, 1, ONE_WAY)
    weights = (weights / rows.bincount(weights)[rows])[:, None]
    blend = labels
    for _ in range(ROUNDS):
        blend = ((1 - reach) * labels).index_add_(0, rows, reach * weights * blend[columns])
    return blend


@RECOGNIZERS.register_module()
class Neighbourhoods(MultiStream):
    """Train on the target alone: to tell each clip's neighbourhood, and its order in time.

    The first stage trains a guide on the source, as ``TimeOrder`` does. Its features cut the target
    into many small groups, and each clip's label is a blend of the groups around it. The second
    stage trains a new network on these labels. No known class is forced on a target clip, so an
    unknown action keeps features of its own. The source's clips then only place the classes.

    Args:
        groups: By default six for each known class, or 64 if that is more.
        neighbours, reach: How labels blend: see ``spread``.
        guide_is_loaded: Skip the first stage, because ``load_from`` brings a trained guide.
    """

    adapts = has_idle_parameters = True

    def __init__(
        self,
        *,
        groups: int | None = None,
        neighbours: int = 5,
        reach: float = 0.7,
        unchanged: float = 0.5,
        guide_is_loaded: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if not isinstance(self.heads[0], CosineHead) or self.losses:
            raise InputError(
                'Neighbourhoods needs `method.head.type` to be CosineHead, and no `method.losses`.'
            )
        if groups is None:
            groups = max(LEAST_GROUPS, GROUPS_PER_CLASS * settings['classes'])
        self.groups = check_positive_int('method.groups', groups)
        self.neighbours = check_positive_int('method.neighbours', neighbours)
        self.reach = check_non_negative('method.reach', reach, below=1)
        self.stages = 1 if guide_is_loaded else 2
        self.guide = TimeOrder(unchanged=unchanged, **settings)
        sizes = dict(width=self.backbones[0].out_channels, classes=groups * len(orders(1)))
        self.sorters: Any = nn.ModuleList(
            HEADS.build(settings['head'], **sizes) for _ in self.heads
        )
        self.seed = settings['seed']
        self.blends: Tensor | None = None  # [clips in the target's store, groups]

    @torch.no_grad()
    def start_epoch(self, epoch: Epoch) -> None:
        if epoch.stage + 1 < self.stages:
            return
        if self.blends is None:  # The guide no longer changes, so a resumed run finds the same.
            self.blends = self.label(epoch.embed_target(self.guide), epoch.target_ids)
        if epoch.index == epoch.total:
            features = epoch.embed(self, torch.arange(len(epoch.labels))).features
            for head, own in zip(self.heads, features.unbind(1)):
                head.vectors.copy_(class_means(F.normalize(own), epoch.labels, len(head.vectors)))

    def label(self, target: Outputs, ids: Tensor) -> Tensor:
        unit = F.normalize(target.features.flatten(1)).cpu()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)  # All ranks must agree.
            own = F.one_hot(cluster(unit, self.groups), self.groups).float()
        blends = torch.zeros(int(ids.max()) + 1, self.groups)
        return blends.index_copy_(0, ids, spread(own, unit, self.neighbours, self.reach))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.blends is None:
            return self.guide(batch, 'loss')
        assert batch.target is not None
        target = self.guide.reordered(
            replace(batch.target, labels=torch.zeros_like(batch.target.labels))
        )
        order = F.one_hot(target.labels // self.guide.classes, len(orders(1)))
        blends = send(self.blends[target.ids], order.device)
        whole = partial(gather, total=target.total)
        labels = whole((order[..., None] * blends[:, None]).flatten(1))
        features = whole(self.outputs(target).features)
        with torch.autocast(labels.device.type, enabled=False):
            parts = zip(self.sorters, features.unbind(1))
            losses = [sorter.loss(sorter(own), own, labels) for sorter, own in parts]
        return dict(loss_groups=torch.stack(losses).sum())
