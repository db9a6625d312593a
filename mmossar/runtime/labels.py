"""Find the labels of a user's data among a model's."""

import re
from collections.abc import Sequence

from mmossar.runtime.predictions import Label
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded, listed

UNKNOWN = -1


def class_of(label: Label | None, known: Sequence[Label]) -> int:
    """The index of a label among ``known``, however it is spelled, or -1.

    Example:
        >>> [class_of(each, ['wave', 7]) for each in ('Wave', '07', 7.0, 'bow', None)]
        [0, 1, 1, -1, -1]
    """
    if label is None:
        return UNKNOWN
    for key in (lambda each: each), str, _spelling:
        indices = [index for index, each in enumerate(known) if key(each) == key(label)]
        if len(indices) > 1:
            raise InputError(
                f"The label {label!r} could be any of the model's "
                f'{listed(repr(known[index]) for index in indices)}. Spell it as one of them.'
            )
        if indices:
            return indices[0]
    return UNKNOWN


def _spelling(label: Label) -> str:
    return re.sub(r'^0*(\d+)(\.0*)?$', r'\1', folded(label))
