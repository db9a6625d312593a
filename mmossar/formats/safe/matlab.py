"""Arrays of real numbers in MATLAB's files, level 5. SciPy's reader crashes on damaged ones."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np

HEADER = 128
MATRIX, COMPRESSED = 14, 15
TYPES = {1: 'i1', 2: 'u1', 3: 'i2', 4: 'u2', 5: 'i4', 6: 'u4', 7: 'f4', 9: 'f8', 12: 'i8', 13: 'u8'}
NUMERIC_CLASSES = range(6, 16)
COMPLEX = 0x800


def read_matrix(content: bytes, name: str, limit: int) -> np.ndarray:
    """Return the variable ``name``. What comes before it may unpack to ``limit`` bytes."""
    order = {b'\0\1IM': '<', b'\1\0MI': '>'}.get(content[HEADER - 4 : HEADER])
    if not order:
        raise ValueError("it is not a file of MATLAB's `save -v7` or `save -v6`")
    for kind, data in _elements(content[HEADER:], order):
        if kind == COMPRESSED:
            unpacked = _unpack(data, limit)
            limit -= len(unpacked)
            ((kind, data),) = _elements(unpacked, order)
        if kind != MATRIX:
            raise ValueError('it has something other than a variable')
        (_, flags), (_, shape), (_, title), *values = _elements(data, order)
        if title == name.encode():
            (flag,) = struct.unpack_from(f'{order}I', flags)
            real = flag & 0xFF in NUMERIC_CLASSES and not flag & COMPLEX
            if not (real and values and values[0][0] in TYPES):
                raise ValueError(f'its {name} is not an array of real numbers')
            flat = np.frombuffer(values[0][1], order + TYPES[values[0][0]])
            return flat.reshape(np.frombuffer(shape, f'{order}u4'), order='F')
    raise ValueError(f'it has no {name!r}')


def _elements(data: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from(f'{order}II', data, at)
        start, step = at + 8, 8 + size + (0 if kind == COMPRESSED else -size % 8)
        if kind >> 16:  # Up to four bytes lie in the tag itself.
            kind, size, start, step = kind & 0xFFFF, kind >> 16, at + 4, 8
        if start + size > len(data):
            raise ValueError('it ends in the middle of a variable')
        yield kind, data[start : start + size]
        at += step


def _unpack(data: bytes, limit: int) -> bytes:
    unpacker = zlib.decompressobj()
    unpacked = unpacker.decompress(data, limit + 1)
    if len(unpacked) > limit:
        raise ValueError('it unpacks to a size over the limit')
    if not unpacker.eof:
        raise ValueError('it ends in the middle of a variable')
    return unpacked
