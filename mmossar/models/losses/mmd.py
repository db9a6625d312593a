"""The maximum mean discrepancy (MMD), and CrossMax's loss between streams."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from mmossar.registry import LOSSES
from mmossar.structures import Outputs
from mmossar.utils.checks import check_choice, check_non_negative
from mmossar.utils.errors import InputError


def squared_distances(rows: Tensor) -> Tensor:
    """Pairwise squared Euclidean distances: [..., N, D] to [..., N, N]."""
    # Centred first, because the expansion below cancels badly far from the origin.
    rows = rows - rows.mean(-2, keepdim=True)
    norms = rows.square().sum(-1, keepdim=True)
    return (norms + norms.mT - 2 * rows @ rows.mT).clamp(min=0)


def gaussian_kernel(rows: Tensor, bandwidths: Sequence[float]) -> Tensor:
    """A sum of RBF kernels [..., N, N], with bandwidths in units of the mean squared distance."""
    distances, n = squared_distances(rows), rows.shape[-2]
    mean = distances.detach().sum((-2, -1), keepdim=True) / (n * (n - 1))
    scaled = distances / mean.clamp(min=1e-12)
    return torch.stack([(-scaled / bandwidth).exp() for bandwidth in bandwidths]).sum(0)


def mmd(kernel: Tensor) -> Tensor:
    """The biased squared MMD between the two halves of the rows of each kernel, summed."""
    n = kernel.shape[-1] // 2
    means = kernel.view(-1, 2, n, 2, n).mean((2, 4))
    return (means[:, 0, 0] + means[:, 1, 1] - 2 * means[:, 0, 1]).sum()


@LOSSES.register_module()
class CrossMMD(nn.Module):
    """The maximum mean discrepancy of each pair of streams, summed (Peng et al., AAAI 2024).

    The kernel is Σ_i exp(-|x - y|² / (b·2^(i + octave))) for i from 0 to 4, where b is the pair's
    mean squared distance. The defaults follow the authors' code. Their paper describes
    ``source='features', weight=0.05, octave=0``.
    """

    def __init__(self, weight: float = 0.1, source: str = 'logits', octave: int = -2) -> None:
        super().__init__()
        self.weight = check_non_negative("CrossMMD's weight", weight)
        self.source = check_choice("CrossMMD's source", source, ['logits', 'features'])
        self.bandwidths = [2 ** (i + octave) for i in range(5)]

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        streams = getattr(outputs, self.source).unbind(1)
        if len(streams) < 2:
            raise InputError('CrossMMD compares streams. List two or more in `method.streams`.')
        pairs = torch.stack([torch.cat(pair) for pair in combinations(streams, 2)])
        return self.weight * mmd(gaussian_kernel(pairs, self.bandwidths))
