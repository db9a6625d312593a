"""Cells that hold a joint or a whole pose as a list, as pandas saves Python's and NumPy's."""

import io
import itertools
import re
from collections.abc import Iterator

from mmossar.formats.safe.bounded import check_items
from mmossar.formats.table import Row, cell, number, split_cells
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

WRAPPERS = re.compile(r'np\.\w+|array|tensor|dtype=[\w.]+')
ITEM = re.compile(r'[^\[\](),;\s]+')
PIXELS, MAX_CONFIDENCE = 10, 1.5


def spread_lists(
    head: str, rest: Iterator[str], delimiter: str, expected: Layout | None, whole: bool
) -> Iterator[str] | None:
    """A table's text with a titled column for each value of its lists, if it has any lists.

    Unless the file is read ``whole``, ``head`` may end within a row, and only its first is given.
    """
    if not re.search(r'[\[(]', head):
        return None
    header, *rows = split_cells(io.StringIO(head), delimiter)
    found = {at: [cell(row, at) for row in rows] for at in range(len(header.cells))}
    firsts = {at: first for at, own in found.items() if (first := next(filter(_is_list, own), ''))}
    if not firsts:
        return None
    sizes = {at: len(_items(first)) for at, first in firsts.items()}
    # The first closing bracket ends a joint, unless the list is flat.
    widths = {at: len(_items(first.partition(']')[0])) for at, first in firsts.items()}
    widths |= {at: len(_items(t.partition(')')[0])) for at, t in firsts.items() if t[:2] == '[('}
    triples = [[number(v) or 0 for v in _items(t)] for at, t in firsts.items() if widths[at] == 3]
    values = list(itertools.chain(*triples))
    flat = (expected and expected.dims == 2) or any(value > PIXELS for value in values)
    scored = flat and not any(value < 0 or value > MAX_CONFIDENCE for value in values[2::3])
    titles = []
    for at, title in enumerate(header.cells):
        size, width = sizes.get(at, 0), widths.get(at, 0)
        axes = 'xyc' if width == 3 and scored else 'xyzc'[:width]
        if 1 < width <= 4:
            joints = [f'{title} {n}' for n in range(size // width)] if size > width else [title]
            titles += [f'{joint} {axis}' for joint in joints for axis in axes]
        else:
            titles += [f'{title}{n}' for n in range(size)] or [title]

    def spread(row: Row) -> Iterator[str]:
        for at, text in enumerate(row.cells):
            own = _items(text) if at in sizes else [re.sub(r'[\t\n"]', ' ', text)]
            if at in sizes and len(own) != sizes[at]:
                if any(map(str.isdigit, text)):
                    raise InputError(
                        f'a list under {header.cells[at]} has {len(own)} values, and the first '
                        f'{sizes[at]}. Give each person a row, with the same joints.'
                    )
                own = [''] * sizes[at]
            yield from own

    def text_of(rows: list[Row]) -> str:
        check_items(len(rows) * len(titles))
        return ''.join('\t'.join(spread(row)) + '\n' for row in rows if row.cells != header.cells)

    later = (text_of(list(split_cells(io.StringIO(text), delimiter))) for text in rest)
    return itertools.chain(
        ['\t'.join(titles) + '\n' + text_of(rows[: None if whole else 1])], later
    )


def _items(text: str) -> list[str]:
    return ITEM.findall(WRAPPERS.sub('', text))


def _is_list(text: str) -> bool:
    items = _items(text) if text.endswith((']', ')')) else []
    return len(items) > 1 and all(number(item) is not None for item in items)
