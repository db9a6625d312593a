"""What weights have seen, through any chain of fine-tunings, and whether a run may use them.

A clip is recognised by its name or by its content. A class is recognised by its name, or by its
label in the same store.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.datasets.dataset import Dataset, Domain
from mmossar.datasets.validation import Validated
from mmossar.datasets.videos import VideoStore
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
    """The record of a run on ``data``."""
    domain, validated = data.subsets['train'][0], set()
    labels = _column(domain.store.labels, [data.train])
    trained = {*_keys_in(domain, [*labels, *data.known]), *_contents(data.train)}
    for unlabelled in filter(None, [data.target, data.outliers]):
        trained.update(_contents(unlabelled))
    if isinstance(data, Validated):
        stand_ins = _keys_in(_domain(data, 'val'), _unknown_labels(data.val))
        validated = stand_ins.union(_contents(data.val))
    return Seen(trained=sorted(trained), validated=sorted(validated))


def lineage_of(checkpoint: Checkpoint) -> list[Seen]:
    """The record of each run behind a checkpoint. One from release 0.1.0 has only its classes."""
    known = _class_keys(checkpoint.digest, checkpoint.training['data']['known'])
    return checkpoint.lineage or [Seen(trained=sorted(known), validated=[])]


def check_lineage(
    data: Dataset, lineage: Sequence[Seen], path: str | Path, names: Sequence[str] = ()
) -> None:
    """Refuse weights that saw a held-out clip, or the label of a class that is unknown there."""
    for subset, (domain, clips) in _held_out(data).items() if lineage else ():
        keys = _keys(lineage, subset)
        if found := clips[_were_seen(data, clips, keys, names)]:
            raise InputError(
                f'{path} has seen {len(found):,} of the {HELD_OUT[subset]} clips, such as '
                f'{found.names[0]}, going by their names or their content. {REMEDY}'
            )
        keys -= _known_keys(data)
        unknown = keys & _keys_in(domain, _unknown_labels(clips))
        if subset == 'test' and not domain.titles:  # Here, whatever is not known is unknown.
            own = {key for key in keys if key.startswith(f'{clips.store.digest[:12]}:')}
            unknown |= own - _known_keys(_whole(data))
        if unknown:
            labels = sorted({key.rpartition(':')[2] for key in unknown})
            raise InputError(
                f'{path} has learnt classes that are unknown among the {HELD_OUT[subset]} clips: '
                f'{listed(labels)}. {REMEDY} Or choose a split in which they are known.'
            )


def check_start(data: Dataset, checkpoint: Checkpoint, path: str | Path) -> None:
    """Refuse, too, weights that saw other clips of the held-out people or the unknown classes.

    An adaptation method may see the unknown classes, without their labels.
    """
    lineage = lineage_of(checkpoint)
    check_lineage(data, lineage, path, checkpoint.clips)
    for subset, (domain, clips) in _held_out(data).items():
        store = clips.store
        every = replace(clips, ids=np.arange(len(store)), labels=np.full(len(store), UNKNOWN))
        seen = every[_were_seen(data, every, _keys(lineage, subset), checkpoint.clips)]
        trained = [each for each in (data.train, data.target) if each and each.store is store]
        if subset == 'test' and isinstance(data, Validated) and data.val.store is store:
            trained.append(data.val)
        people = _column(store.subjects, [clips]) - _column(store.subjects, trained)
        if people := people & _column(store.subjects, [seen]):
            raise InputError(
                f'{path} has seen clips of subject {min(people, key=str)}, who is held out for '
                f'{HELD_OUT[subset]}. {REMEDY}'
            )
        if not data.target and (labels := _unknown_labels(clips) & _column(store.labels, [seen])):
            label = min(map(str, labels))
            raise InputError(
                f'{path} has seen clips of the class {domain.titles.get(label, label)}, which is '
                f'unknown among the {HELD_OUT[subset]} clips. {REMEDY}'
            )


def _held_out(data: Dataset) -> dict[str, tuple[Domain, Clips]]:
    names = [name for name in ('test', 'held') if name in data.subsets]
    names += ['val'] * isinstance(data, Validated)
    return {name: (_domain(data, name), getattr(data, name)) for name in names}


def _domain(data: Dataset, subset: str) -> Domain:
    return data.subsets.get(subset, data.subsets['train'])[0]


def _whole(data: Dataset) -> Dataset:
    return data.whole if isinstance(data, Validated) else data


def _keys(lineage: Iterable[Seen], subset: str) -> set[str]:
    """What must be absent from a subset. Validation steers a run, but may do so again."""
    parts = (seen['trained'] + seen['validated'] * (subset == 'test') for seen in lineage)
    return set().union(*parts)


def _known_keys(data: Dataset) -> set[str]:
    keys, names = set(), _whole(data).known
    for domain, _ in data.subsets.values():
        labels = [label for label, k in domain.classes.items() if names[k] in data.known]
        keys |= _keys_in(domain, [*labels, *data.known])
    return keys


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
    """A hash of each clip's poses or features, of a video's name and size, or else of its name."""
    store, keys = clips.store, []
    for clip in clips.ids:
        content: Any = ascii((store.digest, store.names[clip])).encode()
        if isinstance(store, ClipStore):
            content = np.ascontiguousarray(store[clip])
        elif isinstance(store, VideoStore) and (file := store.rows[clip].segment.path).is_file():
            content = ascii((file.stat().st_size, store.names[clip])).encode()
        keys.append('#' + hashlib.sha256(content).hexdigest()[:16])
    return keys


def _were_seen(data: Dataset, clips: Clips, keys: set[str], names: Iterable[str]) -> np.ndarray:
    # Another config may have called this store's domain otherwise, or had no domains.
    others = {domain.name for domain, _ in data.subsets.values()} - {clips.domain}
    parts = ((name, *name.partition(':')) for name in names)
    seen = {each for name, at, _, rest in parts if at not in others for each in (name, rest)}
    pairs = zip(clips.ids, _contents(clips))
    return np.array([clips.store.names[clip] in seen or key in keys for clip, key in pairs], bool)
