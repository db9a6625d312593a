"""The ``.npz`` files that CTR-GCN's scripts make of NTU RGB+D, streamed a clip at a time."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from mmossar.formats.reader import Reader, progress
from mmossar.formats.readers.ntu import FPS, JOINTS
from mmossar.formats.safe.bounded import array_header, member_size, open_zip, read_array
from mmossar.formats.sources import File
from mmossar.poses.clip import MAX_FRAMES, subsets_of
from mmossar.poses.recording import Recording, as_recorded
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

PROTOCOLS = dict(cs='xsub', csub='xsub', cv='xview', cset='xset')
FRAME = (2, JOINTS, 3)
MAX_LABELS = 2**30  # bytes; NTU120's one-hot rows take 60 MB


@READERS.register_module()
class CTRGCN(Reader):
    """CTR-GCN's arrays ``x_train``, ``y_train``, ``x_test`` and ``y_test``."""

    pattern = r'.*\.npz'
    example = 'NTU60_CS.npz'
    max_bytes = 2**36
    many = True

    def takes(self, file: File) -> bool:
        if not super().takes(file):
            return False
        with file.open() as stream:  # An archive opens with the name of its first array.
            start = stream.read(64)
        return bool(
            re.match(r'ntu\d+_c', file.name.lower()) or re.search(rb'[xy]_t(rain|est)', start)
        )

    def check(self, files: Sequence[File]) -> None:
        super().check(files)
        firsts: dict[str, File] = {}
        for file in files:
            if (first := firsts.setdefault(_protocol(file), file)).name != file.name:
                raise InputError(
                    f'{first} and {file} are for the same protocol, and may hold the same clips. '
                    'Prepare each into a store of its own.'
                )

    def read(self, file: File) -> Iterator[Recording]:
        with file.open() as stream, open_zip(stream, str(file), file.size) as archive:
            for side in ('train', 'test'):
                subsets = subsets_of(**{_protocol(file): side == 'train'})
                labels = _labels(read_array(*_member(archive, f'y_{side}', MAX_LABELS)))
                rows = _rows(*_member(archive, f'x_{side}', self.max_bytes), len(labels))
                for row, poses in enumerate(rows):
                    name = f'{Path(file.name).stem}_{side}_{row}'
                    facts = dict(label=labels[row], subsets=subsets, layout='ntu25', fps=FPS)
                    yield Recording(name, poses, rule=as_recorded, **facts)


def _protocol(file: File) -> str:
    """Only the file's name tells how it was split."""
    words = re.findall('[a-z]+', file.name.lower())
    return next((PROTOCOLS[word] for word in words if word in PROTOCOLS), 'given')


def _member(archive: zipfile.ZipFile, array: str, limit: int) -> tuple[IO[bytes], int]:
    if f'{array}.npy' not in archive.namelist():
        raise ValueError(f'it has no array {array}')
    size = member_size(archive, f'{array}.npy', limit)
    return archive.open(f'{array}.npy'), size


def _labels(values: np.ndarray) -> np.ndarray:
    if values.ndim == 1:
        return values
    if values.ndim != 2 or not values.shape[1] or (np.count_nonzero(values, axis=1) != 1).any():
        raise ValueError('its labels are neither one-hot rows nor plain numbers')
    return values.argmax(1)


def _rows(member: IO[bytes], size: int, count: int) -> Iterator[np.ndarray]:
    """Yield each clip of an array [N, T, 150] as [M, T, 25, 3]."""
    shape, fortran, dtype = array_header(member, size)
    width = int(np.prod(FRAME))
    if len(shape) != 3 or shape[::2] != (count, width) or not 0 < shape[1] <= MAX_FRAMES:
        raise ValueError(
            f'its poses have the shape {list(shape)}, not [{count}, frames, {width}] for '
            f'{count} labels and 2 people of {JOINTS} joints with 3 coordinates'
        )
    if fortran or dtype.kind != 'f':
        raise ValueError('its poses are not floating-point numbers in C order')
    for _ in progress(range(count)):
        data = member.read(shape[1] * width * dtype.itemsize)
        poses = np.frombuffer(data, dtype).reshape(shape[1], *FRAME).swapaxes(0, 1)
        # The script for NTU120 fills the second slot of a lone person with a copy.
        yield poses[:1] if np.array_equal(*poses) else poses
