"""Pretraining of the motion encoder on generated actions."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.datasets.generated.camera import is_flat
from mmossar.models.backbones.motion import Depth, Motion
from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch, send
from mmossar.transforms.canonical import middles, radius, seen
from mmossar.utils.checks import check_positive
from mmossar.utils.errors import InputError


@RECOGNIZERS.register_module()
class MotionPretraining(MultiStream):
    """Match two performances of each generated class (NT-Xent), and lift 2-D poses to 3-D.

    The lifting is an auxiliary task, and later lets ``fit`` turn the camera about a 2-D clip.
    """

    has_idle_parameters = True  # The head is not trained.
    takes_losses = False

    def __init__(self, *, temperature: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        encoder = self.backbones[0]
        if not isinstance(encoder, Motion):
            raise InputError('MotionPretraining needs `backbone.type` to be Motion.')
        self.temperature = check_positive("MotionPretraining's temperature", temperature)
        features = encoder.out_channels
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
        early, last = self.backbones[0].encode(torch.cat([pictures, poses[flat:]])[:, None])

        unit, rows = F.normalize(self.project(last.mean(1)).float()), torch.arange(len(poses))
        logits = (unit @ unit.T / self.temperature).fill_diagonal_(-torch.inf)
        there = seen(poses[:flat])
        depths = (poses[:flat] - middles(poses[:flat], there)) / radius(pictures)
        errors = (self.depth(early[:flat]) - depths[..., 2]).abs() * there[..., 0]
        return dict(
            loss_match=F.cross_entropy(logits, send(rows ^ 1, device)), loss_depth=4 * errors.mean()
        )
