"""The joints of a skeleton and the tree that joins them."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mmossar.utils.errors import InputError
from mmossar.utils.registry import LAYOUTS

MAX_JOINTS = 1000


@dataclass(frozen=True)
class Layout:
    """Named joints in a rooted tree.

    Attributes:
        joints: The names, in the order of the data's joint axis.
        parents: Each joint's parent, by index or name. The root is its own parent, or has -1.
        pairs: The (left, right) joints. By default, names that differ in "left" and "right".
        dims: 2 or 3 coordinates, or None where the data decides.
        tree: Anatomical parents, where they differ from the published bones in ``parents``.
        name: What messages call it.
        axes: The data's axes that point to the left of the picture, up, and away from the camera,
            as in ``'x y z'`` for a Kinect and ``'-x -y'`` for pixels. With None, ``fit`` finds the
            vertical from the data.
        on_image: Whether the x and y of its 3-D poses are a 2-D pose.
        in_pixels: Whether converting to it turns fractions of an image of known size into pixels.

    Example:
        >>> arms = Layout(['neck', 'left_hand', 'right_hand'], [-1, 0, 0])
        >>> arms.parents, arms.pairs
        ((0, 0, 0), ((1, 2),))
    """

    joints: Sequence[str]
    parents: Sequence[int]
    pairs: Sequence[tuple[int, int]] = ()
    dims: int | None = None
    tree: Sequence[int] = ()
    name: str = field(default='custom', compare=False)
    axes: str | None = field(default=None, compare=False)
    on_image: bool = field(default=False, compare=False)
    in_pixels: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if len(self.joints) > MAX_JOINTS:
            raise InputError(
                f'Layout {self.name} has {len(self.joints):,} joints, over the limit of '
                f'{MAX_JOINTS:,}. Keep those that show the action.'
            )
        joints = tuple(map(str, self.joints))
        if len(set(joints)) != len(joints):
            raise InputError(f'Layout {self.name}: a joint name repeats. Give each its own.')
        if self.dims not in (2, 3, None):
            raise InputError(f'Layout {self.name}: dims is {self.dims!r}. Give 2, 3 or None.')
        letters = sorted(axis.removeprefix('-') for axis in str(self.axes).split())
        if self.axes is not None and ''.join(letters) not in ('xy', 'xyz'):
            raise InputError(
                f'Layout {self.name}: axes is {self.axes!r}. Name each coordinate once, the one '
                "that points up second, as in 'x y z', 'x z -y' or '-x -y'."
            )
        parents = self._rooted(self.parents)
        pairs = self._paired(self.pairs) or _pairs(joints)
        tree = self._rooted(self.tree) if len(self.tree) else parents
        # A layout that was given other ``dims`` no longer has its axes.
        axes = self.axes if self.dims in (None, len(letters)) else None
        clean = dict(joints=joints, parents=parents, pairs=pairs, tree=tree, axes=axes)
        for key, value in clean.items():
            object.__setattr__(self, key, value)

    def _rooted(self, given: Sequence[int]) -> tuple[int, ...]:
        count = len(self.joints)
        index: dict[Any, int] = {None: -1} | {name: at for at, name in enumerate(self.joints)}
        given = [index.get(up, up) if isinstance(up, str | None) else up for up in given]
        if len(given) != count or not all(parent in range(-1, count) for parent in given):
            raise InputError(
                f'Layout {self.name}: {count} joints have the parents {list(given)}. '
                f'Give one parent for each joint, from 0 to {count - 1}, or -1 for the root.'
            )
        parents = tuple(joint if up == -1 else int(up) for joint, up in enumerate(given))
        ancestors = set(range(count))
        for _ in parents:
            ancestors = {parents[joint] for joint in ancestors}
        if len(ancestors) != 1:
            raise InputError(
                f'Layout {self.name}: the parents {list(given)} do not form one tree. '
                'Make exactly one joint the root, and let every other lead to it.'
            )
        return parents

    def _paired(self, given: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
        count = len(self.joints)
        joints = {joint for pair in given for joint in pair if joint in range(count)}
        if len(joints) != 2 * len(given) or any(len(pair) != 2 for pair in given):
            raise InputError(
                f'Layout {self.name}: the pairs {list(given)} do not mirror its joints. '
                f'Give (left, right) numbers from 0 to {count - 1}, and each joint once at most.'
            )
        return tuple((int(left), int(right)) for left, right in given)

    @classmethod
    def of(cls, layout: 'Layout | str | Mapping[str, Any]') -> 'Layout':
        """Take a layout, a registered name, or the fields of one as a dict."""
        if isinstance(layout, str):
            return LAYOUTS.find(layout)()
        try:
            if isinstance(layout, Layout):
                return layout
            given = cls(**layout)
            return cls(**{**given._implied(), **layout})
        except TypeError as error:
            raise InputError(
                f'{reprlib.repr(layout)} is not a layout ({error}). '
                'Give a name from `mmossar list layouts`, or dict(joints=[...], parents=[...]).'
            ) from None

    def as_dict(self) -> dict[str, Any]:
        """Its fields, less those that :meth:`of` restores, so that stored hashes stay valid."""
        implied = self._implied()
        return {k: v for k, v in asdict(self).items() if k not in implied or v != implied[k]}

    def _implied(self) -> dict[str, Any]:
        """What a stored layout leaves unsaid: the conventions of the registered one that it is."""
        known = Layout.of(self.name) if self.name in LAYOUTS.names() else None
        if known and (known.joints, known.dims) == (self.joints, self.dims):
            return dict(axes=known.axes, on_image=known.on_image, in_pixels=False)
        return dict(axes=None, on_image=False, in_pixels=False)

    @property
    def has_own_axes(self) -> bool:
        """Whether its axes were stated or found, and are not just a built-in layout's."""
        return self.axes not in (None, self._implied()['axes'])

    @property
    def basis(self) -> np.ndarray:
        """The matrix [C, C] that takes a point to a Kinect's axes. Row 1 points up."""
        axes = (self.axes or ('-x -y' if self.dims == 2 else 'x y z')).split()
        rows = np.eye(len(axes), dtype=np.float32)[['xyz'.index(axis[-1]) for axis in axes]]
        return rows * np.array([[-1 if axis[0] == '-' else 1] for axis in axes], np.float32)

    @property
    def mirror(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of the joints [V] and the signs of the values [4] that give a mirror image."""
        order, signs = np.arange(len(self.joints)), np.ones(4, np.float32)
        for left, right in self.pairs:
            order[[left, right]] = right, left
        signs[np.abs(self.basis[0]).argmax()] = -1
        return order, signs

    def mirrored(self, poses: np.ndarray) -> np.ndarray:
        """The mirror image of poses [..., V, C]."""
        order, signs = self.mirror
        return poses[..., order, :] * signs[: poses.shape[-1]]

    @property
    def root(self) -> int:
        return next(joint for joint, parent in enumerate(self.parents) if joint == parent)

    @property
    def anchors(self) -> list[int]:
        """The joints that users centre poses on: the root, and those of the trunk."""
        names = self.joints[self.root], 'pelvis', 'spine', 'neck'
        return [joint for joint, name in enumerate(self.joints) if name in names]

    @property
    def centre(self) -> int:
        """The joint that clips are centred on: the one named "spine", or else the root."""
        return self.joints.index('spine') if 'spine' in self.joints else self.root


def _pairs(joints: Sequence[str]) -> tuple[tuple[int, int], ...]:
    index = {name.lower(): joint for joint, name in enumerate(joints)}
    mirrors = {name: name.replace('left', 'right') for name in index if 'left' in name}
    return tuple((index[left], index[right]) for left, right in mirrors.items() if right in index)
