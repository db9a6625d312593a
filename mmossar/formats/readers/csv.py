"""CSV files of poses, read in batches of lines."""

import codecs
import collections
import contextlib
import functools
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from mmossar.formats.safe.bounded import check_items
from mmossar.formats.sources import File
from mmossar.formats.table import (
    PREAMBLE,
    TOTALS,
    Row,
    decimal_mark,
    delimiter_of,
    number,
    numbers,
    split_cells,
)
from mmossar.formats.tables.header import Header, find_header
from mmossar.formats.tables.lists import spread_lists
from mmossar.formats.tables.reading import Batch, TableReader
from mmossar.formats.tables.titles import Title
from mmossar.formats.tables.untitled import is_pose
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

BATCH = 2**20  # bytes
MAX_ROW = 2**22  # characters
SAMPLE = 2**14  # cells that show what the columns are
STATISTICS = {'count', 'std', 'min', '25%', '50%', '75%', 'max', 'median'}  # as pandas titles them
SWAPPED_MARKS = str.maketrans(',.', '.,')


@READERS.register_module()
class CSV(TableReader):
    """Tables with a column for each coordinate, as MediaPipe's users and DeepLabCut write them."""

    pattern = r'.*\.[ct]sv'
    example = 'clip.csv'

    def table(self, file: File, whole: bool) -> '_Text | None':
        return self._table(_texts(file) if whole else iter([file.head()]), whole)

    def _table(self, texts: Iterator[str], whole: bool, spread: bool = False) -> '_Text | None':
        head = next(texts, '')
        delimiter = delimiter_of(head)
        rows = split_cells(io.StringIO(head, newline=None), delimiter)
        first = list(itertools.islice(rows, PREAMBLE + 2))
        if not (header := find_header(first)):
            lists = not spread and spread_lists(head, texts, delimiter, self.layout, whole)
            return self._table(lists, whole, spread=True) if lists else None
        body = itertools.chain(first[header.stop :], rows)
        line = first[header.stop - 1].line if header.stop else 0
        rest = ''.join(head.split('\n', line)[line:])
        return _Text(header, delimiter, body, line, itertools.chain([rest], texts), whole)


def _texts(file: File) -> Iterator[str]:
    """Yield a file's text in batches of whole rows."""
    with file.open() as stream:
        content, rest, line = stream.read(BATCH), '', 0
        decoder = codecs.getincrementaldecoder(json.detect_encoding(content))()
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        while content:
            after = stream.read(BATCH)
            try:
                text = rest + newlines.decode(content, final=not after)
            except UnicodeDecodeError as error:  # The message counts the lines before the fault.
                error.object, error.start = b'\n' * line + error.object, line + error.start
                raise
            end = text.rfind('\n') + 1 if after else len(text)
            if after and text.count('"', 0, end) % 2:  # A quoted cell goes on in the next line.
                end = text.rfind('\n', 0, text.rfind('"', 0, end)) + 1 or end
            line += text.count('\n', len(rest))
            content, rest = after, text[end:]
            if len(rest) > MAX_ROW:
                raise InputError(
                    f'line {line + 1} is over the limit of {MAX_ROW:,} characters. '
                    'Give each pose a row of its own.'
                )
            if end:
                yield text[:end]


