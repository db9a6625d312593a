"""A clip, the cleaning that every clip goes through, and its check against a layout."""

import copy
import math
import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmossar.skeleton.layout import MAX_JOINTS, Layout
from mmossar.utils.errors import InputError

MAX_FRAMES = 1_000_000
MAX_PEOPLE = 100
MAX_VALUES = 2**28
NOBODY = 'nobody is seen'
NO_FRAMES = 'it has no frames'


@dataclass
class Clip:
    """A recording's actors, in the frames that show them. Making it runs :func:`clean`.

    Attributes:
        poses: Coordinates, float32 [M, T, V, C]. A missing joint or person is zero.
        label: The source's own label.
        subsets: The named lists that hold it, such as ``'xsub_train'``.
        layout: Its layout or the name of one, where the file says.
        skip: Why it must not be used, if so.
        dropped: How many people of the source were left out as bystanders.
        fps: Frames a second, where the source or the user says.
        notes: What its reader decided. ``fit`` and ``prepare`` print them.
        warnings: What its reader left out that may matter. Every command prints them.
        image_size: Width and height in pixels, where the source or the user says.
        present: Which frames of the source hold somebody, and so are in ``poses``, bool.
    """

    name: str
    poses: np.ndarray
    label: int | str | None = None
    subject: int | str | None = None
    view: int | str | None = None
    subsets: tuple[str, ...] = ()
    layout: Layout | str | None = None
    skip: str | None = None
    dropped: int = 0
    fps: float | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    image_size: tuple[int, int] | None = None
    present: np.ndarray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        shape = np.shape(self.poses)
        if len(shape) != 4 or shape[2] == 0 or shape[3] not in (2, 3):
            raise InputError(
                f'Clip {self.name} has the shape {list(shape)}. '
                'Give [people, frames, joints, coordinates], with 2 or 3 coordinates.'
            )
        check_size(self.name, *shape)
        self.poses, self.present = clean(self.poses)
        if not self.poses.size:
            self.skip = self.skip or NOBODY
        self.label, self.subject, self.view = map(self._plain, ('label', 'subject', 'view'))

    def with_poses(self, poses: np.ndarray) -> 'Clip':
        """A copy that has other poses for the same frames, cleaned again."""
        clip = copy.copy(self)
        clip.poses, kept = clean(poses)
        clip.present = self.present.copy()
        clip.present[self.present] = kept
        clip.skip = self.skip or (None if kept.any() else NOBODY)
        return clip

    def named(self, label: Any, subject: Any) -> 'Clip':
        """Set the label and the subject, each unless it is None, and return the clip."""
        self.label = self.label if label is None else label
        self.subject = self.subject if subject is None else subject
        self.label, self.subject = map(self._plain, ('label', 'subject'))
        return self

    def keep(self, people: int) -> 'Clip':
        """A copy with the first ``people`` alone. The others are added to ``dropped``."""
        clip = self.with_poses(self.poses[:people])
        clip.dropped += len(self.poses[people:])
        return clip

    def _plain(self, field: str) -> int | str | None:
        value = getattr(self, field)
        if isinstance(value, np.generic | np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, bytes):
            return value.decode()
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if isinstance(value, int | str | None):
            return value
        raise InputError(
            f'Clip {self.name} has the {field} {reprlib.repr(value)}. '
            'Give one whole number or one name.'
        )


def check_size(name: str, people: int, frames: int, joints: int, coords: int) -> None:
    """Refuse a clip that is past a limit. Call it before taking memory for one."""
    for what, count, limit in (
        ('people', people, MAX_PEOPLE),
        ('frames', frames, MAX_FRAMES),
        ('joints', joints, MAX_JOINTS),
        ('values', math.prod(map(int, (people, frames, joints, coords))), MAX_VALUES),
    ):
        if count > limit:
            raise InputError(
                f'Clip {name} has {count:,} {what}, over the limit of {limit:,}. '
                'Check the order of its axes, or cut it up.'
            )


def subsets_of(**trains: bool) -> tuple[str, ...]:
    """Name a clip's subset under each protocol. As in MMAction2, "val" is the test subset.

    Example:
        >>> subsets_of(xsub=True, xview=False)
        ('xsub_train', 'xview_val')
    """
    return tuple(f'{protocol}_{"train" if train else "val"}' for protocol, train in trains.items())


def zero_missing(poses: np.ndarray) -> np.ndarray:
    """Return float32 poses [..., C] in which a joint with a NaN or an infinity is zero."""
    with np.errstate(over='ignore', invalid='ignore'):
        poses = np.ascontiguousarray(poses, np.float32)
    finite = np.isfinite(poses)
    return poses if finite.all() else np.where(finite.all(-1, keepdims=True), poses, 0)


def clean(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero the missing joints of [M, T, V, C]; drop empty frames and people who never appear.

    Returns:
        The poses, and which of the T frames they come from.

    Example:
        >>> poses = np.zeros((2, 5, 17, 2))
        >>> poses[1, 3:] = 1
        >>> clean(poses)[0].shape
        (1, 2, 17, 2)
    """
    poses = zero_missing(poses)
    seen = np.asarray(poses.any((2, 3)))
    present = np.asarray(seen.any(0))
    if seen.size and seen.all():
        return poses, present
    return poses[seen.any(1)].compress(present, axis=1), present


def check_layout(what: str, shape: tuple[int, ...], stated: Layout | None, layout: Layout) -> None:
    """Refuse poses of ``shape`` [..., V, C], said to be in ``stated``, unless ``layout`` fits."""
    joints, coords = shape[-2:]
    same_shape = joints == len(layout.joints) and layout.dims in (None, coords)
    if same_shape and (stated is None or stated.joints == layout.joints):
        return
    found = f'{joints} joints with {coords} coordinates' + (f' ({stated.name})' if stated else '')
    raise InputError(
        f'{what} has {found}, but the layout {layout.name} has {len(layout.joints)} joints with '
        f'{layout.dims or "2 or 3"} coordinates{", named or ordered otherwise" * same_shape}. '
        "Choose the data's layout with --layout, or `data.layout` in a config; "
        '`mmossar list layouts` shows them.'
    )
