"""The benchmark's noise and occlusion conditions, which act in training and in testing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from mmossar.registry import TRANSFORMS
from mmossar.structures import Batch, send
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError


class Corruption(nn.Module):
    """A corruption that is resampled in training, and fixed by the seed and the clip in testing."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed

    def generators(self, batch: Batch) -> Iterator[np.random.Generator]:
        seed = int(torch.randint(2**62, ())) if self.training else self.seed
        return (np.random.default_rng([seed, clip]) for clip in batch.ids.tolist())


@TRANSFORMS.register_module()
class GaussianNoise(Corruption):
    """Add Gaussian noise of standard deviation ``std``, in the data's unit, to every coordinate."""

    def __init__(self, std: float = 0.3, seed: int = 0) -> None:
        super().__init__(seed)
        self.std = check_non_negative("GaussianNoise's std", std)

    def forward(self, batch: Batch) -> Batch:
        poses = batch.poses
        draws = [rng.standard_normal(poses.shape[1:], np.float32) for rng in self.generators(batch)]
        noise = send(torch.from_numpy(np.stack(draws)), poses.device).to(poses)
        in_view = (poses != 0).flatten(3).any(-1)[..., None, None]
        return replace(batch, poses=poses + self.std * noise * in_view)


@TRANSFORMS.register_module()
class Occlusion(Corruption):
    """Zero a fraction of each person's (frame, joint) pairs, drawn per clip from ``shares``."""

    def __init__(self, shares: tuple[float, ...] = (0.1, 0.2, 0.3), seed: int = 0) -> None:
        super().__init__(seed)
        if not isinstance(shares, list | tuple) or not shares:
            raise InputError(f"Occlusion's shares is {shares!r}. Give a list, such as [0.1, 0.2].")
        self.shares = [
            check_non_negative("One of Occlusion's shares", share, below=1) for share in shares
        ]

    def forward(self, batch: Batch) -> Batch:
        _, people, frames, joints, _ = batch.poses.shape
        cells = np.tile(np.arange(frames * joints), (people, 1))
        kept = [
            rng.permuted(cells, axis=1) >= round(rng.choice(self.shares) * frames * joints)
            for rng in self.generators(batch)
        ]
        mask = torch.from_numpy(np.stack(kept)).view(-1, people, frames, joints, 1)
        return replace(batch, poses=batch.poses * send(mask, batch.poses.device))
