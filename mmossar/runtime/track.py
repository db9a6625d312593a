"""One person or pair over time: their poses are cut into segments, and the model judges each."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmossar.poses.actors import Actors, far_pose, interpolate, near_origin
from mmossar.poses.clip import Clip
from mmossar.runtime.graph import Session
from mmossar.runtime.manifest import MAX_WINDOW, Manifest
from mmossar.runtime.predictions import Prediction, Span
from mmossar.runtime.segmenter import Segmenter, log_odds
from mmossar.runtime.segments import Cutter, Segment, moves
from mmossar.runtime.tiling import Tiler
from mmossar.skeleton import Layout

ABSENCE = 0.25  # of a typical action's frames; a shorter gap is a missed detection


class Judge(Protocol):
    """What detection needs of a ``Model``."""

    manifest: Manifest
    layout: Layout

    @property
    def segmenter(self) -> Session | None: ...

    def predict(self, clips: Any, *, hints: bool) -> list[Prediction]: ...


class Verdict(NamedTuple):
    """A judged stretch. It is an event if it is known, or shows clear activity."""

    span: Span
    is_event: bool


class Track:
    """Holds the frames that are not yet judged, and no others.

    Args:
        fps: The frames a second, if they are known.
        pace: The frames that stand for one of the training clips'. By default the rates tell.
        everything: Also judge idle time, so that the verdicts cover every frame with a body.
    """

    def __init__(
        self, model: Judge, fps: float | None, pace: float | None = None, everything: bool = False
    ) -> None:
        self._model, self._fps, self._everything = model, fps, everything
        self._facts = facts = model.manifest
        pace = pace or (fps / facts['fps'] if fps and facts['fps'] else 1)
        self._window = min(max(pace * facts['window'], 1), MAX_WINDOW)
        self.absence = max(ABSENCE * self._window, 2)
        # A held posture, or a class enrolled since, may look like background to the segmenter.
        own = facts['segmenter'] or dict(classes=0, still=[])
        self._quiet = {*own['still'], *range(own['classes'], len(facts['labels']))}
        self._cutter: Cutter | None = None
        self._pending: Verdict | None = None

    @property
    def is_seen(self) -> bool:
        return self._cutter is not None

    def extend(
        self, frames: np.ndarray, poses: np.ndarray, now: int, step: int = 1
    ) -> list[Verdict]:
        """Take the poses [M, T, V, C] of the frames that show the track, up to frame ``now``.

        ``step`` is the usual step between the recording's frame numbers.
        """
        verdicts, reach = [], max(self.absence, 2 * step)
        breaks = np.flatnonzero(np.diff(frames) > reach) + 1
        for a, b in itertools.pairwise([0, *breaks, len(frames)] if len(frames) else ()):
            if self.is_seen and frames[a] - self._last > reach:
                verdicts += self.close()
            self._append(frames[a:b], poses[:, a:b], int(reach))
            verdicts += self._advance(ended=False)
        return verdicts + self.close() if self.is_seen and now - self._last >= reach else verdicts

    def close(self) -> list[Verdict]:
        """Judge what is left. Later frames start afresh."""
        verdicts = self._advance(ended=True) + self._release() if self.is_seen else []
        self._cutter = None
        return verdicts

    def _append(self, frames: np.ndarray, poses: np.ndarray, reach: int) -> None:
        if not self.is_seen:
            self._cutter = self._new_cutter()
            self._first, self._offset, self._last = int(frames[0]), 0, int(frames[0]) - 1
            self._poses = np.zeros((0, 0, *poses.shape[2:]), np.float32)
            self._far = far_pose(poses)  # float32 would blur it.
        if self._far is not None:
            poses = near_origin(poses, self._far)
        held = self._poses.shape[1]
        shape = max(len(poses), len(self._poses)), held + len(frames), *poses.shape[2:]
        both = np.zeros(shape, np.float32)
        both[: len(self._poses), :held], both[: len(poses), held:] = self._poses, poses
        if frames[-1] - self._last > len(frames):
            numbers = np.append(self._last + np.arange(1 - held, 1), frames)
            both = interpolate('recording', Actors(both, numbers), reach + 1).poses
        self._poses, self._last = both, int(frames[-1])

    def _new_cutter(self) -> Cutter:
        if graph := self._model.segmenter:
            return Segmenter(graph, self._facts['segmenter'], self._window, self._facts['people'])
        return Tiler(self._predict, self._window, self._facts['threshold'])

    def _advance(self, ended: bool) -> list[Verdict]:
        assert self._cutter
        segments, verdicts = self._cutter.advance(self._poses, self._offset, ended), []
        clips = {
            index: self._poses[:, each.start - self._offset : each.stop - self._offset]
            for index, each in enumerate(segments)
            if self._everything or self._may_hold(each)
        }
        answers = dict(zip(clips, self._predict(list(clips.values()))))
        for index, segment in enumerate(segments):
            if index in clips:
                verdict = self._verdict(segment, clips[index], answers[index])
                is_open = segment.open or (segment.busy and verdict.span.label is None)
                verdicts += self._joined(verdict, is_open)
            else:
                verdicts += self._release()
        done = min(self._cutter.needed - self._offset, self._poses.shape[1] - 1)
        self._poses, self._offset = self._poses[:, done:], self._offset + done
        return verdicts

    def _may_hold(self, segment: Segment) -> bool:
        """Whether a segment can be an event."""
        is_long = segment.stop - segment.start >= self._window / 2
        return not segment.idle or (is_long and bool(self._quiet))

    def _predict(self, clips: list[np.ndarray]) -> list[Prediction]:
        each = (Clip('', poses, fps=self._fps) for poses in clips)
        return self._model.predict(each, hints=self._everything) if clips else []

    def _verdict(self, segment: Segment, poses: np.ndarray, answer: Prediction) -> Verdict:
        span = Span.of(answer, '', self._first + segment.start, self._first + segment.stop)
        index, own = self._facts['labels'].index(span.nearest), self._facts['segmenter']
        if segment.idle:
            is_event = span.label is not None and index in self._quiet and self._may_hold(segment)
            return Verdict(span if is_event else replace(span, label=None), is_event)
        if index < len(segment.beliefs) and own['odds'] is not None:
            doubt = max(own['odds'] - float(log_odds(segment.beliefs[index])), 0)
            score = span.score - own['weight'] * doubt
            label = span.label if score >= self._facts['threshold'] else None
            span = replace(span, label=label, score=score)
        return Verdict(span, span.label is not None or moves(poses))

    def _joined(self, verdict: Verdict, is_open: bool) -> list[Verdict]:
        """Return the verdicts that are now final. An open one waits for the next, to join it."""
        held, final = self._pending, []
        if held and (held.span.label, held.is_event) == (verdict.span.label, verdict.is_event):
            verdict = verdict._replace(span=join(held.span, verdict.span))
        else:
            final = self._release()
        self._pending = verdict
        return final if is_open else final + self._release()

    def _release(self) -> list[Verdict]:
        held, self._pending = self._pending, None
        return [held] if held else []


def join(first: Span, second: Span) -> Span:
    """One span for two neighbours. The more familiar gives the score and the nearest class."""
    best = max(first, second, key=lambda span: span.score)
    dropped = max(first.dropped, second.dropped)
    return replace(best, start=first.start, stop=second.stop, dropped=dropped)
