"""The scorer of the ``motion`` method."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.gaussian import class_means, whitener
from mmossar.scorers.speed import Speeds
from mmossar.scorers.tempo import ClassDistance
from mmossar.structures import Outputs
from mmossar.transforms.variants import PAUSES

VARIANT_WEIGHT = 0.2  # of the spread that variants add, in the covariance
# A variant's mean is only an estimate, so this is added to its score:
VIEW_LENIENCY = 0.15  # for another camera angle
TWICE_LENIENCY, CLEAR = 0.5, 0.2  # for a repetition, as far as it fits better than once, less CLEAR
LEAST_CLIPS = 2.5  # With fewer of a class, variants count against a clip instead.
UNTRAINED = 0.35  # added for an enrolled class, whose clips the network has not drawn together


@SCORERS.register_module()
class VariantDistance(ClassDistance):
    """``ClassDistance`` with a mean for each class's clips, and one for each of their variants.

    A class is as near as its nearest mean, so a variant is accepted with no loss of detail. An
    unusual speed counts against a class (see ``Speeds``), and one with few clips has an allowance.
    The distance is in the unit features' own scale, so scores compare across networks.
    """

    fit_requires = ('variants',)
    margin = 0.2
    one_shot = 0.9, 0.4
    means: Tensor  # [K, 1 + variants, S·D], whitened
    typical: Tensor  # [1], the clips of a class
    allowances: Tensor  # [K]

    def __init__(self, shrinkage: float = 0.35, negatives: int = 0) -> None:
        super().__init__(shrinkage, negatives)
        self.speeds = Speeds()

    def fit(self, train: Outputs, labels: Tensor) -> None:
        rows, classes = _rows(train).double(), train.logits.shape[-1]
        means = class_means(rows.flatten(1), labels, classes).view(-1, *rows.shape[1:])
        gaps, known = self.of_known(rows - means[labels], labels, classes), classes - self.negatives
        gaps[:, 1:] = VARIANT_WEIGHT * (gaps[:, 1:] - gaps[:, :1])
        # The fewer clips a class has, the less they tell of the covariance.
        ridge = self.shrinkage + known / max(len(gaps) - known, 1e-3)
        within = whitener(gaps.flatten(0, 1), ridge, floor=1e-12)
        self.store(within * len(within) / within.norm(), means, train.features)
        self.speeds.fit(_pace(train), labels, classes)
        counts = labels.bincount(minlength=classes)[: len(self.means)].to(self.means).clamp(min=1)
        self.register_buffer('typical', counts.median()[None])
        self.register_buffer('allowances', self._allowances(counts))

    def enroll(self, outputs: Outputs) -> None:
        self.speeds.insert(len(self.means), _pace(outputs))
        self.means = torch.cat([self.means, _rows(outputs).mean(0, keepdim=True) @ self.within])
        own = self._allowances(len(outputs)) + UNTRAINED * (1 - 1 / self.typical)
        self.allowances = torch.cat([self.allowances, own])

    def per_class(self, outputs: Outputs) -> Tensor:
        """Half of an allowance is for the nearest class alone, so it takes few from others."""
        scores = super().per_class(outputs) + self.allowances / 2
        return scores + (scores >= scores.amax(1, keepdim=True)) * self.allowances / 2

    def closeness(self, outputs: Outputs, means: Tensor) -> Tensor:
        each = super().closeness(outputs, means)
        variant = torch.arange(means.shape[1], device=means.device)
        trust = 1 - LEAST_CLIPS / self.typical
        # A clip that is far from a class is as far from its repetition, and must not gain by it.
        repeated = torch.minimum(each - each[..., :1] - CLEAR, TWICE_LENIENCY * trust)
        leniency = torch.where(variant > len(PAUSES), VIEW_LENIENCY * trust, repeated)
        return self.speeds((each + (variant > 0) * leniency).amax(2), _pace(outputs))

    def _allowances(self, clips: Tensor | int) -> Tensor:
        """A new clip's squared distance to a mean of n clips grows as 1 + 1 / n."""
        return 0.7 * ((1 + 1 / clips) / (1 + 1 / self.typical)).log().relu()


def _pace(outputs: Outputs) -> Tensor:
    """Each clip's speed and frame rate, [N, 2]. They are zero if the recognizer tells none."""
    return outputs.extras.get('pace', outputs.logits.new_zeros(len(outputs), 1, 2))[:, 0]


def _rows(outputs: Outputs) -> Tensor:
    """The unit features of each clip and of its variants, if it has any, [N, 1 + variants, S·D]."""
    own = outputs.features[:, :, None]
    both = torch.cat([own, outputs.extras.get('variants', own[:, :, :0])], 2)
    return F.normalize(both.transpose(1, 2).flatten(2), dim=2)
