"""Tables with a row for each joint."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from mmossar.formats.safe.bounded import check_items
from mmossar.formats.table import Row, cell, words
from mmossar.formats.tables.columns import Column, changes, combined, first_rows, hint
from mmossar.formats.tables.joints import PARTS, arrange
from mmossar.formats.tables.poses import Poses
from mmossar.formats.tables.titles import FILLERS
from mmossar.poses.clip import check_size
from mmossar.skeleton import Layout
from mmossar.skeleton.names import known_name
from mmossar.utils.errors import InputError

VAGUE = ('name', 'id', 'index', 'idx')  # titles that may be the joint's
MIN_CYCLE = 5  # joints


def may_name_joints(titles: Sequence[str], sample: Sequence[Row]) -> bool:
    """Whether a column is titled as the joints' is, or goes through the same values in turn."""

    def cycles(cells: list[str]) -> bool:
        period = len(set(cells))
        return MIN_CYCLE <= period <= len(cells) - MIN_CYCLE and cells[period:] == cells[:-period]

    return any(_rank(title) < 2 for title in titles) or any(
        cycles([cell(row, at) for row in sample[:-1]]) for at in range(len(titles))
    )


def _rank(title: str) -> int:
    return 0 if hint(title)[0] == 'joint' else 1 if ''.join(words(title)) in VAGUE else 2


def pivot(
    columns: list[Column], poses: Poses, expected: Layout | None
) -> tuple[list[Column], Layout | None, list[Column]]:
    """Gather the rows into poses.

    Returns:
        The columns that say something of a whole pose, with a row for each; the layout; and the
        columns that name the joints.
    """
    naming = _naming(columns, len(poses.digests))
    cells = combined(len(poses.digests), *(column.codes for column in naming))
    examples = first_rows(cells)
    check_size('in the table', 0, 0, len(examples), 2)
    spelled = {cells[row]: _name(naming, row) for row in np.sort(examples)}
    names = list(dict.fromkeys(spelled.values()))
    joints = np.array([names.index(spelled[code]) for code in range(len(examples))], np.int16)[
        cells
    ]
    firsts = first_rows(joints)
    keys = [c for c in columns if c not in naming and _is_of_poses(c, joints, firsts)]
    numbers = _number_poses(combined(len(joints), *(c.codes for c in keys)), joints, poses.digests)
    starts = first_rows(numbers)
    check_items(len(starts) * len(firsts) * 2)
    rows = np.full((len(starts), len(firsts) + 1), -1, np.int32)
    rows[numbers, joints] = np.arange(len(joints), dtype=np.int32)
    named = [at for at, name in enumerate(names) if name]
    layout, order = arrange([names[at] for at in named], poses.indices.shape[-1] - 1, expected)
    poses.rows = rows[:, np.array([*named, -1])[order]]
    poses.digests = np.append(poses.digests, 0)[poses.rows].sum(1)
    return [column.at(starts) for column in keys], layout, naming


def _naming(columns: list[Column], size: int) -> list[Column]:
    """The joint's column, after that of Holistic's part if there is one."""
    if stated := [column for column in columns if column.stated and column.role == 'joint']:
        return stated
    free = [c for c in columns if not c.stated and c.role in (None, 'joint') and c.varies]
    parts = [c for c in free if len(c.texts) <= 5 and _are_parts(c)][:1]

    def rank(column: Column) -> tuple:
        # A name says more than a number. An index never repeats, and a track seldom changes.
        repeats, changing = len(column.texts) <= size / 2, changes(column.codes).mean() > 0.5
        title = _rank(column.title)
        return title > 0, not repeats, not changing, title, column.is_numeric

    if not (others := [column for column in free if column not in parts]):
        raise InputError(
            'it has one x and one y in a row, but no column that tells the joints apart. '
            'Name it with --columns joint=TITLE.'
        )
    return [*parts, min(others, key=rank)]


def _are_parts(column: Column) -> bool:
    names = {'_'.join(words(text.decode())) for text in column.texts}
    return bool(names & {'pose', 'body', 'face'}) or all(PARTS.match(f'{n}_') for n in names)


def _name(naming: list[Column], row: int) -> str:
    texts = [unicodedata.normalize('NFKC', c.texts[c.codes[row]].decode()) for c in naming]
    parts = [word for text in texts for word in words(re.sub(r'\.0+$', '', text)) if texts[-1]]
    kept = [word for word in parts if word not in FILLERS and word != 'body'] or parts
    return known_name(name := '_'.join(kept)) or name


def _is_of_poses(column: Column, joints: np.ndarray, firsts: np.ndarray) -> bool:
    """Whether a column has one value for a pose, unlike a row's index or a joint's state."""
    size, count = len(joints), len(firsts)
    if column.stated or column.role == 'frame' or not column.varies:
        return True
    if len(column.texts) > size / 2 or (column.codes == column.codes[firsts][joints]).all():
        return False
    if column.role in ('joint', None) and not column.is_handedness:
        in_runs = changes(column.codes).sum() <= 2 * size / count
        return bool(in_runs or len(column.texts) >= max(size / count / 2, MIN_CYCLE))
    return True


def _number_poses(keys: np.ndarray, joints: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Number each row's pose, in the table's order. A joint that comes again starts another."""
    if combined(len(keys), keys, joints).max() + 1 < len(keys):
        order = np.argsort(keys, kind='stable')
        starts = changes(keys[order])
        seen: set[int] = set()
        before = None
        for at, row in enumerate(zip(joints[order], digests[order])):
            if starts[at] or (row[0] in seen and row != before):  # A row may be there twice.
                starts[at], seen = True, set()
            seen.add(row[0])
            before = row
        keys = np.empty_like(keys)
        keys[order] = np.cumsum(starts) - 1
    return np.argsort(np.argsort(first_rows(keys))).astype(np.int32)[keys]
