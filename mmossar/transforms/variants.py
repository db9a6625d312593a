"""A resampled clip as it would be if done twice, or filmed by a slow camera."""

import torch
from torch import Tensor

from mmossar.transforms.activity import sample

PAUSES = 0.1, 0.5  # in lengths of the action; a class's first variants are done twice with these


def twice(poses: Tensor, pause: Tensor) -> Tensor:
    """Play poses [N, M, T, V, C] twice in T frames, with a pause [N] in lengths of the action."""
    last, pause = poses.shape[2] - 1, pause[:, None]
    # The margin around the two is wider too, as far as the clip has idle frames to give.
    margin = pause.clamp(max=0.4) / 4
    clock = torch.linspace(0, 1, last + 1, device=poses.device) * (2 + pause + 2 * margin) - margin
    times = torch.where(clock < 1 + pause / 2, clock, clock - 1 - pause).clamp(0, 1)
    return sample(poses, times * last, 2 + pause[:, 0])


def slow_camera(poses: Tensor, step: Tensor, phase: Tensor) -> Tensor:
    """Keep a frame every ``step`` [N], shifted by ``phase`` [N] of a step, and interpolate."""
    frames = torch.arange(poses.shape[2], device=poses.device)
    step, phase, one = step[:, None], phase[:, None], torch.ones_like(step)
    kept = sample(poses, ((frames - phase) * step).clamp(0, len(frames) - 1), one)
    return sample(kept, frames / step + phase, one)
