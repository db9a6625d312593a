"""Annotation files that are no list of files: a tool's, or one that is named as its recording."""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

from mmossar.formats.annotations import frame_labels
from mmossar.formats.annotations.bounds import bound_of
from mmossar.formats.annotations.finder import Finder
from mmossar.formats.annotations.header import TITLES, find_table, table_of
from mmossar.formats.annotations.roles import rises
from mmossar.formats.annotations.rows import Annotations, read_annotations
from mmossar.formats.annotations.tools import boris, elan, label_studio
from mmossar.formats.annotations.tools.marks import as_table
from mmossar.formats.discovery import readers
from mmossar.formats.reader import Columns, Hints, Reader, explained
from mmossar.formats.safe.bounded import MALFORMED
from mmossar.formats.sources import File, walk
from mmossar.formats.table import Row, column, rows_of
from mmossar.utils.errors import InputError

TEXT = ('.csv', '.tsv', '.txt')
PROJECTS = {'.eaf': elan, '.boris': boris}
WORDS = r'(?:frame.?)?(?:labels?|annotations?|events|intervals|segments|ground.?truth|gt|exports?)'
AFFIX = re.compile(rf'^{WORDS}[\W_]|[\W_]{WORDS}$', re.IGNORECASE)
HEAD = 2**13  # characters that tell a table's kind
WIDEST = 30  # numbers in a line; more make a pose
MAX_BYTES = 2**28

Read = Callable[[], Annotations]


def find_companions(source: Path, finder: Finder, hints: Hints) -> dict[File, Read]:
    """Each such file that ``source`` is or holds, and how to read it."""
    every, found = readers(hints), {}
    for file in sorted(walk(source), key=str):
        with explained(None, file):
            try:
                read = file.size and _format(file, finder, hints.columns or {})
            except MALFORMED:  # Its reader, if it has one, will say why.
                continue
            if read and not _holds_poses(file, every):
                if file.size > MAX_BYTES:
                    raise InputError(f'it is over {MAX_BYTES >> 20} MB. Export it in parts.')
                found[file] = read
    finder.annotations |= {Path(file.path) for file in found}
    return found


def _holds_poses(file: File, every: Sequence[Reader]) -> bool:
    with contextlib.suppress(*MALFORMED):
        return file.name.lower().endswith(TEXT) and any(reader.takes(file) for reader in every)
    return False


def _format(file: File, finder: Finder, columns: Columns) -> Read | None:
    stem, suffix = Path(file.name).stem, Path(file.name).suffix.lower()
    titled = AFFIX.search(stem) or re.fullmatch(WORDS, file.folders[-1], re.IGNORECASE)
    # Poses may lie in a great many .json or .npy files, so not every one is opened.
    if suffix == '.npy' and titled:
        return _of_one_recording(file, '', finder, columns)
    if suffix == '.json' and (titled or not file.folders[1:]):
        tool = label_studio if label_studio.takes(file.head()) else None
    elif suffix in TEXT:
        lines = file.head()[:HEAD].splitlines()
        head = '\n'.join(lines[:-1] if file.size > HEAD and lines[1:] else lines)
        if '{' not in head and len(re.findall(r'\d[\d.:]*', head)) > WIDEST * len(lines):
            return None
        tool = next((tool for tool in (boris, label_studio, elan) if tool.takes(head)), None)
        if not tool:
            return _of_one_recording(file, head, finder, columns)
    else:
        tool = PROJECTS.get(suffix)
    return partial(_exported, tool, file, finder, columns) if tool else None


def _exported(tool: ModuleType, file: File, finder: Finder, columns: Columns) -> Annotations:
    def choose(names: Sequence[str]) -> str:
        return finder.near(file, [*names, AFFIX.sub('', names[-1])]) or names[0]

    table = as_table(tool.read(file), columns, choose)
    return table._replace(notes=(f'The intervals are from {tool.TITLE}.', *table.notes))


def _of_one_recording(file: File, head: str, finder: Finder, columns: Columns) -> Read | None:
    names = [stem := Path(file.name).stem, AFFIX.sub('', stem)]
    if not finder.near(file, names):
        return None
    rows, exists = rows_of(head), partial(finder.exists, file)
    table = find_table(rows, columns, exists)
    # A label may be the name of a recording too.
    if table and (
        table.file != column(table.titles, TITLES['label']) if table.titles else not table.file
    ):
        return None
    if _has_bounds(rows):
        return lambda: read_annotations(file, columns, exists, finder.near(file, names))
    if elan.has_times(rows):
        return partial(_exported, elan, file, finder, columns)
    if frame_labels.takes(file, head):
        return lambda: frame_labels.read(file, finder.near(file, names) or stem, columns)
    return None


def _has_bounds(rows: list[Row]) -> bool:
    """Whether the rows have a start and a stop, by their titles or as two rising numbers."""
    if not (table := table_of(rows, '')):
        return False
    if table.titles:
        return 'start' in map(bound_of, table.titles)
    rising = [
        sum(rises([row.cells[at]], [row.cells[at + 1]]) for row in table.rows) for at in (0, 1)
    ]
    return table.file == 3 and 2 * max(rising) > len(table.rows)
