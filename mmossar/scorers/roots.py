"""A distance on a scale that suits Otsu's rule, and a guard for a site with few unknown actions."""

from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.tempo import ClassDistance
from mmossar.scorers.thresholds import otsu
from mmossar.structures import Outputs

SLACK = 4  # Unknown actions often resemble known ones, so their share is estimated too low.


@SCORERS.register_module()
class RootDistance(ClassDistance):
    """Minus the cube root of ``ClassDistance``'s squared distance, which ranks clips alike.

    Otsu's rule suits two bell curves of equal width. The logarithm stretches the nearest clips, so
    that the cut falls among the known; a squared distance's cube root is close to normal.
    """

    def per_class(self, outputs: Outputs) -> Tensor:
        return -(super().per_class(outputs) / -3).exp()


def guarded_otsu(scores: Tensor, runners_up: Tensor) -> float:
    """Otsu's threshold, lowered until it rejects at most ``SLACK`` times the unknown share.

    A clip's score for its second class shows how a class scores that is not its own. About half of
    the unknown clips, and hardly any known one, fall below the median of these ``runners_up``.
    So twice the share of ``scores`` below it estimates that share.

    Example:
        >>> import torch
        >>> guarded_otsu(torch.tensor([5.0, 6.0, 8.0, 9.0]), runners_up=torch.ones(4))
        5.0
    """
    unknown = 2 * (scores < runners_up.median()).double().mean()
    return min(otsu(scores), float(scores.double().quantile((SLACK * unknown).clamp(max=1))))
