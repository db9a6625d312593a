"""Train one member for each fold, and score the clips that it did not see."""

import multiprocessing
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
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

from mmossar.apis.ensemble import Ensemble
from mmossar.apis.folds import Folds
from mmossar.apis.survey import Survey
from mmossar.datasets.store import write_store
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import compose, override, shipped
from mmossar.engine.hooks import ProgressBarHook
from mmossar.engine.training import set_up, train
from mmossar.scorers.calibration import as_if_averaged

DEFAULT = 'tempo'
FRAMES = 32
QUIET: dict[str, Any] = {
    'log_level': 'ERROR',
    'visualizer.vis_backends': [],
    'default_hooks.logger': None,
    'default_hooks.checkpoint': None,
}


@dataclass(frozen=True)
class Recipe:
    """Three fragments, and the options that override them."""

    method: str
    backbone: str
    schedule: str
    options: Mapping[str, Any]

    @classmethod
    def choose(
        cls,
        method: str | None = None,
        backbone: str | None = None,
        schedule: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> 'Recipe':
        """Other methods than the default get the benchmark's small backbone and short schedule."""
        method = method or DEFAULT
        backbone = backbone or (DEFAULT if method == DEFAULT else 'ctrgcn_small')
        schedule = schedule or (DEFAULT if backbone == DEFAULT else 'short')
        return cls(method, backbone, schedule, options or {})

    @property
    def fragments(self) -> dict[str, str]:
        return dict(methods=self.method, backbones=self.backbone, schedules=self.schedule)

    @property
    def is_shipped(self) -> bool:
        """Whether another process is sure to know every part."""
        names = all(name in shipped(f'_base_/{kind}') for kind, name in self.fragments.items())
        return names and 'type' not in str(self.options)


@dataclass(frozen=True)
class CrossFit:
    """The members, and each held-out clip's class and score by the one that did not see it."""

    ensemble: Ensemble
    classes: np.ndarray
    scores: np.ndarray


@HOOKS.register_module()
class MembersProgressHook(ProgressBarHook):
    """A bar that runs through ``total`` trainings, of which ``done`` came before this one."""

    def __init__(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def before_train(self, runner: Any) -> None:
        steps = dict(initial=self.done * runner.max_iters, total=self.total * runner.max_iters)
        last = self.done + 1 == self.total
        self.bar = tqdm(desc='Training', unit='step', mininterval=1, leave=last, **steps)


def cross_fit(data: Survey, folds: Folds, recipe: Recipe, seed: int, verbose: bool) -> CrossFit:
    members = train_members(partial(_configs, data, folds, recipe, seed), recipe, verbose)
    coords = data.clips[0].poses.shape[-1]
    classes, scores = np.zeros(len(data.clips), int), np.zeros(len(data.clips))
    for fold, member in enumerate(members):
        rows = np.flatnonzero(folds.of == fold)
        alone = Ensemble.of_checkpoints([member], coords, 'A member')
        classes[rows], scores[rows], _ = alone.judge([data.clips[row].poses for row in rows])
    ensemble = Ensemble.of_checkpoints(members, coords, 'A member')
    classes, scores = classes[folds.held_out], scores[folds.held_out]
    # Guessed groups leak people between folds, and need the margin that this would take away.
    if recipe.method == DEFAULT and not folds.guessed:
        scores = as_if_averaged(scores, len(members))
    return CrossFit(ensemble, classes, scores)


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


def _configs(data: Survey, folds: Folds, recipe: Recipe, seed: int, folder: Path) -> list[Config]:
    sides = [dict(train=f'seen{fold}', test=f'held{fold}') for fold in range(folds.count)]
    clips = (
        replace(
            clip,
            label=label,
            subsets=tuple(side['test' if n == fold else 'train'] for n, side in enumerate(sides)),
        )
        for clip, label, fold in zip(data.clips, data.classes, folds.of)
    )
    store = write_store(folder / 'clips', clips, data.layout)
    classes = list(range(len(data.labels)))
    settings = dict(
        store=str(store.path),
        layout=dict(data.layout.as_dict()),
        people=data.people,
        frames=FRAMES,
        protocols={str(fold): side for fold, side in enumerate(sides)},
        split='all',
        splits=dict(all=dict(known=classes)),
        classes=classes,
    )
    cfg = override(compose(dict(QUIET, data=settings), **recipe.fragments), recipe.options)
    each = seeded(cfg, seed, folds.count, folder)
    return [override(own, {'data.protocol': fold}) for fold, own in enumerate(each)]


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
