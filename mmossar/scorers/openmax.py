"""OpenMax (Bendale and Boult, CVPR 2016)."""

import math

import torch
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.scorers.gaussian import class_means
from mmossar.structures import Outputs
from mmossar.utils.checks import check_choice, check_positive_int

TAIL = 20  # the authors' number of distances
SHIFT = 10_000  # where a tail's smallest distance is moved before a Weibull is fitted


def shifted_log(excess: Tensor) -> Tensor:
    """``log(1 + excess / SHIFT)``, in a form that keeps its digits in ONNX, which has no log1p."""
    excess = excess.clamp_min(-SHIFT)
    return 2 * (excess / (excess + 2 * SHIFT)).atanh()


def fit_weibull(logs: Tensor) -> tuple[Tensor, Tensor]:
    """Fit a Weibull to each row by maximum likelihood, from log samples [K, n] padded with NaN.

    Returns:
        The shapes [K] and the logarithms of the scales [K]. Equal samples give a sharp step.
    """
    padding, filled = logs.isnan(), logs.nan_to_num()
    mean = logs.nanmean(1, keepdim=True)
    # The likelihood's slope falls as the shape grows, so bisect the shape's logarithm.
    shape, step = torch.full_like(mean, 1e4), math.log(1e5)
    for _ in range(40):
        powers = (shape * filled).masked_fill(padding, -torch.inf)
        slope = 1 / shape + mean - (powers.softmax(1) * filled).sum(1, keepdim=True)
        step /= 2
        shape = shape * (step * slope.sign()).exp()
    powers = (shape * filled).masked_fill(padding, -torch.inf)
    return shape[:, 0], (powers.logsumexp(1) - (~padding).to(logs).sum(1).log()) / shape[:, 0]


@SCORERS.register_module()
class OpenMax(Scorer):
    """The log-odds against an unknown class that takes its logit from the ``top`` classes.

    Each loses a fraction of its logit, by its rank and by a Weibull CDF of the clip's distance to
    its mean activation vector. The Weibull is fitted to the ``tail`` largest training distances.

    A small class has no tail: its 20 largest distances are its usual ones, so most known clips
    would lose their top logit. Where a class has under 200 clips, the Weibull is therefore
    ``shared``: fitted to all classes' distances, by default to the largest 2%, from 3 to 20.
    """

    revision = 2
    means: Tensor  # [K, K], each class's mean activation vector
    weibulls: Tensor  # [K, 3], the tail's smallest distance, the shape and the log of scale / SHIFT

    def __init__(self, tail: int | None = None, top: int = 3, shared: bool | None = None) -> None:
        super().__init__()
        self.tail = None if tail is None else check_positive_int("OpenMax's tail", tail)
        self.top = check_positive_int("OpenMax's top", top)
        self.shared = check_choice("OpenMax's shared", shared, [None, True, False])

    def fit(self, train: Outputs, labels: Tensor) -> None:
        logits = train.logits.mean(1).double()
        correct, classes = logits.argmax(1) == labels, logits.shape[1]
        used = correct | (labels[correct].bincount(minlength=classes) < 2)[labels]
        means = class_means(logits[used], labels[used], classes)
        distances = (logits - means[labels]).norm(dim=1)
        small = int(labels.bincount(minlength=classes).min()) < 10 * TAIL
        shared = small if self.shared is None else self.shared
        size = self.tail or (min(max(round(len(labels) / 50), 3), TAIL) if shared else TAIL)
        # A class with no clip keeps a tail of one zero, which every clip exceeds.
        location = logits.new_zeros(classes)
        excess = logits.new_full((classes, min(size, len(logits))), torch.nan)
        excess[:, 0] = 0
        for label in labels.unique():
            own = distances[used if shared else used & (labels == label)]
            tail = own.topk(min(size, len(own))).values
            location[label], excess[label, : len(tail)] = tail[-1], tail - tail[-1]
        weibulls = torch.stack([location, *fit_weibull(shifted_log(excess))], 1)
        self.register_buffer('means', means.to(train.logits))
        self.register_buffer('weibulls', weibulls.to(train.logits))

    def familiarity(self, outputs: Outputs) -> Tensor:
        logits = outputs.logits.mean(1)
        top = min(self.top, logits.shape[1])
        ranked, classes = logits.topk(logits.shape[1])
        location, shape, log_scale = self.weibulls[classes[:, :top]].unbind(-1)
        distance = (logits[:, None] - self.means[classes[:, :top]]).norm(dim=-1)
        power = shape * (shifted_log(distance - location) - log_scale)
        cdf = 1 - (-power.clamp(-50, 50).exp()).exp()
        taken = ranked[:, :top] * cdf * torch.arange(top, 0, -1).to(logits) / top
        revised = torch.cat([ranked[:, :top] - taken, ranked[:, top:]], 1)
        return revised.logsumexp(1) - taken.sum(1)
