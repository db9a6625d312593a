"""Which column of an annotation table has which role: from its values, with titles as hints."""

import itertools
import re
from collections.abc import Sequence

from mmossar.formats.annotations.bounds import (
    UNITS,
    WORDS,
    bound_of,
    is_bound,
    title_words,
    unit_of,
    value_of,
)
from mmossar.formats.annotations.header import TITLES, Table, named
from mmossar.formats.reader import Columns
from mmossar.formats.table import cell, column
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

ROLES = ('file', 'label', 'group', 'start', 'stop', 'track')
# Words of titles under which numbers bound no interval, and text is no label.
RATES = {'rate', 'fps'}
COUNTS = {'num', 'n', 'count', 'total', *RATES, *WORDS['duration']}
FACTS = {
    *('age', 'height', 'weight', 'width', 'size', 'resolution', 'sex', 'gender', 'hand', 'side'),
    *('camera', 'cam', 'view', 'take', 'trial', 'session', 'rep', 'reps', 'repetition', 'date'),
    *('year', 'score', 'confidence', 'quality', 'fold', 'split', 'subset', 'set', 'id', 'index'),
    *('note', 'notes', 'comment', 'comments', 'description', 'source', 'url', 'unnamed'),
    'nearest',
    *itertools.chain(*TITLES.values()),
}
TIMES = set().union(*UNITS.values()) - {'index'}
WHOLE = re.compile(r'(-?\d+(\.0+)?|[a-z].*)?', re.IGNORECASE)
PREFERRED = ('frames', None, *UNITS)  # units, where a table gives its bounds in several
ADD_A_HEADER = 'Add a header, such as file,label,group,start_frame,stop_frame.'


def assign_roles(table: Table, columns: Columns) -> tuple[list[str], dict[str, int], list[int]]:
    """Return the titles, the index of each role's column, and the unused columns.

    Without a header, a column's title is its number. Besides ``ROLES``, there is ``duration``.
    """
    width = max([len(table.titles), *(len(row.cells) for row in table.rows)])
    titles = [text or str(at + 1) for at, text in itertools.zip_longest(range(width), table.titles)]
    roles = dict(file=table.file)
    for role in ROLES[1:]:
        if role in columns:
            if not (found := named(titles, columns[role])):
                raise InputError(
                    f'it has no column {columns[role]}. Choose from: {listed(titles)}.'
                )
            roles[role] = found[0]
    taken = {*roles.values(), *named(titles, columns.get('ignore', ()))}
    cells = {at: [cell(row, at) for row in table.rows] for at in range(width) if at not in taken}
    free = {at: texts for at, texts in cells.items() if any(texts)}
    if table.titles or table.file == 1:
        _drop_row_numbers(table, free)
    if table.titles:
        _bounds_by_titles(titles, roles, free)
        _rest_by_titles(titles, roles, free)
    else:
        _by_order(table, titles, roles, free)
    return titles, roles, list(free)


def _bounds_by_titles(titles: list[str], roles: dict[str, int], free: dict[int, list[str]]) -> None:
    """Move the columns of the bounds from ``free`` to ``roles``."""
    bounds = {
        at: bound
        for at, texts in free.items()
        if (bound := bound_of(titles[at])) and any(map(str.isdigit, ''.join(texts)))
    }
    if 'start' not in (*roles, *bounds.values()):  # An offset ends what an onset began.
        for at in [at for at in bounds if 'offset' in title_words(titles[at])]:
            bounds[at] = 'start' if 'duration' in bounds.values() else 'unknown'
    for bound in WORDS:
        own = sorted(
            (PREFERRED.index(unit_of(titles[at])), at) for at in bounds if bounds[at] == bound
        )
        lasts = 'start' in roles and 'stop' not in roles
        if own and bound not in roles and (bound != 'duration' or lasts):
            if own[1:] and own[0][0] == own[1][0]:
                raise InputError(
                    f'its columns {titles[own[0][1]]} and {titles[own[1][1]]} may both be the '
                    f'{bound}. Give each interval a row, or choose with --columns {bound}=TITLE.'
                )
            roles[bound] = own[0][1]
            del free[roles[bound]]


