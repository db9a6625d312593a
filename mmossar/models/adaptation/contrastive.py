"""COLOSEO's contrastive and temporal-order losses."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.utils.checks import check_int_range


def contrast(
    z: Tensor, ids: Tensor, keep: Tensor | None = None, temperature: float = 0.1
) -> Tensor:
    """The contrastive loss of rows [N, D]: the mean of -ln(Σ_positives e^s / Σ_others e^s).

    Positives have the same id, and s is the cosine over the temperature. Only the rows to ``keep``
    take part, and an anchor with no positive or no negative has no loss.
    """
    others = ~torch.eye(len(z), dtype=torch.bool, device=z.device)
    if keep is not None:
        others = others & keep & keep[:, None]
    positives = others & (ids == ids[:, None])
    unit = F.normalize(z)
    s, never = unit @ unit.T / temperature, torch.finfo(z.dtype).min
    losses = s.where(others, never).logsumexp(1) - s.where(positives, never).logsumexp(1)
    counted = positives.any(1) & (others & ~positives).any(1)
    return losses.where(counted, 0).sum() / counted.sum().clamp(min=1)


def any_orders(segments: Tensor) -> Tensor:
    """A random permutation [N, c] of the segments of each clip of [N, c, D]."""
    return torch.rand(segments.shape[:2], device=segments.device).argsort(1)


def wrong_orders(segments: Tensor) -> Tensor:
    """The same, but never the identity."""
    orders = any_orders(segments)
    return orders.where((orders.diff() < 0).any(1, keepdim=True), orders.flip(1))


def reorder(segments: Tensor, orders: Tensor) -> Tensor:
    return segments.take_along_dim(orders[..., None], 1)


class OrderPrediction(nn.Module):
    """Clip order prediction, from the pairs of segments (Xu et al., CVPR 2019)."""

    pairs: Tensor
    ranks: Tensor  # What each pair adds to an order's lexicographic rank, if it is inverted.

    def __init__(self, spans: int, inputs: int, width: int = 512) -> None:
        super().__init__()
        pairs = torch.combinations(torch.arange(check_int_range('data.spans', spans, 2, 6)))
        ranks = [math.factorial(spans - 1 - first) for first, _ in pairs.tolist()]
        self.register_buffer('pairs', pairs, persistent=False)
        self.register_buffer('ranks', torch.tensor(ranks), persistent=False)
        self.pair = nn.Linear(2 * inputs, width)
        self.out = nn.Linear(width * len(pairs), math.factorial(spans))

    def forward(self, segments: Tensor, orders: Tensor) -> Tensor:
        pairs = reorder(segments, orders)[:, self.pairs].flatten(2)
        inverted = orders[:, self.pairs].diff()[..., 0] < 0
        logits = self.out(self.pair(pairs).relu().flatten(1))
        return F.cross_entropy(logits, (inverted * self.ranks).sum(1))
