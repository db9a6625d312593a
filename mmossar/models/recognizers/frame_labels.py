"""Training with a label for each frame. A clip's second slot holds the labels."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import BACKBONES, RECOGNIZERS
from mmossar.structures import UNKNOWN, Batch


@RECOGNIZERS.register_module()
class FrameLabels(MultiStream):
    """The head labels each frame of the backbone's map."""

    takes_losses = False

    def frame_logits(self, features: Tensor) -> list[Tensor]:
        """Each stage's logits [N, T, K] for features [N, M, T, 1, D]. The last is the answer."""
        return [self.heads[0](self.backbones[0](features)[..., 0].mT)]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        labels = batch.poses[:, 1, :, 0, 0].flatten().long()
        each = [self.stage_loss(logits, labels) for logits in self.frame_logits(batch.poses)]
        return dict(loss_frames=sum(each[1:], each[0]))

    def stage_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.flatten(0, 1), labels, ignore_index=UNKNOWN)


@RECOGNIZERS.register_module()
class MultiStage(FrameLabels):
    """MS-TCN (Abu Farha and Gall, CVPR 2019): each stage refines the probabilities of the last.

    The loss adds ``smoothing`` times the squared change of the log probabilities, truncated at 4.
    """

    def __init__(self, *, stages: int = 4, smoothing: float = 0.15, **settings: Any) -> None:
        super().__init__(**settings)
        self.smoothing, classes = smoothing, settings['classes']
        self.refiners = nn.ModuleList(
            BACKBONES.build(settings['backbone'], channels=classes) for _ in range(stages - 1)
        )
        width = self.backbones[0].out_channels
        self.labellers = nn.ModuleList(nn.Linear(width, classes) for _ in self.refiners)

    def frame_logits(self, features: Tensor) -> list[Tensor]:
        stages = super().frame_logits(features)
        for refiner, labeller in zip(self.refiners, self.labellers):
            stages.append(labeller(refiner(stages[-1].softmax(2)[:, None, :, None])[..., 0].mT))
        return stages

    def stage_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        log = logits.log_softmax(2)
        change = (log[:, 1:] - log[:, :-1].detach()).square().clamp(max=16)
        return super().stage_loss(logits, labels) + self.smoothing * change.mean()
