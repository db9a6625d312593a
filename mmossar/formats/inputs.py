"""A user's files as clips in one layout: to learn from, to predict, or frame by frame."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmossar.formats.discovery import find_files
from mmossar.formats.file_index import Pieces
from mmossar.formats.readers.npy import NumPy
from mmossar.formats.readers.openpose import OpenPose
from mmossar.formats.reading import read_files
from mmossar.formats.sources import walk
from mmossar.poses.clip import NO_FRAMES, Clip, check_layout
from mmossar.poses.people import main_first
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.skeleton.names import FROM_FILE, plain_name
from mmossar.utils.errors import InputError
from mmossar.utils.registry import LAYOUTS
from mmossar.utils.text import listed

STREAM_FROM = 2**20  # bytes of an .npy file

Paths = str | Path | Iterable[str | Path]


def read_inputs(
    paths: Paths, layout: Layout | str, stated: Layout | str | None = None
) -> Iterator[Clip]:
    """Yield the clips of files, folders and zip archives in the order given, in ``layout``.

    Args:
        stated: The layout of files that do not say theirs, if it is not ``layout``.
    """
    layout = Layout.of(layout)
    own = Layout.of(stated or layout)
    for frames, run in itertools.groupby(_as_list(paths), key=_is_frame):
        for sources in [list(run)] if frames else [[path] for path in run]:
            for file, clip in read_files(find_files(sources, own).taken):
                if clip.skip == NO_FRAMES:
                    raise InputError(f'{file} has no frames. Record it again, or leave it out.')
                if not file.parts:
                    clip.name = clip.name.replace(file.title, str(file))
                yield main_first(in_layout(clip if clip.layout else in_layout(clip, own), layout))


def read_frames(
    path: str | Path, layout: Layout | str, stated: Layout | str | None = None
) -> Iterator[np.ndarray]:
    """Yield each frame [M, V, C] of a recording in ``layout``; a frame of nobody is all zero."""
    layout = Layout.of(layout)
    own = Layout.of(stated or layout)
    file, *others = (file for _, found in find_files([path], own).taken for file in found)
    if others:
        raise InputError(f'{path} holds {len(others) + 1:,} recordings. Give one of them.')
    if str(file).lower().endswith('.npy') and not file.member and file.size > STREAM_FROM:
        for poses, named in NumPy(own).pieces(file):
            poses = poses if named else _moved(poses, None, own, str(file))
            yield from _moved(poses, named or own, layout, str(file)).swapaxes(0, 1)
        return
    for clip in read_inputs(path, layout, stated):
        people, _, *pose = clip.poses.shape
        seen = iter(clip.poses.swapaxes(0, 1))
        for present in clip.present:
            yield next(seen) if present else np.zeros((max(people, 1), *pose), np.float32)


def read_labelled(data: Paths, layout: Layout | str | None = None) -> tuple[list[Clip], Layout]:
    """Read a folder of class folders, a CSV list of files, or a data set that has its labels.

    Returns:
        The clips, each with its ``label`` and its group as ``subject``, and their layout, whose
        ``dims`` is set. Clips that cannot be learnt from are among them, with ``skip`` set.
    """
    sources = _as_list(data)
    pieces = Pieces(sources, Layout.of(layout) if layout else None)
    folders_of: dict = {file: label for file, (label, _) in pieces.places.items()}
    pairs = [(clip, folders_of.get(pieces.items[piece])) for piece, clip in pieces.read()]
    renamed = {(clip.label, folder) for clip, folder in pairs if not clip.skip}
    labels, folders = ({pair[at] for pair in renamed} for at in (0, 1))
    if None not in folders and len(renamed) == len(labels) == len(folders) > 1:
        for clip, folder in pairs:  # The user sorted a data set's files into classes.
            clip.label = folder
    converted, chosen = in_one_layout((clip for clip, _ in pairs), layout, describe(sources))
    clips = [main_first(clip) for clip in converted]
    if all(clip.label is None for clip in clips):
        raise InputError(
            f'{describe(sources)} has no labels. Put the clips in a folder for each class, or '
            'list them in a CSV file with the columns file, label and group.'
        )
    for clip in clips:
        clip.skip = clip.skip or ('it has no label' if clip.label is None else None)
    for field in ('label', 'subject'):
        if {type(getattr(clip, field)) for clip in clips} >= {int, str}:
            for clip in clips:
                value = getattr(clip, field)
                setattr(clip, field, None if value is None else str(value))
    coords = {clip.poses.shape[-1] for clip in clips if not clip.skip}
    return clips, replace(chosen, dims=coords.pop()) if len(coords) == 1 else chosen


def in_one_layout(
    clips: Iterable[Clip], layout: Layout | str | None, where: str
) -> tuple[Iterator[Clip], Layout]:
    """Bring clips into ``layout``, or else into that of the first usable one, checked at once."""
    clips, early = iter(clips), []
    for clip in clips:
        early.append(clip)
        if not clip.skip:
            break
    if not early:
        raise InputError(f'{where} holds no clip. Check that it is the file you meant.')
    first = early[-1] if not early[-1].skip else early[0]
    if first.skip and not (layout or first.layout):
        raise InputError(f'{where} has no usable clip: {first.name} is skipped ({first.skip}).')
    chosen = Layout.of(layout or first.layout or _ask_for_layout(first, where))
    early = [in_layout(clip, chosen, f'{where}: clip') for clip in early]

    def rest() -> Iterator[Clip]:
        for clip in clips:
            if not (layout or clip.layout or clip.skip):
                _ask_for_layout(clip, where)
            yield in_layout(clip, chosen, f'{where}: clip')

    return itertools.chain(early, rest()), chosen


def _ask_for_layout(clip: Clip, where: str) -> Layout:
    joints, coords = clip.poses.shape[2:]
    fitting = [name for name in LAYOUTS.names() if len(Layout.of(name).joints) == joints]
    hint = f'{", ".join(fitting)} would fit' if fitting else '`mmossar list layouts` shows them'
    raise InputError(
        f'{where} does not say which joint is which ({joints} joints with {coords} coordinates '
        f'in {clip.name}). Name the layout with --layout; {hint}.'
    )


def in_layout(clip: Clip, layout: Layout, what: str = 'Clip') -> Clip:
    """Convert a clip by the names of its joints or, if it has none, check that it fits."""
    what, poses = f'{what} {clip.name}', clip.poses
    stated = Layout.of(clip.layout) if clip.layout else None
    if not poses.size:  # A clip of nobody fits every layout.
        poses = np.zeros((0, 0, len(layout.joints), layout.dims or poses.shape[-1]), np.float32)
    else:
        poses = _moved(poses, stated, layout, what)
    clip = copy.copy(clip) if poses is clip.poses else clip.with_poses(poses)
    clip.layout = layout
    return clip


def _moved(poses: np.ndarray, stated: Layout | None, layout: Layout, what: str) -> np.ndarray:
    if stated is None or _is_foreign(stated, layout):
        check_layout(what, poses.shape, None, layout)
    elif stated.joints != layout.joints or layout.dims not in (None, poses.shape[-1]):
        return convert(poses, stated, layout, what)
    return poses


def _is_foreign(stated: Layout, layout: Layout) -> bool:
    """Whether a file's names for its joints are all unknown, so that only their order is left."""
    return stated.name == FROM_FILE and not {*stated.joints} & {*map(plain_name, layout.joints)}


def describe(sources: Sequence[str | Path]) -> str:
    return listed(sources, 3)


def _as_list(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _is_frame(path: str | Path) -> bool:
    return Path(path).is_file() and OpenPose().takes(next(walk(path)))
