"""The statistics of class-conditional Gaussians: means, covariance and whitening."""

import torch
from torch import Tensor


def class_means(rows: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The mean of each class's rows [N, D], or zero if it has none, [K, D]."""
    labels = labels.to(rows.device)
    sums = rows.new_zeros(classes, rows.shape[1]).index_put_((labels,), rows, accumulate=True)
    return sums / labels.bincount(minlength=classes).clamp(min=1)[:, None]


def covariance(rows: Tensor, shrink: bool) -> Tensor:
    """The covariance [D, D] of centred rows [N, D].

    With ``shrink`` and under 10·D rows, it is the estimate of Ledoit and Wolf (2004).
    """
    clips, width = rows.shape
    sample = rows.T @ rows / clips
    if not shrink or clips >= 10 * width:
        return sample
    sphere = sample.diagonal().mean().clamp_min(1e-12) * torch.eye(width).to(rows)
    noise = (rows.square().sum(1).square().mean() - sample.square().sum()) / clips
    shrinkage = noise / (sample - sphere).square().sum().clamp_min(1e-300)
    return sample.lerp(sphere, shrinkage.clamp(0, 1))


def whitener(rows: Tensor, ridge: float, floor: float = 0.0, shrink: bool = False) -> Tensor:
    """PCA whitening of centred float64 rows: A [D, D], where ``|x·A|`` is the Mahalanobis norm.

    Each variance is raised by ``ridge`` times their mean, and by ``floor``.
    """
    variances, axes = torch.linalg.eigh(covariance(rows, shrink))
    return axes * (variances + ridge * variances.mean().clamp_min(1e-12) + floor).rsqrt()
