"""Threshold rules. None needs a label of the target domain, or a clip known to be unknown.

A clip whose score reaches the threshold is known. A registered rule gets the ``INPUTS`` it names.
"""

import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmossar.registry import THRESHOLDS
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError

INPUTS = dict(
    target='the scores of unlabelled clips, `target` in data.protocol',
    held='the scores of held-out known clips, `held` in data.protocol',
    runners_up="the `target` clips' second-best class scores, as from ClassDistance",
)
SLACK = 4  # Unknown actions often resemble known ones, so their fraction is underestimated.


def rule_inputs(rule: Mapping[str, Any]) -> list[str]:
    """The ``INPUTS`` that a rule's config, such as ``dict(type='otsu')``, reads."""
    parameters = inspect.signature(THRESHOLDS.part_of(rule)).parameters
    return [name for name in INPUTS if name in parameters]


def apply_rule(rule: Mapping[str, Any], **scores: Tensor) -> float:
    """Compute a rule's threshold from those of ``scores``, each [N], that it reads."""
    for name in rule_inputs(rule):
        if name not in scores:
            raise InputError(
                f'The threshold {rule["type"]} needs {INPUTS[name]}, which it does not get here. '
                'Provide them, or choose another rule.'
            )
    return float(THRESHOLDS.build(rule, **scores))


def check_rule(rule: Mapping[str, Any], available: Collection[str]) -> None:
    """Try a rule on dummy scores, so that a wrong setting fails before training."""
    apply_rule(rule, **{name: torch.zeros(10_000) for name in INPUTS if name in available})


@THRESHOLDS.register_module()
def constant(at: float = 0.0) -> float:
    """A fixed threshold. At 0, the scorer ``Margin`` follows its method's own rule."""
    if not isinstance(at, Real) or not math.isfinite(at):
        raise InputError(f'The threshold is set `at` {at!r}. Give a number.')
    return at


@THRESHOLDS.register_module()
def unknown_share(target: Tensor, share: float) -> float:
    """The quantile of the target's scores that rejects the fraction ``share`` of its clips."""
    return float(target.double().quantile(check_non_negative('The unknown share', share, below=1)))


@THRESHOLDS.register_module()
def otsu(target: Tensor) -> float:
    """Otsu's threshold on the target's scores: the greatest n₁·n₂·(mean₁ - mean₂)².

    It always splits them, even where no clip is unknown. Equal scores are all accepted.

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


@THRESHOLDS.register_module(name='guard')
def guarded_otsu(target: Tensor, runners_up: Tensor) -> float:
    """Otsu's threshold, capped to reject at most four times the estimated unknown fraction.

    Second-best class scores sample how a wrong class scores. About half of the unknown clips, and
    hardly any known one, fall below their median, so twice the fraction below it is the estimate.

    Example:
        >>> guarded_otsu(torch.tensor([5.0, 6.0, 8.0, 9.0]), runners_up=torch.ones(4))
        5.0
    """
    unknown = 2 * (target < runners_up.median()).double().mean()
    return min(otsu(target), float(target.double().quantile((SLACK * unknown).clamp(max=1))))


@THRESHOLDS.register_module()
def source_rate(held: Tensor | Sequence[float], accept: float = 0.95) -> float:
    """Split-conformal threshold: the ``⌊(1 - accept)·(n + 1)⌋``-th lowest calibration score.

    A known clip that is exchangeable with them is accepted with probability ``accept`` or more.

    Example:
        >>> source_rate(range(1, 40), accept=0.95)
        2.0
    """
    check_calibration_size(len(held), accept)
    scores = torch.as_tensor(held, dtype=torch.float64).sort().values
    return float(scores[math.floor(miscoverage(accept) * (len(held) + 1)) - 1])


def miscoverage(accept: float) -> Fraction:
    """Validate ``accept`` and return ``1 - accept`` exactly: as floats, (1 - 0.9) * 10 < 1."""
    if not isinstance(accept, Real) or not 0 < accept < 1:
        raise InputError(f'accept is {accept!r}. Give a fraction between 0 and 1, such as 0.95.')
    return 1 - Fraction(str(accept))


def check_calibration_size(clips: int, accept: float) -> None:
    """Refuse a calibration set too small for the rate: 0.9 needs 9 clips, and 0.95 needs 19."""
    if clips < (needed := math.ceil(1 / miscoverage(accept)) - 1):
        lower = f', or lower accept to {100 * clips // (clips + 1) / 100}' if clips else ''
        raise InputError(
            f'accept={accept} needs at least {needed:,} clips that can be held out, and there '
            f'are {clips:,}. Add {needed - clips:,} more{lower}.'
        )


def shrink_to_ensemble(scores: np.ndarray, networks: int, variance: float) -> np.ndarray:
    """Shrink out-of-fold scores towards their median, to the spread of a mean of ``networks``.

    An ensemble varies less than its members, so a threshold from theirs would accept too much.
    ``variance`` is the fraction of a score's that is due to the network, not to the clip.

    Example:
        >>> shrink_to_ensemble(np.array([-3.0, -1.0, 0.0]), networks=4, variance=1 / 3).round(2)
        array([-2.73, -1.  , -0.13])
    """
    spread = math.sqrt(1 - variance * (1 - 1 / networks))
    return np.median(scores) + spread * (scores - np.median(scores))
