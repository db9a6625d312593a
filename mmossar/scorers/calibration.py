"""A threshold from the scores of held-out known clips. No unknown clip is needed."""

import math
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real

import numpy as np

from mmossar.utils.errors import InputError

# The share of a score's variance that is its network's, not its clip's. With the default recipe
# it was 0.28 to 0.41 on a development split of each of three data sets.
NETWORK_SHARE = 1 / 3


def _rejected(accept: float) -> Fraction:
    """``1 - accept`` exactly: in floating point, (1 - 0.9) * 10 falls short of 1."""
    if not isinstance(accept, Real) or not 0 < accept < 1:
        raise InputError(f'accept is {accept!r}. Give a share between 0 and 1, such as 0.95.')
    return 1 - Fraction(str(accept))


def clips_needed(accept: float) -> int:
    """The fewest held-out clips that can set a threshold for this rate.

    Example:
        >>> clips_needed(0.9), clips_needed(0.95), clips_needed(0.99)
        (9, 19, 99)
    """
    return math.ceil(1 / _rejected(accept)) - 1


def check_enough(clips: int, accept: float) -> None:
    if clips < (needed := clips_needed(accept)):
        lower = f', or lower accept to {100 * clips // (clips + 1) / 100}' if clips else ''
        raise InputError(
            f'accept={accept} needs at least {needed:,} clips that can be held out, and there '
            f'are {clips:,}. Add {needed - clips:,} more{lower}.'
        )


def as_if_averaged(scores: np.ndarray, networks: int) -> np.ndarray:
    """Draw single networks' scores towards their median, to the spread of a mean of ``networks``.

    A mean varies less than its terms, so a threshold from the terms would accept too much.

    Example:
        >>> as_if_averaged(np.array([-3.0, -1.0, 0.0]), networks=4).round(2)
        array([-2.73, -1.  , -0.13])
    """
    spread = math.sqrt(1 - NETWORK_SHARE * (1 - 1 / networks))
    return np.median(scores) + spread * (scores - np.median(scores))


def threshold(scores: Sequence[float], accept: float) -> float:
    """The ``⌊(1 - accept)·(n + 1)⌋``-th lowest of n held-out scores.

    A new score that is exchangeable with them reaches it with probability ``accept`` or more.

    Example:
        >>> threshold(range(1, 40), accept=0.95)
        2.0
    """
    check_enough(len(scores), accept)
    return float(sorted(scores)[math.floor(_rejected(accept) * (len(scores) + 1)) - 1])
