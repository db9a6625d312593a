"""DeepLabCut's ``.h5`` files. pandas wrote them, but would run their pickles to read them."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmossar.formats.reader import PoseReader
from mmossar.formats.safe import unpickle
from mmossar.formats.safe.hdf5 import mentions, read_hdf5, untyped_content
from mmossar.formats.sources import File
from mmossar.poses.clip import check_size
from mmossar.poses.recording import Recording
from mmossar.skeleton.names import known_name, layout_of_names
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS
from mmossar.utils.text import listed

PARTS = r'/[^/@]+/(table(@values_block_\d+_kind)?|axis1|block\d+_(values|items_l\w+))'
NOBODY = 'single'  # the individual whose points belong to no animal


@READERS.register_module()
class DeepLabCut(PoseReader):
    """A column for each (scorer, [individual,] body part, coordinate), and a row for each frame."""

    pattern = r'(?!.*_skeleton\.h5).*\.h5'
    example = 'clipDLC.h5'

    def takes(self, file: File) -> bool:
        return super().takes(file) and mentions(file, b'bodyparts', self.max_bytes)

    def read(self, file: File) -> Iterator[Recording]:
        with untyped_content():
            yield from self._recordings(file)

    def _recordings(self, file: File) -> Iterator[Recording]:
        index, columns = _data_frame(read_hdf5(file, PARTS))
        own = {(key[-3] if key[3:] else '', *key[-2:]): values for key, values in columns.items()}
        if len(own) < len(columns):
            raise InputError('it holds the poses of several scorers. Save each to its own file.')
        placed = [key for key in own if key[2] == 'x']
        if not placed:
            raise ValueError('it has no x and y')
        unused = [key for key in placed if key[0] == NOBODY] * any(k[0] != NOBODY for k in placed)
        tracks, parts = (
            [*dict.fromkeys(k[at] for k in placed if k not in unused)] for at in (0, 1)
        )
        axes = 'xyz' if (*placed[0][:2], 'z') in own else 'xy'
        absent = np.full(len(next(iter(own.values()))), np.nan)
        check_size(file.title, len(tracks), len(absent), len(parts), len(axes))
        layout, order = layout_of_names(tuple(known_name(p) or p for p in parts), len(axes))
        keys = itertools.product(tracks, [parts[at] for at in order], [*axes, 'likelihood'])
        values = np.array([own.get(key, absent) for key in keys], float)
        values = np.moveaxis(values.reshape(len(tracks), len(parts), len(axes) + 1, -1), -1, 1)
        notes = (f'Points of no individual are unused: {listed(k[1] for k in unused)}.',)
        facts: dict[str, Any] = dict(
            layout=layout, notes=notes * bool(unused), track_ids=tracks if any(tracks) else None
        )
        if index is None:  # The rows are photos that were labelled by hand.
            for at in range(len(absent)):
                yield Recording(f'{file.title}[{at}]', values[:, at : at + 1, :, :-1], **facts)
        else:
            if (np.diff(index) <= 0).any() or index.min(initial=0) < 0:
                raise ValueError('its frame numbers do not rise from 0')
            yield Recording(file.title, values[..., :-1], values[..., -1], frames=index, **facts)


def _data_frame(found: dict[str, Any]) -> tuple[np.ndarray | None, dict[tuple, np.ndarray]]:
    """The frame numbers, if the rows have any, and the columns of pandas' table or fixed format."""
    groups = [*dict.fromkeys(path.split('/')[1] for path in found)]
    # After tracking, DeepLabCut may keep the detections beside the tracks.
    group = next(
        (key for key in ('tracks', 'df_with_missing') if key in groups), min(groups, default='')
    )
    parts = {
        path.split('/')[2]: value for path, value in found.items() if path.split('/')[1] == group
    }
    columns: dict[tuple, np.ndarray] = {}
    for name, value in parts.items():
        if block := re.fullmatch(r'table@(\w+)_kind', name):
            titles, values = unpickle.load(io.BytesIO(value), len(value)), parts['table'][block[1]]
        elif block := re.fullmatch(r'(block\d+)_values', name):
            titles, values = _titles(parts, f'{block[1]}_items'), value
        else:
            continue
        columns |= zip(map(tuple, titles), values.T, strict=True)
    index = parts['table']['index'] if 'table' in parts else parts.get('axis1')
    return index if index is not None and index.dtype.kind == 'i' else None, columns


def _titles(parts: dict[str, Any], prefix: str) -> Iterator[tuple[str, ...]]:
    levels = [at for at in range(4) if f'{prefix}_level{at}' in parts]
    rows = [parts[f'{prefix}_level{at}'][parts[f'{prefix}_label{at}']] for at in levels]
    return zip(*([text.decode() for text in row] for row in rows))
