"""Small generated videos, in which every frame shows its own number."""

from contextlib import contextmanager
from fractions import Fraction
from unittest import mock

import av
import numpy as np
from PIL import Image

from mmossar.poses.estimators import PoseEstimator
from mmossar.registry import ESTIMATORS


def numbered(number, height=32, width=48):
    """Eight bars, white for each bit of the number that is set."""
    bits = (number >> np.arange(8)) & 1
    bars = (255 * bits[np.arange(width) * 8 // width]).astype(np.uint8)
    return np.broadcast_to(bars[None, :, None], (height, width, 3)).copy()


def number_of(image):
    row = np.asarray(image)[:, :, 0].mean(0)
    middles = (2 * np.arange(8) + 1) * len(row) // 16
    return int((row[middles] > 127) @ (1 << np.arange(8)))


def write_video(
    path,
    frames,
    codec='libx264',
    times=None,
    rotation=0,
    flips=(),
    aspect=1,
    muxer=None,
    fps=25,
    **options,
):
    """Write these images, or this many numbered ones, at ``times`` in frames."""
    frames = [numbered(i) for i in range(frames)] if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), 'w', container_options=muxer or {}) as container:
        stream = container.add_stream(codec, fps, options={'threads': '1', **options})
        coder = stream.codec_context
        coder.height, coder.width = frames[0].shape[:2]
        coder.pix_fmt = 'rgb24' if codec == 'png' else 'yuv444p' if coder.width % 2 else 'yuv420p'
        if aspect != 1:
            coder.sample_aspect_ratio = Fraction(aspect)
        if rotation or flips:
            stream.set_display_rotation(rotation, **dict.fromkeys(flips, True))
        for time, pixels in zip(range(len(frames)) if times is None else times, frames):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = int(time), Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_frames(folder, frames):
    folder.mkdir(parents=True)
    for number in range(frames):
        Image.fromarray(numbered(number, 32, 32)).save(folder / f'{number + 1}.jpg')
    return folder


def write_actions(folder, lists, frames=9):
    """Write ``{list: labels}`` as noisy videos that have a colour for each label."""
    rng = np.random.default_rng(list(folder.name.encode()))
    for name, labels in lists.items():
        rows = []
        for number, label in enumerate(labels):
            colour = 30 + 150 * ((label + 1 >> np.arange(3)) & 1)
            pixels = (colour + rng.integers(0, 60, (frames, 32, 32, 3))).astype(np.uint8)
            write_video(folder / f'{name}/{number}.avi', pixels, 'mpeg4')
            rows.append(f'{name}/{number}.avi {label}\n')
        (folder / f'{name}.txt').write_text(''.join(rows))
    return folder


class Written(PoseEstimator):
    """Reads the poses that :func:`write_poses_video` put in the pixels, and counts its frames."""

    layout = 'coco17'
    frames = 0

    def __init__(self, shift=0):
        self.shift = shift

    def __call__(self, image):
        Written.frames += 1
        poses = np.frombuffer(image.tobytes()[: 8 * 17 * 12], np.float32).reshape(8, 17, 3)
        return poses[poses.any((1, 2))] + np.float32([self.shift, 0, 0])


def as_pixels(people):
    """Up to eight poses [17, 3] as the bytes of a picture of 32 x 18."""
    content = np.float32(people).tobytes().ljust(18 * 32 * 3, b'\0')
    return np.frombuffer(content, np.uint8).reshape(18, 32, 3)


def write_poses_video(path, frames, **options):
    """Write each frame's people without loss."""
    return write_video(path, [*map(as_pixels, frames)], 'png', **options)


@contextmanager
def reading_pixels():
    """Put :class:`Written` in the place of the default estimator."""
    ESTIMATORS.import_from_location()
    with mock.patch.dict(ESTIMATORS.module_dict, BlazePose=Written):
        Written.frames = 0
        yield
