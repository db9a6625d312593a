"""NTU RGB+D 60 and 120 (Shahroudy et al., CVPR 2016; Liu et al., TPAMI 2019), as distributed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmossar.formats.reader import Reader
from mmossar.formats.readers.ntu_bodies import choose_actors
from mmossar.formats.readers.ntu_missing import MISSING
from mmossar.formats.sources import File, decoded
from mmossar.poses.clip import subsets_of, zero_missing
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS

JOINTS, FPS = 25, 30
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

    def read(self, file: File) -> Iterator[Recording]:
        found = NAME.search(file.name)
        name = found[0].upper() if found else Path(file.name).stem
        frames, bodies, poses, count = _parse(b'0' if name in MISSING else file.content())
        facts = dict(describe(name), layout='ntu25', fps=FPS, rule=choose_actors)
        yield Recording.from_detections(
            name, frames, poses, None, bodies, None, range(count), **facts
        )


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
    subsets = subsets_of(xsub=subject in TRAINING_SUBJECTS, xview=camera != 1, xset=setup % 2 == 0)
    return dict(label=action - 1, subject=subject, view=camera, subsets=subsets)


class _Line(msgspec.Struct, array_like=True, gc=False):
    """A line's first three numbers: a count, a body's id, or a joint's position."""

    x: int | float
    y: float | None = None
    z: float | None = None


_DECODER = msgspec.json.Decoder(list[_Line])


def _lines(content: bytes) -> list[_Line]:
    # Read as JSON arrays, the lines take half the time of `np.loadtxt`.
    if b',' not in content and b'[' not in content:
        letters = np.frombuffer(content, np.uint8)
        commas = letters + (letters == ord(' ')).view(np.uint8) * np.uint8(ord(',') - ord(' '))
        with suppress(msgspec.DecodeError):  # NaN, an empty line or other spacing
            arrays = commas.tobytes().rstrip().replace(b'\n', b'],[')
            return _DECODER.decode(b''.join([b'[[', arrays, b']]']))
    rows = filter(None, map(str.split, decoded(content).splitlines()))
    return [_Line(int(x) if x.isdecimal() else float(x), *map(float, yz[:2])) for x, *yz in rows]


def _parse(content: bytes) -> tuple[list[int], list[float], np.ndarray, int]:
    """Return each body's frame, tracking id and pose [N, V, 3], and the number of frames."""
    lines = _lines(content)

    def count(line: int) -> int:
        if lines[line].y is not None or not isinstance(value := lines[line].x, int):
            raise ValueError('it has other values on a line where a count should be')
        return value

    frames, bodies, rows, at = [], [], [], 1
    try:
        for frame in range(count(0)):
            at += 1
            for _ in range(count(at - 1)):
                if (joints := count(at + 1)) != JOINTS:
                    raise ValueError(f'a body has {joints} joints, not {JOINTS}')
                frames.append(frame)
                bodies.append(lines[at].x)
                rows += lines[at + 2 : at + 2 + JOINTS]
                at += 2 + JOINTS
        last = lines[at - 1]
    except IndexError:
        raise ValueError('it ends before its last frame') from None
    if at < len(lines):
        raise ValueError(f'it goes on after the {count(0)} frames that it announces')
    *_, before, end = ([], *map(bytes.split, content[-1000:].strip().splitlines()[-2:]))
    if rows and last is rows[-1] and len(end) < len(before):
        raise ValueError('it ends in the middle of a line')
    columns = [row.x for row in rows], [row.y for row in rows], [row.z for row in rows]
    values = np.array([np.fromiter(column, float, len(rows)) for column in columns])
    if np.isnan(values[2]).any() and None in columns[2]:
        raise ValueError('a joint has fewer than 3 coordinates')
    return frames, bodies, zero_missing(values.T).reshape(-1, JOINTS, 3), count(0)
