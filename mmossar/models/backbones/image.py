"""An image network from timm, run on each frame."""

from typing import Any

import torch
from torch import Tensor, nn

from mmossar.models.backbones.pretrained import load_weights, unit
from mmossar.registry import BACKBONES
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional


@BACKBONES.register_module()
class Timm(nn.Module):
    """A pretrained image network of timm, on each frame of RGB video.

    Args:
        name: One of ``timm.list_pretrained()``.
        pretrained: Whether training starts from its published weights, which timm downloads.
        weights: A file of weights to start from instead.
    """

    takes = 'video'
    step_frames = 1
    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str = 'resnet18.a1_in1k', pretrained: bool = True, weights: str | None = None
    ) -> None:
        super().__init__()
        self.name, self.pretrained, self.weights = str(name), pretrained, weights
        if ':' in self.name or not optional('timm', 'timm').is_model(self.name):
            raise InputError(f'timm has no model {name!r}. `timm.list_pretrained()` shows them.')
        self.network = self._create(f'timm cannot build {name}', 'Check the part after the dot.')
        self.out_channels = getattr(self.network, 'head_hidden_size', self.network.num_features)
        pretraining = self.network.pretrained_cfg
        self.size = (
            tuple(pretraining['input_size'][1:]) if pretraining.get('fixed_input_size') else None
        )
        for key in 'mean', 'std':
            self.register_buffer(key, torch.tensor(pretraining[key]))

    def _create(self, fault: str, remedy: str, **settings: Any) -> Any:
        try:
            return optional('timm', 'timm').create_model(self.name, num_classes=0, **settings)
        except Exception as error:  # The hub's client has many errors of its own.
            cause = ' '.join(str(error).split())[:200]
            raise InputError(f'{fault} ({cause}). {remedy}') from None

    def init_weights(self) -> None:
        if self.weights:
            heads = self.network.pretrained_cfg.get('classifier') or ()
            heads = [heads] if isinstance(heads, str) else heads
            load_weights(self.network, self.weights, heads, 'Set `backbone.name` to its model.')
        elif self.pretrained:
            words = f'{self.name} cannot be downloaded', 'Give a file as `backbone.weights`.'
            self.network.load_state_dict(self._create(*words, pretrained=True).state_dict())

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn RGB clips [N, 1, T, H, W, 3] into each frame's pooled features, [N, D, T, 1]."""
        if self.size not in (None, clips.shape[3:5]):
            raise InputError(
                f'{self.name} takes frames of {self.size} pixels, not {tuple(clips.shape[3:5])}. '
                'Set `crop` to that, and `size` to at least that (docs/video.md).'
            )
        images = ((unit(clips) - self.mean) / self.std).flatten(0, 1).permute(0, 3, 1, 2)
        return self.network(images).unflatten(0, (len(clips), -1)).transpose(1, 2)[..., None]
