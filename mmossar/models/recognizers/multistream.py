"""The base recognizer, with one network for each input stream."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmossar.models.preprocessor import Preprocessor
from mmossar.models.ranks import gather
from mmossar.registry import BACKBONES, HEADS, LOSSES, RECOGNIZERS, STREAMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch, Outputs
from mmossar.utils.errors import InputError


def recognizer_for(*losses: Any) -> str:
    """The type of recognizer that one of these losses declares, or else the base."""
    return next((loss.recognizer for loss in losses if hasattr(loss, 'recognizer')), 'MultiStream')


@RECOGNIZERS.register_module()
class MultiStream(BaseModel):
    """A backbone and a head for each stream, trained together, with optional auxiliary losses."""

    parents: Tensor
    backbones: Any
    heads: Any
    has_idle_parameters = False  # whether some step leaves a parameter without a gradient
    adapts = False  # whether each step needs ``batch.target``
    takes_outliers = False  # whether ``method.outliers`` fills it instead
    stages = 1  # how often the schedule is run, each time with a new optimizer
    head_type: type = object  # the class of head that it needs
    pretexts = 1  # the labels that it trains on for each class
    provides: tuple[str, ...] = ()  # its own extras, beside the head's
    takes_losses = True  # whether it applies ``method.losses``

    def __init__(
        self,
        *,
        backbone: Mapping[str, Any],
        head: Mapping[str, Any],
        streams: Sequence[str],
        losses: Mapping[str, Any],
        transforms: Mapping[str, Any],
        layout: Layout | str | Mapping[str, Any],
        classes: int,
        channels: int,
        people: int,
        frames: int,
        seed: int,
        spans: int = 1,
    ) -> None:
        layout = Layout.of(layout)
        context = dict(
            layout=layout, channels=channels, people=people, frames=frames, spans=spans, seed=seed
        )
        super().__init__(data_preprocessor=Preprocessor(transforms, **context))
        self.register_buffer('parents', torch.tensor(layout.parents), persistent=False)
        self.streams = [STREAMS.find(name) for name in streams]
        probe = torch.arange(2.0 * len(layout.joints)).square().view(1, 1, 2, -1, 1)
        for name, stream in zip(streams, self.streams):
            if not stream(probe.expand(-1, -1, -1, -1, channels), self.parents).any():
                raise InputError(
                    f'The stream {name} is always zero in the layout {layout.name}, which has no '
                    'bones. Take it out of `method.streams`.'
                )
        self.backbones = nn.ModuleList(BACKBONES.build(backbone, **context) for _ in streams)
        context.update(width=self.width_for(self.backbones[0].out_channels), classes=classes)
        self.heads = nn.ModuleList(HEADS.build(head, **context) for _ in streams)
        context.update(stream_count=len(streams))
        self.losses = nn.ModuleDict(
            {name: LOSSES.build(cfg, **context) for name, cfg in losses.items() if cfg}
        )
        own = type(self).__name__
        if self.losses and not self.takes_losses:
            raise InputError(f'{own} takes no `method.losses`. Remove them.')
        for loss in self.losses.values():
            if not isinstance(self, RECOGNIZERS.find(recognizer_for(loss))):
                raise InputError(
                    f'{type(loss).__name__} needs `method.type` to be {recognizer_for(loss)}, '
                    f'not {own}. Choose another method or loss.'
                )
        if not isinstance(self.heads[0], self.head_type):
            raise InputError(f'{own} needs `method.head.type` to be {self.head_type.__name__}.')

    def forward(self, batch: Batch, mode: str = 'predict', wanted: Collection[str] = ()) -> Any:  # type: ignore[override]
        """Return a transformed batch's ``Outputs``, or in 'loss' mode its named losses."""
        return self.loss(batch) if mode == 'loss' else self.outputs(batch, wanted)

    def width_for(self, channels: int) -> int:
        """The width of the features that ``pool`` gives for a map with this many channels."""
        return channels

    def maps(self, batch: Batch) -> list[Tensor]:
        """Each stream's feature map, [N, D, T, V]."""
        inputs = batch.floats
        return [
            backbone(stream(inputs, self.parents), batch.present).to(inputs.dtype)
            for stream, backbone in zip(self.streams, self.backbones)
        ]

    def pool(self, grid: Tensor) -> Tensor:
        return grid.mean((2, 3))

    def outputs(self, batch: Batch, wanted: Collection[str] = ()) -> Outputs:
        maps = self.maps(batch)
        with torch.autocast(batch.poses.device.type, enabled=False):
            features = [self.pool(grid) for grid in maps]
            logits = [head(feature) for head, feature in zip(self.heads, features)]
            parts = list(zip(self.heads, features, maps))
            extras = {
                name: torch.stack([getattr(head, name)(z, grid) for head, z, grid in parts], 1)
                for name in sorted(set(wanted) - {'linear'})
            }
        linear = None
        if 'linear' in wanted:
            weights, biases = zip(*(head.linear() for head in self.heads))
            linear = torch.stack(weights), torch.stack(biases)
        return Outputs(torch.stack(logits, 1), torch.stack(features, 1), extras, linear)

    @property
    def loss_inputs(self) -> set[str]:
        """The extras that the auxiliary losses require."""
        return {name for loss in self.losses.values() for name in getattr(loss, 'requires', ())}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.labelled_losses(self.outputs(batch, self.loss_inputs), batch)

    def labelled_losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """The heads' and the auxiliary losses, over the clips of all ranks."""
        gathered = partial(gather, total=batch.total)
        outputs, labels = outputs.map(gathered), gathered(batch.labels)
        with torch.autocast(labels.device.type, enabled=False):
            own = [
                head.loss(outputs.logits[:, stream], outputs.features[:, stream], labels)
                for stream, head in enumerate(self.heads)
            ]
            auxiliary: dict[str, Tensor] = {}
            for name, loss in self.losses.items():
                auxiliary |= _terms(name, loss(outputs, labels))
        return dict(loss_head=torch.stack(own).sum(), **auxiliary)


def _terms(name: str, value: Tensor | Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Name what a loss gave. As in mmengine, a dict's keys without 'loss' are only logged."""
    if not isinstance(value, Mapping):
        return {f'loss_{name}': value}
    if not any('loss' in key for key in value):
        raise InputError(
            f'The loss {name} gives the terms {", ".join(value)}, of which none would be trained '
            "on. Put 'loss' in the name of each that should be."
        )
    own = name.replace('loss', '')
    return {f'{key}_{own}': term for key, term in value.items()}
