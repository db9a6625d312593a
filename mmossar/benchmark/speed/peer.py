"""A third-party model, named by import path, as a speed test's baseline: the peer."""

import copy
import functools
import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from torch import Tensor, nn

from mmossar.utils.errors import InputError


@contextmanager
def _as_input_error(name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The peer is the user's own program: any fault in it is theirs.
        raise InputError(f'The peer {name}: {type(error).__name__}: {error}. {remedy}') from error


class Peer(nn.Module):
    """Turn [N, C, T, V, M] into logits [N, K], from whatever ``model`` returns first."""

    def __init__(self, name: str, model: nn.Module) -> None:
        super().__init__()
        self.name, self.model = name, model

    def forward(self, clips: Tensor) -> Tensor:
        shape = list(clips.shape)
        with _as_input_error(
            self.name, f'It must turn [N, C, T, V, M] = {shape} into logits [N, K].'
        ):
            output = self.model(clips)
            output = list(output.values()) if isinstance(output, Mapping) else output
            output = output[0] if isinstance(output, tuple | list) else output
            if output.ndim < 2 or len(output) != len(clips):
                raise ValueError(f'its output has the shape {list(output.shape)}')
            if self.training and not output.requires_grad:
                raise ValueError('its output depends on no trainable parameter')
        return output if output.ndim == 2 else output.flatten(2).mean(2)

    def copy(self) -> 'Peer':
        with _as_input_error(self.name, 'Several streams and --peer-flags need deep copies of it.'):
            return copy.deepcopy(self)

    def compiled(self) -> 'Peer':
        """The same weights, under ``torch.compile``."""
        return Peer(self.name, torch.compile(self.model, dynamic=False))  # type: ignore[arg-type]


def load_peer(name: str, arguments: Mapping[str, Any]) -> Peer:
    """Build ``MODULE:FACTORY``. A dotted key of ``arguments`` reaches into a dict.

    MODULE is a dotted name, looked for in the current folder too, or a ``.py`` file. FACTORY is a
    class, a function or a ready model.
    """
    module, _, attribute = name.rpartition(':')
    if not module or not attribute:
        raise InputError(f'The peer {name!r} is not MODULE:FACTORY, as in model.ctrgcn:Model.')
    if module.endswith('.py'):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    sys.path.insert(0, str(Path.cwd()))
    with _as_input_error(
        name, 'Check the names, and run from its folder or add that to PYTHONPATH.'
    ):
        factory: Any = functools.reduce(
            getattr, attribute.split('.'), importlib.import_module(module)
        )
    with _as_input_error(
        name, 'It must build a torch.nn.Module; give its arguments with --peer-args.'
    ):
        keywords = Config()
        keywords.merge_from_dict(dict(arguments))
        ready = isinstance(factory, nn.Module) and not arguments
        model = factory if ready else factory(**keywords.to_dict())
        if not list(model.parameters()):
            raise ValueError('it has no parameters')
    return Peer(name, model.float())
