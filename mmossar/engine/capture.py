"""Capture one training pass of a module as CUDA graphs, and replay it as one autograd node.

``torch.cuda.make_graphed_callables`` would not do: it must run before DDP wraps the network, its
warm-up moves the running statistics, and its gradients are the buffers that a replay overwrites.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.func import functional_call

from mmossar.engine.launch import get_device
from mmossar.models.backbones.norm import Copies

WARM_UPS = 2  # They compile and tune the kernels, which a capture cannot.


class _Bound(nn.Module):
    """A module under another ``forward``, and without its hooks, which its caller has run."""

    def __init__(self, module: nn.Module, forward: Callable[..., Tensor]) -> None:
        super().__init__()
        self.module, self.function = module, forward

    def forward(self, *inputs: Any) -> Tensor:
        return self.function(self.module, *inputs)


class CapturedPass:
    """``forward(module, x, copies)`` and its backward pass, for inputs of these shapes.

    Capturing changes no weight, statistic or random state. A replay reads the module's tensors
    where they lie now, and runs none of its Python.
    """

    def __init__(
        self, module: nn.Module, forward: Callable[..., Tensor], x: Tensor, copies: Copies | None
    ) -> None:
        self.x = x.detach().clone().requires_grad_(x.requires_grad)
        self.copies = copies and copies._replace(each=copies.each.clone())
        self.node: Callable[[], Any] = lambda: None  # the replay that awaits its backward pass
        bound, device = _Bound(module, forward), get_device()
        trained = {name: p for name, p in bound.named_parameters() if p.requires_grad}
        # DDP ties a parameter's gradient to the default stream, so capture aliases of its memory.
        aliases = {name: nn.Parameter(p.detach()) for name, p in trained.items()}
        leaves = [*aliases.values(), *[self.x] * x.requires_grad]
        precision = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)

        def run(**buffers: Tensor) -> Tensor:
            # A cached cast would be left out of the graph, and keep today's weights for good.
            with torch.autocast(device, *precision, cache_enabled=False):
                return functional_call(bound, aliases | buffers, (self.x, self.copies))

        def gradients(y: Tensor, dy: Tensor) -> tuple[Tensor | None, ...]:
            with torch.autocast(device, enabled=False):
                return torch.autograd.grad(y, leaves, dy, allow_unused=True)

        with _side_stream(x.device) as stream:
            for _ in range(WARM_UPS):
                y = run(**{name: buffer.clone() for name, buffer in bound.named_buffers()})
                if y.requires_grad:
                    gradients(y, torch.zeros_like(y))
                del y
        with _capturing(stream) as self.forward:
            y = run()
        self.y, self.parameters, self.backward = y.detach(), [], None
        if y.requires_grad:
            self.dy = torch.zeros_like(y)
            with _capturing(stream, self.forward.pool()) as self.backward:
                grads = gradients(y, self.dy)
                used = [grad.flatten() for grad in grads[: len(trained)] if grad is not None]
                self.grads = torch.cat(used) if used else x.new_empty(0)
            self.dx = grads[-1] if x.requires_grad else None
            self.parameters = [p for p, grad in zip(trained.values(), grads) if grad is not None]

    @property
    def is_busy(self) -> bool:
        """Whether a backward pass still needs the activations that a replay would overwrite."""
        return self.node() is not None

    def __call__(self, x: Tensor, copies: Copies | None) -> Tensor:
        if self.copies and copies:
            self.copies.each.copy_(copies.each)
        return _Replay.apply(self, x, *self.parameters) if self.backward else self.output(x)

    @torch.no_grad()
    def output(self, x: Tensor) -> Tensor:
        self.x.copy_(x)
        self.forward.replay()
        return self.y.clone()


class _Replay(torch.autograd.Function):
    """Results are copied out of the graphs' buffers, since ``.grad`` outlives the next replay."""

    @staticmethod
    def forward(ctx: Any, captured: CapturedPass, x: Tensor, *parameters: Tensor) -> Tensor:
        ctx.captured, captured.node = captured, weakref.ref(ctx)
        return captured.output(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        captured, ctx.captured = ctx.captured, None
        if captured is None:
            raise RuntimeError(
                'A replayed pass has one backward pass, which overwrites its activations. '
                'Sum the losses first, or train without `cuda_graphs`.'
            )
        captured.dy.copy_(dy)
        captured.backward.replay()
        captured.node = lambda: None
        grads = captured.grads.clone().split([p.numel() for p in captured.parameters] or 0)
        dx = None if captured.dx is None else captured.dx.clone()
        return None, dx, *map(Tensor.view_as, grads, captured.parameters)


@contextmanager
def _side_stream(device: torch.device) -> Iterator[torch.cuda.Stream]:
    """Work on a new stream, in order with the current one, and then restore the random state."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.random.fork_rng([device] * (device.type == 'cuda')), torch.cuda.stream(stream):
        yield stream
    torch.cuda.current_stream().wait_stream(stream)


@contextmanager
def _capturing(stream: torch.cuda.Stream, pool: Any = None) -> Iterator[torch.cuda.CUDAGraph]:
    # cuBLAS keeps a workspace for each stream, which torch frees with any graph of that stream.
    # Clearing them, as torch.compile does, gives this graph its own, in its own pool.
    clear, graph = torch._C._cuda_clearCublasWorkspaces, torch.cuda.CUDAGraph()
    clear()
    # NCCL's watchdog thread may call CUDA meanwhile, which the default mode forbids.
    with torch.cuda.graph(graph, pool, stream, capture_error_mode='thread_local'):
        yield graph
    clear()
