"""Train on, and describe, the variants of a clip that real recordings bring."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.models.heads.cosine import CosineHead
from mmossar.models.recognizers.time_order import TimeOrder, orders
from mmossar.registry import RECOGNIZERS
from mmossar.skeleton import Layout
from mmossar.skeleton.body import is_body
from mmossar.structures import Batch, Epoch, Outputs
from mmossar.transforms.lifting import Lifter
from mmossar.transforms.variants import PAUSES, slow_camera, twice

REPEATED, SLOW = 0.16, 0.2  # of the training clips
STEPS = 1.9, 4.6  # the least and the most frames between a slow camera's
YAWS = -0.8, -0.4, 0.4, 0.8  # radians
MAX_YAW, DEPTH_ERROR = 0.85, 0.13  # in training; radians, and body radii
IMPRINTED = 4  # clips of each class


@RECOGNIZERS.register_module()
class Variants(TimeOrder):
    """``TimeOrder`` with one more pretext class, the action done twice, and with other cameras.

    Training slows the camera of some clips, and moves that of a 2-D body. For a scorer's fit it
    gives the features of each clip's ``variants``, [N, S, variants, D]: done twice and,
    for a body in 2-D, from four other angles. The extra ``pace`` is for ``Speeds``.
    """

    provides = ('variants',)
    pretexts = len(orders(1)) + 1
    head_type = CosineHead

    def __init__(self, *, layout: Any, channels: int, **settings: Any) -> None:
        super().__init__(layout=layout, channels=channels, **settings)
        layout = Layout.of(layout)
        self.lifter = Lifter(layout) if channels == 2 and is_body(layout) else None

    @torch.no_grad()
    def start_epoch(self, epoch: Epoch) -> None:
        """Imprint each label's mean feature on the head (Qi et al., 2018), to learn faster."""
        if epoch.index or not epoch.total:
            return
        own = ((epoch.labels == k).nonzero()[:, 0] for k in range(self.classes))
        rows = torch.cat([each[:: len(each) // IMPRINTED + 1] for each in own])
        features = F.normalize(
            epoch.embed(self, rows.cpu(), ['pretexts']).extras['pretexts'], dim=3
        )
        members = F.one_hot(epoch.labels[rows], self.classes).to(features)
        means = F.normalize(torch.einsum('nk,nspd->spkd', members, features).flatten(1, 2), dim=2)
        for head, vectors in zip(self.heads, means):
            head.vectors.copy_(F.normalize(vectors - vectors.mean(0)))

    def reordered(self, batch: Batch) -> Batch:
        # A batch is shuffled, so its first, last and odd rows are a random choice.
        repeated, rest = round(REPEATED * len(batch)), len(batch) - round(SLOW * len(batch))
        pause, step, phase, yaw = torch.rand(4, len(batch), device=batch.poses.device)
        if self.lifter and len(batch) > 1:
            lifter, poses = self.lifter, batch.poses.clone()
            depths = lifter(poses[1::2], DEPTH_ERROR)
            poses[1::2] = lifter.turned(poses[1::2], depths, MAX_YAW * (2 * yaw[1::2] - 1))
            batch = replace(batch, poses=poses)
        mixed, step = super().reordered(batch), STEPS[0] + (STEPS[1] - STEPS[0]) * step
        parts = [mixed.poses[repeated:rest]]
        if repeated:
            parts.insert(0, twice(batch.poses[:repeated], 0.8 * pause[:repeated]))
        if rest < len(batch):
            parts.append(slow_camera(mixed.poses[rest:], step[rest:], phase[rest:]))
        again = batch.labels[:repeated] + self.classes * (self.pretexts - 1)
        labels = torch.cat([again, mixed.labels[repeated:]])
        return replace(batch, poses=torch.cat(parts), labels=labels)

    def outputs(self, batch: Batch, wanted: Collection[str] = ()) -> Outputs:
        own = dict(variants=self._variants, pretexts=self._pretexts)
        outputs = super().outputs(batch, set(wanted) - set(own))
        for name in set(wanted) & set(own):
            outputs.extras[name] = self._features(batch, own[name](batch))
        if batch.speeds is not None and batch.rates is not None:
            pace = torch.stack([batch.speeds, batch.rates.to(batch.speeds)], 1)
            outputs.extras['pace'] = pace[:, None]
        return outputs

    def _features(self, batch: Batch, changed: Iterable[Tensor]) -> Tensor:
        each = [self.outputs(replace(batch, poses=poses)).features for poses in changed]
        return torch.stack(each, 2)

    def _pretexts(self, batch: Batch) -> Iterator[Tensor]:
        yield from (batch.poses[:, :, order] for order in orders(batch.poses.shape[2]))
        yield twice(batch.poses, batch.poses.new_full((len(batch),), 0.3))

    def _variants(self, batch: Batch) -> Iterator[Tensor]:
        poses = batch.poses
        # Spread evenly by each clip's index, so that no batch or random state changes them.
        spread = (batch.ids.to(poses) * 0.618034) % 1
        yield from (twice(poses, pause + 0.2 * (spread - 0.5)) for pause in PAUSES)
        if lifter := self.lifter:
            depths = lifter(poses)
            yield from (lifter.turned(poses, depths, poses.new_tensor([yaw])) for yaw in YAWS)
