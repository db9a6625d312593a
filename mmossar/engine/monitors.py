"""The parts of a config that watch a validation metric: best checkpoints, stopping, plateaus."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from mmengine.hooks import CheckpointHook, EarlyStoppingHook
from mmengine.optim import ReduceOnPlateauParamScheduler
from mmengine.registry import HOOKS, PARAM_SCHEDULERS

from mmossar.engine.checks import as_list, hooks_of, is_a
from mmossar.evaluation.catalogue import registered_metrics
from mmossar.utils.errors import InputError


class Monitor(NamedTuple):
    """A part's settings, the key of them that names metrics, and those metrics."""

    settings: dict[str, Any]
    key: str
    metrics: list[str]


def metric_name(metric: str, scorer: str, rank: int) -> str:
    """The config's own scorer, of rank 0, gives 'auroc', and a further one 'KNN/auroc'."""
    return f'{scorer}/{metric}' if rank else metric


def monitors(cfg: Mapping[str, Any]) -> Iterator[Monitor]:
    for hook in hooks_of(cfg):
        if is_a(hook, HOOKS, CheckpointHook) and hook.get('save_best'):
            yield Monitor(hook, 'save_best', as_list(hook['save_best']))
        elif is_a(hook, HOOKS, EarlyStoppingHook):
            yield Monitor(hook, 'monitor', [hook.get('monitor')])
    for scheduler in as_list(cfg.get('param_scheduler')):
        if is_a(scheduler, PARAM_SCHEDULERS, ReduceOnPlateauParamScheduler):
            yield Monitor(scheduler, 'monitor', [scheduler.get('monitor', 'loss')])


def check_monitored(cfg: Mapping[str, Any], metrics: Collection[str]) -> None:
    for settings, key, names in monitors(cfg):
        for name in names:
            if name not in metrics and (key, name) != ('save_best', 'auto'):
                raise InputError(
                    f'{settings["type"]} has {key}={name!r}, which validation does not give. '
                    f'Choose from: {", ".join(metrics)}. A metric of unknown clips needs '
                    '`val_cfg.stand_ins`, and one of another scorer `val_cfg.scorers`.'
                )


def add_rules(cfg: Mapping[str, Any], first: str) -> None:
    """Say in place whether more is better, which mmengine guesses from a name. 'auto' is first."""
    rules = {m.name: 'greater' if m.sign > 0 else 'less' for m in registered_metrics()}
    for settings, key, names in monitors(cfg):
        names = [first if name == 'auto' else name for name in names]
        found = [rules.get(name.rpartition('/')[2]) for name in names]
        found = ['less' if name == 'loss' else rule for name, rule in zip(names, found)]
        settings[key] = names if names[1:] else names[0]
        if all(found) and not settings.get('rule'):
            settings['rule'] = found if names[1:] else found[0]
