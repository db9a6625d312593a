"""Two time-series baselines with no network: MiniRocket, and the nearest neighbour under DTW.

Both get the default recipe's trimming, and Tempo's centring, scaling and turning.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.engine.ensemble import unlabelled
from mmossar.formats import Clip
from mmossar.runtime.graph import pad
from mmossar.skeleton import Layout
from mmossar.transforms.activity import ResampleActive
from mmossar.transforms.canonical import Standardise, bones, seen

FRAMES = 32
DILATIONS, BIASES, MAX_CHANNELS = (1, 2, 3), 40, 9  # 84 kernels then give 10,080 features
BAND = 8  # frames by which a warping path may stray


def series(clips: Sequence[Clip], layout: Layout) -> Tensor:
    """The main actor's joints and bone directions over time, [N, channels, T]."""
    steps, each = nn.Sequential(ResampleActive(FRAMES), Standardise(layout)).eval(), []
    for clip in clips:
        poses = torch.from_numpy(pad([clip.poses[:1]]))
        each.append(steps(unlabelled(poses, torch.tensor([poses.shape[2]]))).poses[:, 0])
    joints = torch.cat(each)
    directions = F.normalize(bones(joints, seen(joints), torch.tensor(layout.tree)), dim=3)
    return torch.cat([joints, directions], 2).flatten(2).mT


def dtw(train: Tensor, labels: Tensor, test: Tensor) -> Tensor:
    """Minus the log of the warping cost to each class's nearest clip, [N, K]."""
    costs = torch.stack([_warping_costs(own, train) for own in test])
    return -torch.stack([costs[:, labels == k].amin(1) for k in labels.unique()], 1).log()


def _warping_costs(one: Tensor, others: Tensor) -> Tensor:
    gaps = torch.cdist(one.T[None], others.mT).permute(1, 2, 0).numpy()
    totals = np.full((FRAMES + 1, FRAMES + 1, len(others)), np.inf, np.float32)
    totals[0, 0] = 0
    for row in range(FRAMES):
        before = np.minimum(totals[row, :-1], totals[row, 1:])
        for column in range(max(row - BAND, 0), min(row + BAND + 1, FRAMES)):
            best = np.minimum(before[column], totals[row + 1, column])
            totals[row + 1, column + 1] = gaps[row, column] + best
    return torch.from_numpy(totals[-1, -1]) + 1e-6


def minirocket(train: Tensor, labels: Tensor, test: Tensor) -> Tensor:
    """A ridge classifier's scores [N, K] on the features of MiniRocket (Dempster et al., 2021)."""
    from sklearn.linear_model import RidgeClassifierCV

    generator, both = torch.Generator().manual_seed(0), torch.cat([train, test])
    kernels = -torch.ones(84, 9).scatter_(
        1, torch.tensor([*itertools.combinations(range(9), 3)]), -2
    )
    levels, features = (torch.arange(1, BIASES + 1) * 0.618034) % 1, []
    for dilation in DILATIONS:
        sizes = (MAX_CHANNELS + 1) ** torch.rand(84, 1, generator=generator)
        ranks = torch.rand(84, both.shape[1], generator=generator).argsort(1)
        mixed = (ranks < sizes.floor()).float() @ both
        maps = F.conv1d(mixed, kernels[:, None], padding='same', dilation=dilation, groups=84)
        examples = maps[torch.randint(len(train), (84,), generator=generator), torch.arange(84)]
        features += [
            (maps > bias[:, None]).float().mean(2) for bias in examples.quantile(levels, 1)
        ]
    rows = torch.cat(features, 1).numpy()
    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10)).fit(rows[: len(train)], labels.numpy())
    scores = torch.from_numpy(ridge.decision_function(rows[len(train) :]))
    return scores if scores.dim() == 2 else torch.stack([-scores, scores], 1)


def decide(scores: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The best class, and its lead over the next three, which rejects better than its own score."""
    best = scores.topk(min(4, scores.shape[1])).values
    return scores.argmax(1).numpy(), (best[:, 0] - best[:, 1:].mean(1)).numpy()


CLASSIC = {'MiniRocket': minirocket, 'DTW': dtw}
