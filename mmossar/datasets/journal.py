"""The finished part of a store that is being written, kept so that a stopped run can resume.

The work comes in pieces, such as files, each with a key that changes whenever its clips would.
One hidden file takes the poses, and a journal beside it a line for each finished piece. Neither
is trusted: a line counts only while its key is the expected one and its poses match their hashes.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from mmossar.formats.store import DTYPE
from mmossar.poses.clip import Clip


class Row(NamedTuple):
    """What is recorded of a clip. One that is skipped has no poses."""

    name: str
    label: int | str | None
    subject: int | str | None
    view: int | str | None
    subsets: Sequence[str]
    skip: str | None
    fps: float | None
    notes: Sequence[str]  # and warnings
    shape: Sequence[int]
    size: int  # bytes
    content: str  # the SHA-256 of its poses


def encode(clip: Clip) -> tuple[Row, np.ndarray]:
    """A clip's row, and its poses as they are stored."""
    poses = np.ascontiguousarray(() if clip.skip else clip.poses, DTYPE)
    facts = clip.name, clip.label, clip.subject, clip.view, clip.subsets, clip.skip
    fps, notes = float(clip.fps) if clip.fps else None, (*clip.notes, *clip.warnings)
    content = hashlib.sha256(poses.data).hexdigest()
    return Row(*facts, fps, notes, poses.shape, poses.nbytes, content), poses


class Journal:
    """Two files open for reading and appending, cut back to the first ``done`` of the pieces.

    Attributes:
        done: How many pieces are finished.
        rows: Their clips, then those of the piece in hand.
    """

    def __init__(self, poses: IO[bytes], lines: IO[bytes], keys: Sequence[str]) -> None:
        self.poses, self.lines, self.keys = poses, lines, keys
        self.rows: list[Row] = []
        self.done = 0
        ends = poses.seek(0), lines.seek(0)
        for key, line in zip(keys, lines):
            if (rows := self._verified(key, line)) is None:
                break
            self.rows += rows
            self.done += 1
            ends = poses.tell(), ends[1] + len(line)
        for file, end in zip((poses, lines), ends):
            file.truncate(file.seek(end))
        self._recorded = len(self.rows)

    def _verified(self, key: str, line: bytes) -> list[Row] | None:
        checksum, _, text = line.partition(b' ')
        if checksum != _checksum(key, text):
            return None
        rows = [Row(*row) for row in json.loads(text)]
        found = (hashlib.sha256(self.poses.read(row.size)).hexdigest() for row in rows)
        return rows if all(row.content == content for row, content in zip(rows, found)) else None

    def add(self, clip: Clip) -> None:
        row, poses = encode(clip)
        self.poses.write(poses.data)
        self.rows.append(row)

    def reach(self, piece: int) -> None:
        """Record that all the pieces before this one are finished."""
        while self.done < piece:
            text = json.dumps(self.rows[self._recorded :]).encode() + b'\n'
            self.poses.flush()
            self.lines.write(_checksum(self.keys[self.done], text) + b' ' + text)
            self.lines.flush()
            self.done, self._recorded = self.done + 1, len(self.rows)

    def finish(self) -> None:
        """Put every piece on disk, and close the files: Windows renames no open file."""
        self.reach(len(self.keys))
        os.fsync(self.poses.fileno())
        self.poses.close()
        self.lines.close()


def _checksum(key: str, text: bytes) -> bytes:
    return hashlib.sha256(ascii(key).encode() + text).hexdigest().encode()
