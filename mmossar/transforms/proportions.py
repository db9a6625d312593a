"""Undo the stretch of poses that are fractions of an image's width and height."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmossar.poses.fractions import are_fractions, is_fractional
from mmossar.registry import TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch
from mmossar.transforms.canonical import seen

TURN = 2 * math.log(16 / 9)  # the log stretch between a landscape image and a portrait one
MAX_STRETCH = 1.5 * TURN
FLOOR = 0.02  # of an axis's mean square, which is added to each bone's
SHRINKAGE = 0.1  # of each variance
PRIOR = 0.1  # the variance that is added for one clip; it falls with their number
MIN_FRACTIONAL = 0.1  # of the training clips, for all clips to be corrected
MIN_VARIANCE = 0.01
MAX_CLIPS, ROUNDS = 1000, 5  # of the estimate's fit


@TRANSFORMS.register_module()
class UsualProportions(nn.Module):
    """Estimate each clip's stretch from its bones, and give it the training clips' proportions.

    A stretch of an axis adds one number to the logarithm of every bone's extent along it. The
    estimate is linear in those logarithms and adds the same, so every ratio gives the same poses.

    Args:
        fitted: The ``usual`` logarithms, their ``precision`` and the estimate's ``weights``, each
            [2, bones], from :func:`fit_proportions`. Without them nothing is changed.
        always: Also correct clips that do not look like fractions.
    """

    ends: Tensor  # [V, bones], 1 and -1 at the two joints of each bone
    usual: Tensor
    precision: Tensor
    weights: Tensor

    def __init__(
        self, layout: Layout, fitted: Mapping[str, Any] | None = None, always: bool = False
    ) -> None:
        super().__init__()
        self.always, each = always, torch.eye(len(layout.joints))
        first, second = _bones(layout)
        self.register_buffer('ends', each[:, first] - each[:, second], persistent=False)
        for name in 'usual', 'precision', 'weights':
            values = torch.tensor(fitted[name]) if fitted else torch.zeros(2, len(first))
            self.register_buffer(name, values)

    def extents(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """The log RMS of each bone's x and y in poses [N, M, T, V, C], [N, 2, B], and if seen."""
        poses = poses.flatten(1, 2)
        shown = (seen(poses)[..., 0] @ self.ends.abs() - 1).relu()[:, None]
        squares = ((poses[..., :2].permute(0, 3, 1, 2) @ self.ends).square() * shown).sum(2)
        means = squares / shown.sum(2).clamp(min=1)
        means = means + FLOOR * means.mean(2, keepdim=True)
        return means.clamp(min=1e-30).log() / 2, shown.sum(2) * means.sign().amin(1, True) > 0

    def compare(self, extents: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
        """A first estimate of the log stretch [N], and what it leaves of each extent [N, 2, B]."""
        gaps, trust = extents - self.usual, self.precision * shown
        scales = (gaps * trust).sum(2, keepdim=True) / trust.sum(2, keepdim=True).clamp(min=1e-30)
        return scales[:, 0, 0] - scales[:, 1, 0], (gaps - scales) * shown

    def stretch(self, extents: Tensor, shown: Tensor) -> Tensor:
        """The logarithm of how many times too wide each clip is, [N]."""
        first, residuals = self.compare(extents, shown)
        return first - (residuals * self.weights).sum((1, 2))

    def forward(self, batch: Batch) -> Batch:
        poses = batch.poses
        chosen = self.always or are_fractions(poses[..., 0].flatten(1), poses[..., 1].flatten(1))
        eager = poses.is_cpu and not torch.compiler.is_compiling()
        if eager and not torch.as_tensor(chosen).any():
            return batch
        stretch = self.stretch(*self.extents(poses)).clamp(-MAX_STRETCH, MAX_STRETCH) * chosen
        halves = torch.stack([-stretch, stretch, -stretch][: poses.shape[-1]], 1) / 2
        return replace(batch, poses=poses * halves.exp()[:, None, None, None])


def _bones(layout: Layout) -> Tensor:
    """The two ends [2, B] of each bone, and of the lines between siblings and between sides."""
    bones, last = {*enumerate(layout.tree), *layout.pairs}, dict[int, int]()
    for joint, parent in enumerate(layout.tree):
        bones.add((last.get(parent, joint), joint))
        last[parent] = joint
    distinct = {tuple(sorted(pair)) for pair in bones if pair[0] != pair[1]}
    return torch.tensor(sorted(distinct), dtype=torch.long).view(-1, 2).T


def fit_proportions(clips: Sequence[np.ndarray], layout: Layout) -> dict[str, Any] | None:
    """The config of ``UsualProportions`` for training poses, or None if no image gives such."""
    clips = clips[:: len(clips) // MAX_CLIPS + 1]
    # Where y points up, a body that passes 1 is in metres above the floor.
    top = np.inf if layout.basis[1, 1] < 0 else 1
    fractional = [is_fractional(poses) and poses[..., 1].max() < top for poses in clips]
    always = bool(np.mean(fractional) >= MIN_FRACTIONAL)
    if len(layout.joints) < 3 or not (always or layout.on_image or layout.dims == 2):
        return None
    part = UsualProportions(layout)
    extents, shown = map(torch.cat, zip(*(part.extents(torch.tensor(x[None])) for x in clips)))
    counts = shown.sum(0).clamp(min=1)
    part.precision += 1
    for _ in range(ROUNDS):
        part.usual += part.compare(extents, shown)[1].sum(0) / counts
        variances = part.compare(extents, shown)[1].square().sum(0) / counts
        part.precision = shown.any(0) / (variances + PRIOR / counts + MIN_VARIANCE)
    part.weights = _regress(*part.compare(extents, shown))
    part.usual[0] += part.stretch(extents, shown).median()
    fitted = {name: values.tolist() for name, values in part.state_dict().items()}
    return dict(type='UsualProportions', fitted=fitted, always=always)


def _regress(first: Tensor, residuals: Tensor) -> Tensor:
    """Ridge-regress the first estimate [N] on its residuals, to take out what the pose explains.

    Landscape and portrait clips lie ``TURN`` apart, which is no error. The clips are fitted both as
    one kind and as a mixture, and the closer fit is kept.
    """
    rows, first = residuals.flatten(1).double(), first.double()
    products = rows.T @ rows
    solve = torch.linalg.solve(products + (SHRINKAGE * products.diagonal() + PRIOR).diag(), rows.T)
    centre = (2j * torch.pi * first / TURN).exp().mean().angle() * TURN / (2 * torch.pi)
    fits = []
    for turns in torch.zeros_like(first), ((first - centre) / TURN).round():
        errors = first - turns * TURN
        errors = errors - errors.mean()
        weights = solve @ errors
        fits.append((float((errors - rows @ weights).var(correction=0)), weights))
    return min(fits, key=lambda fit: fit[0])[1].view_as(residuals[0]).float()
