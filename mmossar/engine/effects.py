"""Refuse the settings that a new run would ignore. Testing and resuming let them pass."""

from mmengine import Config

from mmossar.datasets.validation import Validated
from mmossar.engine.monitors import monitors
from mmossar.engine.resolve import Experiment
from mmossar.utils.errors import InputError

VAL_TIMES = 'val_interval', 'val_begin', 'dynamic_intervals'


def check_effects(experiment: Experiment) -> None:
    if not isinstance(experiment.data, Validated):
        _check_needs_no_validation(experiment.cfg)


def _check_needs_no_validation(cfg: Config) -> None:
    needs = [f'train_cfg.{key}' for key in VAL_TIMES if key in cfg.train_cfg]
    needs += ['val_evaluator'] * bool(cfg.get('val_evaluator'))
    needs += [f'`{each.key}` of {each.settings["type"]}' for each in monitors(cfg)]
    if needs:
        raise InputError(
            f'{needs[0]} needs validation, which is off. Add `val_cfg = dict()` to the config, '
            'or the option val_cfg.fold=0, to hold out training subjects and classes.'
        )
