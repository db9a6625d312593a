"""OVANet (Saito and Saenko, ICCV 2021)."""

from typing import Any

from torch import Tensor

from mmossar.models.adaptation.trunk import Baseline, Step
from mmossar.models.heads.rejecting import OneVsAllHead, entropy
from mmossar.registry import RECOGNIZERS
from mmossar.utils.checks import check_non_negative


def pair_entropy(pairs: Tensor) -> Tensor:
    """The mean entropy of the one-vs-all classifiers, from logits [N, 2, K]."""
    return entropy(pairs.mT, eps=1e-8).mean()


@RECOGNIZERS.register_module()
class OVANet(Baseline):
    """One-vs-all classifiers, with open-set entropy minimisation on the target."""

    head_type = OneVsAllHead

    def __init__(self, *, weight: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.weight = check_non_negative('method.weight', weight)

    def align(self, step: Step) -> dict[str, Tensor]:
        pairs = self.head.pairs(step.dropped[step.source :])
        return dict(entropy=self.weight * pair_entropy(pairs))
