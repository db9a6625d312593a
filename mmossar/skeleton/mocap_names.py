"""Motion capture's names for markers and bones, as the joints that they stand for."""

import re
from collections.abc import Mapping, Sequence

from mmossar.skeleton.names import plain_name

# For each joint, the names that may stand for it, the best first. Sides are left out.
# Joint centres come before the markers of Plug-in Gait and of Qualisys.
MARKERS = dict(
    pelvis=('chip', 'pelv'),
    neck=('c7', 'cv7'),
    shoulder=('sjc', 'sho', 'acromion', 'acromium', 'saj', 'sae', 'sat'),
    elbow=('ejc', 'elb', 'hle'),
    wrist=('wjc', 'wri', 'wra', 'rsp'),
    hand=('fin', 'hm2'),
    hip=('hjc', 'ftc', 'asi', 'asis', 'ias'),
    knee=('kjc', 'kne', 'fle'),
    ankle=('ajc', 'ank', 'fal'),
    heel=('hee', 'fcc'),
    big_toe=('toe', 'fm1'),
)
# A bone starts at its joint: Mixamo, CMU, Blender, Unreal, Biped and Daz.
BONES = dict(
    shoulder=('upper_arm', 'upperarm', 'up_arm', 'arm', 'humerus', 'shldr'),
    elbow=('fore_arm', 'forearm', 'lower_arm', 'lowerarm', 'low_arm', 'radius'),
    wrist=('hand',),
    hip=('up_leg', 'upper_leg', 'upperleg', 'thigh', 'femur'),
    knee=('lower_leg', 'lowerleg', 'low_leg', 'shin', 'calf', 'tibia', 'leg'),
    ankle=('foot',),
    big_toe=('toe_base', 'toe', 'toes', 'toe0', 'ball', 'fore_foot'),
    neck=('neck_01', 'lowerneck'),
)
SIDES = ('', 'left_', 'right_')


def joints_of_markers(names: Sequence[str]) -> tuple[str, ...]:
    """Name each marker that lies at a joint after that joint.

    Example:
        >>> joints_of_markers(['LKNE', 'RKNE', 'LTHI', 'RTHI', 'STRN'])
        ('left_knee', 'right_knee', 'left_thi', 'right_thi', 'strn')
    """
    return _renamed(_plain(names), MARKERS)


def joints_of_bones(names: Sequence[str]) -> tuple[str, ...]:
    """Name each bone after the joint that it starts at.

    Example:
        >>> joints_of_bones(['mixamorig:Hips', 'mixamorig:LeftShoulder', 'mixamorig:LeftArm'])
        ('pelvis', 'left_collar', 'left_shoulder')
    """
    names = [name.rpartition(':')[2] for name in names]
    rig = re.match('([^_ ]+[_ ])?', names[-1])[0]  # type: ignore[index]
    prefixed = names[1:] and all(name.startswith(rig) for name in names[1:])  # As in "Bip01 Head".
    joints = _plain([name.removeprefix(rig) for name in names] if prefixed else names)
    displaced = dict(spine='spine0') if 'spine1' in joints else {}  # It is not half way up.
    for side in SIDES[1:]:
        if any(side + arm in joints for arm in BONES['shoulder']):
            displaced[f'{side}shoulder'] = f'{side}collar'
    return _renamed([displaced.get(joint, joint) for joint in joints], BONES)


def _plain(names: Sequence[str]) -> list[str]:
    """Spell the names plainly, with a side for those that differ in a first letter L or R."""
    joints = [plain_name(name) or 'joint' for name in names]
    paired = {name[1:] for name in joints if name[0] == 'l' and 'r' + name[1:] in joints}
    sides = dict(l='left_', r='right_')
    return [sides[j[0]] + j[1:] if j[0] in sides and j[1:] in paired else j for j in joints]


def _renamed(joints: list[str], aliases: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Give each missing joint its best alias's index, and a name that repeats to its last."""
    for side in SIDES:
        for joint, own in aliases.items():
            found = [side + alias for alias in own if side + alias in joints]
            if found and side + joint not in joints:
                joints[joints.index(found[0])] = side + joint
    last = {joint: at for at, joint in enumerate(joints)}
    return tuple(j if last[j] == at else f'{j}_{at}' for at, j in enumerate(joints))
