"""Record a module as ONNX.

This uses torch's tracing exporter, which takes a second where ``torch.export`` takes a minute.
"""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmossar.utils.errors import InputError

OPSET = 17


def _unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim %= x.dim()
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def _diff(x: Tensor, dim: int = -1) -> Tensor:
    return x.narrow(dim, 1, x.shape[dim] - 1) - x.narrow(dim, 0, x.shape[dim] - 1)


def _atanh(x: Tensor) -> Tensor:
    # The series keeps the digits that the logarithm of nearly 1 would lose.
    series = x * (1 + x * x * (1 / 3 + x * x * (1 / 5 + x * x / 7)))
    return torch.where(x.abs() < 0.1, series, ((1 + x) / (1 - x)).log() / 2)


def _adaptive_pool(reduce: Callable[..., Tensor], x: Tensor, size: Any, **_: Any) -> Tensor:
    for axis, count in zip((-2, -1), map(int, size if isinstance(size, Sequence) else [size] * 2)):
        length = int(x.shape[axis])
        ends = [(n * length // count, math.ceil((n + 1) * length / count)) for n in range(count)]
        x = torch.stack([reduce(x.narrow(axis, a, b - a), axis) for a, b in ends], axis)
    return x


# What the exporter lacks, or translates with a loss of the shape, in terms of what it has.
REWRITES: dict[Any, Callable[..., Tensor]] = {
    Tensor.mT.__get__: lambda x: x.transpose(-1, -2),  # type: ignore[attr-defined]
    Tensor.unflatten: _unflatten,
    Tensor.diff: _diff,
    Tensor.atanh: _atanh,
    F.adaptive_avg_pool2d: partial(_adaptive_pool, torch.mean),
    F.adaptive_max_pool2d: partial(_adaptive_pool, torch.amax),
}


class _Rewriting(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return REWRITES.get(func, func)(*args, **kwargs or {})


class _Rewritten(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        # The exporter has just switched its log on, which prints the whole graph on a failure.
        torch._C._jit_set_onnx_log_enabled(False)
        with _Rewriting():
            return self.module(x)


@torch.no_grad()
def trace(
    module: nn.Module, example: Tensor, axes: Mapping[int, str], outputs: Sequence[str]
) -> onnx.ModelProto:
    """Export a module of one input, ``clip``, whose ``axes`` may have any size."""
    file: Any = io.BytesIO()
    # The tracer warns of every Python check on a shape. `check_graph` tests the result instead.
    with warnings.catch_warnings(action='ignore'):
        try:
            torch.onnx.export(
                _Rewritten(module).eval(),
                (example,),
                file,
                input_names=['clip'],
                output_names=outputs,
                dynamic_axes=dict(clip=axes),
                opset_version=OPSET,
                dynamo=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f'A part of the model has no ONNX form: {str(error).split(". ")[0][:200]}. '
                'Write it with other operations: see docs/deployment.md.'
            ) from None
    return onnx.load_from_string(file.getvalue())
