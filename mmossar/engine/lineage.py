"""What weights have seen, through any chain of fine-tunings, and whether a run may use them.

A clip is recognised by its name or by its poses. A class is recognised by its name, or by its
label in the same store.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.datasets.dataset import Dataset, Domain
from mmossar.engine.checkpoint import Checkpoint, Seen
from mmossar.formats.store import ClipStore
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

HELD_OUT = dict(test='test', val='validation', held='calibration')
REMEDY = (
    'Start from weights that were trained on other data, or on the same protocol and split '
    'with the same `val_cfg`.'
)


@dataclass
class Origin:
    """Where a run's starting weights come from.

    Attributes:
        lineage: What each earlier training saw.
        report: Lines for the log, each with its level.
    """

    lineage: list[Seen] = field(default_factory=list)
    report: list[tuple[int, str]] = field(default_factory=list)


def seen_in(data: Dataset) -> Seen:
    """The record of a training on ``data``."""
    domain, train = data.subsets['train'][0], data.train
    labels = {train.store.labels[clip] for clip in train.ids}
    clips = (key for each in filter(None, [train, data.target]) for key in _contents(each))
    return Seen(classes=sorted(_keys_in(domain, [*labels, *data.known])), clips=sorted(set(clips)))


def lineage_of(checkpoint: Checkpoint) -> list[Seen]:
    """The record of each training behind a checkpoint. One from release 0.1.0 has only labels."""
    known = _class_keys(checkpoint.digest, checkpoint.training['data']['known'])
    return checkpoint.lineage or [Seen(classes=sorted(known), clips=[])]


def check_lineage(
    data: Dataset, lineage: Sequence[Seen], path: str | Path, names: Iterable[str] = ()
) -> None:
    """Refuse weights that learnt an unknown class, or saw a held-out clip."""
    if not lineage:
        return
    learnt = {key for seen in lineage for key in seen['classes']}
    for domain, _ in data.subsets.values():
        learnt -= _keys_in(domain, [*domain.classes, *data.known])
    for subset, domain, clips in _held_out(data):
        if found := clips[_were_seen(data, clips, lineage, names)]:
            raise InputError(
                f'{path} was trained on {len(found):,} of the {HELD_OUT[subset]} clips, such as '
                f'{found.names[0]}: it records their names or their poses. {REMEDY}'
            )
        unknown = learnt & _keys_in(domain, _unknown_labels(clips))
        if subset == 'test' and not domain.titles:  # Here, whatever is not known is unknown.
            unknown |= {key for key in learnt if key.startswith(f'{clips.store.digest[:12]}:')}
        if unknown:
            labels = sorted({key.rpartition(':')[2] for key in unknown})
            raise InputError(
                f'{path} has learnt classes that are unknown among the {HELD_OUT[subset]} clips: '
                f'{listed(labels)}. {REMEDY}'
            )


def check_start(data: Dataset, checkpoint: Checkpoint, path: str | Path) -> None:
    """Refuse, too, weights that saw other clips of the held-out people or the unknown classes.

    An adaptation method may see the unknown classes, without their labels.
    """
    lineage = lineage_of(checkpoint)
    check_lineage(data, lineage, path, checkpoint.clips)
    for subset, domain, clips in _held_out(data):
        store = clips.store
        whole = replace(clips, ids=np.arange(len(store)), labels=np.full(len(store), UNKNOWN))
        seen = whole[_were_seen(data, whole, lineage, checkpoint.clips)]
        trained = [each for each in (data.train, data.target) if each and each.store is store]
        people = _column(store.subjects, [clips]) - _column(store.subjects, trained)
        if people := people & _column(store.subjects, [seen]):
            raise InputError(
                f'{path} was trained on clips of subject {min(people, key=str)}, who is held out '
                f'for {HELD_OUT[subset]}. {REMEDY}'
            )
        if not data.target and (labels := _unknown_labels(clips) & _column(store.labels, [seen])):
            label = min(map(str, labels))
            raise InputError(
                f'{path} was trained on clips of the class {domain.titles.get(label, label)}, '
                f'which is unknown among the {HELD_OUT[subset]} clips. {REMEDY}'
            )


def _held_out(data: Dataset) -> Iterator[tuple[str, Domain, Clips]]:
    for subset in filter(data.subsets.__contains__, HELD_OUT):
        yield subset, data.subsets[subset][0], getattr(data, subset)


def _column(values: Sequence[Any], parts: Iterable[Clips]) -> set[Any]:
    return {values[clip] for clips in parts for clip in clips.ids} - {None}


def _unknown_labels(clips: Clips) -> set[Any]:
    return _column(clips.store.labels, [clips[clips.labels == UNKNOWN]])


def _keys_in(domain: Domain, labels: Iterable[Any]) -> set[str]:
    texts = list(map(str, labels))
    return _class_keys(domain.store.digest, [*texts, *filter(None, map(domain.titles.get, texts))])


def _class_keys(digest: str, labels: Iterable[Any]) -> set[str]:
    """A number stands for a class in its own store alone, and a name in any."""
    texts = set(map(str, labels))
    names = {re.sub(r'[\W_]+', '_', text.casefold()) for text in texts if not text.isdigit()}
    return names | {f'{digest[:12]}:{text}' for text in texts}


def _contents(clips: Clips) -> list[str]:
    """A hash of each clip's poses or features. A video has only its name."""
    if not isinstance(clips.store, ClipStore):
        return []
    return [hashlib.sha256(clips.store[clip]).hexdigest()[:16] for clip in clips.ids]


def _were_seen(
    data: Dataset, clips: Clips, lineage: Sequence[Seen], names: Iterable[str]
) -> np.ndarray:
    # Another config may have called this store's domain otherwise, or had no domains.
    others = {domain.name for domain, _ in data.subsets.values()} - {clips.domain}
    parts = ((name, *name.partition(':')) for name in names)
    seen = {each for name, at, _, rest in parts if at not in others for each in (name, rest)}
    found = np.array([clips.store.names[clip] in seen for clip in clips.ids])
    contents = {key for each in lineage for key in each['clips']}
    return found | np.array([key in contents for key in _contents(clips)] or False)
