"""The layout of the joints that a table names or numbers."""

import collections
import re
from collections.abc import Sequence

from mmossar.poses.arrays import layout_of_keys
from mmossar.poses.landmarks import FACES, HAND, layout_by_count, mediapipe_layout
from mmossar.skeleton import Layout
from mmossar.skeleton.names import FROM_FILE, known_name, layout_of_names, plain_name

PARTS = re.compile(
    r'(?:(?P<left>(?:left|l)_?hand|hand_(?:left|l)|lh|(?:left|l)(?=_\d))'
    r'|(?P<right>(?:right|r)_?hand|hand_(?:right|r)|rh|(?:right|r)(?=_\d))'
    r'|(?P<face>face(?:_mesh)?))_'
)


def arrange(
    names: Sequence[str], dims: int, expected: Layout | None, verbatim: bool = False
) -> tuple[Layout | None, list[int]]:
    """The layout of some joints, and the index in ``names`` of each of its joints, or -1.

    Holistic's parts are known by their prefixes, and its face mesh is left out.

    Args:
        verbatim: Whether names that differ in their number alone are names all the same.
    """
    own = {plain_name(name): at for at, name in enumerate(names)}
    if expected and expected.name == FROM_FILE and own.keys() == {*expected.joints}:
        return None, [own[joint] for joint in expected.joints]  # It keeps all, the face too.
    parts: dict[str | None, dict[str, int]] = collections.defaultdict(dict)
    for at, name in enumerate(names):
        name = re.sub(r'^(\d+)_(left|right|l|r|lh|rh)$', r'\2_\1', name)
        found = PARTS.match(name)
        parts[found and found.lastgroup][name[found.end() if found else 0 :]] = at
    hands = {side: parts[side] for side in ('left', 'right') if len(parts[side]) == HAND}
    apart = [*hands.values(), *[parts['face']] * bool(hands or len(parts['face']) in FACES)]
    taken = {at for part in apart for at in part.values()}
    body = {name: at for at, name in enumerate(names) if at not in taken}
    if not body and len(hands) < 2:
        return _arrange(next(iter(hands.values()), parts['face']), dims, expected)
    layout, order = _arrange(body, dims, None if hands else expected, verbatim)
    if not hands:
        return layout, order
    layout = layout or layout_by_count(len(order), dims, None)
    joints = layout.joints if layout else [names[at] for at in order]
    for side in ('left', 'right'):
        order += _arrange(hands[side], dims, None)[1] if side in hands else [-1] * HAND
    layout, indices = layout_of_names((*joints, *mediapipe_layout(2 * HAND, dims).joints), dims)
    return layout, [order[at] for at in indices]


def _arrange(
    joints: dict[str, int], dims: int, expected: Layout | None, verbatim: bool = False
) -> tuple[Layout | None, list[int]]:
    numbered = {int(name): at for name, at in joints.items() if name.isdecimal()}
    if 2 * len(numbered) > len(joints):  # A centre or the like may stand beside them.
        count = len(expected.joints) if expected else 0
        if min(numbered) == 0 and len(numbered) <= max(numbered) < count:
            return None, [numbered.get(joint, -1) for joint in range(count)]
        return None, [numbered[joint] for joint in sorted(numbered)]
    # Known names may all follow a number or one word, as in 0_nose and HandLandmark.WRIST.
    names = [known_name(name.partition('_')[2]) or '' for name in joints]
    if not all(names) or len({*names}) < len(names) or any(map(known_name, joints)):
        names = [known_name(name) or name for name in joints]
    indices = list(joints.values())
    if not names:
        return None, []
    if verbatim:
        layout, order = layout_of_names(tuple(names), dims)
        return layout, [indices[at] for at in order]
    found, keys = layout_of_keys(names, dims, expected)
    return found, [indices[at] for at in keys]
