"""CrossMax's loss between streams."""

from itertools import combinations

import torch
from torch import Tensor, nn

from mmossar.registry import LOSSES
from mmossar.structures import Outputs
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError


def squared_distances(rows: Tensor) -> Tensor:
    """Between all pairs of rows: [..., N, D] to [..., N, N]."""
    # Centred first, because the expansion below cancels badly far from the origin.
    rows = rows - rows.mean(-2, keepdim=True)
    norms = rows.square().sum(-1, keepdim=True)
    return (norms + norms.mT - 2 * rows @ rows.mT).clamp(min=0)


@LOSSES.register_module()
class CrossMMD(nn.Module):
    """The maximum mean discrepancy of each pair of streams, summed (Peng et al., AAAI 2024).

    The kernel is Σ_i exp(-|x - y|² / (b·2^(i + octave))) for i from 0 to 4, where b is the pair's
    mean squared distance. The defaults follow the authors' code. Their paper describes
    ``source='features', weight=0.05, octave=0``.
    """

    def __init__(self, weight: float = 0.1, source: str = 'logits', octave: int = -2) -> None:
        super().__init__()
        if source not in ('logits', 'features'):
            raise InputError(f"CrossMMD has source={source!r}. Choose 'logits' or 'features'.")
        self.weight = check_non_negative("CrossMMD's weight", weight)
        self.source = source
        self.octave = octave

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        streams = getattr(outputs, self.source).unbind(1)
        if len(streams) < 2:
            raise InputError('CrossMMD compares streams. List two or more in `method.streams`.')
        clips = len(labels)
        distances = squared_distances(torch.stack([torch.cat(p) for p in combinations(streams, 2)]))
        width = distances.detach().sum((1, 2), keepdim=True) / (2 * clips * (2 * clips - 1))
        scaled = distances / width.clamp(min=1e-12)
        kernel = torch.stack([(-scaled / 2 ** (i + self.octave)).exp() for i in range(5)]).sum(0)
        means = kernel.view(-1, 2, clips, 2, clips).mean((2, 4))
        return self.weight * (means[:, 0, 0] + means[:, 1, 1] - 2 * means[:, 0, 1]).sum()
