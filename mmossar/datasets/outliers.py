"""The extra clips of outlier exposure: those of another store, or generated actions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.datasets.dataset import Dataset
from mmossar.datasets.generated.retargeting import generate_like
from mmossar.datasets.prepare import open_store
from mmossar.datasets.store import MemoryStore
from mmossar.structures import UNKNOWN
from mmossar.utils.checks import check_int_range
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded, listed

GENERATED, MAX_GENERATED = 1000, 100_000  # clips


def with_outliers(
    data: Dataset,
    store: str | None = None,
    layout: str | Mapping[str, Any] | None = None,
    subset: str | None = None,
    classes: Sequence[int | str] | None = None,
    generated: int | None = None,
) -> Dataset:
    """Give a data set its ``outliers``. No data is read.

    Args:
        store: A folder's name under ``$MMOSSAR_DATA``, or a path.
        layout: That store's layout, if it is not the data set's.
        subset, classes: The only list of the store, and the only labels, to use.
        generated: Without a store, how many actions to generate.
    """
    if not data.layout.dims and data.modality != 'skeletons':
        raise InputError('Outlier exposure takes skeletons. Choose another method for this data.')
    if store is None and (layout, subset, classes) == (None, None, None):
        count = GENERATED if generated is None else generated
        opener = partial(
            _generated, check_int_range('method.outliers.generated', count, 1, MAX_GENERATED)
        )
    elif store is not None and generated is None:
        opener = partial(_stored, store, layout or data.layout, subset, classes)
    else:
        raise InputError(
            '`method.outliers` takes either `generated`, or a `store` with its `layout`, `subset` '
            'and `classes`. Give one of the two.'
        )
    source = f'{data.source} with the outliers {store or "generated"}'
    return replace(data, open_outliers=opener, source=source)


def _generated(count: int, data: Dataset) -> Clips:
    store = MemoryStore(generate_like(data.train, count), data.layout)
    store.digest = 'generated'  # The last digits of its poses differ between machines.
    return _whole(store, data)


def _stored(name: str, layout: Any, subset: str | None, classes: Any, data: Dataset) -> Clips:
    store = open_store(name, layout)
    clips, labels = _whole(store, data), np.array(list(map(str, store.labels)))
    chosen = np.ones(len(store), bool)
    if subset is not None:
        chosen = np.isin(clips.ids, store.subsets.get(subset, []))
        if not chosen.any():
            raise InputError(
                f'{store.path} has no subset {subset!r}. Choose `method.outliers.subset` from: '
                f'{", ".join(store.subsets) or "none"}.'
            )
    if classes is not None:
        wanted = list(map(str, classes if isinstance(classes, list | tuple) else [classes]))
        if not wanted or not set(wanted) <= set(labels[chosen]):
            raise InputError(
                f'`method.outliers.classes` is {classes}. Choose from the labels of '
                f'{store.path}: {listed(sorted(set(labels[chosen].tolist())))}.'
            )
        chosen &= np.isin(labels, wanted)
    clips = clips[chosen]
    clips[:1].batch()  # It refuses a layout that cannot become the data set's.
    _check_apart(clips, data)
    return clips


def _whole(store: Any, data: Dataset) -> Clips:
    ids = np.arange(len(store))
    return Clips(store, ids, np.full(len(ids), UNKNOWN), data.people, data.layout, 'outliers')


def _check_apart(outliers: Clips, data: Dataset) -> None:
    """Refuse a copy of any of the data set's clips, and a class that has one of its names."""
    labels = [folded(str(outliers.store.labels[clip])) for clip in outliers.ids]
    for domain in {each.name: each for each, _ in data.subsets.values()}.values():
        own, texts = _whole(domain.store, data), list(map(str, domain.store.labels))
        if domain.titles:
            own = own[np.isin(texts, list(domain.titles))]
        # A number stands for a class in its own store alone.
        names = {*domain.titles.values(), *(domain.titles or texts)} - {'None'}
        named = np.isin(labels, [folded(name) for name in names if not name.isdigit()])
        if found := outliers[outliers.copies_of(own) | named]:
            raise InputError(
                f'{outliers.store.path}: {len(found):,} of the outliers, such as '
                f'{found.store.names[found.ids[0]]}, are clips of {own.store.path} or have the '
                'name of one of its classes. No test clip and no unknown class may be trained on, '
                'and a known class is no outlier. Choose another store, or list the other actions '
                'in `method.outliers.classes`.'
            )
