"""C3D files of markers, read by the library ``c3d``: plain Python, which damage cannot crash."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmossar.formats.mocap import Piece, from_markers
from mmossar.formats.reader import PoseReader
from mmossar.formats.sources import File
from mmossar.poses.recording import PIECE, Recording
from mmossar.utils.extras import optional
from mmossar.utils.registry import READERS

# Lists of the points that hold a model's outputs, and no position.
OUTPUTS = ('ANGLES', 'FORCES', 'MOMENTS', 'POWERS', 'REACTIONS', 'SCALARS')


@READERS.register_module()
class C3D(PoseReader):
    """Labelled points. Analog channels are passed over."""

    pattern = r'.*\.c3d'
    example = 'clip.c3d'
    max_bytes = 2**31

    def read(self, file: File) -> Iterator[Recording]:
        c3d = optional('c3d', 'c3d')
        with file.open() as stream:
            reader = _guarded(c3d.Reader, stream)
            labels, outputs, units, fps, count = _guarded(_parameters, reader)
            markers = [label * (label not in outputs) for label in labels]
            yield from from_markers(file.title, markers, _pieces(reader, count), units, fps, count)


def _guarded(call: Any, *args: Any) -> Any:
    """The library warns of every optional part that is absent, and fails in any way on damage."""
    try:
        with warnings.catch_warnings(action='ignore'):
            return call(*args)
    except Exception as error:
        raise ValueError(str(error) or type(error).__name__) from error


def _parameters(reader: Any) -> tuple[list[str], set[str], str, float, int]:
    def texts(*names: str) -> list[str]:
        found = [own for name in names if (own := reader.get(f'POINT:{name}')) is not None]
        return [str(text).strip(' \0') for own in found for text in np.ravel(own.string_array)]

    labels = texts('LABELS', *(f'LABELS{more}' for more in range(2, 9)))[: reader.point_used]
    count = int(reader.last_frame) - int(reader.first_frame) + 1
    return labels, {*texts(*OUTPUTS)}, ''.join(texts('UNITS')), float(reader.point_rate), count


def _pieces(reader: Any, count: int) -> Iterator[Piece]:
    frames = (points for _, points, _ in reader.read_frames())
    for start in range(0, max(count, 1), PIECE):
        points = np.array(_guarded(list, itertools.islice(frames, PIECE)))
        if len(points) < min(count - start, PIECE):
            raise ValueError(f'it announces {count:,} frames, but has {start + len(points):,}')
        points = points.reshape(-1, reader.point_used, 5)
        yield np.where(points[..., 3:4] < 0, np.nan, points[..., :3]), {}
