"""The config that ``fit`` and ``adapt`` train with, and the data set that they give it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine import Config

from mmossar.datasets.dataset import Dataset
from mmossar.engine.checks import check_settings
from mmossar.engine.config import check_options, fragment, import_custom, join, override, shipped
from mmossar.engine.training_data import TrainingData
from mmossar.formats.store import ClipStore
from mmossar.skeleton.body import is_body
from mmossar.utils.errors import InputError

METHOD, BACKBONE, SCHEDULE = 'motion', 'ctrgcn_small', 'repeated'
FRAMES = 32
CHOOSING = 'default_backbone', 'default_schedule', 'few_shot', 'no_body', 'steps_per_clip'
QUIET: dict[str, Any] = {
    'log_level': 'ERROR',
    'visualizer.vis_backends': [],
    'default_hooks.logger': None,
    'default_hooks.checkpoint': None,
}


def take_options(options: Mapping[str, Any] | None, **fragments: str | None) -> None:
    """Refuse idle options, and import custom parts: a layout is needed before the recipe is."""
    given = options or {}
    check_options(given, ['randomness.seed'], 'Give the seed as --seed, or `seed`.')
    check_options(given, ['work_dir'], 'The model file is all that is kept.')
    check_options(given, CHOOSING, 'It acts before the options do. Set what it would have set.')
    imports = {key: given[key] for key in given if key.startswith('custom_imports')}
    parts = [fragment(f'{kind}s', name) for kind, name in fragments.items() if name]
    import_custom(join(parts, imports).custom_imports)


def recipe(
    method: str | None = None, backbone: str | None = None, schedule: str | None = None
) -> Config:
    """Join three fragments. A method may name its backbone, and a backbone its schedule."""
    parts = [fragment('methods', method or METHOD)]
    parts += [fragment('backbones', backbone or parts[0].get('default_backbone', BACKBONE))]
    parts += [fragment('schedules', schedule or parts[1].get('default_schedule', SCHEDULE))]
    return join(parts, QUIET)


def for_data(cfg: Config, data: TrainingData) -> Config:
    """Apply the fragments' overrides for few clips, and for a layout that is no human body."""
    cases = dict(few_shot=data.is_few_shot, no_body=not is_body(data.layout))
    for case in filter(cases.get, cases):
        cfg = override(cfg, cfg.get(case, {}))
    if 'steps_per_clip' in cfg:
        steps = min(cfg.train_cfg.get('min_steps', 0), cfg.steps_per_clip * len(data.clips))
        cfg = override(cfg, {'train_cfg.min_steps': steps})
    return cfg


def fragment_of(backbone: Mapping[str, Any]) -> str | None:
    """The name of a shipped fragment whose backbone has the same type, if there is one."""
    names = shipped('_base_/backbones')
    same = (name for name in names if fragment('backbones', name).backbone.type == backbone['type'])
    return next(same, None)


def dataset(cfg: Config, store: ClipStore, known: Sequence[Any], **indices: np.ndarray) -> Dataset:
    """The subsets of a store, with the ``people``, ``frames`` and ``spans`` of ``cfg.data``."""
    if cfg.get('val_cfg') is not None:
        raise InputError(
            '`val_cfg` is for `mmossar train`. `fit` and `adapt` hold out clips by themselves, '
            'and keep every class. Remove it.'
        )
    check_settings('data', Dataset.from_indices, cfg.data, taken=['store', 'known', 'indices'])
    return Dataset.from_indices(store, known, indices, **cfg.data)
