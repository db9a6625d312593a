"""Joint names as files spell them, and the layout that a list of them makes."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from mmossar.skeleton.layout import Layout
from mmossar.utils.registry import LAYOUTS

FROM_FILE = 'named in the file'
SIDES = dict(l='left', left='left', r='right', right='right')
SYNONYMS = dict(
    foot_index='big_toe',
    hip='pelvis',
    hip_center='pelvis',
    hips='pelvis',
    mid_hip='pelvis',
    root='pelvis',
    shoulder_center='neck',
    spine_base='pelvis',
    spine_mid='spine',
) | {  # MediaPipe's names for the knuckles
    f'{theirs}_{knuckle}': f'{ours}{number}'
    for theirs, ours, knuckles in [
        ('thumb', 'thumb', 'cmc mcp ip tip'),
        ('index_finger', 'forefinger', 'mcp pip dip tip'),
        ('middle_finger', 'middle_finger', 'mcp pip dip tip'),
        ('ring_finger', 'ring_finger', 'mcp pip dip tip'),
        ('pinky', 'pinky_finger', 'mcp pip dip tip'),
    ]
    for number, knuckle in enumerate(knuckles.split(), 1)
}
# Names that mean another joint in the skeleton that has the key among its joints.
DIALECTS = dict(
    thorax=dict(
        thorax='neck', neck_base='upper_neck', left_foot='left_ankle', right_foot='right_ankle'
    ),
    spine_shoulder=dict(spine_shoulder='neck', neck='upper_neck'),
)


def spaced(name: str) -> str:
    """Put a name in lower case, with a space wherever a capital began a word."""
    return re.sub('(?<=[a-z])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z])', ' ', name).lower()


def plain_name(name: str) -> str:
    """Spell a joint's name as the built-in layouts do.

    Example:
        >>> [plain_name(name) for name in ('LShoulder', 'MOUTH_LEFT', 'MidHip')]
        ['left_shoulder', 'left_mouth', 'pelvis']
    """
    words = re.findall(r'[^\W_]+', spaced(unicodedata.normalize('NFC', name)))
    sides = [SIDES[word] for word in words if word in SIDES]
    part = '_'.join(word for word in words if word not in SIDES)
    return '_'.join([*sides, part if sides and part == 'hip' else SYNONYMS.get(part, part)])


def known_name(spelling: str) -> str | None:
    """The built-in name of a joint, however its words are joined.

    Example:
        >>> known_name('rwrist'), known_name('shoulder_left'), known_name('racket')
        ('right_wrist', 'left_shoulder', None)
    """
    return _spellings().get(re.sub(r'[\W_]', '', spelling).lower())


@functools.cache
def _spellings() -> dict[str, str]:
    joints = {joint for name in LAYOUTS.names() for joint in Layout.of(name).joints}
    names = {name: name for name in sorted({*joints, *SYNONYMS} - {'frame'})}
    for name in sorted({*joints, 'left_foot_index', 'right_foot_index'}):
        side, _, part = name.partition('_')
        if side in ('left', 'right'):
            spellings = (side + part, side[0] + part, part + side, part + side[0])
            names = dict.fromkeys(spellings, name) | names
    return {spelling.replace('_', ''): name for spelling, name in names.items()}


@functools.lru_cache(maxsize=64)
def layout_of_names(names: tuple[str, ...], dims: int) -> tuple[Layout, tuple[int, ...]]:
    """The registered layout that has these joints, or else a new one with the likeliest bones.

    Each joint hangs from its nearest ancestor in the registered layout that shares most names,
    or from the root if it has none there.

    Returns:
        The layout, and the index in ``names`` of each of its joints.
    """
    joints = [plain_name(name) for name in names]
    for dialect in [DIALECTS[mark] for mark in DIALECTS if mark in joints]:
        renamed = [dialect.get(joint, joint) for joint in joints]
        joints = renamed if len({*renamed}) == len(joints) else joints  # A fly has a neck too.
    if {'left_thumb1', 'right_thumb1'} <= {*joints} and len(joints) == 42:  # Two hands, no arms.
        joints = [joint.replace('_wrist', '_hand_root') for joint in joints]
    closest = max(
        map(Layout.of, LAYOUTS.names()),
        key=lambda known: (
            len({*known.joints} & {*joints}),
            -len(known.joints),
            known.dims == dims,
            list(known.joints) == joints,
        ),
    )
    if sorted(closest.joints) == sorted(joints) and closest.dims == dims:
        return closest, tuple(map(joints.index, closest.joints))
    above = {joint: _ancestors(closest, joint) for joint in joints if joint in closest.joints}
    root = min(above, key=lambda joint: len(above[joint]), default=joints[0])
    parents = [next((up for up in above.get(joint, ()) if up in joints), root) for joint in joints]
    layout = Layout(joints, [joints.index(up) for up in parents], dims=dims, name=FROM_FILE)
    return layout, tuple(range(len(joints)))


def with_edges(layout: Layout, edges: Sequence[Sequence[int]]) -> Layout:
    """Give a layout that a file's names made the file's own bones, each (from, to).

    The root is the first joint that bones only leave. A bone that closes a loop is left out, and
    a part that no bone joins to the rest hangs from the root.

    Example:
        >>> chain = Layout('abcd', [0] * 4, name=FROM_FILE)
        >>> with_edges(chain, [(1, 0), (1, 2), (2, 0)]).parents
        (1, 1, 1, 1)
    """
    if layout.name != FROM_FILE or not len(edges):
        return layout
    neighbours: list[list[int]] = [[] for _ in layout.joints]
    for start, end in edges:
        neighbours[start].append(end)
        neighbours[end].append(start)
    ends = {end for _, end in edges}
    tops = [start for start, _ in edges if start not in ends] + [edges[0][0]]
    parents: dict[int, int] = {}
    for top in (*tops, *range(len(neighbours))):
        reached = [] if top in parents else [top]
        parents.setdefault(top, tops[0])
        for joint in reached:
            new = {other: joint for other in neighbours[joint] if other not in parents}
            parents |= new
            reached += new
    return replace(layout, parents=[parents[joint] for joint in sorted(parents)], tree=())


def _ancestors(layout: Layout, name: str) -> list[str]:
    joint, names = layout.joints.index(name), []
    while joint != layout.root:
        joint = layout.tree[joint]
        names.append(layout.joints[joint])
    return names
