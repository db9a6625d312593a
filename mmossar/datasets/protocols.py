"""A config's ``data`` as a ``Dataset``: a protocol chooses the subsets, and a split the classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mmossar.datasets.dataset import Dataset, Domain
from mmossar.datasets.prepare import open_store
from mmossar.datasets.videos import open_videos
from mmossar.registry import DATASETS
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError


@DATASETS.register_module('OpenSetData')
def open_set_data(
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
) -> Dataset:
    """Train on the known classes of one subset of a store, and test on all classes of another.

    Args:
        store: A folder's name under ``$MMOSSAR_DATA``, or a path.
        protocols: For each name, the store's subsets to ``train`` and ``test`` on, and
            optionally a ``val`` subset and the only ``classes`` that it covers.
        splits: For each name, the ``known`` labels, and the ``unknown`` ones to test on: by default
            all other ``classes``.
        classes: The labels to use.
        names: What to call each of ``classes``.
    """
    if names and len(names) != len(classes):
        raise InputError(
            f'data.names has {len(names)} names for {len(classes)} classes. Give one for each.'
        )
    chosen = _protocol(protocol, protocols, 'val', 'classes')
    covered, titles = list(chosen.get('classes', classes)), list(names or map(str, classes))
    entry = _entry('split', split, splits)
    given = set(entry.get('known', ()))
    known = sorted(given & set(covered))
    if len(known) < 2 or not given <= set(classes):
        raise InputError(
            f'data.split={split} has the known classes {sorted(given)}. '
            'List two or more, each of them in `data.classes`.'
        )
    if 'unknown' in entry:
        unknown = _unknown(split, entry)
        if absent := [label for label in unknown if label not in classes]:
            raise InputError(
                f'data.split={split} has the unknown classes {absent}, which are not in '
                '`data.classes`. Add them there, or remove them.'
            )
        covered = [label for label in covered if label in given or label in unknown]
    title_of = dict(zip(classes, titles))
    domain = Domain(
        partial(open_store, store, Layout.of(layout)),
        {label: k for k, label in enumerate(known)},
        titles={str(label): title_of.get(label, str(label)) for label in covered},
    )
    subsets: dict[str, tuple[Domain, str]] = {
        name: (domain, str(chosen[name])) for name in ('train', 'test', 'val') if name in chosen
    }
    origin: dict[str, Any] = dict(protocol=chosen, source=store, test_settings=(covered, titles))
    return Dataset(subsets, Layout.of(layout), known, people, frames, **origin)


@DATASETS.register_module('DomainData')
def domain_data(
    layout: str | Mapping[str, Any],
    domains: Mapping[str, Any],
    protocol: str,
    protocols: Mapping[str, Any],
    split: str | int,
    splits: Mapping[str, Any],
    people: int = 1,
    frames: int = 48,
    spans: int = 3,
) -> Dataset:
    """Train on a source's known classes and a target's unlabelled clips, and test on the target.

    Args:
        layout: What the network sees: a skeleton's joints, or 'frame' for video and features.
        domains: For each name, its ``store``. Optionally its own ``layout``; its ``labels``, which
            give each known class's label or labels there; and options of the list reader.
        protocols: For each name, 'domain:subset' for ``train`` and ``test``, and optionally for
            ``target``, ``held`` and ``val``. '{split}' in a subset stands for the split's name.
        splits: For each name, the ``known`` classes. Every other label is unknown, or only the
            ``unknown`` ones are tested. With no ``labels``, a class is labelled by its name, or
            by its index in ``known``.
    """
    chosen = _protocol(protocol, protocols, 'target', 'held', 'val')
    chosen = {name: str(at).replace('{split}', str(split)) for name, at in chosen.items()}
    entry = _entry('split', split, splits)
    known = list(entry.get('known', ()))
    if not 2 <= len(known) == len(set(known)):
        raise InputError(
            f'data.split={split} has the known classes {known}. List two or more, each once.'
        )
    subsets, used, stores = {}, {}, {}
    for subset, (name, _, listing) in ((key, at.partition(':')) for key, at in chosen.items()):
        if not isinstance(domains.get(name), Mapping) or not domains[name].get('store'):
            raise InputError(
                f'data.protocol={protocol} names the domain {name!r}, which has no `store` in '
                f"data.domains ({', '.join(domains)}). Write each subset as 'domain:subset'."
            )
        if name not in used:
            stores[name] = dict(domains[name])
            classes = _classes(f'data.domains.{name}.labels', stores[name].pop('labels', {}), known)
            used[name] = Domain(partial(_open, layout, frames, spans, stores[name]), classes, name)
        subsets[subset] = used[name], listing
    train, test = (list(subsets[name][0].classes.items()) for name in ('train', 'test'))
    if 'unknown' in entry:
        domain, listing = subsets['test']
        own = {str(k): v for k, v in (domains[domain.name].get('labels') or {}).items()}
        named = [own.get(str(name), name) for name in _unknown(split, entry)]
        labels = [str(x) for each in named for x in (each if isinstance(each, list) else [each])]
        subsets['test'] = replace(domain, unknown=labels), listing
        test += [(label, UNKNOWN) for label in labels]
    others = {name: chosen.get(name) for name in ('target', 'held')}
    return Dataset(
        *(subsets, Layout.of(layout), known, people, frames, spans),
        protocol=chosen,
        source=f'{stores}, at {frames} frames in {spans} spans,',
        train_settings=dict(labels=train, spans=spans, **others),
        test_settings=test,
    )


def _entry(kind: str, name: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The chosen protocol or split, less what an option has set to None."""
    if str(name) not in options:
        raise InputError(f'data.{kind}={name} does not exist. Choose from: {", ".join(options)}.')
    if not isinstance(entry := options[str(name)], Mapping):
        raise InputError(f'data.{kind}s.{name} is {entry!r}. Write a dict (docs/data.md).')
    return {key: value for key, value in entry.items() if value is not None}


