"""The built-in layouts. A joint has the same name in every layout that has it."""

from collections.abc import Sequence
from dataclasses import replace

from mmossar.skeleton.layout import Layout
from mmossar.utils.registry import LAYOUTS

KINECT, PIXELS = 'x y z', '-x -y'
ARM = ('shoulder', 'elbow', 'wrist')
LEG = ('hip', 'knee', 'ankle')
FOOT = ('big_toe', 'small_toe', 'heel')
FINGERS = [
    f'{finger}{knuckle}'
    for finger in ('thumb', 'forefinger', 'middle_finger', 'ring_finger', 'pinky_finger')
    for knuckle in range(1, 5)
]


def _side(side: str, *parts: str) -> list[str]:
    return [f'{side}_{part}' for part in parts]


def _alternate(first: str, second: str, *parts: str) -> list[str]:
    return [f'{side}_{part}' for part in parts for side in (first, second)]


def _numbers(text: str) -> list[int]:
    return [int(word) for word in text.split()]


def _reordered(layout: Layout, order: Sequence[int], root: str, name: str) -> Layout:
    """The same bones with joint ``order[i]`` at index ``i``, hanging from ``root``."""
    parents = list(layout.parents)
    joint = below = layout.joints.index(root)
    while below != layout.root:
        parents[joint], below, joint = below, joint, layout.parents[joint]
    joints = [layout.joints[old] for old in order]
    return Layout(
        joints, [order.index(parents[old]) for old in order], dims=3, name=name, axes=KINECT
    )


def _with_hands(joints: list[str], parents: list[int]) -> tuple[list[str], list[int]]:
    """Add a left and a right hand, each at its wrist or, without one, at the first joint."""
    for side in ('left', 'right'):
        wrist = joints.index(f'{side}_wrist') if f'{side}_wrist' in joints else 0
        parents = [*parents, wrist, *(len(joints) + up for up in hand21().parents[1:])]
        joints = [*joints, *_side(side, 'hand_root', *FINGERS)]
    return joints, parents


def _of_mediapipe(name: str, joints: list[str], parents: list[int]) -> Layout:
    return Layout(joints, parents, dims=3, name=name, axes='-x -y z', on_image=True)


def _without_depth(layout: Layout) -> Layout:
    return replace(layout, dims=2, name=f'{layout.name}_2d', axes=PIXELS, on_image=False)


KINECT_LIMBS = [
    *_side('left', *ARM, 'hand'),
    *_side('right', *ARM, 'hand'),
    *_side('left', *LEG, 'foot'),
    *_side('right', *LEG, 'foot'),
]


@LAYOUTS.register_module()
def ntu25() -> Layout:
    """NTU RGB+D (Kinect v2): 25 joints in 3-D."""
    fingers = [*_side('left', 'hand_tip', 'thumb'), *_side('right', 'hand_tip', 'thumb')]
    joints = ['pelvis', 'spine', 'upper_neck', 'head', *KINECT_LIMBS, 'neck', *fingers]
    body = _numbers('1 20 20 2 20 4 5 6 20 8 9 10 0 12 13 14 0 16 17 18 20')
    return Layout(
        joints,
        [*body, 22, 7, 24, 11],
        dims=3,
        tree=[*body, 7, 7, 11, 11],
        name='ntu25',
        axes=KINECT,
    )


@LAYOUTS.register_module()
def kinect20() -> Layout:
    """NW-UCLA (Kinect v1): 20 joints in 3-D."""
    parents = _numbers('1 2 2 2 2 4 5 6 2 8 9 10 0 12 13 14 0 16 17 18')
    joints = ['pelvis', 'spine', 'neck', 'head', *KINECT_LIMBS]
    return Layout(joints, parents, dims=3, name='kinect20', axes=KINECT)


@LAYOUTS.register_module()
def utd20() -> Layout:
    """UTD-MHAD: the Kinect v1 joints, head first."""
    return _reordered(kinect20(), [3, 2, 1, 0, *range(4, 20)], 'pelvis', 'utd20')


