"""The rows and numbers of a CSV file, as a spreadsheet or a script saved it."""

import collections
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mmossar.formats.safe.bounded import check_items
from mmossar.skeleton.names import spaced
from mmossar.utils.errors import InputError

BLANKS = {'', '-', 'na', 'n/a', '#n/a', '<na>', 'nan', 'none', 'null', '\\n'}
ENDINGS = ('', 'name', 's', 'id', 'number', 'num', 'no', 'index', 'idx', 'ms')
TOTALS = {'total', 'totals', 'sum', 'mean', 'average'}
MAX_TITLE = 200  # characters that are looked at
ROW = 2  # what a row itself counts towards the limit on values
GROUPED = re.compile(r'-?[1-9]\d{0,2},\d{3}')


class Row(NamedTuple):
    line: int
    cells: list[str]


def rows_of(text: str, blanks: bool = False) -> list[Row]:
    """Split text into stripped cells; comments, empty rows and a total go.

    With ``blanks``, a row of delimiters alone is kept: it is how pandas writes a row of NaN.
    """
    lines = [line for line in text[: 2**16].splitlines()[:200] if line.strip()]
    bare = [re.sub('"[^"]*"', '', line) for line in lines]
    # A comma comes last, as it may be a decimal mark.
    delimiter = next((d for d in '\t;|,' if 2 * sum(d in line for line in bare) > len(bare)), None)
    delimiter = delimiter or max(',\t; ', key=''.join(bare).count)
    check_items(text.count(delimiter) + ROW * max(text.count('\n'), text.count('\r')))
    table = csv.reader(io.StringIO(text, newline=''), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(table.line_num, [cell.strip() for cell in cells]) for cells in table]
    except csv.Error as error:
        raise ValueError(f'line {table.line_num}: {error}') from None
    rows = [row for row in rows if any(row.cells) or (blanks and len(row.cells) > 1)]
    rows = [row for row in rows if not re.match('# |\x1a', row.cells[0])]
    return rows[:-1] if rows and rows[-1].cells[0].lower() in TOTALS else rows


def words(title: str) -> list[str]:
    """The words of a column's title, in lower case, without a unit in brackets.

    Example:
        >>> words('leftWrist_X (px)'), words('x12')
        (['left', 'wrist', 'x'], ['x', '12'])
    """
    title = re.sub(r'\s*[(\[][^\d]{2,}[)\]]$|\s*[(\[]m[)\]]$', '', title[:MAX_TITLE])
    return re.findall(r'\d+|[^\W\d_]+', spaced(title))


def column(header: Sequence[str], titles: Iterable[str]) -> int | None:
    """The place of the first of ``titles`` that the header has, in any spelling."""
    keys = [''.join(words(title)) for title in header]
    spellings = (title + ending for title in titles for ending in ENDINGS)
    return next((keys.index(spelling) for spelling in spellings if spelling in keys), None)


def cell(row: Row, place: int | None) -> str:
    return row.cells[place] if place is not None and place < len(row.cells) else ''


def number(text: str) -> float | None:
    """A cell's value, with a decimal point or comma. A blank is NaN, and text is None."""
    if text.lower() in BLANKS:
        return np.nan
    text = re.sub(r"[\s'’]", '', text).replace('−', '-')
    if ',' in text and '.' in text:
        text = text.replace(min(',.', key=text.rindex), '')
    try:
        return float(text.replace(',', '.'))
    except ValueError:
        return None


def numbers(rows: Sequence[Row], places: Sequence[int]) -> np.ndarray:
    """The values in some columns, [rows, places]."""
    cells = [[row.cells[place] or 'nan' for place in places] for row in rows]
    try:
        return np.array(cells, np.float64).reshape(len(rows), len(places))
    except ValueError:
        pass
    # Where points mark the decimals, the comma of 1,234 groups thousands.
    points = any(re.fullmatch(r'-?\d*\.\d+', text) for texts in cells for text in texts)
    values = np.empty((len(rows), len(places)))
    for row, texts, out in zip(rows, cells, values):
        for at, text in enumerate(texts):
            value = number(text.replace(',', '') if points and GROUPED.fullmatch(text) else text)
            if value is None:
                raise InputError(
                    f'line {row.line}, column {places[at] + 1} has {text[:40]!r} where a number '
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
