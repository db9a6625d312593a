"""Joint names as files spell them, and the layout that a list of them makes."""

import functools
import re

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
    words = re.findall(r'[^\W_]+', spaced(name))
    sides = [SIDES[word] for word in words if word in SIDES]
    part = '_'.join(word for word in words if word not in SIDES)
    return '_'.join([*sides, part if sides and part == 'hip' else SYNONYMS.get(part, part)])


@functools.lru_cache(maxsize=64)
def layout_of_names(names: tuple[str, ...], dims: int) -> tuple[Layout, tuple[int, ...]]:
    """The registered layout that has these joints, or else a new one with the likeliest bones.

    Each joint hangs from its nearest ancestor in the registered layout that shares most names,
    or from the root if it has none there.

    Returns:
        The layout, and the place in ``names`` of each of its joints.
    """
    joints = [plain_name(name) for name in names]
    for dialect in [DIALECTS[mark] for mark in DIALECTS if mark in joints]:
        joints = [dialect.get(joint, joint) for joint in joints]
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


def _ancestors(layout: Layout, name: str) -> list[str]:
    joint, names = layout.joints.index(name), []
    while joint != layout.root:
        joint = layout.tree[joint]
        names.append(layout.joints[joint])
    return names