@LAYOUTS.register_module()
def msr20() -> Layout:
    """MSR Action3D: the Kinect v1 joints, shoulders first."""
    order = _numbers('4 8 2 1 12 16 0 5 9 6 10 7 11 13 17 14 18 15 19 3')
    return _reordered(kinect20(), order, 'pelvis', 'msr20')


@LAYOUTS.register_module()
def smarthome13() -> Layout:
    """Toyota Smarthome as its files have it: 13 joints in 3-D."""
    joints = [*_alternate('right', 'left', *LEG[::-1], *ARM[::-1]), 'head']
    return Layout(
        joints,
        _numbers('2 3 4 5 10 11 8 9 10 11 12 12 12'),
        dims=3,
        name='smarthome13',
        axes=KINECT,
    )


@LAYOUTS.register_module()
def smarthome15() -> Layout:
    """Toyota Smarthome with a neck and a pelvis added: 15 joints in 3-D."""
    joints = ['head', *_alternate('left', 'right', *ARM, *LEG), 'neck', 'pelvis']
    parents = _numbers('0 13 13 1 2 3 4 14 14 7 8 9 10 0 13')
    return Layout(joints, parents, dims=3, name='smarthome15', axes=KINECT)


@LAYOUTS.register_module()
def coco17() -> Layout:
    """COCO (MMPose, AlphaPose, YOLO): 17 joints in 2-D."""
    joints = ['nose', *_alternate('left', 'right', 'eye', 'ear', *ARM, *LEG)]
    return Layout(
        joints,
        _numbers('0 0 0 1 2 0 0 5 6 7 8 5 6 11 12 13 14'),
        dims=2,
        name='coco17',
        axes=PIXELS,
    )


@LAYOUTS.register_module()
def body25() -> Layout:
    """OpenPose BODY-25: 25 joints in 2-D."""
    joints = [
        *('nose', 'neck', *_side('right', *ARM), *_side('left', *ARM)),
        *('pelvis', *_side('right', *LEG), *_side('left', *LEG)),
        *_alternate('right', 'left', 'eye', 'ear'),
        *(*_side('left', *FOOT), *_side('right', *FOOT)),
    ]
    parents = _numbers('1 1 1 2 3 1 5 6 1 8 9 10 8 12 13 0 0 15 16 14 19 14 11 22 11')
    return Layout(joints, parents, dims=2, name='body25', axes=PIXELS)


@LAYOUTS.register_module()
def mediapipe33() -> Layout:
    """MediaPipe Pose: 33 joints in 3-D."""
    eye = ('eye_inner', 'eye', 'eye_outer')
    rest = ('ear', 'mouth', *ARM, 'pinky', 'index', 'thumb', *LEG, 'heel', 'big_toe')
    joints = ['nose', *_side('left', *eye), *_side('right', *eye)]
    joints += _alternate('left', 'right', *rest)
    parents = _numbers(
        '0 0 1 2 0 4 5 3 6 0 0 0 0 11 12 13 14 15 16 15 16 15 16 11 12 23 24 25 26 27 28 27 28'
    )
    return _of_mediapipe('mediapipe33', joints, parents)


@LAYOUTS.register_module()
def h36m17() -> Layout:
    """Human3.6M as MMPose orders it: 17 joints in 3-D."""
    joints = [
        *('pelvis', *_side('right', *LEG), *_side('left', *LEG)),
        *('spine', 'neck', 'upper_neck', 'head', *_side('left', *ARM), *_side('right', *ARM)),
    ]
    return Layout(
        joints,
        _numbers('0 0 1 2 0 4 5 0 7 8 9 8 11 12 8 14 15'),
        dims=3,
        name='h36m17',
        axes='x z y',
    )


@LAYOUTS.register_module()
def mediapipe33_2d() -> Layout:
    """MediaPipe Pose without its depth: 33 joints in 2-D."""
    return _without_depth(mediapipe33())


