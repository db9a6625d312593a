"""Train with the backbones compiled by ``torch.compile``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.engine.launch import get_device
from mmossar.models.backbones.base import Backbone, Blocks
from mmossar.models.recognizers import MultiStream
from mmossar.utils.errors import InputError

Options = bool | dict[str, Any] | None  # the config's `compile`: True, or torch.compile's keywords
# Channels-last convolutions would leave the matrix products around them with slow strides.
DEFAULTS: dict[str, Any] = dict(options=dict(layout_optimization=False))


def check_compiler(options: Options) -> None:
    """Compile one small function, so that what is missing shows before any training."""
    if not options:
        return
    if not isinstance(options, bool | dict):
        raise InputError(f"`compile` is {options!r}. Give True, or torch.compile's keywords.")
    try:
        torch.compile(lambda x: x.sin() + 1, **_keywords(options))(torch.ones(2).to(get_device()))
    except (RuntimeError, TypeError) as error:
        cause = str(getattr(error, 'inner_exception', error)).partition('\n')[0]
        raise InputError(
            f'torch.compile cannot run with compile={options}: {cause}. It needs a C++ compiler '
            "(g++, or the one that CXX names), Python's headers and, on a GPU, Triton. "
            'Install them, or train without compiling.'
        ) from None


@contextmanager
def compiled(network: nn.Module, options: Options) -> Iterator[None]:
    """Compile the backbones for training steps. Evaluation and the state's keys stay as they are.

    The transforms have fixed the clips' length by then, so it causes no further graphs.
    """
    parts: list[Any] = [
        backbone.blocks if isinstance(backbone, Backbone) else backbone
        for module in network.modules()
        if options and isinstance(module, MultiStream)
        for backbone in module.backbones
    ]
    for part in parts:
        part.forward = MethodType(_in_training(type(part).forward, _keywords(options)), part)
    try:
        yield
    finally:
        for part in parts:
            del part.forward


def _keywords(options: Options) -> dict[str, Any]:
    return dict(dynamic=False) | (options if isinstance(options, dict) else DEFAULTS)


def _in_training(forward: Callable[..., Tensor], keywords: dict[str, Any]) -> Callable[..., Tensor]:
    fast = torch.compile(forward, **keywords)

    def run(self: nn.Module, x: Tensor, *others: Any) -> Tensor:
        if not self.training:
            return forward(self, x, *others)
        if isinstance(self, Blocks) and others[0]:  # The rows vary with who is there.
            torch._dynamo.maybe_mark_dynamic(x, 0)
        return fast(self, x, *others)

    return run
