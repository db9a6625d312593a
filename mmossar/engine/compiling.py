"""Train with the backbones compiled by ``torch.compile``."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
MAX_VARIANTS = 128


def check_compiler(options: Options, cuda_graphs: Any = False) -> None:
    """Compile one small function, so that what is missing shows before any training."""
    if cuda_graphs not in (None, False, True):
        raise InputError(f'`cuda_graphs` is {cuda_graphs!r}. Give True or False.')
    if not options:
        return
    if not isinstance(options, bool | dict):
        raise InputError(f"`compile` is {options!r}. Give True, or torch.compile's keywords.")
    try:
        if cuda_graphs and _captures(_keywords(options)):
            raise InputError(
                f'compile={options} records CUDA graphs of its own, which `cuda_graphs` cannot '
                "capture. Use compile=True, or the mode 'max-autotune-no-cudagraphs'."
            )
        torch.compile(lambda x: x.sin() + 1, **_keywords(options))(torch.ones(2).to(get_device()))
    except (RuntimeError, TypeError) as error:
        cause = str(getattr(error, 'inner_exception', error)).partition('\n')[0]
        raise InputError(
            f'torch.compile cannot run with compile={options}: {cause}. It needs a C++ compiler '
            "(g++, or the one that CXX names), Python's headers and, on a GPU, Triton. "
            'Install them, or train without compiling.'
        ) from None


@contextmanager
def compiled(network: nn.Module, options: Options, by_block: bool = False) -> Iterator[None]:
    """Compile the backbones for training steps. Evaluation and the state's keys stay as they are.

    The transforms have fixed the clips' length by then, so it causes no further graphs.
    ``by_block`` is for a fixed number of rows: equal blocks then share their compiled code.
    """
    recognizers = [each for each in network.modules() if options and isinstance(each, MultiStream)]
    parts: list[Any] = []
    for backbone in (backbone for each in recognizers for backbone in each.backbones):
        if isinstance(backbone, Backbone):
            parts += backbone.blocks if by_block else [backbone.blocks]
        else:
            parts.append(backbone)
    with ExitStack() as stack:
        if parts and by_block:  # All blocks are one function, compiled again for each shape.
            stack.enter_context(torch._dynamo.config.patch(recompile_limit=MAX_VARIANTS))
        for part in parts:
            forward = _in_training(type(part).forward, _keywords(options))
            stack.enter_context(replacing_forward(part, forward))
        yield


@contextmanager
def replacing_forward(module: nn.Module, forward: Callable[..., Tensor]) -> Iterator[None]:
    """Give one module another ``forward(self, ...)``."""
    own = vars(module).get('forward')
    module.forward = MethodType(forward, module)
    try:
        yield
    finally:
        del module.forward
        if own:
            module.forward = own


def _keywords(options: Options) -> dict[str, Any]:
    keywords: dict[str, Any] = dict(dynamic=False) | (options if isinstance(options, dict) else {})
    if keywords.get('backend', 'inductor') == 'inductor':  # torch takes a mode or options.
        mode = torch._inductor.list_mode_options(keywords.pop('mode', None) or 'default')
        keywords['options'] = DEFAULTS['options'] | mode | (keywords.get('options') or {})
    return keywords


def _captures(keywords: dict[str, Any]) -> bool:
    options = keywords.get('options') or {}
    return keywords.get('backend') == 'cudagraphs' or bool(options.get('triton.cudagraphs'))


def _in_training(forward: Callable[..., Tensor], keywords: dict[str, Any]) -> Callable[..., Tensor]:
    fast = torch.compile(forward, **keywords)

    def run(self: nn.Module, x: Tensor, *others: Any) -> Tensor:
        if not self.training:
            return forward(self, x, *others)
        if isinstance(self, Blocks) and others[0]:  # The rows vary with who is there.
            torch._dynamo.maybe_mark_dynamic(x, 0)
        return fast(self, x, *others)

    return run
