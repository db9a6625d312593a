"""BVH files: a hierarchy of bones, and their rotations in each frame."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mmossar.formats.mocap import Piece, in_pieces, lines_of, recordings
from mmossar.formats.reader import PoseReader
from mmossar.formats.sources import File
from mmossar.formats.table import Row, number, numbers
from mmossar.poses.clip import check_size
from mmossar.poses.recording import Recording
from mmossar.skeleton.mocap_names import joints_of_bones
from mmossar.skeleton.names import layout_of_names, with_edges
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

CHANNELS = {axis + kind for axis in 'xyz' for kind in ('position', 'rotation')}
NUDGE = 1e-6  # moves a joint off the origin, where it would count as missing


@dataclass
class Bone:
    name: str
    parent: int
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))
    channels: list[str] = field(default_factory=list)


@READERS.register_module()
class BVH(PoseReader):
    """Any bone may have position channels, which take the place of its offset."""

    pattern = r'.*\.bvh'
    example = 'clip.bvh'
    max_bytes = 2**31

    def read(self, file: File) -> Iterator[Recording]:
        rows = (Row(line, text.split()) for line, text in lines_of(file))
        bones = _hierarchy(file.title, rows)
        stated = [''.join(row.cells).lower().partition(':') for row in itertools.islice(rows, 2)]
        count, period = (
            number({k: v for k, _, v in stated}.get(key, '?')) for key in ('frames', 'frametime')
        )
        if count is None or period is None:
            raise ValueError('its MOTION has no "Frames:" and "Frame Time:"')
        layout, order = layout_of_names(joints_of_bones([bone.name for bone in bones]), 3)
        layout = with_edges(layout, [(bone.parent, at) for at, bone in enumerate(bones) if at])
        fps = 1 / period if period > 0 else 0
        fps = round(fps) if abs(fps - round(fps)) < 2e-4 * fps else fps  # 0.033333 means 30.
        return recordings(file.title, layout, _pieces(rows, bones, list(order)), fps, count)


def _hierarchy(name: str, rows: Iterator[Row]) -> list[Bone]:
    """Read up to ``MOTION``. An end site is a bone without channels."""
    bones, open_bones = list[Bone](), [0]
    for row in rows:
        word, rest = row.cells[0].upper(), [text for text in row.cells[1:] if text != '{']
        if word == 'MOTION' and bones and len(open_bones) == 1:
            return bones
        if word == 'ROOT' and bones:
            raise InputError('it has several skeletons. Export each to a file of its own.')
        if word == 'ROOT' or (word in ('JOINT', 'END') and open_bones[1:]):
            own = f'{bones[open_bones[-1]].name} end' if word == 'END' else ' '.join(rest)
            bones.append(Bone(own, open_bones[-1]))
            open_bones.append(len(bones) - 1)
            check_size(name, 1, 1, len(bones), 3)
        elif word == 'OFFSET' and open_bones[1:] and len(rest) == 3:
            bones[open_bones[-1]].offset = numbers([row], range(1, 4))[0]
        elif word == 'CHANNELS' and open_bones[1:] and {*map(str.lower, rest[1:])} <= CHANNELS:
            bones[open_bones[-1]].channels = [*map(str.lower, rest[1:])]
        elif word == '}' and open_bones[1:]:
            open_bones.pop()
        elif word not in ('HIERARCHY', '{'):
            raise ValueError(f'line {row.line} has {" ".join(row.cells)[:60]!r} in its hierarchy')
    raise ValueError('it has no MOTION')


def _pieces(rows: Iterator[Row], bones: list[Bone], order: list[int]) -> Iterator[Piece]:
    width = sum(len(bone.channels) for bone in bones)
    for piece in in_pieces(rows):
        for line, cells in piece:
            if len(cells) != width:
                raise ValueError(f'line {line} has {len(cells)} values for {width} channels')
        with np.errstate(invalid='ignore', over='ignore'):
            joints = _positions(bones, numbers(piece, range(width)))[None, :, order]
        yield np.where(joints.any(-1, keepdims=True), joints, NUDGE), {}


def _positions(bones: list[Bone], values: np.ndarray) -> np.ndarray:
    """Forward kinematics, from the channels' values [T, channels] to joints [T, V, 3]."""
    columns = iter(values.T)
    joints = np.zeros((len(bones), len(values), 3))
    turns = np.tile(np.eye(3), (len(bones), len(values), 1, 1))
    for at, bone in enumerate(bones):
        offset, turn = np.tile(bone.offset, (len(values), 1)), turns[bone.parent].copy()
        for channel, column in zip(bone.channels, columns):
            axis = 'xyz'.index(channel[0])
            if channel.endswith('position'):
                offset[:, axis] = column
            else:  # About the bone's own axis, as the channels before have left it.
                cos, sin = (wave(np.radians(column))[:, None] for wave in (np.cos, np.sin))
                first, second = turn[..., axis - 2], turn[..., axis - 1]
                first[:], second[:] = cos * first + sin * second, cos * second - sin * first
        joints[at] = joints[bone.parent] + np.einsum('tij,tj->ti', turns[bone.parent], offset)
        turns[at] = turn
    return joints.swapaxes(0, 1)
