"""The bounds of intervals: their titles, their values and their unit."""

import re
from collections.abc import Mapping, Sequence

from mmossar.formats.table import Row, cell, number
from mmossar.skeleton.names import spaced
from mmossar.utils.errors import InputError

WORDS = dict(
    start={'start', 'starts', 'starting', 'begin', 'beginning', 'onset', 'from', 'first', 'in'},
    stop={'stop', 'end', 'ends', 'ending', 'offset', 'to', 'last', 'finish', 'until', 'out'},
    duration={'duration', 'dur', 'length', 'len'},
)
# In the order in which a title's words count, as in "frame time (ms)".
UNITS = dict(
    milliseconds={'ms', 'msec', 'millis', 'millisecond', 'milliseconds'},
    minutes={'min', 'mins', 'minute', 'minutes'},
    seconds={'s', 'sec', 'secs', 'second', 'seconds', 'time', 'timestamp', 't'},
    frames={'frame', 'frames', 'f', 'index', 'idx'},
)
FILLERS = {
    *('action', 'activity', 'event', 'gesture', 'label', 'rep', 'clip', 'segment', 'interval'),
    *('video', 'image', 'id', 'no', 'num', 'number', 'of', 'at', 'point', 'hh', 'mm', 'ss'),
}
SECONDS = dict(milliseconds=0.001, minutes=60, seconds=1)
CLOCK = re.compile(r'(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)')
GROUPED = re.compile(r'\d{1,3}|[1-9]\d{0,2}([.,]\d{3})+')
NAME_THE_UNIT = 'Put the unit in the titles, as in start_frame, start_s or start_ms.'

Pair = tuple[float, float | None]


def title_words(title: str) -> set[str]:
    parted = re.sub('(frames?|time(?:stamp)?)', r' \1 ', spaced(title[:200]))
    return {*re.findall(r'[^\W\d_]+', re.sub(r'\b([tf])(start|end|stop)', r'\1 \2', parted))}


def bound_of(title: str) -> str | None:
    """Whether a title says ``start``, ``stop`` or ``duration``.

    Example:
        >>> [bound_of(title) for title in ('Onset (s)', 'endframe', 'length in ms', 'time to rest')]
        ['start', 'stop', 'duration', None]
    """
    words = title_words(title).difference(FILLERS, *UNITS.values())
    words = words - {'in'} or words
    return next((bound for bound, own in WORDS.items() if words and words <= own), None)


def unit_of(title: str) -> str | None:
    if 'ss' in (words := title_words(title)):  # ELAN's "ss.msec"
        return 'seconds'
    return next((unit for unit, own in UNITS.items() if words & own), None)


def is_bound(text: str) -> bool:
    """Whether a cell is a number, a time or a range of them."""
    return bool(re.fullmatch(r'\W*\d(?:[\W\dhmsef]|to|min|c)*', text[:200], re.IGNORECASE))


def value_of(text: str) -> float | None:
    """A number, or a time in seconds.

    Example:
        >>> [value_of(text) for text in ('30', '1,5', '01:02.5', '1:00:00', '1.5 s', 'soon')]
        [30.0, 1.5, 62.5, 3600.0, 1.5, None]
    """
    if clock := CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(',', '.')) for part in clock.groups('0'))
        return 3600 * hours + 60 * minutes + seconds
    value = number(re.sub(r'(?<=\d) ?s(ec)?$', '', text))
    return value if value is not None and abs(value) < 1e18 else None


def read_bounds(
    rows: Sequence[Row], titles: Sequence[str], roles: Mapping[str, int]
) -> tuple[list[Pair], str | None]:
    """Each row's start and exclusive stop, in frames or in seconds, and the unit in the table.

    The unit is None if the bounds are whole numbers whose titles name none.
    """
    indices = {bound: roles[bound] for bound in WORDS if bound in roles}
    units = {bound: _unit(rows, at, titles[at]) for bound, at in indices.items()}
    shared = next(filter(None, units.values()), None)
    if not any(unit_of(titles[at]) for at in indices.values()):
        _check_no_thousands(
            [text for row in rows for at in indices.values() if (text := cell(row, at))]
        )
    if len({unit == 'frames' for unit in units.values() if unit}) > 1:
        both = ' and '.join(f'{titles[indices[bound]]} in {units[bound]}' for bound in units)
        raise InputError(f'it has {both}. Give the bounds one unit.')
    values = {
        bound: _values(rows, at, titles[at], units[bound] or shared)
        for bound, at in indices.items()
    }
    inclusive = (
        'stop' in roles and shared not in SECONDS and 'last' in title_words(titles[roles['stop']])
    )
    pairs: list[Pair] = []
    for start, stop, duration in zip(*(values.get(bound, [None] * len(rows)) for bound in WORDS)):
        if duration is not None:
            stop = round((start or 0) + duration, 9)
        pairs.append((start or 0, stop if stop is None else stop + inclusive))
    return pairs, shared


def _unit(rows: Sequence[Row], index: int, title: str) -> str | None:
    texts = [text for row in rows if (text := cell(row, index))]
    if any(':' in text or text.endswith(('s', 'sec')) for text in texts):
        return 'frames' if unit_of(title) == 'frames' else 'seconds'
    if unit := unit_of(title):
        return unit
    return 'seconds' if any((value_of(text) or 0) % 1 for text in texts) else None


def _check_no_thousands(texts: list[str]) -> None:
    """Refuse 1,200, or 1.200 beside 900, unless another value shows that they are decimals."""
    marked = next((text for text in texts if not text.isdigit()), '')
    hundreds = any(text.isdigit() and len(text) == 3 for text in texts)
    if marked and (',' in marked or hundreds) and all(map(GROUPED.fullmatch, texts)):
        raise InputError(
            f'its bound {marked} may be seconds, or thousands of frames. {NAME_THE_UNIT}'
        )


def _values(rows: Sequence[Row], index: int, title: str, unit: str | None) -> list[float | None]:
    texts = [cell(row, index) for row in rows]
    if unit in ('frames', 'milliseconds') and all(map(GROUPED.fullmatch, filter(None, texts))):
        texts = [re.sub('[.,]', '', text) for text in texts]
    values: list[float | None] = []
    for row, text in zip(rows, texts):
        value = value_of(text)
        if text and (value is None or (unit not in SECONDS and (value % 1 or ':' in text))):
            belongs = 'a time such as 1.5 or 01:30' if unit in SECONDS else "a frame's number"
            raise InputError(
                f'line {row.line} has {text[:40]!r} under {title}, where {belongs} belongs. '
                'Correct the cell, or the title if the column bounds no interval.'
            )
        if value is not None:
            value = round(value * SECONDS[unit], 9) if unit in SECONDS else int(value)
        values.append(value)
    return values
