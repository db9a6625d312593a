"""A registry that needs no mmengine, and those that the runtime uses."""

import difflib
import functools
import importlib
import pkgutil
from importlib.metadata import entry_points
from typing import Any

from mmossar.utils.errors import InputError


@functools.cache
def _import_package(name: str) -> None:
    package = importlib.import_module(name)
    for module in pkgutil.walk_packages(getattr(package, '__path__', []), f'{name}.'):
        importlib.import_module(module.name)


@functools.cache
def _import_plugins() -> None:
    for plugin in entry_points(group='mmossar.plugins'):
        try:
            plugin.load()
        except Exception as error:  # It is another's program, which may fail in any way.
            raise InputError(
                f'The plugin {plugin.name} cannot be imported from {plugin.value}: '
                f'{type(error).__name__}: {error}. Mend it, or uninstall it.'
            ) from error


class PlainRegistry:
    """Parts by name. It fills itself from every module of its packages, and from plugins."""

    def __init__(self, name: str, *packages: str) -> None:
        self.name, self.packages = name, packages
        self.module_dict: dict[str, Any] = {}

    def register_module(
        self, name: str | None = None, force: bool = False, module: Any = None
    ) -> Any:
        """Register ``module``, or return a decorator that does, as in mmengine."""
        if module is None:
            return functools.partial(self.register_module, name, force)
        name = name or module.__name__
        if name in self.module_dict and not force:
            raise KeyError(f'{name} is already among the {self.name}')
        self.module_dict[name] = module
        return module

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
            if '.' in str(name):
                guess += ' A scoped name needs its package, and docs/backbones.md lists them.'
            raise InputError(
                f'{name!r} is not among the {self.name}.{guess} `mmossar list {self.name}` '
                'shows them; a part of your own needs its module in `custom_imports`.'
            )
        return key

    def find(self, name: str) -> Any:
        key = self.name_of(name)
        return self.module_dict[key]


READERS = PlainRegistry('readers', 'mmossar.formats.readers')
LAYOUTS = PlainRegistry('layouts', 'mmossar.skeleton')
ESTIMATORS = PlainRegistry('estimators', 'mmossar.poses.estimators')
TRACKERS = PlainRegistry('trackers', 'mmossar.poses.trackers')