@LAYOUTS.register_module()
def hand21() -> Layout:
    """MediaPipe Hands, a left or a right one: 21 joints in 3-D."""
    parents = [at if at % 4 else 0 for at in range(len(FINGERS))]
    return _of_mediapipe('hand21', ['wrist', *FINGERS], [0, *parents])


@LAYOUTS.register_module()
def hand21_2d() -> Layout:
    """One hand without its depth: 21 joints in 2-D."""
    return _without_depth(hand21())


@LAYOUTS.register_module()
def hands42() -> Layout:
    """MediaPipe Hands, the left and then the right: 42 joints in 3-D."""
    return _of_mediapipe('hands42', *_with_hands([], []))


@LAYOUTS.register_module()
def hands42_2d() -> Layout:
    """Two hands without their depth: 42 joints in 2-D."""
    return _without_depth(hands42())


@LAYOUTS.register_module()
def holistic75() -> Layout:
    """MediaPipe Holistic's body, left hand and right hand: 75 joints in 3-D."""
    body = mediapipe33()
    return _of_mediapipe('holistic75', *_with_hands([*body.joints], [*body.parents]))


@LAYOUTS.register_module()
def holistic75_2d() -> Layout:
    """Holistic's body and hands without their depth: 75 joints in 2-D."""
    return _without_depth(holistic75())


@LAYOUTS.register_module()
def openpose18() -> Layout:
    """OpenPose's COCO model: 18 joints in 2-D."""
    joints = [joint for joint in body25().joints[:19] if joint != 'pelvis']
    parents = _numbers('1 1 1 2 3 1 5 6 1 8 9 1 11 12 0 0 14 15')
    return Layout(joints, parents, dims=2, name='openpose18', axes=PIXELS)


@LAYOUTS.register_module()
def halpe26() -> Layout:
    """Halpe (AlphaPose, RTMPose): COCO's joints, a trunk and feet, 26 joints in 2-D."""
    joints = [*coco17().joints, 'head', 'neck', 'pelvis', *_alternate('left', 'right', *FOOT)]
    parents = _numbers('18 0 0 1 2 18 18 5 6 7 8 19 19 11 12 13 14 18 18 18 15 16 15 16 15 16')
    return Layout(joints, parents, dims=2, name='halpe26', axes=PIXELS)


@LAYOUTS.register_module()
def halpe68() -> Layout:
    """Halpe's body, left hand and right hand: 68 joints in 2-D."""
    body = halpe26()
    return Layout(
        *_with_hands([*body.joints], [*body.parents]), dims=2, name='halpe68', axes=PIXELS
    )


@LAYOUTS.register_module()
def openpose67() -> Layout:
    """OpenPose's BODY-25, left hand and right hand: 67 joints in 2-D."""
    body = body25()
    return Layout(
        *_with_hands([*body.joints], [*body.parents]), dims=2, name='openpose67', axes=PIXELS
    )


@LAYOUTS.register_module()
def body25_3d() -> Layout:
    """OpenPose BODY-25 as several cameras reconstruct it: 25 joints in 3-D."""
    return replace(body25(), dims=3, name='body25_3d', axes='-x -y z')


@LAYOUTS.register_module()
def wholebody133() -> Layout:
    """COCO-WholeBody: COCO's joints, feet, a face and hands, 133 joints in 2-D."""
    body = coco17()
    joints = [*body.joints, *_side('left', *FOOT), *_side('right', *FOOT)]
    joints += [f'face_{point}' for point in range(68)]
    parents = [*body.parents, *[15] * 3, *[16] * 3, *[0] * 68]
    return Layout(*_with_hands(joints, parents), dims=2, name='wholebody133', axes=PIXELS)


@LAYOUTS.register_module()
def frame() -> Layout:
    """No skeleton: a whole video frame, or the features of one."""
    return Layout(['frame'], [0], name='frame')
