"""Libraries that only some users need."""

import importlib
from typing import Any

from mmossar.utils.errors import InputError


class MissingExtra(InputError):
    """The installation is at fault, so no other file would fare better."""


def optional(module: str, extra: str) -> Any:
    """Import a module that ``pip install mmossar[extra]`` brings."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module} ({error}). Run `pip install 'mmossar[{extra}]'`."
        ) from None
