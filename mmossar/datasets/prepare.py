"""From raw files to a clip store, by hand or on first use."""

import functools
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmossar import __version__
from mmossar.datasets.journal import Journal, Row, encode
from mmossar.datasets.paths import locate
from mmossar.datasets.store import (
    JOURNAL,
    describe_skipped,
    is_store,
    locked,
    write_pieces,
    write_store,
)
from mmossar.formats import File
from mmossar.formats.discovery import readable
from mmossar.formats.file_index import FileIndex
from mmossar.formats.inputs import choose_layout, describe, in_chosen, until_usable
from mmossar.formats.layouts import LayoutLike, as_layout
from mmossar.formats.reader import Columns, Hints
from mmossar.formats.store import ClipStore
from mmossar.poses.clip import Clip, check_layout
from mmossar.poses.summary import describe_poses, summary_text
from mmossar.poses.vertical import with_vertical
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError


def prepare(
    source: str | Path | Sequence[str | Path],
    out: str | Path,
    layout: LayoutLike | None = None,
    origin: str | None = None,
    *,
    fps: float | None = None,
    columns: Columns | None = None,
) -> ClipStore:
    """Read files, folders or zip archives into a store. Give ``layout`` unless the files say it.

    A run that was stopped goes on from the first file that it had not finished or that changed.
    """
    sources = [source] if isinstance(source, str | Path) else source
    expected, where = as_layout(layout) if layout else None, describe(sources)
    index = FileIndex(sources, Hints(expected, columns, fps))
    # The first usable clip chooses the layout, wherever the work goes on from.
    one_by_one = (clip for at in range(len(index)) for _, clip in index.read(at, at + 1))
    early = until_usable(one_by_one)
    chosen = choose_layout(early, expected, where)
    in_chosen(early[-1], chosen, expected, where)  # A wrong layout must leave no folder.
    if len(index) == 1:
        converted = (
            in_chosen(clip, chosen, expected, where) for clip in itertools.chain(early, one_by_one)
        )
        return write_store(out, converted, chosen, origin)
    del one_by_one  # It may hold a whole pickle.

    def read(journal: Journal) -> Iterator[tuple[int, Clip]]:
        earlier = {row.name: row for row in journal.rows}
        named = functools.cache(Layout.of)
        for item, found in index.read(journal.done):
            found.layout = named(found.layout) if isinstance(found.layout, str) else found.layout
            clip = in_chosen(found, chosen, expected, where)
            if clip.name in earlier and index.items[item] in index.readers:
                _check_copy(str(index.items[item]), clip, earlier[clip.name])
            else:
                yield item, clip

    return write_pieces(out, index.keys(), read, chosen, origin)


def _check_copy(file: str, clip: Clip, kept: Row) -> None:
    """The readers pass over a clip that they meet twice, but cannot know those of another run."""
    row, _ = encode(clip)
    if (row.content, row.label, [*row.subsets]) != (kept.content, kept.label, kept.subsets):
        raise InputError(
            f'{file} and an earlier file hold different clips named {clip.name}. '
            'Remove or rename one.'
        )


def open_store(name_or_path: str | Path, layout: Layout | str) -> ClipStore:
    """Open a store, or the cached store of raw files. A bare name lies under ``$MMOSSAR_DATA``."""
    path, layout = locate(name_or_path), Layout.of(layout)
    if is_store(path):
        store = ClipStore(path)
    elif (path / JOURNAL).exists():
        raise InputError(
            f'The store at {path} is not finished. Wait for the command that writes it, or run '
            'that again: it goes on where it stopped.'
        )
    elif path.exists() and (files := readable(path)):
        store = _cached(path, layout, _fingerprint(path, files, layout))
    else:
        raise InputError(
            f'There is no data at {path}. Put the files of the data set in that folder, unpacked '
            f'or as zip archives (docs/data.md says where to get them), or set MMOSSAR_DATA to '
            f'the folder that holds {path.name}. `mmossar demo` needs no data.'
        )
    check_layout(str(path), (len(store.layout.joints), store.coords), store.layout, layout)
    return store


def _fingerprint(root: Path, files: list[File], layout: Layout) -> str:
    # Relative names, so that the data can move together with its cache.
    facts = sorted((file.path.removeprefix(str(root)), file.size, file.changed) for file in files)
    return hashlib.sha256(json.dumps([__version__, layout.joints, facts]).encode()).hexdigest()


def _cached(raw: Path, layout: Layout, origin: str) -> ClipStore:
    cache = raw.with_name(f'{raw.name}.store')
    if store := _current(cache, origin):
        return store
    if not os.access(cache.parent, os.W_OK):
        raise InputError(
            f'{raw} holds raw files, but their store cannot be written in {cache.parent}. Run '
            f'`mmossar prepare {raw} --out FOLDER/{raw.name}` and set MMOSSAR_DATA to FOLDER.'
        )
    with locked(cache.with_name(f'.{cache.name}.lock'), cache):
        if store := _current(cache, origin):  # Another rank held the lock and did the work.
            return store
        print(f'Preparing {raw}, once.', file=sys.stderr)
        store = prepare(raw, cache, layout, origin)
        print(summary(store), file=sys.stderr)
        return store


def _current(cache: Path, origin: str) -> ClipStore | None:
    try:
        store = ClipStore(cache)
    except InputError:
        return None
    return store if store.origin == origin else None


def summary(store: ClipStore) -> str:
    """What a store holds, in a few lines."""

    def kinds(values: list) -> int:
        return len(set(values) - {None})

    layout = with_vertical(replace(store.layout, dims=store.coords), store)
    facts = dict(
        describe_poses(layout, store.lengths, store.people, store.fps),
        classes=kinds(store.labels),
        subjects=kinds(store.subjects),
        views=kinds(store.views),
        subsets=', '.join(f'{name} {len(rows):,}' for name, rows in store.subsets.items()),
        copies=_describe_copies(store),
    )
    text = summary_text(f'{store.path}: {len(store):,} clips', facts, store.notes)
    return f'{text}\n{describe_skipped(store.skipped)}'.rstrip()


def _describe_copies(store: ClipStore) -> str:
    copies = len(store) - len(set(store.originals))
    notes = [f'{copies:,} clips repeat the poses of another'] if copies else []
    for name, rows in store.subsets.items():
        train = name.removesuffix('val') + 'train'
        if name.endswith('val') and train in store.subsets:
            seen = np.isin(store.originals[rows], store.originals[store.subsets[train]]).sum()
            notes += [f'{seen:,} of {name} are in {train} too'] if seen else []
    return '; '.join(notes)
