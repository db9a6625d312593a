"""The one data set class: subsets of stores, for training, calibration and testing."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.formats.store import ClipStore, Modality
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.utils.checks import check_positive_int
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed


@dataclass
class Domain:
    """A store that is opened on first use. Labels are compared as text, so 7 and '7' are one.

    Attributes:
        open: Opens the store.
        classes: The class, from 0, of each known label.
        name: Its key in ``data.domains``. A data set's only store has none.
        titles: The only labels to use, each with its display name. By default all are used.
        unknown: The only other labels to test on, as text. By default all.
    """

    open: Callable[[], Any]
    classes: Mapping[Any, int]
    name: str = ''
    titles: Mapping[str, str] = field(default_factory=dict)
    unknown: Sequence[str] = ()

    @cached_property
    def store(self) -> Any:
        return self.open()

    def encode(self, labels: Iterable[Any]) -> np.ndarray:
        """Each label's class from 0, or ``UNKNOWN``."""
        by_text = {str(label): k for label, k in self.classes.items()}
        return np.array([by_text.get(str(label), UNKNOWN) for label in labels])


@dataclass
class Dataset:
    """Nothing is read until it is used, and no subset holds a copy of a held-out or test clip.

    Attributes:
        subsets: For ``train``, and for any of ``test``, ``val``, ``target`` and ``held``: a domain,
            and either the name of a list in its store or indices into it.
        layout: The layout of a batch.
        known: The known classes, in the order of the network's outputs.
        people, frames: The person slots and the frames that a network sees of a clip.
        spans: The segments into which an adaptation method cuts those frames.
        protocol: The config's entry that chose the subsets, if a config did.
        source: Names the stores and how they are read. Equal sources have equal digests.
        train_settings, test_settings: What else decides the training, and the test clips'
            labels. Checkpoints and results are identified by them.
        open_outliers: Gives the ``outliers``, if the method has any.
    """

    subsets: Mapping[str, tuple[Domain, str | np.ndarray]]
    layout: Layout
    known: list[Any]
    people: int
    frames: int
    spans: int = 3
    protocol: Mapping[str, Any] = field(default_factory=dict)
    source: str = ''
    train_settings: Mapping[str, Any] = field(default_factory=dict)
    test_settings: Any = None
    open_outliers: Callable[['Dataset'], Clips] | None = None

    def __post_init__(self) -> None:
        for key in 'people', 'frames', 'spans':
            setattr(self, key, check_positive_int(f'data.{key}', getattr(self, key)))

    @classmethod
    def from_indices(
        cls,
        store: ClipStore,
        known: Sequence[Any],
        indices: Mapping[str, np.ndarray],
        *,
        people: int,
        frames: int,
        spans: int = 3,
    ) -> 'Dataset':
        """Take each subset from one store, as in ``indices=dict(train=[0, 1], held=[2])``."""
        domain = Domain(lambda: store, {label: k for k, label in enumerate(known)})
        subsets = {name: (domain, np.asarray(ids)) for name, ids in indices.items()}
        return cls(subsets, store.layout, list(known), people, frames, spans)

    @cached_property
    def train(self) -> Clips:
        """The known classes' training clips."""
        clips = self._labelled('train', self._without_copies('train', 'test', 'held', 'val'))
        if absent := [name for k, name in enumerate(self.known) if k not in clips.labels]:
            raise InputError(
                f'{clips.store.path} has no clip of the known classes {absent} in '
                f'{self.title("train")}. Check the labels and that all the files were prepared, '
                'or choose another split.'
            )
        return clips[clips.labels != UNKNOWN]

    @cached_property
    def target(self) -> Clips | None:
        """Training clips of the test clips' domain, with no labels."""
        return self._without_copies('target', 'test', 'held') if 'target' in self.subsets else None

    @cached_property
    def outliers(self) -> Clips | None:
        """Extra training clips, of none of the data set's classes."""
        return self.open_outliers(self) if self.open_outliers else None

    @cached_property
    def held(self) -> Clips | None:
        """Known clips that are kept out of training, to calibrate a threshold."""
        if 'held' not in self.subsets:
            return None
        return self._of_known_classes('held', self._without_copies('held', 'test'))

    @cached_property
    def val(self) -> Clips:
        """The known classes' clips in the protocol's ``val``. The unknown classes' stay unseen."""
        clips = self._unlabelled('val')
        if 'test' in self.subsets and (both := clips[clips.copies_of(self._unlabelled('test'))]):
            raise InputError(
                f'{clips.store.path}: {len(both):,} clips of the validation set '
                f'{self.title("val")}, such as {both.names[0]}, are test clips or copies of them. '
                f'{self.title("test")} is the test set, whatever its name. Remove `val` from the '
                'protocol: `val_cfg = dict()` holds out training subjects.'
            )
        return self._of_known_classes('val', clips)

    @cached_property
    def test(self) -> Clips:
        clips, wanted = (
            self._labelled('test', self._unlabelled('test')),
            self.subsets['test'][0].unknown,
        )
        labels = [str(clips.store.labels[clip]) for clip in clips.ids]
        if absent := sorted(set(wanted) - set(labels)):
            raise InputError(
                f'{clips.store.path} has no clip of the unknown classes {absent} in '
                f'{self.title("test")}. Its labels are: {listed(sorted(set(labels)))}.'
            )
        return clips[(clips.labels != UNKNOWN) | np.isin(labels, wanted)] if wanted else clips

    @property
    def modality(self) -> Modality:
        return 'skeletons' if self.layout.dims else self.subsets['train'][0].store.modality

    @property
    def channels(self) -> int:
        """The coordinates of a joint, the colours of a pixel or the length of a feature vector."""
        if self.layout.dims:
            return self.layout.dims
        forms = {
            name: f'video cropped to {s.crop}' if s.modality == 'video' else f'{s.coords} channels'
            for name, s in self._stores().items()
        }
        if len(set(forms.values())) > 1:
            raise InputError(
                f'One network cannot take both domains: {forms}. Give them the same `crop`, '
                'or extract the features of both with one backbone.'
            )
        return self.subsets['train'][0].store.coords

    @property
    def digest(self) -> str:
        """The only store's digest, or a hash of the domains' and the outliers'."""
        digests = {name: store.digest for name, store in self._stores().items()}
        if self.outliers:
            digests = dict(own=''.join(digests.values()), outliers=self.outliers.store.digest)
        return digests.get('') or hashlib.sha256(''.join(digests.values()).encode()).hexdigest()

    def facts(self) -> dict[str, Any]:
        """The settings that decide the trained weights. The stores' paths do not."""
        shape = dict(layout=self.layout.as_dict(), people=self.people, frames=self.frames)
        return dict(known=self.known, side=self.title('train'), **shape, **self.train_settings)

    def actions(self) -> tuple[list[str], np.ndarray]:
        """Every action's name, the known ones first, and each test clip's index among them."""
        clips, titles, known = self.test, self.subsets['test'][0].titles, list(map(str, self.known))
        prefix = clips.domain and f'{clips.domain} '
        each = [
            f'{prefix}{clips.store.labels[clip]}' if label == UNKNOWN else known[label]
            for clip, label in zip(clips.ids, clips.labels)
        ]
        order = {key: i for i, key in enumerate(dict.fromkeys([*known, *titles, *each]))}
        return [titles.get(key, key) for key in order], np.array([order[key] for key in each])

    def test_names(self) -> set[str]:
        """Every name by which a checkpoint may record a test clip."""
        return self.names_of(self._unlabelled('test'))

    def names_of(self, some: Clips) -> set[str]:
        """The names of some clips, and of their copies in every store."""
        wholes = (self._clips(name, s, np.arange(len(s))) for name, s in self._stores().items())
        return {name for clips in wholes for name in clips[clips.copies_of(some)].names}

    def title(self, subset: str) -> str:
        return self.protocol.get(subset, f'the indices of `{subset}`')

    def _stores(self) -> dict[str, Any]:
        return {domain.name: domain.store for domain, _ in self.subsets.values()}

    def _clips(self, domain: str, store: Any, ids: np.ndarray) -> Clips:
        return Clips(store, ids, np.full(len(ids), UNKNOWN), self.people, self.layout, domain)

    def _unlabelled(self, subset: str) -> Clips:
        domain, chosen = self.subsets[subset]
        store = domain.store
        ids = store.subsets.get(chosen, []) if isinstance(chosen, str) else chosen
        if domain.titles:
            ids = [i for i in ids if str(store.labels[i]) in domain.titles]
        if not len(ids):
            raise InputError(
                f'{store.path} has no subset {chosen!r} with clips of the chosen classes, which '
                f'data.protocol names as `{subset}`. Its subsets are: '
                f'{", ".join(store.subsets) or "none"}. Check that all the files were prepared.'
            )
        return self._clips(domain.name, store, np.asarray(ids))

    def _labelled(self, subset: str, clips: Clips) -> Clips:
        domain, store = self.subsets[subset][0], clips.store
        labels = [store.labels[clip] for clip in clips.ids]
        if None in labels:
            raise InputError(
                f'{store.path}: {clips.names[labels.index(None)]} has no label, which the subset '
                f'`{subset}` needs. Label it, or use {self.title(subset)} as the `target`.'
            )
        if domain.name:
            self._check_labels(domain)
        elif subset == 'test':
            self._check_disjoint()
        return replace(clips, labels=domain.encode(labels))

    def _of_known_classes(self, subset: str, clips: Clips) -> Clips:
        clips = self._labelled(subset, clips)
        if (clips.labels == UNKNOWN).all():
            raise InputError(
                f'{clips.store.path} has no clip of a known class in {self.title(subset)}. '
                f'Choose another subset for `{subset}`.'
            )
        return clips[clips.labels != UNKNOWN]

    def _check_labels(self, domain: Domain) -> None:
        """Refuse a class that matches nothing in the store: its clips would count as unknown."""
        present = sorted({str(label) for label in domain.store.labels if label is not None})
        if absent := sorted(set(domain.classes.values()) - set(domain.encode(present))):
            sought = [label for label, k in domain.classes.items() if k in absent]
            raise InputError(
                f'{domain.store.path} has no clip of the known classes '
                f'{[self.known[k] for k in absent]}: none is labelled any of {sought}. Its labels '
                f'are: {listed(present)}. Mend data.domains.{domain.name}.labels, which takes [] '
                'for a class that the domain lacks.'
            )

    def _check_disjoint(self) -> None:
        domain, train = self.subsets['train']
        train = domain.store.subsets.get(train, []) if isinstance(train, str) else train
        test = self._unlabelled('test')
        if both := test[np.isin(test.ids, train)]:
            raise InputError(
                f'{test.store.path}: {len(both)} clips, such as {both.names[0]}, are in both '
                f'{self.title("train")} and {self.title("test")}. '
                'Choose a protocol whose subsets share no clip.'
            )

    def _without_copies(self, subset: str, *others: str) -> Clips:
        clips = self._unlabelled(subset)
        for other in filter(self.subsets.__contains__, others):
            clips = clips[~clips.copies_of(self._unlabelled(other))]
            if not clips:
                raise InputError(
                    f'{clips.store.path}: every clip of {self.title(subset)} is in '
                    f'{self.title(other)} too. Give `{subset}` and `{other}` clips of their own.'
                )
        return clips
