"""Unpickle plain containers and NumPy arrays, and nothing that could run code.

NumPy's own constructors are never handed to the pickle: given a forged dtype, they would take
the file's bytes for pointers to Python objects. The unpickler is the one written in Python: the
one in C takes as much memory as any index in the file asks for.
"""

import collections
import pickle
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any, ClassVar

import numpy as np

from mmossar.formats.safe.bounded import ExpansionBudget, check_text
from mmossar.utils.errors import InputError


class _DType:
    """A dtype of numbers or text. Of its pickled state, only the byte order counts."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r'[<>|=]?[biufSU]\d+', code):
            raise _refusal(f'an array of the type {code[:40]!r}')
        self.plain = np.dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.plain = self.plain.newbyteorder(state[1])


def _plain(dtype: _DType) -> np.dtype:
    return _DType(dtype.plain.str).plain


class _Array(np.ndarray):
    def __setstate__(self, state: tuple) -> None:  # type: ignore[override]
        if self.size:  # A second filling would free memory that views still point at.
            raise ValueError('it fills one array twice')
        _, shape, dtype, fortran, data = state
        super().__setstate__((1, shape, _plain(dtype), fortran, data))
        check_text(self)


def _from_buffer(data: bytes, dtype: _DType, shape: tuple, order: Any, axes: Any = None) -> Any:
    array = check_text(np.frombuffer(data, _plain(dtype))).view(_Array)
    if order == 'K':  # NumPy 2.3 and later keep the memory order of a transposed array.
        return array.reshape(shape).transpose(axes)
    return array.reshape(shape, order=order)


def _scalar(dtype: _DType, data: bytes | str) -> Any:
    data = data.encode('latin1') if isinstance(data, str) else data
    return np.frombuffer(data, _plain(dtype)).item() if data else ''


ALLOWED: dict[str, Any] = {
    'numpy.dtype': _DType,
    'numpy.ndarray': None,
    'numpy.core.multiarray._reconstruct': lambda *_: _Array(0),
    'numpy.core.multiarray.scalar': _scalar,
    'numpy.core.numeric._frombuffer': _from_buffer,
    '_codecs.encode': lambda text, _: text.encode('latin1'),
    'collections.OrderedDict': collections.OrderedDict,
    'collections.defaultdict': lambda *_: {},
    'builtins.bytes': lambda: b'',
    **{f'builtins.{kind.__name__}': kind for kind in (dict, frozenset, list, set)},
}


class _Opcodes(dict):
    def __missing__(self, code: int) -> None:
        raise ValueError(f'it has the byte {code} where an instruction belongs')


def _making_a_tuple(load: Callable) -> Callable:
    def weighed(self: '_Unpickler') -> None:
        load(self)
        self.budget.take(self.stack[-1])

    return weighed


def _taking_a_tuple(load: Callable) -> Callable:
    def checked(self: '_Unpickler') -> None:
        if type(self.stack[-1]) is not tuple:
            raise ValueError('it builds an object from something other than a tuple')
        load(self)

    return checked


class _Unpickler(pickle._Unpickler):
    """All that is hashed or passed to a call lies in a tuple, so each is weighed as it is made."""

    stack: list
    read: Callable[[int], bytes]

    def __init__(self, stream: IO[bytes], size: int) -> None:
        # A read takes memory for the length asked, which the file declares.
        bounded = SimpleNamespace(
            read=lambda n: stream.read(min(n, size)), readline=stream.readline
        )
        super().__init__(bounded, encoding='latin1')
        self.budget = ExpansionBudget(size)

    def load_bytearray8(self) -> None:
        """Take memory for the bytes that are there, not for those announced."""
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), 'little'))))

    dispatch: ClassVar[dict[int, Callable]] = _Opcodes(pickle._Unpickler.dispatch)  # type: ignore[assignment]
    dispatch[pickle.BYTEARRAY8[0]] = load_bytearray8
    for code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
        dispatch[code] = _making_a_tuple(dispatch[code])
    for code in pickle.REDUCE + pickle.BUILD:
        dispatch[code] = _taking_a_tuple(dispatch[code])
    for code in pickle.INST + pickle.OBJ + pickle.NEWOBJ + pickle.NEWOBJ_EX:
        del dispatch[code]

    def find_class(self, module: str, name: str) -> Any:
        key = f'{module}.{name}'.replace('numpy._core', 'numpy.core')
        key = key.replace('__builtin__', 'builtins')
        if key not in ALLOWED:
            raise _refusal(f'{module}.{name}')
        return ALLOWED[key]


def _refusal(what: str) -> InputError:
    return InputError(
        f'the pickle asks for {what}, which could run code, so it was not opened. '
        'Save it with only dicts, lists, strings, numbers and NumPy arrays of numbers.'
    )


def load(stream: IO[bytes], size: int) -> Any:
    unpickler = _Unpickler(stream, size)
    try:
        content = unpickler.load()
        unpickler.budget.take(content)
    except (InputError, OSError):
        raise
    except Exception as error:  # A pickle is a program, and a damaged one fails in any way.
        raise ValueError(str(error) or type(error).__name__) from error
    return content
