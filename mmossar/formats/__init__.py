"""One reader for each file format: paths in, recordings and clips out."""

from mmossar.formats.inputs import (
    read_annotated,
    read_frames,
    read_inputs,
    read_labelled,
    read_recordings,
)
from mmossar.formats.reader import Reader
from mmossar.formats.reading import read_clips
from mmossar.formats.sources import File
from mmossar.poses.arrays import as_clip
from mmossar.poses.clip import Clip
from mmossar.poses.recording import Recording

__all__ = [
    'Clip',
    'File',
    'Reader',
    'Recording',
    'as_clip',
    'read_annotated',
    'read_clips',
    'read_frames',
    'read_inputs',
    'read_labelled',
    'read_recordings',
]
