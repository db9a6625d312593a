"""Pictures as a video that ordinary players and browsers play."""

from fractions import Fraction
from typing import IO

import numpy as np
from PIL import Image

from mmossar.utils.extras import optional

H264 = 'libx264', 'yuv420p', dict(preset='veryfast', crf='21')
# For each suffix: the container, the codec, its pixel format and its options.
KINDS = {
    '.mp4': ('mp4', *H264),
    '.mov': ('mov', *H264),
    '.mkv': ('matroska', *H264),
    '.webm': ('webm', 'libvpx-vp9', 'yuv420p', {'crf': '32', 'b': '0', 'cpu-used': '5'}),
    '.gif': ('gif', 'gif', 'pal8', {}),
}
TICK = Fraction(1, 90_000)  # seconds
BT601 = 6  # what FFmpeg converts RGB with; players assume another for a large picture


class Encoder:
    """Writes pictures of one size to an open file, as they come. ``close`` finishes the video."""

    def __init__(self, file: IO[bytes], suffix: str) -> None:
        self.av = optional('av', 'video')
        container, self.codec, self.pixel_format, self.options = KINDS[suffix.lower()]
        self.container, self.last = self.av.open(file, 'w', container), -1

    def add(self, image: Image.Image, fps: float, time: float | None = None) -> None:
        """Show an RGB picture from ``time`` seconds on, or else after the one before."""
        if self.last < 0:
            rate = Fraction(fps).limit_denominator(1001)
            self.stream = self.container.add_stream(self.codec, rate, options=self.options)
            codec = self.stream.codec_context
            codec.width, codec.height = (side + side % 2 for side in image.size)
            codec.pix_fmt, codec.time_base, codec.colorspace = self.pixel_format, TICK, BT601
        if self.pixel_format == 'pal8':
            few = image.quantize(method=Image.Quantize.FASTOCTREE)
            colors = np.resize(np.array(few.getpalette(), np.uint8), (256, 3))
            pixels = np.asarray(few), np.insert(colors, 0, 255, axis=1)
            frame = self.av.VideoFrame.from_ndarray(pixels, 'pal8')
        else:
            frame = self.av.VideoFrame.from_ndarray(np.asarray(image), 'rgb24')
        following = self.last + round(1 / fps / TICK) if self.last >= 0 else 0
        self.last = following if time is None else max(round(time / TICK), self.last + 1)
        frame.pts, frame.time_base = self.last, TICK
        self.container.mux(self.stream.encode(frame))

    def close(self) -> None:
        with self.container:
            if self.last >= 0:
                self.last = -1
                self.container.mux(self.stream.encode())
