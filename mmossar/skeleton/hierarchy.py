"""Distances, levels and body parts, derived from a layout's anatomical tree."""

import numpy as np

from mmossar.skeleton.layout import Layout
from mmossar.utils.errors import InputError

LIMBS = (
    ('shoulder', 'arm', 'elbow', 'wrist', 'hand'),
    ('hip', 'leg', 'thigh', 'knee', 'ankle', 'foot'),
)
# Hyperformer's authors learned this partition, so no rule gives it.
NTU_PARTS = (0, 4, 2, 2, 2, 2, 1, 1, 2, 2, 1, 1, 2, 3, 3, 3, 2, 3, 3, 3, 1, 0, 1, 0, 1)


def hops(layout: Layout) -> np.ndarray:
    """Return the number of bones between each two joints, [V, V].

    Example:
        >>> hops(Layout(['neck', 'left_hand', 'right_hand'], [0, 0, 0]))[1]
        array([1, 0, 2])
    """
    lineage = np.eye(len(layout.joints), dtype=np.int64)
    for _ in layout.joints:
        lineage |= lineage[list(layout.tree)]
    return (lineage[:, None] != lineage).sum(2)


def levels(layout: Layout, centre: str | None, depth: int) -> np.ndarray:
    """Sort the joints by their hops from ``centre``.

    Args:
        layout: The skeleton.
        centre: A joint's name. By default "pelvis", or the root where there is none.
        depth: The last level, which also takes every joint farther out.

    Returns:
        Which joints each level holds, [L + 1, V], with L from 1 to ``depth``.
    """
    if centre is None:
        centre = 'pelvis' if 'pelvis' in layout.joints else layout.joints[layout.root]
    if centre not in layout.joints:
        raise InputError(
            f'The centre {centre!r} is not a joint of the layout {layout.name}. '
            f'Name one of: {", ".join(layout.joints)}.'
        )
    if depth < 1:
        raise InputError(f'The hierarchy has a depth of {depth}. Use 1 or more.')
    level = hops(layout)[layout.joints.index(centre)].clip(max=depth)
    return np.eye(max(level.max(), 1) + 1)[:, level]


def level_links(members: np.ndarray) -> np.ndarray:
    """Join each level of ``members`` [L + 1, V] to the next, every joint to every joint.

    Returns:
        The self, outward and inward links, [L, 3, V, V]. A column with links sums to 1.
    """
    inner, outer = members[:-1, None], members[1:, :, None]
    own = (inner + outer.swapaxes(1, 2)) * np.eye(members.shape[1])
    links = np.stack([own, outer * inner, (outer * inner).swapaxes(1, 2)], 1)
    return links / links.sum(2, keepdims=True).clip(min=1)


def body_parts(layout: Layout) -> np.ndarray:
    """Give each joint a part, [V], numbered from 0 without gaps.

    NTU has its published parts. Elsewhere they are the trunk, the arms and the legs where the
    names tell them, or else the root and each unbranched run of joints.

    Example:
        >>> body_parts(Layout(['neck', 'head', 'left_hand', 'right_hand'], [0, 0, 0, 0]))
        array([0, 0, 1, 1])
    """
    if layout.joints == Layout.of('ntu25').joints:
        return np.array(NTU_PARTS)
    tree = list(layout.tree)
    starts = {
        joint: part
        for pair in layout.pairs
        for joint in pair
        for part, words in enumerate(LIMBS)
        if any(word in layout.joints[joint].lower() for word in words)
    } or {
        joint: joint
        for joint, parent in enumerate(tree)
        if joint != parent and (tree[parent] == parent or tree.count(parent) > 1)
    }
    parts = [-1] * len(tree)
    for _ in tree:
        parts = [starts.get(joint, parts[parent]) for joint, parent in enumerate(tree)]
    return np.unique(parts, return_inverse=True)[1]
