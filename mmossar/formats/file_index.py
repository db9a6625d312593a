"""A user's sources as a numbered list of files, which can be read from any one of them on."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmossar.formats.annotations.folders import by_folders, check_classes
from mmossar.formats.annotations.lists import Entry, read_lists
from mmossar.formats.annotations.search import check_no_list
from mmossar.formats.discovery import Found, find_files
from mmossar.formats.reader import Hints, PoseReader, explained
from mmossar.formats.reading import read_files, sources_of
from mmossar.formats.sources import File, walk
from mmossar.poses.clip import Clip
from mmossar.poses.clips import to_clips
from mmossar.utils.errors import InputError


class FileIndex:
    """The files of annotation tables, then the other sources' files, then those that are no poses.

    Attributes:
        folders: The label and the group that its folders give each file outside the tables.
    """

    def __init__(self, sources: Sequence[str | Path], hints: Hints) -> None:
        self.hints = hints
        self.relative = not all(Path(source).is_absolute() for source in sources)
        entries, unlisted = read_lists(sources, hints)
        taken, strays = find_files(unlisted, hints) if unlisted else Found([], [])
        self.readers = {file: reader for reader, files in taken for file in files}
        self.folders = by_folders(list(self.readers))
        self.items: list[Entry | File] = [*entries, *self.readers, *strays]
        if taken and isinstance(taken[0][0], PoseReader):
            check_no_list(unlisted, self.readers, hints)
            check_classes(str(unlisted[0]), {label for label, _ in self.folders.values()})

    def __len__(self) -> int:
        return len(self.items)

    def keys(self) -> list[str]:
        """For each item, a hash that changes with its files, their labels and the hints."""
        context = ascii((Path.cwd() if self.relative else None, self.hints))
        facts = (
            (item, sorted(walk(item.path)) if isinstance(item, Entry) else self.folders.get(item))
            for item in self.items
        )
        return [hashlib.sha256(f'{context}{fact!a}'.encode()).hexdigest() for fact in facts]

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, Clip]]:
        """Yield the clips of a range of items in their files' layouts, with the items' numbers."""
        files: dict[File, int] = {}
        strays = []
        for number, item in enumerate(self.items[start:stop], start):
            if isinstance(item, Entry):
                yield from ((number, clip) for clip in self._annotated(item))
            elif item in self.readers:
                files[item] = number
            else:
                strays.append((number, item))
        runs = itertools.groupby(files, self.readers.__getitem__)
        for file, clip in read_files([(reader, list(run)) for reader, run in runs], self.hints.fps):
            label, group = self.folders[file]
            if clip.label is None:
                clip.label = label
            if clip.subject is None and clip.label == label:
                clip.subject = group
            yield files[file], clip
        for number, file in strays:
            yield number, Clip(file.title, np.zeros((0, 0, 1, 2)), skip='not read as poses')

    def _annotated(self, entry: Entry) -> Iterator[Clip]:
        hints = replace(self.hints, columns=dict(entry.columns), several=len(self) > 1)
        taken = find_files([entry.path], hints).taken
        if any(map(str, entry.intervals)):
            clips = list(self._cut(entry, taken))
            rows = zip(clips, entry.intervals, map(str, entry.intervals))
        else:
            clips = [clip for _, clip in read_files(taken, self.hints.fps)]
            numbers = [f'[{at}]' * (len(clips) > 1) for at in range(len(clips))]
            rows = zip(clips, itertools.repeat(entry.intervals[0]), numbers)
        for clip, interval, suffix in rows:
            clip.name = entry.name + suffix
            clip.notes += entry.notes
            yield clip.named(interval.label, interval.group)

    def _cut(self, entry: Entry, taken: list) -> Iterator[Clip]:
        count = 0
        for reader, file in ((reader, file) for reader, files in taken for file in files):
            with explained(reader, file):
                for source in sources_of(reader, file):
                    if (count := count + 1) > 1:
                        raise InputError(
                            f'{entry.path} holds several recordings, so its intervals have no one '
                            'meaning. Give each recording a file of its own.'
                        )
                    yield from to_clips(source, intervals=entry.intervals, fps=self.hints.fps)
