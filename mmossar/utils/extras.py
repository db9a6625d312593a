"""Libraries that only some users need."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmossar.utils.errors import InputError

# What `pip install .` brings and the light install leaves out, by the names that are imported.
FULL_INSTALL = {
    *('PIL', 'filelock', 'jinja2', 'joblib', 'matplotlib', 'mmcv', 'mmengine', 'onnx'),
    *('onnxscript', 'scipy', 'sklearn', 'submitit', 'tensorboard', 'threadpoolctl'),
    *('torch', 'tqdm'),
}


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


@contextmanager
def full_install() -> Iterator[None]:
    """Say what to install if the work needs a library that the light install leaves out."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or '').partition('.')[0]
        if library not in FULL_INSTALL:
            raise
        raise MissingExtra(
            f'This needs {library}, which is not installed. Run `pip install .` in the folder of '
            "mmossar's source, without --no-deps."
        ) from None
