"""Outlier exposure (Hendrycks et al., ICLR 2019)."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmossar.models.ranks import gather
from mmossar.models.recognizers.multistream import MultiStream
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch
from mmossar.utils.checks import check_non_negative


@RECOGNIZERS.register_module()
class OutlierExposure(MultiStream):
    """Add ``weight`` times the cross-entropy from the uniform distribution, on the outliers.

    They come as ``batch.target``, and share a pass, and so batch statistics, with the known clips.
    """

    takes_outliers = True

    def __init__(self, *, weight: float = 0.5, **settings: Any) -> None:
        super().__init__(**settings)
        self.weight = check_non_negative("OutlierExposure's weight", weight)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        outliers = batch.target
        assert outliers is not None
        both = replace(
            batch,
            poses=torch.cat([batch.poses, outliers.poses]),
            present=torch.cat([batch.present, outliers.present]),
        )
        outputs = self.outputs(both, self.loss_inputs)
        logits = gather(outputs.logits[len(batch) :], outliers.total)
        to_uniform = (logits.logsumexp(2) - logits.mean(2)).mean(0).sum()
        losses = self.labelled_losses(outputs[: len(batch)], batch)
        return dict(losses, loss_outliers=self.weight * to_uniform)
