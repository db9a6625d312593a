"""How a run's settings differ from those of its baseline, and from the published ones."""

import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from mmossar.benchmark.results import Cell, Sweep, values_at
from mmossar.benchmark.study import STANDARD
from mmossar.engine.checkpoint import differences
from mmossar.engine.config import TRAINING_KEYS, fragment
from mmossar.engine.resolve import plain

PUBLISHED_SCHEDULE = 'sgd'
LONGEST = 60  # characters of a value


class Setup(NamedTuple):
    """The ``settings`` that decide a result, and a ``sweep``'s size and values by key."""

    settings: dict[str, Any]
    sweep: dict[str, str]

    @classmethod
    def of(cls, cell: Cell, config: Mapping[str, Any], sweep: Sweep | None = None) -> 'Setup':
        settings = {key: config.get(key) for key in (*TRAINING_KEYS, 'val_cfg', 'scorer')}
        if isinstance(data := settings['data'], dict):
            chosen = dict(protocols=cell.protocol, splits=cell.split)
            settings['data'] = {
                key: {chosen[key]: value.get(chosen[key])} if key in chosen else value
                for key, value in data.items()
                if key not in ('protocol', 'split', 'names')
                and (key not in chosen or isinstance(value, dict))
            }
        return cls(settings, _swept(sweep) if sweep else {})


def differ(ours: Setup, theirs: Setup, ignore: Collection[str] = ()) -> dict[str, str]:
    """A phrase for each key that differs, outside those to ``ignore`` and the seed."""
    swept = {**ours.sweep, **theirs.sweep}
    if not (ours.settings['scorer'] and theirs.settings['scorer']):  # It was not recorded.
        ignore = [*ignore, 'scorer']
    found = {key: (a, b) for key, a, b in differences(ours.settings, theirs.settings)}
    found = {key: pair for key, pair in found.items() if not _under(key, swept)}
    # Sweeps of one size are one setup, whatever keys each spent it on and whatever it chose.
    shared = [key for key in ours.sweep if key in theirs.sweep]
    for key in shared or swept:
        a, b = (each.sweep.get(key) or value_at(each.settings, key) for each in (ours, theirs))
        found |= {key: (a, b)} if a != b else {}
    return {
        key: f'{key} is {_text(a)} (against {_text(b)})'
        for key, (a, b) in found.items()
        if not _under(key, [*ignore, 'randomness.seed'])
    }


def published_setup(cell: Cell) -> Setup:
    """The shipped fragments follow the paper."""
    names = dict(datasets=cell.dataset, backbones=cell.backbone, methods=cell.method)
    names |= dict(conditions=cell.condition) if cell.condition != STANDARD else {}
    parts = [_fragment(*each) for each in dict(names, schedules=PUBLISHED_SCHEDULE).items()]
    return Setup.of(cell, {key: value for part in parts for key, value in part.items()})


@functools.cache
def _fragment(kind: str, name: str) -> dict[str, Any]:
    return plain(fragment(kind, name).to_dict())


def _swept(sweep: Sweep) -> dict[str, str]:
    points = [values_at(point) for point in sweep.trials]
    keys = dict.fromkeys(key for point in points for key in point)
    values = {key: dict.fromkeys(point[key] for point in points if key in point) for key in keys}
    swept = {key: f'chosen from {", ".join(each)}' for key, each in values.items()}
    return {'the sweep': f'{len(points)} points, by {sweep.metric.title}', **swept}


def _under(key: str, roots: Iterable[str]) -> bool:
    return any(f'{key}.'.startswith(f'{root}.') for root in roots)


def value_at(settings: Any, key: str) -> Any:
    for word in key.split('.'):
        settings = settings.get(word) if isinstance(settings, dict) else None
    return settings


def _text(value: Any) -> str:
    text = 'none' if value is None else str(value)
    return text if len(text) <= LONGEST else f'{text[:LONGEST]}...'
