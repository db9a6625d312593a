"""Turn videos into features, plain and under several augmentations."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmossar.datasets.videos import VideoStore
from mmossar.engine.checks import check_modality
from mmossar.engine.inference import fills_gpu, within_memory
from mmossar.engine.launch import get_device
from mmossar.models.preprocessor import Preprocessor
from mmossar.models.protocols import Pretrained
from mmossar.poses.clip import Clip
from mmossar.registry import BACKBONES
from mmossar.structures import Batch, as_floats

GPU_FRAMES = 512  # in a batch that fills a GPU


class Features(Clip):
    """A video's features [views, steps, 1, D], in which a zero is a value like any other."""

    def __post_init__(self) -> None:
        pass


class Encoder:
    """A backbone with its transforms. Per-frame features have one view, and are only packed."""

    def __init__(
        self, settings: Mapping[str, Any], videos: VideoStore, steps: int, views: int
    ) -> None:
        settings = dict(settings)
        transforms = settings.pop('transforms', None) or {}
        check_modality(settings, transforms, videos.modality)
        context = dict(layout=videos.layout, channels=videos.coords, people=1, spans=steps, seed=0)
        torch.manual_seed(0)
        self.backbone = BACKBONES.build(settings, **context)
        if isinstance(self.backbone, Pretrained):
            self.backbone.init_weights()
        self.backbone.to(get_device()).eval()
        rgb = videos.modality == 'video'
        self.transforms = Preprocessor(transforms if rgb else {}, **context).to(get_device())
        self.steps, self.views = steps, views if rgb else 1
        self.frames = steps * getattr(self.backbone, 'step_frames', 1)
        self.is_batched = rgb and fills_gpu(self.transforms.device)
        self.videos_at_once = max(self.is_batched * GPU_FRAMES // (self.views * self.frames), 1)
        digest = hashlib.sha256(repr((transforms, self.frames, steps, self.views)).encode())
        for tensor in self.backbone.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self.digest = digest.hexdigest()

    @torch.no_grad()
    def __call__(self, videos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Turn each video's frames into [views, steps, 1, D]. View 0 is plain."""
        views = (view for frames in videos for view in self._views(frames))
        if self.is_batched:
            parts = within_memory(self._pooled, torch.cat(list(map(as_floats, views))))
        else:
            parts = list(map(self._pooled, views))
        return list(torch.cat(parts).view(len(videos), self.views, self.steps, 1, -1).cpu().numpy())

    def _views(self, frames: np.ndarray) -> Iterator[Tensor]:
        """Each view's steps as clips of their own, [steps, 1, T, ...]."""
        torch.manual_seed(zlib.crc32(frames.data))  # The views depend on the video alone.
        one = torch.ones(1, dtype=torch.long)
        clip = torch.from_numpy(frames)[None, None]
        batch = Batch(clip, one * len(frames), one[None].bool(), one, one, 1)
        for view in range(self.views):
            seen = self.transforms.train(view > 0)(batch)['batch'].poses
            yield seen[0, 0].unflatten(0, (self.steps, 1, -1))

    def _pooled(self, clips: Tensor) -> Tensor:
        return self.backbone(clips).mean((2, 3))
