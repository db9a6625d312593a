"""A labelled source domain and an unlabelled target domain, which may lie in different stores."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mmossar.datasets.base import Data, choose
from mmossar.datasets.clips import Clips
from mmossar.datasets.labels import Labels
from mmossar.datasets.prepare import open_store
from mmossar.datasets.videos import VideoStore, open_videos
from mmossar.registry import DATASETS
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.utils.checks import check_positive_int
from mmossar.utils.errors import InputError

SIDES = 'train', 'test', 'target', 'held'


def _form(store: Any) -> str:
    """What the stores that feed one network must share."""
    is_video = isinstance(store, VideoStore) and store.coords == 3
    return f'video cropped to {store.crop}' if is_video else f'{store.coords} channels'


def _entry(kind: str, name: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The chosen protocol or split, less what an option has set to None."""
    entry = choose(kind, name, options)
    if not isinstance(entry, Mapping):
        raise InputError(f'data.{kind}s.{name} is {entry!r}. Write a dict (docs/adaptation.md).')
    return {key: value for key, value in entry.items() if value is not None}


@DATASETS.register_module()
class DomainData(Data):
    """Train on a source's known classes and a target's unlabelled clips, and test on the target.

    Args:
        layout: What the network sees: a skeleton's joints, or 'frame' for video and features.
        domains: For each name, its ``store``. Optionally its own ``layout``; its ``labels``, which
            give each known class's label or labels there; and options of the list reader.
        protocols: For each name, 'domain:subset' for ``train`` and ``test``, and optionally for
            ``target`` and ``held``. '{split}' in a subset stands for the split's name.
        splits: For each name, the ``known`` classes. Every other label is unknown. With no
            ``labels``, a class is labelled by its name, or by its place in this list.
    """

    def __init__(
        self,
        layout: str | Mapping[str, Any],
        domains: Mapping[str, Any],
        protocol: str,
        protocols: Mapping[str, Any],
        split: str | int,
        splits: Mapping[str, Any],
        people: int = 1,
        frames: int = 48,
        spans: int = 3,
    ) -> None:
        self.layout = Layout.of(layout)
        self.people, self.frames = (
            check_positive_int('data.people', people),
            check_positive_int('data.frames', frames),
        )
        self.spans = check_positive_int('data.spans', spans)
        sides = _entry('protocol', protocol, protocols)
        self.sides = {side: str(at).replace('{split}', str(split)) for side, at in sides.items()}
        if not set(SIDES[:2]) <= set(sides) <= set(SIDES):
            raise InputError(
                f'data.protocol={protocol} has the sides {", ".join(sides)}. '
                'Give train and test, and optionally target and held.'
            )
        named = {name: domains.get(name) for name in map(self._domain, sides)}
        self.domains = {name: dict(d) for name, d in named.items() if isinstance(d, Mapping)}
        if absent := [name for name in named if not self.domains.get(name, {}).get('store')]:
            raise InputError(
                f'data.protocol={protocol} names the domain {absent[0]!r}, which has no `store` in '
                f"data.domains ({', '.join(domains)}). Write each side as 'domain:subset'."
            )
        self.known = list(_entry('split', split, splits).get('known', ()))
        if not 2 <= len(self.known) == len(set(self.known)):
            raise InputError(
                f'data.split={split} has the known classes {self.known}. '
                'List two or more, each once.'
            )
        given = {name: domain.pop('labels', None) for name, domain in self.domains.items()}
        self.labels = {name: Labels(name, own, self.known) for name, own in given.items()}
        self.place = f'{self.domains}, at {frames} frames in {spans} spans,'

    @cached_property
    def stores(self) -> dict[str, Any]:
        return {name: self._open(**domain) for name, domain in self.domains.items()}

    @cached_property
    def train(self) -> Clips:
        clips = self._labelled('train', self._apart('train', 'test', 'held'))
        if absent := [name for k, name in enumerate(self.known) if k not in clips.labels]:
            raise InputError(
                f'{clips.store.path} has no clip of the known classes {absent} in '
                f"{self.sides['train']}. Check the domain's `labels`, or choose another split."
            )
        return clips[clips.labels != UNKNOWN]

    @cached_property
    def target(self) -> Clips | None:
        return self._apart('target', 'test', 'held') if 'target' in self.sides else None

    @cached_property
    def held(self) -> Clips | None:
        if 'held' not in self.sides:
            return None
        clips = self._labelled('held', self._apart('held', 'test'))
        if (clips.labels == UNKNOWN).all():
            raise InputError(
                f'{clips.store.path} has no clip of a known class in {self.sides["held"]}. '
                'Choose another subset for the side `held`.'
            )
        return clips[clips.labels != UNKNOWN]

    @cached_property
    def test(self) -> Clips:
        return self._labelled('test', self._unlabelled('test'))

    @property
    def channels(self) -> int:
        if self.layout.dims:
            return self.layout.dims
        forms = {name: _form(store) for name, store in self.stores.items()}
        if len(set(forms.values())) > 1:
            raise InputError(
                f'One network cannot take both domains: {forms}. Give them the same `crop`, '
                'or extract the features of both with one backbone.'
            )
        return super().channels

    @property
    def digest(self) -> str:
        digests = ''.join(store.digest for store in self.stores.values())
        return hashlib.sha256(digests.encode()).hexdigest()

    @property
    def classes_in_play(self) -> Any:
        return list(self.labels[self._domain('test')].numbers.items())

    def actions(self) -> tuple[list[str], np.ndarray]:
        clips, known = self.test, list(map(str, self.known))
        each = [
            f'{clips.domain} {clips.store.labels[clip]}' if label == UNKNOWN else known[label]
            for clip, label in zip(clips.ids, clips.labels)
        ]
        places = {name: place for place, name in enumerate(dict.fromkeys([*known, *each]))}
        return list(places), np.array([places[name] for name in each])

    def test_names(self) -> set[str]:
        test = self._unlabelled('test')
        wholes = (self._clips(name, np.arange(len(store))) for name, store in self.stores.items())
        return {name for clips in wholes for name in clips[clips.copies_of(test)].names}

    def facts(self) -> dict[str, Any]:
        labels = list(self.labels[self._domain('train')].numbers.items())
        others = {side: self.sides.get(side) for side in ('target', 'held')}
        return dict(super().facts(), labels=labels, spans=self.spans, **others)

    def _domain(self, side: str) -> str:
        return self.sides[side].partition(':')[0]

    def _open(self, store: str, layout: Any = None, **options: Any) -> Any:
        if self.layout.name == 'frame':
            return open_videos(store, frames=self.frames, spans=self.spans, **options)
        if options:
            raise InputError(
                f'A domain of skeletons has no `{min(options)}`. '
                'Its settings are: store, layout, labels.'
            )
        return open_store(store, layout or self.layout)

    def _unlabelled(self, side: str) -> Clips:
        domain, _, subset = self.sides[side].partition(':')
        store = self.stores[domain]
        if subset not in store.subsets:
            raise InputError(
                f'{store.path} has no subset {subset!r}, which is the side `{side}` of '
                f'data.protocol. Its subsets are: {", ".join(store.subsets) or "none"}.'
            )
        return self._clips(domain, np.asarray(store.subsets[subset]))

    def _clips(self, domain: str, ids: np.ndarray) -> Clips:
        labels = np.full(len(ids), UNKNOWN)
        return Clips(self.stores[domain], ids, labels, self.people, self.layout, domain)

    def _labelled(self, side: str, clips: Clips) -> Clips:
        labels = [clips.store.labels[clip] for clip in clips.ids]
        if None in labels:
            raise InputError(
                f'{clips.store.path}: {clips.names[labels.index(None)]} has no label, which the '
                f'side `{side}` needs. Label it, or use {self.sides[side]} as the `target`.'
            )
        self.labels[clips.domain].check(clips.store)
        return replace(clips, labels=self.labels[clips.domain].classes(labels))

    def _apart(self, side: str, *others: str) -> Clips:
        """A side's clips, less the copies of the other sides' clips."""
        clips = self._unlabelled(side)
        for name in filter(self.sides.__contains__, others):
            clips = clips[~clips.copies_of(self._unlabelled(name))]
            if not clips:
                raise InputError(
                    f'{clips.store.path}: every clip of {self.sides[side]} is in '
                    f'{self.sides[name]} too. Give `{side}` and `{name}` clips of their own.'
                )
        return clips
