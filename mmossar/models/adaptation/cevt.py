"""CEVT (Chen, Luo and Baktashmotlagh, ACM MM Asia 2021)."""

import contextlib
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmossar.models.adaptation.adversarial import DANN
from mmossar.models.adaptation.trunk import Step
from mmossar.models.heads.rejecting import EntropyHead, entropy
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Epoch
from mmossar.utils.checks import check_non_negative

MIN_SAMPLES = 10


def extreme_quantile(entropies: np.ndarray, level: float) -> float:
    """A quantile of a fitted GEV distribution, or the empirical one if the fit fails."""
    from scipy.stats import FitError, genextreme  # It takes half a second to import.

    fitted = math.nan
    if len(entropies) >= MIN_SAMPLES:
        with np.errstate(all='ignore'), contextlib.suppress(FitError):
            fitted = genextreme.ppf(level, *genextreme.fit(entropies))
    plausible = entropies.min() <= fitted <= entropies.max()
    return float(fitted if plausible else np.quantile(entropies, level))


@RECOGNIZERS.register_module()
class CEVT(DANN):
    """Class-conditional extreme value theory: weighted DANN and target entropy maximisation.

    After each epoch, each class's threshold becomes the ``level`` quantile of the entropies of the
    target training clips that are predicted as it.
    """

    head_type = EntropyHead

    def __init__(
        self,
        *,
        domain_weight: float = 0.1,
        entropy_weight: float = 0.7,
        level: float = 0.45,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.domain_weight = check_non_negative('method.domain_weight', domain_weight)
        self.entropy_weight = check_non_negative('method.entropy_weight', entropy_weight)
        self.level = check_non_negative('method.level', level, below=1)

    @torch.no_grad()
    def start_epoch(self, epoch: Epoch) -> None:
        if not epoch.index:
            return
        logits = epoch.embed_target(self).logits[:, 0].double().cpu()
        entropies, classes, ceiling = entropy(logits), logits.argmax(1), math.log(logits.shape[1])
        self.head.cuts.fill_(ceiling)
        for k in classes.unique():
            threshold = extreme_quantile(entropies[classes == k].numpy(), self.level)
            self.head.cuts[k] = min(max(threshold, 1e-4), ceiling - 1e-4)

    def known_weights(self, logits: Tensor) -> Tensor:
        """Each target clip's weight in the domain loss, [N]: 0 in a class with no threshold."""
        thresholds, ceiling = self.head.cuts[logits.argmax(1)], math.log(logits.shape[1])
        slope = (thresholds - entropy(logits)) / thresholds.minimum(ceiling - thresholds)
        return torch.where(thresholds < ceiling - 1e-5, (0.5 + slope).clamp(0, 1), 0)

    def align(self, step: Step) -> dict[str, Tensor]:
        domain_losses, n = self.domain_losses(step), step.source
        target = (self.known_weights(step.logits[n:].detach()) * domain_losses[n:]).mean()
        return dict(
            domain=self.domain_weight * (domain_losses[:n].mean() + target) / 2,
            entropy=-self.entropy_weight * entropy(step.logits[n:]).mean(),
        )
