"""Read HDF5 files in a process of their own: a damaged one can crash or hang the library."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmossar.formats.safe.bounded import max_expanded
from mmossar.formats.sources import File
from mmossar.utils.extras import optional

SECONDS = 30  # that any file may take, and one more for each megabyte
BLOCK = 2**20  # bytes that are searched at a time

_workers: dict[int, subprocess.Popen] = {}  # by the id of their parent, as a fork needs its own
_lock = threading.Lock()


def mentions(file: File, word: bytes, limit: int) -> bool:
    """Whether a name occurs in the first ``limit`` bytes. HDF5 does not compress names."""
    with file.open() as stream:
        block = b''
        for _ in range(0, min(file.size, limit), BLOCK):
            if word in (block := block[-len(word) :] + stream.read(BLOCK)):
                return True
    return False


def read_hdf5(file: File, pattern: str) -> dict[str, Any]:
    """The datasets (``/a/b``) and attributes (``/a@name``) whose paths match ``pattern``.

    Links are not followed, and no attribute is unpickled.
    """
    optional('h5py', 'hdf5')
    source = file.content() if file.member or not file.size else str(Path(file.path).absolute())
    request = source, pattern, max_expanded(file.size), SECONDS + file.size / 1e6
    with _lock:
        worker: Any = _workers.pop(os.getpid(), None) or _start()
        try:
            pickle.dump(request, worker.stdin)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
            _workers[os.getpid()] = worker
        except (EOFError, OSError, pickle.UnpicklingError):
            answer = 'the HDF5 library crashed or hung on it'
        finally:
            if os.getpid() not in _workers:
                _stop(worker)
    if isinstance(answer, str):
        raise ValueError(answer)
    return answer


@contextlib.contextmanager
def untyped_content() -> Iterator[None]:
    """Raise ``ValueError`` where a file lacks a dataset or a field, or has one of another type.

    No schema describes HDF5's arrays of records, so these are found only as they are used.
    """
    try:
        yield
    except KeyError as error:
        raise ValueError(f'it has no {error}') from error
    except (AttributeError, IndexError, TypeError) as error:
        raise ValueError(f'its content has another structure ({error})') from error


def _start() -> subprocess.Popen:
    script = Path(__file__).with_name('hdf5_worker.py')
    # "::" keeps a file from naming a filter that HDF5 would load as a plugin.
    settings = dict(PYTHONPATH=os.pathsep.join(map(str, sys.path)), HDF5_PLUGIN_PRELOAD='::')
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    command = [sys.executable, '-P', str(script)]
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=nowhere, env=os.environ | settings
    )


def _stop(worker: subprocess.Popen) -> None:
    with contextlib.suppress(OSError), worker:
        worker.kill()


@atexit.register
def _stop_at_exit() -> None:
    if worker := _workers.pop(os.getpid(), None):
        _stop(worker)
