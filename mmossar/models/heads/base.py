"""The base class of classification heads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Head(nn.Module):
    """Built from ``width`` (D) and ``classes`` (K); ``forward`` maps [N, D] to logits [N, K].

    Each name in ``provides`` is a method that takes the features [N, D] and the feature map
    [N, D, T, V]. Scorers and losses that name it in ``requires`` find its result in
    ``Outputs.extras``. The name 'linear' promises the ``linear`` method instead.
    """

    provides: tuple[str, ...] = ('maps', 'spans')
    label_smoothing = 0.0

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)

    def linear(self) -> tuple[Tensor, Tensor]:
        """Return W [K, D] and b [K], where W·z + b is the logits up to a term common to all."""
        raise NotImplementedError

    def maps(self, features: Tensor, maps: Tensor) -> Tensor:
        return maps

    def spans(self, features: Tensor, maps: Tensor) -> Tensor:
        """The unit-length mean and maximum of up to 8 equal temporal segments, [N, n, 2D]."""
        shape = (min(8, maps.shape[2]), 1)
        pooled = F.adaptive_avg_pool2d(maps, shape), F.adaptive_max_pool2d(maps, shape)
        return torch.cat([F.normalize(part.squeeze(-1).mT, dim=-1) for part in pooled], -1)
