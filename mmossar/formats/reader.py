"""What a reader is, and how its faults are told to the user."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TypeVar

from mmossar.formats.safe.bounded import MALFORMED
from mmossar.formats.sources import File
from mmossar.poses.clip import Clip
from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout
from mmossar.utils.checks import check_choice, check_positive
from mmossar.utils.errors import InputError

COLUMN_ROLES = (
    *('file', 'label', 'group', 'start', 'stop', 'track'),
    *('clip', 'frame', 'time', 'joint', 'ignore'),
)

Item = TypeVar('Item')
Columns = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Hints:
    """What the user says of the files, for what they do not say themselves.

    Attributes:
        layout: That of joints with no names.
        columns: The title of a table's column for each role, such as ``clip`` and ``frame``.
        fps: The frame rate.
        several: Whether ``columns`` is for other files too, so that these may lack a column.
        whole: Whether annotated recordings are wanted with their intervals, and not cut.
    """

    layout: Layout | None = None
    columns: Columns | None = None
    fps: float | None = None
    several: bool = False
    whole: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if self.fps is not None:
            check_positive('fps', self.fps)
        for role in self.columns or {}:
            check_choice("A column's role", role, COLUMN_ROLES)


class Reader:
    """A file format. A subclass sets the attributes, writes ``read`` and joins ``READERS``.

    Attributes:
        pattern: A regular expression for the whole name of its files, in any letter case.
        example: A name that matches, for messages.
        max_bytes: The largest file that it takes.
        many: Whether a file holds many clips. Such files are streamed one after another, and
            ``read`` shows its own :func:`progress`.
        alone: Whether it is given the user's only file. It is set before ``read`` is called.
        whole: As in :class:`Hints`. It is set then too.
    """

    pattern: str
    example: str
    max_bytes = 2**26
    many = False
    alone = True
    whole = False

    def read(self, file: File) -> Iterator[Recording] | Iterator[Clip]:
        """Yield the file's recordings or clips. Raise ``ValueError`` if it is malformed."""
        raise NotImplementedError

    def check(self, files: Sequence[File]) -> None:
        """Refuse, before any is read, files that are too large or do not belong together."""
        for file in files:
            if file.size > self.max_bytes:
                raise InputError(
                    f'{file} has {file.size:,} bytes, over the limit of {self.max_bytes:,} for '
                    'its format. Split it into smaller files.'
                )

    def takes(self, file: File) -> bool:
        """Whether the file is of this format. Formats that share a suffix also look inside."""
        return bool(re.fullmatch(self.pattern, file.name, re.IGNORECASE))

    def gather(self, files: Sequence[File]) -> list[File]:
        """What to hand to ``read``. A format with a file for each frame joins them as ``parts``."""
        return list(files)

    def groups(self, file: File) -> tuple[str, ...]:
        """What the groups of ``pattern`` catch in the name of a file that it takes."""
        return re.fullmatch(self.pattern, file.name, re.IGNORECASE).groups()  # type: ignore[union-attr]


class PoseReader(Reader):
    """A format of users' own clips, whose files have any name and may be mixed with others.

    Attributes:
        layout: What the user expects of files that do not name their joints.
        columns: The titles that the user has given to roles such as ``clip`` and ``frame``.
    """

    max_bytes = 2**28

    def __init__(self, layout: Layout | None = None, columns: Columns | None = None) -> None:
        self.layout, self.columns = layout, columns or {}


def progress(
    items: Iterable[Item], total: int | None = None, work: str = 'Reading', unit: str = 'clips'
) -> Iterable[Item]:
    """Show the count and the time left, once reading has taken a second."""
    if not find_spec('tqdm'):  # The light runtime has none.
        return items
    from tqdm import tqdm

    return tqdm(items, work, total, leave=False, unit=f' {unit}', delay=1, mininterval=1)


@contextlib.contextmanager
def explained(reader: Reader | None, file: File) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into an ``InputError`` that names it."""
    try:
        yield
    except InputError as error:
        named = str(error).startswith(tuple(map(str, (file, *file.parts))))
        raise InputError(str(error) if named else f'{file}: {error}') from None
    except UnicodeDecodeError as error:
        line = error.object.count(b'\n', 0, error.start) + 1
        raise InputError(
            f'{file}: line {line} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel), '
            'or copy or download it again.'
        ) from None
    except OSError as error:
        raise InputError(f'{file} cannot be read: {error}. Check it, or remove it.') from None
    except MALFORMED as error:
        kind = f', or is not in the {type(reader).__name__} format' if reader else ''
        raise InputError(
            f'{file} is damaged{kind}: {_cause(file, error)}. '
            'Copy or download it again, or remove it.'
        ) from None


def _cause(file: File, error: Exception) -> str:
    if not file.size:
        return 'it is empty'
    return str(error).rstrip('.')[:300] or type(error).__name__
