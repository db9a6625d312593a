"""What the Runner does around epochs and steps."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook, LoggerHook, RuntimeInfoHook
from mmengine.registry import HOOKS
from mmengine.runner import set_random_seed
from torch import Tensor
from tqdm import tqdm

from mmossar.engine.checkpoint import LAST
from mmossar.engine.inference import infer
from mmossar.engine.optim import Float32OptimWrapper
from mmossar.models.protocols import EpochAware
from mmossar.structures import Epoch
from mmossar.utils.errors import InputError


class EpochHook(Hook):
    """Make each epoch depend on the weights and its number alone, so that resuming is exact."""

    priority = 'HIGH'

    def before_train_epoch(self, runner: Any) -> None:
        number = runner.stage * runner.max_epochs + runner.epoch
        entropy = [runner.seed, number, runner.rank]
        set_random_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        runner.train_dataloader.epoch = number
        clips, target = runner.train_dataloader.dataset, runner.experiment.data.target
        epoch = Epoch(
            runner.epoch,
            runner.max_epochs,
            torch.tensor(clips.labels, device=runner.network.data_preprocessor.device),
            lambda network, rows, wanted=(): infer(network, clips[rows.numpy()], wanted),
            lambda network: infer(network, target),
            runner.stage,
            torch.tensor(target.ids) if target else None,
        )
        for module in runner.network.modules():
            if isinstance(module, EpochAware):
                module.start_epoch(epoch)

    def after_train_epoch(self, runner: Any) -> None:
        # Each rank has its own batch statistics, and only one rank's are saved.
        if runner.distributed:
            buffers = runner.network.named_buffers()
            dist.all_reduce_params([b for name, b in buffers if '.running_' in name], op='mean')

    def after_train(self, runner: Any) -> None:
        self.before_train_epoch(runner)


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


def _diverged(runner: Any, fault: str) -> None:
    raise InputError(
        f'{runner.work_dir}: {fault} epoch {runner.epoch + 1}. '
        'Lower the learning rate, or set `method.clip_grad`.'
    )


@HOOKS.register_module()
class SaveProgressHook(Hook):
    """Replace ``last.pth`` after every ``interval`` epochs."""

    priority = 'VERY_LOW'

    def __init__(self, interval: int = 1) -> None:
        self.interval = interval

    def after_train_epoch(self, runner: Any) -> None:
        if self.every_n_epochs(runner, self.interval):
            progress = runner.checkpoint(
                epoch=runner.epoch + 1, optimizer=runner.optim_wrapper.state_dict()
            )
            progress.save(Path(runner.work_dir) / LAST)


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
