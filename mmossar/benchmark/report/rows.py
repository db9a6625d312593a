"""One row of a table: a method in one setting, over its splits and seeds."""

import functools
import statistics
import string
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from mmossar.benchmark.report.estimates import Estimate, estimate
from mmossar.benchmark.report.measures import Measure
from mmossar.benchmark.report.published import Published, published
from mmossar.benchmark.report.setups import Setup, differ, published_setup, value_at
from mmossar.benchmark.report.titles import Titles
from mmossar.benchmark.results import OWN, Cell, values_at
from mmossar.evaluation.catalogue import Metric

Item = TypeVar('Item')
Key = TypeVar('Key', bound=Hashable)


class Setting(NamedTuple):
    """The experimental setting that the rows of one table have in common.

    ``family`` is a split's name without its number. Splits of two families, such as '1' with 40
    known classes and 'ten1' with 10, are never averaged together. Nor are near unknowns and
    ``far`` ones.
    """

    dataset: str
    protocol: str
    condition: str
    backbone: str
    family: str
    far: str

    @classmethod
    def of(cls, cell: Cell) -> 'Setting':
        family = cell.split.rstrip(string.digits)
        return cls(cell.dataset, cell.protocol, cell.condition, cell.backbone, family, cell.far)


@dataclass
class Row:
    """A method, scorer and point in one setting: the cells asked for, and the finished ones."""

    cells: list[Cell]
    measures: dict[Cell, Measure]
    setups: dict[Cell, Setup]
    titles: Titles

    @property
    def method(self) -> str:
        """The title of its method and scorer."""
        cell = self.cells[0]
        return self.titles(cell.method) + f' + {cell.scorer}' * (cell.scorer != OWN)

    @property
    def title(self) -> str:
        point = self.cells[0].point
        return f'{self.method} ({self.titles.point(point)})' if point else self.method

    @property
    def has_extra_data(self) -> bool:
        """Whether it was trained with outliers from another data set."""
        return any(value_at(each.settings, 'method.outliers') for each in self.setups.values())

    @property
    def rule(self) -> str:
        """The rule that set its threshold, and on whose scores. It is empty with no threshold."""
        found = (self._rule(each) for each in self.measures.values() if each.has_threshold)
        return ', '.join(dict.fromkeys(found))

    def _rule(self, found: Measure) -> str:
        if not isinstance(rule := found.settings.get('threshold'), dict):
            return 'not recorded'
        own = ', '.join(f'{key}={value}' for key, value in rule.items() if key != 'type')
        return f'{self.titles(str(rule.get("type")))}{own and f" ({own})"} on {found.scorer}'

    @property
    def cost(self) -> tuple[float, float] | None:
        """The mean parameters and FLOPs of its networks."""
        found = [each.cost for each in self.measures.values() if None not in each.cost]
        return (*map(statistics.fmean, zip(*found)),) if found else None  # type: ignore[return-value]

    @property
    def name(self) -> str:
        return row_name(self.cells[0])

    @property
    def study(self) -> str:
        return self.cells[0].study

    def values(self, metric: Metric) -> dict[Cell, float]:
        """The metric in each cell where it is defined."""
        name = metric.name
        return {cell: m.metrics[name] for cell, m in self.measures.items() if name in m.metrics}

    def by_split(self, metric: Metric) -> dict[str, float]:
        """The same on each split, averaged over seeds."""
        values = self.values(metric)
        splits = grouped(values, lambda cell: cell.split).items()
        return {split: statistics.fmean(map(values.__getitem__, seeds)) for split, seeds in splits}

    @property
    def over_seeds(self) -> bool:
        """Whether its replicates are seeds, because it has only one split."""
        return len({cell.split for cell in self.cells}) == 1 < len(self.cells)

    def replicates(self, metric: Metric) -> dict[str, float]:
        if not self.over_seeds:
            return self.by_split(metric)
        return {cell.replicate: value for cell, value in self.values(metric).items()}

    def estimate(self, metric: Metric) -> Estimate:
        return estimate(self.replicates(metric))

    @property
    def published(self) -> Published | None:
        cell = self.cells[0]
        *setting, far = Setting.of(cell)
        found = None if far else published().get((*setting, cell.method))
        if found and cell.scorer == OWN and found.splits & {each.split for each in self.cells}:
            return found
        return None

    @functools.cached_property
    def unlike_published(self) -> list[str]:
        """How its setup differs from that of its published figures."""
        setups = self.setups.items() if self.published else ()
        return _phrases(
            differ(ours, published_setup(cell), ['data.store']) for cell, ours in setups
        )

    def unlike(self, other: 'Row') -> list[str]:
        """How its setup differs from another row's, beyond what their titles say."""
        ours, theirs = self.cells[0], other.cells[0]
        ignore = [*values_at(ours.point), *values_at(theirs.point)]
        ignore += ['method', 'scorer'] * (ours.method != theirs.method)
        ignore += ['scorer'] * (ours.scorer != theirs.scorer)
        setups = {cell.split: setup for cell, setup in other.setups.items()}
        return _phrases(
            differ(setup, setups[cell.split], ignore)
            for cell, setup in self.setups.items()
            if cell.split in setups
        )


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def row_name(cell: Cell) -> str:
    name = cell.method if cell.scorer == OWN else f'{cell.method}+{cell.scorer}'
    return name + ''.join(f' {key}={value}' for key, value in values_at(cell.point).items())


def _phrases(by_key: Iterable[dict[str, str]]) -> list[str]:
    return list({key: phrase for each in by_key for key, phrase in each.items()}.values())
