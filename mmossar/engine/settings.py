"""Translate a config into the keywords of mmengine's Runner."""

from typing import Any

import numpy as np
from mmengine.hooks import CheckpointHook
from mmengine.optim import OneCycleLR
from mmengine.registry import HOOKS, PARAM_SCHEDULERS

from mmossar.engine.checks import as_list, is_a
from mmossar.engine.hooks import LossHook, SaveProgressHook
from mmossar.engine.monitors import add_rules, check_monitored, metric_name
from mmossar.engine.resolve import Experiment
from mmossar.engine.scoring import choose_scorers
from mmossar.evaluation import open_set_metrics
from mmossar.structures import UNKNOWN

PASSED = 'randomness', 'visualizer', 'log_level', 'log_processor', 'env_cfg'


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
    optim_wrapper = cfg['optim_wrapper']
    optim_wrapper.setdefault('type', 'Float32OptimWrapper')
    if cfg.get('amp'):
        optim_wrapper['type'] = 'BFloat16OptimWrapper'
    if cfg['method'].get('clip_grad'):
        optim_wrapper['clip_grad'] = dict(max_norm=cfg['method']['clip_grad'])
    schedulers = as_list(cfg.get('param_scheduler')) if cfg['train_cfg']['max_epochs'] else []
    for scheduler in schedulers:
        if PARAM_SCHEDULERS.get(scheduler['type']) is OneCycleLR:  # It would ignore `lr`.
            scheduler.setdefault('eta_max', optim_wrapper['optimizer']['lr'])
    cfg['train_cfg'].pop('min_steps', None)
    return dict(
        {key: cfg[key] for key in PASSED if key in cfg},
        train_cfg=cfg['train_cfg'],
        optim_wrapper=optim_wrapper,
        param_scheduler=schedulers or None,
        default_hooks=_default_hooks(cfg),
        custom_hooks=as_list(cfg.get('custom_hooks')),
    )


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


def _default_hooks(cfg: dict[str, Any]) -> dict[str, Any]:
    hooks = cfg['default_hooks'] | dict(sampler_seed=None, runtime_info=LossHook())
    saver = hooks.setdefault('checkpoint', dict(type='SaveProgressHook'))
    if saver and is_a(saver, HOOKS, CheckpointHook) and not is_a(saver, HOOKS, SaveProgressHook):
        hooks['last_checkpoint'] = SaveProgressHook()  # `--resume` reads last.pth alone.
    return hooks
