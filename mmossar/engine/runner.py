"""mmengine's Runner, with CPU ranks, bfloat16 anywhere, safe checkpoints and exact resuming."""

import logging
import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mmengine.runner
import torch
from mmengine import dist
from mmengine.hooks import EarlyStoppingHook, ParamSchedulerHook
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import OneCycleLR
from mmengine.registry import PARAM_SCHEDULERS
from mmengine.utils.dl_utils import misc
from torch import Tensor, nn

from mmossar import __version__
from mmossar.datasets.clips import TrainLoader
from mmossar.datasets.validation import Validated
from mmossar.engine.checkpoint import LAST, Checkpoint
from mmossar.engine.checks import is_a
from mmossar.engine.hooks import (
    EpochHook,
    FiniteWeightsHook,
    FrozenHook,
    same_random_state,
    start_epoch,
)
from mmossar.engine.launch import get_device
from mmossar.engine.lineage import seen_in
from mmossar.engine.replay import accelerated
from mmossar.engine.resolve import Experiment, plain
from mmossar.engine.settings import runner_settings
from mmossar.engine.validation import ValLoop
from mmossar.models.recognizers import MultiStream
from mmossar.utils.errors import InputError
from mmossar.utils.files import write_json

CHATTER = ('Hooks will be executed', 'Exp name', 'Checkpoints will be saved')

# For `paramwise_cfg`, mmengine looks for mmcv's ops with a function that Python 3.14 removed.
misc.pkgutil = SimpleNamespace(find_loader=find_spec)


@contextmanager
def _explained(key: str) -> Iterator[None]:
    """mmengine's parts check their values as they are built, each with its own kind of error."""
    try:
        yield
    except InputError:
        raise
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f'{key} cannot be built: {type(error).__name__}: {error}. Mend that setting.'
        ) from error


