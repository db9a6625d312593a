"""FLOP counts and the machine's peak throughput, for model FLOP utilisation."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from mmossar.engine.launch import get_device

SIZES, LONG_ENOUGH = (256, 512, 1024, 2048, 4096, 8192), 0.02


def seconds(work: Callable[[], Any], calls: int = 1) -> float:
    """The mean wall time of ``calls`` calls, until a GPU has finished them."""
    finish = torch.cuda.synchronize if get_device() == 'cuda' else lambda: None
    finish()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    finish()
    return (time.perf_counter() - start) / calls


def flops(work: Callable[[], Any]) -> int:
    """Count the operations in the matrix products and convolutions that ``work`` runs."""
    in_place = {torch.ops.aten.baddbmm_: lambda _, a, b, **__: 2 * a.numel() * b[-1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        work()
    return counter.get_total_flops()


def matmul_peak(dtype: torch.dtype, device: str) -> float:
    """The best FLOP/s of square products, which grow until one takes ``LONG_ENOUGH`` seconds."""
    best = 0.0
    for size in SIZES:
        square = torch.rand(size, size, dtype=dtype, device=device)
        spent = min(seconds(partial(torch.mm, square, square.T)) for _ in range(3))
        best = max(best, 2 * size**3 / spent)
        if spent > LONG_ENOUGH:
            break
    return best
