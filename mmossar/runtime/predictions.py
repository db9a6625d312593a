"""The results of ``predict``, ``detect``, ``timeline`` and ``stream``."""

from collections.abc import Hashable
from dataclasses import dataclass, field

Label = str | int | float


@dataclass(frozen=True)
class Prediction:
    """The prediction for one clip.

    Attributes:
        name: The clip's name, or its index in the call.
        label: The user's own label, or None for an unknown action.
        nearest: The closest known label. It means nothing if there is a ``reason``.
        score: Familiarity, higher for known.
        reason: Why the clip has no usable pose, if so. The label is then None.
        dropped: How many people were left out, as bystanders or past the model's number.
        hint: What in the input may be the cause, if it was rejected.
    """

    name: str
    label: Label | None
    nearest: Label
    score: float
    reason: str | None
    dropped: int
    hint: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Span(Prediction):
    """The prediction for ``frames[start:stop]`` of a recording, counted from 0."""

    start: int
    stop: int

    @classmethod
    def of(cls, prediction: Prediction, name: str, start: int, stop: int) -> 'Span':
        return cls(**{**vars(prediction), 'name': name, 'start': start, 'stop': stop})


@dataclass(frozen=True)
class Event:
    """One action by one person, in ``frames[start:stop]`` of a recording, counted from 0.

    Attributes:
        name: The recording's name.
        person: The track id, or the index on an array's first axis. Both of a pair, in a tuple.
        label: The user's own label, or None for an unknown action.
        nearest: The closest known label.
        score: Familiarity, higher for known.
        fps: The recording's frames a second, if they are known.
    """

    name: str
    person: Hashable
    start: int
    stop: int
    label: Label | None
    nearest: Label
    score: float
    fps: float | None = None

    @property
    def seconds(self) -> tuple[float, float] | None:
        """The start and the stop in seconds, if the frame rate is known."""
        return (self.start / self.fps, self.stop / self.fps) if self.fps else None
