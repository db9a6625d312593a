"""The backbone of features that were extracted beforehand."""

from torch import Tensor, nn

from mmossar.registry import BACKBONES


@BACKBONES.register_module()
class Stored(nn.Module):
    """Stored features as they are, with nothing to train."""

    takes = 'features'
    step_frames = 1

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.out_channels = channels

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn the first augmentation of [N, M, T, 1, D] into a map [N, D, T, 1]."""
        return clips[:, 0].permute(0, 3, 1, 2)
