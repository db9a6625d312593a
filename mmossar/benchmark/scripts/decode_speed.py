"""Time the sampling of one clip from a long video, beside ``mmcv.VideoReader``.

Run ``python -m mmossar.benchmark.scripts.decode_speed``. Every reader opens the file afresh,
runs on one thread and returns the same frames at full size.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import mmcv
import numpy as np
from tqdm import trange

from mmossar.datasets.frames import by_span
from mmossar.formats.video import decode
from mmossar.utils.extras import optional
from mmossar.utils.text import markdown_table

FRAMES, SPANS = 48, 3


def generate(path: Path, length: int, width: int, height: int, gap: int) -> Path:
    """Encode a panning texture with a moving patch as H.264, with a keyframe every ``gap``."""
    av, rng = optional('av', 'video'), np.random.default_rng(0)
    scene = cv2.resize(rng.integers(0, 256, (60, 80, 3), np.uint8), (2 * width, 2 * height))
    with av.open(str(path), 'w') as container:
        stream = container.add_stream('libx264', 30, options=dict(preset='veryfast', g=str(gap)))
        stream.width, stream.height = width, height
        for number in trange(length, desc='Encoding', leave=False, mininterval=5):
            x, y = ((1 + np.sin([number / 90, number / 70])) / 2 * (width, height)).astype(int)
            pixels = scene[y : y + height, x : x + width].copy()
            cv2.circle(pixels, (int(width - x), int(y)), height // 6, (240, 200, 40), -1)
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


READERS: dict[str, Callable[[Path], list[np.ndarray]]] = {
    'mmossar': ours,
    'mmcv, random access': mmcv_random,
    'mmcv, sequential': mmcv_sequential,
}


def compare(path: Path, repeats: int) -> str:
    """A table of each reader's median processor time, and how far its pixels are from ours."""
    os.environ['OPENCV_FFMPEG_THREADS'] = '1'
    cv2.setNumThreads(1)
    seconds: dict[str, list[float]] = {name: [] for name in READERS}
    clips = {}
    for name in [*READERS] * repeats:
        start = time.process_time()
        clips[name] = READERS[name](path)
        seconds[name].append(time.process_time() - start)
    rows = []
    for name, clip in clips.items():
        taken, least = statistics.median(seconds[name]), statistics.median(seconds['mmossar'])
        gap = np.mean([cv2.absdiff(a, b).mean() for a, b in zip(clip, clips['mmossar'])])
        rows.append([name, f'{taken:.2f}', f'{taken / least:.1f}', f'{gap:.2f}'])
    return markdown_table(['Reader', 'CPU seconds', 'Times ours', 'Mean pixel gap'], rows, labels=4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('video', nargs='?', type=Path, help='a file of your own, to use instead')
    for name, default, meaning in [
        ('length', 9000, 'frames in the generated video'),
        ('width', 320, 'its width'),
        ('height', 240, 'its height'),
        ('gap', 250, 'its frames from one keyframe to the next'),
        ('repeats', 3, 'timings of each reader'),
    ]:
        parser.add_argument(f'--{name}', type=int, default=default, help=f'{meaning} ({default})')
    args = parser.parse_args()
    size = args.length, args.width, args.height, args.gap
    if min(*size, args.repeats) < 1 or args.width % 2 or args.height % 2:
        parser.error('Give 1 or more of each, and an even width and height.')
    with tempfile.TemporaryDirectory() as folder:
        print(compare(args.video or generate(Path(folder, 'long.mp4'), *size), args.repeats))


if __name__ == '__main__':
    main()
