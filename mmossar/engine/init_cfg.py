"""Read ``init_cfg`` and ``frozen_stages``, which the engine applies to any backbone."""

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from mmossar.engine.checks import as_list
from mmossar.registry import BACKBONES
from mmossar.utils.errors import InputError


class Source(msgspec.Struct, forbid_unknown_fields=True):
    """An ``init_cfg``, as in mmengine. Tensors always reach their device through the CPU."""

    type: Literal['Pretrained']
    checkpoint: str
    prefix: str | None = None
    map_location: str = 'cpu'

    @property
    def path(self) -> Path:
        return Path(self.checkpoint).expanduser()


def _taken(backbone: Mapping[str, Any]) -> Collection[str]:
    return inspect.signature(BACKBONES.part_of(backbone)).parameters


def sources(backbone: Mapping[str, Any]) -> list[Source]:
    """The files that a backbone starts from. Other initialisers are for one that takes them."""
    entries = as_list(backbone.get('init_cfg'))
    files = any(isinstance(entry, Mapping) and 'checkpoint' in entry for entry in entries)
    if not files and 'init_cfg' in _taken(backbone):
        return []
    try:
        return msgspec.convert(entries, list[Source])
    except msgspec.ValidationError as error:
        raise InputError(
            f"backbone.init_cfg: {error}. Write dict(type='Pretrained', checkpoint=FILE), "
            'with a `prefix` if need be.'
        ) from None


def own_settings(backbone: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that build a backbone. One that takes ``frozen_stages`` applies it itself."""
    ours = {'init_cfg', 'frozen_stages'}.difference(_taken(backbone))
    if sources(backbone):
        ours.add('init_cfg')
    return {key: value for key, value in backbone.items() if key not in ours}
