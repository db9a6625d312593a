"""Replay the backbones' training passes as CUDA graphs, so that a GPU does not wait for Python."""

import itertools
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.engine.capture import CapturedPass
from mmossar.engine.compiling import compiled, replacing_forward
from mmossar.engine.launch import get_device
from mmossar.models.backbones.base import Backbone, Blocks
from mmossar.models.backbones.norm import Copies

MAX_SHAPES = 2  # a source and a target batch; each holds its own activations for the whole run
MAX_SIGNATURES = 64


def can_capture() -> bool:
    return get_device() == 'cuda'


def replays(cfg: Mapping[str, Any]) -> bool:
    """Whether training replays graphs. On a CPU, ``cuda_graphs`` has no effect."""
    return bool(cfg.get('cuda_graphs')) and can_capture()


@contextmanager
def accelerated(network: nn.Module, cfg: Mapping[str, Any]) -> Iterator[None]:
    """Compile and replay the backbones, as the config's ``compile`` and ``cuda_graphs`` ask."""
    with (
        compiled(network, cfg.get('compile'), by_block=replays(cfg)),
        replayed(network) if replays(cfg) else nullcontext(),
    ):
        yield


@contextmanager
def replayed(network: nn.Module) -> Iterator[None]:
    """Replay each module that declares itself ``capturable``, in training mode."""
    with ExitStack() as stack:
        for backbone in network.modules():
            if isinstance(backbone, Backbone):
                backbone.fixed_rows = {}
                stack.callback(delattr, backbone, 'fixed_rows')
        for part in dict.fromkeys(_capturable(network)):
            replayer = Replayer(part)
            stack.enter_context(replacing_forward(part, replayer))
            stack.callback(replayer.close)
        yield


def _capturable(module: nn.Module) -> Iterator[nn.Module]:
    if getattr(module, 'capturable', False):
        yield module
    else:
        for child in module.children():
            yield from _capturable(child)


class Replayer:
    """A module's ``forward``, with a captured pass for each call that a step makes to it."""

    def __init__(self, module: Any) -> None:
        self.module, self.forward = module, module.forward.__func__
        self.passes: dict[Hashable, list[CapturedPass]] = {}  # by signature
        self.shapes: set[tuple[int, ...]] = set()

    def __call__(self, module: nn.Module, x: Tensor, *others: Any, **named: Any) -> Tensor:
        copies = next((each for each in others if isinstance(each, Copies)), None)
        # A deep copy, such as a moving average, shares this function but has tensors of its own.
        if module is self.module and module.training and (captured := self._find(x, copies)):
            return captured(x, copies)
        return self.forward(module, x, *others, **named)

    def close(self) -> None:
        """Free the graphs, and replay no more."""
        self.module = None
        self.passes.clear()

    def _find(self, x: Tensor, copies: Copies | None) -> CapturedPass | None:
        shape = copies.rows if copies else len(x), *x.shape[1:]
        if shape not in self.shapes and len(self.shapes) == MAX_SHAPES:
            return None
        self.shapes.add(shape)
        signature = shape, len(x), bool(copies), x.dtype, x.requires_grad, *_state(self.module)
        if signature not in self.passes:
            if len(self.passes) == MAX_SIGNATURES:
                name = type(self.module).__name__
                warnings.warn(f'{name} keeps changing, so it trains without graphs.', stacklevel=1)
                self.close()
                return None
            for outdated in self.passes.values():  # Any that is still wanted is captured again.
                outdated.clear()
        passes = self.passes.setdefault(signature, [])
        if idle := [each for each in passes if not each.is_busy]:
            return idle[0]
        with tf32_products() if isinstance(self.module, Blocks) else nullcontext():
            passes.append(CapturedPass(self.module, self.forward, x, copies))
        return passes[-1]


def _state(module: nn.Module) -> Iterator[Hashable]:
    """What a graph has built in: the precision, the tensors' addresses, and plain settings.

    Those include each layer's mode, a batch norm's momentum and a rate of dropout.
    """
    device = get_device()
    yield torch.is_grad_enabled()
    yield torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
    for layer in module.modules():
        yield from [value for value in vars(layer).values() if type(value) in (bool, int, float)]
        for tensor in itertools.chain(layer._parameters.values(), layer._buffers.values()):
            if tensor is not None:
                yield id(tensor), tensor.data_ptr(), tensor.requires_grad


@contextmanager
def tf32_products() -> Iterator[None]:
    """Allow matrix products TF32 if convolutions have it, as they stand for the official ones."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    with ExitStack() as stack:
        if cudnn.conv.fp32_precision == 'tf32' != matmul.fp32_precision:  # type: ignore[attr-defined]
            stack.callback(setattr, matmul, 'fp32_precision', matmul.fp32_precision)
            # The older switch sets both, and torch refuses to read them while they disagree.
            stack.callback(setattr, matmul, 'allow_tf32', False)
            matmul.allow_tf32 = True
        yield