class Runner(mmengine.runner.Runner):
    """Train ``network`` for one ``stage`` of an experiment, after any ``progress`` in it.

    It has no test loop, so no test clip can steer a run.
    """

    setup_env = _explained('env_cfg')(mmengine.runner.Runner.setup_env)
    register_hook = _explained('A hook')(mmengine.runner.Runner.register_hook)
    build_train_loop = _explained('train_cfg')(mmengine.runner.Runner.build_train_loop)
    build_visualizer = _explained('visualizer')(mmengine.runner.Runner.build_visualizer)
    build_log_processor = _explained('log_processor')(mmengine.runner.Runner.build_log_processor)

    def __init__(
        self,
        experiment: Experiment,
        network: MultiStream,
        work_dir: Path,
        launcher: str = 'none',
        progress: Checkpoint | None = None,
        stage: int = 0,
    ) -> None:
        self.experiment, self.network, self.progress = experiment, network, progress
        self.stage, cfg, data = stage, experiment.cfg, experiment.data
        target = data.target if network.adapts else None
        validates = isinstance(data, Validated) and stage + 1 == network.stages
        settings = runner_settings(experiment, validates)
        min_steps = cfg.train_cfg.get('min_steps', 0) // max(cfg.train_cfg.max_epochs, 1)
        super().__init__(
            network,
            str(work_dir),
            TrainLoader(
                data.train, cfg.batch_size, cfg.randomness.seed, min_steps, target, data.outliers
            ),
            launcher=launcher,
            default_scope=None,
            # mmengine shares one logger and one message hub among runs of the same name.
            experiment_name=uuid.uuid4().hex,
            resume=progress is not None,
            cfg=cfg,
            **settings,
        )
        self.lineage = [*experiment.origin.lineage, seen_in(data)]
        for level, line in experiment.origin.report:
            self.logger.log(level, line)
        self.register_hook(EpochHook())
        self.register_hook(FiniteWeightsHook())
        self._val_loop = ValLoop(self) if validates else None

    def train(self) -> nn.Module:
        with accelerated(self.network, self.cfg):
            return super().train()

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        with _explained('A hook') if fn_name in ('before_run', 'before_train') else nullcontext():
            super().call_hook(fn_name, **kwargs)

    @_explained('optim_wrapper')
    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        wrapper = super().build_optim_wrapper(optim_wrapper)
        limit, parameters = self.cfg.method.get('clip_grad'), list(self.network.parameters())

        def clip(*_: Any) -> None:
            nn.utils.clip_grad_norm_(parameters, limit)

        if limit and self.cfg.optim_wrapper.get('clip_grad'):  # The wrapper has room for one.
            wrapper.optimizer.register_step_pre_hook(clip)
        groups = wrapper.param_groups
        if frozen := [n for n, group in enumerate(groups) if not group['lr']]:
            self.register_hook(FrozenHook(frozen))
        return wrapper

    @_explained('param_scheduler')
    def build_param_scheduler(self, scheduler: Any) -> Any:
        """One cycle would ignore the optimizer's ``lr``, and each group's multiple of it."""
        rate = self.cfg.optim_wrapper.optimizer.lr
        factors = [group['lr'] / (rate or 1) for group in self.optim_wrapper.param_groups]
        for each in scheduler:
            peak = each.get('eta_max', rate)
            if is_a(each, PARAM_SCHEDULERS, OneCycleLR) and not isinstance(peak, list | tuple):
                each['eta_max'] = [peak * factor for factor in factors]
        return super().build_param_scheduler(scheduler)

    def _maybe_compile(self, target: str) -> None:
        """mmengine would compile the whole step, and again for each length of clip."""

    def checkpoint(self, **parts: Any) -> Checkpoint:
        data = self.experiment.data
        seen = self.experiment.inherited + data.train.names
        if self.val_loop:
            parts.update(val_clips=data.val.names, history=self.val_loop.history)
        return Checkpoint(
            self.experiment.training,
            self.experiment.model,
            data.digest,
            clips=list(dict.fromkeys(seen + (data.target.names if data.target else []))),
            stage=self.stage,
            lineage=self.lineage,
            **dict(state_dict=self.network.state_dict()) | parts,
        )

    def saved_state(self) -> dict[str, Any]:
        """The ``state_dict`` as hooks such as ``EMAHook`` want it saved, and what they add."""
        saved = dict(meta={}, state_dict=self.network.state_dict())
        self.call_hook('before_save_checkpoint', checkpoint=saved)
        return {key: value for key, value in saved.items() if key != 'meta' or value}

    def finished_network(self) -> MultiStream:
        """A second network, which is what this one would be if its stage ended now."""
        with same_random_state():
            network = self.experiment.build_model(initialise=False)
            network.load_state_dict(self.saved_state()['state_dict'])
            start_epoch(self, network, self.max_epochs)
        return network

    def kept_checkpoints(self) -> dict[str, Any]:
        """What ``CheckpointHook`` remembers, with paths from the work folder, which may move."""
        return {
            key: os.path.relpath(value, self.work_dir) if key.startswith('best_ckpt') else value
            for key, value in self.message_hub.runtime_info.items()
            if key.startswith(('best_ckpt', 'best_score', 'keep_ckpt_ids'))
        }

    def save_progress(self, epoch: int) -> None:
        hooks = self.saved_state()
        if kept := self.kept_checkpoints():
            hooks['kept_checkpoints'] = kept
        parts = dict(state_dict=hooks.pop('state_dict'), optimizer=self.optim_wrapper.state_dict())
        self.checkpoint(epoch=epoch, hooks=hooks, **parts).save(Path(self.work_dir, LAST))

    def save_checkpoint(  # type: ignore[override]
        self, out_dir: str, filename: str, *_: Any, meta: dict[str, int], **__: Any
    ) -> None:
        """Write ``CheckpointHook``'s files. One of a validated epoch has its scorer."""
        if self.message_hub.get_info('loop_stage') == 'val':
            parts = self.val_loop.validated
        else:
            parts = dict(state_dict=self.finished_network().state_dict())
        Path(out_dir).mkdir(parents=True, exist_ok=True)
        self.checkpoint(epoch=meta['epoch'], **parts).save(Path(out_dir, filename))

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> nn.Module:
        if not self.distributed:
            return model
        on_gpu = torch.cuda.is_available()
        # New releases of torch rename broadcast_buffers, and old ones lack the new name.
        with warnings.catch_warnings(action='ignore', category=FutureWarning):
            wrapped = MMDistributedDataParallel(
                module=model,
                device_ids=[torch.cuda.current_device()] if on_gpu else None,
                broadcast_buffers=False,
                find_unused_parameters=model.has_idle_parameters,
            )
        if not on_gpu:
            wrapped.register_comm_hook(None, _mean_in_rank_order)
        return wrapped

    def _init_model_weights(self) -> None:
        """Leave the weights as they are: the network arrives initialised or loaded."""

    def load_or_resume(self) -> None:
        progress = self.progress
        if progress is None:
            return
        self._replay(progress)
        self.optim_wrapper.load_state_dict(progress.optimizer)
        saved = {'meta': {}, 'state_dict': dict(progress.state_dict), **progress.hooks}
        for key, value in saved.pop('kept_checkpoints', {}).items():
            path = key.startswith('best_ckpt') and str(Path(self.work_dir, value))
            self.message_hub.update_info(key, path or value)
        self.call_hook('after_load_checkpoint', checkpoint=saved)
        self.network.load_state_dict(saved['state_dict'])
        self.train_loop._epoch = progress.epoch
        self.train_loop._iter = progress.epoch * len(self.train_dataloader)
        self.logger.info(f'Resuming after epoch {progress.epoch} of {self.max_epochs}.')

    def _replay(self, progress: Checkpoint) -> None:
        """A scheduler's state holds functions, which a safe file cannot, so redo its steps."""
        validated = {each['epoch']: each for each in progress.history}
        watching = [h for h in self.hooks if isinstance(h, ParamSchedulerHook | EarlyStoppingHook)]
        with warnings.catch_warnings(action='ignore'):
            for epoch in range(progress.epoch + 1):
                for scheduler in self.param_schedulers if self.param_schedulers and epoch else ():
                    for _ in range(1 if scheduler.by_epoch else len(self.train_dataloader)):
                        scheduler.step()
                for hook in watching if epoch in validated else ():
                    hook.after_val_epoch(self, validated[epoch])
        if self.val_loop:
            self.val_loop.history = list(progress.history)

    def _log_env(self, env_cfg: dict) -> None:
        self.logger.addFilter(lambda record: not str(record.msg).startswith(CHATTER))
        for handler in self.logger.handlers:
            if isinstance(handler, logging.FileHandler):
                handler.handleError = _raise_again  # type: ignore[method-assign]
        data, stages = self.experiment.data, self.network.stages
        self.logger.info(
            f'mmossar {__version__}, torch {torch.__version__}, {self.world_size} x {get_device()}'
            f': {len(data.train):,} clips of {len(data.known)} known classes from '
            f'{data.train.store.path}' + f', stage {self.stage + 1} of {stages}' * (stages > 1)
        )
        if isinstance(data, Validated):
            self.logger.info(data.describe())

    @dist.master_only
    def dump_config(self) -> None:
        write_json(
            Path(self.work_dir) / 'config.json',
            plain(self.cfg.to_dict()) | dict(work_dir=self.work_dir),
        )

    def close(self) -> None:
        self.visualizer.close()
        for handler in self.logger.handlers:
            handler.close()


def _raise_again(record: logging.LogRecord) -> None:
    """Stop at a full disk, where logging would print a traceback for each line and go on."""
    raise


def _mean_in_rank_order(
    state: None, bucket: torch.distributed.GradBucket
) -> torch.futures.Future[Tensor]:
    """Average gradients in one fixed order.

    gloo's order depends on a gradient's position in its bucket, which DDP changes after the first
    step, so a resumed run would round differently.
    """
    first, *others = dist.all_gather(bucket.buffer())
    done: torch.futures.Future[Tensor] = torch.futures.Future()
    done.set_result(sum(others, first) / (1 + len(others)))
    return done
