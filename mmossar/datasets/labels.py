"""Which of a domain's labels stand for which known class."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed


class Labels:
    """A domain's ``labels``, for one split. They are compared as text, so 7 and '7' are one.

    Attributes:
        numbers: The class, from 0, of each known label.
    """

    def __init__(self, domain: str, given: Any, known: Sequence[Any]) -> None:
        self.where, self.known = f'data.domains.{domain}.labels', known
        # A class that is named by a number must not also be taken for a place.
        given = given or {n: n if str(n).isdigit() else [n, k] for k, n in enumerate(known)}
        if not isinstance(given, Mapping):
            raise InputError(f'{self.where} is {given!r}. Write dict(CLASS=LABEL, ...).')
        by_name = {str(name): own for name, own in given.items()}
        if lacking := [name for name in known if str(name) not in by_name]:
            raise InputError(
                f'{self.where} lacks the known classes {lacking}. It has: {", ".join(by_name)}. '
                'Give each its label there, or [] if the domain has no such class.'
            )
        self.numbers: dict[Any, int] = {}
        self._by_text: dict[str, int] = {}
        for k, name in enumerate(known):
            own = by_name[str(name)]
            for label in own if isinstance(own, list | tuple) else [own]:
                if (first := self._by_text.setdefault(str(label), k)) != k:
                    raise InputError(
                        f'{self.where} gives the label {label!r} to both {known[first]} and '
                        f'{name}. Give each label to one class.'
                    )
                self.numbers[label] = k

    def classes(self, labels: Iterable[Any]) -> np.ndarray:
        """Each label's class from 0, or ``UNKNOWN``."""
        return np.array([self._by_text.get(str(label), UNKNOWN) for label in labels])

    def check(self, store: Any) -> None:
        """Refuse a class that matches nothing in the store: its clips would count as unknown."""
        present = sorted({str(label) for label in store.labels if label is not None})
        if absent := sorted(set(self.numbers.values()) - set(self.classes(present))):
            sought = [label for label, k in self.numbers.items() if k in absent]
            raise InputError(
                f'{store.path} has no clip of the known classes {[self.known[k] for k in absent]}: '
                f'none is labelled any of {sought}. Its labels are: {listed(present)}. '
                f'Mend {self.where}, which takes [] for a class that the domain lacks.'
            )
