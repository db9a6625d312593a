"""Rules that set a threshold with no label of the target domain. A clip at or above it is known.

A registered rule is given what it names of ``target``, the scores of the unlabelled target
training clips, and ``held``, those of known clips that were kept out of training.
"""

import math
from numbers import Real

import torch
from torch import Tensor

from mmossar.registry import THRESHOLDS
from mmossar.scorers import calibration
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError

SLACK = 4  # Unknown actions often resemble known ones, so their share is estimated too low.


@THRESHOLDS.register_module()
def otsu(target: Tensor) -> float:
    """The cut that best parts the target's scores in two: the greatest n₁·n₂·(mean₁ - mean₂)².

    It always cuts, even where no clip is unknown. Equal scores are all accepted.

    Example:
        >>> otsu(torch.tensor([9.0, 1.0, 2.0, 8.0, 3.0]))
        5.5
    """
    scores = target.double().sort().values
    if scores[0] == scores[-1]:
        return float(scores[0])
    lower = torch.arange(1, len(scores)).to(scores)
    sums = (scores - scores.mean()).cumsum(0)[:-1]
    best = int((sums.square() / (lower * (len(scores) - lower))).argmax())
    return float(scores[best : best + 2].mean())


@THRESHOLDS.register_module()
def constant(at: float = 0.0) -> float:
    """A stated threshold. At 0, the scorer ``Margin`` follows its method's own rule."""
    if not isinstance(at, Real) or not math.isfinite(at):
        raise InputError(f'The threshold is set `at` {at!r}. Give a number.')
    return at


@THRESHOLDS.register_module()
def unknown_share(target: Tensor, share: float) -> float:
    """Reject a stated share of the target's clips."""
    return float(target.double().quantile(check_non_negative('The unknown share', share, below=1)))


@THRESHOLDS.register_module()
def source_rate(held: Tensor, accept: float = 0.95) -> float:
    """Accept a stated share of held-out known clips. It suits a target with no unknown action."""
    return calibration.threshold(held.tolist(), accept)


def guarded_otsu(scores: Tensor, runners_up: Tensor) -> float:
    """Otsu's threshold, lowered until it rejects at most ``SLACK`` times the unknown share.

    A clip's score for its second class shows how a class scores that is not its own. About half of
    the unknown clips, and hardly any known one, fall below the median of these ``runners_up``.
    So twice the share of ``scores`` below it estimates that share.

    Example:
        >>> guarded_otsu(torch.tensor([5.0, 6.0, 8.0, 9.0]), runners_up=torch.ones(4))
        5.0
    """
    unknown = 2 * (scores < runners_up.median()).double().mean()
    return min(otsu(scores), float(scores.double().quantile((SLACK * unknown).clamp(max=1))))
