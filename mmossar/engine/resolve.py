"""Turn a config's fragments into the data, the network and the scorer that they describe."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from mmengine import Config
from torch import Tensor

from mmossar.datasets.dataset import Dataset
from mmossar.datasets.outliers import with_outliers
from mmossar.datasets.validation import Validated, hold_out
from mmossar.engine.checkpoint import load_weights
from mmossar.engine.checks import as_list, check_config, check_modality, check_settings, settings_of
from mmossar.engine.config import TRAINING_KEYS, override
from mmossar.engine.init_cfg import own_settings
from mmossar.engine.launch import get_device
from mmossar.engine.lineage import Origin
from mmossar.engine.monitors import monitors
from mmossar.models.protocols import Pretrained
from mmossar.models.recognizers import MultiStream
from mmossar.models.recognizers.multistream import recognizer_for
from mmossar.registry import BACKBONES, DATASETS, HEADS, LOSSES, RECOGNIZERS, SCORERS, TRANSFORMS
from mmossar.scorers import Scorer
from mmossar.scorers.thresholds import check_rule
from mmossar.utils.errors import InputError


def plain(value: Any) -> Any:
    """A config's value as JSON would give it back, which is how checkpoints store it."""
    try:
        return json.loads(json.dumps(value))
    except TypeError as error:
        raise InputError(
            f'The config cannot be stored: {error}. Use numbers, text, lists and dicts, '
            'and name parts by their registered `type`.'
        ) from None


def without_rule(scorer: Mapping[str, Any]) -> dict[str, Any]:
    """A scorer's own settings. Its ``threshold`` is the engine's to set."""
    return {key: value for key, value in scorer.items() if key != 'threshold'}


def _check_scorer(settings: Mapping[str, Any]) -> None:
    """Name the scorers that have a setting which the config's lacks."""
    own = settings_of(SCORERS.part_of(settings))
    for key in settings.keys() - {'type', 'threshold', *own}:
        if others := [name for name in SCORERS.names() if key in settings_of(SCORERS.find(name))]:
            raise InputError(
                f'The scorer {settings["type"]} has no `{key}`, which is a setting of '
                f'{", ".join(others)}. For one of them, give the options scorer._delete_=True '
                f'scorer.type=NAME scorer.{key}={settings[key]}.'
            )


