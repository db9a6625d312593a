"""A benchmark's folder: which cells were asked for, and the result of each that has run.

``index.json`` names each cell's result and training by their keys, which are hashes of the
config, the code and the data. A change gives new keys, so nothing stale is ever read.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict, TypeVar

import msgspec
import numpy as np
from filelock import FileLock

from mmossar.evaluation import open_set_metrics
from mmossar.evaluation.catalogue import Metric
from mmossar.formats.safe.bounded import MALFORMED, member_size, open_zip, parse_json, read_array
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write, write_json

VERSION = 2
OWN = 'own'
MAX_BYTES = 2**28  # of the index, and of each array
Hash = Annotated[str, msgspec.Meta(pattern=r'^\w+\Z')]  # It names a file, so it holds no path.
Point = Annotated[str, msgspec.Meta(pattern=r'^(\{.*\})?\Z')]  # Settings, as a JSON object.
Value = TypeVar('Value')


@dataclass(frozen=True)
class Cell:
    """One point of a grid: a value on each axis.

    ``study`` names the part of the grid. ``dataset``, ``backbone``, ``method`` and ``condition``
    name fragments, and 'standard' is no condition. ``scorer`` is a registered name, or ``OWN``.
    ``point`` has the values of the study's varied keys, as JSON. ``far`` names the data fragment
    whose clips take the place of the split's unknown ones.
    """

    study: str
    dataset: str
    protocol: str
    split: str
    condition: str
    backbone: str
    method: str
    scorer: str
    seed: int
    point: Point = ''
    far: str = ''

    @property
    def replicate(self) -> str:
        return f'Split {self.split}, seed {self.seed}'


AXES = [axis.name for axis in fields(Cell)]


def values_at(point: Point) -> dict[str, str]:
    """The value of each key of a point, as a user would type it.

    Example:
        >>> values_at('{"scorer.type": "KNN", "method.streams": ["bone"]}')
        {'scorer.type': 'KNN', 'method.streams': "['bone']"}
    """
    return {key: str(value) for key, value in json.loads(point or '{}').items()}


@dataclass(frozen=True)
class Keys:
    """The hashes under which a cell's training and result are stored."""

    training: Hash
    result: Hash


def select(cells: Mapping[Cell, Value], only: Mapping[str, Collection[str]]) -> dict[Cell, Value]:
    """Keep the cells that have one of the given values on each given axis or varied key."""
    found = {c: {a: str(x) for a, x in vars(c).items()} | values_at(c.point) for c in cells}
    axes = dict.fromkeys(axis for each in found.values() for axis in each if axis != 'point')
    for axis, values in only.items():
        if axis not in axes:
            raise InputError(f'--only {axis}: no such axis. Choose from: {", ".join(axes)}.')
        present = dict.fromkeys(each[axis] for each in found.values() if axis in each)
        if absent := [value for value in values if value not in present]:
            raise InputError(f'The grid has no {axis} {absent[0]}. It has: {", ".join(present)}.')
        found = {cell: each for cell, each in found.items() if each.get(axis) in values}
    return {cell: cells[cell] for cell in found}


UNDECIDED = Keys('undecided', 'undecided')


class Trial(NamedTuple):
    """The keys of one point of a sweep: on validation, and as it is tested if it is chosen."""

    validation: Keys
    final: Keys


@dataclass(frozen=True)
class Sweep:
    """A cell's candidate points, and the validation metric that chooses among them."""

    metric: Metric
    trials: dict[Point, Trial]

    def __post_init__(self) -> None:
        for point in self.trials:
            values_at(point)

    def choice(self, validated: Mapping[Point, float | None]) -> Point | None:
        """The best point once all have run, and of equal ones the first."""
        if validated.keys() != self.trials.keys():
            return None
        merits = {p: round(self.metric.sign * x, 9) for p, x in validated.items() if x is not None}
        return max(merits, key=merits.__getitem__, default=None)


class Plan(NamedTuple):
    """What ``index.json`` holds: the cells, and the grids' titles for their own fragments."""

    cells: dict[Cell, Keys | Sweep]
    titles: dict[str, str]


class _Row(msgspec.Struct, omit_defaults=True):
    cell: Cell
    keys: Keys = UNDECIDED
    sweep: Sweep | None = None

    def __post_init__(self) -> None:
        values_at(self.cell.point)


class _Header(TypedDict):
    mmossar_results: int
    cells: Any
    titles: NotRequired[dict[str, str]]


@dataclass(frozen=True)
class Result:
    """One scorer's predictions for N test clips.

    Attributes:
        labels: True known classes from 0, or -1 for unknown, [N].
        classes: Predicted known classes, [N].
        scores: Familiarity, higher for known, [N].
        actions: Each clip's true action, as an index into ``names``, [N].
        names: Every action's name. The first K are the known classes, in order.
        scorer: The scorer's registered name.
        threshold: The lowest accepted score, if the run had a rule for it.
        settings: The scorer's settings as JSON, with that rule as their ``threshold``.
        parameters, flops: The network's, and its operations on one clip.
    """

    labels: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    actions: np.ndarray
    names: list[str]
    scorer: str
    threshold: float | None = None
    settings: Point = ''
    parameters: int | None = None
    flops: int | None = None

    def __post_init__(self) -> None:
        values_at(self.settings)
        indices = np.concatenate([self.actions, self.classes, self.labels[self.labels != -1]])
        named = np.isin(indices, range(len(self.names))).all()
        if not named or self.actions.shape != self.labels.shape:
            raise ValueError('its classes and actions do not fit its clips and names')

    @property
    def metrics(self) -> dict[str, float | None]:
        return open_set_metrics(self.labels, self.classes, self.scores, self.threshold)


