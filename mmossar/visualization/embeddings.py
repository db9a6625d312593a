"""t-SNE plots of test clips' features."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from mmossar.visualization.canvas import KNOWN, panels

GREY = '#b9bfc8'
# Matplotlib's categorical colours, without their greys.
HUES = [
    color
    for name in ('tab10', 'Dark2', 'tab20b', 'Set1')
    for color in colormaps[name](range(colormaps[name].N))
    if np.ptp(color[:3]) > 0.1
]


def tsne(features: np.ndarray) -> np.ndarray:
    """A seeded t-SNE embedding [N, 2] of the L2-normalised features [N, D]."""
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import normalize

    unit = normalize(features.astype(np.float32))
    if min(unit.shape) < 2 or np.allclose(unit, unit[0]):
        return np.zeros((len(unit), 2))
    perplexity = min(30, (len(unit) - 1) / 3)
    return TSNE(perplexity=perplexity, init='pca', max_iter=500, random_state=0).fit_transform(unit)


def embedding_maps(maps: Mapping[str, np.ndarray], labels: np.ndarray, columns: int = 3) -> Figure:
    """A scatter plot for each embedding [N, 2], coloured by label [N]. Unknown is grey."""
    legend = {'known, a colour a class': KNOWN, 'unknown': GREY}
    figure, axes = panels(maps, columns, (3.2, 3.1), legend)
    known = labels >= 0
    colors = np.array(HUES)[labels[known] % len(HUES)]
    for panel, points in zip(axes, maps.values()):
        for (x, y), color in ((points[~known].T, GREY), (points[known].T, colors)):
            panel.scatter(x, y, s=9, color=color, linewidths=0, rasterized=True)
        panel.set_axis_off()
    return figure
