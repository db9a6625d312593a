"""Scorers that use a linear head's geometry, ``m = W·z + b`` on the concatenated features."""

import torch
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.structures import Outputs
from mmossar.utils.checks import check_positive_int
from mmossar.utils.errors import InputError


def concatenated_head(outputs: Outputs) -> tuple[Tensor, Tensor]:
    """W [K, S·D] and b [K] in float64, which map concatenated features to mean logits."""
    if outputs.linear is None:
        raise InputError('This scorer needs linear heads. Choose another scorer or method.')
    weights, biases = (part.detach().double() for part in outputs.linear)
    return weights.transpose(0, 1).flatten(1) / len(weights), biases.mean(0)


@SCORERS.register_module()
class ViM(Scorer):
    """Virtual-logit matching: the energy score, less the residual off the principal subspace.

    ``s = LSE(m) - a·|Rᵀ(z - o)|`` with ``o = -W⁺b``. R spans all but the ``principal`` main axes
    of the training clips about o: by default, half the lesser of their number and their width.
    ``a`` makes the virtual logit as large as the top logit on average. Wang et al., CVPR 2022.
    """

    requires = ('linear',)
    origin: Tensor  # [S·D]
    residual: Tensor  # [S·D, minor axes], a·R

    def __init__(self, principal: int | None = None) -> None:
        super().__init__()
        self.principal = (
            None if principal is None else check_positive_int("ViM's principal", principal)
        )

    def fit(self, train: Outputs, labels: Tensor) -> None:
        weight, bias = concatenated_head(train)
        # Weight decay drives the sum of W's rows to zero, and its rounding must not be inverted.
        rounding = max(weight.shape) * torch.finfo(torch.float32).eps
        origin = -torch.linalg.pinv(weight, rtol=rounding) @ bias
        rows = train.features.flatten(1) - origin
        principal = min(self.principal or min(rows.shape) // 2, min(rows.shape) - 1)
        minor = torch.linalg.eigh(rows.T @ rows).eigenvectors[:, : rows.shape[1] - principal]
        # The floor keeps the scale finite where the principal subspace holds every training clip.
        length = (rows @ minor).norm(dim=1).mean() + 1e-6 * rows.norm(dim=1).mean() + 1e-12
        # Unsigned, or negative logits would turn a large residual into familiarity.
        scale = train.logits.mean(1).amax(1).mean().abs() / length
        self.register_buffer('origin', origin.to(train.features))
        self.register_buffer('residual', (scale * minor).to(train.features))

    def familiarity(self, outputs: Outputs) -> Tensor:
        virtual = ((outputs.features.flatten(1) - self.origin) @ self.residual).norm(dim=1)
        return outputs.logits.mean(1).logsumexp(1) - virtual


@SCORERS.register_module()
class FDBD(Scorer):
    """The mean distance to the decision boundaries, over the distance to the training mean.

    ``s = mean_{k≠c} [(m_c - m_k) / |W_c - W_k|] / |z - μ|``. Liu and Qin, ICML 2024.
    """

    requires = ('linear',)
    centre: Tensor  # [S·D]
    gaps: Tensor  # [K, K], |W_c - W_k|

    def fit(self, train: Outputs, labels: Tensor) -> None:
        weight, _ = concatenated_head(train)
        gaps = torch.cdist(weight, weight).fill_diagonal_(1).clamp_min(1e-12)
        self.register_buffer('centre', train.features.flatten(1).mean(0))
        self.register_buffer('gaps', gaps.to(train.features))

    def familiarity(self, outputs: Outputs) -> Tensor:
        logits = outputs.logits.mean(1)
        top, classes = logits.max(1, keepdim=True)
        margin = ((top - logits) / self.gaps[classes[:, 0]]).sum(1) / (logits.shape[1] - 1)
        return margin / (outputs.features.flatten(1) - self.centre).norm(dim=1).clamp_min(1e-12)
