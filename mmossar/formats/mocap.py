"""What the readers of motion capture share: units, subjects and the vertical."""

import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmossar.formats.sources import File
from mmossar.poses.clip import check_size, zero_missing
from mmossar.poses.recording import PIECE, Recording
from mmossar.poses.vertical import AGREEMENT, AXES, body_direction, vertical
from mmossar.skeleton import Layout
from mmossar.skeleton.mocap_names import joints_of_markers
from mmossar.skeleton.names import FROM_FILE, layout_of_names
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

MAX_LINE = 2**18  # characters
PER_METRE = dict(mm=1000, cm=100, dm=10, m=1)
UNLABELLED = re.compile(r'(\*\d+|unlabell?ed.*|new \d+)?', re.IGNORECASE)
FLOOR = 0.1  # of a body's size; lowest joints that are no further from zero are on the floor

Piece = tuple[np.ndarray, dict[str, Any]]


def lines_of(file: File) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number. A path in a header may be in any encoding."""
    with file.open() as stream:
        encoding = json.detect_encoding(stream.peek(4))  # type: ignore[attr-defined]
        with io.TextIOWrapper(stream, encoding, 'replace') as text:
            lines = enumerate(iter(lambda: text.readline(MAX_LINE), ''), 1)
            yield from ((number, line) for number, line in lines if line.strip())


def in_pieces(frames: Iterable[Any]) -> Iterator[list]:
    """Lists of up to ``PIECE`` frames. With no frames there is one, which is empty."""
    frames = iter(frames)
    yield list(itertools.islice(frames, PIECE))
    while piece := list(itertools.islice(frames, PIECE)):
        yield piece


def from_markers(
    name: str,
    markers: Sequence[str],
    pieces: Iterable[Piece],
    unit: str,
    fps: float,
    announced: float,
) -> Iterator[Recording]:
    """Make a recording in metres, with a track for each subject of ``SUBJECT:MARKER``.

    Args:
        pieces: Points [T, markers, 3], each with its ``frames`` and ``times`` where they are known.
    """
    subjects: dict[str, dict[str, int]] = {}
    for at, label in enumerate(markers):
        subject, _, marker = map(str.strip, label.rpartition(':'))
        if not UNLABELLED.fullmatch(marker):
            subjects.setdefault(subject, {}).setdefault(marker, at)
    if not subjects:
        raise InputError('it has no labelled markers. Label them, and export it again.')
    names = [*max(subjects.values(), key=len)]
    people = {s: own for s, own in subjects.items() if 2 * len(own.keys() & names) > len(names)}
    check_size(name, len(people), 1, len(names), 3)
    layout, order = layout_of_names(joints_of_markers(names), 3)
    indices = np.array([[own.get(names[at], -1) for at in order] for own in people.values()])
    used, scale = {*indices.flat}, PER_METRE.get(unit.lower(), 1)
    unused = [label for at, label in enumerate(markers) if label and at not in used]
    notes = [f'Markers in {unit} were scaled to metres.'] * (scale != 1)
    notes += [f'Unused markers: {listed(unused, 8)}.'] * bool(unused)

    def posed(points: np.ndarray) -> np.ndarray:
        return np.where(indices[..., None] < 0, np.nan, points[:, indices] / scale).swapaxes(0, 1)

    poses = ((posed(points), facts) for points, facts in pieces)
    return recordings(
        name,
        layout,
        poses,
        fps,
        announced,
        track_ids=[*people] if any(people) else None,
        notes=(*notes,),
    )


def recordings(
    name: str, layout: Layout, pieces: Iterable[Piece], fps: float, announced: float, **shared: Any
) -> Iterator[Recording]:
    """Number the frames of poses [M, T, V, 3], and give all the axes that the first piece shows."""
    done = 0
    for (poses, facts), after in itertools.pairwise(itertools.chain(pieces, [None])):  # type: ignore[misc]
        layout = layout if done else _with_axes(layout, zero_missing(poses[0]))
        facts = dict(frames=done + np.arange(poses.shape[1])) | facts | shared
        done += poses.shape[1]
        # People trim rows and leave the header, and some writers count one too many.
        if after is None and done + 1 < announced:
            facts['warnings'] = (f'{name} announces {announced:,.0f} frames, but has {done:,}.',)
        yield Recording(name, poses, layout=layout, fps=fps if 0 < fps < np.inf else None, **facts)


def _with_axes(layout: Layout, poses: np.ndarray) -> Layout:
    """Set the axes if the body [T, V, 3] stands along y or z. No header says which is up.

    A body that lies along one of them is told by the floor, which is at zero on the other.
    """
    direction = body_direction(poses, layout)
    axis = int(np.abs(direction).argmax())
    if axis == 0 or abs(direction[axis]) < AGREEMENT:
        return layout
    seen = np.where(poses.any(-1, keepdims=True), poses, np.nan)[poses.any((1, 2))]
    lowest, highest = np.nanmin(seen, 1), np.nanmax(seen, 1)
    on_floor = np.abs(np.median(lowest, 0)) < FLOOR * np.median((highest - lowest)[:, axis])
    up = '-' * bool(direction[axis] < 0) + 'xyz'[axis]
    if (on_floor[3 - axis] and not on_floor[axis]) or (layout.axes and vertical(layout) == up):
        return layout
    return replace(layout, axes=AXES[3][up], on_image=False, name=FROM_FILE)