def _unknown(name: Any, split: Mapping[str, Any]) -> list[Any]:
    unknown = split['unknown']
    if not unknown or not isinstance(unknown, list | tuple) or set(unknown) & set(split['known']):
        raise InputError(
            f'data.split={name} has the unknown classes {unknown!r}. List one or more, '
            'and no known class.'
        )
    return list(unknown)


def _protocol(name: str, protocols: Mapping[str, Any], *optional: str) -> dict[str, Any]:
    entry = _entry('protocol', name, protocols)
    if entry.keys() - optional != {'train', 'test'}:
        raise InputError(
            f'data.protocol={name} has the keys {", ".join(entry)}. '
            f'Give train and test, and optionally {", ".join(optional)}.'
        )
    return entry


def _classes(where: str, labels: Any, known: Sequence[Any]) -> dict[Any, int]:
    """Invert a domain's ``labels``: the class, from 0, of each of its known labels."""
    # A class that is named by a number must not also be taken for an index.
    labels = labels or {n: n if str(n).isdigit() else [n, k] for k, n in enumerate(known)}
    if not isinstance(labels, Mapping):
        raise InputError(f'{where} is {labels!r}. Write dict(CLASS=LABEL, ...).')
    by_name = {str(name): own for name, own in labels.items()}
    if lacking := [name for name in known if str(name) not in by_name]:
        raise InputError(
            f'{where} lacks the known classes {lacking}. It has: {", ".join(by_name)}. '
            'Give each its label there, or [] if the domain has no such class.'
        )
    classes: dict[Any, int] = {}
    by_text: dict[str, int] = {}
    for k, name in enumerate(known):
        own = by_name[str(name)]
        for label in own if isinstance(own, list | tuple) else [own]:
            if (first := by_text.setdefault(str(label), k)) != k:
                raise InputError(
                    f'{where} gives the label {label!r} to both {known[first]} and {name}. '
                    'Give each label to one class.'
                )
            classes[label] = k
    return classes


def _open(layout: Any, frames: int, spans: int, domain: Mapping[str, Any]) -> Any:
    options = {key: value for key, value in domain.items() if key not in ('store', 'layout')}
    if Layout.of(layout) == Layout.of('frame'):  # A config's way to ask for video or features.
        return open_videos(domain['store'], frames=frames, spans=spans, **options)
    if options:
        raise InputError(
            f'A domain of skeletons has no `{min(options)}`. '
            'Its settings are: store, layout, labels.'
        )
    return open_store(domain['store'], domain.get('layout') or layout)
