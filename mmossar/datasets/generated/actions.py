"""Random action classes, and performances of them as curves of a puppet's controls.

A class is a few key poses at its own times, an oscillation, and the posture that it starts from.
Half the classes are variants of another, so that small differences count.
"""

from typing import NamedTuple

import torch
from torch import Tensor

KEYS = 8


class Part(NamedTuple):
    """Controls that move together, with the chance that a class uses them."""

    chance: float
    rest: tuple[float, ...]
    mean: tuple[float, ...]
    spread: tuple[float, ...]


def _arm(chance: float, out: float) -> Part:
    """The wrist from the shoulder, in arm lengths, and then where the elbow points."""
    return Part(
        chance,
        (0.1 * out, -0.96, 0.1, 0, 0, 0),
        (0, 0, 0.45, 0, 0, 0),
        (0.45, 0.5, 0.3, *[0.4] * 3),
    )


def _leg(chance: float, out: float) -> Part:
    """The ankle from where it stands, in leg lengths."""
    return Part(chance, (0, 0, 0), (0.06 * out, 0.2, 0.1), (0.2, 0.2, 0.35))


# x is to the puppet's left, y up and z forward. Angles are in radians, and travel in metres.
PARTS = dict(
    left_arm=_arm(0.45, 1),
    right_arm=_arm(0.72, -1),
    left_leg=_leg(0.12, 1),
    right_leg=_leg(0.15, -1),
    crouch=Part(0.22, (0, 0), (0.3, 0.15), (0.22, 0.2)),
    trunk=Part(0.38, (0, 0, 0), (0.25, 0, 0), (0.45, 0.15, 0.4)),
    tilt=Part(0.06, (0, 0), (0, 0), (0.7, 0.4)),
    heading=Part(0.15, (0,), (0,), (0.7,)),
    travel=Part(0.2, (0, 0, 0), (0, 0, 0), (0.5, 0.1, 0.5)),
    head=Part(0.2, (0, 0), (0, 0), (0.3, 0.3)),
)
SIZES = [len(part.rest) for part in PARTS.values()]
PART_OF = torch.arange(len(PARTS)).repeat_interleave(torch.tensor(SIZES))
REST, MEAN, SPREAD = (
    torch.tensor(sum(values, ())).float() for values in [*zip(*PARTS.values())][1:]
)
AT = {name: slice(sum(SIZES[:n]), sum(SIZES[: n + 1])) for n, name in enumerate(PARTS)}
FLIP = torch.tensor([-1.0, 1, 1, -1, 1, 1])


