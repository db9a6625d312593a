"""Writes that leave either the old file or the whole new one, whenever the process dies."""

import errno
import json
import os
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from mmossar.utils.errors import InputError

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: Path, private: bool = False) -> Iterator[IO[bytes]]:
    """Open a hidden file beside ``path``, which takes its name once it is whole and on disk.

    A file that is replaced passes on its permissions, before any byte is written. A new one
    that is ``private`` is for its owner alone.
    """
    _check_replaceable(path)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f'.{target.name[:50]}.{uuid.uuid4().hex[:8]}.partial')
    with naming_a_full_disk(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _create_like(target, partial, 0o600 if private else 0o666) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _create_like(old: Path, new: Path, mode: int) -> IO[bytes]:
    if not old.exists():
        return open(new, 'xb', opener=lambda name, flags: os.open(name, flags, mode))
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    descriptor = os.open(
        new, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, 'O_BINARY', 0), 0o600
    )
    if hasattr(os, 'chown'):
        for owner in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(new, *owner)
        if new.stat().st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG
        with suppress(OSError):  # Some file systems have no modes.
            new.chmod(mode)
    return os.fdopen(descriptor, 'wb')


@contextmanager
def updating(path: Path) -> Iterator[None]:
    """Hold a lock from reading a file to rewriting it, so that no process's change is lost."""
    from filelock import FileLock

    target = Path(os.path.realpath(path))
    lock = target.with_name(f'.{target.name[:50]}.lock')
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # filelock sees that it is gone, and makes another.
                lock.unlink()


class DiskFull(OSError):
    """There is no room for a file. The message names it and the remedy."""

    def __str__(self) -> str:
        return f'{self.filename} cannot be written: {self.strerror}. Free space, and run it again.'


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    """Raise ``DiskFull`` for any error that a full disk led to. torch and zipfile hide theirs."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and getattr(cause, 'errno', None) not in FULL:
            cause = cause.__context__
        if isinstance(cause, OSError):
            raise DiskFull(cause.errno, cause.strerror, str(path)) from None
        raise


def _check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = 'a folder' if path.is_dir() else 'a device or a pipe'
        raise InputError(f'{path} is {kind}. Name a file.')


def check_writable(path: Path) -> None:
    """Refuse, before long work, a file that could not be written after it. Nothing is made."""
    _check_replaceable(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f'{path} cannot be written: {folder}: {error.strerror}. Choose another path.'
        ) from None


def cache_folder() -> Path:
    """``$MMOSSAR_CACHE``, or else ``mmossar`` among the user's caches."""
    caches = os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache'
    return Path(os.environ.get('MMOSSAR_CACHE') or Path(caches, 'mmossar'))


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + '\n')
