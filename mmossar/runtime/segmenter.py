"""Segments from a model's segmenter: a small causal network that labels every step.

A step is a fixed fraction of a typical action, so the poses are resampled first. The network is
taught to call the first and last ``edge`` steps of an action background, which parts repetitions,
and to answer for the step ``lag`` before its newest input.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmossar.poses.actors import at_times
from mmossar.poses.people import prominence
from mmossar.runtime.graph import Session
from mmossar.runtime.segments import Segment

GRAPH, INPUT = 'segmenter', 'poses'  # The model's graph gives the segmenter's as an output.
OUTPUTS = ['active', 'sure', 'length', 'beliefs']
PAIR = 2  # the most people whom a segmenter watches
# In lengths of the likeliest class:
SURE = 0.4  # a known action's core
ALONE, LOOSE = 0.2, 0.4  # the core of other activity: on its own, and next to a known action
LONGEST = 2.5  # Longer activity is judged in pieces.


class Segmenter:
    """A ``Cutter``.

    Args:
        settings: The manifest's ``segmenter``.
        window: A typical action's frames, at the track's frame rate.
        people: How many people the model watches.
    """

    def __init__(
        self, graph: Session, settings: Mapping[str, Any], window: float, people: int
    ) -> None:
        self._graph, self._people = graph, min(people, PAIR)
        self._typical, self._step = settings['steps'], window / settings['steps']
        self._lag, self._edge, self._context = (settings[k] for k in ('lag', 'edge', 'context'))
        self._covered = self._fed = 0  # frames in segments, and steps given to the network
        self._beliefs: list[np.ndarray] = []  # of each step of the present activity
        self._sure = 0  # for how many steps a known action has been believed
        self._is_known = False  # whether that is the present activity
        self._follows = False  # whether the present activity goes on from a known action

    @property
    def needed(self) -> int:
        return min(self._covered, int(max(self._fed - self._context, 0) * self._step))

    def advance(self, poses: np.ndarray, offset: int, ended: bool) -> list[Segment]:
        self._end, self._segments = offset + poses.shape[1], list[Segment]()
        steps = int((self._end - 1) / self._step) + 1 + ended * self._lag
        if steps > self._fed:
            first, fresh = max(self._fed - self._context, 0), max(self._fed, self._lag)
            sampled = at_times(self._actors(poses), np.arange(first, steps) * self._step - offset)
            outputs = self._graph.session.run(OUTPUTS, {INPUT: sampled[None]})
            *flags, beliefs = (each[0, fresh - first :] for each in outputs)
            for now, row in enumerate(zip(*(each.tolist() for each in flags), beliefs), fresh):
                self._take(now - self._lag, *row)
            self._fed = steps
        if ended:
            self._take(steps - self._lag, False, False, self._typical, np.zeros(0))
            self._add(Segment(self._covered, self._end, idle=True))
        return self._segments

    def _actors(self, poses: np.ndarray) -> np.ndarray:
        if len(poses) > self._people:
            return poses[np.argsort(-prominence(poses), kind='stable')[: self._people]]
        return np.concatenate([poses, np.zeros_like(poses[: self._people - len(poses)])])

    def _take(self, now: int, active: bool, sure: bool, length: float, belief: np.ndarray) -> None:
        """Take the network's answer for one step."""
        held = len(self._beliefs)
        if held and not (sure if self._is_known else active):
            least = LOOSE if self._follows else ALONE
            self._cut(now, held, self._is_known or held >= least * length, busy=active)
            self._follows = active
            self._is_known = False
        self._sure = self._sure + 1 if sure else 0
        if not active:
            if (now - 2 * self._typical) * self._step > self._covered:
                stop = self._covered + math.ceil(self._typical * self._step)
                self._add(Segment(self._covered, stop, idle=True, open=True))
            return
        self._beliefs.append(belief)
        if not self._is_known and self._sure >= max(SURE * length, 2):
            before = max(len(self._beliefs) - self._sure, 0)
            self._cut(
                now + 1, before, before >= LOOSE * length + self._edge, yields=True, busy=True
            )
            self._is_known = True
        if len(self._beliefs) > LONGEST * length:
            self._cut(now + 1, math.ceil(length), True, yields=True, open=True)

    def _cut(self, now: int, count: int, counts: bool, yields: bool = False, **flags: bool) -> None:
        """Drop the first ``count`` steps held before ``now``, as a segment if it ``counts``.

        It gets its edges back, but the last if it ``yields`` that room to the next segment.
        """
        first = now - len(self._beliefs)
        beliefs, self._beliefs = self._beliefs[:count], self._beliefs[count:]
        if counts:
            bounds = first - self._edge, first + count + (-self._edge if yields else self._edge)
            start, stop = (min(int(bound * self._step + 0.5), self._end) for bound in bounds)
            self._add(Segment(self._covered, start, idle=True))
            self._add(Segment(self._covered, stop, beliefs=np.mean(beliefs, 0), **flags))

    def _add(self, segment: Segment) -> None:
        if segment.start < segment.stop:
            self._segments.append(segment)
            self._covered = segment.stop


def log_odds(belief: Any) -> Any:
    return np.log((belief + 1e-4) / (1 - belief + 1e-4))