class Actions(NamedTuple):
    """N classes over the P controls."""

    keys: Tensor  # [N, KEYS, P]
    times: Tensor  # [N, KEYS], rising from 0 to 1
    swing: Tensor  # [N, 2, P], the oscillation's sine and cosine
    cycles: Tensor  # [N, 1]
    rest: Tensor  # [N, P]
    used: Tensor  # [N, P], 1 for the controls that leave their rest
    ramps: Tensor  # [N, 2], the time that it takes to leave the rest and to come back, or 0


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def chance(probability: float | Tensor, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def waves(width: int, clock: Tensor, count: int = 4) -> Tensor:
    """Smooth noise over the times [N, T] from 0 to 1, [N, T, width]."""
    orders = torch.arange(count)
    heights = torch.randn(len(clock), count, width) / (1 + orders[:, None] / 2)
    return (torch.pi * clock[..., None] * orders).cos() @ heights


def draw_actions(count: int) -> Actions:
    """Draw an even number of classes. Class ``2k + 1`` is a variant of class ``2k``."""
    first, other = _independent(count // 2), _independent(count // 2)
    pairs = zip(first, _variants(first, other))
    return Actions(*(torch.stack(pair, 1).flatten(0, 1) for pair in pairs))


def _independent(n: int) -> Actions:
    used = chance(torch.tensor([part.chance for part in PARTS.values()]), n, len(PARTS))
    used[:, 1] |= ~used[:, :6].any(1)
    used[:, 5] |= used[:, 4] & chance(0.6, n)  # Who crouches tends to lean.
    used = used[:, PART_OF].float()

    walk = [torch.randn(n, len(REST))]
    for _ in range(KEYS - 1):  # Each key holds the pose, nudges it or moves on.
        change = uniform(-0.5, 1.1, n, 1).clamp(0, 1) * uniform(0.5, 1, n, len(PARTS))[:, PART_OF]
        walk.append(walk[-1] * (1 - change**2).sqrt() + change * torch.randn(n, len(REST)))
    keys = MEAN + SPREAD * torch.stack(walk, 1)
    line = torch.linspace(-1, 1, KEYS)[:, None] * torch.randn(n, 1, 3) * torch.tensor([1.0, 0, 1])
    keys[..., AT['travel']] = keys[..., AT['travel']] * chance(0.5, n, 1, 1) + line
    steps = uniform(0.5, 1.5, n, KEYS)
    times = (steps.cumsum(1) - steps[:, :1]) / steps[:, 1:].sum(1, keepdim=True)

    swings = chance(0.4, n, 1, 1)
    swing = swings * torch.randn(n, 2, len(REST)) * SPREAD * uniform(0.15, 0.7, n, 1, 1)
    swing[:, 1] *= chance(0.4, n, 1)  # With both phases it is a loop, and with one a stroke.
    swing[..., AT['tilt'].start : AT['travel'].stop] *= 0.2
    swing[..., AT['travel'].start + 1] *= 4  # hopping
    keys = torch.where(swings & chance(0.7, n, 1, 1), keys[:, :1], keys)

    _pair_arms(keys, swing, used)
    _add_gait(keys, swing, used)
    ramps = uniform(0.1, 0.45, n, 2) * chance(0.75, n, 2)
    return Actions(keys, times, swing, uniform(1, 4.5, n, 1), _postures(n), used, ramps)


def _pair_arms(keys: Tensor, swing: Tensor, used: Tensor) -> None:
    """Let some left arms mirror the right, alternate with it, or hold one thing with it."""
    n, left, right = len(keys), AT['left_arm'], AT['right_arm']
    kind = torch.rand(n, 1, 1)
    paired, grips, phase = kind < 0.33, kind < 0.08, 1 - 2 * chance(0.35, n, 1, 1)
    across = torch.tensor([0.3, 0, 0, 0, 0, 0])
    keys[..., right] += grips * across
    twin = torch.where(grips, keys[..., right] - 2 * across, keys[..., right] * FLIP)
    keys[..., left] = torch.where(paired, twin, keys[..., left])
    twin = torch.where(grips, swing[..., right], swing[..., right] * FLIP * phase)
    swing[..., left] = torch.where(paired, twin, swing[..., left])
    used[paired.view(-1), : right.stop] = 1


def _add_gait(keys: Tensor, swing: Tensor, used: Tensor) -> None:
    """Let some classes walk, run or straddle."""
    n, legs = len(keys), slice(AT['left_leg'].start, AT['right_leg'].stop)
    walks, step = chance(0.13, n), torch.zeros(n, 2, 3)
    step[:, 0, 2], step[:, 1, 1] = uniform(0, 0.4, n), uniform(0.03, 0.25, n)
    straddles = chance(0.15, n, 1, 1)
    step = torch.where(straddles, step.flip(2) * torch.tensor([1.0, 0, 0]), step)
    swing[walks, :, legs] = torch.cat([step, -step], 2)[walks]
    keys[walks, :, legs], used[walks, legs] = 0, 1


def _postures(n: int) -> Tensor:
    """Where classes rest: mostly standing, some with a limb raised, some seated or lying."""
    odd = (chance(0.3, n, len(PARTS)) & chance(0.3, n, 1))[:, PART_OF]
    odd[:, AT['tilt']] = False
    rest = torch.where(odd, MEAN + SPREAD * torch.randn(n, len(REST)), REST)
    kind = torch.rand(n)
    rest[kind < 0.07, AT['crouch']] = torch.tensor([0.45, 0.45])
    lying = torch.pi / 2 * (1 - 2 * chance(0.5, n)) + 0.2 * torch.randn(n)
    rest[:, AT['tilt'].start] = torch.where(kind > 0.9, lying, 0)
    return rest


def _variants(base: Actions, other: Actions) -> Actions:
    """Classes that differ from ``base`` in some parts or some keys, or that run backwards."""
    n = len(base.keys)
    fresh = chance(0.35, n, len(PARTS))
    fresh[:, :2] |= chance(0.5, n, 1)
    fresh, used = fresh[:, PART_OF], base.used.bool()
    fresh |= used & ~(fresh & (used | other.used.bool())).any(1, keepdim=True)
    keys = torch.where(fresh[:, None] & chance(0.6, n, KEYS, 1), other.keys, base.keys)
    swing = torch.where(fresh[:, None], other.swing, base.swing)
    used = torch.where(fresh & chance(0.6, n, 1), other.used, base.used)
    used = torch.where(used[:, :23].any(1, keepdim=True), used, base.used)
    back = chance(0.1, n, 1, 1) & (base.keys[:, :1] != base.keys).any(2, True).any(1, True)
    keys = torch.where(back, base.keys.flip(1), keys)
    swing = torch.where(back, base.swing, swing)
    return base._replace(keys=keys, swing=swing, used=torch.where(back[:, 0], base.used, used))


def perform(actions: Actions, clock: Tensor, style: float) -> Tensor:
    """One person's performance of each class at the times [N, T], as controls [N, T, P].

    ``style`` scales how far performances of one class differ.
    """
    n = len(clock)
    before, after = uniform(-0.1, 0.15, 2, n, 1)  # idle time, or a cut
    time = clock * (1 + before + after) - before
    pace = torch.randn(2, n, 1) * torch.tensor([0.1, 0.035])[:, None, None]
    time = time + pace[0] * (torch.pi * time).sin() + pace[1] * (2 * torch.pi * time).sin()
    time = time.clamp(0, 1)[..., None]

    looseness = style * uniform(0.08, 0.4, n, 1, 1)
    errors = 0.8 * torch.randn(n, 1, len(REST)) + 0.6 * torch.randn(n, KEYS, len(REST))
    moments = actions.times[:, None] + 0.025 * torch.randn(n, 1, KEYS)
    blend = (-((time - moments) / 0.11).square()).softmax(2)
    controls = blend @ (actions.keys + looseness * SPREAD * errors)
    cycles = actions.cycles * (0.2 * style * torch.randn(n, 1)).exp()
    phase = 2 * torch.pi * (cycles * time[..., 0] + torch.rand(n, 1) * (actions.cycles > 1.8))
    vigour = (0.25 * torch.randn(n, 1, 1)).exp() * (1 + looseness * torch.randn(n, 2, len(REST)))
    controls = controls + torch.stack([phase.sin(), phase.cos()], 2) @ (actions.swing * vigour)

    ramp = (torch.cat([time, 1 - time], 2).add(1e-6) / actions.ramps[:, None]).clamp(max=1)
    engaged = (ramp.square() * (3 - 2 * ramp)).prod(2, keepdim=True)
    size = (0.12 * style * torch.randn(n, 1, len(PARTS))).exp()[..., PART_OF]
    habits = chance(0.04 * style, n, 1, len(PARTS))[..., PART_OF] * 0.5  # a limb that joins in
    habits[..., AT['tilt']] = 0
    rest, used = actions.rest[:, None], torch.maximum(actions.used[:, None], habits)
    controls[..., AT['tilt']] += rest[..., AT['tilt']]
    fidgeting = style * (0.05 + 0.3 * torch.rand(n, 1, len(PARTS)) ** 5)[..., PART_OF]
    fidgeting[..., AT['tilt']] *= 0.2
    restless = fidgeting * SPREAD * waves(len(REST), clock)
    return rest + engaged * used * size * (controls - rest) + restless
