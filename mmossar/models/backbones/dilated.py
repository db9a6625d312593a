"""One stage of MS-TCN (Abu Farha and Gall, CVPR 2019)."""

import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.registry import BACKBONES
from mmossar.utils.checks import check_non_negative


@BACKBONES.register_module()
class DilatedTCN(nn.Module):
    """Residual convolutions over past and future frames, whose dilation doubles with each layer."""

    takes = 'features'
    step_frames = 1
    capturable = True

    def __init__(
        self, channels: int, width: int = 64, layers: int = 10, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.first, self.out_channels = nn.Conv1d(channels, width, 1), width
        self.dropout = check_non_negative("DilatedTCN's dropout", dropout, below=1)
        self.dilated = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=2**n, dilation=2**n) for n in range(layers)
        )
        self.mixing = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn the first slot of [N, M, T, 1, D] into a map [N, width, T, 1]."""
        x = self.first(clips[:, 0, :, 0].mT)
        for dilated, mixing in zip(self.dilated, self.mixing):
            x = x + F.dropout1d(mixing(dilated(x).relu()), self.dropout, self.training)
        return x[..., None]