def _rest_by_titles(titles: list[str], roles: dict[str, int], free: dict[int, list[str]]) -> None:
    """Move the other roles' columns, and refuse to leave one that may be a bound or the label."""
    for role, hints in TITLES.items():
        left = [title * (at in free) for at, title in enumerate(titles)]
        if role not in roles and (index := column(left, hints)) is not None:
            roles[role] = index
            del free[index]
    bounded = len(roles.keys() & WORDS)
    unknown = [at for at in free if not _is_fact(titles[at], lone=not bounded)]
    numeric = [at for at in unknown if _is_numeric(free[at])]
    texts = [at for at in unknown if at not in numeric]
    if numeric and bounded < 2:
        raise InputError(
            f'its column{"s" * (len(numeric) > 1)} {listed(titles[at] for at in numeric)} may '
            'bound intervals, or be something else. Use the titles start and stop, or say which '
            f'with --columns start=TITLE,stop=TITLE or --columns ignore={titles[numeric[0]]}.'
        )
    if 'label' not in roles and texts:
        if texts[1:]:
            raise InputError(
                f'any of its columns {listed(titles[at] for at in texts)} may be the label. '
                'Use the title label, or say which with --columns label=TITLE.'
            )
        roles['label'] = texts[0]
        del free[texts[0]]


def _by_order(
    table: Table, titles: list[str], roles: dict[str, int], free: dict[int, list[str]]
) -> None:
    """Two neighbouring columns that rise in every row are bounds, and the rest keep their order."""
    pairs = [at for at in free if at + 1 in free and rises(free[at], free[at + 1])]
    if pairs and not roles.keys() & WORDS:
        at = max(pairs, key=lambda at: (len({*free[at]}) + len({*free[at + 1]}), at))
        whole = all(text.isdigit() for text in free[at] + free[at + 1])
        if whole and len(free) == 2 and 'label' not in roles and not table.in_blocks:
            raise InputError(
                f'its columns {titles[at]} and {titles[at + 1]} may be a label and a group, or a '
                f'start and a stop. {ADD_A_HEADER}'
            )
        roles.update(start=at, stop=at + 1)
        del free[at], free[at + 1]
    for at, texts in list(free.items()):
        role = next((role for role in ('label', 'group', 'track') if role not in roles), None)
        if at > roles.get('stop', len(titles)):  # Here a number may be a group or a track.
            fits = role != 'group' or not _is_numeric(texts)
        else:
            fits = role != 'track'
        measures = _is_numeric(texts) and not all(map(WHOLE.fullmatch, texts))
        if role is None or measures or not fits:
            raise InputError(f'it has no header to say what column {titles[at]} is. {ADD_A_HEADER}')
        roles[role] = at
        del free[at]


def _is_fact(title: str, lone: bool) -> bool:
    """Whether a title says that its column is no bound. ``lone``: the table has no other bound."""
    words = title_words(title)
    if words & COUNTS:
        return lone or bool(words & RATES)
    return bool(words & FACTS) and not words & (TIMES | WORDS['start'] | WORDS['stop'])


def _is_numeric(texts: list[str]) -> bool:
    return 2 * sum(map(is_bound, texts)) >= sum(map(bool, texts))


def _drop_row_numbers(table: Table, free: dict[int, list[str]]) -> None:
    """Pass over a first column of distinct whole numbers with no title, as pandas writes it."""
    texts = free.get(0, [''])
    if not any(table.titles[:1]) and all(map(str.isdigit, texts)) and len({*texts}) == len(texts):
        del free[0]


def rises(starts: Sequence[str], stops: Sequence[str]) -> bool:
    pairs = zip(map(value_of, starts), map(value_of, stops))
    return all(start is not None and stop is not None and start < stop for start, stop in pairs)
