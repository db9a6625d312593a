"""Self-supervised label augmentation with the temporal order of a clip."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch, send
from mmossar.utils.checks import check_fraction


def orders(frames: int) -> Tensor:
    """The frame orders of the pretext task, [6, T]. The first is the identity.

    Example:
        >>> orders(4).tolist()
        [[0, 1, 2, 3], [3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 3, 2], [0, 1, 1, 0], [3, 2, 2, 3]]
    """
    forth = torch.arange(frames)
    back = forth.flip(0)
    rolled = [order.roll(frames // 2) for order in (forth, back)]
    return torch.stack([forth, back, *rolled, forth.minimum(back), forth.maximum(back)])


@RECOGNIZERS.register_module()
class TimeOrder(MultiStream):
    """Label augmentation: train on joint (class, frame order) labels, test on the K true classes.

    The features must then describe a motion, and not only what sets it apart from the known ones.
    The fraction ``unchanged`` of the training clips keep their order.
    """

    pretexts = len(orders(1))

    def __init__(self, *, classes: int, unchanged: float = 0.5, **settings: Any) -> None:
        super().__init__(classes=classes * self.pretexts, **settings)
        self.classes, self.unchanged = classes, check_fraction("TimeOrder's unchanged", unchanged)

    def forward(self, batch: Batch, mode: str = 'predict', wanted: Collection[str] = ()) -> Any:  # type: ignore[override]
        if mode == 'loss':
            return self.loss(self.reordered(batch))
        outputs, true = self.outputs(batch, wanted), slice(self.classes)
        linear = outputs.linear and (outputs.linear[0][:, true], outputs.linear[1][:, true])
        return replace(outputs, logits=outputs.logits[..., true], linear=linear)

    def reordered(self, batch: Batch) -> Batch:
        clips, table, device = len(batch), orders(batch.poses.shape[2]), batch.poses.device
        chosen = torch.randint(1, len(table), (clips,)) * (torch.rand(clips) >= self.unchanged)
        rows = torch.arange(clips, device=device)[:, None]
        poses = batch.poses.transpose(1, 2)[rows, send(table[chosen], device)]
        labels = batch.labels + self.classes * send(chosen, device)
        return replace(batch, poses=poses.transpose(1, 2), labels=labels)
