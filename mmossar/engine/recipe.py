"""The fragments that ``fit`` and ``adapt`` train with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmossar.engine.config import shipped

DEFAULT = 'tempo'
QUIET: dict[str, Any] = {
    'log_level': 'ERROR',
    'visualizer.vis_backends': [],
    'default_hooks.logger': None,
    'default_hooks.checkpoint': None,
}


@dataclass(frozen=True)
class Recipe:
    """Three fragments, and the options that override them."""

    method: str
    backbone: str
    schedule: str
    options: Mapping[str, Any]

    @classmethod
    def choose(
        cls,
        method: str | None = None,
        backbone: str | None = None,
        schedule: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> 'Recipe':
        """Other methods than the default get the benchmark's small backbone and short schedule."""
        method = method or DEFAULT
        backbone = backbone or (DEFAULT if method == DEFAULT else 'ctrgcn_small')
        schedule = schedule or (DEFAULT if backbone == DEFAULT else 'short')
        return cls(method, backbone, schedule, options or {})

    @property
    def fragments(self) -> dict[str, str]:
        return dict(methods=self.method, backbones=self.backbone, schedules=self.schedule)

    @property
    def is_shipped(self) -> bool:
        """Whether another process is sure to know every part."""
        names = all(name in shipped(f'_base_/{kind}') for kind, name in self.fragments.items())
        return names and 'type' not in str(self.options)
