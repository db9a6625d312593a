"""Convert a module to ONNX with ``torch.export``, and keep its weights apart from its graph."""

import gc
import io
import logging
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

import numpy as np
import torch
import torch.fx.config
from onnx import GraphProto, numpy_helper
from onnxscript import ir, opset18, optimizer
from torch import Tensor, nn

from mmossar.utils.errors import InputError

OPSET, IR_VERSION = 18, 8

_ONE_AT_A_TIME = threading.Lock()  # torch.export and `quietly` both change global state.


def weights(module: nn.Module) -> dict[str, Tensor]:
    """The tensors that are saved with a module. Any other follows from its settings."""
    return {name: each for name, each in module.state_dict().items() if torch.is_tensor(each)}


def capture(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    dynamic: dict[str, Collection[int]] | None = None,
) -> GraphProto:
    """Return the graph of ``module(**inputs)``, with empty weights for :func:`set_weights` to fill.

    Args:
        outputs: A name for each tensor that the module returns.
        dynamic: For an input, the axes that may have any size.
    """
    any_size = torch.export.Dim.DYNAMIC
    shapes = [dict.fromkeys((dynamic or {}).get(name, ()), any_size) for name in inputs]
    with quietly(), torch.no_grad():
        try:
            exported = torch.export.export(
                module.eval(), tuple(inputs.values()), dynamic_shapes=shapes, strict=False
            )
            program: Any = torch.onnx.export(
                exported,
                input_names=list(inputs),
                output_names=outputs,
                opset_version=OPSET,
                custom_translation_table={
                    torch.ops.aten.adaptive_max_pool2d.default: _adaptive_max_pool
                },
                optimize=False,
                verbose=False,
            )
        except Exception as error:  # The exporter's failures have no base class in common.
            raise InputError(
                f'A part of the model has no ONNX form: {_cause(error)}. '
                'Write it with other operations: see docs/deployment.md.'
            ) from error
        _optimise(program, weights(module))
        return stripped(program.model_proto.graph)


def set_weights(graph: GraphProto, module: nn.Module) -> None:
    """Give each of the graph's weights the value of the module's tensor of that name."""
    tensors = weights(module)
    for weight in (each for part in graphs(graph) for each in part.initializer):
        if weight.name in tensors:
            values = tensors[weight.name].numpy(force=True)
            weight.CopyFrom(numpy_helper.from_array(values, weight.name))


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """A graph, and all that are nested in it."""
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute):
        if attribute.HasField('g'):
            yield from graphs(attribute.g)


def stripped(graph: GraphProto) -> GraphProto:
    """Remove the exporter's annotations, which hold stack traces with this machine's paths."""
    for each in graphs(graph):
        each.ClearField('value_info')
        for part in each, *each.node, *each.input, *each.output, *each.initializer:
            part.ClearField('metadata_props')
            part.ClearField('doc_string')
        for node in each.node:
            node.ClearField('name')
    return graph


def _optimise(program: Any, weights: Collection[str]) -> None:
    """Simplify the graph. Meanwhile its weights are inputs, so that no constant depends on them."""
    graph = program.model.graph
    variable = [
        graph.initializers.pop(name) for name in list(graph.initializers) if name in weights
    ]
    for weight in variable:
        weight.const_value = None
    graph.inputs.extend(variable)
    optimizer.optimize(program.model, num_iterations=1)  # ONNX Runtime does the rest.
    for weight in variable:
        graph.inputs.remove(weight)
        if weight.uses():
            weight.const_value = ir.tensor(np.zeros(0, weight.dtype.numpy()))
            graph.register_initializer(weight)


def _adaptive_max_pool(x: Any, output_size: Sequence[int]) -> tuple[Any, Any]:
    """Translate the one common operation that the exporter lacks, without its indices."""
    op: Any = opset18
    for axis, length, count in zip((-2, -1), x.shape[-2:], output_size):
        edges = np.arange(count + 1)[:, None] * length / count
        starts, stops = np.floor(edges[:-1]), np.ceil(edges[1:])
        windows = np.minimum(starts + np.arange((stops - starts).max()), stops - 1)
        indices = op.Constant(value=ir.tensor(windows.astype(np.int64)))
        x = op.ReduceMax(op.Gather(x, indices, axis=axis), [axis], keepdims=0)
    return x, op.Constant(value_int=0)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip() or repr(error)).splitlines()[0].split('. ')[0][:200]


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the exporter, which logs, warns, and prints the whole graph when it fails."""
    with ExitStack() as stack:
        stack.enter_context(_ONE_AT_A_TIME)
        stack.enter_context(warnings.catch_warnings(action='ignore'))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        traces = 'do_not_emit_stack_traces'  # They are slow to take, and would be stripped.
        stack.callback(setattr, torch.fx.config, traces, getattr(torch.fx.config, traces, False))
        setattr(torch.fx.config, traces, True)
        if gc.isenabled():  # The exporter's many objects would set off many collections.
            stack.callback(gc.enable)
            gc.disable()
        yield
