"""What the Runner does around epochs and steps."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import set_random_seed
from tqdm import tqdm

from mmossar.engine.checkpoint import LAST
from mmossar.engine.extract import extract
from mmossar.errors import InputError
from mmossar.structures import Epoch


class EpochHook(Hook):
    """Make each epoch depend on the weights and its number alone, so that resuming is exact."""

    priority = 'HIGH'

    def before_train_epoch(self, runner: Any) -> None:
        number = runner.stage * runner.max_epochs + runner.epoch
        entropy = [runner.seed, number, runner.rank]
        set_random_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        runner.train_dataloader.epoch = number
        clips = runner.train_dataloader.dataset
        epoch = Epoch(
            runner.epoch,
            runner.max_epochs,
            torch.tensor(clips.labels, device=runner.network.data_preprocessor.device),
            lambda network, places: extract(network, clips[places.numpy()]),
            lambda network: extract(network, runner.experiment.data.target),
            runner.stage,
        )
        for module in runner.network.modules():
            if hasattr(module, 'start_epoch'):
                module.start_epoch(epoch)

    def after_train_epoch(self, runner: Any) -> None:
        # Each rank has its own batch statistics, and only one rank's are saved.
        if runner.distributed:
            buffers = runner.network.named_buffers()
            dist.all_reduce_params([b for name, b in buffers if '.running_' in name], op='mean')

    def after_train(self, runner: Any) -> None:
        self.before_train_epoch(runner)


class FiniteLossHook(Hook):
    """Stop at the first loss that is not finite. All ranks compute the same loss."""

    priority = 'HIGH'

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not outputs['loss'].isfinite():
            raise InputError(
                f'{runner.work_dir}: the loss is {outputs["loss"].item()} at step {batch_idx + 1} '
                f'of epoch {runner.epoch + 1}. Lower the learning rate, or set `method.clip_grad`.'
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
    """One bar with the time left, in place of the log's lines."""

    def before_train(self, runner: Any) -> None:
        steps = dict(initial=runner.iter, total=runner.max_iters, unit='step')
        self.bar = tqdm(desc='Training', mininterval=1, disable=runner.rank > 0, **steps)

    def after_train_iter(self, runner: Any, *_: Any, **__: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()
