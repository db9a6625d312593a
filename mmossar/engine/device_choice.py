"""Estimate whether a GPU trains a network faster than the CPU's cores do.

A GPU takes a fixed time to launch each operation, and a CPU a time for each value that it computes.
Counting both, unlike timing them, chooses the same device in every run.
"""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mmossar.engine.launch import get_device, on_the_cpu
from mmossar.engine.replay import replays
from mmossar.engine.resolve import Experiment

# Seconds of a whole step, for each of these in its forward pass. See docs/performance.md.
GPU_OPERATION, CPU_VALUE = 85e-6, 2.5e-9


class _Count(TorchDispatchMode):
    operations = values = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if not op.is_view:
            self.operations += 1
            self.values += result.numel() if isinstance(result, torch.Tensor) else 0
        return result


def is_gpu_faster(experiment: Experiment, processes: int) -> bool:
    """Whether one GPU beats so many ``processes``, each of which trains a network like this."""
    if get_device() != 'cuda':
        return False
    if replays(experiment.cfg):  # A graph launches all its operations at once.
        return True
    with on_the_cpu(), torch.no_grad():
        network = experiment.build_model(initialise=False)
        batch = experiment.data.train[: experiment.cfg.batch_size].batch()
        with _Count() as count:
            network.maps(network.data_preprocessor(batch)['batch'])
    return count.operations * GPU_OPERATION < count.values * CPU_VALUE / processes
