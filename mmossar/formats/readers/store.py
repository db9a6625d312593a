"""A clip store as an input."""

from collections.abc import Iterator
from pathlib import Path

from mmossar.formats.reader import Reader, progress
from mmossar.formats.sources import File
from mmossar.formats.store import INDEX, MAX_BYTES, ClipStore
from mmossar.poses.clip import Clip
from mmossar.utils.registry import READERS


@READERS.register_module()
class Store(Reader):
    """A clip store. One that lies deeper in a folder is a cache, and is passed over."""

    pattern = r'store\.json'
    example = INDEX
    max_bytes = MAX_BYTES
    many = True

    def takes(self, file: File) -> bool:
        own = len(file.folders) < 2 and not file.member
        return own and super().takes(file) and 'mmossar_store' in file.head()

    def read(self, file: File) -> Iterator[Clip]:
        store = ClipStore(Path(file.path).parent)
        subsets = {name: set(rows.tolist()) for name, rows in store.subsets.items()}
        for row, name in enumerate(progress(store.names)):
            yield Clip(
                name,
                store[row].copy(),
                label=store.labels[row],
                subject=store.subjects[row],
                view=store.views[row],
                subsets=tuple(subset for subset, rows in subsets.items() if row in rows),
                layout=store.layout,
                fps=store.fps[row],
            )
