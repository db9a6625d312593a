"""The transforms, as a recognizer's data preprocessor."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from torch import nn

from mmossar.registry import TRANSFORMS
from mmossar.structures import Batch


class Preprocessor(BaseDataPreprocessor):
    """Move a batch to the model's device and transform it there. A None transform is skipped."""

    twins = False  # whether training gives each batch a second augmentation

    def __init__(self, transforms: Mapping[str, Any], **context: Any) -> None:
        super().__init__()
        steps = {name: TRANSFORMS.build(cfg, **context) for name, cfg in transforms.items() if cfg}
        self.transforms = nn.Sequential(OrderedDict(steps))

    def forward(self, batch: Batch, training: bool = False) -> dict[str, Batch]:  # type: ignore[override]
        # Half precision would round positions to about a centimetre.
        with torch.autocast(self.device.type, enabled=False):
            return dict(batch=self._transformed(batch, training))

    def _transformed(self, batch: Batch, training: bool) -> Batch:
        batch = batch.to(self.device)
        return replace(
            batch.transformed(self.transforms),
            twin=batch.transformed(self.transforms) if self.twins and training else None,
            target=batch.target and self._transformed(batch.target, training),
        )
