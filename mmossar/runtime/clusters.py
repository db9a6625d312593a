"""Cluster rejected clips, so that a person can name the new actions."""

from dataclasses import dataclass, field

import numpy as np

from mmossar.runtime.predictions import Event, Label

MAX_CLUSTERS = 50
MAX_COMPARED = 2_000  # clips; any others join the cluster with the nearest centre
MIN_SILHOUETTE = 0.25  # below it there is one cluster


@dataclass(frozen=True)
class Group:
    """A cluster of rejected clips, the most typical first.

    Attributes:
        names: The clips' names.
        indices: Their indices in what ``predict`` gives for the same call, or among the events.
        nearest: The known label that most of them are closest to.
        events: The unknown events that the clips show, if they were detected in recordings.
    """

    names: list[str]
    indices: list[int]
    nearest: Label
    events: list[Event] = field(default_factory=list)

    @property
    def typical(self) -> str:
        return self.names[0]


def cluster(features: np.ndarray) -> list[list[int]]:
    """Cluster the rows of [N, F]: the largest cluster first, and each from its centre outwards."""
    sample = np.linspace(0, len(features) - 1, min(len(features), MAX_COMPARED)).astype(int)
    found = _cut(features[sample])
    centres = np.stack([features[sample[found == k]].mean(0) for k in range(found.max() + 1)])
    distances = (features**2).sum(1)[:, None] - 2 * features @ centres.T + (centres**2).sum(1)
    assigned = distances.argmin(1)
    assigned[sample] = found
    clusters = [
        sorted(np.flatnonzero(assigned == k).tolist(), key=distances[:, k].__getitem__)
        for k in range(len(centres))
    ]
    return sorted(clusters, key=lambda rows: (-len(rows), rows[0]))


def _cut(features: np.ndarray) -> np.ndarray:
    """Cut Ward's tree where the silhouette (Rousseeuw, 1987) is highest. Return clusters [N]."""
    # These take a second to import, which `predict` must not pay.
    from scipy.cluster.hierarchy import cut_tree, linkage
    from sklearn.metrics import pairwise_distances, silhouette_score

    best, found = MIN_SILHOUETTE, np.zeros(len(features), int)
    counts = range(2, min(len(features), MAX_CLUSTERS + 1))
    if counts:
        distances = pairwise_distances(features)
        for clusters in cut_tree(linkage(features, 'ward'), list(counts)).T:
            silhouette = silhouette_score(distances, clusters, metric='precomputed')
            if silhouette > best:
                best, found = silhouette, clusters
    return found
