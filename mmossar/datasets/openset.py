"""A store, cut by a protocol into two sides and by a class split into known and unknown."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mmossar.datasets.base import Data, choose
from mmossar.datasets.clips import Clips
from mmossar.datasets.prepare import open_store
from mmossar.datasets.store import ClipStore
from mmossar.registry import DATASETS
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.utils.checks import check_positive_int
from mmossar.utils.errors import InputError


@DATASETS.register_module()
class OpenSetData(Data):
    """Train on the known classes of one side of a protocol, and test on all of the other side.

    Args:
        store: A folder's name under ``$MMOSSAR_DATA``, or a path.
        protocols: For each name, the store's subsets to ``train`` and ``test`` on, and
            optionally the only ``classes`` that it covers.
        splits: For each name, the ``known`` labels. The other ``classes`` are unknown.
        classes: The labels in play.
        names: What to call each of ``classes``.
    """

    def __init__(
        self,
        store: str,
        layout: str | Mapping[str, Any],
        protocol: str,
        protocols: Mapping[str, Any],
        split: str | int,
        splits: Mapping[str, Any],
        classes: Sequence[int | str],
        names: Sequence[str] = (),
        people: int = 1,
        frames: int = 64,
    ) -> None:
        self.place, self.layout = store, Layout.of(layout)
        self.people, self.frames = (
            check_positive_int('data.people', people),
            check_positive_int('data.frames', frames),
        )
        if names and len(names) != len(classes):
            raise InputError(
                f'data.names has {len(names)} names for {len(classes)} classes. Give one for each.'
            )
        self.sides = choose('protocol', protocol, protocols)
        self.classes = list(self.sides.get('classes', classes))
        self.names = dict(zip(classes, names or map(str, classes)))
        known = set(choose('split', split, splits)['known'])
        self.known = sorted(known & set(self.classes))
        if len(self.known) < 2 or not known <= set(classes):
            raise InputError(
                f'data.split={split} has the known classes {sorted(known)}. '
                'List two or more, each of them in `data.classes`.'
            )

    @cached_property
    def store(self) -> ClipStore:
        return open_store(self.place, self.layout)

    @cached_property
    def train(self) -> Clips:
        clips = self._clips(self.sides['train'], self.known)
        clips = clips[~clips.copies_of(self.test)]
        if absent := [label for i, label in enumerate(self.known) if i not in clips.labels]:
            raise InputError(
                f'{self.store.path} has no clip of the known classes {absent} in its subset '
                f'{self.sides["train"]!r}. Prepare all the files, or choose another split.'
            )
        return clips

    @cached_property
    def test(self) -> Clips:
        clips = self._clips(self.sides['test'], self.classes)
        both = np.intersect1d(clips.ids, self.store.subsets.get(self.sides['train'], []))
        if len(both):
            raise InputError(
                f'{self.store.path}: {len(both)} clips, such as {self.store.names[int(both[0])]}, '
                f'are in both {self.sides["train"]} and {self.sides["test"]}. '
                'Choose a protocol whose sides share no clip.'
            )
        return clips

    @property
    def digest(self) -> str:
        return self.store.digest

    @property
    def classes_in_play(self) -> Any:
        return self.classes, list(self.names.values())

    def actions(self) -> tuple[list[str], np.ndarray]:
        order = {label: i for i, label in enumerate(dict.fromkeys([*self.known, *self.classes]))}
        actions = np.array([order[self.store.labels[clip]] for clip in self.test.ids])
        return [self.names[label] for label in order], actions

    def _clips(self, subset: str, classes: Sequence[int | str]) -> Clips:
        store, wanted = self.store, set(classes)
        ids = [i for i in store.subsets.get(subset, ()) if store.labels[i] in wanted]
        if not ids:
            raise InputError(
                f'{store.path} has no clip of the classes in play in its subset {subset!r}. '
                f'Its subsets are: {", ".join(store.subsets) or "none"}. '
                'Check `data.protocol` and `data.classes`, and that all the files were prepared.'
            )
        number = {label: place for place, label in enumerate(self.known)}
        labels = [number.get(store.labels[i], UNKNOWN) for i in ids]
        return Clips(store, np.array(ids), np.array(labels), self.people)
