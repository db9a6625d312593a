"""The version of the code behind a config's parts, so that no result outlives a change to it."""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from mmengine.registry import HOOKS, OPTIM_WRAPPERS, OPTIMIZERS, PARAM_SCHEDULERS

from mmossar.engine.checks import LIBRARIES
from mmossar.registry import KINDS, METRICS, SCORERS, THRESHOLDS

SCORING = SCORERS, THRESHOLDS, METRICS
TRAINING = (
    *(registry for registry in KINDS.values() if registry not in SCORING),
    *(HOOKS, OPTIM_WRAPPERS, OPTIMIZERS, PARAM_SCHEDULERS),
)


def revisions(settings: Any, registries: Iterable[Any]) -> list[str]:
    """What sets the code of the parts that ``settings`` name apart from its first version.

    That is each ``revision`` past 1 that a part or its bases declare. A plugin that declares none
    is known by a hash of its source instead. Most configs have neither.
    """
    named = {name.rpartition('.')[2].lower() for name in _names(settings)}
    return sorted(
        {
            version
            for registry in registries
            for name, part in registry.module_dict.items()
            if name.lower() in named
            for version in _versions(part)
        }
    )


def is_plugin(part: Any) -> bool:
    return _package(getattr(part, '__module__', 'mmossar')) not in {
        *LIBRARIES,
        *sys.stdlib_module_names,
    }


def _names(value: Any) -> Iterator[str]:
    """Every ``type``, and every text in a list, as streams are named."""
    if isinstance(value, dict):
        yield str(value.get('type'))
        value = [each for each in value.values() if not isinstance(each, str)]
    for each in value if isinstance(value, list) else ():
        yield from [each] if isinstance(each, str) else _names(each)


def _versions(part: Any) -> Iterator[str]:
    for each in getattr(part, '__mro__', [part]):
        revision = getattr(each, '__dict__', {}).get('revision')
        if revision is None and is_plugin(each):
            yield from map(_source_hash, _files(sys.modules.get(each.__module__), set()))
        elif revision not in (None, 1):
            yield f'{each.__name__} {revision}'


def _package(module: str) -> str:
    return module.partition('.')[0]


def _files(module: ModuleType | None, found: set[Path]) -> set[Path]:
    """A module's file, and those that it imports from in its own package or folder."""
    path = Path(getattr(module, '__file__', None) or '')
    if module is None or path.suffix != '.py' or path in found or not path.exists():
        return found
    found.add(path)
    for value in list(vars(module).values()):
        is_code = inspect.isclass(value) or inspect.isfunction(value)
        other = sys.modules.get(value.__module__) if is_code else value
        # What a package holds depends on what else has been imported.
        if inspect.ismodule(other) and (is_code or '__path__' not in vars(module)):
            beside = Path(vars(other).get('__file__') or '/').parent == path.parent
            if beside or _package(other.__name__) == _package(module.__name__):
                _files(other, found)
    return found


def _source_hash(path: Path) -> str:
    status = path.stat()
    return _code_hash(path, status.st_mtime_ns, status.st_size)


@functools.cache
def _code_hash(path: Path, changed: int, size: int) -> str:
    """Comments and layout do not count."""
    return hashlib.sha256(ast.unparse(ast.parse(path.read_bytes())).encode()).hexdigest()[:16]
