"""JSON of any size, read a value at a time.

Python's own parser reads each value, because it takes the NaN that ``json.dump`` writes, which
the streaming parsers refuse.
"""

import codecs
import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from mmossar.formats.sources import File
from mmossar.utils.errors import InputError

WHOLE = 2**22  # bytes of a file that is parsed at once
WINDOW = 2**19  # bytes; in a larger file, a list or an object that passes this may be ``Large``
MAX_VALUE = 2**25  # bytes of one frame, or of one string
MAX_KEYS = 32  # of an object that describes something; one with more is a collection
SPACE = re.compile('[ \t\n\r\ufeff]*')
DECODER = json.JSONDecoder()


@dataclass
class Large:
    """A list or an object that stays in its file, from the byte ``start`` up to ``end``.

    ``bracket`` opens it. JSON Lines are a list with none. Only the end of the file may follow the
    ``last`` one.
    """

    file: File
    start: int
    bracket: str
    end: int | None = None
    last: bool = False

    def items(self) -> Iterator[tuple[Any, Any]]:
        closing = {'[': ']', '{': '}', '': ''}[self.bracket]
        with self.file.open() as stream:
            cursor = _Cursor(self.file, stream, self.start)
            cursor.take(self.bracket)
            for index in itertools.count():
                if cursor.peek() == closing:
                    break
                if index and (self.bracket or cursor.peek() == ','):
                    cursor.take(',')
                key = cursor.key() if self.bracket == '{' else index
                yield key, (value := cursor.value())
                if isinstance(value, Large):
                    cursor.seek(value.end or value.scan())
            cursor.take(closing)
            self.end = cursor.tell()
            if self.last and cursor.peek():
                raise InputError(
                    'it holds several long JSON values. Name it .jsonl, as JSON Lines.'
                )

    def scan(self) -> int:
        """Read through to its end, and return that."""
        for _ in self.items():
            pass
        return self.end or 0


def load(file: File) -> Any:
    """The file's value, which is ``Large`` if the file is. Several values make a list."""
    lines = Large(file, 0, '')
    if file.size <= WHOLE:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # It is fast, but strict.
            return msgspec.json.decode(file.content())
        values = [value for _, value in lines.items()]
        if not values:
            raise ValueError('it holds no value')
        return values if values[1:] else values[0]
    with file.open() as stream:
        cursor = _Cursor(file, stream, 0)
        first = cursor.value()
        if not isinstance(first, Large):
            return lines if cursor.peek() else first
    first.last = True
    return first if file.name.lower().endswith('.json') else lines


def items(node: Any) -> Iterator[tuple[Any, Any]]:
    """The keys and values of an object, or the indices and values of a list."""
    if not isinstance(node, dict | list | Large):
        raise ValueError(f'it has {json.dumps(node)[:40]} where a list should be')
    return enumerate(node) if isinstance(node, list) else iter(node.items())


def is_object(node: Any) -> bool:
    return isinstance(node, dict) or (isinstance(node, Large) and node.bracket == '{')


def whole(node: Any) -> Any:
    """A value as plain Python, also if it is ``Large``."""
    if not isinstance(node, Large):
        return node
    if not node.bracket:
        raise ValueError('it has JSON Lines where one value should be')
    with node.file.open() as stream:
        cursor = _Cursor(node.file, stream, node.start)
        value = cursor.value(lazy=False)
        node.end = cursor.tell()
    return value


class _Cursor:
    """A position in a JSON file, and the text around it."""

    def __init__(self, file: File, stream: IO[bytes], start: int) -> None:
        self.file, self.stream = file, stream
        head = stream.read(4)
        # A codec that adds no byte order mark tells how many bytes some text took.
        self.codec = json.detect_encoding(head).removesuffix('-sig')
        if self.codec in ('utf-16', 'utf-32'):
            self.codec += '-le' if head.startswith(codecs.BOM_UTF16_LE) else '-be'
        self.seek(start)

    def seek(self, start: int) -> None:
        self.stream.seek(start)
        self.decode = codecs.getincrementaldecoder(self.codec)('surrogatepass').decode
        self.text, self.index, self.start, self.unread = '', 0, start, self.file.size - start

    def tell(self) -> int:
        return self.start + len(self.text[: self.index].encode(self.codec, 'surrogatepass'))

    def peek(self) -> str:
        """The next character that is not white space, or '' at the end."""
        while True:
            self.index = SPACE.match(self.text, self.index).end()  # type: ignore[union-attr]
            if self.index < len(self.text) or not self.unread:
                return self.text[self.index : self.index + 1]
            self._hold(WINDOW)

    def take(self, mark: str) -> None:
        if mark and self.peek() != mark:
            cause = f'{mark!r} is expected at' if self.peek() else 'it is cut short at'
            raise ValueError(f'{cause} byte {self.tell():,}')
        self.index += len(mark)

    def key(self) -> str:
        if self.peek() != '"':
            self.take('"')
        key = self.value()
        self.take(':')
        return key

    def value(self, lazy: bool = True) -> Any:
        first, size = self.peek(), WINDOW
        while size <= MAX_VALUE:
            self._hold(size)
            try:
                value, self.index = DECODER.raw_decode(self.text, self.index)
                return value
            except json.JSONDecodeError as error:
                nested = first in ('[', '{')
                if not self.unread or not (nested or error.msg.startswith('Unterminated')):
                    self.index = error.pos
                    raise ValueError(f'{error.msg} at byte {self.tell():,}') from None
            if nested and lazy:
                return Large(self.file, self.tell(), first)
            size *= 2
        raise InputError(
            f'it has a frame or a text that is over the limit of {MAX_VALUE:,} bytes, or has no '
            'end. Save the poses alone, as a list of frames.'
        )

    def _hold(self, size: int) -> None:
        """Have ``size`` characters at hand, or all that are left."""
        while self.unread > 0 and len(self.text) - self.index < size:
            content = self.stream.read(min(self.unread, size if self.file.size > WHOLE else WHOLE))
            self.unread = self.unread - len(content) if content else 0
            self.start, self.text, self.index = self.tell(), self.text[self.index :], 0
            self.text += self.decode(content, not self.unread)
