"""Write an ONNX graph as Python expressions, which takes no time where ``torch.export`` is slow."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import GraphProto, helper, numpy_helper


def _binary(operator: str, order: int = 1) -> Callable[..., 'Symbol']:
    return lambda own, other: own.apply(operator, *(own, other)[::order])


class Symbol:
    """A tensor of a graph. An arithmetic operator, or an ONNX operator as a method, adds a node.

    A number becomes a float32 constant, and a list an int64 one.

    Example:
        >>> graph = GraphProto()
        >>> _ = (1 - Symbol(graph, 'x')).ReduceMax([0], keepdims=0)
        >>> [node.op_type for node in graph.node]
        ['Sub', 'ReduceMax']
    """

    def __init__(self, graph: GraphProto, name: str) -> None:
        self.graph, self.name = graph, name

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return functools.partial(self.apply, operator, self)

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ['Add', 'Sub', 'Mul', 'Div'])
    __lt__, __le__, __and__, __or__ = map(_binary, ['Less', 'LessOrEqual', 'And', 'Or'])
    __gt__, __ge__, __rsub__ = _binary('Greater'), _binary('GreaterOrEqual'), _binary('Sub', -1)

    def apply(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and return its output, or a list of several."""
        names = [f'{self.graph.name}.{len(self.graph.node)}.{n}' for n in range(outputs)]
        given = list(map(self._name_of, inputs))
        self.graph.node.append(helper.make_node(operator, given, names, **attributes))
        found = [Symbol(self.graph, name) for name in names]
        return found if outputs > 1 else found[0]

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Symbol):
            return value.name
        name = f'{self.graph.name}.constant.{len(self.graph.initializer)}'
        array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name
