"""Open torch's files with no code run, no damage passed over, and no declared size trusted."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch

from mmossar.formats.safe.bounded import ExpansionBudget, open_zip, read_member
from mmossar.utils.errors import InputError

MAX_BYTES = 2**33
ALLOCATOR = b'\nbytearray\n'  # torch lets a pickle call it, with any size


def load_tensors(source: Path | bytes, what: str) -> Any:
    """Read tensors and plain values onto the CPU. ``what`` names the source in messages."""
    size = source.stat().st_size if isinstance(source, Path) else len(source)
    if size > MAX_BYTES:
        raise InputError(f'{what} has {size:,} bytes, over the limit of {MAX_BYTES:,}.')
    content = source.read_bytes() if isinstance(source, Path) else source
    try:
        if ALLOCATOR in (_checked_pickle(content) if content[:2] == b'PK' else content):
            raise ValueError('it makes a buffer')
        with warnings.catch_warnings(action='ignore'):
            value = torch.load(io.BytesIO(content), map_location='cpu', weights_only=True)
        ExpansionBudget(size).take(value)
    except Exception as error:  # The unpickler reports damage with many kinds of error.
        cause = str(error).partition('. ')[0] if isinstance(error, InputError) else None
        raise InputError(
            f'{what} is truncated, damaged, or holds more than tensors and plain values '
            f'({cause or type(error).__name__}). Copy it again, or choose another file.'
        ) from error
    return value


def _checked_pickle(content: bytes) -> bytes:
    """torch writes a checksum for each part, but never reads one."""
    with open_zip(io.BytesIO(content), 'it', len(content)) as archive:
        if damaged := archive.testzip():
            raise InputError(f'its part {damaged} fails its checksum')
        names = [name for name in archive.namelist() if name.lower().endswith('data.pkl')]
        return b''.join(read_member(archive, name, MAX_BYTES) for name in names)
