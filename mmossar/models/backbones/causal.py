"""A causal temporal convolutional network, the backbone of the segmenter."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.registry import BACKBONES
from mmossar.utils.checks import check_non_negative

TAPS = 3


@BACKBONES.register_module()
class CausalTCN(nn.Module):
    """Residual dilated convolutions, which give each frame features from it and earlier ones.

    Args:
        dropout: The fraction of the inputs that training hides for a whole clip.
    """

    takes = 'features'
    step_frames = 1
    capturable = True

    def __init__(
        self,
        channels: int,
        width: int = 64,
        dilations: Sequence[int] = (1, 2, 4, 8, 16),
        dropout: float = 0.15,
    ) -> None:
        super().__init__()
        self.dilations, self.out_channels = list(dilations), width
        self.dropout = check_non_negative("CausalTCN's dropout", dropout, below=1)
        self.first = nn.Linear(channels, width)
        # On a CPU, a product with the stacked taps is faster than a dilated convolution.
        self.layers = nn.ModuleList(nn.Linear(TAPS * width, width, bias=False) for _ in dilations)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in dilations)

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn the first slot of [N, M, T, 1, D] into a map [N, width, T, 1]."""
        x = clips[:, 0, :, 0]
        x = self.first(x * F.dropout(torch.ones_like(x[:, :1]), self.dropout, self.training)).relu()
        for layer, norm, gap in zip(self.layers, self.norms, self.dilations):
            past = F.pad(x, (0, 0, (TAPS - 1) * gap, 0))
            taps = torch.cat([past.narrow(1, tap * gap, x.shape[1]) for tap in range(TAPS)], 2)
            x = x + norm(layer(taps).flatten(0, 1)).view_as(x).relu()
        return x.mT[..., None]
