"""Keep worker processes from outliving their parent."""

import functools
import os
import threading
import time


@functools.cache
def exit_with_parent(parent: int) -> None:
    """Exit this worker when the process ``parent`` dies, or at once if it already has."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.getpid() != parent:
        threading.Thread(target=watch, daemon=True).start()
