"""Time calls and commands side by side."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmossar.utils.errors import InputError
from mmossar.utils.text import markdown_table

MMOSSAR = sys.executable, '-m', 'mmossar'


class Cost(NamedTuple):
    """Wall and CPU seconds, and a command's peak memory: 0 for a call, and outside Linux."""

    seconds: float
    cpu_seconds: float
    megabytes: float = 0


def time_call(work: Callable[[], Any], calls: int = 1) -> Cost:
    """The mean cost of ``calls`` calls in this process."""
    start, cpu_start = time.perf_counter(), time.process_time()
    for _ in range(calls):
        work()
    return Cost((time.perf_counter() - start) / calls, (time.process_time() - cpu_start) / calls)


def time_command(*words: str | Path) -> Cost:
    """The cost of a command with all its processes. A shared page counts once (PSS)."""
    before, peak = os.times(), 0.0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, process_group=0) as process:
        try:
            while process.poll() is None:
                peak = max(peak, _megabytes(process.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        finally:
            process.terminate()
    if process.returncode:
        raise InputError(f'{shlex.join(map(str, words))} ended with code {process.returncode}.')
    _, _, user, system, seconds = np.subtract(os.times(), before)
    return Cost(seconds, user + system, peak)


def _megabytes(process_group: int) -> float:
    total = 0
    for process in Path('/proc').glob('[0-9]*'):
        with contextlib.suppress(OSError):  # It has ended.
            if os.getpgid(int(process.name)) == process_group:
                sizes = (process / 'smaps_rollup').read_text()
                total += sum(map(int, re.findall(r'^Pss: +(\d+)', sizes, re.MULTILINE)))
    return total * 1024 / 1e6


def take_turns(timers: Mapping[str, Callable[[], Cost]], repeats: int) -> dict[str, Cost]:
    """Each timer's median cost. Taking turns spreads the machine's other load over all of them."""
    rounds = [[timer() for timer in timers.values()] for _ in range(repeats)]
    return {name: Cost(*cost) for name, cost in zip(timers, np.median(rounds, 0).tolist())}


def cost_table(costs: Mapping[str, Cost]) -> str:
    header: Sequence[str] = 'Run', 'Seconds', 'CPU seconds', 'Peak MB'
    header = header if any(cost.megabytes for cost in costs.values()) else header[:-1]
    rows = (
        [name, f'{seconds:.3g}', f'{cpu_seconds:.3g}', f'{megabytes:,.0f}'][: len(header)]
        for name, (seconds, cpu_seconds, megabytes) in costs.items()
    )
    return markdown_table(header, rows)
