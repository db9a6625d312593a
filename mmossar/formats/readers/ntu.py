"""NTU RGB+D 60 and 120 (Shahroudy et al., CVPR 2016; Liu et al., TPAMI 2019), as distributed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.formats.reader import Reader
from mmossar.formats.readers.ntu_bodies import Track, choose_actors
from mmossar.formats.readers.ntu_missing import MISSING
from mmossar.formats.sources import File
from mmossar.formats.words import Words
from mmossar.poses.clip import Clip, sides, zero_missing
from mmossar.utils.registry import READERS

JOINTS = 25
NAME = re.compile(r'S(\d{3})C(\d{3})P(\d{3})R\d{3}A(\d{3})', re.IGNORECASE)
TRAINING_SUBJECTS = {
    *(1, 2, 4, 5, 8, 9, *range(13, 20), 25, 27, 28, 31, 34, 35, 38),
    *(45, 46, 47, 49, 50, *range(52, 60), 70, 74, 78, *range(80, 87), 89, *range(91, 96)),
    *(97, 98, 100, 103),
}


@READERS.register_module()
class NTU(Reader):
    """NTU RGB+D's raw ``.skeleton`` files, with false bodies removed."""

    pattern = r'.*\.skeleton'
    example = 'S001C001P001R001A001.skeleton'

    def read(self, file: File) -> Iterator[Clip]:
        found = NAME.search(file.name)
        name = found[0].upper() if found else Path(file.name).stem
        tracks = [] if name in MISSING else parse(file.text())
        poses = choose_actors(tracks) if tracks else np.zeros((0, 0, JOINTS, 3))
        yield Clip(name, poses, layout='ntu25', **describe(name))


def describe(name: str) -> dict[str, Any]:
    """Return the fields of a clip that its name gives, if the name is NTU's.

    Example:
        >>> describe('S001C002P003R002A013')
        {'label': 12, 'subject': 3, 'view': 2, 'subsets': ('xsub_val', 'xview_train', 'xset_val')}
    """
    if not (found := NAME.search(name)):
        return {}
    setup, camera, subject, action = map(int, found.groups())
    if found[0].upper() in MISSING:
        return dict(skip="on NTU's list of missing skeletons")
    subsets = sides(xsub=subject in TRAINING_SUBJECTS, xview=camera != 1, xset=setup % 2 == 0)
    return dict(label=action - 1, subject=subject, view=camera, subsets=subsets)


def parse(text: str) -> list[Track]:
    """Return each tracking id's poses. Frames without a body are not counted."""
    words = Words(text)
    lines, widths = words.lines[:-1].data, np.diff(words.lines).data  # quick to index

    def count(line: int) -> int:
        if widths[line] > 1:
            raise ValueError(f'it has {widths[line]} values on a line where a count should be')
        return int(words[lines[line]])

    starts: dict[str, int] = {}
    rows: dict[str, list[int]] = {}  # the line of each pose's first joint
    at, occupied = 1, 0
    try:
        for _ in range(count(0)):
            bodies = count(at)
            at += 1
            for _ in range(bodies):
                if (joints := count(at + 1)) != JOINTS:
                    raise ValueError(f'a body has {joints} joints, not {JOINTS}')
                body = words[lines[at]]
                starts.setdefault(body, occupied)
                rows.setdefault(body, []).append(at + 2)
                at += 2 + JOINTS
            occupied += bodies > 0
        last = widths[at - 1]
    except IndexError:
        raise ValueError('it ends before its last frame') from None
    if at < len(lines):
        raise ValueError(f'it goes on after the {count(0)} frames that it announces')
    if last < widths[at - 2] and bodies:
        raise ValueError('it ends in the middle of a line')
    return [Track(starts[body], _positions(words, rows[body])) for body in rows]


def _positions(words: Words, rows: list[int]) -> np.ndarray:
    lines = np.add.outer(rows, np.arange(JOINTS)).ravel()
    firsts = words.lines[lines]
    if (words.lines[lines + 1] - firsts).min() < 3:
        raise ValueError('a joint has fewer than 3 coordinates')
    values = words.numbers(np.add.outer(np.arange(3), firsts).ravel())
    return zero_missing(values.reshape(3, -1).T).reshape(-1, JOINTS, 3)
