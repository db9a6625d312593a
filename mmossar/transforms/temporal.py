"""Temporal cropping and resampling to a fixed number of frames."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mmossar.registry import TRANSFORMS
from mmossar.structures import Batch
from mmossar.utils.checks import check_fraction, check_positive_int

PARTS = 10_000  # of a clip; a crop counted in whole parts rounds alike in every runtime


def sample_frames(poses: Tensor, times: Tensor) -> Tensor:
    """Interpolate clips [N, M, T, V, C] linearly at fractional frames [N, T']."""
    clips = torch.arange(poses.shape[0], device=poses.device)[:, None]
    frames = poses.transpose(1, 2).flatten(3)  # ONNX Runtime Web indexes four axes at most.
    before, after = frames[clips, times.floor().long()], frames[clips, times.ceil().long()]
    blend = (times - times.floor()).to(poses.dtype)[..., None, None]
    blended = (before + blend * (after - before)).unflatten(3, poses.shape[3:])
    return blended.transpose(1, 2).contiguous()


@TRANSFORMS.register_module()
class CropResize(nn.Module):
    """Crop each clip in time, and resample the crop to ``frames`` frames.

    Args:
        frames: The length of every output clip.
        train_share: Training keeps a random crop, from this fraction of the clip to all of it.
        min_frames: Training keeps at least this many frames, where the clip has them.
        test_share: Testing keeps a centre crop of this fraction.
    """

    def __init__(
        self, frames: int, train_share: float = 0.5, min_frames: int = 64, test_share: float = 0.95
    ) -> None:
        super().__init__()
        self.frames = check_positive_int("CropResize's frames", frames)
        self.train_share = check_fraction("CropResize's train_share", train_share)
        self.min_frames = check_positive_int("CropResize's min_frames", min_frames)
        self.test_share = check_fraction("CropResize's test_share", test_share)

    def forward(self, batch: Batch) -> Batch:
        # A browser has no float64.
        dtype = torch.float32 if torch.compiler.is_exporting() else torch.float64
        lengths = batch.lengths.to(dtype)[:, None]
        if self.training:
            kept = torch.empty_like(lengths).uniform_(self.train_share, 1)
            span = (kept * lengths).floor().clamp(min=self.min_frames).minimum(lengths)
            start = (torch.rand_like(lengths) * (lengths - span + 1)).floor()
        else:
            cut = round((1 - self.test_share) * PARTS)
            start = (batch.lengths[:, None] * cut // (2 * PARTS)).to(dtype)
            span = lengths - 2 * start
        middles = (torch.arange(self.frames, device=lengths.device) + 0.5).to(dtype) / self.frames
        times = start + (middles * span - 0.5).clamp(min=0).minimum(span - 1)
        return replace(
            batch,
            poses=sample_frames(batch.poses, times),
            lengths=torch.full_like(batch.lengths, self.frames),
        )
