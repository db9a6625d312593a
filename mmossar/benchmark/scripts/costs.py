"""What a command costs, with all its processes. Linux only."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Cost(NamedTuple):
    """Wall and processor seconds, and the peak MB of all its processes together (PSS)."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def megabytes(group: int) -> float:
    """The memory of a process group, in which a shared page counts once."""
    total = 0
    for process in Path('/proc').glob('[0-9]*'):
        with contextlib.suppress(OSError):  # It has ended.
            if os.getpgid(int(process.name)) == group:
                sizes = (process / 'smaps_rollup').read_text()
                total += sum(map(int, re.findall(r'^Pss: +(\d+)', sizes, re.MULTILINE)))
    return total * 1024 / 1e6


def measure(command: Sequence[str | Path], cores: set[int]) -> Cost:
    before, peak = os.times(), 0.0
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        process_group=0,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as process:
        try:
            while process.poll() is None:
                peak = max(peak, megabytes(process.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f'{shlex.join(map(str, command))} ended with code {process.returncode}.')
    _, _, user, system, seconds = np.subtract(os.times(), before)
    return Cost(seconds, user + system, peak)
