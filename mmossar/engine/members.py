"""Train a model's networks side by side, and leave the caller's process as it was."""

import multiprocessing
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from joblib.externals.loky import ProcessPoolExecutor
from mmengine import Config, MessageHub, MMLogger
from mmengine.registry import HOOKS
from mmengine.visualization import Visualizer
from tqdm import tqdm

from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import override
from mmossar.engine.hooks import ProgressBarHook
from mmossar.engine.recipe import Recipe
from mmossar.engine.training import set_up, train


@HOOKS.register_module()
class MembersProgressHook(ProgressBarHook):
    """A bar that runs through ``total`` trainings, of which ``done`` came before this one."""

    def __init__(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def before_train(self, runner: Any) -> None:
        steps = dict(initial=self.done * runner.max_iters, total=self.total * runner.max_iters)
        last = self.done + 1 == self.total
        self.bar = tqdm(desc='Training', unit='step', mininterval=1, leave=last, **steps)


def train_members(
    configure: Callable[[Path], list[Config]], recipe: Recipe, verbose: bool
) -> list[Checkpoint]:
    """Train in a temporary folder, side by side where there are cores to spare."""
    with tempfile.TemporaryDirectory(prefix='mmossar-') as folder, _undisturbed():
        configs = configure(Path(folder))
        set_up(configs[0], resume=False, ranks=1)
        cores = _cores()
        alone = torch.cuda.is_available() or multiprocessing.current_process().daemon
        processes = min(cores, len(configs)) if recipe.is_shipped and not alone else 1
        return list(map(Checkpoint.load, _train_all(configs, processes, cores, verbose)))


def _cores() -> int:
    return min(torch.get_num_threads(), joblib.cpu_count())  # The second knows a container's quota.


def seeded(cfg: Config, seed: int, members: int, folder: Path) -> list[Config]:
    """Give each member a seed and a work folder of its own."""
    seeds = np.random.SeedSequence(seed).generate_state(members).tolist()
    return [
        override(cfg, {'randomness.seed': own, 'work_dir': f'{folder}/{member}'})
        for member, own in enumerate(seeds)
    ]


def _train_all(configs: Sequence[Config], processes: int, cores: int, verbose: bool) -> list[Path]:
    """This process takes its share, so its bar shows the time left for all."""
    ours, threads = configs[::processes], max(cores // processes, 1)
    theirs = [cfg for place, cfg in enumerate(configs) if place % processes]
    paths, pending = [], []
    with ExitStack() as stack:
        if theirs:
            pool = ProcessPoolExecutor(processes - 1)
            stack.callback(pool.shutdown, kill_workers=True)
            pending = [pool.submit(_train, cfg.to_dict(), threads) for cfg in theirs]
        for done, cfg in enumerate(ours):
            bar = dict(type='MembersProgressHook', done=done, total=len(ours))
            shown = override(cfg, {'default_hooks.progress': bar}) if verbose else cfg
            paths.append(_train(shown.to_dict(), threads))
        paths += [future.result() for future in pending]
    return sorted(paths)


def _train(settings: dict[str, Any], threads: int) -> Path:
    torch.set_num_threads(threads)
    multiprocessing.set_start_method(None, force=True)  # A Runner warns of any but its own.
    return train(Config(settings, format_python_code=False))


@contextmanager
def _undisturbed() -> Iterator[None]:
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
