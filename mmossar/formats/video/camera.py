"""The newest frames of a camera, and their poses at a steady rate."""

import math
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmossar.formats.sources import Camera
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional
from mmossar.utils.processes import on_interrupt

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_RATE, MAX_RATE = 30, 240  # frames a second; a stream may state none, or its clock's
MAX_GAP = 1  # seconds between two frames over which poses are interpolated
TIMEOUT = 15  # seconds without a frame


class Seen(NamedTuple):
    """A frame, its time in seconds, and its people's poses [V, C + 1] by track id."""

    time: float
    image: 'Image'
    people: dict[int, np.ndarray]


@contextmanager
def watching(camera: Camera, seconds: float | None) -> Iterator[tuple[float, Iterator]]:
    """A camera's rate, and its timed frames until ``seconds`` are over or Ctrl-C is pressed.

    Frames that come while the caller is busy are dropped, so that it never falls behind.
    """
    opencv, pillow = optional('cv2', 'pose'), optional('PIL.Image', 'pose')
    # OpenCV's other back ends would print an address, with its password.
    backend = opencv.CAP_ANY if isinstance(camera.device, int) else opencv.CAP_FFMPEG
    capture = opencv.VideoCapture(camera.device, backend)
    if not capture.isOpened():
        raise InputError(
            f'{camera} cannot be opened. Check that it is connected, that no other program has '
            'it, and that this one may use it. The first camera is camera:0, the next camera:1.'
        )
    rate, newest, stop = capture.get(opencv.CAP_PROP_FPS), SimpleQueue[Any](), threading.Event()

    def grab() -> None:
        while not stop.is_set() and (pixels := capture.read()[1]) is not None:
            with suppress(Empty):
                newest.get_nowait()
            newest.put((time.monotonic(), pixels))
        newest.put(None)
        capture.release()

    def frames() -> Iterator[tuple[float, 'Image']]:
        start = None
        with suppress(Empty):
            while frame := newest.get(timeout=TIMEOUT):
                start = frame[0] if start is None else start
                yield frame[0] - start, pillow.fromarray(frame[1][..., ::-1])
                if frame[0] - start >= (seconds or math.inf):
                    return
        if start is None:
            raise InputError(f'{camera} gives no frames. Check its connection.')
        if not stop.is_set():  # An error would lose what was recorded.
            warnings.warn(f'{camera} gave no more frames. Check its connection.', stacklevel=2)

    grabber = threading.Thread(target=grab, daemon=True)
    grabber.start()
    try:
        with on_interrupt(stop):
            yield rate if 1 <= rate <= MAX_RATE else DEFAULT_RATE, frames()
    finally:
        stop.set()
        grabber.join(1)


def steady(frames: Iterable[Seen], fps: float) -> Iterator[Seen]:
    """Resample uneven frames at ``fps``. A person in both neighbours is interpolated."""
    before, count = None, 0
    for after in frames:
        before = before or after
        gap = after.time - before.time
        while (now := count / fps) <= after.time:
            fraction = (now - before.time) / gap if gap else 0
            nearer = before if fraction < 0.5 else after
            people = {
                id: (1 - fraction) * before.people.get(id, pose)
                + fraction * after.people.get(id, pose)
                for id, pose in nearer.people.items()
                if gap <= MAX_GAP
            }
            yield Seen(now, nearer.image, people)
            count += 1
        before = after
