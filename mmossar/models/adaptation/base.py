"""The base of the published adaptation methods, which work on temporal segment features."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmossar.models.ranks import gather
from mmossar.models.recognizers import MultiStream
from mmossar.structures import Batch
from mmossar.utils.errors import InputError


class SpanRecognizer(MultiStream):
    """Run any backbone on each of c segments of a clip, and ``embed`` their features [N, c, D].

    A method's losses get the features of all ranks, so it is written as for one.
    """

    adapts = True
    min_spans = 1
    takes_losses = False

    def __init__(self, *, spans: int, **settings: Any) -> None:
        super().__init__(spans=spans, **settings)
        self.spans, self.head_width = spans, self.width_for(self.backbones[0].out_channels)
        name = type(self).__name__
        if len(self.streams) > 1:
            raise InputError(f'{name} takes one of `method.streams`. List only one.')
        if spans < self.min_spans:
            raise InputError(f'{name} needs `data.spans` of {self.min_spans} or more.')

    @property
    def head(self) -> Any:
        return self.heads[0]

    def embed(self, segments: Tensor) -> Tensor:
        """Aggregate segment features [N, c, D] into the head's input, [N, W]."""
        raise NotImplementedError

    def maps(self, batch: Batch) -> list[Tensor]:
        frames = batch.poses.shape[2]
        if frames % self.spans:
            raise InputError(
                f'The transforms give {frames} frames, which do not make {self.spans} equal spans. '
                'Change `data.spans`, or `data.frames`, or the `frames` that a transform states.'
            )
        # Each segment is a clip of its own, so that no order leaks from one into the next.
        poses = batch.poses.unflatten(2, (self.spans, -1)).transpose(1, 2).flatten(0, 1)
        present = batch.present.repeat_interleave(self.spans, 0)
        (grid,) = super().maps(replace(batch, poses=poses, present=present))
        return [grid.mean((2, 3)).unflatten(0, (-1, self.spans)).mT[..., None]]

    def pool(self, grid: Tensor) -> Tensor:
        return self.embed(grid[..., 0].mT)

    def features(self, *batches: Batch) -> list[Tensor]:
        """Each batch's segment features on all ranks, [N, c, D], from one pass of the backbone."""
        poses = torch.cat([batch.poses for batch in batches])
        present = torch.cat([batch.present for batch in batches])
        (grid,) = self.maps(replace(batches[0], poses=poses, present=present))
        shards = grid[..., 0].mT.split(list(map(len, batches)))
        return [gather(shard, batch.total) for shard, batch in zip(shards, batches)]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        features, labels = self.passes(batch), gather(batch.labels, batch.total)
        with torch.autocast(labels.device.type, enabled=False):
            terms = self.terms(labels, *features)
        return {f'loss_{name}': term for name, term in terms.items()}

    def passes(self, batch: Batch) -> list[Tensor]:
        """Run the backbone on a step's clips. By default: the source's and the target's at once."""
        return self.features(batch, *filter(None, [batch.target]))

    def terms(self, labels: Tensor, *features: Tensor) -> dict[str, Tensor]:
        """The weighted losses, by name, from the source's labels and what ``passes`` gave."""
        raise NotImplementedError
