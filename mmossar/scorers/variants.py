"""The scorer of the ``motion`` method."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.gaussian import class_means, whitener
from mmossar.scorers.tempo import ClassDistance
from mmossar.structures import Outputs

VARIANT_WEIGHT = 0.5  # of the spread that variants add, in the covariance


@SCORERS.register_module()
class VariantDistance(ClassDistance):
    """``ClassDistance`` with a mean for each class's clips, and one for each of their variants.

    A class is as near as its nearest mean, so a variant is accepted with no loss of detail.
    """

    fit_requires = ('variants',)
    means: Tensor  # [K, 1 + variants, S·D], whitened

    def fit(self, train: Outputs, labels: Tensor) -> None:
        rows = _rows(train).double()
        means = class_means(rows.flatten(1), labels, train.logits.shape[-1])
        means = means.view(-1, *rows.shape[1:])
        gaps = rows - means[labels]
        gaps[:, 1:] = VARIANT_WEIGHT * (gaps[:, 1:] - gaps[:, :1])
        within = whitener(gaps.flatten(0, 1) * gaps.shape[1] ** 0.5, self.shrinkage, floor=1e-7)
        self.store(within, means, train.features)

    def enroll(self, outputs: Outputs) -> None:
        self.means = torch.cat([self.means, _rows(outputs).mean(0, keepdim=True) @ self.within])

    def closeness(self, outputs: Outputs, means: Tensor) -> Tensor:
        return super().closeness(outputs, means.flatten(0, 1)).unflatten(1, means.shape[:2]).amax(2)


def _rows(outputs: Outputs) -> Tensor:
    """The unit features of each clip and of its variants, if it has any, [N, 1 + variants, S·D]."""
    own = outputs.features[:, :, None]
    both = torch.cat([own, outputs.extras.get('variants', own[:, :, :0])], 2)
    return F.normalize(both.transpose(1, 2).flatten(2), dim=2)
