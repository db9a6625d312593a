"""Time the sampling of one clip from a long video on one thread, beside ``mmcv.VideoReader``."""

import os
import tempfile
from functools import partial
from pathlib import Path

import cv2
import mmcv
import numpy as np

from mmossar.benchmark.speed.timing import Cost, take_turns, time_call
from mmossar.datasets.frames import by_span
from mmossar.formats.video import decode
from mmossar.utils.extras import optional

FRAMES, SPANS, WIDTH, HEIGHT = 48, 3, 320, 240


def write_video(path: Path, length: int, gap: int) -> Path:
    """Encode a panning texture with a moving patch as H.264, with a keyframe every ``gap``."""
    av, rng = optional('av', 'video'), np.random.default_rng(0)
    scene = cv2.resize(rng.integers(0, 256, (60, 80, 3), np.uint8), (2 * WIDTH, 2 * HEIGHT))
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('libx264', 30, options=dict(preset='veryfast', g=str(gap)))
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for number in range(length):
            x, y = ((1 + np.sin([number / 90, number / 70])) / 2 * (WIDTH, HEIGHT)).astype(int)
            pixels = scene[y : y + HEIGHT, x : x + WIDTH].copy()
            cv2.circle(pixels, (int(WIDTH - x), int(y)), HEIGHT // 6, (240, 200, 40), -1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def _chosen(length: int) -> list[int]:
    return np.unique(by_span(length, FRAMES, SPANS)).tolist()


def ours(path: Path) -> list[np.ndarray]:
    decode._index.cache_clear()
    video = decode.Video(path)
    return [np.asarray(image) for image in video.frames(_chosen(len(video)))]


def mmcv_random(path: Path) -> list[np.ndarray]:
    video = mmcv.VideoReader(str(path))
    return [video[number][..., ::-1] for number in _chosen(len(video))]


def mmcv_sequential(path: Path) -> list[np.ndarray]:
    video = mmcv.VideoReader(str(path))
    chosen = set(_chosen(len(video)))
    return [frame[..., ::-1] for n, frame in zip(range(max(chosen) + 1), video) if n in chosen]


def measure(size: int = 9000, repeats: int = 3) -> dict[str, Cost]:
    """``size`` is the video's length in frames. Each reader opens the file afresh."""
    os.environ['OPENCV_FFMPEG_THREADS'] = '1'
    cv2.setNumThreads(1)
    readers = {'mmossar': ours, 'mmcv, seeking': mmcv_random, 'mmcv, in order': mmcv_sequential}
    timers = {}
    with tempfile.TemporaryDirectory() as folder:
        for gap in 250, 30:
            path = write_video(Path(folder, f'{gap}.mp4'), size, gap)
            for name, read in readers.items():
                timers[f'{name}, keyframe interval {gap}'] = partial(time_call, partial(read, path))
        return take_turns(timers, repeats)