@dataclass(frozen=True)
class Experiment:
    """A checked config, with what derives from it. No data is read until it is asked for.

    Attributes:
        cfg: The config.
        data: Its data set.
        model: The recognizer's settings, less the number of coordinates.
        training: Everything in the config that decides the trained weights.
        start: Weights, by name, that replace the initial ones.
        inherited: The names of the clips that the starting weights were trained on.
        origin: What else is known of those weights.
    """

    cfg: Config
    data: Dataset
    model: dict[str, Any]
    training: dict[str, Any]
    start: Mapping[str, Tensor] = field(default_factory=dict)
    inherited: list[str] = field(default_factory=list)
    origin: Origin = field(default_factory=Origin)

    @property
    def val_scorers(self) -> list[str]:
        """The scorers that validation reports beside the config's own."""
        return as_list((self.cfg.get('val_cfg') or {}).get('scorers'))

    def build_model(self, initialise: bool = True) -> MultiStream:
        """Build the recognizer on the device, with the seed's weights or its pretrained ones.

        Weights that are about to be replaced need no ``initialise``, and so no download.
        """
        channels = self.data.channels
        check_modality(self.model['backbone'], self.model['transforms'], self.data.modality)
        torch.manual_seed(self.model['seed'])
        network = RECOGNIZERS.build(dict(self.model, channels=channels))
        for part in network.backbones if initialise else ():
            if isinstance(part, Pretrained):
                part.init_weights()
        if self.start:
            load_weights(network, {**network.state_dict(), **self.start}, 'The starting model')
        return network.to(get_device())

    def build_scorer(self, settings: Mapping[str, Any]) -> Scorer:
        """Build a scorer, if the method's head gives what it requires."""
        _check_scorer(settings)
        scorer = SCORERS.build(without_rule(settings))
        self.rule(settings)
        if missing := self._missing(scorer):
            raise InputError(
                f'The scorer {settings["type"]} requires {missing[0]!r}, which '
                f'{self.model["head"]["type"]} does not give. Choose another scorer or method.'
            )
        return scorer.eval()

    def rule(self, settings: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """The rule for a scorer's threshold: its own, or Otsu's if there is a target domain."""
        rule = settings.get('threshold') or ('target' in self.data.subsets and dict(type='otsu'))
        if not rule:
            return None
        ranks = 'target' in self.data.subsets and SCORERS.part_of(settings).has_class_scores
        check_rule(rule, [*self.data.subsets, *['runners_up'] * ranks])
        return rule

    def usable_scorers(self) -> list[str]:
        return [name for name in SCORERS.names() if not self._missing(SCORERS.find(name))]

    def _missing(self, scorer: Scorer) -> list[str]:
        parts = HEADS.part_of(self.model['head']), RECOGNIZERS.part_of(self.model)
        return sorted(set(scorer.requires).difference(*(part.provides for part in parts)))


def resolve(cfg: Config, data: Dataset | None = None) -> Experiment:
    """Derive the model's settings from a config and a data set, by default the config's own."""
    check_config(cfg)
    if cfg.get('compile') == {}:  # As in mmengine, an empty dict asks for the defaults.
        cfg = override(cfg, dict(compile=True))
    data = data or DATASETS.build({'type': 'OpenSetData', **cfg.data})
    losses = _by_name(plain(cfg.method.get('losses', {})))
    kind = recognizer_for(*map(LOSSES.part_of, filter(None, losses.values())))
    method = dict(type=kind, losses={}) | plain(cfg.method)
    method.pop('clip_grad', None)
    if RECOGNIZERS.part_of(method).takes_outliers:
        data = _with_outliers(method.pop('outliers', None), data)
    data = _with_validation(cfg, data)
    method.update(streams=as_list(method['streams']), losses=losses)
    backbone = own_settings(plain(cfg.backbone))
    transforms = backbone.pop('transforms', cfg.transforms)  # The schedule's are for skeletons.
    derived: dict[str, Any] = dict(
        backbone=backbone,
        transforms={**transforms, 'condition': cfg.get('condition')},
        layout=data.layout.as_dict(),
        classes=len(data.known),
        people=data.people,
        frames=data.frames,
        spans=data.spans,
        seed=cfg.randomness.seed,
    )
    own = {key: value for key, value in method.items() if key != 'type'}
    check_settings('method', RECOGNIZERS.part_of(method), own, taken=[*derived, 'channels'])
    model = method | derived
    for registry, parts in (
        (BACKBONES, [model['backbone']]),
        (HEADS, [model['head']]),
        (LOSSES, model['losses'].values()),
        (TRANSFORMS, model['transforms'].values()),
    ):
        for part in filter(None, parts):
            registry.part_of(part)
    if RECOGNIZERS.part_of(model).adapts and 'target' not in data.subsets:
        raise InputError(
            f'{model["type"]} adapts to unlabelled clips, but the data has no `target`. Choose '
            'another method, or a pair of domains: see `mmossar adapt` and docs/adaptation.md.'
        )
    training = {key: cfg.get(key) for key in TRAINING_KEYS} | dict(data=data.facts())
    watching = [each.settings for each in monitors(cfg)]
    if watching and isinstance(data, Validated):  # Then the scorer decides the weights too.
        training.update(monitors=watching, scorer=cfg.scorer)
    return Experiment(cfg, data, plain(model), plain(training))


def _by_name(losses: Any) -> dict[str, Any]:
    """Losses may be a list, or one alone. Each is then named after its type."""
    if isinstance(losses, dict) and 'type' not in losses:
        return losses
    named: dict[str, Any] = {}
    for loss in as_list(losses):
        name = LOSSES.part_of(loss).__name__.lower()
        named[f'{name}{len(named)}' if name in named else name] = loss
    return named


def _with_outliers(settings: Any, data: Dataset) -> Dataset:
    if not settings or not isinstance(settings, dict):
        raise InputError(
            f'`method.outliers` is {settings!r}. Write dict(store=NAME) or dict(generated=COUNT).'
        )
    check_settings('method.outliers', with_outliers, settings, taken=['data'])
    return with_outliers(data, **settings)


def _with_validation(cfg: Config, data: Dataset) -> Dataset:
    """Hold out what ``val_cfg`` asks for. A protocol's ``val`` alone keeps every known class."""
    settings = cfg.get('val_cfg')
    if settings is None and 'val' in data.subsets:
        settings = dict(stand_ins=0)
    if settings is None:
        return data
    if settings.get('type', 'ValLoop') != 'ValLoop':
        raise InputError(f"val_cfg.type is {settings['type']!r}. Write 'ValLoop', or leave it out.")
    own = {key: value for key, value in settings.items() if key not in ('type', 'scorers')}
    check_settings('val_cfg', hold_out, own, taken=['whole'], more=['scorers'])
    return data if isinstance(data, Validated) else hold_out(data, **plain(own))
