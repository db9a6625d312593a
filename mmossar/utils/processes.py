"""How many threads to use, and workers that do not outlive their parent."""

import functools
import multiprocessing
import os
import threading
import time


def default_threads(most: int = 0) -> int:
    """``OMP_NUM_THREADS``, or else the cores up to ``most``. 0 leaves it to the library."""
    asked = os.environ.get('OMP_NUM_THREADS', '')
    return int(asked) if asked.isdecimal() else min(most, os.cpu_count() or 1)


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
