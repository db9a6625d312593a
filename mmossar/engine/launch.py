"""Join the ranks of a distributed run: NCCL where there are GPUs, and gloo where there are none."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

import torch
from mmengine import dist

from mmossar.utils.checks import check_choice, check_positive
from mmossar.utils.errors import InputError

RANK_VARIABLES = dict(pytorch='RANK', slurm='SLURM_PROCID')
# gloo has no error class of its own for a broken connection.
LOST = r'gloo.transport|connection (closed|reset) by peer|remote process exited'

Value = TypeVar('Value')
_may_use_gpu = ContextVar('may_use_gpu', default=True)


def get_device() -> str:
    """CUDA or the CPU. Apple's MPS lacks the float64 that resizing and several scorers use."""
    return 'cuda' if _may_use_gpu.get() and torch.cuda.is_available() else 'cpu'


@contextmanager
def on_the_cpu() -> Iterator[None]:
    """Leave any GPU unused."""
    token = _may_use_gpu.set(False)
    try:
        yield
    finally:
        _may_use_gpu.reset(token)


def check_gpus(ranks: int) -> None:
    """Refuse more ranks on this machine than it has GPUs, if it has any."""
    gpus = torch.cuda.device_count()
    if 0 < gpus < ranks:
        raise InputError(
            f'There are {ranks} ranks on this machine, but {gpus} GPUs. Ask for at most {gpus} '
            'ranks: the global batch stays the same. CUDA_VISIBLE_DEVICES= runs on the CPU.'
        )


@contextmanager
def launched(launcher: str, backend: str = 'nccl', timeout: float | None = None) -> Iterator[None]:
    """Be one of the ranks that ``launcher`` started: 'pytorch' (torchrun) or 'slurm'.

    The settings are ``env_cfg.dist_cfg``'s. Without a GPU, gloo stands in for NCCL.
    """
    check_choice('env_cfg.dist_cfg.backend', backend, ['nccl', 'gloo'])
    wait = None if timeout is None else check_positive('env_cfg.dist_cfg.timeout', timeout)
    if RANK_VARIABLES[launcher] not in os.environ:
        raise InputError(
            f'--launcher {launcher} found no {RANK_VARIABLES[launcher]} in the environment. '
            'Start the ranks with a script in tools/, or leave --launcher out.'
        )
    for variable in 'OMP_NUM_THREADS', 'MKL_NUM_THREADS':  # mmengine warns unless they are set.
        os.environ.setdefault(variable, str(torch.get_num_threads()))
    if launcher == 'slurm':  # Jobs that share a node must not share a port.
        os.environ.setdefault('MASTER_PORT', str(20000 + int(os.environ['SLURM_JOB_ID']) % 10000))
    if torch.cuda.is_available():
        check_gpus(int(os.environ.get('LOCAL_WORLD_SIZE', 1)))
        dist.init_dist(launcher, backend, timeout=wait)
    else:  # mmengine's launchers need a GPU.
        if launcher == 'slurm':
            _describe_slurm_step()
        torch.distributed.init_process_group(
            'gloo', timeout=timedelta(seconds=wait) if wait else None
        )
    try:
        yield
        dist.barrier()
    except RuntimeError as error:
        if not re.search(LOST, str(error), re.IGNORECASE):
            raise
        raise InputError(
            f'Rank {dist.get_rank()} stops, because another rank has died or stopped answering. '
            "That machine's output has the cause. `--resume` goes on from the last whole epoch."
        ) from None
    torch.distributed.destroy_process_group()


def from_main(value: Value) -> Value:
    """Give every rank the main rank's value."""
    values = [value]
    dist.broadcast_object_list(values)
    return values[0]


def _describe_slurm_step() -> None:
    hosts = subprocess.check_output(['scontrol', 'show', 'hostnames'], text=True)
    os.environ.setdefault('MASTER_ADDR', hosts.split()[0])
    os.environ.update(RANK=os.environ['SLURM_PROCID'], WORLD_SIZE=os.environ['SLURM_NTASKS'])
