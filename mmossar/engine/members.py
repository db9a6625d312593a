"""Train an ensemble's networks in parallel, and leave the caller's process as it was."""

import itertools
import multiprocessing
import os
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from joblib.externals.loky import ProcessPoolExecutor
from mmengine import Config, MessageHub, MMLogger
from mmengine.visualization import Visualizer

from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.checks import has_custom_parts
from mmossar.engine.config import override
from mmossar.engine.device_choice import is_gpu_faster
from mmossar.engine.launch import on_the_cpu
from mmossar.engine.resolve import Experiment
from mmossar.engine.training import run, set_up
from mmossar.utils.processes import exit_with_parent

Meanwhile = Callable[[Checkpoint], Any] | None


def seeded(cfg: Config, seed: int, members: int) -> list[Config]:
    """Give each member a seed of its own, and every second one the config's ``every_second``."""
    seeds = np.random.SeedSequence(seed).generate_state(members).tolist()
    kinds: Iterator[dict] = itertools.cycle([{}, cfg.get('every_second', {})])
    return [override(cfg, {**kind, 'randomness.seed': own}) for own, kind in zip(seeds, kinds)]


def train_members(
    experiments: Sequence[Experiment], verbose: bool, meanwhile: Meanwhile = None
) -> list[Checkpoint]:
    """Train each in a temporary work folder, on a GPU or several at once on the CPU's cores.

    ``meanwhile`` gets the first member once this process has trained its own, while others work.
    """
    with tempfile.TemporaryDirectory(prefix='mmossar-') as folder, _restore_global_state():
        experiments = [_with(e, dict(work_dir=f'{folder}/{n}')) for n, e in enumerate(experiments)]
        serial = (
            multiprocessing.current_process().daemon
            or has_custom_parts(experiments[0].cfg)  # Another process may not know them.
        )
        processes = 1 if serial else min(_cores(), len(experiments))
        on_gpu = is_gpu_faster(experiments[0], processes)
        with nullcontext() if on_gpu else on_the_cpu():
            set_up(experiments[0], resume=False, ranks=1)
            paths = _train_all(experiments, 1 if on_gpu else processes, verbose, meanwhile)
        return list(map(Checkpoint.load, paths))


def _cores() -> int:
    return min(torch.get_num_threads(), joblib.cpu_count())  # The second knows a container's quota.


def _with(experiment: Experiment, options: Mapping[str, Any]) -> Experiment:
    return replace(experiment, cfg=override(experiment.cfg, options))


def _train_all(
    experiments: Sequence[Experiment], processes: int, verbose: bool, meanwhile: Meanwhile
) -> list[Path]:
    """This process trains as many as any worker, so its bar shows the time left for all."""
    ours, threads = range(0, len(experiments), processes), max(_cores() // processes, 1)
    paths, pending = {}, {}
    with ExitStack() as stack:
        if theirs := [n for n in range(len(experiments)) if n not in ours]:
            pool = ProcessPoolExecutor(
                processes - 1,
                initializer=exit_with_parent,
                initargs=(os.getpid(),),
                env=dict(CUDA_VISIBLE_DEVICES=''),
            )
            stack.callback(pool.shutdown, kill_workers=True)
            pending = {n: pool.submit(_train, experiments[n], threads) for n in theirs}
        for done, n in enumerate(ours):
            bar = {'default_hooks.progress': dict(type='ProgressBarHook', done=done, of=len(ours))}
            paths[n] = _train(_with(experiments[n], bar if verbose else {}), threads)
        if meanwhile and pending:
            meanwhile(Checkpoint.load(paths[0]))
        paths |= {n: future.result() for n, future in pending.items()}
    return [paths[n] for n in sorted(paths)]


def _train(experiment: Experiment, threads: int) -> Path:
    torch.set_num_threads(threads)
    multiprocessing.set_start_method(None, force=True)  # A Runner warns of any but its own.
    return run(experiment)


@contextmanager
def _restore_global_state() -> Iterator[None]:
    """Put back the state of the process that a Runner changes."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        stack.enter_context(torch.enable_grad())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        start_method = multiprocessing.get_start_method(allow_none=True)
        stack.callback(multiprocessing.set_start_method, start_method, force=True)
        for kind in MMLogger, MessageHub, Visualizer:  # The newest of each is "the current" one.
            stack.callback(setattr, kind, '_instance_dict', kind._instance_dict.copy())
        yield
