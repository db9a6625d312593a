"""Open zip archives, arrays, pickles and JSON without trusting a size that they declare."""

import csv
import functools
import io
import json
import math
import struct
import sys
import tokenize
import warnings
import zipfile
import zlib
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from numpy.lib import format as npy

from mmossar.utils.errors import InputError

MAX_EXPANSION = 200
ANY_EXPANSION_UP_TO = 2**28
MAX_ITEMS = 2**25  # of a JSON or CSV file; each becomes a Python object
# Python unpacks the other methods with no bound, whatever size is asked for.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
UNREADABLE_FLAGS = 0x61  # of a zip's member: encrypted, a patch, strongly encrypted
OBJECT = 64  # bytes that any unpickled object counts for
SMALL = 2**20  # bytes of an array that is read at once, with no second look at its header
MAX_HEADER = 2**12  # bytes of an .npy file

# What parsers raise on bytes that are not their format: on a number too large for its type, and
# on nesting too deep, among others. Any other exception is a bug, and keeps its traceback.
MALFORMED = (
    *(EOFError, OverflowError, RecursionError, ValueError),
    *(csv.Error, msgspec.DecodeError, struct.error, zipfile.BadZipFile, zlib.error),
)


def max_expanded(size: int) -> int:
    """How many bytes a file of ``size`` bytes may expand to."""
    return max(MAX_EXPANSION * size, ANY_EXPANSION_UP_TO)


class ExpansionBudget:
    """What a pickle of ``size`` bytes may still expand to.

    A few bytes can name a large object again, or stretch a tensor, so each use counts in full.
    """

    def __init__(self, size: int) -> None:
        self.left = max_expanded(size)

    def take(self, value: Any) -> None:
        self.left -= OBJECT
        if isinstance(value, str | bytes | bytearray):
            self.left -= len(value)
        elif isinstance(value, (dict, frozenset, list, set, tuple)):
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self.take(item)
        elif hasattr(value, 'shape'):
            self.left -= value.nbytes or OBJECT * math.prod(filter(None, value.shape))
        if self.left < 0:
            raise InputError(
                f'it repeats its parts, and expands past the limit of {MAX_EXPANSION} times its '
                'size. Save each part once.'
            )


def open_zip(source: str | IO[bytes], what: str, size: int) -> zipfile.ZipFile:
    """Open an archive of ``size`` bytes, unless it is damaged or expands past the limit.

    A member's size holds only for a read of a given length, as in :func:`read_member`.
    """
    try:
        archive = zipfile.ZipFile(source)
        if not all(0 <= info.header_offset < size for info in archive.infolist()):
            raise zipfile.BadZipFile
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InputError(
            f'{what} is cut short or is no zip archive. Copy or download it again.'
        ) from None
    infos = archive.infolist()
    if any(
        info.compress_type not in METHODS or info.flag_bits & UNREADABLE_FLAGS for info in infos
    ):
        raise InputError(
            f'{what} is encrypted, or compressed by a method other than deflate. Unpack it first.'
        )
    if (expanded := sum(info.file_size for info in infos)) > max_expanded(size):
        raise InputError(
            f'{what} expands to {expanded:,} bytes, over the limit of {MAX_EXPANSION} times '
            'its size. If you trust it, unpack it first.'
        )
    return archive


def member_size(archive: zipfile.ZipFile, name: str, limit: int) -> int:
    if name not in archive.NameToInfo:
        raise ValueError(f'it has no {name!r}')
    if (size := archive.getinfo(name).file_size) > limit:
        raise ValueError(f'its {name} unpacks to {size:,} bytes, over the limit of {limit:,}')
    return size


def read_member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    size = member_size(archive, name, limit)
    with archive.open(name) as stream:
        return stream.read(size)


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype


@functools.lru_cache(maxsize=1024)  # Parsing takes longer than reading a short clip.
def _parse_header(text: bytes) -> tuple[Header, int]:
    start = io.BytesIO(text)
    short = npy.read_magic(start) == (1, 0)
    read = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    try:
        with warnings.catch_warnings(action='ignore'):
            header = Header(*read(start))
    except (LookupError, SyntaxError, TypeError, tokenize.TokenError):
        raise ValueError('its header cannot be parsed') from None
    return header, start.tell()


def array_header(stream: IO[bytes], size: int) -> Header:
    """Read the header of an ``.npy`` stream, whose values must fill the rest of its ``size``."""
    text = stream.read(MAX_HEADER)
    header, start = _parse_header(text[: text.find(b'\n', 12) + 1 or None])
    if header.dtype.hasobject:
        raise InputError(
            'it holds Python objects, which could run code, so it was not opened. '
            'Save arrays of numbers, with NaN for joints that were not seen.'
        )
    if not header.dtype.itemsize or min(header.shape, default=0) < 0:
        raise ValueError(f'its header has the shape {list(header.shape)} of {header.dtype}')
    declared, found = math.prod(header.shape) * header.dtype.itemsize, size - start
    if declared != found:
        raise ValueError(
            f'its header announces {declared:,} bytes of values, but {found:,} follow'
            + ', as when several arrays are saved into one .npy file' * (found > declared)
        )
    stream.seek(start)
    return header


def read_array(stream: IO[bytes], size: int) -> np.ndarray:
    """Read an ``.npy`` stream of ``size`` bytes from its start."""
    stream.seek(0)
    shape, fortran, dtype = array_header(stream, size)
    if size < SMALL:
        values = np.frombuffer(bytearray(stream.read(size)), dtype)
        return check_text(values.reshape(shape, order='F' if fortran else 'C'))
    stream.seek(0)
    return check_text(npy.read_array(stream, allow_pickle=False))


def check_text(array: np.ndarray) -> np.ndarray:
    """Refuse an array of text that Python could not make strings of."""
    if array.dtype.kind == 'U':
        codes = np.frombuffer(array.tobytes(), f'{array.dtype.byteorder}u4')
        if codes.max(initial=0) > sys.maxunicode:
            raise ValueError('its text is not Unicode')
    return array


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise InputError(
            f'it has about {count:,} values, over the limit of {MAX_ITEMS:,} for text. '
            'Split it, or save it as an .npy file.'
        )


def parse_json(content: bytes, schema: Any = Any) -> Any:
    """Parse JSON into a msgspec type. Python's parser does it, because it takes NaN."""
    if len(content) > MAX_ITEMS:
        check_items(sum(map(content.count, b',[{')))
    return msgspec.convert(json.loads(content), schema)
