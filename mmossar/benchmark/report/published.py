"""The paper's published results, to compare with measured ones."""

import csv
import functools
from pathlib import Path
from typing import NamedTuple

CITATION = (
    'Peng et al., Navigating Open Set Scenarios for Skeleton-based Action Recognition, '
    'AAAI 2024, arXiv 2312.06330'
)
KEY = ('dataset', 'protocol', 'condition', 'backbone', 'family', 'method')


class Published(NamedTuple):
    """The means over ``splits`` that one of the paper's tables prints."""

    table: int
    splits: frozenset[str]
    metrics: dict[str, float]


@functools.cache
def published() -> dict[tuple[str, ...], Published]:
    """Every published result, by ``KEY``, in the names of the shipped fragments."""
    lines = Path(__file__).with_suffix('.csv').read_text(encoding='utf-8').splitlines()
    found = {}
    for row in csv.DictReader(line for line in lines if not line.startswith('#')):
        splits = frozenset(f'{row["family"]}{number}' for number in range(1, 6))
        key, table = tuple(row.pop(field) for field in KEY), int(row.pop('table'))
        found[key] = Published(table, splits, {name: float(value) for name, value in row.items()})
    return found
