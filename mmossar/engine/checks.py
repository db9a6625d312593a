"""Check a config before mmengine or a network would, which is late and with a traceback."""

import inspect
import logging
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.hooks import EMAHook
from mmengine.registry import (
    HOOKS,
    LOOPS,
    METRICS,
    MODELS,
    OPTIM_WRAPPERS,
    OPTIMIZERS,
    PARAM_SCHEDULERS,
    Registry,
)
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, set_random_seed

from mmossar.engine import hooks, optim, pseudo_labels  # noqa: F401 (registers them)
from mmossar.engine.config import import_custom
from mmossar.formats.store import Modality
from mmossar.registry import BACKBONES, KINDS, TRANSFORMS
from mmossar.utils.checks import (
    check_int_range,
    check_non_negative,
    check_positive,
    check_positive_int,
)
from mmossar.utils.errors import InputError

FRAGMENTS = dict(
    datasets=['data'],
    backbones=['backbone'],
    methods=['method', 'scorer'],
    schedules=['train_cfg', 'optim_wrapper', 'batch_size', 'transforms', 'randomness'],
)
DICTS = (
    *('data', 'backbone', 'method', 'scorer', 'condition', 'transforms', 'randomness'),
    *('train_cfg', 'optim_wrapper', 'default_hooks', 'custom_imports', 'val_cfg'),
    *('env_cfg', 'log_processor', 'visualizer'),
)
# What the Runner takes out of a part's settings before it builds the part.
BUILDERS = {
    HOOKS: ['type', 'priority'],
    PARAM_SCHEDULERS: ['type', 'convert_to_iter_based'],
    OPTIM_WRAPPERS: ['type', 'constructor', 'paramwise_cfg'],
}
LIBRARIES = 'mmossar', 'mmengine', 'torch'
REMEDIES = dict(
    skeletons='Choose a skeleton backbone, such as ctrgcn.',
    video='Choose the backbone i3d or resnet18, or run `mmossar extract` first.',
    features='Choose the backbone stored.',
)


def check_config(cfg: Config) -> None:
    for key in DICTS:
        if not isinstance(cfg.get(key) or {}, dict):
            raise InputError(
                f'`{key}` is {cfg[key]!r}, but must be a dict. Set one of its entries, as in '
                "scorer.type=KNN, or choose its fragment in the config's `_base_` or `fragments`."
            )
    import_custom(cfg.get('custom_imports'))  # An option or another process may bring more.
    if isinstance(cfg.get('train_cfg'), dict) and not _counts_epochs(cfg.train_cfg):
        raise InputError(
            'train_cfg counts iterations, but runs are seeded and resumed by epoch. For 2,000 '
            'steps with a checkpoint every 200, write train_cfg = dict(max_epochs=10, '
            'min_steps=2000). A scheduler may still have by_epoch=False.'
        )
    for kind, keys in FRAGMENTS.items():
        if missing := [key for key in keys if cfg.get(key) is None]:
            raise InputError(
                f'{cfg.filename or "The config"} sets no `{missing[0]}`. '
                f'Add a fragment from configs/_base_/{kind} to its `_base_`.'
            )
    check_positive_int('batch_size', cfg.batch_size)
    for name, value in (
        ('train_cfg.max_epochs', cfg.train_cfg.get('max_epochs')),
        ('train_cfg.min_steps', cfg.train_cfg.get('min_steps', 0)),
        ('randomness.seed', cfg.randomness.get('seed')),
    ):
        if not isinstance(value, int) or not 0 <= value < 2**32:
            raise InputError(f'{name} is {value!r}. Give a whole number, 0 or more.')
    if not cfg.method.get('streams') or 'head' not in cfg.method:
        raise InputError("Set method.streams to a list such as ['joint'], and method.head.")
    _check_loop(cfg.train_cfg)
    _check_values(cfg)
    check_settings('randomness', set_random_seed, cfg.randomness)
    _check_parts('optim_wrapper', OPTIM_WRAPPERS, {'type': 'OptimWrapper', **cfg.optim_wrapper})
    optimizer: Any = cfg.optim_wrapper.get('optimizer') or {}
    _check_parts('optim_wrapper.optimizer', OPTIMIZERS, [optimizer or dict(type=None)])
    check_non_negative('optim_wrapper.optimizer.lr', optimizer.get('lr'))
    if cfg.get('log_level', 'INFO') not in logging.getLevelNamesMapping():
        raise InputError(f'log_level is {cfg.log_level!r}. Choose DEBUG, INFO, WARNING or ERROR.')
    _check_parts('param_scheduler', PARAM_SCHEDULERS, cfg.get('param_scheduler'))
    _check_parts('default_hooks', HOOKS, list((cfg.get('default_hooks') or {}).values()))
    _check_parts('custom_hooks', HOOKS, cfg.get('custom_hooks'))
    _check_parts('val_evaluator', METRICS, cfg.get('val_evaluator'))


def _counts_epochs(loop: Mapping[str, Any]) -> bool:
    by_steps = is_a(loop, LOOPS, IterBasedTrainLoop) or 'max_iters' in loop
    return loop.get('by_epoch', True) is True and not by_steps


