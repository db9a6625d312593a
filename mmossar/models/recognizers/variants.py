"""Train on, and describe, the variants of a clip that real recordings bring."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmossar.models.backbones.motion import Lifter
from mmossar.models.recognizers.time_order import TimeOrder, orders
from mmossar.registry import RECOGNIZERS
from mmossar.skeleton import Layout
from mmossar.skeleton.body import is_body
from mmossar.structures import Batch, Outputs
from mmossar.transforms.variants import slow_camera, twice

REPEATED, SLOW = 0.16, 0.2  # of the training clips
STEPS = 1.9, 4.6  # the least and the most frames between a slow camera's
YAWS = -0.8, -0.4, 0.4, 0.8  # radians


@RECOGNIZERS.register_module()
class Variants(TimeOrder):
    """``TimeOrder`` with one more pretext class, the action done twice, and with a slow camera.

    For a scorer's fit it gives the features of each clip's ``variants``, [N, S, variants, D]: done
    twice, at a low frame rate and, for a body in 2-D, from four other angles.
    """

    provides = ('variants',)
    pretexts = len(orders(1)) + 1

    def __init__(self, *, layout: Any, channels: int, **settings: Any) -> None:
        super().__init__(layout=layout, channels=channels, **settings)
        self.layout, self.channels = Layout.of(layout), channels

    def reordered(self, batch: Batch) -> Batch:
        # A batch is shuffled, so its first and last rows are a random choice.
        repeated, slow = round(REPEATED * len(batch)), round(SLOW * len(batch))
        pause, step, phase = torch.rand(3, len(batch), device=batch.poses.device)
        mixed, rest = super().reordered(batch), len(batch) - slow
        step = STEPS[0] + (STEPS[1] - STEPS[0]) * step
        poses = [mixed.poses[repeated:rest]]
        if repeated:
            poses.insert(0, twice(batch.poses[:repeated], 0.8 * pause[:repeated]))
        if slow:
            poses.append(slow_camera(mixed.poses[rest:], step[rest:], phase[rest:]))
        again = batch.labels[:repeated] + self.classes * (self.pretexts - 1)
        labels = torch.cat([again, mixed.labels[repeated:]])
        return replace(batch, poses=torch.cat(poses), labels=labels)

    def outputs(self, batch: Batch, wanted: Collection[str] = ()) -> Outputs:
        outputs = super().outputs(batch, set(wanted) - {'variants'})
        if 'variants' in wanted:
            each = [self.outputs(replace(batch, poses=x)).features for x in self._variants(batch)]
            outputs.extras['variants'] = torch.stack(each, 2)
        return outputs

    def _variants(self, batch: Batch) -> Iterator[Tensor]:
        poses = batch.poses
        # Spread evenly by each clip's index, so that no batch or random state changes them.
        spread = (batch.ids.to(poses) * 0.618034) % 1
        yield twice(poses, 0.6 * spread)
        yield slow_camera(poses, 2.2 + 2.2 * spread, (7 * spread) % 1)
        if self.channels == 2 and is_body(self.layout):
            lifter = _lifter(self.layout, self.layout.axes).to(poses.device)
            yield from lifter.turned(poses, YAWS)


@functools.lru_cache(maxsize=4)
def _lifter(layout: Layout, axes: str | None) -> Lifter:
    """Layouts that differ in their ``axes`` alone are equal, so those are part of the key."""
    with torch.random.fork_rng([]):
        return Lifter(layout)
