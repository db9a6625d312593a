"""Made-up recordings: actions, joined by rests and by fidgeting, with a label for each step.

Poses here are [M, T, V, C], at the segmenter's steps and in mean bone lengths.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mmossar.poses.actors import at_times
from mmossar.runtime.segments import moves
from mmossar.skeleton import Layout
from mmossar.skeleton.hierarchy import hops

STEPS = 20  # of a typical action, unless it is slow
CHANGED = 0.25  # of the actions, which are mirrored or reversed, mostly into unknown ones
ALIKE = 0.7  # the cosine from which two mean motions are one class
INVENTED = 0.12, 0.04  # of the actions, which give way to a random one: alone, and beside fidgets
REPEATED, FIDGETING, RESTING = 0.25, 0.4, 0.6  # of the joins


Change = Callable[[np.ndarray], np.ndarray]


class Take(NamedTuple):
    """Poses, and the start, the stop and the class of each action. The rest is background."""

    poses: np.ndarray
    spans: list[tuple[int, int, int]]


def shifted(poses: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.where(poses.any(-1, keepdims=True), poses + shift, 0).astype(np.float32)


def middle(poses: np.ndarray, step: int) -> np.ndarray:
    """The mean of the joints that are seen in one step, [C]."""
    return poses[:, step].sum((0, 1)) / max(poses[:, step].any(-1).sum(), 1)


def is_posture(actions: Sequence[np.ndarray]) -> bool:
    """Whether nearly all of a class's actions are held still."""
    return bool(np.mean([moves(poses) for poses in actions[:: len(actions) // 10 + 1]]) < 0.25)


class Montage:
    """Joins actions, each class as often as any other. The class ``other`` is none of the known.

    Args:
        describe: Gives the segmenter's features [N, F, T] of poses [N, M, T, V, C].
        fidgets: Also add aimless motion, as the class after ``other``, for want of real background.
        mirrors: Whether a mirror image may stand for an unknown action.
    """

    def __init__(
        self,
        takes: Sequence[Take],
        layout: Layout,
        describe: Change,
        other: int,
        rng: np.random.Generator,
        fidgets: bool,
        mirrors: bool,
    ) -> None:
        self._layout, self._other, self._rng = layout, other, rng
        self._describe, self._fidgets = describe, fidgets
        self._actions: dict[int, list[np.ndarray]] = defaultdict(list)
        for poses, spans in takes:
            for start, stop, label in spans:
                self._actions[label].append(poses[:, start:stop])
        self._still = {label for label, each in self._actions.items() if is_posture(each)}
        self._all = [action for each in self._actions.values() for action in each]
        self._pool, self._limbs = np.concatenate(self._all, 1), _limbs(layout)
        apart = hops(layout)
        self._below = apart[layout.root] == apart[layout.root][:, None] + apart  # [V, V]
        changes = [
            lambda poses: poses[:, ::-1],
            *[layout.mirrored] * (mirrors and bool(layout.pairs)),
        ]
        self._changes = [(change, self._labels_after(change)) for change in changes]

    def of_length(self, steps: float) -> Take:
        """A held posture has no rest beside it, since that would be the same."""
        rng, labels, spans = self._rng, list(self._actions), []
        self._parts, self._length, label = [self._any(self._all)[:, :1]], 1, labels[0]
        while self._length < steps:
            if self._fidgets and rng.random() < FIDGETING:
                start = self._length
                self._flex() if rng.random() < 0.5 else self._twitch()
                spans.append((start, self._length, self._other + 1))
            elif label not in self._still and rng.random() < RESTING:
                self._rest()
            label = label if rng.random() < REPEATED else self._any(labels)
            poses, shown = self._performed(label)
            poses = self._reach(poses)
            if label not in self._still and rng.random() < RESTING / 2:
                self._add(poses[:, :1])
                self._rest()
            spans.append((self._length, self._length + poses.shape[1], shown))
            self._add(poses)
        return Take(np.concatenate(self._parts, 1), spans)

    def _performed(self, label: int) -> tuple[np.ndarray, int]:
        """One of a class's actions at a random pace, or an unknown one made of it."""
        rng, poses = self._rng, self._any(self._actions[label])
        poses = at_times(poses, np.arange(0, poses.shape[1], np.exp(rng.uniform(-0.2, 0.2))))
        if rng.random() < INVENTED[self._fidgets]:
            return self._invented(poses[:, :1].repeat(poses.shape[1], 1)), self._other
        if rng.random() >= CHANGED or label in self._still:
            return poses, label
        change, labels = self._any(self._changes)
        return (change(poses), labels[label]) if label in labels else (poses, label)

    def _labels_after(self, change: Change) -> dict[int, int]:
        """Each class's label after a change: its own if it moves alike, or else ``other``.

        A class that may have become another known one is left out.
        """
        alike = self._motions(change) @ self._motions(lambda poses: poses).T >= ALIKE
        return {
            label: label if row[index] else self._other
            for index, (label, row) in enumerate(zip(self._actions, alike))
            if row[index] or not row.any()
        }

    def _motions(self, change: Change) -> np.ndarray:
        """How each class's changed actions move on average, as unit vectors."""
        motions = []
        for actions in self._actions.values():
            even = [at_times(x, np.linspace(0, x.shape[1] - 1, STEPS // 2)) for x in actions[:40]]
            features = self._describe(np.stack(list(map(change, even)))).mean(0)
            motion = np.ravel(features - features.mean(1, keepdims=True))
            motions.append(motion / max(np.linalg.norm(motion), 1e-9))
        return np.array(motions)

    def _invented(self, poses: np.ndarray) -> np.ndarray:
        """From a held posture, swing a few limbs out and back, perhaps to and fro."""
        rng, time = self._rng, np.linspace(0, 1, poses.shape[1])
        effort, coords = np.minimum(1.5 * np.sin(np.pi * time), 1), poses.shape[-1]
        seen, tree = np.asarray(poses.any(-1, keepdims=True)), self._layout.tree
        for joint in rng.permutation(np.unique(tree))[: rng.integers(2, 7)]:
            swing = 1 + rng.random() * np.sin(2 * np.pi * rng.uniform(0, 3) * time)
            axis = rng.normal(0, 0.3 if joint == tree[joint] else 0.7, 3) * [
                coords > 2,
                coords > 2,
                1,
            ]
            turns = Rotation.from_rotvec((effort * swing)[:, None] * axis).as_matrix()
            pivot, limb = poses[:, :, [joint]], self._below[joint]
            if seen[:, :, joint].all():
                poses[:, :, limb] = pivot + (poses[:, :, limb] - pivot) @ turns[:, :coords, :coords]
        return poses * seen

    def _add(self, poses: np.ndarray) -> None:
        self._parts.append(poses)
        self._length += poses.shape[1]

    def _any(self, items: Sequence[Any]) -> Any:
        return items[int(self._rng.integers(len(items)))]

    def _reach(self, poses: np.ndarray) -> np.ndarray:
        """Move to the first of the poses in a few steps. Return them, where the body now is."""
        last = self._parts[-1][:, -1:]
        poses = shifted(poses, middle(last, 0) - middle(poses, 0))
        times = np.linspace(0, 1, self._rng.integers(2, 7))[1:-1]
        self._add(at_times(np.concatenate([last, poses[:, :1]], 1), times**2 * (3 - 2 * times)))
        return poses

    def _rest(self) -> None:
        poses = self._parts[-1][:, -1:].repeat(self._rng.integers(1, STEPS), 1)
        self._add(shifted(poses, self._rng.normal(0, 0.01 * self._rng.random(), poses.shape)))

    def _twitch(self) -> None:
        """Scraps of actions, at any speed, forwards or backwards."""
        for _ in range(self._rng.integers(2, 6)):
            poses = self._any(self._all)
            times = np.arange(self._rng.integers(2, STEPS // 4 + 1)) * self._rng.uniform(-2, 2)
            self._add(self._reach(at_times(poses, times + self._rng.random() * poses.shape[1])))

    def _flex(self) -> None:
        """Each limb goes its own way through postures that it has in some action."""
        rng, last = self._rng, self._parts[-1][:, -1:]
        steps = rng.integers(STEPS // 2, 2 * STEPS)
        poses = last.repeat(steps, 1)
        for base, *limb in (each for each in self._limbs if rng.random() < 0.7):
            keys = self._pool[:, rng.integers(self._pool.shape[1], size=steps)]
            keys = shifted(keys[:, :, limb], last[:, :, [base]] - keys[:, :, [base]])
            keys[:, :1] = last[:, :, limb]
            poses[:, :, limb] = at_times(keys, rng.uniform(0.1, 0.6, steps).cumsum())
        drift = rng.normal(0, 0.08, (steps, 1, poses.shape[-1])).cumsum(0)
        self._add(shifted(poses, drift) * last.any(-1, keepdims=True))


def _limbs(layout: Layout) -> list[list[int]]:
    """Each chain from the joint where it branches off to a leaf."""
    children, limbs = np.bincount(layout.tree, minlength=len(layout.tree)), []
    for leaf in np.flatnonzero(children == 0).tolist():
        limbs.append(limb := [layout.tree[leaf], leaf])
        while children[limb[0]] == 1:
            limb.insert(0, layout.tree[limb[0]])
    return limbs
