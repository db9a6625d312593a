"""Check a config before mmengine or a network would, which is late and with a traceback."""

import inspect
import logging
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from mmengine import Config
from mmengine.hooks import EMAHook
from mmengine.registry import HOOKS, MODELS, OPTIM_WRAPPERS, OPTIMIZERS, PARAM_SCHEDULERS, Registry
from mmengine.runner import EpochBasedTrainLoop, set_random_seed
from mmengine.utils import import_modules_from_strings

from mmossar.engine import hooks, optim, pseudo_labels  # noqa: F401 (registers them)
from mmossar.formats.store import Modality
from mmossar.registry import BACKBONES, KINDS, TRANSFORMS
from mmossar.utils.checks import check_non_negative, check_positive_int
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
)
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
    try:  # Reading a file imports them, but an option or another process may bring them too.
        import_modules_from_strings(cfg.get('custom_imports', {}).get('imports'))
    except ImportError as error:
        raise InputError(f'custom_imports: {error}. Install it, or put it on PYTHONPATH.') from None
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
    loop = {k: v for k, v in cfg.train_cfg.items() if k not in ('by_epoch', 'min_steps')}
    check_settings('train_cfg', EpochBasedTrainLoop, loop)
    check_settings('randomness', set_random_seed, cfg.randomness)
    _check_parts('optim_wrapper', OPTIM_WRAPPERS, {'type': 'OptimWrapper', **cfg.optim_wrapper})
    check_non_negative(
        'optim_wrapper.optimizer.lr', cfg.optim_wrapper.get('optimizer', {}).get('lr')
    )
    if cfg.get('log_level', 'INFO') not in logging.getLevelNamesMapping():
        raise InputError(f'log_level is {cfg.log_level!r}. Choose DEBUG, INFO, WARNING or ERROR.')
    _check_parts('optim_wrapper.optimizer', OPTIMIZERS, cfg.optim_wrapper.get('optimizer', {}))
    _check_parts('param_scheduler', PARAM_SCHEDULERS, cfg.get('param_scheduler'))
    _check_parts('default_hooks', HOOKS, list(cfg.get('default_hooks', {}).values()))
    _check_parts('custom_hooks', HOOKS, cfg.get('custom_hooks'))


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


def is_a(settings: Mapping[str, Any], registry: Registry, kind: type) -> bool:
    """Whether a part's settings name a subclass of ``kind`` in one of mmengine's registries."""
    part = registry.get(str(settings.get('type')))
    return isinstance(part, type) and issubclass(part, kind)


def _check_parts(where: str, registry: Registry, parts: Any) -> None:
    for settings in as_list(parts):
        part = registry.get(str(settings.get('type')))
        if part is None:
            raise InputError(
                f'{where} has the unknown type {settings.get("type")!r}. '
                f'Choose from: {", ".join(sorted(registry.module_dict))}.'
            )
        its_own: tuple[str, ...] = (
            'type',
            'priority',
            'convert_to_iter_based',
            'constructor',
            'paramwise_cfg',
        )
        if is_a(settings, HOOKS, EMAHook):  # It hands the rest to its average.
            average = MODELS.get(settings.get('ema_type', 'ExponentialMovingAverage'))
            its_own += tuple(inspect.signature(average).parameters)[1:]
        check_settings(where, part, {k: v for k, v in settings.items() if k not in its_own})


def check_settings(
    where: str, part: Any, settings: Mapping[str, Any], taken: Collection[str] = ()
) -> None:
    """Refuse a setting that a part lacks, or that is ``taken`` from elsewhere in the config."""
    names: list[str] = []
    for each in getattr(part, '__mro__', [part]):  # A class may pass **kwargs on to its bases.
        parameters = inspect.signature(each).parameters.values()
        names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            break
    names = [name for name in dict.fromkeys(names) if name not in taken]
    if unknown := [key for key in settings if key not in names]:
        raise InputError(f'{where} has no `{unknown[0]}`. Its settings are: {", ".join(names)}.')
