"""The columns beside the coordinates: what their cells hold, and what their titles suggest."""

import contextlib
import datetime
import fnmatch
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmossar.formats.reader import Columns
from mmossar.formats.table import (
    BLANKS,
    ENDINGS,
    MAX_TITLE,
    decimal_mark,
    number,
    plain_values,
    words,
)

LABELS = ('label', 'class', 'action', 'activity', 'gesture', 'exercise', 'category')
GROUPS = ('group', 'subject', 'participant', 'performer', 'actor', 'user')
TEXT_LABELS = ('sign', 'letter', 'posture', 'pose', 'behavior', 'behaviour')  # if not numbers
# For each role the titles that suggest it, the likeliest first.
HINTS = dict(
    label=(*LABELS, 'target', 'y', *TEXT_LABELS),
    group=(*GROUPS, 'signer', 'patient', 'athlete', 'volunteer'),
    clip=(
        *('clip', 'video', 'sequence', 'recording', 'trial', 'sample', 'session', 'take'),
        *('file', 'path', 'seq', 'vid'),
    ),
    frame=('frame',),
    time=('timestamp', 'time', 'elapsed', 'second', 'sec', 'ms', 'milli', 't'),
    image=('image', 'img', 'photo', 'picture'),
    track=('track', 'tracking', 'body', 'individual', 'instance', 'person', 'player'),
    joint=('landmark', 'joint', 'keypoint', 'bodypart', 'node', 'marker', 'point', 'kp', 'lm'),
    fps=('fps', 'framerate'),
    width=('imagewidth', 'imgwidth', 'framewidth', 'videowidth'),
    height=('imageheight', 'imgheight', 'frameheight', 'videoheight'),
)
SUFFIXES = (*ENDINGS[1:], 'nr', 'file', 'path', 'sec', 'second', 'us', 'ns', 'milli')
TABLE_ROLES = ('clip', 'frame', 'time', 'track', 'label', 'group', 'joint', 'ignore')
IMAGES = re.compile(r'.*\.(jpe?g|png|bmp|webp|tiff?|heic)', re.IGNORECASE)
VIDEOS = re.compile(r'.*\.(mp4|avi|mov|mkv|webm|csv|json|npy)', re.IGNORECASE)
CLOCK = re.compile(r'(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)')
HOUR = 3600
HEADER = 'the repeated header'  # the name of a column that counts them
SIDES = {'left', 'right', 'l', 'r', ''}

Packed = tuple[np.ndarray, np.ndarray]


@functools.lru_cache(maxsize=1024)
def hint(title: str) -> tuple[str | None, int, str]:
    """The role that a title suggests, how late it is among that role's titles, and which it is.

    Example:
        >>> hint('Session ID'), hint('frame_width')[0], hint('angle')[0]
        (('clip', 6, 'session'), 'width', None)
    """
    key = ''.join(words(title))
    for role, stems in HINTS.items():
        if found := re.fullmatch(f'({"|".join(stems)})({"|".join(SUFFIXES)}){{0,2}}', key):
            return role, stems.index(found[1]), found[1]
    return None, 0, ''


def find_stated(titles: Sequence[str], columns: Columns) -> tuple[dict[int, str], list[str]]:
    """The role that the user gave each column, and the names that fit none.

    A name is a title, a pattern such as ``world_*``, or a column's number from 1.
    """
    stated: dict[int, str] = {}
    lacking = []
    for role in TABLE_ROLES:
        given = columns.get(role, ())
        for name in map(str, [given] if isinstance(given, str | int) else given):
            found = [at for at, title in enumerate(titles) if title == name]
            found = found or [
                at
                for at, title in enumerate(titles)
                if fnmatch.fnmatchcase(title.casefold(), name.casefold())
                or (title and words(title) == words(name) and '*' not in name)
            ]
            if name.isdecimal() and 0 < int(name) <= len(titles):
                found = found or [int(name) - 1]
            stated |= dict.fromkeys(found, role)
            if not found:
                lacking.append(f'{role}={name}')
    return stated, lacking


def packed(cells: Sequence[str]) -> Packed:
    """The distinct cells of a batch in UTF-8, and each row's index among them."""
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    texts = (cell.strip().strip('"')[-MAX_TITLE:] for cell in codes)
    encoded = np.array([b'' if text == 'nan' else text.encode() for text in texts], 'S')
    return encoded, np.fromiter(map(codes.get, cells), np.min_scalar_type(len(codes)), len(cells))


