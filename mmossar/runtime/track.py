"""One person or pair over time: their poses are cut into segments, and the model judges each."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmossar.poses.actors import Actors, far_pose, interpolate
from mmossar.poses.clip import Clip
from mmossar.runtime.manifest import Manifest
from mmossar.runtime.predictions import Prediction, Span
from mmossar.runtime.segments import Cutter, Segment, moves
from mmossar.runtime.tiling import Tiler
from mmossar.skeleton import Layout

ABSENCE = 0.25  # of a typical action's frames; a shorter gap is a missed detection


class Judge(Protocol):
    """What detection needs of a ``Model``."""

    manifest: Manifest
    layout: Layout

    def predict(self, clips: Any) -> list[Prediction]: ...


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
        self._pace = pace or (fps / model.manifest['fps'] if fps and model.manifest['fps'] else 1)
        self.absence = max(ABSENCE * self._pace * model.manifest['window'], 2)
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
            model = self._model
            self._cutter = Tiler(
                self._predict, self._pace * model.manifest['window'], model.manifest['threshold']
            )
            self._first, self._offset, self._last = int(frames[0]), 0, int(frames[0]) - 1
            self._poses = np.zeros((0, 0, *poses.shape[2:]), np.float32)
            far = far_pose(poses)  # float32 would blur it.
            self._origin = None if far is None else far.min(0) - np.ptp(far, axis=0).max()
        if self._origin is not None:
            poses = np.where(poses.any(-1, keepdims=True), poses - self._origin, 0)
        held = self._poses.shape[1]
        shape = max(len(poses), len(self._poses)), held + len(frames), *poses.shape[2:]
        both = np.zeros(shape, np.float32)
        both[: len(self._poses), :held], both[: len(poses), held:] = self._poses, poses
        if frames[-1] - self._last > len(frames):
            numbers = np.append(self._last + np.arange(1 - held, 1), frames)
            both = interpolate('recording', Actors(both, numbers), reach + 1).poses
        self._poses, self._last = both, int(frames[-1])

    def _advance(self, ended: bool) -> list[Verdict]:
        assert self._cutter
        segments = self._cutter.advance(self._poses, self._offset, ended)
        clips = [self._poses[:, s.start - self._offset : s.stop - self._offset] for s in segments]
        answers, verdicts = self._predict(clips), []
        for segment, poses, answer in zip(segments, clips, answers):
            verdicts += self._joined(self._verdict(segment, poses, answer), segment.open)
        done = min(self._cutter.needed - self._offset, self._poses.shape[1] - 1)
        self._poses, self._offset = self._poses[:, done:], self._offset + done
        return verdicts

    def _predict(self, clips: list[np.ndarray]) -> list[Prediction]:
        clips_ = [Clip('', poses, fps=self._fps) for poses in clips]
        return self._model.predict(clips_) if clips else []

    def _verdict(self, segment: Segment, poses: np.ndarray, answer: Prediction) -> Verdict:
        span = Span.of(answer, '', self._first + segment.start, self._first + segment.stop)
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