@dataclass(frozen=True)
class Embeddings:
    """A sample of a training's test clips, the same for every method on one split.

    Attributes:
        features: [N, S, D].
        places: Each clip's index into the arrays of a ``Result``, [N].
        streams: The streams' names.
    """

    features: np.ndarray
    places: np.ndarray
    streams: list[str]


class Results:
    """The folder that ``mmossar benchmark`` fills and ``mmossar report`` reads."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def work_dir(self, keys: Keys) -> Path:
        return self.folder / 'trainings' / keys.training

    def result_file(self, keys: Keys) -> Path:
        return self.folder / 'results' / f'{keys.result}.npz'

    def embeddings_file(self, keys: Keys) -> Path:
        return self.work_dir(keys) / 'embeddings.npz'

    def validation_file(self, keys: Keys) -> Path:
        return self.folder / 'validation' / f'{keys.result}.json'

    def metrics_file(self, keys: Keys) -> Path:
        return self.result_file(keys).with_suffix('.json')

    def plan(self) -> Plan:
        path = self.folder / 'index.json'
        if not path.exists():
            return Plan({}, {})
        try:
            index = _json(path, _Header)
            if (version := index['mmossar_results']) in range(1, VERSION + 1):
                rows = msgspec.convert(index['cells'], list[_Row])
                return Plan({r.cell: r.sweep or r.keys for r in rows}, index.get('titles', {}))
        except MALFORMED as error:
            raise InputError(
                f'{path} is not a benchmark index ({error}). '
                'Move it away and run `mmossar benchmark` again; finished results are kept.'
            ) from None
        raise InputError(f'{path} has version {version}, past {VERSION}. Upgrade mmossar.')

    def index(self) -> dict[Cell, Keys]:
        """Every cell asked for, in the grid's order, with the keys of a sweep's choice."""
        return {cell: self.keys(entry) for cell, entry in self.plan().cells.items()}

    def keys(self, entry: Keys | Sweep) -> Keys:
        if isinstance(entry, Keys):
            return entry
        chosen = entry.choice(self.validated(entry))
        return UNDECIDED if chosen is None else entry.trials[chosen].final

    def validated(self, sweep: Sweep) -> dict[str, float | None]:
        """The validation metric at each point that has run. It is None where training diverged."""
        files = {point: self.validation_file(t.validation) for point, t in sweep.trials.items()}
        return {
            point: _stored(path, float | None) for point, path in files.items() if path.exists()
        }

    def update_index(
        self, cells: Mapping[Cell, Keys | Sweep], titles: Mapping[str, str] | None = None
    ) -> None:
        """Replace the index entries of these cells' studies. Other studies stay."""
        studies = {cell.study for cell in cells}
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / '.lock'):
            earlier = self.plan()
            kept = {cell: each for cell, each in earlier.cells.items() if cell.study not in studies}
            rows = [
                _Row(cell, sweep=each) if isinstance(each, Sweep) else _Row(cell, each)
                for cell, each in {**kept, **cells}.items()
            ]
            index = dict(mmossar_results=VERSION, titles={**earlier.titles, **(titles or {})})
            write_json(self.folder / 'index.json', dict(index, cells=msgspec.to_builtins(rows)))

    def finished(self) -> dict[Cell, Keys]:
        return {c: keys for c, keys in self.index().items() if self.result_file(keys).exists()}

    def result(self, keys: Keys) -> Result:
        return _read(Result, self.result_file(keys))

    def embeddings(self, keys: Keys) -> Embeddings:
        return _read(Embeddings, self.embeddings_file(keys))

    def plugin_metrics(self, keys: Keys) -> dict[Metric, float]:
        """The metrics that the grid's ``custom_imports`` registered."""
        path = self.metrics_file(keys)
        return dict(_stored(path, list[tuple[Metric, float]])) if path.exists() else {}

    def config(self, keys: Keys) -> dict[str, Any]:
        """The config of a training, or nothing if its work folder is gone."""
        path = self.work_dir(keys) / 'config.json'
        return _stored(path, dict[str, Any]) if path.exists() else {}

    def save(self, keys: Keys, value: Result | Embeddings) -> None:
        path = self.result_file(keys) if isinstance(value, Result) else self.embeddings_file(keys)
        with atomic_write(path) as file:
            np.savez_compressed(file, **{k: v for k, v in vars(value).items() if v is not None})


def _value(array: np.ndarray) -> Any:
    return array.tolist() if array.dtype.kind == 'U' or not array.ndim else array


def _read(kind: type, path: Path) -> Any:
    with _naming_damage(path):
        with open_zip(str(path), 'it', path.stat().st_size) as archive:
            arrays = {
                Path(name).stem: read_array(
                    archive.open(name), member_size(archive, name, MAX_BYTES)
                )
                for name in archive.namelist()
            }
        return msgspec.convert({name: _value(array) for name, array in arrays.items()}, kind)


def _json(path: Path, kind: Any) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f'it is over the limit of {MAX_BYTES:,} bytes')
    return msgspec.convert(parse_json(path.read_bytes()), kind)


def _stored(path: Path, kind: Any) -> Any:
    with _naming_damage(path):
        return _json(path, kind)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise InputError(
            f'{path} is damaged ({str(error).partition(". ")[0]}). '
            'Delete it and run `mmossar benchmark` again.'
        ) from None
