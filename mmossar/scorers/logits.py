"""Post-hoc scorers that read the streams' mean logits ``m`` and fit nothing."""

import math

import torch
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer, pick
from mmossar.structures import Outputs
from mmossar.utils.checks import check_positive, check_positive_int
from mmossar.utils.errors import InputError


def logsumexp_others(logits: Tensor, classes: Tensor) -> Tensor:
    """The log-sum-exp of logits [..., K] over every class but the one in ``classes`` [...]."""
    own = torch.arange(logits.shape[-1], device=logits.device) == classes[..., None]
    return logits.masked_fill(own, -torch.inf).logsumexp(-1)


@SCORERS.register_module()
class SoftMax(Scorer):
    """The maximum softmax probability, as log-odds.

    ``s = m_c - LSE_{k≠c} m_k`` ranks clips as the probability does, without the ties that
    rounding to 1 makes. Hendrycks and Gimpel, ICLR 2017. With ``stream``, an index from 0, that
    stream's logits alone give the class and the score.
    """

    def __init__(self, stream: int | None = None) -> None:
        super().__init__()
        if stream is not None and not (isinstance(stream, int) and stream >= 0):
            raise InputError(f"SoftMax's stream is {stream!r}. Give an index from 0, or None.")
        self.stream = stream

    def decide(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        logits = pick(outputs.logits, self.stream).mean(1)
        classes = logits.argmax(1)
        return classes, logits.amax(1) - logsumexp_others(logits, classes)


@SCORERS.register_module()
class OSVM(Scorer):
    """The maximum softmax probability. Despite the name, CEVT's baselines fit no SVM.

    It ranks clips as ``SoftMax`` does, but Otsu's threshold falls elsewhere on this scale.
    """

    def familiarity(self, outputs: Outputs) -> Tensor:
        return outputs.logits.mean(1).softmax(1).amax(1)


@SCORERS.register_module()
class MaxLogit(Scorer):
    """The maximum logit. Hendrycks et al., ICML 2022."""

    def familiarity(self, outputs: Outputs) -> Tensor:
        return outputs.logits.mean(1).amax(1)


@SCORERS.register_module()
class Energy(Scorer):
    """The negative free energy, ``τ·LSE(m/τ)``. Liu et al., NeurIPS 2020."""

    def __init__(self, temperature: float = 1.0) -> None:
        super().__init__()
        self.temperature = check_positive("Energy's temperature", temperature)

    def familiarity(self, outputs: Outputs) -> Tensor:
        return self.temperature * (outputs.logits.mean(1) / self.temperature).logsumexp(1)


@SCORERS.register_module()
class Evidence(Scorer):
    """DEAR's evidential certainty ``1 - u``, as log-odds.

    With ``α = exp(clamp(m, -10, 10)) + 1``, the uncertainty is ``u = K / Σα``. Bao et al.,
    ICCV 2021.
    """

    def familiarity(self, outputs: Outputs) -> Tensor:
        logits = outputs.logits.mean(1)
        return logits.clamp(-10, 10).logsumexp(1) - math.log(logits.shape[1])


@SCORERS.register_module()
class GEN(Scorer):
    """Minus the generalised entropy of the ``top`` likeliest classes.

    ``s = -Σ p_k^γ·(1 - p_k)^γ``. Liu et al., CVPR 2023.
    """

    def __init__(self, gamma: float = 0.1, top: int = 100) -> None:
        super().__init__()
        self.gamma = check_positive("GEN's gamma", gamma)
        self.top = check_positive_int("GEN's top", top)

    def familiarity(self, outputs: Outputs) -> Tensor:
        logs = outputs.logits.mean(1).log_softmax(1)
        logs = logs.topk(logs.shape[1]).values
        # The top probability can round to 1, so its complement is the sum of the others.
        others = logs[:, 1:]
        complements = torch.cat([others.logsumexp(1, keepdim=True), (-others.exp()).log1p()], 1)
        return -(self.gamma * (logs + complements))[:, : self.top].exp().sum(1)
