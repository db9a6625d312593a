"""Random excerpts of recordings, as the segmenter's features with a label for each step."""

from collections.abc import Sequence, Sized
from pathlib import Path

import numpy as np
import torch

from mmossar.datasets.montage import Take, shifted
from mmossar.poses.actors import at_times
from mmossar.runtime.graph import Session
from mmossar.runtime.segmenter import INPUT
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.transforms.spatial import rotations

EDGE, LAG = 3, 6  # steps; see ``runtime.segmenter``
PACE, TURN, STRETCH = 0.3, 0.15, 0.05  # how much an excerpt varies: log speed, radians, an axis
HURRIED, SLOW_CAMERA, HIDDEN, SHAKEN = 0.1, 0.15, 0.2, 0.3  # of the excerpts


class Describer:
    """Runs the graph from poses [N, M, T, V, C] to features [N, F, T], in any process."""

    def __init__(self, graph: bytes) -> None:
        self._graph = Session(graph, threads=1)

    def __reduce__(self) -> tuple:
        return Describer, (self._graph.graph,)

    def __call__(self, poses: np.ndarray) -> np.ndarray:
        return self._graph.session.run(None, {INPUT: poses})[0]


class Excerpts:
    """Whatever clips are asked for, it draws as many excerpts from torch's random generator.

    A clip's first slot holds the features, and its second the labels: 0 for the background, and
    one more than each class: the known ones, unknown actions, and fidgeting. The attributes are
    a store's.

    Args:
        sources: Takes, each list with its share of a batch.
        lag: How many steps the labels come late.
        mirrored: For a model with ``mirror``, the label of each label's mirror image.
    """

    path, modality, digest = Path('excerpts'), 'features', 'excerpts'

    def __init__(
        self,
        sources: Sequence[tuple[Sequence[Take], float]],
        layout: Layout,
        describe: Describer,
        classes: int,
        frames: int,
        mirrored: np.ndarray | None,
        lag: int,
    ) -> None:
        takes = [take for each, _ in sources for take in each]
        self._poses = np.concatenate([take.poses for take in takes], 1)
        self._labels = np.concatenate([_cores(take) for take in takes])
        self._bounds = np.cumsum([0, *(sum(t.poses.shape[1] for t in each) for each, _ in sources)])
        self._shares = np.cumsum([share for _, share in sources])
        self._skeleton, self._describe, self._mirrored = layout, describe, mirrored
        self._frames, self._lag, self.layout = frames, lag, Layout(['features'], [0])
        self.labels = list(range(classes)) * 256  # enough for any batch
        self.names = [f'excerpt {n}' for n in range(len(self.labels))]
        self.coords = self._describe(self._poses[None, :, :1]).shape[1]

    def gather(self, ids: Sized) -> np.ndarray:
        """Features and labels, [N, 2, T, 1, F]."""
        rng, count = np.random.default_rng(int(torch.randint(2**62, ()))), len(ids)
        source = np.searchsorted(self._shares, (np.arange(count) + 0.5) / count)
        pace = np.exp(PACE * rng.uniform(-1, 1, count))
        pace *= np.where(rng.random(count) < HURRIED, rng.uniform(1.3, 2.8, count), 1)
        centres = rng.uniform(self._bounds[source], self._bounds[source + 1])
        times = centres[:, None] + pace[:, None] * (np.arange(self._frames) - self._frames / 2)
        poses = at_times(self._poses, times).swapaxes(0, 1).copy()
        labels = self._labels.take(times.round().astype(int), mode='clip')
        for row in range(count):
            poses[row] = self._varied(poses[row], rng)
            if self._mirrored is not None and rng.random() < 0.5:
                poses[row], labels[row] = (
                    self._skeleton.mirrored(poses[row]),
                    self._mirrored[labels[row]],
                )
        coords, basis = poses.shape[-1], self._skeleton.basis
        turns = rotations(TURN * torch.randn(count, 3), coords).numpy()
        turns *= rng.normal(1, STRETCH, (count, 1, coords))
        poses = (poses.reshape(count, -1, coords) @ (basis.T @ turns @ basis)).reshape(poses.shape)
        clips = np.zeros((count, 2, self._frames, 1, self.coords), np.float32)
        clips[:, 0, :, 0] = self._describe(poses).swapaxes(1, 2)
        late = np.pad(labels, [(0, 0), (self._lag, 0)], constant_values=UNKNOWN)
        clips[:, 1, :, 0, 0] = late[:, : self._frames]
        return clips

    def _varied(self, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One excerpt [M, T, V, C], as another camera or pose estimator might give it."""
        slow, hidden, shaken, swapped = rng.random(4) < (SLOW_CAMERA, HIDDEN, SHAKEN, 0.5)
        if slow:
            gap, steps = rng.uniform(1.5, 3.5), np.arange(self._frames)
            poses = at_times(at_times(poses, steps * gap), steps / gap)
        if shaken:
            poses = shifted(
                poses, rng.standard_normal(poses.shape, np.float32) * rng.uniform(0, 0.04)
            )
        if hidden:
            poses[
                :,
                slice(*np.sort(rng.integers(-20, self._frames + 20, 2).clip(0))),
                rng.random(poses.shape[2]) < 0.1,
            ] = 0
        return poses[::-1] if swapped else poses


def _cores(take: Take) -> np.ndarray:
    labels = np.zeros(take.poses.shape[1], int)
    for start, stop, label in take.spans:
        edge = min(EDGE, (stop - start) // 4)
        labels[start + edge : stop - edge] = label + 1
    return labels
