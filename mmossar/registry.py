"""Every registry. A part is one file and one decorator, such as ``@SCORERS.register_module()``."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmengine import registry as root

from mmossar.utils.errors import InputError
from mmossar.utils.registry import ESTIMATORS, LAYOUTS, READERS, TRACKERS, PlainRegistry

SCOPE = 'mmossar'


class Registry(root.Registry, PlainRegistry):
    """A registry that fills itself from every module of its packages, and from plugins.

    It builds registered names alone, whichever scope is current. It never imports a dotted
    ``type``, so a stored config cannot run code.
    """

    def __init__(self, name: str, *packages: str, parent: root.Registry | None = None) -> None:
        root.Registry.__init__(self, name, parent=parent, scope=SCOPE)
        self.packages = packages

    import_from_location = PlainRegistry.import_from_location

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
        ESTIMATORS,
        TRACKERS,
    )
}
