"""The JSON Lines that ``mmossar poses`` writes: a header, then a line for each frame."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import msgspec

from mmossar.formats.frames import Frame, FrameReader, floats
from mmossar.formats.sources import File
from mmossar.poses.recording import Recording
from mmossar.utils.registry import LAYOUTS, READERS

MAX_LINE = 2**24  # bytes
Side = Annotated[int, msgspec.Meta(gt=0, le=2**16)]


class Header(msgspec.Struct):
    """The format's version, and what holds for the whole video."""

    mmossar_poses: Literal[1]
    layout: str | None
    fps: Annotated[float, msgspec.Meta(gt=0)] | None
    image_size: tuple[Side, Side] | None


class Line(msgspec.Struct):
    """A frame: seconds since the first, and each person's track id and pose [V, C + 1]."""

    time: float
    ids: list[int]
    poses: list[list[list[float | None]]]


@READERS.register_module()
class Estimated(FrameReader):
    """The tracked poses of a video, as ``mmossar poses`` writes them."""

    example = 'video.jsonl'

    def takes(self, file: File) -> bool:
        return super().takes(file) and '"mmossar_poses"' in file.head()[:100]

    def gather(self, files: Sequence[File]) -> list[File]:
        return list(files)

    def lines(self, file: File) -> Iterator[bytes]:
        with file.open() as stream:
            yield from filter(bytes.strip, iter(lambda: stream.readline(MAX_LINE), b''))

    def frames(self, file: File) -> Iterator[Frame]:
        lines = self.lines(file)
        header = msgspec.json.decode(next(lines).decode('utf-8-sig'), type=Header)
        facts = dict(layout=header.layout, fps=header.fps, image_size=header.image_size)
        for number, line in enumerate(map(msgspec.json.Decoder(Line).decode, lines)):
            poses = floats(line.poses)
            if len(poses) != len(line.ids) or (len(poses) and poses.shape[2:] not in [(3,), (4,)]):
                raise ValueError(f'frame {number:,} has no pose for each id, or no confidences')
            yield Frame(number, list(poses), line.ids, facts, line.time)

    def finish(self, piece: Recording) -> Recording:
        """Leave out the depth unless the layout asks for it: from one camera, it is a guess."""
        flat = f'{piece.layout}_2d'
        if flat in LAYOUTS.names() and not (self.layout and self.layout.dims == 3):
            piece = replace(piece, keypoints=piece.keypoints[..., :2], layout=flat)
        return super().finish(piece)
