"""A user's sources as a numbered list of files, which can be read from any one of them on."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats.annotations.folders import by_folders, check_classes
from mmossar.formats.annotations.lists import Entry, read_lists
from mmossar.formats.annotations.search import check_no_list
from mmossar.formats.discovery import Found, find_files
from mmossar.formats.reader import Hints, PoseReader, explained
from mmossar.formats.reading import read_files, sources_of
from mmossar.formats.sources import File, walk
from mmossar.formats.video.estimation import PoseEstimation, is_video
from mmossar.poses.clip import Clip
from mmossar.poses.clips import Source, to_clips, to_recording
from mmossar.poses.intervals import Interval, in_frames, runs
from mmossar.poses.recording import Recording
from mmossar.utils.errors import InputError

SLACK = 0.01  # of its frames, by which a recording's length may differ from its labels'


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
        if any(
            is_video(str(item.path if isinstance(item, Entry) else item)) for item in self.items
        ):
            context += PoseEstimation.current().identity()
        facts = (
            (item, sorted(walk(item.path)) if isinstance(item, Entry) else self.folders.get(item))
            for item in self.items
        )
        return [hashlib.sha256(f'{context}{fact!a}'.encode()).hexdigest() for fact in facts]

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, Any]]:
        """Yield the clips of a range of items in their files' layouts, with the items' numbers.

        If the hints say ``whole``, a recording that has intervals stands in place of its clips.
        """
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
            if clip.label is None and isinstance(clip, Clip):
                clip.label = label
            if clip.subject is None and clip.label == label:
                clip.subject = group
            yield files[file], clip
        for number, file in strays:
            yield number, Clip(file.title, np.zeros((0, 0, 1, 2)), skip='not read as poses')

    def _annotated(self, entry: Entry) -> Iterator[Clip | Recording]:
        bounded = any(map(str, entry.intervals))
        hints = replace(
            self.hints, columns=dict(entry.columns), several=len(self) > 1, whole=bounded
        )
        taken = find_files([entry.path], hints).taken
        if bounded and self.hints.whole:
            yield from list(self._each(entry, taken, self._whole))
            return
        if bounded:
            clips = list(self._each(entry, taken, self._cut))
            rows = zip(clips, entry.intervals, map(str, entry.intervals))
        else:
            clips = [clip for _, clip in read_files(taken, self.hints.fps)]
            numbers = [f'[{at}]' * (len(clips) > 1) for at in range(len(clips))]
            rows = zip(clips, itertools.repeat(entry.intervals[0]), numbers)
        for clip, interval, suffix in rows:
            clip.name = entry.name + suffix
            clip.notes += entry.notes
            yield clip.named(interval.label, interval.group)

    def _each(self, entry: Entry, taken: list, use: Callable[[Entry, Source], list]) -> Iterator:
        """What ``use`` makes of an entry's one recording."""
        count = 0
        for reader, file in ((reader, file) for reader, files in taken for file in files):
            with explained(reader, file):
                for source in sources_of(reader, file):
                    if (count := count + 1) > 1:
                        raise InputError(
                            f'{entry.path} holds several recordings, so its intervals have no one '
                            'meaning. Give each recording a file of its own.'
                        )
                    yield from use(entry, source)

    def _cut(self, entry: Entry, source: Source) -> list[Clip]:
        if entry.frames is None:
            return to_clips(source, intervals=entry.intervals, fps=self.hints.fps)
        recording = to_recording(source, self.hints.fps)
        return to_clips(recording, intervals=_renumbered(entry, recording))

    def _whole(self, entry: Entry, source: Source) -> list[Recording]:
        recording = to_recording(source, self.hints.fps)
        intervals = in_frames(recording, _renumbered(entry, recording))
        groups = sorted({at.group for at in intervals} - {None}, key=str) or [recording.subject]
        group = '+'.join(map(str, groups)) if groups[1:] else groups[0]
        facts: dict = dict(label=None, subject=group, notes=recording.notes + entry.notes)
        return [replace(recording, name=entry.name, intervals=intervals, **facts)]


def _renumbered(entry: Entry, recording: Recording) -> Sequence[Interval]:
    """The lines of a file of labels are the recording's own frames, or all that it numbers."""
    frames = recording.frames
    if entry.frames is None or not len(frames):
        return entry.intervals
    lengths = [int((at.stop or 0) - at.start) for at in entry.intervals]
    if entry.frames > sum(lengths) == len(frames):  # Its blank lines are strays.
        labels = np.repeat(np.array([at.label for at in entry.intervals], object), lengths)
        return runs(labels, np.append(frames, frames[-1] + 1).tolist())
    if entry.frames == len(frames):
        edges = np.append(frames, frames[-1] + 1).tolist()
        return [at._replace(start=edges[at[0]], stop=edges[at[1]]) for at in entry.intervals]
    counts = f'has {frames[-1] + 1:,} frames, but its file of labels has {entry.frames:,}'
    if abs(entry.frames - frames[-1] - 1) > max(2, SLACK * entry.frames):
        raise InputError(f'it {counts}. Give one label for each frame, or intervals in seconds.')
    if entry.frames != frames[-1] + 1:
        recording.warnings += (f'{entry.name} {counts} lines. Each, even a blank, is a frame.',)
    return [at for at in entry.intervals if at.start <= frames[-1]]
