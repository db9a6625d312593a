"""ELAN's ``.eaf`` files, and what it exports as tab-delimited text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from mmossar.formats.annotations.bounds import bound_of, read_bounds, unit_of, value_of
from mmossar.formats.annotations.header import TITLES
from mmossar.formats.annotations.tools.marks import Mark
from mmossar.formats.sources import File
from mmossar.formats.table import PREAMBLE, Row, cell, column, rows_of
from mmossar.utils.errors import InputError

TITLE = 'ELAN'
TIME_TITLE = re.compile(
    r'(begin.?time|end.?time|duration)[- _]+(hh|ss|msec|pal|ntsc)', re.IGNORECASE
)
# A time as hours, as seconds and as milliseconds, which is the order of their columns.
TIMES = (r'\d+:\d\d:\d\d[.,]\d+', 1), (r'\d+([.,]\d+)?', 1), (r'\d+', 0.001)
MEDIA_LINE = re.compile(r'#(.*) -- offset: (-?\d+)')
FILE_LINE = re.compile(r'#?(.*\.eaf)', re.IGNORECASE)


def takes(head: str) -> bool:
    """Whether text has ELAN's titles, or its times beside the name of a document or of media."""
    rows = rows_of(head)[:PREAMBLE]
    if header := _header(rows):
        is_list = column(header.cells, TITLES['file']) is not None and '.eaf' not in head.lower()
        return not is_list
    return bool(re.search(r'(?i)\.eaf\b| -- offset: ', head) and has_times(rows))


def read(file: File) -> Iterator[Mark]:
    return _document(file) if file.name.lower().endswith('.eaf') else _text(file)


def _header(rows: list[Row]) -> Row | None:
    return next((row for row in rows[:PREAMBLE] if any(map(TIME_TITLE.match, row.cells))), None)


def _stem(name: str) -> str:
    return re.split(r'[/\\]', name)[-1].rpartition('.')[0]


def _document(file: File) -> Iterator[Mark]:
    """Times are those of the first video, which ELAN may play from an offset."""
    try:
        root = ElementTree.fromstring(file.content(), ElementTree.XMLParser(target=_Builder()))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(error) from None
    media = [each.attrib for each in root.iter('MEDIA_DESCRIPTOR')]
    video = min(media, key=lambda each: 'audio' in each.get('MIME_TYPE', ''), default={})
    urls = (video.get(key) for key in ('RELATIVE_MEDIA_URL', 'MEDIA_URL'))
    names = *(unquote(url) for url in urls if url), _stem(file.name)
    origin = int(video.get('TIME_ORIGIN', 0))
    slots = {each.get('TIME_SLOT_ID'): each.get('TIME_VALUE') for each in root.iter('TIME_SLOT')}
    found = {each.get('ANNOTATION_ID'): each for each in root.iterfind('TIER/ANNOTATION/*')}
    for tier in root.iter('TIER'):
        for each in tier.iterfind('ANNOTATION/*'):
            aligned = each
            for _ in range(PREAMBLE):  # A dependent tier has the times of its parents.
                aligned = found.get(aligned.get('ANNOTATION_REF', ''), aligned)
            bounds = [slots.get(aligned.get(f'TIME_SLOT_REF{end}', '')) for end in (1, 2)]
            if all(bounds):
                start, stop = ((int(str(time)) + origin) / 1000 for time in bounds)
                label = ' '.join(each.findtext('ANNOTATION_VALUE', '').split())
                person, name = (tier.get(key, '').strip() for key in ('PARTICIPANT', 'TIER_ID'))
                yield Mark(names, start, stop, label, person, name)


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError('it declares a document type, as ELAN never does')


