"""Expand a grid file's studies into cells, each with its config."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from mmengine import Config

from mmossar.benchmark.far import Far, check_without
from mmossar.benchmark.results import OWN, Cell
from mmossar.benchmark.study import STANDARD, Options, Study, label, split
from mmossar.datasets.dataset import Dataset
from mmossar.datasets.validation import Validated
from mmossar.engine.config import fragment, join, override, read
from mmossar.engine.resolve import Experiment, plain, resolve
from mmossar.evaluation.catalogue import Metric, find_metric
from mmossar.registry import SCORERS
from mmossar.utils.errors import InputError

KEYS = 'studies', 'titles', 'custom_imports'
LAST_EPOCH_ALONE = 10**6


@dataclass(frozen=True)
class Task:
    """An experiment and a scorer's settings, and what they are scored on.

    Attributes:
        far: Takes the place of the unknown test clips.
        metric: If there is one, it is computed on the validation clips, and nothing is tested.
        trials: Each point of a sweep, on validation and as it is tested if it is chosen. The rest
            of the task is then that of the first point.
    """

    experiment: Experiment
    scorer: dict[str, Any]
    far: Far | None = None
    metric: Metric | None = None
    trials: Mapping[str, tuple['Task', 'Task']] = field(default_factory=dict)

    def against(self, far: Far) -> 'Task':
        far.check(self.experiment.data)
        trials = {point: (val, test.against(far)) for point, (val, test) in self.trials.items()}
        return replace(self, far=far, trials=trials)

    @property
    def datasets(self) -> list[Dataset]:
        return [self.experiment.data, *([self.far.data] if self.far else [])]


def read_grid(name: str | Path, options: Mapping[str, Any] | None = None) -> dict[Cell, Task]:
    """Read a grid file or a shipped grid, with ``options`` for every cell. No data is read."""
    grid = read(name, 'grids')
    if not grid.get('studies'):
        raise InputError(f'{grid.filename} sets no `studies`. docs/benchmark.md shows a grid file.')
    if idle := [key for key in grid if key[0] != '_' and key not in KEYS]:
        print(
            f'{grid.filename}: mmossar does not read {", ".join(idle)}. Start a mere variable '
            f'with _. A grid sets {", ".join(KEYS)}, and any other setting within a study.',
            file=sys.stderr,
        )
    imports = Config(dict(custom_imports=grid.get('custom_imports', {})))

    @functools.cache
    def load(kind: str, part: str) -> Config:
        beside = Path(grid.filename).parent / part
        return fragment(kind, str(beside) if beside.is_file() else part)

    tasks: dict[Cell, Task] = {}
    for title, settings in grid.to_dict()['studies'].items():
        try:
            for cell, task in _cells(title, Study.of(settings), load, imports, options or {}):
                if tasks.setdefault(cell, task) is not task:
                    raise InputError(f'{cell} is there twice. Give each fragment its own name.')
        except InputError as error:
            raise InputError(f'{grid.filename}, study {title}: {error}') from None
    return tasks


def read_titles(name: str | Path) -> dict[str, str]:
    """What a grid's report is to call its own fragments."""
    grid = read(name, 'grids')
    try:
        return msgspec.convert(grid.to_dict().get('titles', {}), dict[str, str])
    except msgspec.ValidationError as error:
        raise InputError(f"{grid.filename}: {error}. Write titles = dict(mine='Ours').") from None


def _cells(
    title: str,
    study: Study,
    load: Callable[[str, str], Config],
    imports: Config,
    options: Mapping[str, Any],
) -> Iterator[tuple[Cell, Task]]:
    far_sets = [
        Far(Path(name).stem, plain(load('datasets', name).get('data', {})), study.far_without)
        for name in study.far
    ]
    check_without(study.far_without, far_sets)
    axes = study.datasets, study.protocols, study.splits, study.conditions
    for dataset, protocol, name, condition, backbone, method, seed in itertools.product(
        *axes, study.backbones, study.methods, study.seeds
    ):
        schedule = study.schedule_for.get(Path(method).stem, study.schedule)
        parts = dict(datasets=dataset, backbones=backbone, methods=method, schedules=schedule)
        if condition != STANDARD:
            parts['conditions'] = condition
        stems = [Path(part).stem for part in parts.values()]
        fixed = {'data.protocol': protocol, 'data.split': name, 'randomness.seed': seed}
        changes = dict(study.options)
        for stem in stems:
            changes |= study.options_for.get(stem, {})
        changes |= {key: value for key, value in fixed.items() if value is not None}
        cfg = join([*itertools.starmap(load, parts.items()), imports], {**changes, **options})
        for scorer, point, task in _Variants(cfg, study, stems, options).tasks():
            cell = Cell(
                title,
                Path(dataset).stem,
                task.experiment.cfg.data.protocol,
                str(task.experiment.cfg.data.split),
                Path(condition).stem,
                Path(backbone).stem,
                Path(method).stem,
                scorer,
                task.experiment.cfg.randomness.seed,
                point,
            )
            yield cell, task
            for far in far_sets:
                if far.name != cell.dataset:
                    yield replace(cell, far=far.name), task.against(far)


