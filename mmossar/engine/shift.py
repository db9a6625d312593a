"""What a site's unlabelled clips say about it, and the threshold that follows from that."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mmossar.runtime import Model
from mmossar.scorers.thresholds import otsu

BEST = 0.95  # the quantile of the scores that unknown clips hardly move
USUAL_DROP = 0.3  # of that quantile, between sites that do not differ
UNKNOWN_DROP = 1.0  # is assumed of a model with no held-out scores
LOWERING = 3  # how far the threshold may fall for each further unit of drop
SPARE = 0.03  # of the site's clips, rejected beyond the model's own rate
NO_DOUBT, DOUBT_RANGE = 0.02, 0.04
UNKNOWN_PER_DOUBT = 5


@dataclass(frozen=True)
class Shift:
    """How a model's scores, minus the logs of squared distances, fall at a site.

    Attributes:
        miss: The fraction of known clips that the model was calibrated to reject.
        rejected: The fraction of the site's clips that it rejects.
        drop: How far the site's best scores are below the best held-out ones.
        doubt: The fraction of its clips that are no nearer to their class than a quarter of all
            clips are to their second class. Few known clips are, at any site.
    """

    miss: float
    rejected: float
    drop: float
    doubt: float

    @classmethod
    def of(cls, model: Model, target: Tensor, runners_up: Tensor) -> 'Shift':
        held, cuts = (
            model.manifest['training'].get('held_out_scores'),
            (model.threshold, runners_up.quantile(0.75)),
        )
        drop = np.quantile(held, BEST) - float(target.quantile(BEST)) if held else UNKNOWN_DROP
        rejected, doubt = (float((target < cut).double().mean()) for cut in cuts)
        return cls(1 - (model.accept or 0.95), rejected, max(float(drop), 0), doubt)

    @property
    def differs(self) -> bool:
        return self.drop > USUAL_DROP

    @property
    def unknown(self) -> float:
        """The evidence that the site has unknown actions, from 0 to 1."""
        if not self.differs and self.rejected <= self.miss + 0.05:
            return 0
        usual = 0.06 + 0.05 * self.drop + 0.1 * self.rejected  # of known clips alone
        return min(max((self.doubt - usual) / DOUBT_RANGE, 0), 1)

    def threshold(self, scores: Tensor, old: float | None) -> tuple[str, float]:
        """The name of the rule, and the threshold for the site's scores [N].

        With no sign of unknown actions it is split-conformal, as if every clip were known. With
        them it rises to Otsu's cut. Where there is doubt, it falls below the ``old`` one only as
        far as the site differs. Networks trained for its unknown actions have no old one.
        """
        ranked, last = scores.double().sort().values, len(scores) - 1
        low = float(ranked[min(max(int((self.miss + SPARE) * (last + 2)) - 1, 0), last)])
        rule, unknown = 'site_rate', 1 if old is None else self.unknown
        fall = LOWERING * max(self.drop - USUAL_DROP, 0)
        if old is not None and low < old - fall and self.doubt > NO_DOUBT:
            rule, low = 'model', old - fall
        # A χ² variable's cube root is close to normal, as Otsu's rule assumes.
        cut = -3 * math.log(-otsu(-torch.exp(ranked.clamp(min=low - 1) / -3)))
        most = float(ranked.quantile(min(max(self.rejected, UNKNOWN_PER_DOUBT * self.doubt), 1)))
        if unknown == 0 or min(cut, most) <= low:
            return rule, low
        if unknown == 1 and cut <= most:
            return 'otsu', cut
        return 'guard', low + unknown * (min(cut, most) - low)
