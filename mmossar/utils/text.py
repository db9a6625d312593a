"""Lists and tables as messages and reports spell them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any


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


def one_line(text: str) -> str:
    return ''.join(character if character.isprintable() else ' ' for character in text)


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
