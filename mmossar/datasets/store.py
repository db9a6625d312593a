"""Writing a clip store. Renaming its index is the one step that switches to it."""

import hashlib
import itertools
import json
import os
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from mmossar import __version__
from mmossar.datasets.journal import Journal, Row, encode
from mmossar.formats.store import INDEX, VERSION, ClipStore, Index, Modality, poses_name
from mmossar.poses.clip import Clip, check_layout
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write, naming_a_full_disk
from mmossar.utils.text import listed

LOCK, POSES, JOURNAL = '.store.lock', '.poses.partial', '.journal.partial'
OWN_FILES = ('poses-' + '[0-9a-f]' * 16 + '.f32', POSES, JOURNAL, f'.{INDEX}.*.partial')
COLUMNS = ('names', 'labels', 'subjects', 'views', 'people', 'lengths', 'originals')
HASHED_LAYOUT = ('joints', 'parents', 'pairs', 'dims', 'tree', 'name')


class MemoryStore(ClipStore):
    """Poses [M, T, V, C] as a store that is never written, so a killed process leaves no copy."""

    __reduce__ = object.__reduce__

    def __init__(
        self, poses: Iterable[np.ndarray], layout: Layout, labels: Any = (), rates: Any = ()
    ) -> None:
        each = enumerate(itertools.zip_longest(poses, labels, rates))
        clips = (Clip(str(index), own, label, fps=rate) for index, (own, label, rate) in each)
        rows, self._clips = zip(*map(encode, clips))
        self.path = Path('memory')
        self._load_index(_index(rows, layout, 'skeletons', None))
        if self.skipped:
            raise InputError(f'A clip has no poses. {describe_skipped(self.skipped)}')

    def __getitem__(self, index: int) -> np.ndarray:
        return self._clips[index]


def is_store(path: Path) -> bool:
    """Whether a store, whole or damaged, lies at ``path``."""
    if not (path / INDEX).is_file():
        return False
    with (path / INDEX).open('rb') as file:
        return b'mmossar_store' in file.read(64) or any(path.glob(OWN_FILES[0]))


def write_store(
    path: str | Path,
    clips: Iterable[Clip],
    layout: Layout | str,
    origin: str | None = None,
    modality: Modality = 'skeletons',
) -> ClipStore:
    """Stream clips to a store. A store already there stays whole until the new one is."""
    whole = [uuid.uuid4().hex]
    return write_pieces(path, whole, lambda _: ((0, c) for c in clips), layout, origin, modality)


def write_pieces(
    path: str | Path,
    keys: Sequence[str],
    read: Callable[[Journal], Iterable[tuple[int, Clip]]],
    layout: Layout | str,
    origin: str | None = None,
    modality: Modality = 'skeletons',
) -> ClipStore:
    """Write a store, keeping the pieces that a stopped run finished, up to the first changed key.

    Args:
        keys: For each piece of the work, a text that changes whenever its clips would: a file's
            path, size and time, say, with the settings.
        read: Yields the clips of the pieces from ``journal.done`` on, in order, each after the
            number of its piece.
    """
    path, layout = Path(path), Layout.of(layout)
    if path.exists() and (path.is_file() or _has_other_files(path)) and not is_store(path):
        raise InputError(f'{path} exists and is not a clip store. Choose a new or empty folder.')
    path.mkdir(parents=True, exist_ok=True)
    # Work is kept from the start only, so the first key carries what all depend on.
    keys = [repr((__version__, VERSION, layout, keys[:1])), *keys[1:]]
    with naming_a_full_disk(path), locked(path / LOCK, path), _open_journal(path, keys) as journal:
        if journal.done:
            print(f'{path}: going on after {len(journal.rows):,} clips.', file=sys.stderr)
        first = next((row for row in journal.rows if not row.skip), None)
        for piece, clip in read(journal):
            journal.reach(piece)
            journal.add(clip)
            if not clip.skip:
                first = first or journal.rows[-1]
                _check(journal.rows[-1], first, layout)
        index = _index(journal.rows, layout, modality, origin)
        journal.finish()
        poses = path / poses_name(index.digest)
        with atomic_write(path / INDEX) as file:
            file.write(json.dumps(msgspec.structs.asdict(index)).encode())
            file.flush()  # A full disk must show while the poses can still be resumed.
            os.fsync(file.fileno())
            # Windows keeps a file that is mapped elsewhere. One of this name has these poses.
            with suppress(*[PermissionError] * poses.exists()):
                (path / POSES).replace(poses)
        for stale in {file for pattern in OWN_FILES for file in path.glob(pattern)} - {poses}:
            with suppress(PermissionError):  # Then the next write deletes it.
                stale.unlink()
        return ClipStore(path)


