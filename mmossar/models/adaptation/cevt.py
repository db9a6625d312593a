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

LEAST_TO_FIT = 10


def extreme_quantile(entropies: np.ndarray, level: float) -> float:
    """A quantile of the extreme value law that fits, or of the values where none can."""
    from scipy.stats import FitError, genextreme  # It takes half a second to import.

    cut = math.nan
    if len(entropies) >= LEAST_TO_FIT:
        with np.errstate(all='ignore'), contextlib.suppress(FitError):
            cut = genextreme.ppf(level, *genextreme.fit(entropies))
    return float(
        cut if entropies.min() <= cut <= entropies.max() else np.quantile(entropies, level)
    )


@RECOGNIZERS.register_module()
class CEVT(DANN):
    """DANN on the target clips that look known, while the target's entropy is raised.

    After each epoch, each class's cut becomes the ``level`` quantile of the entropies of the
    target training clips that it wins.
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
        entropies, classes, most = entropy(logits), logits.argmax(1), math.log(logits.shape[1])
        self.head.cuts.fill_(most)
        for k in classes.unique():
            cut = extreme_quantile(entropies[classes == k].numpy(), self.level)
            self.head.cuts[k] = min(max(cut, 1e-4), most - 1e-4)

    def trust(self, logits: Tensor) -> Tensor:
        """How much each target clip counts as known, [N]. It is 0 in a class with no cut."""
        cuts, most = self.head.cuts[logits.argmax(1)], math.log(logits.shape[1])
        slope = (cuts - entropy(logits)) / cuts.minimum(most - cuts)
        return torch.where(cuts < most - 1e-5, (0.5 + slope).clamp(0, 1), 0)

    def align(self, step: Step) -> dict[str, Tensor]:
        errors, n = self.errors(step), step.source
        target = (self.trust(step.logits[n:].detach()) * errors[n:]).mean()
        return dict(
            domain=self.domain_weight * (errors[:n].mean() + target) / 2,
            entropy=-self.entropy_weight * entropy(step.logits[n:]).mean(),
        )
