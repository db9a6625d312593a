"""Cross-validation folds that hold out whole groups, one fold for each member of a model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmossar.formats import Clip
from mmossar.skeleton import Layout

MEMBERS = 4
ALWAYS_SEEN = -1
MIN_HELD_OUT = 0.5  # of the clips
DISTINCT = 0.15  # the silhouette from which clusters of builds are taken for people
FINE = 64  # clusters otherwise
MAX_FRAMES = 1000  # of a clip, to estimate its build


@dataclass(frozen=True)
class Folds:
    """Each clip's fold.

    Attributes:
        of: The member that does not see each clip, or ``ALWAYS_SEEN``, [N].
        guessed: Whether the groups were guessed.
    """

    of: np.ndarray
    guessed: bool

    @property
    def count(self) -> int:
        return int(self.of.max()) + 1 or MEMBERS

    @property
    def held_out(self) -> np.ndarray:
        return self.of != ALWAYS_SEEN


def make_folds(clips: Sequence[Clip], classes: np.ndarray, layout: Layout, seed: int) -> Folds:
    """Hold out whole groups, and guess them if those given leave most classes to one group."""
    groups = np.unique([repr(clip.subject) for clip in clips], return_inverse=True)[1]
    given = Folds(stratified_group_folds(groups, classes), guessed=False)
    if given.held_out.mean() >= MIN_HELD_OUT:
        return given
    alone = np.median(np.bincount(classes)) < MEMBERS  # A group would take most of its class.
    groups = np.arange(len(clips)) if alone else guess_groups(clips, classes, layout, seed)
    return Folds(stratified_group_folds(groups, classes), guessed=True)


def stratified_group_folds(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give each group to the fold that has least of its classes, the largest group first.

    Every member must learn every class, so a class that falls in one fold is always seen.

    Example:
        >>> groups, classes = np.array([0, 0, 1, 1, 1]), np.array([0, 1, 0, 1, 2])
        >>> stratified_group_folds(groups, classes)
        array([ 1,  1,  0,  0, -1])
    """
    counts = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(counts, (groups, classes), 1)
    fractions = counts / counts.sum(0)
    loads = np.zeros((MEMBERS, counts.shape[1]))
    fold_of = np.zeros(len(counts), int)
    for group in np.argsort(-counts.sum(1), kind='stable'):
        fold_of[group] = np.lexsort([loads.sum(1), loads @ fractions[group]])[0]
        loads[fold_of[group]] += fractions[group]
    spread = ((loads > 0).sum(0) > 1)[classes]
    folds = np.full(len(classes), ALWAYS_SEEN)
    folds[spread] = np.unique(fold_of[groups[spread]], return_inverse=True)[1]
    return folds


def guess_groups(
    clips: Sequence[Clip], classes: np.ndarray, layout: Layout, seed: int
) -> np.ndarray:
    """Cluster the clips by build, so that one person's repeats of an action stay together.

    Each class's mean is taken away first, because an action changes the lengths that a camera sees.
    Where a few people are not found, small clusters do: large ones would each be a viewpoint, and
    harder to hold out than a new person is.
    """
    from sklearn.cluster import KMeans  # A second to import, which only guessing should cost.
    from sklearn.metrics import silhouette_score

    with warnings.catch_warnings(action='ignore'):  # Bones never seen; fewer bodies than clusters.
        builds = np.stack([_build(clip.poses[0], layout) for clip in clips])
        for label in np.unique(classes):
            builds[classes == label] -= np.nanmean(builds[classes == label], 0)
        builds = np.nan_to_num(builds)
        # A badly tracked clip would take a cluster for itself.
        sizes = np.linalg.norm(builds, axis=1, keepdims=True)
        builds /= np.maximum(sizes, np.median(sizes) + 1e-12)
        groups = KMeans(min(MEMBERS, len(clips)), n_init=10, random_state=seed).fit_predict(builds)
        fine = min(FINE, len(clips) // MEMBERS)
        if fine <= MEMBERS or groups.max() == 0:
            return groups
        if silhouette_score(builds, groups, sample_size=2000, random_state=seed) >= DISTINCT:
            return groups
        return KMeans(fine, n_init=1, random_state=seed).fit_predict(builds)


def _build(poses: np.ndarray, layout: Layout) -> np.ndarray:
    """Describe one person's poses [T, V, C] by each bone's log length and mean direction.

    Posture tells people apart where lengths cannot, as when all clips are fitted to one body.
    """
    poses = poses[:: -(-len(poses) // MAX_FRAMES)]
    joints = np.where(poses.any(-1, keepdims=True), poses.astype(float), np.nan)
    bones = joints - joints[:, layout.tree]
    lengths = np.linalg.norm(bones, axis=-1, keepdims=True)
    lengths[lengths == 0] = np.nan
    directions = np.nanmean(bones / lengths, 0)
    return np.concatenate([np.nanmean(np.log(lengths), 0), directions], 1).ravel()
