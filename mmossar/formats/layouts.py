"""A layout from a user's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from mmossar.formats.reader import explained
from mmossar.formats.sources import File, walk
from mmossar.formats.table import column, rows_of
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

SUFFIXES = ('.json', '.csv', '.tsv', '.txt')
MAX_BYTES = 2**20

LayoutLike = Layout | str | Path | Mapping[str, Any]


class _Fields(msgspec.Struct, forbid_unknown_fields=True):
    joints: list[str] = []
    names: list[str] = []  # the same, as some call them
    parents: list[int | str | None] | dict[str, str | None] = []
    pairs: list[tuple[int, int]] = []
    dims: int | None = None
    tree: list[int] = []
    name: str = ''
    axes: str | None = None
    on_image: bool = False


def as_layout(layout: LayoutLike) -> Layout:
    """Take what :meth:`Layout.of` takes, or a JSON file or table of joints and their parents."""
    if not isinstance(layout, str | Path) or Path(layout).suffix.lower() not in SUFFIXES:
        return Layout.of(str(layout) if isinstance(layout, Path) else layout)
    if not Path(layout).is_file():
        raise InputError(f'There is no layout file at {layout}. Check the path.')
    (file,) = walk(layout)
    if file.size > MAX_BYTES:
        raise InputError(f'{file} is too large for a layout. Give a list of joints and parents.')
    with explained(None, file):
        fields = _json(file) if file.name.lower().endswith('.json') else _table(file)
        if (own := Layout(**fields)).axes != fields.get('axes'):
            raise InputError(f'it has dims {own.dims}, but other axes. Name each coordinate once.')
        return own


def _json(file: File) -> dict[str, Any]:
    try:
        fields = msgspec.structs.asdict(msgspec.json.decode(file.text(), type=_Fields))
    except msgspec.DecodeError as error:
        raise InputError(
            f'it is no layout ({error}). Write {{"joints": [...], "parents": [...]}}.'
        ) from None
    names, parents = fields.pop('names'), fields['parents']
    joints = fields['joints'] or names or list(parents)
    if isinstance(parents, dict):
        parents = list(map(parents.get, joints))
    return dict(fields, joints=joints, parents=parents, name=fields['name'] or 'custom')


def _table(file: File) -> dict[str, Any]:
    rows = [row.cells for row in rows_of(file.text())]
    start = next((at for at, row in enumerate(rows) if column(row, ['parent']) is not None), -1)
    header, rows = rows[start] if start >= 0 else [], rows[start + 1 :]
    name, parent = column(header, ['name', 'joint', 'keypoint']), column(header, ['parent'])
    joints = [(row + [''] * len(header))[name or 0] for row in rows]
    parents = [(row + [''] * (len(header) + 1))[1 if parent is None else parent] for row in rows]
    return dict(joints=joints, parents=[_parent(cell, joints) for cell in parents])


def _parent(cell: str, joints: list[str]) -> int | str | None:
    if cell in joints:
        return cell
    if cell.removeprefix('-').isdecimal():
        return int(cell)
    spelled = next((joint for joint in joints if joint.casefold() == cell.casefold()), cell)
    return None if cell.lower() in ('', '-', 'none', 'null') else spelled
