"""Poses as motions that compare across people and cameras, and their alignment in time.

A motion is [S, M, V, C]: the bone that ends in each joint, at S steps of normalised time, NaN
where it is not seen. Bones are local, so a changed limb changes no other part. The root's entry
is the person's position.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mmossar.poses.fractions import is_fractional
from mmossar.skeleton import Layout
from mmossar.skeleton.parts import TORSO, named_parts

STEPS = 32
MIN_CLIPS = 3  # The mean of fewer would be close to somebody's recording.
MAX_CLIPS = 200  # of a class; more would not move the mean
ROUNDS = 3  # of aligning a class's clips and averaging them
# Added to every spread: fractions of a part's length, and of the body's radius.
PART_FLOOR, BODY_FLOOR, POSITION_FLOOR = 0.1, 0.04, 0.3
EXTENT_FLOOR = 0.02  # of an axis's mean square, which is added to each bone's
ADVANCE_COSTS = np.array([0.3, 0, 0.3, 0.9])  # of 0 to 3 steps of one motion in a step of the other


class Template(NamedTuple):
    """A class's ``mean`` motion, and each bone's ``spread`` and fraction ``seen``, [S, M, V]."""

    mean: np.ndarray
    spread: np.ndarray
    seen: np.ndarray


class Casting(NamedTuple):
    """One way to read a clip: its motion, and what was changed or may be to match a template."""

    motion: np.ndarray
    swapped: bool
    mirrored: bool
    stretched: bool


class Body:
    """Makes and compares the motions of ``people`` people in one layout.

    Args:
        mirror: Whether a mirror image is the same motion.
        stretched: Which poses may be of an image with other proportions than the template's.
    """

    def __init__(
        self,
        layout: Layout,
        people: int,
        mirror: bool = False,
        stretched: Literal['all', 'fractions', None] = None,
    ) -> None:
        self.layout, self.people, self.tree = layout, people, np.array(layout.tree)
        self.mirror, self.stretched = mirror, stretched
        self.parts, self.part_of = named_parts(layout)
        self.members = np.eye(len(self.parts))[self.part_of]  # [V, P]
        self.is_bone = self.part_of > 0
        of_torso = [pair for pair in layout.pairs if self.parts[self.part_of[pair[0]]] == TORSO]
        self.pairs = np.array(of_torso or layout.pairs, int).reshape(-1, 2)

    def motion(self, poses: np.ndarray) -> np.ndarray:
        """Give poses [M, T, V, C] a Kinect's axes and a radius of 1, and turn each person front."""
        poses = poses[: self.people].swapaxes(0, 1)
        joints = np.full((len(poses), self.people, *poses.shape[2:]), np.nan)
        joints[:, : poses.shape[1]] = np.where(poses.any(-1, keepdims=True), poses, np.nan)
        joints = joints @ self.layout.basis.T
        first, roots = joints[:, 0], joints[:, :, ~self.is_bone]
        radius = np.sqrt(mean(np.square(first - mean(first, 1)[:, None]).sum(-1), (0, 1)))
        motion = joints - joints[:, :, self.tree]
        motion[:, :, ~self.is_bone] = roots - mean(roots[:, 0], 0)
        if poses.shape[-1] == 3:
            across = joints[:, :, self.pairs[:, 0]] - joints[:, :, self.pairs[:, 1]]
            x, _, z = np.nansum(across, (0, 2)).T
            # Facing the camera, the left side is at -x. Positions turn with the first person.
            angles = np.angle(-x - 1j * z + 1e-30)
            angles = np.where(self.is_bone, angles[:, None], angles[0])
            turned = (motion[..., 0] + 1j * motion[..., 2]) * np.exp(-1j * angles)
            motion[..., 0], motion[..., 2] = turned.real, turned.imag
        return _resampled(motion / (radius if radius > 0 else 1))

    def template(self, clips: Sequence[np.ndarray]) -> Template:
        """Average one class's distinct clips, each warped to the mean: their DTW barycentre."""
        spaced = clips[:: -(-len(clips) // MAX_CLIPS)]
        castings = [self._castings(poses) for poses in {c.tobytes(): c for c in spaced}.values()]
        template = _averaged(np.array([each[0].motion for each in castings]))
        for _ in range(ROUNDS):
            matches = (self._match(each, template) for each in castings)
            template = _averaged(np.array([own.motion[_warp(costs.T)] for own, costs in matches]))
        return template

    def align(self, poses: np.ndarray, template: Template) -> tuple[np.ndarray, Template]:
        """The motion of poses, and the template at the steps, people and side of its own."""
        best, costs = self._match(self._castings(poses), template)
        steps, order = _warp(costs), _order(self.people, best.swapped)
        motion, usual = best.motion[:, order], [each[steps][:, order] for each in template]
        if best.mirrored:
            motion, usual[0] = self._mirrored(motion), self._mirrored(usual[0])
            usual[1:] = (each[:, :, self.layout.mirror[0]] for each in usual[1:])
        return motion, Template(*usual)

    def deviations(self, motion: np.ndarray, template: Template) -> np.ndarray:
        """Each part's distance from the mean in spreads, [..., S, M, P]; 0 if it is not seen."""
        gaps = np.square(motion - template.mean) @ np.ones(motion.shape[-1])  # Faster than a sum.
        both = np.isfinite(gaps)
        lengths = np.square(template.mean).sum(-1)
        floors = np.where(self.is_bone, PART_FLOOR**2 * lengths, POSITION_FLOOR**2)
        spreads = np.where(both, np.square(template.spread) + floors, 0) @ self.members
        return np.sqrt(np.where(both, gaps, 0) @ self.members / (spreads + BODY_FLOOR**2))

    def _castings(self, poses: np.ndarray) -> list[Casting]:
        """The motion, and then with two people swapped: the main actor may have either role."""
        poses = poses[: self.people]
        stretched = is_fractional(poses) if self.stretched == 'fractions' else bool(self.stretched)
        own = [
            Casting(self.motion(poses[_order(len(poses), swapped)]), swapped, False, stretched)
            for swapped in (False, True)[: len(poses)]
        ]
        others = (c._replace(motion=self._mirrored(c.motion), mirrored=True) for c in own)
        return [*own, *others] if self.mirror else own

    def _mirrored(self, motion: np.ndarray) -> np.ndarray:
        return motion[:, :, self.layout.mirror[0]] * [-1, 1, 1][: motion.shape[-1]]

    def _match(self, castings: list[Casting], template: Template) -> tuple[Casting, np.ndarray]:
        """The nearest casting, at the template's size and proportions, and its costs [S, S]."""
        # A mean of directions is short. With the spread, a bone has its true length again.
        bones = np.hypot(np.linalg.norm(template.mean, axis=-1), template.spread)
        matches = []
        for casting in castings:
            motion = casting.motion
            if casting.stretched:
                motion = self._unstretched(motion, template.mean)
            lengths = [mean(each, 0) for each in (np.linalg.norm(motion, axis=-1), bones)]
            both = np.isfinite(lengths).all(0) & self.is_bone
            own, usual = (np.where(both, each, 0).sum(1) + 1e-9 for each in lengths)
            motion = motion * (usual / own)[:, None, None]
            # The logarithm keeps one odd limb from deciding the alignment.
            costs = np.log1p(self.deviations(motion[:, None], template) ** 2).sum((2, 3))
            matches.append((casting._replace(motion=motion), costs))
        return min(matches, key=lambda match: match[1].min(1).sum())

    def _unstretched(self, motion: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Scale x and y by the median, over the bones, of the usual extent over the motion's."""
        squares = np.array([mean(x[:, 0, self.is_bone, :2] ** 2, 0) for x in (usual, motion)])
        squares = squares[:, np.isfinite(squares).all((0, 2))]
        if not squares.any(1).all():
            return motion
        squares += EXTENT_FLOOR * squares.mean(1, keepdims=True)
        x, y = np.median(np.log(squares[0] / squares[1]), 0) / 2
        return motion * np.exp([x, y, x][: motion.shape[-1]])


def mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """``np.nanmean``, without its warning where nothing is seen."""
    with np.errstate(invalid='ignore'):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def _order(people: int, swapped: bool) -> list[int]:
    return [1, 0, *range(2, people)] if swapped else list(range(people))


def _resampled(motion: np.ndarray) -> np.ndarray:
    """Average the sightings near each step. A step that mostly lacks them is NaN."""
    frames = len(motion)
    apart = (np.arange(STEPS)[:, None] + 0.5) * frames / STEPS - (np.arange(frames) + 0.5)
    weights = (1 - np.abs(apart) / max(1, frames / STEPS)).clip(min=0)
    weights /= weights.sum(1, keepdims=True)
    seen = np.tensordot(weights, np.isfinite(motion), 1)
    return np.tensordot(weights, np.nan_to_num(motion), 1) / np.where(seen > 0.3, seen, np.nan)


def _averaged(motions: np.ndarray) -> Template:
    counts = np.isfinite(motions[..., 0]).sum(0)
    centre = np.where(counts[..., None] >= MIN_CLIPS, mean(motions, 0), np.nan)
    # A new clip also differs by the error of the mean.
    widened = (counts + 1) / (counts - 1).clip(min=1)
    variance = mean(np.square(motions - centre).sum(-1), 0) * widened
    return Template(centre, np.sqrt(variance), counts / len(motions))


def _warp(costs: np.ndarray) -> np.ndarray:
    """Dynamic time warping: each row's column, rising from the first to the last, [S]."""
    sources = np.arange(STEPS)[:, None] - np.arange(len(ADVANCE_COSTS))
    totals = np.full((STEPS, STEPS + len(ADVANCE_COSTS)), np.inf)  # Negative sources read the end.
    totals[0, 0] = costs[0, 0]
    for row in range(1, STEPS):
        totals[row, :STEPS] = costs[row] + (totals[row - 1, sources] + ADVANCE_COSTS).min(1)
    path = [STEPS - 1]
    for before in totals[-2::-1]:
        options = sources[path[-1]]
        path.append(options[(before[options] + ADVANCE_COSTS).argmin()])
    return np.array(path[::-1])
