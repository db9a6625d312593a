"""Names, lists and tables in messages and reports."""

import io
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

FORMULA = re.compile(r"'*\s*[-=+@]")


def listed(items: Iterable[Any], most: int = 30) -> str:
    """Join the first items with commas.

    Example:
        >>> listed('abc'), listed('abc', most=2)
        ('a, b, c', 'a, b, ...')
    """
    words = [str(item) for item in items]
    return ', '.join(words[:most]) + ', ...' * (len(words) > most)


def natural_order(name: str) -> str:
    """A key that sorts ``a2`` before ``a10``."""
    return re.sub(r'\d+', lambda number: number[0].zfill(20), name)


def folded(name: Any) -> str:
    """A key that is equal for names that differ only in case, spacing or Unicode form.

    Example:
        >>> folded(' Sit  Down'), folded('sit_down')
        ('sit down', 'sit down')
    """
    return ' '.join(unicodedata.normalize('NFKC', str(name)).casefold().replace('_', ' ').split())


@contextmanager
def escaping_stdout() -> Iterator[None]:
    """Print an escape, as stderr does, for a character that stdout's encoding lacks."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper):
        yield
        return
    errors = stream.errors
    stream.reconfigure(errors='backslashreplace')
    try:
        yield
    finally:
        stream.reconfigure(errors=errors)


def one_line(text: str) -> str:
    return ''.join(character if character.isprintable() else ' ' for character in text)


def no_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run. :func:`unquoted` undoes it.

    Example:
        >>> no_formula('=1+1'), no_formula(-1), unquoted(no_formula('-x'))
        ("'=1+1", -1, '-x')
    """
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def unquoted(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[str]], labels: int = 1) -> str:
    """The first ``labels`` columns name a row, and the others are set to the right.

    Example:
        >>> print(markdown_table(['Run', 'Seconds'], [['first', '1.5']]))
        | Run | Seconds |
        | --- | ---: |
        | first | 1.5 |
    """
    rule = ['---'] * labels + ['---:'] * (len(header) - labels)
    return '\n'.join(f'| {" | ".join(line)} |' for line in (header, rule, *rows))
