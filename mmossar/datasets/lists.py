"""The lists of videos in a folder: annotation tables, and ``.txt`` files with rows of ``FORMS``."""

import itertools
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmossar.datasets.frames import Segment
from mmossar.formats.annotations.bounds import NAME_THE_UNIT
from mmossar.formats.annotations.header import Exists, find_table
from mmossar.formats.annotations.rows import Annotation, read_annotations
from mmossar.formats.reader import explained
from mmossar.formats.sources import File, walk
from mmossar.formats.table import rows_of
from mmossar.formats.video.folder import FRAME_SUFFIXES
from mmossar.poses.intervals import Interval
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

MAX_BYTES = 2**28
MAX_NAME = 255  # bytes of a file's or a folder's name
PROBES = 100  # rows that are looked up on the disk, to tell how a list is written
LISTING = {'file', 'filename', 'path', 'video'}  # titles that make a list even without its videos
FORMS = ('path', 'path label', 'path num_frames label', 'path start stop label')
WHOLE = re.compile(r'(-?[0-9]{1,18})(\.0*)?')


class Row(NamedTuple):
    segment: Segment
    label: int | str | None = None
    subject: int | str | None = None


def find_lists(folder: Path, depth: int = 3) -> list[Path]:
    """The ``.txt`` and ``.csv`` files under a folder. Folders of frames are not searched."""
    found: list[Path] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            path = Path(entry.path)
            if entry.name.startswith('.'):
                continue
            if entry.is_dir():
                found += find_lists(path, depth - 1) if depth and not _has_frames(path) else []
            elif path.suffix.lower() in ('.txt', '.csv'):
                found.append(path)
    return sorted(found)


def _has_frames(folder: Path) -> bool:
    with os.scandir(folder) as entries:
        names = [entry.name.lower() for entry in itertools.islice(entries, 20)]
    return sum(name.endswith(FRAME_SUFFIXES) for name in names) > 10


def read_videos(path: Path, roots: Sequence[Path], prefix: str = '') -> list[Row]:
    """Read a list. Other text, such as a README or a list of class names, has no rows.

    Args:
        roots: Where relative paths may start. The one with the videos is taken, or the last.
        prefix: Leading folders to take off each path, which makes it relative.
    """
    (file,), lead = walk(path), prefix.replace('\\', '/').rstrip('/') + '/' if prefix else ''
    if file.size > MAX_BYTES:
        raise InputError(f'{file} is over {MAX_BYTES >> 20} MB. Move it away if it is no list.')

    def locate(name: str, root: Path) -> str:
        return os.path.normpath(root / name.strip('"').replace('\\', '/').removeprefix(lead))

    def found(names: Sequence[str], among: Sequence[Path] = roots) -> int:
        probes = itertools.product(names[:: len(names) // PROBES + 1], among)
        return sum(os.path.lexists(locate(name, root)) for name, root in probes if name)

    with explained(None, file):
        if path.suffix.lower() == '.csv':
            rows = _read_table(
                file, lambda name: any(map(str.isalnum, name)) and bool(found([name]))
            )
        else:
            rows = _read_text(file, found)
        names = [row.file for row in rows]
        root = max(roots, key=lambda root: found(names, [root])) if found(names) else roots[-1]
        return [_row(row, Path(locate(row.file, root))) for row in rows]


def _read_table(file: File, exists: Exists) -> list[Annotation]:
    top = find_table(rows_of(file.head()), {}, exists)
    if not (top and (top.found or LISTING & {title.lower() for title in top.titles})):
        return []
    table = read_annotations(file, {}, exists)
    bounds = [table.titles[role] for role in ('start', 'stop', 'duration') if role in table.titles]
    if table.unit is None and not {title.lower() for title in bounds} <= {'start', 'stop'}:
        raise InputError(f'its columns {listed(bounds)} may be frames or seconds. {NAME_THE_UNIT}')
    return table.rows


def _read_text(file: File, found: Callable[[Sequence[str]], int]) -> list[Annotation]:
    """A path may hold spaces and end in a number, so the disk decides where it stops."""
    text = (data := file.content()).decode(json.detect_encoding(data), 'replace')
    numbered = enumerate(map(str.strip, re.split(r'\r\n|\r|\n', text)), 1)
    lines = {number: line for number, line in numbered if line and not line.startswith('#')}
    splits = [[line.rsplit(None, after) for line in lines.values()] for after in range(len(FORMS))]
    hits = [found([words[0] for words in rows]) for rows in splits]
    after = hits.index(max(hits))
    if not any(hits):  # The videos may be absent because this list is not in use.
        fitting = [n for n in (1, 2, 3) if all(_has_form(words, n, n) for words in splits[n])]
        if not (after := max(fitting, default=0)):
            return []
    rows = []
    for number, *ways in zip(lines, *splits):
        name, *fields = ways[after]
        other = hits[after] and not found([name]) and found([words[0] for words in ways])
        if other or not _has_form(ways[after], after, after - 1):
            raise InputError(
                f'line {number} does not have the form of the other rows, `{FORMS[after]}`, '
                'with whole numbers for frames. Mend the row.'
            )
        bounds = map(_value, fields[:2]) if after == 3 else (0, None)
        rows.append(Annotation.checked(number, name, Interval(*bounds, *fields[-1:])))
    return rows


def _has_form(words: list[str], fields: int, whole: int) -> bool:
    return len(words) == 1 + fields and all(map(WHOLE.fullmatch, words[1 : 1 + whole]))


def _row(row: Annotation, path: Path) -> Row:
    if '\0' in row.file or max(map(len, os.fsencode(path).split(b'/'))) > MAX_NAME:
        raise InputError(f'line {row.line} has a name that is too long for a file. Mend the row.')
    at = row.interval
    segment = Segment(path, at.start, at.stop, at.in_seconds)
    return Row(segment, _value(at.label), _value(at.group))


def _value(text: Any) -> Any:
    return int(number[1]) if (number := WHOLE.fullmatch(str(text))) else text