def _check_loop(settings: Mapping[str, Any]) -> None:
    loop = {'type': 'EpochBasedTrainLoop', **settings}
    if not is_a(loop, LOOPS, EpochBasedTrainLoop):
        raise InputError(
            f'train_cfg.type is {loop["type"]!r}. Name EpochBasedTrainLoop, or a subclass of it.'
        )
    own = {key: loop[key] for key in loop if key not in ('type', 'by_epoch', 'min_steps')}
    check_settings(
        'train_cfg', LOOPS.get(loop['type']), own, ['runner', 'dataloader'], ['min_steps']
    )
    for key, least in ('val_interval', 1), ('val_begin', 0):
        check_int_range(f'train_cfg.{key}', loop.get(key, 1), least, 2**32)


def _check_values(cfg: Config) -> None:
    """A word where a flag belongs would be true, even 'no'."""
    flags = dict(cfg.randomness, amp=cfg.get('amp'))
    for key in 'amp', 'deterministic', 'diff_rank_seed':
        if flags.get(key) not in (None, False, True):
            raise InputError(f'`{key}` is {flags[key]!r}. Give True or False.')
    for key in 'work_dir', 'load_from':
        if not isinstance(cfg.get(key) or '', str | Path):
            raise InputError(f'`{key}` is {cfg[key]!r}. Give a path, as in {key}=./{cfg[key]}.')
    if cfg.method.get('clip_grad'):
        check_positive('method.clip_grad', cfg.method.clip_grad)


def takes(part: Any) -> Modality:
    """The modality that a backbone or a transform declares, which may be any ``nn.Module``."""
    return getattr(part, 'takes', 'skeletons')


def check_modality(
    backbone: Mapping[str, Any], transforms: Mapping[str, Any], modality: Modality
) -> None:
    """Refuse a backbone or a transform that is made for another modality."""
    steps = map(TRANSFORMS.part_of, filter(None, transforms.values()))
    for part in BACKBONES.part_of(backbone), *steps:
        if takes(part) != modality:
            raise InputError(
                f'{part.__name__} takes {takes(part)}, but the data holds {modality}. '
                + REMEDIES[modality]
            )


def has_custom_parts(cfg: Config) -> bool:
    """Whether a config names a registered part that mmossar and its libraries do not define."""
    named = {text.rpartition('.')[2].lower() for text in _texts(cfg.to_dict())}
    return any(
        name.lower() in named and part.__module__.partition('.')[0] not in LIBRARIES
        for registry in (*KINDS.values(), HOOKS, OPTIM_WRAPPERS, OPTIMIZERS, PARAM_SCHEDULERS)
        for name, part in registry.module_dict.items()
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def as_list(parts: Any) -> list[Any]:
    """A config may give one part, a list of them, or None."""
    return list(filter(None, parts if isinstance(parts, list | tuple) else [parts]))


def hooks_of(cfg: Any) -> list[Any]:
    return as_list([*(cfg.get('default_hooks') or {}).values(), *as_list(cfg.get('custom_hooks'))])


def is_a(settings: Mapping[str, Any], registry: Registry, kind: type) -> bool:
    """Whether a part's settings name a subclass of ``kind`` in one of mmengine's registries."""
    part = registry.get(str(settings.get('type')))
    return isinstance(part, type) and issubclass(part, kind)


def _check_parts(where: str, registry: Registry, parts: Any) -> None:
    for settings in as_list(parts):
        if not isinstance(settings, Mapping):
            raise InputError(f'{where} has {settings!r} for a part. Write dict(type={settings!r}).')
        part = registry.get(str(settings.get('type')))
        if part is None:
            raise InputError(
                f'{where} has the unknown type {settings.get("type")!r}. '
                f'Choose from: {", ".join(sorted(registry.module_dict))}.'
            )
        own = {
            key: settings[key] for key in settings if key not in BUILDERS.get(registry, ['type'])
        }
        if is_a(settings, HOOKS, EMAHook):  # It hands the rest to its average.
            average = dict(type=settings.get('ema_type', 'ExponentialMovingAverage'))
            average |= {key: own.pop(key) for key in list(own) if key not in settings_of(EMAHook)}
            _check_parts(f'{where}: EMAHook', MODELS, average)
        check_settings(where, part, own)


def check_settings(
    where: str,
    part: Any,
    settings: Mapping[str, Any],
    taken: Collection[str] = (),
    more: Collection[str] = (),
) -> None:
    """Refuse a setting that a part lacks, or that is ``taken`` from elsewhere in the config."""
    names = [*settings_of(part, taken), *more]
    if unknown := [key for key in settings if key not in names]:
        raise InputError(
            f'{where} has no `{unknown[0]}`. Its settings are: {", ".join(names) or "none"}. '
            'If it comes from a base config, `_delete_=True` drops what that has set.'
        )


def settings_of(part: Any, taken: Collection[str] = ()) -> list[str]:
    names: list[str] = []
    for each in getattr(part, '__mro__', [part]):  # A class may pass **kwargs on to its bases.
        parameters = inspect.signature(each).parameters.values()
        names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            break
    return [name for name in dict.fromkeys(names) if name not in taken]