class _Text:
    """The rows of a CSV file below its header, of which ``head`` has the first."""

    def __init__(
        self,
        header: Header,
        delimiter: str,
        head: Iterator[Row],
        line: int,
        texts: Iterator[str],
        whole: bool,
    ) -> None:
        self.header, self.delimiter, self.head = header, delimiter, head
        self.line, self.texts, self.whole = line, texts, whole
        self.mark: str | None = None
        self.repeats: list[int] = []
        self.count = 0  # rows so far
        self.titles: list[Title] = header.titles or [('',)] * self._shape[0]

    @functools.cached_property
    def _poses(self) -> list[Row]:
        rows = (row for row in self.head if not row.is_comment and any(row.cells))
        first = list(
            itertools.islice((r for r in rows if self.header.titles or is_pose(r.cells)), 1)
        )
        count = max(SAMPLE // len(first[0].cells), 8) if first else 0
        return [*first, *itertools.islice(rows, count if self.whole or self.header.titles else 2)]

    @functools.cached_property
    def _shape(self) -> tuple[int, int]:
        """In a table without titles: a row's usual width, and how many texts it starts with."""
        rows = [row for row in self._poses if is_pose(row.cells)]
        usual = collections.Counter(len(row.cells) - _leading(row) for row in rows).most_common(1)
        leading = min(
            _leading(row) for row in rows if len(row.cells) - _leading(row) == usual[0][0]
        )
        return leading + usual[0][0], leading

    def sample(self) -> list[Row]:
        width = len(self.titles)
        rows = [self._aligned(row) for row in self._poses if row.cells not in self.header.rows]
        rows = [row for row in rows if row.cells[0].lower() not in TOTALS]
        whole = [row for row in rows if len(row.cells) >= width and any(row.cells[1:])]
        return whole if self.whole else rows

    def _aligned(self, row: Row) -> Row:
        """Without titles, leave out a text that only some rows have after their first ones."""
        if self.header.titles or (extra := len(row.cells) - self._shape[0]) <= 0:
            return row
        leading = self._shape[1]
        if _leading(row) == leading + extra:
            return Row(row.line, row.cells[:leading] + row.cells[leading + extra :])
        return (
            Row(row.line, row.cells[:-1]) if extra == 1 and number(row.cells[-1]) is None else row
        )

    def batches(self, numeric: Sequence[int], others: Sequence[int]) -> Iterator[Batch]:
        line, spare, first = self.line, 0, True
        for text, after in itertools.pairwise(itertools.chain(self.texts, [''])):
            lines = text.removesuffix('\n').split('\n')
            count = len(lines)
            spare += len(text) - count * len(self.titles)
            check_items(-spare)  # Short rows are padded.
            if not after:
                self._drop_notes(lines, numeric)
            start = self._units(lines, numeric) if first else 0
            if any(map(str.strip, lines := lines[start:])):
                batch = self._parse(lines, line + start, numeric, others)
                self.count += len(batch[0])
                yield batch
            line, first = line + count, False

    def _cells(self, line: str) -> list[str]:
        return next((row.cells for row in split_cells([line], self.delimiter)), [''])

    def _units(self, lines: list[str], numeric: Sequence[int]) -> int:
        """The number of lines up to the end of a first row that has units in place of numbers."""
        at = next((at for at, line in enumerate(lines) if line.strip()), 0)
        cells = self._cells(lines[at])[numeric[0] : numeric[-1] + 1] if lines else []
        units = any(number(text) is None for text in cells[:3])
        return at + 1 if units and not re.search(r'\d', ''.join(cells)) else 0

    def _drop_notes(self, lines: list[str], numeric: Sequence[int]) -> None:
        """Remove what follows the table: empty rows, a total and remarks."""
        while lines:
            first, *rest = cells = self._cells(lines[-1])
            total = first.lower().rstrip(':') in TOTALS or first in STATISTICS
            total = total and first != self._cells(lines[-2] if lines[1:] else '')[0]
            filled = list(filter(None, rest))
            remark = number(first) is None and len(filled) <= min(2, len(numeric) // 4)
            remark = remark and (not filled or any(cells[numeric[0] : numeric[-1] + 1]))
            if not (total or remark or not any(cells)):
                return
            lines.pop()

    def _parse(
        self, lines: list[str], line: int, numeric: Sequence[int], others: Sequence[int]
    ) -> Batch:
        if self.delimiter == ',' and not any('"' in text for text in lines):
            mark: str | None = '.'
        else:
            mark = self.mark = self.mark or self._mark(lines, numeric)
        with contextlib.suppress(ValueError):
            return self._parse_at_once(lines, mark, numeric, others)
        rows = split_cells((f'{text}\n' for text in lines), self.delimiter, line)
        kept: list[Row] = []
        for row in rows:
            if row.cells in self.header.rows:
                self.repeats.append(self.count + len(kept))
            elif not row.is_comment:
                kept.append(self._padded(self._aligned(row), numeric))
        return numbers(kept, numeric, mark), [[row.cells[at] for row in kept] for at in others]

    def _mark(self, lines: list[str], numeric: Sequence[int]) -> str | None:
        marked = ',' if self.delimiter == ',' else ',.'
        some = lines[:: len(lines) * len(numeric) // SAMPLE + 1]
        for own in (some, lines):
            rows = split_cells(own, self.delimiter)
            cells = [row.cells[at] for row in rows for at in numeric if at < len(row.cells)]
            if self.delimiter == ',' and marked not in ''.join(cells):
                return '.' if '.' in ''.join(cells) else None
            if mark := decimal_mark(cells):
                return mark
        return None

    def _parse_at_once(
        self, lines: list[str], mark: str | None, numeric: Sequence[int], others: Sequence[int]
    ) -> Batch:
        """Parse regular rows with NumPy. Raise ``ValueError`` for any others."""
        delimiter, swap = self.delimiter, mark == ',' and self.delimiter != ','
        if mark == ',' and not swap:
            raise ValueError
        lines = [_without_blanks(text, delimiter) for text in lines if text.strip()]
        if any(text.startswith('# ') for text in lines):
            raise ValueError
        cells: dict[int, list[str]] = {at: [] for at in others}
        converters = dict.fromkeys({*range(len(self.titles))} - {*numeric}, len)
        converters |= {at: functools.partial(_keep, own) for at, own in cells.items()}  # type: ignore[misc]
        values = np.loadtxt(
            [text.translate(SWAPPED_MARKS) for text in lines] if swap else lines,
            delimiter=None if delimiter == ' ' else delimiter,
            converters=converters,
            comments=None,
            quotechar='"',
            encoding=None,
            ndmin=2,
        )
        width = len(self.titles)
        if values.shape[1] < width or not np.isnan(values[:, width:]).all():
            raise ValueError
        if len(values) != len(lines) or any(self._is_header(text) for text in lines):
            raise ValueError
        if swap:
            cells = {
                at: [text.translate(SWAPPED_MARKS) for text in own] for at, own in cells.items()
            }
        return values[:, numeric], list(cells.values())

    def _is_header(self, line: str) -> bool:
        """Whether a line repeats a header of numbers, which NumPy would take for a pose."""
        return self._numbered is not None and self._numbered in line

    @functools.cached_property
    def _numbered(self) -> str | None:
        cells = next((row[1:] for row in self.header.rows if is_pose(row)), None)
        return self.delimiter.join(cells) if cells else None

    def _padded(self, row: Row, numeric: Sequence[int]) -> Row:
        """Pad a row of nobody to the table's width. One that ends within its pose is cut short."""
        cells, width = row.cells, len(self.titles)
        cut_short = len(cells) <= numeric[-1] and any(cells[numeric[0] + 1 :])
        if any(cells[width:]) or cut_short:
            raise InputError(
                f'line {row.line} has {len(cells)} cells, not {width}. Correct or remove the line; '
                'with decimal commas, separate the cells by semicolons.'
            )
        if len(cells) == numeric[0] + 1 and number(cells[-1]) is None:  # A remark on its own.
            cells = cells[:-1]
        return Row(row.line, cells + [''] * (width - len(cells)))


def _leading(row: Row) -> int:
    return len(list(itertools.takewhile(lambda text: number(text) is None, row.cells)))


def _keep(cells: list[str], text: str) -> int:
    cells.append(text)
    return 0


def _without_blanks(line: str, delimiter: str) -> str:
    """Write ``nan`` in a line's empty cells."""
    if delimiter == ' ':
        return line
    empty, filled = delimiter * 2, f'{delimiter}nan{delimiter}'
    return f'{delimiter}{line}{delimiter}'.replace(empty, filled).replace(empty, filled)[1:-1]