@dataclass(eq=False)
class Column:
    """A column of N rows.

    Attributes:
        name: What ``--columns`` calls it: its title, or else its number.
        texts, codes: Its distinct cells in UTF-8, and each row's index among them, [N].
        role: What the user states it to be or, without ``stated``, what it seems to be.
    """

    name: str
    title: str
    texts: np.ndarray
    codes: np.ndarray
    role: str | None = None
    stated: bool = False

    @classmethod
    def of(cls, index: int, title: str, batches: Sequence[Packed], role: str | None) -> 'Column':
        texts, recoded = np.unique(np.concatenate([own for own, _ in batches]), return_inverse=True)
        tables = np.split(recoded.astype(np.int32), np.cumsum([len(own) for own, _ in batches]))
        codes = np.concatenate([table[own] for table, (_, own) in zip(tables, batches)])
        column = cls(title or str(index + 1), title, texts, codes, role, bool(role))
        column.role = role or column._likely_role()
        return column

    def _likely_role(self) -> str | None:
        role, _, word = hint(self.title)
        last = self.texts[-1].decode() if len(self.texts) else ''
        if role in (None, 'clip') and IMAGES.fullmatch(last):
            return 'image'
        if role is None and VIDEOS.fullmatch(last):
            return 'clip'
        if role is None and CLOCK.search(last):
            return 'time'
        if role == 'label' and self.is_numeric:
            return None if word in TEXT_LABELS or not self.is_whole else role
        return role

    def __str__(self) -> str:
        return self.name if self.title and not self.title.isdecimal() else f'column {self.name}'

    def at(self, rows: np.ndarray) -> 'Column':
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, texts=self.texts[used], codes=codes)

    @property
    def blank(self) -> np.ndarray:
        return (self.texts == b'')[self.codes]

    @property
    def varies(self) -> bool:
        return len(self.texts) > 1 + (self.texts[0] == b'')

    @property
    def is_numeric(self) -> bool:
        return self._numbers is not None

    @property
    def is_whole(self) -> bool:
        values = self._numbers
        return values is not None and not (np.abs(values - values.round()) > 0).any()

    @property
    def is_handedness(self) -> bool:
        return len(self.texts) < 8 and {text.decode().lower() for text in self.texts} <= SIDES

    @functools.cached_property
    def _numbers(self) -> np.ndarray | None:
        mark = decimal_mark(t.decode() for t in self.texts[:: len(self.texts) // 1000 + 1].tolist())
        if mark != ',' and b'_' not in self.texts.tobytes():
            with contextlib.suppress(ValueError):
                values = np.where(self.texts == b'', b'nan', self.texts).astype(np.float64)
                return np.where(np.isfinite(values), values, np.nan)
        values = np.empty(len(self.texts))
        for at, text in enumerate(self.texts):
            if (value := number(text.decode(), mark)) is None:
                return None
            values[at] = value if np.isfinite(value) else np.nan
        return values

    @functools.cached_property
    def values(self) -> np.ndarray | None:
        """Each row's number, time of day in seconds, or number within a name. A blank is NaN."""
        if self._numbers is not None:
            return self._numbers[self.codes]
        if self.is_clock:
            times = np.fromiter((_seconds(text.decode()) for text in self.texts), float)
            times = times[self.codes]
            # A clock may start again on the hour, as it does at midnight.
            steps, within = np.diff(times, prepend=times[:1]), times % HOUR
            wraps = (steps < 0) & (within <= 1) & (np.roll(within, 1) >= HOUR - 1)
            return times - HOUR * np.where(wraps, np.floor(steps / HOUR), 0).cumsum()
        return self._names[1][self.codes] if self._names and not self.fault else None

    @property
    def fault(self) -> str | None:
        """A cell that lacks the number, alone or within a name, that most of the others have."""
        for lacks in (lambda text: number(text) is None, lambda text: not _digits(text)):
            odd = (text for text in map(bytes.decode, self.texts) if text and lacks(text))
            some = self.texts[:: len(self.texts) // 99 + 1]
            if 2 * sum(lacks(text.decode()) for text in some) < len(some):
                return next(odd, None)
        return None

    @property
    def is_clock(self) -> bool:
        return self.role == 'time' and bool(CLOCK.search(self.texts[-1].decode()))

    @property
    def stems(self) -> np.ndarray | None:
        """For names such as ``take2/15.jpg``, a code for what stands before each row's number."""
        named = not (self.is_numeric or self.is_clock) and self._names
        return named[0][self.codes] if named else None

    @functools.cached_property
    def _names(self) -> tuple[np.ndarray, np.ndarray] | None:
        ends = [_digits(text.decode())[::-1] for text in self.texts[:: len(self.texts) // 99 + 1]]
        # The number is the last one that varies, which the 1080 of frame7_1080p does not.
        varying = (
            at for at, own in enumerate(zip(*filter(None, ends))) if len({*map(str, own)}) > 1
        )
        back = next(varying, 0)
        stems: dict[str, int] = {}
        codes, values = np.zeros(len(self.texts), np.int32), np.full(len(self.texts), np.nan)
        for at, text in enumerate(map(bytes.decode, self.texts)):
            if text.lower() not in BLANKS:
                if len(found := list(re.finditer(r'\d+', _without_suffix(text)))) <= back:
                    return None
                codes[at] = stems.setdefault(text[: found[-1 - back].start()], len(stems))
                values[at] = float(found[-1 - back][0])
        return codes, values

    def plain(self) -> tuple[list[int | str | None], np.ndarray]:
        """The distinct labels or groups, whatever their spelling, and each row's index there."""
        texts = [text.decode() for text in self.texts]
        plain = plain_values(map(texts.__getitem__, self.codes))
        indices = {value: at for at, value in enumerate(dict.fromkeys(plain.values()))}
        return list(indices), np.array([indices.get(plain.get(t), 0) for t in texts])[self.codes]


def _without_suffix(name: str) -> str:
    return re.sub(r'\.[A-Za-z]\w*$', '', name)


def _digits(name: str) -> list[str]:
    return re.findall(r'\d+', _without_suffix(name))


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        moment = datetime.datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    if not (found := CLOCK.search(text)):
        return np.nan
    return HOUR * float(found[1] or 0) + 60 * float(found[2]) + float(found[3].replace(',', '.'))


def counts(values: np.ndarray) -> bool:
    """Whether numbers rise throughout, or rise in even steps and now and then start again.

    Example:
        >>> [counts(np.array(v)) for v in ([0, 1, 1, 5], [0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 2, 1])]
        [True, True, False]
    """
    steps = np.diff(values)
    steps = steps[np.abs(steps) > 0]
    falls = steps < 0
    if falls.all() or not falls.any():
        return not falls.all()
    step = np.median(steps[~falls])
    even = np.abs(steps - step) <= step / 2
    drops = (steps[falls] < -1.5 * step).all() and not (falls[1:] & falls[:-1]).any()
    return bool(drops and even.mean() >= 0.6)


def is_even(values: np.ndarray) -> bool:
    """Whether numbers in any order are distinct and evenly spaced, as a video's times are."""
    steps = np.diff(np.sort(values))
    return bool(steps.max() < 2 * steps.min())


def combined(size: int, *codes: np.ndarray) -> np.ndarray:
    """One code for each distinct combination of some columns' values, in their order, [size]."""
    joint = np.zeros(size, np.int32)
    for own in map(_ranks, codes):
        joint = _ranks(joint * np.int64(own.max() + 1) + own) if joint.any() else own
    return joint


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank among the distinct ones. Small whole numbers need no sorting."""
    if (
        values.dtype.kind == 'i'
        and len(values)
        and 0 <= values.min() <= values.max() < 2 * len(values)
    ):
        present = np.zeros(values.max() + 1, bool)
        present[values] = True
        return (np.cumsum(present, dtype=np.int32) - 1)[values]
    return np.unique(values, return_inverse=True)[1].astype(np.int32)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The first row that has each of the codes from 0 on."""
    rows = np.full(codes.max() + 1, len(codes), np.int32)
    np.minimum.at(rows, codes, np.arange(len(codes), dtype=np.int32))
    return rows


def changes(codes: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before it. The first does, [N]."""
    return np.append(True, codes[1:] != codes[:-1])[: len(codes)]
