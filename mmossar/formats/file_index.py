"""A user's sources as a list of pieces, which can be read from any one of them on."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mmossar.formats.annotations import Entry, by_folders, check_classes, find_list, read_list
from mmossar.formats.discovery import Found, find_files
from mmossar.formats.reader import PoseReader, explained
from mmossar.formats.reading import read_files
from mmossar.formats.sources import File, walk
from mmossar.poses.clip import Clip
from mmossar.skeleton import Layout


class Pieces:
    """The rows of the CSV lists, then the other sources' files, then what only looks like poses.

    Attributes:
        places: The label and the group that its folders give each of those files.
    """

    def __init__(self, sources: Sequence[str | Path], layout: Layout | None) -> None:
        self.layout = layout
        self.relative = not all(Path(source).is_absolute() for source in sources)
        self.items: list[Entry | File] = []
        unlisted = []
        for source in sources:
            if listing := find_list(Path(source)):
                with explained(None, listing):
                    self.items += read_list(listing)
            else:
                unlisted.append(source)
        taken, strays = find_files(unlisted, layout) if unlisted else Found([], [])
        self.readers = {file: reader for reader, files in taken for file in files}
        self.places = by_folders(list(self.readers))
        self.items += [*self.readers, *strays]
        if taken and isinstance(taken[0][0], PoseReader):
            check_classes(str(unlisted[0]), {label for label, _ in self.places.values()})

    def __len__(self) -> int:
        return len(self.items)

    def keys(self) -> list[str]:
        """For each piece, a hash that changes with its files, their label and the layout."""
        context = ascii((Path.cwd() if self.relative else None, self.layout))
        facts = (
            (item, sorted(walk(item.path)) if isinstance(item, Entry) else self.places.get(item))
            for item in self.items
        )
        return [hashlib.sha256(f'{context}{fact!a}'.encode()).hexdigest() for fact in facts]

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, Clip]]:
        """Yield the clips of a range of pieces as their files have them, with their numbers."""
        files: dict[File, int] = {}
        strays = []
        for number, item in enumerate(self.items[start:stop], start):
            if isinstance(item, Entry):
                yield from ((number, clip) for clip in self._listed(item))
            elif item in self.readers:
                files[item] = number
            else:
                strays.append((number, item))
        groups = itertools.groupby(files, self.readers.__getitem__)
        for file, clip in read_files([(reader, list(group)) for reader, group in groups]):
            label, group = self.places[file]
            if clip.label is None:
                clip.label = label
            if clip.subject is None and clip.label == label:
                clip.subject = group
            yield files[file], clip
        for number, file in strays:
            yield number, Clip(file.title, np.zeros((0, 0, 1, 2)), skip='not read as poses')

    def _listed(self, entry: Entry) -> Iterator[Clip]:
        clips = [clip for _, clip in read_files(find_files([entry.path], self.layout).taken)]
        for at, clip in enumerate(clips):
            clip.name = f'{entry.name}[{at}]' if len(clips) > 1 else entry.name
            clip.label = entry.label
            yield clip.named(None, entry.group)