def _text(file: File) -> Iterator[Mark]:
    """Lines of one cell name the document or the media of the rows below them."""
    rows = rows_of(file.text())
    header = _header(rows)
    body = [row for row in rows if any(row.cells[1:]) and row.line > (header.line if header else 0)]
    marks = defaultdict(list)
    for mark in _by_column(header.cells, body) if header else _by_row(body):
        marks[mark.line].append(mark)
    names, after_rows = [_stem(file.name)], True
    for row in rows:
        media, document = MEDIA_LINE.fullmatch(row.cells[0]), FILE_LINE.fullmatch(row.cells[0])
        if row.line in marks:
            after_rows = True
            own = [_stem(text) for text in row.cells if FILE_LINE.fullmatch(text)]
            named = *names[:-1], *own[:1], *(names[-1:] if not own else ())
            yield from (mark._replace(names=named) for mark in marks[row.line])
        elif media or document:
            names, after_rows = [_stem(file.name)] if after_rows else names, False
            if document:
                names[-1] = _stem(document[1])
            elif media and int(media[2]):
                raise InputError(
                    f'line {row.line} has a media offset, which its times may or may not '
                    'include. Give the .eaf file.'
                )
            elif media:
                names.insert(-1, unquote(media[1]))


def _by_column(titles: list[str], rows: list[Row]) -> Iterator[Mark]:
    """Each tier has a column."""
    times = [at for at, title in enumerate(titles) if TIME_TITLE.match(title)]
    roles = {str(bound_of(titles[at])): at for at in times[::-1] if unit_of(titles[at])}
    if 'start' not in roles or not roles.keys() & {'stop', 'duration'}:
        raise InputError('it lacks a begin or an end time. Export both, as ss.msec.')
    if 'stop' in roles:
        roles.pop('duration', None)
    for row, (start, stop) in zip(rows, read_bounds(rows, titles, roles)[0]):
        for at in sorted({*range(len(titles))} - {*times}):
            if (label := cell(row, at)) and not FILE_LINE.fullmatch(label):
                yield Mark((), start, stop or 0, label, tier=titles[at], line=row.line)


def _by_row(rows: list[Row]) -> Iterator[Mark]:
    """A row has the tier, the participant, the times and the value, with no header."""
    if not (times := _find_times(rows)):
        raise InputError('not every row has its begin and end time in the same columns.')
    for row in rows:
        start, stop = (value_of(row.cells[at]) or 0 for at in (times.start, times.stop))
        tier, person, *_ = *row.cells[: times.start], ''
        bounds = round(start * times.scale, 9), round(stop * times.scale, 9)
        yield Mark((), *bounds, cell(row, times.value), person, tier, row.line)


class _Times(NamedTuple):
    start: int
    stop: int
    value: int
    scale: float


def has_times(rows: list[Row]) -> bool:
    """Whether all rows have ELAN's times, or most do after a tier, so that the rest are faulty."""
    some = [row for row in rows[:PREAMBLE] if any(row.cells[1:])]
    timed = [row for row in some if value_of(row.cells[0]) is None and _find_times([row])]
    return 2 * len(timed) > len(some) or bool(_find_times(rows))


def _find_times(rows: list[Row]) -> _Times | None:
    """The columns of a table with no header. Each time may be there in up to four forms."""
    rows = [row for row in rows if any(row.cells[1:])]
    cells = {at: [cell(row, at) for row in rows] for at in range(1, 11)}
    for pattern, scale in TIMES if rows else ():
        columns = {
            at: [value_of(text) or 0 for text in texts]
            for at, texts in cells.items()
            if all(re.fullmatch(pattern, text) for text in texts)
            and (scale < 1 or not all(map(str.isdigit, texts)))
        }
        for start, stop in ((at, at + step) for at in (1, 2) for step in (1, 2, 3, 4)):
            if start not in columns or stop not in columns:
                continue
            lengths = [end - begin for begin, end in zip(columns[start], columns[stop])]
            said = columns.get(after := 2 * stop - start)
            lasts = said and all(abs(one - other) < 0.002 for one, other in zip(lengths, said))
            # Whole numbers alone may as well be frames.
            if min(lengths) > 0 and (lasts or scale == 1):
                return _Times(start, stop, after + (stop - start) * bool(lasts), scale)
    return None
