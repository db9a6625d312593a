"""mmengine's Runner, with CPU ranks, bfloat16 anywhere, safe checkpoints and exact resuming."""

import logging
import uuid
import warnings
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mmengine.runner
import torch
from mmengine import dist
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import OneCycleLR
from mmengine.registry import PARAM_SCHEDULERS
from mmengine.utils.dl_utils import misc
from torch import Tensor, nn

from mmossar import __version__
from mmossar.datasets.clips import TrainLoader
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.checks import as_list
from mmossar.engine.compiling import compiled
from mmossar.engine.hooks import EpochHook, FiniteWeightsHook, LossHook
from mmossar.engine.launch import get_device
from mmossar.engine.resolve import Experiment, plain
from mmossar.models.recognizers import MultiStream
from mmossar.utils.files import write_json

CHATTER = ('Hooks will be executed', 'Exp name')

# For `paramwise_cfg`, mmengine looks for mmcv's ops with a function that Python 3.14 removed.
misc.pkgutil = SimpleNamespace(find_loader=find_spec)


class Runner(mmengine.runner.Runner):
    """Train ``network`` for one ``stage`` of an experiment, after any ``progress`` in it.

    It has no validation loop, so no test clip can steer a run.
    """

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
        settings = cfg.to_dict()
        optim_wrapper = settings['optim_wrapper']
        optim_wrapper.setdefault('type', 'Float32OptimWrapper')
        if cfg.get('amp'):
            optim_wrapper['type'] = 'BFloat16OptimWrapper'
        if cfg.method.get('clip_grad'):
            optim_wrapper['clip_grad'] = dict(max_norm=cfg.method.clip_grad)
        schedulers = as_list(settings.get('param_scheduler')) if cfg.train_cfg.max_epochs else []
        for scheduler in schedulers:
            if PARAM_SCHEDULERS.get(scheduler['type']) is OneCycleLR:  # It would ignore `lr`.
                scheduler.setdefault('eta_max', optim_wrapper['optimizer']['lr'])
        min_steps = settings['train_cfg'].pop('min_steps', 0) // max(cfg.train_cfg.max_epochs, 1)
        passed = 'train_cfg', 'randomness', 'custom_hooks', 'visualizer', 'log_level'
        super().__init__(
            network,
            str(work_dir),
            TrainLoader(data.train, cfg.batch_size, cfg.randomness.seed, min_steps, target),
            optim_wrapper=optim_wrapper,
            param_scheduler=schedulers or None,
            default_hooks=settings['default_hooks']
            | dict(sampler_seed=None, runtime_info=LossHook()),
            launcher=launcher,
            default_scope=None,
            # mmengine shares one logger and one message hub among runs of the same name.
            experiment_name=uuid.uuid4().hex,
            cfg=cfg,
            **{key: settings[key] for key in (*passed, 'log_processor', 'env_cfg') if key in cfg},
        )
        self.register_hook(EpochHook())
        self.register_hook(FiniteWeightsHook())

    def train(self) -> nn.Module:
        with compiled(self.network, self.cfg.get('compile')):
            return super().train()

    def _maybe_compile(self, target: str) -> None:
        """mmengine would compile the whole step, and again for each length of clip."""

    def checkpoint(self, **parts: Any) -> Checkpoint:
        data = self.experiment.data
        seen = self.experiment.inherited + data.train.names
        return Checkpoint(
            self.experiment.training,
            self.experiment.model,
            data.digest,
            state_dict=self.network.state_dict(),
            clips=list(dict.fromkeys(seen + (data.target.names if data.target else []))),
            stage=self.stage,
            **parts,
        )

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
        if self.progress is None:
            return
        epochs, steps = self.progress.epoch, self.progress.epoch * len(self.train_dataloader)
        # A scheduler's state holds functions, which a safe file cannot, so its steps are replayed.
        with warnings.catch_warnings(action='ignore'):
            for scheduler in self.param_schedulers or ():
                for _ in range(epochs if scheduler.by_epoch else steps):
                    scheduler.step()
        self.optim_wrapper.load_state_dict(self.progress.optimizer)
        self.train_loop._epoch, self.train_loop._iter = epochs, steps
        self.logger.info(f'Resuming after epoch {epochs} of {self.max_epochs}.')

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
