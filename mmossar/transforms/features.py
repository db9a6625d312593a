"""Segment-based temporal sampling of precomputed features."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.registry import TRANSFORMS
from mmossar.structures import Batch, send
from mmossar.utils.checks import check_non_negative, check_positive_int


@TRANSFORMS.register_module()
class DrawFeatures(nn.Module):
    """Turn stored features [N, augmentations, steps, 1, D] into [N, 1, ``spans``, 1, D].

    Training samples an augmentation of each clip, and a step in each segment. A clip that has only
    one gets feature ``dropout`` instead. Testing averages each segment of the unaugmented clip.
    """

    takes = 'features'

    def __init__(self, spans: int = 3, dropout: float = 0.2) -> None:
        super().__init__()
        self.spans = check_positive_int('spans', spans)
        self.dropout = check_non_negative("DrawFeatures's dropout", dropout, below=1)

    def forward(self, batch: Batch) -> Batch:
        stored, width = batch.poses[:, :, :, 0], batch.lengths[:, None] / self.spans
        starts = width * torch.arange(self.spans, device=width.device)
        if self.training:
            steps = (starts + width * torch.rand_like(starts)).long()
            steps = steps.minimum(batch.lengths[:, None] - 1)
            views = send(batch.present.sum(1, keepdim=True), steps.device)
            features = self._draw(stored, views, steps)
        else:
            edges = torch.arange(stored.shape[2], device=width.device)
            shared = (starts + width)[..., None].minimum(edges + 1) - starts[..., None].maximum(
                edges
            )
            features = (shared.clamp(min=0) / width[..., None]).to(stored) @ stored[:, 0]
        return replace(
            batch,
            poses=features[:, None, :, None],
            lengths=torch.full_like(batch.lengths, self.spans),
            present=batch.present[:, :1],
        )

    def _draw(self, stored: Tensor, views: Tensor, steps: Tensor) -> Tensor:
        clips = torch.arange(len(stored), device=stored.device)[:, None]
        features = stored[clips, torch.randint_like(views, 2**30) % views, steps]
        kept = F.dropout(torch.ones_like(features[:, :1]), self.dropout)
        return torch.where(views[..., None] > 1, features, features * kept)
