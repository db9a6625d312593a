"""Checks of the numbers that a config or a caller gives. Each returns the value if it is right."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from mmossar.utils.errors import InputError


def check_choice(setting: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise InputError(f'{setting} is {value!r}. Choose from: {", ".join(map(str, choices))}.')
    return value


def check_positive_int(setting: str, value: int) -> int:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f'{setting} is {value!r}. Give a whole number, 1 or more.')
    return value


def check_int_range(setting: str, value: int, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= value <= high:
        raise InputError(f'{setting} is {value!r}. Give a whole number from {low} to {high:,}.')
    return int(value)


def check_positive(setting: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 < value < math.inf:
        raise InputError(f'{setting} is {value!r}. Give a number above 0.')
    return value


def check_non_negative(setting: str, value: float, below: float = math.inf) -> float:
    if not isinstance(value, Real) or not 0 <= value < below:
        limit = f' and below {below}' if below < math.inf else ''
        raise InputError(f'{setting} is {value!r}. Give a number, 0 or more{limit}.')
    return value


def check_fraction(setting: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 < value <= 1:
        raise InputError(f'{setting} is {value!r}. Give a fraction above 0, and at most 1.')
    return value
