"""The terms of deep evidential action recognition, DEAR (Bao et al., ICCV 2021)."""

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from mmossar.models.losses.mmd import squared_distances
from mmossar.registry import LOSSES
from mmossar.structures import Outputs
from mmossar.utils.checks import check_non_negative


def concentration(logits: Tensor) -> Tensor:
    """The Dirichlet's α: one more than the evidence for each class, [N, K]."""
    return logits.clamp(-10, 10).exp() + 1


def evidential_loss(alpha: Tensor, labels: Tensor) -> Tensor:
    """The mean of log Σα - log α_y."""
    return (alpha.sum(1).log() - alpha.gather(1, labels[:, None]).squeeze(1).log()).mean()


def hsic(first: Tensor, second: Tensor) -> Tensor:
    """The Hilbert-Schmidt independence criterion of two samples [N, D], or 0 under four rows."""
    clips, width = first.shape
    kernels = (-squared_distances(torch.stack([first, second])) / (2 * width)).exp()
    a, b = kernels - kernels.mean(1, keepdim=True)
    return (a * b.T).sum() * ((clips - 1) ** -2 if clips >= 4 else 0)


@LOSSES.register_module()
class Debias(nn.Module):
    """DEAR's contrastive evidence debiasing, which discourages reliance on static pose.

    Three branches read the feature map: in order, in shuffled order, and frame by frame. Each
    learns the classes, and the loss rewards the first for depending on the other two.
    """

    requires = ('maps',)

    def __init__(self, width: int, classes: int, weight: float = 0.1) -> None:
        super().__init__()
        self.weight = check_non_negative("Debias's weight", weight)
        self.branches = nn.ModuleList(
            nn.Sequential(
                ConvModule(width, 2 * width, (k, 1), padding=(k // 2, 0), norm_cfg=dict(type='BN')),
                nn.AdaptiveAvgPool2d(1),
                nn.Flatten(),
                nn.Dropout(0.5),
                nn.Linear(2 * width, classes),
            )
            for k in (3, 3, 1)
        )

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        maps = outputs.extras['maps'].mean(1)
        shuffled = maps[:, :, torch.randperm(maps.shape[2], device=maps.device)]
        alphas = [concentration(net(x)) for net, x in zip(self.branches, (maps, shuffled, maps))]
        fit = torch.stack([evidential_loss(alpha, labels) for alpha in alphas]).sum()
        return self.weight * (fit - hsic(alphas[0], alphas[1]) - hsic(alphas[0], alphas[2]))
