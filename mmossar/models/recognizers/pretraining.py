"""Pretraining of the motion encoder on generated actions."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.datasets.generated.camera import is_flat
from mmossar.models.backbones.motion import Motion
from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.skeleton.body import BODY
from mmossar.structures import Batch, send
from mmossar.transforms.canonical import middles, radius, seen
from mmossar.utils.checks import check_positive
from mmossar.utils.errors import InputError


class Depth(nn.Sequential):
    """From early features [N, T / 2, D] to each joint's depth in body radii, [N, T, 13]."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(2 * width, 192), nn.ReLU(), nn.Linear(192, 2 * len(BODY.joints)))

    def forward(self, early: Tensor) -> Tensor:
        context = early.mean(1, keepdim=True).expand_as(early)
        depths = super().forward(torch.cat([early, context], 2))
        return depths.view(len(early), -1, len(BODY.joints))


@RECOGNIZERS.register_module()
class MotionPretraining(MultiStream):
    """Match two performances of each generated class (NT-Xent), and lift 2-D poses to 3-D.

    The lifting is an auxiliary task.
    """

    has_idle_parameters = True  # The head is not trained.
    takes_losses = False

    def __init__(self, *, temperature: float = 0.07, **settings: Any) -> None:
        super().__init__(**settings)
        encoder = self.backbones[0]
        if not isinstance(encoder, Motion):
            raise InputError('MotionPretraining needs `backbone.type` to be Motion.')
        self.temperature = check_positive("MotionPretraining's temperature", temperature)
        features = encoder.last.norm.num_features
        self.project = nn.Sequential(nn.Linear(features, 384), nn.ReLU(), nn.Linear(384, 128))
        self.depth = Depth(encoder.norm.num_features)

    def maps(self, batch: Batch) -> list[Tensor]:
        return super().maps(replace(batch, poses=batch.poses[:, :1]))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if batch.poses.shape[1] != 2:
            raise InputError('MotionPretraining needs `data.type` to be GeneratedMotions.')
        poses, device = batch.poses.flatten(0, 1), batch.poses.device
        flat = 2 * int(is_flat(len(batch)).sum())  # The first so many are seen in 2-D.
        pictures = F.pad(poses[:flat, ..., :2], (0, 1))
        encoder, both = self.backbones[0], torch.cat([pictures, poses[flat:]])
        early = encoder.early(*encoder.describe(both[:, None]))
        last = encoder.late(early)

        unit, rows = F.normalize(self.project(last.mean(1)).float()), torch.arange(len(poses))
        logits = (unit @ unit.T / self.temperature).fill_diagonal_(-torch.inf)
        there = seen(poses[:flat])
        depths = (poses[:flat] - middles(poses[:flat], there)) / radius(pictures)
        errors = (self.depth(early[:flat]) - depths[..., 2]).abs() * there[..., 0]
        return dict(
            loss_match=F.cross_entropy(logits, send(rows ^ 1, device)), loss_depth=4 * errors.mean()
        )
