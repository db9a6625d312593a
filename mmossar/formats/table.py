"""The rows and numbers of a CSV file, as a spreadsheet or a script saved it."""

import collections
import contextlib
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mmossar.formats.safe.bounded import check_items
from mmossar.skeleton.names import spaced
from mmossar.utils.errors import InputError

BLANKS = {'', '-', 'na', 'n/a', '#n/a', '<na>', 'nan', 'none', 'null', '\\n'}
# What else stands for a coordinate or a confidence.
WORDS = dict.fromkeys(('?', '--', 'missing', 'undefined', '#nv', '-nan(ind)'), np.nan)
WORDS |= dict(true=1, false=0, tracked=1, inferred=1, nottracked=0)
ENDINGS = ('', 'name', 's', 'id', 'number', 'num', 'no', 'index', 'idx', 'ms')
TOTALS = {'total', 'totals', 'sum', 'mean', 'average'}
MAX_TITLE = 200  # characters that are looked at
PREAMBLE = 30  # rows that may stand above the header
ROW = 2  # what a row itself counts towards the limit on values
GROUPED = re.compile(r'^[-−]?[1-9]\d{0,2}([,.])\d{3}(\1\d{3})*$', re.MULTILINE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(('# ', '\x1a'))


def rows_of(text: str, delimiter: str | None = None) -> list[Row]:
    """Split text into stripped cells; comments, empty rows and a total go."""
    delimiter = delimiter or delimiter_of(text)
    check_items(text.count(delimiter) + ROW * max(text.count('\n'), text.count('\r')))
    rows = split_cells(io.StringIO(text, newline=''), delimiter)
    kept = [row for row in rows if any(row.cells) and not row.is_comment]
    return kept[:-1] if kept and kept[-1].cells[0].lower() in TOTALS else kept


def delimiter_of(text: str) -> str:
    lines = re.sub('"[^"]*"', 'text', text[: 2**16]).splitlines()[:200]
    bare = [line for line in lines if line.strip()]
    # A comma comes last, as it may be a decimal mark.
    delimiter = next((d for d in '\t;|,' if 2 * sum(d in line for line in bare) > len(bare)), None)
    return delimiter or max(',\t; ', key=''.join(bare).count)


def split_cells(lines: Iterable[str], delimiter: str, before: int = 0) -> Iterator[Row]:
    """Yield the rows of the lines that follow line ``before``.

    A row of delimiters alone is among them: it is how pandas writes a row of NaN.
    """
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in table:
            if len(cells) > 1 or ''.join(cells).strip():
                yield Row(before + table.line_num, list(map(str.strip, cells)))
    except csv.Error as error:
        raise ValueError(f'line {before + table.line_num}: {error}') from None


def words(title: str) -> list[str]:
    """The words of a column's title, in lower case, without a unit in brackets.

    Example:
        >>> words('leftWrist_X (px)'), words('x12')
        (['left', 'wrist', 'x'], ['x', '12'])
    """
    title = re.sub(r'\s*[(\[][^\d]{2,}[)\]]$|\s*[(\[]m[)\]]$', '', title[:MAX_TITLE])
    return re.findall(r'\d+|[^\W\d_]+', spaced(title))


def column(header: Sequence[str], titles: Iterable[str]) -> int | None:
    """The index of the first of ``titles`` that the header has, in any spelling."""
    keys = [''.join(words(title)) for title in header]
    spellings = (title + ending for title in titles for ending in ENDINGS)
    return next((keys.index(spelling) for spelling in spellings if spelling in keys), None)


def cell(row: Row, index: int | None) -> str:
    return row.cells[index] if index is not None and index < len(row.cells) else ''


def number(text: str, mark: str | None = None) -> float | None:
    """A cell's value, with a decimal point or comma. A blank is NaN, and text is None.

    Args:
        mark: The table's decimal mark, which settles ``1,234`` and ``1.234``.
    """
    if text.lower() in BLANKS:
        return np.nan
    if mark and (grouped := GROUPED.match(text)) and grouped[1] != mark:
        text = text.replace(grouped[1], '')
    text = re.sub(r"[\s'’]", '', unicodedata.normalize('NFKC', text)).replace('−', '-')
    if ',' in text and '.' in text:
        text = text.replace(min(',.', key=text.rindex), '')
    try:
        return None if '_' in text else float(text.replace(',', '.'))
    except ValueError:
        return None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of some numbers, or None if none of them has a point or a comma.

    Where all could be either, as ``2,870`` is, short whole numbers beside them show thousands.

    Example:
        >>> [decimal_mark(['2,870', other]) for other in ('365', '0.5', '0,365', '3,650')]
        ['.', '.', ',', ',']
    """
    text = '\n'.join(cells)
    for found in re.finditer(r'^.*([,.])\d+([eE][-+]?\d+)?$', text, re.MULTILINE):
        if not GROUPED.match(found[0]):
            return found[1]
    if not (grouped := GROUPED.search(text)):
        return None
    # Nines alone are a sentinel, which is written without decimals.
    digits = set(map(len, re.findall(r'^[-−]?(?!9+$)(\d\d+)$', text, re.MULTILINE)))
    thousands = grouped[2] or (digits and max(digits) <= 3)
    return ',.'.replace(grouped[1], '') if thousands else grouped[1]


def numbers(rows: Sequence[Row], columns: Sequence[int], mark: str | None = None) -> np.ndarray:
    """The values in some columns, [rows, columns]. By default they show the decimal mark."""
    cells = [[row.cells[column] or 'nan' for column in columns] for row in rows]
    if mark != ',':
        with contextlib.suppress(ValueError):
            return np.array(cells, np.float64).reshape(len(rows), len(columns))
    mark = mark or decimal_mark(text for texts in cells for text in texts)
    values = np.empty((len(rows), len(columns)))
    for row, texts, out in zip(rows, cells, values):
        for at, text in enumerate(texts):
            if (value := WORDS.get(text.lower(), number(text, mark))) is None:
                raise InputError(
                    f'line {row.line}, column {columns[at] + 1} has {text[:40]!r} where a number '
                    'belongs. Correct it, or leave the cell empty if the joint was not seen.'
                )
            out[at] = value
    return values


def plain_values(texts: Iterable[str]) -> dict[str, int | str | None]:
    """Map each label or group to its commonest spelling, or to a number if all are whole numbers.

    Example:
        >>> plain_values(['10', '2.0', 'NaN']), plain_values(['02', 'Wave', 'wave', 'wave'])
        ({'10': 10, '2.0': 2, 'NaN': None}, {'wave': 'wave', '02': '02', 'Wave': 'wave'})
    """
    spellings: dict[str, str] = {}
    values: dict[str, int | str | None] = {}
    for text, _ in collections.Counter(texts).most_common():
        plain = unicodedata.normalize('NFKC', text)
        # Case tells single letters apart, as in finger spelling.
        key = plain.casefold().rstrip('.') if len(plain) > 1 else plain
        blank = key in ('', 'nan', 'n/a', '#n/a', '<na>')
        values[text] = None if blank else spellings.setdefault(key, text)
    whole = {text: _whole(key) for key, text in spellings.items()}
    if None in whole.values():
        return {
            text: unicodedata.normalize('NFC', str(v)) if v else None for text, v in values.items()
        }
    return {text: whole.get(str(value)) for text, value in values.items()}


def _whole(text: str) -> int | None:
    if not re.fullmatch(r'-?(0|[1-9]\d{0,14})(\.0+|(\.\d+)?e\+\d\d)?', text):
        return None
    return int(float(text)) if float(text).is_integer() else None
