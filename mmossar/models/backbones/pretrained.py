"""What the video backbones share: a file of pretrained weights, and the input that they take."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from torch import Tensor, nn

from mmossar.datasets.paths import locate
from mmossar.datasets.tensors import load_tensors
from mmossar.structures import as_floats
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional


def unit(clips: Tensor) -> Tensor:
    """Turn clips [N, 1, T, H, W, 3] of bytes, or in 0..1, into [N, T, H, W, 3] in 0..1."""
    return as_floats(clips[:, 0])


def load_weights(network: nn.Module, location: str, heads: Iterable[str], remedy: str) -> None:
    """Set every tensor of ``network`` from a file, leaving out the file's classifiers."""
    path, dropped = locate(location), tuple(f'{head}.' for head in heads)
    state = {key: value for key, value in read_state(path).items() if not key.startswith(dropped)}
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        cause = textwrap.shorten(str(error).splitlines()[1], 160)
        raise InputError(f'{path} does not fit the backbone ({cause}). {remedy}') from None


def read_state(path: Path) -> dict[str, Tensor]:
    """Read a state dict from a torch or safetensors file, running no code from it."""
    if not path.is_file():
        raise InputError(
            f'There are no pretrained weights at {path}. Put the file there (docs/video.md says '
            'where to get it), or give its path as `backbone.weights`.'
        )
    safe = optional('safetensors.torch', 'timm') if path.suffix == '.safetensors' else None
    try:
        state = safe.load_file(path) if safe else load_tensors(path, str(path))
        state = state.get('state_dict', state)
        return {key.removeprefix('module.'): value.detach() for key, value in state.items()}
    except Exception as error:  # Unpickling a damaged file can raise anything.
        raise InputError(
            f'{path} is not a whole, plain state dict ({type(error).__name__}). Fetch it again.'
        ) from None
