"""The body parts that a person would name, in any layout."""

import re

import numpy as np

from mmossar.skeleton.hierarchy import LIMBS
from mmossar.skeleton.layout import Layout

TORSO, WHOLE_BODY = 'torso', 'whole body'
HEAD = {'head', 'nose', 'eye', 'ear', 'mouth', 'face'}
SOCKETS = ('shoulder', 'hip')  # The bones that end in them are the torso's.


def named_parts(layout: Layout) -> tuple[list[str], np.ndarray]:
    """Name the parts, and give the part of the bone that ends in each joint, [V].

    A body has a head, a torso, arms, legs and perhaps hands with fingers. In any other layout, a
    part is an unbranched run of joints. The root ends no bone, and stands for the whole body.

    Example:
        >>> named_parts(Layout.of('coco17'))[0]
        ['whole body', 'head', 'torso', 'left arm', 'right arm', 'left leg', 'right leg']
        >>> named_parts(Layout.of('hand21'))[0][:3]
        ['whole body', 'thumb', 'forefinger']
    """
    names = _anatomy(layout) or _runs(layout)
    names[_root(layout)] = WHOLE_BODY
    parts = list(dict.fromkeys([WHOLE_BODY, *names]))
    return parts, np.array([parts.index(name) for name in names])


def _root(layout: Layout) -> int:
    return next(joint for joint, parent in enumerate(layout.tree) if joint == parent)


def _anatomy(layout: Layout) -> list[str]:
    names = [joint.lower() for joint in layout.joints]
    starts = {j: 'head' for j, name in enumerate(names) if HEAD & {*re.findall('[a-z]+', name)}}
    for pair in layout.pairs:
        for side, joint in zip(('left', 'right'), pair):
            if names[joint].endswith(SOCKETS):
                starts[joint] = TORSO
            elif names[joint].endswith('hand_root'):
                starts[joint] = f'{side} hand'
            else:
                for limb, words in zip(('arm', 'leg'), LIMBS):
                    if any(word in names[joint] for word in words):
                        starts[joint] = f'{side} {limb}'
    if not any(part.endswith(('arm', 'leg')) for part in starts.values()):
        return []
    parts = [TORSO] * len(names)
    starts[_root(layout)] = TORSO  # A neck may hang from the head.
    for _ in names:
        parts = [starts.get(joint, parts[parent]) for joint, parent in enumerate(layout.tree)]
    return parts


def _runs(layout: Layout) -> list[str]:
    tree, names = list(layout.tree), list(layout.joints)
    for joint, parent in enumerate(tree):
        if joint != parent and tree.count(parent) > 1:  # The root counts as its own child.
            run = [joint]
            while tree.count(run[-1]) == 1:
                run.append(tree.index(run[-1]))
            for member in run:
                names[member] = _run_name([layout.joints[each] for each in run], layout)
    return [name.replace('_', ' ') for name in names]


def _run_name(run: list[str], layout: Layout) -> str:
    """'thumb' for thumb1 to thumb4, if no other joint is numbered so."""
    stems = {joint: joint.rstrip('0123456789_ ') for joint in layout.joints}
    if stems[run[0]] and {joint for joint in stems if stems[joint] == stems[run[0]]} == {*run}:
        return stems[run[0]]
    return ' to '.join(dict.fromkeys([run[0], run[-1]]))
