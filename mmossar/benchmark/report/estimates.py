"""Means and standard deviations over class splits, and paired differences."""

import math
import statistics
from collections.abc import Mapping
from typing import NamedTuple

from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A mean over ``splits`` values. The mean needs one, and the sample deviation needs two."""

    mean: float | None
    sd: float | None
    splits: int

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% confidence interval for the mean."""
        if self.mean is None or self.sd is None:
            return None
        half = float(stdtrit(self.splits - 1, 0.975)) * self.sd / math.sqrt(self.splits)
        return self.mean - half, self.mean + half


def estimate(by_split: Mapping[str, float]) -> Estimate:
    values = list(by_split.values())
    mean = statistics.fmean(values) if values else None
    return Estimate(mean, statistics.stdev(values) if len(values) > 1 else None, len(values))


def paired(ours: Mapping[str, float], theirs: Mapping[str, float]) -> Estimate:
    """Ours minus theirs, on the splits that both have.

    Example:
        >>> paired({'1': 81.0, '2': 93.0, '3': 72.0, '4': 5.0}, {'1': 80.0, '2': 90.0, '3': 70.0})
        Estimate(mean=2.0, sd=1.0, splits=3)
    """
    return estimate({split: ours[split] - theirs[split] for split in ours if split in theirs})
