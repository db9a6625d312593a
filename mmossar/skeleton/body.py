"""The 13 joints that every human layout has, on which the motion encoder is pretrained."""

import numpy as np

from mmossar.skeleton.convert import joint_weights
from mmossar.skeleton.layout import Layout

PARTS = ('shoulder', 'elbow', 'wrist', 'hip', 'knee', 'ankle')
BODY = Layout(
    ['head', *(f'{side}_{part}' for part in PARTS for side in ('left', 'right'))],
    [0, 0, 0, 1, 2, 3, 4, 1, 2, 7, 8, 9, 10],
    dims=3,
    name='body13',
    axes='x y z',
)


def body_weights(layout: Layout) -> np.ndarray:
    """Each of ``BODY``'s joints as a mean of the layout's, [13, V]. One that it lacks is zero."""
    others = [joint.replace('wrist', 'hand').replace('ankle', 'foot') for joint in BODY.joints]
    own, other = (joint_weights(tuple(layout.joints), tuple(n)) for n in (BODY.joints, others))
    return np.where(own.any(1, keepdims=True), own, other)


def is_body(layout: Layout) -> bool:
    """Whether it names a person's shoulders, elbows and wrists."""
    return bool(body_weights(layout)[1:7].any(1).all())
