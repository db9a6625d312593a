"""A validation set from the training clips: held-out subjects, and stand-in unknown classes."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.datasets.dataset import Dataset
from mmossar.structures import UNKNOWN
from mmossar.utils.checks import check_int_range
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

QUARTER = 0.25

Amount = float | Sequence[Any]  # a fraction, a count, or the very ones


def hold_out(
    whole: Dataset, subjects: Amount | None = None, stand_ins: Amount = QUARTER, fold: int = 0
) -> 'Validated':
    """Hold out some subjects and known classes. Each ``fold`` takes the next ones in turn."""
    check_int_range('val_cfg.fold', fold, 0, 10_000)
    if 'val' in whole.subsets and subjects is not None:
        raise InputError(
            "The protocol's `val` names the validation clips, so `val_cfg.subjects` would change "
            'nothing. Remove one of them.'
        )
    subjects = _checked('subjects', QUARTER if subjects is None else subjects)
    if not subjects:
        raise InputError(f'val_cfg.subjects is {subjects!r}. Hold out at least one.')
    stand_ins, known = _checked('stand_ins', stand_ins), whole.known
    if isinstance(stand_ins, Sequence):
        chosen = _named('stand_ins', stand_ins, known, 'known classes')
    else:
        count = _count(stand_ins, len(known), most=len(known) - 2)
        chosen = _in_turn(known, fold * count)[:count]
    kept = [name for name in known if name not in chosen]
    if len(kept) < 2:
        raise InputError(
            f'val_cfg.stand_ins={stand_ins} leaves {len(kept)} of the {len(known)} known classes '
            'to train on. Leave two or more.'
        )
    held: dict[str, Any] = dict(stand_ins=[name for name in known if name in chosen])
    drawn: dict[str, Any] = dict(subjects=subjects, fold=fold)
    origin = dict(subset=whole.title('val')) if 'val' in whole.subsets else drawn
    settings = dict(whole.train_settings, val=held | origin)
    common = {each.name: getattr(whole, each.name) for each in fields(Dataset)}
    common.update(known=kept, train_settings=settings)
    return Validated(**common, whole=whole, **drawn, **held)


@dataclass(kw_only=True)
class Validated(Dataset):
    """The data set ``whole``, less what validation holds out.

    The stand-ins are unknown in ``val``, and absent from ``train``, ``held`` and ``test``.
    """

    whole: Dataset
    stand_ins: list[Any]
    subjects: Amount
    fold: int

    @cached_property
    def train(self) -> Clips:
        clips = self._known(self.whole.train)
        clips = clips[~clips.copies_of(self.val)]
        if absent := [name for k, name in enumerate(self.known) if k not in clips.labels]:
            raise InputError(
                f'{clips.store.path}: validation holds out every clip of the classes {absent}. '
                'Choose other `val_cfg.subjects`, or make them `val_cfg.stand_ins`.'
            )
        return clips

    @cached_property
    def val(self) -> Clips:
        if 'val' in self.subsets:
            clips = self._relabelled(self.whole.val)
        else:
            clips = self._relabelled(self.whole.train)
            clips = clips[self._held_subjects(clips)]
        if not self._suffices(clips.labels):
            raise InputError(
                f'{clips.store.path}: the {len(clips):,} validation clips lack the trained '
                f'classes or the stand-ins {self.stand_ins}. Choose other clips, by '
                "`val_cfg.subjects` or the protocol's `val`, or other `val_cfg.stand_ins`."
            )
        return clips

    @cached_property
    def target(self) -> Clips | None:
        clips = self.whole.target
        return clips and clips[~clips.copies_of(self.val)]

    @cached_property
    def held(self) -> Clips | None:
        return self.whole.held and self._known(self.whole.held)

    @cached_property
    def test(self) -> Clips:
        clips = self._relabelled(self.whole.test)
        return clips[(clips.labels != UNKNOWN) | (self.whole.test.labels == UNKNOWN)]

    @cached_property
    def test_stand_ins(self) -> Clips:
        """The known classes' test clips, with the stand-ins' as the only unknown ones."""
        return self._relabelled(self.whole.test)[self.whole.test.labels != UNKNOWN]

    def describe(self) -> str:
        """What is held out, in one sentence."""
        val, train = (set(_subjects(clips)) for clips in (self.val, self.train))
        origin = 'a run of each class' if val & train else f'the subjects {listed(sorted(val))}'
        return (
            f'Validation: {len(self.val):,} clips, from '
            f'{self.title("val") if "val" in self.subsets else origin}. '
            f'Stand-ins for unknown classes: {listed(self.stand_ins) or "none"}.'
        )

    def _relabelled(self, clips: Clips) -> Clips:
        classes = [self.known.index(c) if c in self.known else UNKNOWN for c in self.whole.known]
        return replace(clips, labels=np.array([*classes, UNKNOWN])[clips.labels])

    def _known(self, clips: Clips) -> Clips:
        clips = self._relabelled(clips)
        return clips[clips.labels != UNKNOWN]

    def _suffices(self, labels: np.ndarray) -> bool:
        return bool((labels >= 0).any() and ((labels < 0).any() or not self.stand_ins))

    def _held_subjects(self, clips: Clips) -> np.ndarray:
        """Which of the training clips are held out, [N]. Every trained class keeps some."""
        subjects = np.array(_subjects(clips))
        names = np.unique(subjects).tolist()
        if isinstance(self.subjects, Sequence):
            return np.isin(subjects, _named('subjects', self.subjects, names, 'training subjects'))
        count = _count(self.subjects, len(names), most=len(names) - 1)
        if count >= len(names):
            raise InputError(
                f'val_cfg.subjects is {count}, but the training clips name {len(names)}. '
                'Give fewer, or a fraction.'
            )
        held, taken = np.zeros(len(clips), bool), 0
        for name in _in_turn(names, self.fold * count):
            more = held | (subjects == name)
            if np.isin(range(len(self.known)), clips.labels[~more]).all():
                held, taken = more, taken + 1
            if taken >= count and self._suffices(clips.labels[held]):
                break
        if self._suffices(clips.labels[held]):
            return held
        return self._held_runs(self.subjects if self.subjects < 1 else count / len(names))

    def _held_runs(self, fraction: float) -> np.ndarray:
        """With no subjects to hold out, a run of each class: neighbours are often repeats."""
        labels = self.whole.train.labels
        held = np.zeros(len(labels), bool)
        for k in np.unique(labels):
            rows = np.flatnonzero(labels == k)
            count = _count(fraction, len(rows), most=len(rows) - 1)
            held[np.roll(rows, -self.fold * count)[:count]] = True
        return held


def _subjects(clips: Clips) -> list[str]:
    return [str(clips.store.subjects[clip]) for clip in clips.ids]


def _checked(key: str, amount: Any) -> Amount:
    is_count = type(amount) is int and amount >= 0
    if is_count or isinstance(amount, list | tuple) or (type(amount) is float and 0 <= amount < 1):
        return amount
    raise InputError(f'val_cfg.{key} is {amount!r}. Give a fraction below 1, a count or a list.')


def _count(amount: float, total: int, most: int) -> int:
    """A count as it is, or a fraction of ``total``: at least one, and at most ``most``."""
    return min(max(round(amount * total), 1), most) if 0 < amount < 1 else int(amount)


def _named(key: str, wanted: Iterable[Any], present: Collection[Any], kind: str) -> list[Any]:
    by_text = {str(each): each for each in present}
    if absent := [each for each in wanted if str(each) not in by_text]:
        raise InputError(
            f'val_cfg.{key} names {absent[0]!r}, which is not among the {kind}. '
            f'Choose from: {listed(present)}.'
        )
    return [by_text[str(each)] for each in wanted]


def _in_turn(names: Iterable[Any], start: int) -> list[Any]:
    """Shuffle by the names alone, so that every method and seed gets the same, then rotate."""
    order = sorted(names, key=lambda name: hashlib.sha256(ascii(str(name)).encode()).digest())
    return order[start % len(order) :] + order[: start % len(order)]
