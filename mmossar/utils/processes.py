"""How many threads to use, workers that do not outlive their parent, and Ctrl-C."""

import functools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def default_threads(most: int = 0) -> int:
    """``OMP_NUM_THREADS``, or else the cores up to ``most``. 0 leaves it to the library."""
    asked = os.environ.get('OMP_NUM_THREADS', '')
    return int(asked) if asked.isdecimal() else min(most, os.cpu_count() or 1)


@contextmanager
def on_interrupt(stop: threading.Event) -> Iterator[None]:
    """Let the first Ctrl-C set ``stop``, so that the work ends with what it has."""
    usual = signal.default_int_handler
    is_main = threading.current_thread() is threading.main_thread()
    ours = is_main and signal.getsignal(signal.SIGINT) is usual

    def handle(*_: Any) -> None:
        stop.set()
        signal.signal(signal.SIGINT, usual)

    if ours:
        signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGINT, usual)


@functools.cache
def exit_with_parent(parent: int) -> None:
    """Exit this worker when its parent, with this process id, dies or has died already."""
    if os.getpid() != parent:
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    process = multiprocessing.parent_process()
    if process and process.sentinel is not None:
        process.join()
    else:  # On POSIX, joblib's workers get no handle to wait on.
        while os.getppid() == parent:
            time.sleep(0.2)
    os._exit(1)
