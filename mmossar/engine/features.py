"""Turn one video into features, plain and under several augmentations."""

import hashlib
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from mmossar.datasets.videos import VideoStore
from mmossar.engine.checks import check_modality
from mmossar.engine.launch import get_device
from mmossar.models.preprocessor import Preprocessor
from mmossar.models.protocols import Pretrained
from mmossar.poses.clip import Clip
from mmossar.registry import BACKBONES
from mmossar.structures import Batch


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
        digest = hashlib.sha256(repr((transforms, self.frames, steps, self.views)).encode())
        for tensor in self.backbone.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self.digest = digest.hexdigest()

    @torch.no_grad()
    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Turn one video's frames into [views, steps, 1, D]. View 0 is plain."""
        torch.manual_seed(zlib.crc32(frames.data))  # The views depend on the video alone.
        one = torch.ones(1, dtype=torch.long)
        clip = torch.from_numpy(frames)[None, None]
        batch, views = Batch(clip, one * len(frames), one[None].bool(), one, one, 1), []
        for view in range(self.views):
            seen = self.transforms.train(view > 0)(batch)['batch'].poses
            views.append(self.backbone(seen[0, 0].unflatten(0, (self.steps, 1, -1))).mean((2, 3)))
        return torch.stack(views)[:, :, None].cpu().numpy()
