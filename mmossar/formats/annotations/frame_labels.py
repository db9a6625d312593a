"""Files that hold a label for each frame of one recording."""

import io
import itertools
import re

import numpy as np

from mmossar.formats.annotations.bounds import SECONDS, unit_of, value_of
from mmossar.formats.annotations.header import TITLES
from mmossar.formats.annotations.rows import Annotation, Annotations
from mmossar.formats.reader import Columns
from mmossar.formats.safe.bounded import array_header, check_items, read_array
from mmossar.formats.sources import File
from mmossar.formats.table import PREAMBLE, Row, cell, column, plain_values, rows_of, split_cells
from mmossar.poses.intervals import runs
from mmossar.utils.errors import InputError

FEWEST = 8  # frames
MAX_COLUMNS = 4


def takes(file: File, head: str) -> bool:
    """Whether it is an array of one axis, or lines of labels that mostly repeat the one above."""
    if file.name.lower().endswith('.npy'):
        with file.open() as stream:
            return len(array_header(stream, file.size).shape) == 1
    labels, rows = _columns(head)[1], rows_of(head)
    if not labels:  # If its titles say what it is, `read` says what is wrong with it.
        titles = next((row.cells for row in rows[:PREAMBLE] if _is_header(row.cells)), [])
        return len(rows) > FEWEST and len(titles) <= MAX_COLUMNS and any(map(unit_of, titles))
    changes = sum(one != other for one, other in itertools.pairwise(labels))
    return len(labels) >= max(FEWEST, 2 * changes) and bool(head.strip())


def read(file: File, name: str, columns: Columns) -> Annotations:
    """Each run of one label is an interval of the recording ``name``. A blank is in none."""
    if file.name.lower().endswith('.npy'):
        with file.open() as stream:
            edges, texts, unit = None, read_array(stream, file.size).astype(str).tolist(), 'frames'
    else:
        edges, texts, unit = _columns(file.text())
    if not texts:
        raise InputError(
            'its frames or times are not numbers that rise evenly. Give each frame a line.'
        )
    labels = list(map(plain_values(texts).get, texts))
    found = runs(labels, edges or range(len(texts) + 1))
    rows = [Annotation(0, name, at._replace(in_seconds=unit in SECONDS)) for at in found]
    return Annotations(rows, {}, unit, (), columns, None if edges else len(texts))


def _columns(text: str) -> tuple[list[float] | None, list[str], str]:
    """The edges of the frames unless they are just counted, their labels, and the edges' unit."""
    rows = rows_of(text)
    header = next((row for row in rows[:PREAMBLE] if _is_header(row.cells)), Row(0, []))
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    label = column(header.cells, TITLES['label']) if header.cells else 1
    time = next((at for at, title in enumerate(header.cells) if unit_of(title)), int(label == 0))
    values = [value_of(cell(row, time)) if row.cells[1:] else None for row in body]
    if 2 * values.count(None) >= len(values):
        check_items(lines := len(text.splitlines()))
        found = {row.line: row.cells[0] for row in split_cells(io.StringIO(text, None), '\t')}
        labels = [found.get(line + 1, '').rstrip(',;') for line in range(header.line, lines)]
        return None, [] if re.search(r'[,;]|\d\.\d*[1-9]', ''.join(labels)) else labels, 'frames'
    while values[-1] is None:  # a closing note
        values.pop()
    times, labels = np.array(values, float), [cell(row, label) for row in body[: len(values)]]
    steps, widest = np.diff(times), max(len(row.cells) for row in body)
    if not (len(steps) and (steps > 0).all() and widest <= (MAX_COLUMNS if header.cells else 2)):
        return None, [], 'frames'
    unit = unit_of(cell(header, time)) or ('seconds' if (times % 1).any() else 'frames')
    if unit == 'frames' and times[0] <= 1 == steps.max():
        return None, labels, unit
    edges = np.append(times, times[-1] + np.median(steps)) * SECONDS.get(unit, 1)
    return edges.tolist(), labels if steps.max() < 4 * np.median(steps) else [], unit


def _is_header(cells: list[str]) -> bool:
    return column(cells, TITLES['label']) is not None and not any(map(value_of, cells))
