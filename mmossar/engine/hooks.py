"""What the Runner does around epochs and steps."""

import bisect
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import CheckpointHook, EMAHook, Hook, LoggerHook, RuntimeInfoHook
from mmengine.registry import HOOKS
from mmengine.runner import set_random_seed
from torch import Tensor
from tqdm import tqdm

from mmossar.engine.inference import infer
from mmossar.engine.launch import get_device
from mmossar.engine.optim import Float32OptimWrapper
from mmossar.models.protocols import EpochAware
from mmossar.structures import Epoch
from mmossar.utils.errors import InputError

BEST = 'rule', 'greater_keys', 'less_keys'  # the settings that go with `save_best`


class Diverged(InputError):
    """The loss or the weights are no longer finite."""


@contextmanager
def same_random_state() -> Iterator[None]:
    """Leave the random generators as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if get_device() == 'cuda' else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def start_epoch(runner: Any, network: Any, index: int) -> None:
    """Seed an epoch and announce it to the network's parts. ``max_epochs`` ends the stage."""
    entropy = [runner.seed, runner.stage * runner.max_epochs + index, runner.rank]
    set_random_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
    clips, target = runner.train_dataloader.dataset, runner.experiment.data.target
    epoch = Epoch(
        index,
        runner.max_epochs,
        torch.tensor(clips.labels, device=network.data_preprocessor.device),
        lambda network, rows, wanted=(): infer(network, clips[rows.numpy()], wanted),
        lambda network: infer(network, target),
        runner.stage,
        torch.tensor(target.ids) if target else None,
    )
    for module in network.modules():
        if isinstance(module, EpochAware):
            module.start_epoch(epoch)


class EpochHook(Hook):
    """Make each epoch depend on the weights and its number alone, so that resuming is exact."""

    priority = 'HIGH'

    def before_train_epoch(self, runner: Any) -> None:
        runner.train_dataloader.epoch = runner.stage * runner.max_epochs + runner.epoch
        start_epoch(runner, runner.network, runner.epoch)

    def after_train_epoch(self, runner: Any) -> None:
        # Each rank has its own batch statistics, and only one rank's are saved.
        averages = [hook.ema_model for hook in runner.hooks if isinstance(hook, EMAHook)]
        for network in [runner.network, *averages] if runner.distributed else ():
            buffers = network.named_buffers()
            dist.all_reduce_params([b for name, b in buffers if '.running_' in name], op='mean')

    def after_train(self, runner: Any) -> None:
        if runner.val_loop and not runner.val_loop.history:  # There was no epoch to train.
            runner.val_loop.run()
        runner.network.load_state_dict(runner.saved_state()['state_dict'])
        start_epoch(runner, runner.network, runner.max_epochs)


class LossHook(RuntimeInfoHook):
    """Log the losses, and stop if one is not finite. All ranks compute the same loss.

    Reading a number waits for a GPU, so they are read together: every ``interval`` steps, when the
    log wants them, and at the end of an epoch, which is before any checkpoint.
    """

    interval = 20

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        loggers = [hook for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self.intervals = [hook.interval for hook in (self, *loggers)]
        self.unread: list[tuple[int, str, Tensor]] = []

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        wrapper = runner.optim_wrapper
        figures = outputs | (wrapper.figures if isinstance(wrapper, Float32OptimWrapper) else {})
        self.unread += [(batch_idx + 1, name, value.detach()) for name, value in figures.items()]
        due = any(self.every_n_inner_iters(batch_idx, n) for n in self.intervals)
        if not due and not self.end_of_epoch(runner.train_dataloader, batch_idx):
            return
        steps, names, values = zip(*self.unread)
        self.unread.clear()
        for step, name, value in zip(steps, names, torch.stack(values).tolist()):
            if name == 'loss' and not math.isfinite(value):
                _diverged(runner, f'the loss is {value} at step {step} of')
            runner.message_hub.update_scalar(f'train/{name}', value)


class FiniteWeightsHook(Hook):
    """Stop before saving weights that an epoch's last step has ruined, which no loss shows yet."""

    def after_train_epoch(self, runner: Any) -> None:
        state = runner.network.state_dict(keep_vars=True)
        learnt = [x for name, x in state.items() if x.requires_grad or '.running_' in name]
        if not torch.stack([x.isfinite().all() for x in learnt]).all():
            _diverged(runner, 'the weights are not finite after')


class FrozenHook(Hook):
    """Keep the optimizer's groups with ``lr_mult=0`` at zero, where a schedule has a floor."""

    priority = 'HIGHEST'

    def __init__(self, groups: list[int]) -> None:
        self.groups = groups

    def before_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        for group in self.groups:
            runner.optim_wrapper.param_groups[group]['lr'] = 0.0


def _diverged(runner: Any, fault: str) -> None:
    raise Diverged(
        f'{runner.work_dir}: {fault} epoch {runner.epoch + 1}. '
        'Lower the learning rate, or set `method.clip_grad`.'
    )


@HOOKS.register_module()
class SaveProgressHook(CheckpointHook):
    """Replace ``last.pth`` after every ``interval`` epochs, and after each validation.

    It takes ``CheckpointHook``'s settings too. Those for a file of each epoch ask for them.
    """

    priority = 'LOWEST'

    def __init__(self, interval: int = 1, **settings: Any) -> None:
        super().__init__(interval, **settings)
        self.keeps_epochs = bool(settings.keys() - {*BEST, 'save_best', 'out_dir'})

    def before_train(self, runner: Any) -> None:
        if self.keeps_epochs or self.save_best:  # It logs a warning about mmengine's own code.
            super().before_train(runner)

    def after_train_epoch(self, runner: Any) -> None:
        if self.keeps_epochs:
            super().after_train_epoch(runner)
        due = not self.by_epoch or self.every_n_epochs(runner, self.interval)
        if due and not _validates_next(runner):
            runner.save_progress(runner.epoch + 1)

    def after_val(self, runner: Any) -> None:
        runner.save_progress(runner.epoch)


def _validates_next(runner: Any) -> bool:
    """Whether a validation follows the epoch that is ending, which resuming must not skip."""
    loop, done = runner.train_loop, runner.epoch + 1
    interval = loop.dynamic_intervals[bisect.bisect(loop.dynamic_milestones, done + 1) - 1]
    due = done >= loop.val_begin and (done % interval == 0 or done == loop.max_epochs)
    return due and runner.val_loop is not None


@HOOKS.register_module()
class ProgressBarHook(Hook):
    """One bar with the time left, instead of the log: for ``of`` runs, with ``done`` before."""

    def __init__(self, done: int = 0, of: int = 1) -> None:
        self.done, self.of = done, of

    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(
            desc='Training',
            unit='step',
            initial=self.done * runner.max_iters + runner.iter,
            total=self.of * runner.max_iters,
            mininterval=1,
            leave=self.done + 1 == self.of,
            disable=runner.rank > 0,
        )

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()
