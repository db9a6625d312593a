"""Find where in a clip something happens, and resample that part."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mmossar.registry import TRANSFORMS
from mmossar.structures import Batch
from mmossar.transforms.canonical import radius, warp_randomly, weighted_mean
from mmossar.utils.checks import check_fraction, check_non_negative, check_positive_int

COARSE = 40  # frames in which the activity is sought
ONSET = 0.15  # of the greatest departure from the first or last pose
STILL = 0.1  # body radii; a smaller departure is noise
MARGIN = 0.08  # of the activity's length, kept on each side of it


def sample(poses: Tensor, times: Tensor, width: Tensor) -> Tensor:
    """Poses [N, M, T, V, C] at the frames [N, T'], by a triangular kernel of ``width`` [N].

    A joint that is missing there is filled in from its nearest sightings.
    """
    frames = torch.arange(poses.shape[2], device=poses.device)
    apart = ((times[..., None] - frames) / width.clamp(min=1)[:, None, None]).abs()
    return weighted_mean(poses, (1 - apart).relu() + 1e-4 / (1 + apart.square()).square())


def _idle(poses: Tensor) -> Tensor:
    """For how many frames the poses [N, T, J, C], in body radii, stay near the first, [N]."""
    departure = (poses - poses[:, :1]).square().sum(3).amax(2).sqrt()
    peak = departure.amax(1, keepdim=True)
    near = (1.5 - departure / (ONSET * peak).clamp(min=STILL)).clamp(0, 1)
    so_far = near[:, None] + torch.ones(poses.shape[1], poses.shape[1], device=poses.device).triu(1)
    # A held posture has no onset, and is kept whole.
    return (so_far.amin(2).sum(1) - 1) * (peak[:, 0] / STILL - 2).clamp(0, 1)


def _speeds(poses: Tensor) -> Tensor:
    """The RMS step of poses [N, T, J, C], in radii, over their RMS distance from the mean, [N].

    It is the motion's frequency, whatever its size or repetitions. A held posture has none.
    """
    offsets = (poses - poses.mean(1, keepdim=True)).square().sum(3)
    steps = (poses - torch.cat([poses[:, :1], poses[:, :-1]], 1)).square().sum(3)
    moves = (offsets.amax((1, 2)).sqrt() / STILL - 1.5).clamp(0, 1)
    return moves * (steps.mean((1, 2)) / (offsets.mean((1, 2)) + 1e-9)).sqrt()


@TRANSFORMS.register_module()
class ResampleActive(nn.Module):
    """Cut the idle frames off both ends of each clip, and bring the rest to ``frames`` frames.

    Training keeps from ``train_share`` of the rest to all of it, and changes its pace by up to
    ``warp``. Testing gives the batch its ``speeds``.
    """

    def __init__(self, frames: int = 24, train_share: float = 0.7, warp: float = 0.5) -> None:
        super().__init__()
        self.frames = check_positive_int("ResampleActive's frames", frames)
        self.train_share = check_fraction("ResampleActive's train_share", train_share)
        self.warp = check_non_negative("ResampleActive's warp", warp, below=1)

    def forward(self, batch: Batch) -> Batch:
        poses, device = batch.poses, batch.poses.device
        last = batch.lengths.to(poses.dtype)[:, None] - 1
        step = last / (COARSE - 1)
        coarse = sample(poses, torch.arange(COARSE, device=device) * step, 1.5 * step[:, 0])
        size = radius(coarse[:, :1])
        coarse = (coarse / size).transpose(1, 2).flatten(2, 3)
        before, after = _idle(torch.cat([coarse, coarse.flip(1)]))[:, None].chunk(2)
        length = (COARSE - 1 - before - after).clamp(min=2) * step
        times = torch.linspace(-MARGIN, 1 + MARGIN, self.frames, device=device)
        if self.training:
            times = warp_randomly(times, last, self.train_share, self.warp)
        times = torch.minimum((before * step + times * length).relu(), last)
        steps = length[:, 0] * (1 + 2 * MARGIN) / self.frames
        poses, speeds = sample(poses, times, steps), None
        if not self.training:
            frames = (times[:, -1] - times[:, 0]).clamp(min=1) / max(self.frames - 1, 1)
            speeds = _speeds((poses / size).transpose(1, 2).flatten(2, 3)) / frames
        lengths = torch.full_like(batch.lengths, self.frames)
        return replace(batch, poses=poses, lengths=lengths, speeds=speeds)
