"""List files, which name a video on each row.

A ``.txt`` has no header, and rows of ``path``, ``path label``, ``path num_frames label`` or
``path start stop label``. A ``.csv`` has a header, with ``file`` and any of ``label``,
``subject``, ``start`` and ``stop``.
"""

import csv
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmossar.datasets.frames import FRAME_SUFFIXES, Segment
from mmossar.utils.errors import InputError

MAX_BYTES = 2**28
MAX_NAME = 255  # bytes of a file's or a folder's name
PROBES = 100  # rows that are looked up on the disk, to tell how a list is written
TITLES = 10  # rows in which a table's header is looked for
FORMS = ((), ('label',), ('num_frames', 'label'), ('start', 'stop', 'label'))
WHOLE = re.compile(r'(-?[0-9]{1,18})(\.0*)?')
Fields = dict[str, str]


@dataclass(frozen=True)
class Row:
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


def read_list(file: Path, roots: Sequence[Path], prefix: str = '') -> list[Row]:
    """Read a list. Other text, such as a README or a list of class names, has no rows.

    Args:
        roots: Where relative paths may start. The one with the videos is taken, or the last.
        prefix: Leading folders to take off each path, which makes it relative.
    """
    text = _text(file)
    readings = [_table(file, text)] if file.suffix.lower() == '.csv' else _readings(text)

    def found(choice: tuple[dict[int, Fields], Path]) -> int:
        rows = list(choice[0].values())
        names = [_name(row, prefix) for row in rows[:: len(rows) // PROBES + 1]]
        return sum(_is_there(choice[1] / name) for name in names if name)

    # A path may hold spaces and end in a number, so the disk decides where it stops.
    rows, root = best = max(itertools.product(readings, roots), key=found)
    if found(best):
        for line, fields in rows.items():
            others = (each[line] for each in readings if each is not rows)
            if _has_another_form(fields, others, root, prefix):
                raise _malformed(f'{file}, line {line}', fields)
    else:  # The videos may be absent because this list is not in use.
        numbered = [each for each in readings[1:] if all(map(_is_numbered, each.values()))]
        rows, root = [rows if len(readings) == 1 else {}, *numbered][-1], roots[-1]
    return [_row(f'{file}, line {line}', fields, root, prefix) for line, fields in rows.items()]


def _has_another_form(fields: Fields, others: Iterable[Fields], root: Path, prefix: str) -> bool:
    """Whether a row names no file as it was read, but does in another reading."""
    places = (root / _name(each, prefix) for each in itertools.chain([fields], others))
    return not _is_there(next(places)) and any(map(_is_there, places))


def _is_there(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (`Path.exists` raises on a name that is too long)


def _text(file: Path) -> str:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f'{file} is over {MAX_BYTES >> 20} MB. Move it away if it is no list.')
    data = file.read_bytes()
    return data.decode(json.detect_encoding(data), 'replace')


def _readings(text: str) -> list[dict[int, Fields]]:
    """The rows by line number, once for each form that the list may have."""
    lines = enumerate(map(str.strip, re.split(r'\r\n|\r|\n', text)), 1)
    rows = {number: line for number, line in lines if line and not line.startswith('#')}

    def split(line: str, form: Sequence[str]) -> Fields:
        words = line.rsplit(None, len(form))
        return dict(itertools.zip_longest(('file', *form), words, fillvalue=''))

    return [{number: split(line, form) for number, line in rows.items()} for form in FORMS]


def _is_numbered(fields: Fields) -> bool:
    return all(WHOLE.fullmatch(value) for key, value in fields.items() if key != 'file')


def _table(file: Path, text: str) -> dict[int, Fields]:
    delimiter = max(',;\t', key=text[:2000].count)
    reader = csv.reader(io.StringIO(text, newline=''), delimiter=delimiter, skipinitialspace=True)
    filled = ((reader.line_num, cells) for row in reader if any(cells := [*map(str.strip, row)]))
    try:
        tops = (list(map(_heading, cells)) for _, cells in itertools.islice(filled, TITLES))
        header = next((headings for headings in tops if 'file' in headings), [])
        rows = dict(filled) if header else {}
    except csv.Error as error:
        raise InputError(f'{file}, line {reader.line_num}: {error}. Mend the table.') from None
    for line, cells in rows.items():
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(
                f'{file}, line {line} has {len(cells)} cells under {len(header)} headings. '
                'Give one for each, and quote a cell that holds the separator.'
            )
    return {line: {k: v for k, v in zip(header, cells) if v} for line, cells in rows.items()}


def _heading(cell: str) -> str:
    return 'file' if cell.lower() in ('path', 'video', 'filename') else cell.lower()


def _name(fields: Fields, prefix: str) -> str:
    name = fields.get('file', '').strip('"').replace('\\', '/')
    return name.removeprefix(prefix.replace('\\', '/').rstrip('/') + '/') if prefix else name


def _row(where: str, fields: Fields, root: Path, prefix: str) -> Row:
    name = _name(fields, prefix)
    counts = [fields[key] for key in ('start', 'stop', 'num_frames') if key in fields]
    if not name or '\0' in name or '' in fields.values() or not all(map(WHOLE.fullmatch, counts)):
        raise _malformed(where, fields)
    if max(map(len, os.fsencode(name).split(b'/'))) > MAX_NAME:
        raise InputError(f'{where} has a name that is too long for a file. Mend the row.')
    start, stop = _value(fields.get('start', '0')), _value(fields.get('stop'))
    if start < 0 or (stop is not None and stop <= start):
        raise InputError(
            f'{where} has the frames {start} to {stop}. Count from 0, and put stop after start.'
        )
    segment = Segment(Path(os.path.normpath(root / name)), start, stop)
    label, subject = (_value(fields.get(key)) for key in ('label', 'subject'))
    return Row(segment, label, subject)


def _malformed(where: str, fields: Fields) -> InputError:
    return InputError(
        f'{where} does not have the form of the other rows, `{" ".join(fields)}`, with a path '
        'and with whole numbers for frames. Mend the row.'
    )


def _value(text: str | None) -> Any:
    return int(number[1]) if text and (number := WHOLE.fullmatch(text)) else text
