"""Videos and cameras as tracked poses, and the cache that has each video estimated once."""

import functools
import hashlib
import inspect
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mmossar.formats.frames import Frame, pieces
from mmossar.formats.reader import progress
from mmossar.formats.readers.estimated import Estimated, Header, Line
from mmossar.formats.sources import Camera, File, walk
from mmossar.formats.video.camera import Seen, steady, watching
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout
from mmossar.utils.checks import check_choice, check_positive
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional
from mmossar.utils.files import atomic_write, cache_folder, check_writable
from mmossar.utils.registry import ESTIMATORS, TRACKERS

if TYPE_CHECKING:
    from PIL.Image import Image

MEDIA = re.compile(
    r'\.(3gp|asf|avi|flv|m2ts|m4v|mkv|mov|mp4|mpe?g|mts|mxf|ogv|ts|webm|wmv)\b', re.IGNORECASE
)
DECIMALS = 3

_CURRENT: ContextVar[tuple['PoseEstimation', ...]] = ContextVar('pose_estimation', default=())


def is_video(file: File | str) -> bool:
    """Whether it is a camera, or has a video's name."""
    return isinstance(file, Camera) or bool(MEDIA.fullmatch(Path(str(file)).suffix))


class PoseEstimation:
    """How videos and cameras are turned into poses, inside a ``with`` block of it.

    Args:
        estimator: A registered name, a YOLO pose model's ONNX file, or a folder of BlazePose's.
        tracker: A registered name.
        cache: Whether a video's poses are kept, and those kept before are used.
        seconds: How long a camera is watched. By default, until Ctrl-C.
        options: The estimator's own, such as ``min_score`` and ``max_people``.

    Attributes:
        on_frame: If set, it is called with each frame of a camera, and the frame rate.
    """

    on_frame: Callable[['Image', float], None] | None = None

    def __init__(
        self,
        estimator: str | Path = 'BlazePose',
        tracker: str = 'ConstantVelocity',
        cache: bool = True,
        seconds: float | None = None,
        **options: Any,
    ) -> None:
        if str(estimator).lower() in map(str.lower, ESTIMATORS.names()):
            self.estimator = ESTIMATORS.find(str(estimator))
        else:
            self.estimator, options['weights'] = _taker(Path(estimator)), estimator
        if options.get('weights'):
            options['weights'] = Path(options['weights']).absolute()
        for name in options:
            check_choice('An option', name, [*inspect.signature(self.estimator).parameters])
        self.tracker, self.options, self.cache = TRACKERS.find(tracker), options, cache
        self.seconds = None if seconds is None else check_positive('seconds', seconds)

    def __enter__(self) -> 'PoseEstimation':
        _CURRENT.set((*_CURRENT.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.set(_CURRENT.get()[:-1])

    @classmethod
    def current(cls) -> 'PoseEstimation':
        return (_CURRENT.get() or [cls()])[-1]

    def lines(self, file: File) -> Iterator[bytes]:
        """The lines of a video's or a camera's pose file, from the cache if they are there."""
        if isinstance(file, Camera):
            return self._of_camera(file)
        if not self.cache:
            return self._of_video(file)
        key = hashlib.sha256(f'{_digest(file)}{self.identity()}'.encode()).hexdigest()
        path = cache_folder() / 'poses' / f'{key}.jsonl'
        if path.is_file() and _is_whole(path):
            return Estimated().lines(*walk(path))
        try:
            check_writable(path)
        except InputError as error:
            warnings.warn(f'Poses are not cached. {error} MMOSSAR_CACHE names it.', stacklevel=2)
            return self._of_video(file)
        return _kept(self._of_video(file), path)

    def identity(self) -> str:
        """All that a video's poses depend on, but for the video."""
        options = dict(self.options)
        if weights := options.get('weights'):
            # A large ONNX model keeps its tensors in a second file.
            paths = filter(Path.exists, [weights, Path(f'{weights}.data')])
            options['weights'] = sorted(_digest(each) for path in paths for each in walk(path))
        parts = [(p.__name__, getattr(p, 'version', 1)) for p in (self.estimator, self.tracker)]
        return ascii((parts, sorted(options.items())))

    def _of_video(self, file: File) -> Iterator[bytes]:
        optional('av', 'pose')
        from mmossar.formats.video.decode import Video

        video, estimator = Video(file), self.estimator(**self.options)
        frames = progress(video.play(), len(video), f'Poses of {file.name}', 'frames')
        yield from _encoded(self._tracked(estimator, frames), estimator.layout, video.fps)

    def _of_camera(self, camera: Camera) -> Iterator[bytes]:
        estimator = self.estimator(**self.options)
        with watching(camera, self.seconds) as (fps, frames):

            def noted(seen: Seen) -> Seen:
                if self.on_frame:
                    self.on_frame(seen.image, fps)
                return seen

            even = map(noted, steady(self._tracked(estimator, frames), fps))
            yield from _encoded(even, estimator.layout, fps)

    def _tracked(self, estimator: Any, frames: Iterable[tuple[float, 'Image']]) -> Iterator[Seen]:
        tracker = self.tracker()
        for time, image in frames:
            poses = np.asarray(estimator(image), np.float64)
            yield Seen(time, image, dict(zip(map(int, tracker(poses, time)), poses)))


class VideoReader(Estimated):
    """Reads a video or a camera as the pose file that ``mmossar poses`` would make of it."""

    max_bytes = 2**44

    def __init__(self, layout: Layout | None = None) -> None:
        super().__init__(layout)
        self.estimation = PoseEstimation.current()

    def lines(self, file: File) -> Iterator[bytes]:
        return self.estimation.lines(file)

    def frames(self, file: File) -> Iterator[Frame]:
        found = False
        for frame in super().frames(file):
            found = found or bool(frame.ids)
            yield frame
        if not found:
            warnings.warn(f'The pose estimator found nobody in {file}.', stacklevel=2)

    def read(self, file: File) -> Iterator[Recording]:
        if not isinstance(file, Camera):
            return super().read(file)
        # A piece for each frame, since somebody is waiting.
        each = (piece for frame in self.frames(file) for piece in pieces(file.title, [frame]))
        return map(self.finish, each)


def _taker(weights: Path) -> type:
    for kind in map(ESTIMATORS.find, ESTIMATORS.names()):
        if weights.exists() and kind.takes(weights):
            return kind
    cause = "holds no pose estimator's weights" if weights.exists() else 'does not exist'
    raise InputError(
        f'The estimator {weights} {cause}. Give one of {", ".join(ESTIMATORS.names())}, a YOLO '
        "pose model's .onnx file (`yolo export format=onnx`), or a folder of BlazePose's networks."
    )


def _encoded(frames: Iterator[Seen], layout: str | None, fps: float | None) -> Iterator[bytes]:
    first = list(itertools.islice(frames, 1))
    yield (
        msgspec.json.encode(Header(1, layout, fps, first[0].image.size if first else None)) + b'\n'
    )
    for time, _, people in itertools.chain(first, frames):
        poses = [pose.round(DECIMALS).tolist() for pose in people.values()]
        yield msgspec.json.encode(Line(round(time, 6), list(people), poses)) + b'\n'


def _kept(lines: Iterator[bytes], path: Path) -> Iterator[bytes]:
    """Pass lines on, and save them for their owner's eyes once all have come."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with atomic_write(path, private=True) as file:
        for line in lines:
            file.write(line)
            yield line


def _is_whole(path: Path) -> bool:
    with path.open('rb') as file:
        file.seek(max(path.stat().st_size - 3, 0))
        return file.read() == b']}\n'


@functools.lru_cache(maxsize=4096)
def _digest(file: File) -> str:
    with file.open() as stream:
        return hashlib.file_digest(stream, 'sha256').hexdigest()  # type: ignore[call-overload]