@contextmanager
def locked(lock: Path, store: Path) -> Iterator[None]:
    """Be the one process that writes ``store``. The lock ends with the process."""
    guard = FileLock(lock)
    try:
        held = guard.acquire(timeout=0)
    except Timeout:
        print(f'Waiting for another process, which is writing {store}.', file=sys.stderr)
        held = guard.acquire()
    with held:
        yield


@contextmanager
def _open_journal(path: Path, keys: Sequence[str]) -> Iterator[Journal]:
    """Open the journal. After a failure it stays, unless no piece is finished."""
    journal = None
    try:
        with (path / POSES).open('a+b') as poses, (path / JOURNAL).open('a+b') as lines:
            journal = Journal(poses, lines, keys)
            yield journal
    finally:
        if journal and (not journal.done or len(keys) == 1):
            for name in (POSES, JOURNAL):
                (path / name).unlink(missing_ok=True)


def _has_other_files(path: Path) -> bool:
    return not all(any(map(file.match, (*OWN_FILES, LOCK))) for file in path.iterdir())


def _check(row: Row, first: Row, layout: Layout) -> None:
    check_layout(f'Clip {row.name}', tuple(row.shape), None, layout)
    if row.shape[-1] != first.shape[-1]:
        raise InputError(
            f'Clip {row.name} has {row.shape[-1]} coordinates, but {first.name} has '
            f'{first.shape[-1]}. Keep 2-D and 3-D clips in separate stores.'
        )


def _index(rows: Sequence[Row], layout: Layout, modality: Modality, origin: str | None) -> Index:
    digest = hashlib.sha256()
    table: list[tuple] = []
    firsts: dict[str, int] = {}
    subsets, skipped = defaultdict(list), defaultdict(list)
    for row in rows:
        if row.skip:
            skipped[row.skip].append(row.name)
            continue
        digest.update(bytes.fromhex(row.content))
        original = firsts.setdefault(row.content, len(table))
        for subset in row.subsets:
            subsets[subset].append(len(table))
        people, frames, _, coords = row.shape
        table.append((row.name, row.label, row.subject, row.view, people, frames, original))
    if not table:
        raise InputError(f'There is no usable clip. {describe_skipped(skipped)}'.strip())
    # Checkpoints and results record the digest, so what it covers must never change.
    fields = layout.as_dict()
    hashed: dict[str, Any] = dict(
        zip(COLUMNS, map(list, zip(*table))),
        layout={key: fields[key] for key in HASHED_LAYOUT},
        coords=coords,
        subsets=dict(sorted(subsets.items())),
    )
    digest.update(json.dumps(hashed).encode())
    hashed['layout'] = fields
    return Index(
        VERSION,
        **hashed,
        digest=digest.hexdigest(),
        origin=origin,
        skipped=dict(skipped),
        modality=modality,
        fps=[row.fps for row in rows if not row.skip],
        notes=list(dict.fromkeys(note for row in rows for note in row.notes)),
    )


def describe_skipped(skipped: dict[str, list[str]]) -> str:
    """One line for each reason, with the count and the first names."""
    return '\n'.join(
        f'Skipped {len(names):,} ({reason}): {listed(names, 5)}'
        for reason, names in skipped.items()
    )
