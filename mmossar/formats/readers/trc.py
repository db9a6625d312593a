"""TRC files of markers, as Pose2Sim, OpenCap, OpenSim and Cortex write them."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from mmossar.formats.mocap import Piece, from_markers, in_pieces, lines_of
from mmossar.formats.reader import PoseReader
from mmossar.formats.sources import File
from mmossar.formats.table import Row, number, numbers
from mmossar.poses.recording import Recording
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

HEADER = 10  # rows in which the one of the markers' names is looked for


@READERS.register_module()
class TRC(PoseReader):
    """A header, then a row for each frame: its number, its time, and x, y and z of each marker."""

    pattern = r'.*\.trc'
    example = 'clip.trc'
    max_bytes = 2**31

    def read(self, file: File) -> Iterator[Recording]:
        lines = lines_of(file)
        rows = (row for row in itertools.starmap(_row, lines) if any(row.cells))
        above: list[list[str]] = []
        for _, cells in itertools.islice(rows, HEADER):
            if re.fullmatch('frame ?#?', cells[0].lower()):
                break
            above.append([text.lower() for text in cells if text])
        else:
            raise ValueError('it has no row that starts with Frame#')
        stated = {k: v for pair in itertools.pairwise(above) for k, v in zip(*pair)}
        markers = [name for name in cells[2:] if name]
        if number(stated.get('nummarkers', '?')) not in (None, len(markers)):
            raise ValueError(
                f'it announces {stated["nummarkers"]} markers, but names {len(markers)}'
            )
        below = (row for line in lines if any((row := _row(*line, 2 + 3 * len(markers))).cells))
        body = itertools.dropwhile(lambda row: row.cells[0].upper() in ('', 'X1'), below)
        pieces = _pieces(body, len(markers))
        fps, count = (number(stated.get(key, '')) or 0 for key in ('datarate', 'numframes'))
        return from_markers(file.title, markers, pieces, stated.get('units', 'm'), fps, count)


def _row(line: int, text: str, width: int = 0) -> Row:
    """Empty cells between tabs are a marker that was not seen. At a line's end they may be gone."""
    if '\t' not in text:
        return Row(line, text.split())
    cells = [cell.strip().strip('"') for cell in text.split('\t')]
    trimmed = text.endswith('\n') and len(cells) % 3 == 2
    return Row(line, cells + [''] * (width - len(cells)) * trimmed)


def _pieces(rows: Iterator[Row], markers: int) -> Iterator[Piece]:
    width, first, last = 2 + 3 * markers, None, -np.inf
    for piece in in_pieces(rows):
        for line, cells in piece:
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f'line {line} has {len(cells)} cells, but {markers} markers need {width}. '
                    'Export it again, or give each marker three cells, empty if it was not seen.'
                )
        values = numbers(piece, range(width))
        rising = np.diff(values[:, 0], prepend=last) >= 1
        if not rising.all():
            raise InputError(
                f'line {piece[rising.argmin()].line} has a frame number that does not rise. '
                'Give each take a file of its own.'
            )
        if piece:
            first, last = values[0, 0] if first is None else first, values[-1, 0]
        frames, times = (values[:, 0] - (first or 0)).astype(int), values[:, 1]
        timed = np.isfinite(times).all() and (np.diff(times) > 0).all()
        yield (
            values[:, 2:].reshape(-1, markers, 3),
            dict(frames=frames, times=times if timed else None),
        )
