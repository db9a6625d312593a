"""From a puppet's controls to the joints of ``BODY``, by two-bone inverse kinematics."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.datasets.generated.actions import SIZES
from mmossar.transforms.spatial import turned

# Metres, and the spread of their logarithms over people and pose estimators.
BUILD = dict(
    arm=(0.54, 0.07),
    leg=(0.85, 0.07),
    back=(0.48, 0.1),
    shoulder=(0.17, 0.12),
    hip=(0.1, 0.25),
    neck=(0.23, 0.18),
)
LEFT, UP, FORWARD = torch.eye(3)


def _limb(target: Tensor, pole: Tensor) -> Tensor:
    """The middle and the end [..., 2, 3] of a limb of length 1 that bends towards ``pole``."""
    reach = target.norm(dim=-1, keepdim=True).clamp(min=1e-3)
    axis, reach = target / reach, reach.clamp(0.2, 0.995)
    outward = F.normalize(pole - (pole * axis).sum(-1, keepdim=True) * axis, dim=-1)
    return torch.stack([(axis * reach + outward * (1 - reach**2).sqrt()) / 2, axis * reach], -2)


def pose(controls: Tensor) -> Tensor:
    """Place the joints [N, T, 13, 3] of N random builds, on the floor and facing along z."""
    *arms, left_leg, right_leg, crouch, trunk, tilt, heading, travel, head = controls.split(
        SIZES, 2
    )
    arm, leg, back, shoulder, hip, neck = (
        size * (spread * torch.randn(len(controls), 1, 1)).exp() for size, spread in BUILD.values()
    )
    sides = torch.tensor([1.0, -1])[:, None]

    wrists, poles = torch.stack(arms, 2).split(3, 3)
    shrug = 0.03 * (wrists + UP) * (UP + FORWARD)
    shoulders = (back * UP)[:, :, None] + sides * (shoulder * LEFT)[:, :, None] + shrug
    bent = _limb(wrists, sides * LEFT / 2 - 0.7 * UP - FORWARD / 2 + poles).transpose(2, 3)
    hands = shoulders[:, :, None] + arm[..., None, None] * bent
    gaze = F.normalize(UP + head[..., :1] * LEFT + head[..., 1:] * FORWARD, dim=-1)
    upper = torch.cat([(back * UP + neck * gaze)[:, :, None], shoulders, hands.flatten(2, 3)], 2)
    lean, bend, twist = trunk.unbind(2)
    upper = turned(turned(turned(upper, twist, 1), bend, 2), lean.clamp(min=-0.4), 0)

    ankles = torch.stack([left_leg, right_leg], 2) - 0.98 * UP
    ankles = ankles + F.pad(crouch.clamp(-0.02, 0.7), (1, 0))[:, :, None]
    hips = (sides * (hip * LEFT)[:, :, None]).expand_as(ankles)
    feet = hips[:, :, None] + leg[..., None, None] * _limb(ankles, 0.3 * UP + FORWARD).transpose(
        2, 3
    )

    joints = torch.cat([upper, hips, feet.flatten(2, 3)], 2)
    joints = turned(turned(turned(joints, tilt[..., 0], 0), tilt[..., 1], 2), heading[..., 0], 1)
    ground = joints[:, :, -2:].mean(2) * (1 - UP) + joints[..., 1].amin(2, keepdim=True) * UP
    return joints + (travel - ground)[:, :, None]
