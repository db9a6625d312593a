"""The nearest-class-mean scorers of ``fit`` and ``adapt``, which can enroll a class later."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer, exporting
from mmossar.scorers.gaussian import class_means, whitener
from mmossar.structures import Outputs
from mmossar.utils.checks import check_positive

REPULSION = 10


@SCORERS.register_module()
class ClassDistance(Scorer):
    """Minus the log of the squared Mahalanobis distance from the unit features to the nearest mean.

    The classes have one tied covariance, with a ridge of ``shrinkage`` times its mean variance.
    The last ``negatives`` classes that it is fitted on are none of the known actions: a class's
    score falls steeply where one of them is nearer. They add nothing to the covariance.
    """

    has_class_scores = can_enroll = takes_negatives = True
    margin = 0.0  # by which a class must be nearer than the negatives
    within: Tensor  # [S·D, S·D], whitens the within-class covariance
    means: Tensor  # [K, S·D], whitened
    negative: Tensor  # [negatives, S·D], likewise

    def __init__(self, shrinkage: float = 0.5, negatives: int = 0) -> None:
        super().__init__()
        self.negatives = negatives
        self.shrinkage = check_positive("ClassDistance's shrinkage", shrinkage)

    def fit(self, train: Outputs, labels: Tensor) -> None:
        rows = F.normalize(train.features.flatten(1)).double()
        means = class_means(rows, labels, train.logits.shape[-1])
        gaps = self.of_known(rows.sub_(means[labels]), labels, len(means))
        self.store(whitener(gaps, self.shrinkage, floor=1e-7), means, train.features)

    def of_known(self, rows: Tensor, labels: Tensor, classes: int) -> Tensor:
        return rows[labels < classes - self.negatives] if self.negatives else rows

    def store(self, within: Tensor, means: Tensor, like: Tensor) -> None:
        white = (means @ within).to(like)
        self.register_buffer('within', within.to(like))
        self.register_buffer('means', white[: len(white) - self.negatives].clone())
        if self.negatives:
            self.register_buffer('negative', white[-self.negatives :].clone())

    def whitened(self, outputs: Outputs) -> Tensor:
        return F.normalize(outputs.features.flatten(1)) @ self.within

    def enroll(self, outputs: Outputs) -> None:
        self.means = torch.cat([self.means, self.whitened(outputs).mean(0, keepdim=True)])

    def per_class(self, outputs: Outputs) -> Tensor:
        means = torch.cat([self.means, self.negative]) if self.negatives else self.means
        scores = self.closeness(outputs, means)
        if not self.negatives:
            return scores
        known, nearest = scores[:, : -self.negatives], scores[:, -self.negatives :].amax(1, True)
        return known - REPULSION * (nearest + self.margin - known).relu()

    def closeness(self, outputs: Outputs, means: Tensor) -> Tensor:
        """Each clip's score for each of the whitened ``means`` [..., S·D], [N, ...]."""
        white = self.whitened(outputs)
        if exporting():  # With no reshaping, the graph serves an enrolled class too.
            gaps = (white.view(len(white), *[1] * (means.dim() - 1), -1) - means).square().mean(-1)
        else:  # With no [N, K, D] in memory. In float32, the expanded square would lose digits.
            gaps = (
                torch.cdist(white.double(), means.flatten(0, -2).double()).square() / white.shape[1]
            )
            gaps = gaps.unflatten(1, means.shape[:-1])
        return -(gaps.to(white) + 1e-3).log()

    def decide(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        each = self.per_class(outputs)
        return each.argmax(1), each.amax(1)


@SCORERS.register_module()
class RootDistance(ClassDistance):
    """Minus the cube root of ``ClassDistance``'s squared distance, which ranks clips alike.

    Otsu's threshold assumes two Gaussians of equal variance. The logarithm spreads out the nearest
    clips, so that it falls among the known; a χ² variable's cube root is close to normal.
    """

    def per_class(self, outputs: Outputs) -> Tensor:
        return -(super().per_class(outputs) / -3).exp()
