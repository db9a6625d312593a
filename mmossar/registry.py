"""Every registry. A part is one file and one decorator, such as ``@SCORERS.register_module()``."""

import difflib
import functools
import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from mmengine import registry as root

from mmossar.errors import InputError

SCOPE = 'mmossar'


@functools.cache
def _import_package(name: str) -> None:
    package = importlib.import_module(name)
    for module in pkgutil.walk_packages(package.__path__, f'{name}.'):
        importlib.import_module(module.name)


@functools.cache
def _import_plugins() -> None:
    for plugin in entry_points(group='mmossar.plugins'):
        plugin.load()


class Registry(root.Registry):
    """A registry that fills itself from every module of its packages, and from plugins.

    It builds registered names alone, whichever scope is current. It never imports a dotted
    ``type``, so a stored config cannot run code.
    """

    def __init__(self, name: str, *packages: str, parent: root.Registry | None = None) -> None:
        super().__init__(name, parent=parent, scope=SCOPE)
        self.packages = packages

    def import_from_location(self) -> None:
        for package in self.packages:
            _import_package(package)
        _import_plugins()

    def names(self) -> list[str]:
        self.import_from_location()
        return sorted(self.module_dict)

    def name_of(self, name: str) -> str:
        """Return the registered spelling of a name in any letter case."""
        known = {key.lower(): key for key in self.names()}
        key = name if name in self.module_dict else known.get(str(name).lower())
        if key is None:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            guess = f' Did you mean {known[close[0]]!r}?' if close else ''
            raise InputError(
                f'{name!r} is not among the {self.name}.{guess} `mmossar list {self.name}` '
                'shows them; a part of your own needs its module in `custom_imports`.'
            )
        return key

    def find(self, name: str) -> Any:
        key = self.name_of(name)
        return self.module_dict[key]

    def part_of(self, cfg: Any) -> Any:
        """Return the part that a dict of settings names."""
        if not isinstance(cfg, Mapping):
            raise InputError(
                f'{cfg!r} stands for one of the {self.name}. Write dict(type={cfg!r}).'
            )
        return self.find(cfg.get('type', ''))

    def build(self, cfg: Mapping[str, Any], **context: Any) -> Any:  # type: ignore[override]
        """Build ``cfg['type']`` from the rest of ``cfg`` and whatever of ``context`` it names."""
        part = self.part_of(cfg)
        settings = {key: value for key, value in cfg.items() if key != 'type'}
        signature = inspect.signature(part)
        settings = {k: v for k, v in context.items() if k in signature.parameters} | settings
        try:
            signature.bind(**settings)
        except TypeError as error:
            raise InputError(
                f'{cfg["type"]} in the config: {error}. '
                f'Its settings are: {", ".join(signature.parameters) or "none"}.'
            ) from None
        return part(**settings)


class ModelKind(Registry):
    """One kind of network part. Its members join ``MODELS`` too, where other scopes find them."""

    def _register_module(self, module: type, module_name: Any = None, force: bool = False) -> None:
        super()._register_module(module, module_name, force)
        MODELS.register_module(module_name, force, module)


MODELS = Registry('models', 'mmossar.models', parent=root.MODELS)
BACKBONES = ModelKind('backbones', 'mmossar.models.backbones')
HEADS = ModelKind('heads', 'mmossar.models.heads')
LOSSES = ModelKind('losses', 'mmossar.models.losses')
RECOGNIZERS = ModelKind('recognizers', 'mmossar.models.recognizers', 'mmossar.models.adaptation')

SCORERS = Registry('scorers', 'mmossar.scorers')
THRESHOLDS = Registry('thresholds', 'mmossar.scorers')
METRICS = Registry('metrics', 'mmossar.evaluation')
DATASETS = Registry('datasets', 'mmossar.datasets')
TRANSFORMS = Registry('transforms', 'mmossar.transforms')
STREAMS = Registry('streams', 'mmossar.transforms')
READERS = Registry('readers', 'mmossar.formats')
LAYOUTS = Registry('layouts', 'mmossar.skeleton')

KINDS = {
    registry.name: registry
    for registry in (
        BACKBONES,
        HEADS,
        LOSSES,
        RECOGNIZERS,
        SCORERS,
        THRESHOLDS,
        METRICS,
        DATASETS,
        TRANSFORMS,
        STREAMS,
        READERS,
        LAYOUTS,
    )
}
