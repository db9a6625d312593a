"""What the video backbones share: a file of pretrained weights, and the input that they take."""

from pathlib import Path

import torch
from torch import Tensor

from mmossar.errors import InputError
from mmossar.extras import optional


def unit(clips: Tensor) -> Tensor:
    """Turn clips [N, 1, T, H, W, 3] of bytes, or in 0..1, into [N, T, H, W, 3] in 0..1."""
    return clips[:, 0] if clips.is_floating_point() else clips[:, 0] / 255


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a state dict from a torch or safetensors file, running no code from it."""
    if not path.is_file():
        raise InputError(
            f'There are no pretrained weights at {path}. Put the file there (docs/video.md says '
            'where to get it), or give its path as `backbone.weights`.'
        )
    safe = optional('safetensors.torch', 'timm') if path.suffix == '.safetensors' else None
    try:
        state = safe.load_file(path) if safe else torch.load(path, 'cpu', weights_only=True)
        state = state.get('state_dict', state)
        return {key.removeprefix('module.'): value.detach() for key, value in state.items()}
    except Exception as error:  # Unpickling a damaged file can raise anything.
        raise InputError(
            f'{path} is not a whole, plain state dict ({type(error).__name__}). Fetch it again.'
        ) from None
