"""A benchmark's folder: which cells were asked for, and the result of each that has run.

``index.json`` names each cell's result and training by their keys, which are hashes of the
config and the data. A changed config or data set has new keys, so nothing stale is ever read.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np
from filelock import FileLock

from mmossar.evaluation import open_set_metrics
from mmossar.formats.safe.bounded import MALFORMED, member_size, open_zip, parse_json, read_array
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write, write_json

VERSION = 1
OWN = 'own'
MAX_BYTES = 2**28  # of the index, and of each array
Hash = Annotated[str, msgspec.Meta(pattern=r'^\w+\Z')]  # It names a file, so it holds no path.


@dataclass(frozen=True)
class Cell:
    """One point of a grid: a value on each axis.

    ``study`` names the part of the grid. ``dataset``, ``backbone``, ``method`` and ``condition``
    name fragments, and 'standard' is no condition. ``scorer`` is a registered name, or ``OWN``.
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

    @property
    def replicate(self) -> str:
        return f'Split {self.split}, seed {self.seed}'


AXES = [axis.name for axis in fields(Cell)]


@dataclass(frozen=True)
class Keys:
    """The hashes under which a cell's training and result are stored."""

    training: Hash
    result: Hash


class _Row(TypedDict):
    cell: Cell
    keys: Keys


class _Header(TypedDict):
    mmossar_results: int
    cells: Any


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
    """

    labels: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    actions: np.ndarray
    names: list[str]
    scorer: str
    threshold: float | None = None

    def __post_init__(self) -> None:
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

    def index(self) -> dict[Cell, Keys]:
        """Every cell asked for, in the grid's order, whether or not it has run."""
        path = self.folder / 'index.json'
        if not path.exists():
            return {}
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f'it is over the limit of {MAX_BYTES:,} bytes')
            index = msgspec.convert(parse_json(path.read_bytes()), _Header)
            if (version := index['mmossar_results']) == VERSION:
                rows = msgspec.convert(index['cells'], list[_Row])
                return {row['cell']: row['keys'] for row in rows}
        except MALFORMED as error:
            raise InputError(
                f'{path} is not a benchmark index ({error}). '
                'Move it away and run `mmossar benchmark` again; finished results are kept.'
            ) from None
        raise InputError(f'{path} has version {version}, past {VERSION}. Upgrade mmossar.')

    def update_index(self, cells: Mapping[Cell, Keys]) -> None:
        """Replace the index entries of these cells' studies. Other studies stay."""
        studies = {cell.study for cell in cells}
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / '.lock'):
            kept = {cell: keys for cell, keys in self.index().items() if cell.study not in studies}
            rows = [dict(cell=asdict(c), keys=asdict(k)) for c, k in {**kept, **cells}.items()]
            write_json(self.folder / 'index.json', dict(mmossar_results=VERSION, cells=rows))

    def finished(self) -> dict[Cell, Keys]:
        return {c: keys for c, keys in self.index().items() if self.result_file(keys).exists()}

    def result(self, keys: Keys) -> Result:
        return _read(Result, self.result_file(keys))

    def embeddings(self, keys: Keys) -> Embeddings:
        return _read(Embeddings, self.embeddings_file(keys))

    def save(self, keys: Keys, value: Result | Embeddings) -> None:
        path = self.result_file(keys) if isinstance(value, Result) else self.embeddings_file(keys)
        with atomic_write(path) as file:
            np.savez_compressed(file, **{k: v for k, v in vars(value).items() if v is not None})


def _value(array: np.ndarray) -> Any:
    return array.tolist() if array.dtype.kind == 'U' or not array.ndim else array


def _read(kind: type, path: Path) -> Any:
    try:
        with open_zip(str(path), 'it', path.stat().st_size) as archive:
            arrays = {
                Path(name).stem: read_array(
                    archive.open(name), member_size(archive, name, MAX_BYTES)
                )
                for name in archive.namelist()
            }
        return msgspec.convert({name: _value(array) for name, array in arrays.items()}, kind)
    except MALFORMED as error:
        raise InputError(
            f'{path} is damaged ({str(error).partition(". ")[0]}). '
            'Delete it and run `mmossar benchmark` again.'
        ) from None