@dataclass
class _Variants:
    """The tasks of one config: one for each scorer and each point of ``vary``."""

    cfg: Config
    study: Study
    fragments: Sequence[str]
    options: Mapping[str, Any]
    _resolved: dict[str, Experiment] = field(default_factory=dict)

    def tasks(self) -> Iterator[tuple[str, str, Task]]:
        for scorer in self._scorers():
            swept = self._points('sweep', scorer)
            for point in self._points('vary', scorer):
                if both := {key for each in swept for key in each} & set(point):
                    raise InputError(f'{min(both)} is in both `vary` and `sweep`. Keep one.')
                task = (
                    self._sweep(scorer, point, swept) if any(swept) else self._task(scorer, point)
                )
                yield scorer, label(point), task

    def _points(self, setting: str, scorer: str) -> list[Options]:
        points = self.study.points(setting, self.fragments, scorer)
        if fixed := {key for point in points for key in point} & set(self.options):
            raise InputError(f'`{setting}` sets {min(fixed)}. Take it out of --cfg-options.')
        return points

    def _scorers(self) -> list[str]:
        found: list[str] = []
        for name in self.study.scorers:
            if name == 'all':
                first = self._points('vary', OWN)[0] | self._points('sweep', OWN)[0]
                found += self._experiment(split(first)[0]).usable_scorers()
            else:
                found.append(name if name == OWN else SCORERS.name_of(name))
        return list(dict.fromkeys(found))

    def _experiment(self, changes: Options) -> Experiment:
        if (key := label(changes)) not in self._resolved:
            self._resolved[key] = resolve(override(self.cfg, changes) if changes else self.cfg)
        return self._resolved[key]

    def _task(self, scorer: str, point: Options) -> Task:
        """The scorer's keys stay out of the experiment, so that they cannot cause a training."""
        training, scoring = split({**self.study.options_for.get(scorer, {}), **point})
        experiment = self._experiment(training)
        settings = plain(experiment.cfg.scorer) if scorer == OWN else dict(type=scorer)
        if scoring:
            settings = plain(override(Config(dict(scorer=settings)), scoring).scorer)
        experiment.build_scorer(settings)
        return Task(experiment, settings)

    def _sweep(self, scorer: str, point: Options, swept: Sequence[Options]) -> Task:
        metric, trials = find_metric(self.study.choose), {}
        for each in swept:
            final = self._task(scorer, point | each)
            validation: Options = {'val_cfg': self.study.validation}
            if not isinstance(final.experiment.data, Validated):  # Nothing reads earlier epochs'.
                validation['train_cfg.val_interval'] = LAST_EPOCH_ALONE
            trial = self._task(scorer, point | each | validation)
            if metric.at_threshold and not trial.experiment.rule(trial.scorer):
                raise InputError(f'{metric.title} needs a threshold. Set `scorer.threshold`.')
            trials[label(each)] = replace(trial, metric=metric), final
        first, *others = (_validated_on(trial) for trial, _ in trials.values())
        if any(each != first for each in others):
            raise InputError(
                '`sweep` changes the clips, the classes or the seed, so its points would not be '
                'compared on one validation set. Move that key to `vary`.'
            )
        return replace(next(iter(trials.values()))[1], trials=trials)


def _validated_on(task: Task) -> tuple[Any, ...]:
    cfg, data = task.experiment.cfg, task.experiment.data
    stores = cfg.data.get('store'), cfg.data.get('domains')
    return stores, data.protocol, data.known, data.facts()['val'], cfg.randomness.seed
