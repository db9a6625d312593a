"""Scorers that fit Gaussians to the streams' joined features ``z``."""

import torch
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.structures import Outputs


def class_means(rows: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The mean of each class's rows [N, D], or zero if it has none, [K, D]."""
    labels = labels.to(rows.device)
    sums = rows.new_zeros(classes, rows.shape[1]).index_put_((labels,), rows, accumulate=True)
    return sums / labels.bincount(minlength=classes).clamp(min=1)[:, None]


def covariance(rows: Tensor) -> Tensor:
    """Estimate an invertible covariance [D, D] from centred rows [N, D] in float64.

    Under 10·D rows, it is shrunk towards its mean variance as in Ledoit and Wolf (2004).
    """
    clips, width = rows.shape
    sample = rows.T @ rows / clips
    sphere = sample.diagonal().mean().clamp_min(1e-12) * torch.eye(width).to(rows)
    if clips < 10 * width:
        noise = (rows.square().sum(1).square().mean() - sample.square().sum()) / clips
        shrinkage = noise / (sample - sphere).square().sum().clamp_min(1e-300)
        sample = sample.lerp(sphere, shrinkage.clamp(0, 1))
    return sample + 1e-6 * sphere


def whitener(rows: Tensor) -> Tensor:
    """The matrix A [D, D] for which ``|x·A|²`` is x's squared Mahalanobis length among ``rows``."""
    variances, axes = torch.linalg.eigh(covariance(rows))
    return axes * variances.rsqrt()


@SCORERS.register_module()
class Mahalanobis(Scorer):
    """Minus the squared Mahalanobis distance to the nearest class mean.

    ``s = -min_k (z - μ_k)ᵀ Σ⁻¹ (z - μ_k)``, with one Σ for all classes. Lee et al., NeurIPS 2018.
    """

    centre: Tensor  # [S·D], the mean of all training clips
    within: Tensor  # [S·D, S·D], whitens the spread within classes
    means: Tensor  # [classes with a clip, S·D], centred and whitened

    def fit(self, train: Outputs, labels: Tensor) -> None:
        features = train.features.flatten(1)
        self.register_buffer('centre', features.mean(0))
        rows = self.centred(train).double()
        seen, places = labels.unique(return_inverse=True)
        means = class_means(rows, places, len(seen))
        within = whitener(rows.sub_(means[places]))
        self.register_buffer('within', within.to(features))
        self.register_buffer('means', (means @ within).to(features))

    def centred(self, outputs: Outputs) -> Tensor:
        return outputs.features.flatten(1) - self.centre

    def familiarity(self, outputs: Outputs) -> Tensor:
        white = self.centred(outputs) @ self.within
        nearest = (2 * white @ self.means.T - self.means.square().sum(1)).argmax(1)
        # By subtraction, since the expanded square loses digits when classes lie far apart.
        return -(white - self.means[nearest]).square().sum(1)


@SCORERS.register_module()
class RelativeMahalanobis(Mahalanobis):
    """Mahalanobis, less the distance under one Gaussian for all clips. Ren et al., 2021."""

    overall: Tensor  # [S·D, S·D], whitens the spread of all training clips

    def fit(self, train: Outputs, labels: Tensor) -> None:
        super().fit(train, labels)
        self.register_buffer('overall', whitener(self.centred(train).double()).to(self.within))

    def familiarity(self, outputs: Outputs) -> Tensor:
        return super().familiarity(outputs) + (self.centred(outputs) @ self.overall).square().sum(1)
