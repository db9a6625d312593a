"""Refuse the settings that a new run would ignore. Testing and resuming let them pass."""

import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from mmengine import Config
from mmengine.hooks import CheckpointHook, NaiveVisualizationHook, PrepareTTAHook
from mmengine.optim import OneCycleLR
from mmengine.registry import HOOKS, OPTIMIZERS, PARAM_SCHEDULERS
from torch import nn

from mmossar.datasets.validation import Validated
from mmossar.engine.checks import as_list, hooks_of, is_a, settings_of
from mmossar.engine.config import fragment, shipped, unread
from mmossar.engine.hooks import BEST
from mmossar.engine.monitors import monitors
from mmossar.engine.optim import AnnealedLR
from mmossar.engine.resolve import Experiment, plain
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

VAL_TIMES = 'val_interval', 'val_begin', 'dynamic_intervals'
# The entries of the dicts that mmengine reads without a signature, and so without a complaint.
ENTRIES = {
    'env_cfg': ('cudnn_benchmark', 'mp_cfg', 'dist_cfg', 'resource_limit'),
    'env_cfg.dist_cfg': ('backend', 'timeout'),
    'optim_wrapper.paramwise_cfg': (
        *('custom_keys', 'bias_lr_mult', 'bias_decay_mult', 'norm_decay_mult'),
        *('dwconv_decay_mult', 'flat_decay_mult', 'bypass_duplicate'),
    ),
}
SPLIT = 'known', 'unknown'
NOT_SAVED = 'save_optimizer', 'save_param_scheduler', 'published_keys'
ELSEWHERE = 'file_client_args', 'backend_args'


def check_effects(experiment: Experiment, network: nn.Module) -> None:
    cfg = experiment.cfg
    for fault in (
        *unread(cfg).values(),
        *_entries(cfg),
        *_validation(cfg, isinstance(experiment.data, Validated)),
        *_hooks(cfg),
        *_schedulers(cfg),
        *_custom_keys(cfg.optim_wrapper, network),
        *_transforms(cfg),
    ):
        raise InputError(fault)
    if cfg.method.get('guide_is_loaded') and not (cfg.get('load_from') or experiment.start):
        raise InputError(
            'method.guide_is_loaded skips the training of the teacher, but nothing loads one. '
            'Name a finished run of this method in `load_from`, or remove the setting.'
        )


def _others(where: str, given: Any, known: Collection[str]) -> Iterator[str]:
    if not isinstance(given, Mapping):
        yield f'{where} is {given!r}, but must be a dict.'
        return
    for key in given:
        if key not in known:
            yield f'{where} has no `{key}`. Its settings are: {", ".join(known)}.'


def _entries(cfg: Config) -> Iterator[str]:
    for where, known in ENTRIES.items():
        given = functools.reduce(lambda part, key: part.get(key) or {}, where.split('.'), cfg)
        if not (where.startswith('optim_wrapper') and 'constructor' in cfg.optim_wrapper):
            yield from _others(where, given, known)
    data = cfg.get('data', {})
    if split := data.get('splits', {}).get(str(data.get('split'))):
        yield from _others(f'data.splits.{data.split}', split, SPLIT)


def _validation(cfg: Config, validates: bool) -> Iterator[str]:
    loop = cfg.train_cfg
    needs = [f'train_cfg.{key}' for key in VAL_TIMES if loop.get(key) is not None]
    needs += ['val_evaluator'] * bool(cfg.get('val_evaluator'))
    needs += [f'`{each.key}` of {each.settings["type"]}' for each in monitors(cfg)]
    if needs and not validates:
        yield (
            f'{needs[0]} needs validation, which is off. Add `val_cfg = dict()` to the config, '
            'or the option val_cfg.fold=0, to hold out training subjects and classes.'
        )
    if loop.get('val_begin', 1) > max(loop.max_epochs, 1):
        yield f'train_cfg.val_begin is past the last epoch, {loop.max_epochs}. Lower it.'


def _hooks(cfg: Config) -> Iterator[str]:
    own = (cfg.get('default_hooks') or {}).get('runtime_info')
    if own and own.get('type') != 'RuntimeInfoHook':
        yield 'default_hooks.runtime_info cannot be replaced. Put your hook in `custom_hooks`.'
    for hook in hooks_of(cfg):
        if is_a(hook, HOOKS, NaiveVisualizationHook) or is_a(hook, HOOKS, PrepareTTAHook):
            yield f"{hook['type']} acts in mmengine's test loop, which is not used. Remove it."
        if not is_a(hook, HOOKS, CheckpointHook):
            continue
        for key in filter(hook.get, (*NOT_SAVED, *ELSEWHERE)):
            yield (
                f'{hook["type"]} cannot follow `{key}`: its files are local and hold weights, and '
                'last.pth has what --resume needs. Remove the setting.'
            )
        for key in () if hook.get('save_best') else filter(hook.get, BEST):
            yield f"`{key}` of {hook['type']} needs `save_best`, as in save_best='auroc'."


def _schedulers(cfg: Config) -> Iterator[str]:
    rates = [s for s in as_list(cfg.get('param_scheduler')) if 'Momentum' not in s['type']]
    for each in rates if rates[1:] else ():
        absolute = any(is_a(each, PARAM_SCHEDULERS, kind) for kind in (OneCycleLR, AnnealedLR))
        if absolute and not {'begin', 'end'} & set(each):
            yield (
                f'{each["type"]} sets the rate at every step, and would undo the rest of '
                '`param_scheduler`. Give it a `begin` or an `end`, or remove it.'
            )


def _custom_keys(wrapper: Mapping[str, Any], network: nn.Module) -> Iterator[str]:
    paramwise = wrapper.get('paramwise_cfg')
    keys = paramwise.get('custom_keys') if isinstance(paramwise, Mapping) else None
    if not isinstance(keys, Mapping) or 'constructor' in wrapper:
        return
    names = [name for name, _ in (*network.named_modules(), *network.named_parameters())]
    optimizer = settings_of(OPTIMIZERS.get(wrapper['optimizer']['type']), taken=['params'])
    for key, settings in keys.items():
        where = f'optim_wrapper.paramwise_cfg.custom_keys.{key}'
        yield from _others(where, settings, ['lr_mult', 'decay_mult', *optimizer])
        if not any(key in name for name in names):
            parts = dict.fromkeys('.'.join(n.split('.')[:3]) for n, _ in network.named_parameters())
            yield f'{where} matches no parameter. Their names start with: {listed(parts)}.'


def _transforms(cfg: Config) -> Iterator[str]:
    if cfg.backbone.get('transforms', cfg.transforms).get('condition'):
        yield 'transforms.condition only marks a place. Set the top-level `condition`.'
    if 'transforms' in cfg.backbone and cfg.transforms and plain(cfg.transforms) not in _usual():
        yield (
            f'{cfg.backbone.type} brings its own transforms, so `transforms` would change '
            'nothing. Change `backbone.transforms`.'
        )


@functools.cache
def _usual() -> list[Any]:
    names = shipped('_base_/schedules')
    return [plain(fragment('schedules', name).transforms) for name in names]
