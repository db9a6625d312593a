"""Scorers that fit Gaussians to the streams' concatenated features ``z``."""

from functools import partial

from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.scorers.gaussian import class_means, whitener
from mmossar.structures import Outputs

whiten = partial(whitener, ridge=1e-6, shrink=True)


@SCORERS.register_module()
class Mahalanobis(Scorer):
    """Minus the squared Mahalanobis distance to the nearest class mean.

    ``s = -min_k (z - μ_k)ᵀ Σ⁻¹ (z - μ_k)``, with one Σ for all classes. Lee et al., NeurIPS 2018.
    """

    centre: Tensor  # [S·D], the mean of all training clips
    within: Tensor  # [S·D, S·D], whitens the within-class covariance
    means: Tensor  # [classes with a clip, S·D], centred and whitened

    def fit(self, train: Outputs, labels: Tensor) -> None:
        features = train.features.flatten(1)
        self.register_buffer('centre', features.mean(0))
        rows = self.centred(train).double()
        seen, indices = labels.unique(return_inverse=True)
        means = class_means(rows, indices, len(seen))
        within = whiten(rows.sub_(means[indices]))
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
    """Mahalanobis distance, relative to that under one background Gaussian. Ren et al., 2021."""

    overall: Tensor  # [S·D, S·D], whitens the total covariance

    def fit(self, train: Outputs, labels: Tensor) -> None:
        super().fit(train, labels)
        self.register_buffer('overall', whiten(self.centred(train).double()).to(self.within))

    def familiarity(self, outputs: Outputs) -> Tensor:
        return super().familiarity(outputs) + (self.centred(outputs) @ self.overall).square().sum(1)
