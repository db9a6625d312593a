"""CUDA graphs, imitated on the CPU and on the meta device.

A capture records torch's operations with the very tensors that they got, and leaves no effect. A
replay repeats them on that memory, with no Python, autograd or autocast. Whatever a real graph
would leave undefined is NaN: a capture's results, and those of a pool's other graph after a replay.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
on_a_gpu_too = pytest.mark.parametrize(
    'device', ['cpu', pytest.param('cuda', marks=pytest.mark.gpu)]
)


def tensors(*values):
    flat = (x for value in values for x in (value if isinstance(value, list | tuple) else [value]))
    return [x for x in flat if isinstance(x, torch.Tensor)]


def pinned(value):
    """The same memory, whatever happens to the tensor's shape or version."""
    if isinstance(value, list):
        return list(map(pinned, value))
    return value.data if isinstance(value, torch.Tensor) else value


@cache
def written_by(op):
    """Batch norm's schema does not say that it writes its running statistics."""
    arguments = enumerate(op._schema.arguments)
    return [(n, each.name) for n, each in arguments if each.is_write or 'running' in each.name]


def storage(tensor):
    return tensor.untyped_storage()._cdata


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.made, self.before, self.shared = [], {}, {}, []

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op is aten.index.Tensor:
            needs_values = any(index.dtype == torch.bool for index in tensors(args[1]))
        else:
            needs_values = op is aten.lift_fresh.default or not NEEDS_VALUES.isdisjoint(op.tags)
        if needs_values:
            raise RuntimeError(f'{op} cannot be captured.')
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        for x in tensors(*(args[n] if n < len(args) else kwargs[key] for n, key in written_by(op))):
            if storage(x) not in self.made and storage(x) not in self.before:
                self.before[storage(x)] = x.untyped_storage(), x.untyped_storage().clone()
        result, inputs = op(*args, **kwargs), tensors(*args, *kwargs.values())
        if len({x.device for x in inputs + tensors(result) if x.ndim}) > 1:
            raise RuntimeError(f'{op} reads the host, and cannot be captured.')
        read = set(map(storage, inputs))
        new = {n: y.data for n, y in enumerate(tensors(result)) if storage(y) not in read}
        self.made |= {storage(y): y for y in new.values()}
        self.steps.append((op, pinned([*args]), {k: pinned(v) for k, v in kwargs.items()}, new))
        return result

    def pool(self):
        return self

    def spoil(self):
        for tensor in self.made.values():
            if tensor.is_cpu and tensor.is_floating_point():
                tensor.untyped_storage().fill_(255)

    @torch.no_grad()
    @torch.autocast('cpu', enabled=False)
    def replay(self):
        for op, args, kwargs, new in self.steps:
            results = tensors(op(*args, **kwargs))
            for index, tensor in new.items():
                tensor.copy_(results[index])
        for other in self.shared:
            other.spoil()


@contextmanager
def imitated():
    """Let the code capture as on a GPU. Yield a list that grows by each forward graph."""
    forwards = []

    @contextmanager
    def capture(graph, pool=None, stream=None, capture_error_mode='global'):
        if pool:
            graph.shared, pool.shared = [pool], [graph]
            graph.before = dict.fromkeys(pool.made)
        else:
            forwards.append(graph)
        with torch.random.fork_rng([]), graph:
            yield
        for memory, content in filter(None, graph.before.values()):
            memory.copy_(content)
        graph.spoil()

    cuda = dict(CUDAGraph=Graph, graph=capture, stream=nullcontext)
    with ExitStack() as stack:
        for patch in (
            mock.patch.multiple(torch.cuda, Stream=mock.Mock(), current_stream=mock.Mock(), **cuda),
            mock.patch.object(torch._C, '_cuda_clearCublasWorkspaces', create=True),
            mock.patch('mmossar.engine.replay.can_capture', lambda: True),
            mock.patch('mmossar.engine.capture.WARM_UPS', 1),
        ):
            stack.enter_context(patch)
        yield forwards
