"""Far unknowns: the test clips of another data set, in place of a split's own unknown ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.datasets.dataset import Dataset
from mmossar.datasets.validation import Validated
from mmossar.engine.checkpoint import Seen
from mmossar.engine.lineage import check_lineage
from mmossar.registry import DATASETS
from mmossar.skeleton.convert import convert
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded


@dataclass(frozen=True)
class Far:
    """A data fragment's ``settings``, less the actions ``without``, which known ones resemble."""

    name: str
    settings: dict[str, Any]
    without: Sequence[str]

    @cached_property
    def data(self) -> Dataset:
        return DATASETS.build({'type': 'OpenSetData', **self.settings})

    def check(self, near: Dataset) -> None:
        """Refuse a layout that cannot become the network's. No data is read."""
        theirs, ours = self.data.layout, near.layout
        try:
            convert(np.zeros((len(theirs.joints), theirs.dims or ours.dims or 3)), theirs, ours)
        except InputError as error:
            cause = str(error).partition('. ')[0]
            raise InputError(f'far={self.name}: {cause}. Choose another data set.') from None

    def clips(self, near: Dataset, lineage: Sequence[Seen]) -> tuple[Clips, list[str]]:
        """Its clips as ``near`` gives them, and each one's action.

        An action that has a known class's name is left out, and so is any training clip. Weights
        whose ``lineage`` has seen the rest are refused.
        """
        near = near.whole if isinstance(near, Validated) else near
        names, actions = self.data.actions()
        known = near.actions()[0][: len(near.known)]
        excluded = {folded(name) for name in (*known, *self.without)}
        kept = np.array([folded(name) not in excluded for name in names])[actions]
        for seen in filter(None, [near.train, near.target, near.held]):
            kept &= ~self.data.test.copies_of(seen)
        if near.outliers:  # An action that the outliers showed is no longer unknown.
            kept &= ~np.isin(actions, self._shown(near.outliers, actions))
        if not kept.any():
            raise InputError(f'far={self.name} has no unknown action. Choose another data set.')
        domain, ids = replace(self.data.subsets['test'][0], classes={}), self.data.test.ids[kept]
        subsets = dict(train=(domain, ids[:0]), test=(domain, ids))
        unknown = Dataset(subsets, near.layout, [], near.people, near.frames)
        check_lineage(unknown, lineage, f'far={self.name}: the network')
        return unknown.test, [f'{self.name} {names[action]}' for action in actions[kept]]

    def _shown(self, outliers: Clips, actions: np.ndarray) -> np.ndarray:
        """Those of the test clips' ``actions`` of which the store has a clip among the outliers."""
        test = self.data.test
        every = replace(test, ids=np.arange(len(test.store)), labels=np.zeros(len(test.store)))
        shown = {test.store.labels[clip] for clip in every.ids[every.copies_of(outliers)]}
        return actions[[test.store.labels[clip] in shown for clip in test.ids]]


def check_without(without: Sequence[str], sets: Sequence[Far]) -> None:
    """Refuse a misspelt action, which would count as unknown."""
    names = [name for far in sets for name in far.data.subsets['test'][0].titles.values()]
    for name in without:
        if folded(name) not in map(folded, names):
            raise InputError(
                f'`far_without` names {name}, which no data set in `far` has. '
                f'Choose from: {", ".join(names)}.'
            )
