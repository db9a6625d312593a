"""The files behind a path, whether they lie in folders or in zip archives."""

import functools
import json
import os
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from mmossar.formats.safe.bounded import open_zip
from mmossar.utils.errors import InputError

MEMBER_HEADER = struct.Struct('<4s22xHH')  # a signature, then the lengths of the name and extras
HEAD = 2**16  # bytes that tell a file's format
# A path has one slash where an address has two.
CAMERA = re.compile(r'camera(?::(\d+))?|/dev/video(\d+)|(?:camera:|(?=rtsp))([a-z]+):/+(.+)')


class File(NamedTuple):
    """A file on disk, or the ``member`` of the zip archive at ``path``."""

    name: str
    size: int
    changed: int  # when ``path`` was last written, in nanoseconds
    path: str
    member: str | None = None
    folders: tuple[str, ...] = ()  # from the folder that the user gave down to its own
    parts: tuple['File', ...] = ()  # the frames, if it stands for a file of each
    packed: tuple[int, ...] = ()  # a member's offset, packed size, method and checksum

    def __str__(self) -> str:
        return f'{self.path}/{self.member}' if self.member else self.path

    @property
    def title(self) -> str:
        """What its clip is called: its path from the folder given, without the suffix."""
        return '/'.join([*self.folders, self.name.rpartition('.')[0]])

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        path = Path(self.path)
        if not self.size and path.exists() and not path.is_file():  # Opening a pipe would hang.
            raise InputError(f'{self} is a device or a pipe. Save it as a file.')
        with path.open('rb') as stream:
            yield _unpacking(stream, self) if self.member else stream

    def content(self) -> bytes:
        with self.open() as stream:
            return stream.read(self.size if self.member else -1)  # Its archive may understate it.

    def text(self) -> str:
        return decoded(self.content())

    def head(self) -> str:
        """The start of its text, as far as that can be read."""
        return _head(self)


class Camera(File):
    """A camera, among files. Its name leaves out its address, which may hold a password."""

    def __str__(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return self.name

    @property
    def device(self) -> int | str:
        return int(self.path) if self.path.isdecimal() else self.path

    @classmethod
    def of(cls, source: str | Path) -> 'Camera | None':
        """What ``camera``, ``camera:1`` or an address names, unless a file has that name."""
        path = Path(source)
        if not (match := CAMERA.fullmatch(path.as_posix())) or path.is_file() or path.is_dir():
            return None
        number, scheme, rest = match[1] or match[2], match[3], match[4]
        name = f'camera:{number}' if number else 'camera'
        return cls(name, 0, 0, f'{scheme}://{rest}' if scheme else number or '0')


def decoded(content: bytes, errors: str = 'strict') -> str:
    return content.decode(json.detect_encoding(content), errors)


@functools.lru_cache(maxsize=1)
def _head(file: File) -> str:
    with file.open() as stream:
        content = stream.read(HEAD)
    return decoded(content, 'replace')


def walk(source: str | Path) -> Iterator[File]:
    """Yield a file itself, or all files below a folder but the hidden ones. Links are followed."""
    if camera := Camera.of(source):
        yield camera
        return
    source = Path(source)
    if not source.exists():
        raise InputError(f'{source} does not exist. Check the path.')
    if not source.is_dir():
        yield _on_disk(source, (source.absolute().parent.name,))
        return
    folders: list[tuple[Path, tuple[str, ...]]]
    folders, visited = [(source, (source.resolve().name,))], set()
    while folders:
        folder, names = folders.pop()
        if folder.resolve() in visited:
            continue
        visited.add(folder.resolve())
        for entry in os.scandir(folder):
            if entry.name.startswith('.'):
                continue
            if entry.is_dir():
                folders.append((Path(entry.path), (*names, entry.name)))
            else:
                yield _on_disk(entry, names)


def _on_disk(entry: Path | os.DirEntry, folders: tuple[str, ...]) -> File:
    if not entry.is_file():
        # A broken link stays in the list: reading it fails, where dropping it would not.
        return File(entry.name, 0, 0, os.fspath(entry), None, folders)
    status = entry.stat()
    return File(entry.name, status.st_size, status.st_mtime_ns, os.fspath(entry), None, folders)


def is_zip(file: File) -> bool:
    return file.name.lower().endswith('.zip')


def members(file: File) -> Iterator[File]:
    """Yield the files of a zip archive, but the hidden ones."""
    with file.open() as stream, open_zip(stream, file.path, file.size) as archive:
        infos = archive.infolist()
    outside, interned = (*file.folders, Path(file.name).stem), dict[tuple, tuple]()
    for info in infos:
        *folders, name = info.filename.replace('\\', '/').split('/')
        hidden = any(part.startswith('.') and part != '.' for part in (*folders, name))
        if name and not hidden:
            inside = interned.setdefault(tuple(folders), (*outside, *folders))
            packed = info.header_offset, info.compress_size, info.compress_type, info.CRC
            facts = name, info.file_size, file.changed, file.path, info.filename, inside
            yield File(*facts, packed=packed)


def _unpacking(archive: IO[bytes], file: File) -> IO[bytes]:
    """Open a member by its offset. NTU's listing would cost each worker a second and 80 MB."""
    info = zipfile.ZipInfo(file.name)
    info.file_size = file.size
    offset, info.compress_size, info.compress_type, info.CRC = file.packed
    archive.seek(offset)
    signature, *skipped = MEMBER_HEADER.unpack(archive.read(MEMBER_HEADER.size))
    if signature != b'PK\3\4':
        raise zipfile.BadZipFile('it is not where the archive lists it')
    archive.seek(sum(skipped), os.SEEK_CUR)
    return cast(IO[bytes], zipfile.ZipExtFile(archive, 'r', info))
