"""Answers for a live feed, from a sliding window."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mmossar.runtime.inputs import Inputs, joined
from mmossar.runtime.predictions import Prediction, Span

Predict = Callable[[Sequence[Any]], list[Prediction]]


class Stream:
    """Classifies the last ``window`` frames: once it has that many, then after every ``stride``."""

    def __init__(self, predict: Predict, inputs: Inputs, window: int, stride: int) -> None:
        self.window, self.stride = window, stride
        self._predict, self._inputs = predict, inputs
        self._frames: deque[np.ndarray] = deque(maxlen=window)
        self._pushed = self._answered = 0

    def push(self, frame: Any) -> Span | None:
        """Take keypoints [V, C] or [M, V, C], or None for nobody. Answer if an answer is due.

        A person should keep their index on the first axis from frame to frame.
        """
        self._frames.append(self._inputs.frame(frame, f'Frame {self._pushed:,}'))
        self._pushed += 1
        start = self._pushed - self.window
        return self.flush() if start >= 0 and start % self.stride == 0 else None

    def flush(self) -> Span | None:
        """Answer now, as at the end of a feed, unless no frame came since the last answer."""
        if self._answered == self._pushed:
            return None
        self._answered = self._pushed
        (prediction,) = self._predict([joined(self._frames)])
        return Span.of(prediction, 'stream', self._pushed - len(self._frames), self._pushed)
