"""Detect events, and draw them on the video, or on a blank one."""

import itertools
import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from copy import copy
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from mmossar.formats.discovery import candidates
from mmossar.formats.reader import progress
from mmossar.formats.sources import Camera, File
from mmossar.formats.video.decode import Video
from mmossar.formats.video.encode import KINDS, Encoder
from mmossar.formats.video.estimation import PoseEstimation, is_video
from mmossar.poses.actors import sampling_step
from mmossar.poses.recording import Recording
from mmossar.runtime import Model, load
from mmossar.runtime.detector import Detector
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.predictions import Event
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional
from mmossar.utils.files import atomic_write, check_writable
from mmossar.visualization.animation import projected
from mmossar.visualization.overlay import Overlay

BLANK, MARGIN = np.array([854, 480]), 70  # pixels
DEFAULT_RATE = 30
ONE = 'A video is drawn of one recording, and there are several. Give one of them.'


def render(
    model: Model | str | Path,
    recording: Any,
    out: str | Path,
    fps: float | None = None,
    layout: Any = None,
    columns: Any = None,
) -> list[Event]:
    """Return the events of ``model.detect``, and draw them and the skeletons in a video.

    Args:
        recording: A video or a camera, which is drawn on, or poses, which get a blank picture.
        out: An .mp4, .mov, .mkv, .webm or .gif file.
    """
    model = model if isinstance(model, Model) else load(model)
    with Rendering(model, recording, Path(out)) as rendering:
        return list(rendering.detect(recording, fps, layout, columns))


class Rendering:
    """A ``with`` block for one call of ``detect``, whose video is drawn as the block ends.

    Args:
        source: What ``detect`` is given, or the path that its pieces are read from.
    """

    def __init__(self, model: Model, source: Any, out: Path) -> None:
        self.model, self.video, self.out = model, _video(source), out
        self.events: list[Event] = []
        _check(out, self.video)

    def __enter__(self) -> 'Rendering':
        self.stack = stack = ExitStack()
        # Files with no name, of which a killed process leaves nothing.
        self.tracks = _Tracks(stack.enter_context(tempfile.TemporaryFile()), self.model.layout)
        if isinstance(self.video, Camera):
            self.film = stack.enter_context(tempfile.TemporaryFile())
            self.recorder = stack.enter_context(closing(Encoder(self.film, '.mkv')))
            stack.enter_context(copy(PoseEstimation.current())).on_frame = self.recorder.add
        return self

    def detect(
        self, recording: Any, fps: float | None = None, layout: Any = None, columns: Any = None
    ) -> Iterator[Event]:
        if self.tracks.frames:
            raise InputError(ONE)
        detector = Detector(self.model, Inputs(self.model.layout, layout, columns), fps)
        detector.on_piece, self.tracks.fps = self.tracks.add, fps
        for event in detector.run(recording):
            self.events.append(event)
            yield event

    def __exit__(self, error: type | None, *_: object) -> None:
        with self.stack:
            if not error and self.tracks.frames:
                self._draw(self._frames())

    def _frames(self) -> Iterator[tuple]:
        """Each frame's picture, number, time and people."""
        if not self.video:
            return _blank(self.tracks)
        if isinstance(self.video, Camera):
            self.recorder.close()
            pictures = _played(self.film)
        else:
            pictures = Video(self.video).play()
        return ((x, at, time, people) for (time, x), (at, people) in zip(pictures, self.tracks))

    def _draw(self, frames: Iterator[tuple]) -> None:
        first, numbers, fps = next(frames), self.tracks.frames, self.tracks.fps or DEFAULT_RATE
        overlay = Overlay(self.events, self.model.labels, self.model.layout, numbers, first[0].size)
        frames = itertools.chain([first], frames)
        with atomic_write(self.out) as file, closing(Encoder(file, self.out.suffix)) as encoder:
            for image, number, time, people in progress(frames, len(numbers), 'Drawing', 'frames'):
                shown = time if self.video else (number - numbers.start) / fps
                encoder.add(overlay(image, number, time, people), fps, shown)


class _Tracks:
    """What a detector saw, in the plane of a picture, and kept in a file."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        self.file, self.layout, self.frames = file, layout, range(0)
        self.low, self.high = np.full(2, np.inf), np.full(2, -np.inf)
        self.fps: float | None = None

    def add(self, piece: Recording) -> None:
        points = projected(piece.keypoints, self.layout)
        pickle.dump((piece.frames, piece.track_ids, points), self.file)
        start = self.frames.start if self.frames else piece.frames[0]
        self.frames, self.fps = range(start, piece.frames[-1] + 1), piece.fps or self.fps
        if len(seen := points[np.isfinite(points).all(-1)]):
            low, high = np.percentile(seen, [0.2, 99.8], axis=0)  # without stray joints
            self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)

    def __iter__(self) -> Iterator[tuple[int, dict]]:
        """Each frame's number and people. After one whose successor is left out, nobody."""
        self.file.seek(0)
        with suppress(EOFError):
            while True:
                frames, ids, points = pickle.load(self.file)
                step, seen = sampling_step(frames), np.isfinite(points).any((2, 3))
                for at, (number, gap) in enumerate(zip(frames.tolist(), [*np.diff(frames), 0])):
                    rows = np.flatnonzero(seen[:, at]).tolist()
                    yield number, {ids[row] if ids else row: points[row, at] for row in rows}
                    if gap >= 2 * step:
                        yield number + step, {}


def _played(film: IO[bytes]) -> Iterator[tuple[float, Image.Image]]:
    film.seek(0)
    with optional('av', 'video').open(film, 'r') as container:
        yield from ((frame.time, frame.to_image()) for frame in container.decode(video=0))


def _blank(tracks: _Tracks) -> Iterator[tuple]:
    image = Image.new('RGB', BLANK.tolist(), 'white')
    low, high = np.nan_to_num([tracks.low, tracks.high], posinf=0, neginf=0)
    scale = 1 / (((high - low) / (BLANK - 2 * MARGIN)).max() or 1)
    shift = BLANK / 2 - scale * (low + high) / 2
    for number, people in tracks:
        placed = {person: scale * joints + shift for person, joints in people.items()}
        yield image, number, number / tracks.fps if tracks.fps else None, placed


def _video(recording: Any) -> File | None:
    """The video or the camera that a recording is, if it is one."""
    files = candidates(Path(recording)) if isinstance(recording, str | os.PathLike) else []
    only_videos = files and all(map(is_video, files))
    if only_videos and files[1:]:
        raise InputError(ONE)
    return files[0] if only_videos else None


def _check(out: Path, source: File | None) -> None:
    if out.suffix.lower() not in KINDS:
        raise InputError(f'{out} is no name for a video. End it in one of {", ".join(KINDS)}.')
    if source and not isinstance(source, Camera) and out.exists() and out.samefile(source.path):
        raise InputError(f'{out} is the video that is read. Give the rendering another name.')
    check_writable(out)
    optional('av', 'video')
