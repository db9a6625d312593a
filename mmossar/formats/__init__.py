"""One reader for each file format: paths in, clean clips out."""

from mmossar.formats.arrays import as_clip
from mmossar.formats.clip import Clip
from mmossar.formats.inputs import read_frames, read_inputs, read_labelled
from mmossar.formats.reader import Reader
from mmossar.formats.reading import read_clips
from mmossar.formats.sources import File

__all__ = [
    'Clip',
    'File',
    'Reader',
    'as_clip',
    'read_clips',
    'read_frames',
    'read_inputs',
    'read_labelled',
]
