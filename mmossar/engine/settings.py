"""Translate a config into the keywords of mmengine's Runner."""

from typing import Any

import numpy as np
from mmengine.hooks import CheckpointHook
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.registry import HOOKS, OPTIM_WRAPPERS

from mmossar.engine.checks import as_list, is_a
from mmossar.engine.hooks import LossHook, SaveProgressHook
from mmossar.engine.launch import get_device
from mmossar.engine.monitors import add_rules, check_monitored, metric_name
from mmossar.engine.optim import BFloat16OptimWrapper, Float32OptimWrapper
from mmossar.engine.resolve import Experiment
from mmossar.engine.scoring import choose_scorers
from mmossar.evaluation import open_set_metrics
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError

PASSED = 'randomness', 'visualizer', 'log_level', 'log_processor', 'env_cfg'
STOCK_HOOKS = 'timer', 'logger', 'param_scheduler', 'checkpoint'  # which None turns off


def runner_settings(experiment: Experiment, validates: bool) -> dict[str, Any]:
    """The keywords for one stage. Only the last ``validates``, as it trains the tested layers."""
    cfg = experiment.cfg.to_dict()
    if validates:
        metrics = _metrics(experiment)
        if not cfg.get('val_evaluator'):  # Otherwise the first validation tells what there is.
            check_monitored(cfg, metrics)
        add_rules(cfg, first=metrics[0])
        # In TensorBoard, the two losses would otherwise be one curve.
        cfg['log_processor'] = dict(log_with_hierarchy=True) | (cfg.get('log_processor') or {})
    schedulers = as_list(cfg.get('param_scheduler')) if cfg['train_cfg']['max_epochs'] else []
    return dict(
        {key: cfg[key] for key in PASSED if cfg.get(key) is not None},
        train_cfg=_loop(cfg['train_cfg']),
        optim_wrapper=_optim_wrapper(cfg),
        param_scheduler=schedulers or None,
        default_hooks=_default_hooks(cfg.get('default_hooks') or {}),
        custom_hooks=as_list(cfg.get('custom_hooks')),
    )


def _loop(settings: dict[str, Any]) -> dict[str, Any]:
    loop = {key: settings[key] for key in settings if key not in ('by_epoch', 'min_steps')}
    if loop.get('dynamic_intervals'):  # It takes tuples alone, which config.json cannot hold.
        loop['dynamic_intervals'] = [tuple(as_list(pair)) for pair in loop['dynamic_intervals']]
    return dict(type='EpochBasedTrainLoop') | loop


def _optim_wrapper(cfg: dict[str, Any]) -> dict[str, Any]:
    wrapper = dict(type='OptimWrapper') | cfg['optim_wrapper']
    kind, mixed = OPTIM_WRAPPERS.get(wrapper['type']), cfg.get('amp')
    if kind is AmpOptimWrapper and (mixed or get_device() == 'cpu'):  # mmengine's needs a GPU.
        scale, dtype = wrapper.pop('loss_scale', 'dynamic'), wrapper.pop('dtype', None)
        if scale != 'dynamic' or dtype not in (None, 'bfloat16') or wrapper.pop('use_fsdp', False):
            raise InputError(
                'On a CPU, and with `amp`, mixed precision is bfloat16 and scales no loss. '
                "Remove AmpOptimWrapper's `dtype`, `loss_scale` and `use_fsdp`."
            )
        kind, mixed = OptimWrapper, True
    if kind in (OptimWrapper, Float32OptimWrapper):
        wrapper['type'] = 'BFloat16OptimWrapper' if mixed else 'Float32OptimWrapper'
    elif mixed and not is_a(wrapper, OPTIM_WRAPPERS, BFloat16OptimWrapper):
        raise InputError(
            f'`amp` needs its own wrapper, and optim_wrapper.type is {wrapper["type"]}. '
            'Remove one of them, or derive yours from BFloat16OptimWrapper.'
        )
    if cfg['method'].get('clip_grad') and not wrapper.get('clip_grad'):
        wrapper['clip_grad'] = dict(max_norm=cfg['method']['clip_grad'])
    return wrapper


def _metrics(experiment: Experiment) -> list[str]:
    """The names of the metrics that validation will give, found on dummy verdicts."""
    labels = np.array([0, 1, *[UNKNOWN] * (UNKNOWN in experiment.data.val.labels)])
    names = []
    scorers = choose_scorers(experiment, experiment.val_scorers)
    for rank, (scorer, settings) in enumerate(scorers.items()):
        experiment.build_scorer(settings)
        threshold = 0.0 if experiment.rule(settings) else None
        found = open_set_metrics(labels, labels.clip(0), labels + 0.5, threshold)
        names += [metric_name(k, scorer, rank) for k, value in found.items() if value is not None]
    return [*names, 'loss']


def _default_hooks(given: dict[str, Any]) -> dict[str, Any]:
    hooks = {name: hook for name, hook in given.items() if hook or name in STOCK_HOOKS}
    saver = hooks.setdefault('checkpoint', dict(type='SaveProgressHook'))
    if saver and is_a(saver, HOOKS, CheckpointHook) and not is_a(saver, HOOKS, SaveProgressHook):
        hooks['last_checkpoint'] = SaveProgressHook()  # `--resume` reads last.pth alone.
    return hooks | dict(sampler_seed=None, runtime_info=LossHook())
