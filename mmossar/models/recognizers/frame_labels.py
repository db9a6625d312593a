"""Training with a label for each frame."""

import torch.nn.functional as F
from torch import Tensor

from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.structures import UNKNOWN, Batch


@RECOGNIZERS.register_module()
class FrameLabels(MultiStream):
    """The head labels each frame of the map. A clip's second slot holds the frames' labels."""

    takes_losses = False

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.heads[0](self.maps(batch)[0][..., 0].mT).flatten(0, 1)
        labels = batch.poses[:, 1, :, 0, 0].flatten().long()
        return dict(loss_frames=F.cross_entropy(logits, labels, ignore_index=UNKNOWN))
