"""Expand a grid file's studies into cells, each with its config."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from mmengine import Config

from mmossar.benchmark.results import OWN, Cell
from mmossar.engine.config import fragment, join, read
from mmossar.engine.resolve import Experiment, plain, resolve
from mmossar.registry import SCORERS
from mmossar.utils.errors import InputError

STANDARD = 'standard'
AXES = 'datasets', 'protocols', 'splits', 'conditions', 'backbones', 'methods', 'scorers', 'seeds'


class Study(msgspec.Struct, forbid_unknown_fields=True):
    """A product of some axes. A fragment is a shipped name, or a path from the grid file.

    Attributes:
        protocols, splits, seeds: None stands for the fragments' own.
        scorers: Registered names, 'own' for the method's, or 'all' for every one that fits it.
        options: Dotted overrides for every cell, as ``--cfg-options`` gives them.
        options_for: Further overrides, by the name of the fragment that they go with.
        schedule_for: Another schedule, by the name of the method that it goes with.
    """

    datasets: Sequence[str]
    backbones: Sequence[str]
    methods: Sequence[str]
    schedule: str
    protocols: Sequence[str | None] = (None,)
    splits: Sequence[str | int | None] = (None,)
    conditions: Sequence[str] = (STANDARD,)
    scorers: Sequence[str] = (OWN,)
    seeds: Sequence[int | None] = (None,)
    options: dict[str, Any] = {}
    options_for: dict[str, dict[str, Any]] = {}
    schedule_for: dict[str, str] = {}

    def __post_init__(self) -> None:
        parts = *self.datasets, *self.backbones, *self.methods, *self.conditions, self.schedule
        for setting, used in ('options_for', parts), ('schedule_for', self.methods):
            if unused := sorted(set(getattr(self, setting)) - {Path(part).stem for part in used}):
                raise InputError(f'`{setting}` names {unused[0]}, which this study does not use')


@dataclass(frozen=True)
class Task:
    """A cell's experiment, and the settings of its scorer."""

    experiment: Experiment
    scorer: dict[str, Any]


def read_grid(name: str | Path, options: Mapping[str, Any] | None = None) -> dict[Cell, Task]:
    """Read a grid file or a shipped grid, with ``options`` for every cell. No data is read."""
    grid = read(name, 'grids')
    if not grid.get('studies'):
        raise InputError(f'{grid.filename} sets no `studies`. docs/benchmark.md shows a grid file.')
    imports = Config(dict(custom_imports=grid.get('custom_imports', {})))

    @functools.cache
    def load(kind: str, part: str) -> Config:
        beside = Path(grid.filename).parent / part
        return fragment(kind, str(beside) if beside.is_file() else part)

    tasks: dict[Cell, Task] = {}
    for title, settings in grid.to_dict()['studies'].items():
        try:
            for cell, task in _cells(title, _study(settings), load, imports, options or {}):
                if tasks.setdefault(cell, task) is not task:
                    raise InputError(f'{cell} is there twice. Give each fragment its own name.')
        except InputError as error:
            raise InputError(f'{grid.filename}, study {title}: {error}') from None
    return tasks


def _study(settings: Any) -> Study:
    """Validate a study's settings. An axis may be a single value."""
    try:
        settings = msgspec.convert(settings, dict[str, Any])
        for axis in settings.keys() & AXES:
            if isinstance(value := settings[axis], str | int | range):
                settings[axis] = list(value) if isinstance(value, range) else [value]
            if not settings[axis]:
                raise InputError(f'`{axis}` is empty. List at least one.')
        return msgspec.convert(settings, Study)
    except msgspec.ValidationError as error:
        known = ', '.join(Study.__struct_fields__)
        raise InputError(f'{error}. A study has the settings: {known}.') from None


def _cells(
    title: str,
    study: Study,
    load: Callable[[str, str], Config],
    imports: Config,
    options: Mapping[str, Any],
) -> Iterator[tuple[Cell, Task]]:
    axes = study.datasets, study.protocols, study.splits, study.conditions
    for dataset, protocol, split, condition, backbone, method, seed in itertools.product(
        *axes, study.backbones, study.methods, study.seeds
    ):
        schedule = study.schedule_for.get(Path(method).stem, study.schedule)
        parts = dict(datasets=dataset, backbones=backbone, methods=method, schedules=schedule)
        if condition != STANDARD:
            parts['conditions'] = condition
        point = {'data.protocol': protocol, 'data.split': split, 'randomness.seed': seed}
        changes = dict(study.options)
        for part in parts.values():
            changes |= study.options_for.get(Path(part).stem, {})
        changes |= {key: value for key, value in point.items() if value is not None}
        cfg = join([*itertools.starmap(load, parts.items()), imports], {**changes, **options})
        experiment = resolve(cfg)
        cell = Cell(
            title,
            Path(dataset).stem,
            cfg.data.protocol,
            str(cfg.data.split),
            Path(condition).stem,
            Path(backbone).stem,
            Path(method).stem,
            OWN,
            cfg.randomness.seed,
        )
        for scorer in _scorers(study.scorers, experiment):
            settings = plain(cfg.scorer) if scorer == OWN else dict(type=scorer)
            experiment.build_scorer(settings)
            yield replace(cell, scorer=scorer), Task(experiment, settings)


def _scorers(names: Sequence[str], experiment: Experiment) -> list[str]:
    special = {OWN: [OWN], 'all': experiment.usable_scorers()}
    found = (special.get(name) or [SCORERS.name_of(name)] for name in names)
    return list(dict.fromkeys(itertools.chain(*found)))
