"""Exact frames of a video file, with as little decoding as the file allows.

One pass over the packets, with no decoding, gives every frame's time and the keyframes. A frame is
then reached from the keyframe before it, and frames that no other depends on are passed over.
Where packets and frames do not pair up, the file is decoded from its start instead.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmossar.formats.sources import File
from mmossar.formats.video.pictures import Display
from mmossar.poses.intervals import ROUNDING
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional

# Containers in which a packet is one frame, and has the time at which it is shown.
TIMED = {'mp4', 'matroska'}
# An AVI has no such times, and marks a dropped or delayed frame with a packet of a few bytes.
PLACEHOLDER = 8
DEFAULT_RATE = 25  # FFmpeg's, for a bare stream that states none
REMEDY = 'Replace the file, or take it off its list.'


@dataclass(frozen=True)
class Index:
    """The sorted times of a video's frames and, if it allows seeking, of its keyframes.

    Attributes:
        tick: The unit of the times, in seconds.
    """

    times: np.ndarray
    tick: float
    keys: np.ndarray | None = None


class Video:
    """A video file. Frames are numbered as they are shown, whatever the header or the rate says."""

    def __init__(self, path: Path | File) -> None:
        if isinstance(path, Path):
            facts = path.stat()
            path = File(path.name, facts.st_size, facts.st_mtime_ns, str(path))
        if not path.size:
            raise InputError(f'{path} is empty. {REMEDY}')
        self.path, self.index = path, _index(path)

    def __len__(self) -> int:
        return len(self.index.times)

    @property
    def fps(self) -> float | None:
        """The mean frame rate. One frame has none."""
        seconds = float(np.ptp(self.index.times)) * self.index.tick
        return round((len(self) - 1) / seconds, 4) if seconds else None

    def play(self) -> Iterator[tuple[float, Image.Image]]:
        """Yield every frame as a player shows it, at the first one's size, after its seconds."""
        converter, display = optional('av.video.reformatter', 'video').VideoReformatter(), None
        times = (self.index.times - self.index.times[0]) * self.index.tick
        with _opened(self.path) as (container, stream):
            for time, frame in zip(map(float, times), container.decode(stream)):
                if display is None:
                    display, size = Display.of(stream, frame), (frame.width, frame.height)
                pixels = converter.reformat(frame, *size, format='rgb24').to_ndarray()
                yield time, display(Image.fromarray(pixels))

    def frame_at(self, seconds: float) -> int:
        """The number of the first frame that is shown at this time or later. Frame 0 is at 0."""
        times = self.index.times - self.index.times[0]
        margins = ROUNDING * np.diff(times, append=times[-1] + 1)
        return int(np.searchsorted(times + margins, seconds / self.index.tick))

    def frames(self, numbers: Sequence[int]) -> Iterator[Image.Image]:
        """Yield the frames with these rising numbers, in RGB and as a player shows them."""
        converter, done = optional('av.video.reformatter', 'video').VideoReformatter(), 0
        display = None
        with _opened(self.path) as (container, stream):
            if self.index.keys is None:
                wanted = set(numbers)
                shown = enumerate(itertools.islice(container.decode(stream), numbers[-1] + 1))
                frames: Iterator[Any] = (frame for number, frame in shown if number in wanted)
            else:
                frames = _seek(container, stream, self.index.times[numbers], self.index.keys)
            for frame in frames:
                if frame.is_corrupt:
                    break
                display = display or Display.of(stream, frame)
                pixels = converter.reformat(frame, format='rgb24').to_ndarray()
                yield display(Image.fromarray(pixels))
                done += 1
        if done < len(numbers):
            raise InputError(f'{self.path} is damaged at frame {numbers[done]:,}. {REMEDY}')


@contextmanager
def _opened(path: File) -> Iterator[tuple[Any, Any]]:
    av = optional('av', 'video')
    try:
        # FFmpeg gets an open file and no protocol, so that a playlist cannot name other files.
        options = dict(protocol_whitelist='none')
        # Before version 19, PyAV refuses tags that are not UTF-8 unless told otherwise.
        lenient = dict(metadata_errors='ignore') if av.__version__.startswith('18.') else {}
        with (
            path.open() as file,
            av.open(file, container_options=options, **lenient) as container,
        ):
            cover = av.stream.Disposition.attached_pic
            streams = [each for each in container.streams.video if not each.disposition & cover]
            if not streams or streams[0].codec_context is None:
                raise InputError(f'{path} has no video stream that FFmpeg can decode. {REMEDY}')
            streams[0].codec_context.thread_count = 1  # The videos of a batch share the cores.
            yield container, streams[0]
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f'{path} is damaged, cut short or not a video ({error.strerror}). {REMEDY}'
        ) from None


@functools.lru_cache(maxsize=2**15)
def _index(path: File) -> Index:
    with _opened(path) as (container, stream):
        times: list[Any] = []
        keys, smallest, end = [], path.size, 0.0
        for packet in container.demux():
            if packet.pts is not None:
                end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream_index != stream.index or not packet.size:
                continue
            if packet.is_corrupt:
                raise InputError(f'{path} is cut short or damaged at frame {len(times)}. {REMEDY}')
            smallest = min(smallest, packet.size)
            if packet.is_keyframe:
                keys.append(packet.pts)
            if not packet.is_discard:
                times.append(packet.pts)
        names, stated = set(container.format.name.split(',')), (container.duration or 0) / 1e6
        if names & TIMED and end < 0.95 * stated - 0.2:
            raise InputError(f'{path} is cut short, at {end:.1f} of {stated:.1f} s. {REMEDY}')
        plain = 'avi' in names and smallest > PLACEHOLDER and not stream.codec_context.has_b_frames
        tick, rate = float(stream.time_base), float(stream.guessed_rate or DEFAULT_RATE)
    distinct = None not in times and len(set(times)) == len(times)
    if (names & TIMED or plain) and distinct and keys and times and min(keys) <= min(times):
        return Index(np.sort(times), tick, np.sort(keys))
    with _opened(path) as (container, stream):
        times = [frame.pts for frame in container.decode(stream)]
    if not times:
        raise InputError(f'{path} has no frames. {REMEDY}')
    return Index(np.arange(len(times)), 1 / rate) if None in times else Index(np.sort(times), tick)


def _seek(container: Any, stream: Any, times: np.ndarray, keys: Any) -> Iterator[Any]:
    """Yield the frames at these rising times, up to the first that does not decode."""
    starts = keys[np.searchsorted(keys, times, 'right') - 1]
    for start in np.unique(starts):
        container.seek(int(start), stream=stream)
        wanted = times[starts == start].tolist()
        frames = _decode(container, stream, start, set(wanted))
        for time, frame in itertools.zip_longest(wanted, frames):
            if frame is None or frame.pts != time:
                return
            yield frame


def _decode(container: Any, stream: Any, start: int, wanted: set[int]) -> Iterator[Any]:
    """Decode from the keyframe at ``start`` until all the wanted packets are in."""
    decoder, waiting = stream.codec_context, set(wanted)
    packets = itertools.dropwhile(lambda packet: packet.pts != start, container.demux(stream))
    for packet in packets:
        if not packet.size or not waiting:
            break
        decoder.skip_frame = 'DEFAULT' if packet.pts in waiting else 'NONREF'
        waiting.discard(packet.pts)
        yield from (frame for frame in decoder.decode(packet) if frame.pts in wanted)
    yield from (frame for frame in decoder.decode(None) if frame.pts in wanted)
