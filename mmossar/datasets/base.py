"""What the engine asks of a data set."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mmossar.datasets.clips import Clips
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError


def choose(kind: str, name: Any, options: Mapping[str, Any]) -> Any:
    if str(name) not in options:
        raise InputError(f'data.{kind}={name} does not exist. Choose from: {", ".join(options)}.')
    return options[str(name)]


class Data(ABC):
    """Labelled clips to train on, and clips to test on. Nothing is read until it is used.

    Attributes:
        place: Names the stores and how they are read. Data with one place has one digest.
        sides: The chosen protocol: where ``train`` and ``test`` come from.
        known: The known classes, in the order of the network's outputs.
        people, frames: The person slots and the frames that a network sees of a clip.
        spans: The parts into which an adaptation method cuts those frames.
    """

    place: str
    layout: Layout
    sides: Mapping[str, Any]
    known: list[Any]
    people: int
    frames: int
    spans = 3

    @cached_property
    @abstractmethod
    def train(self) -> Clips:
        """The known classes' training clips, less any that is a copy of a test clip."""

    @cached_property
    @abstractmethod
    def test(self) -> Clips: ...

    @cached_property
    def target(self) -> Clips | None:
        """Training clips of the test clips' domain, with no labels."""
        return None

    @cached_property
    def held(self) -> Clips | None:
        """Known clips that are kept out of training, to set a threshold."""
        return None

    @property
    def channels(self) -> int:
        """The coordinates of a joint, the colours of a pixel or the length of a feature vector."""
        return self.layout.dims or self.train.store.coords

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the stores."""

    @property
    @abstractmethod
    def classes_in_play(self) -> Any:
        """Whatever decides the test clips' labels and names, as plain values."""

    @abstractmethod
    def actions(self) -> tuple[list[str], np.ndarray]:
        """Every action's name, the known ones first, and each test clip's place among them."""

    def test_names(self) -> set[str]:
        """Every name by which a checkpoint may record a test clip."""
        return set(self.test.names)

    def facts(self) -> dict[str, Any]:
        """The settings that decide the trained weights. The stores' places do not."""
        shape = dict(layout=self.layout.as_dict(), people=self.people, frames=self.frames)
        return dict(known=self.known, side=self.sides['train'], **shape)
