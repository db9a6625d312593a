"""Figures of familiarity scores: histograms, and curves over every threshold.

Each takes ``results``, which maps a name to the true labels [N] (-1 for unknown), the predicted
classes [N] and the scores [N], higher for known.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mmossar.evaluation.curves import Curve, checked, oscr_curve, pr_curve, roc_curve
from mmossar.visualization.canvas import KNOWN, RULE, UNKNOWN, Colors, label, note, palette, panels

Scored = Mapping[str, tuple[ArrayLike, ArrayLike, ArrayLike]]

BINS = 50
SUBSETS = {'known clips': KNOWN, 'unknown clips': UNKNOWN}
CURVES = {
    'ROC': (roc_curve, 'unknown accepted, %', 'known accepted, %'),
    'Precision and recall': (pr_curve, 'unknown rejected, %', 'rejected that are unknown, %'),
    'OSCR': (oscr_curve, 'unknown accepted, %', 'known accepted and correct, %'),
}


def overview(results: Scored, title: str) -> Figure:
    """A score histogram for each entry, then one ROC panel for them all."""
    # The first two colours would pass for the histograms' own.
    colors = palette([*SUBSETS, *results]) | SUBSETS
    figure, axes = panels([*results, 'ROC'], 4, (3.2, 3.2), colors, title)
    for panel, result in zip(axes, results.values()):
        _histogram(panel, *result)
    _curves(axes[-1], 'ROC', results, colors)
    return figure


def histograms(results: Scored) -> Figure:
    """A panel for each entry: known and unknown clips on the same bins, each of unit area."""
    figure, axes = panels(results, 4, (2.4, 1.9), SUBSETS)
    for panel, result in zip(axes, results.values()):
        _histogram(panel, *result)
    return figure


def curves(results: Scored, colors: Colors | None = None) -> Figure:
    """The ROC, precision-recall and OSCR panels, with a line for each entry."""
    colors = colors or palette(results)
    figure, axes = panels(CURVES, 3, (3.2, 3.2), {name: colors[name] for name in results})
    for panel, kind in zip(axes, CURVES):
        _curves(panel, kind, results, colors)
    return figure


def thinned(curve: Curve, step: float = 0.004) -> Curve:
    """Downsample a curve to both ends of each arc of length ``step``, which bounds the error."""
    x, y = curve
    arc = np.cumsum(np.abs(np.diff(x, prepend=0)) + np.abs(np.diff(y, prepend=0))) // step
    keep = (np.diff(arc, prepend=-1) > 0) | (np.diff(arc, append=np.inf) > 0)
    return x[keep], y[keep]


def _curves(axes: Axes, kind: str, results: Scored, colors: Colors) -> None:
    trace, across, up = CURVES[kind]
    for name, result in results.items():
        if (curve := trace(*result)) is not None:
            axes.plot(*100 * np.array(thinned(curve)), color=colors[name], linewidth=1.3)
    if not axes.lines:
        note(axes, 'needs known and unknown clips')
    axes.set(xlim=(-1, 101), ylim=(-1, 101), xticks=range(0, 101, 25), yticks=range(0, 101, 25))
    axes.grid(color=RULE, linewidth=0.6)
    label(axes, across, up)


def _histogram(axes: Axes, labels: ArrayLike, classes: ArrayLike, scores: ArrayLike) -> None:
    labels, _, scores = checked(labels, classes, scores)
    finite = scores[np.isfinite(scores)]
    # The outer 0.5% join the end bins, or one stray score would squeeze the rest into one bar.
    low, high = np.quantile(finite, [0.005, 0.995]) if len(finite) else (0, 0)
    margin = max(abs(low), 1) / 2 if np.isclose(low, high, rtol=1e-12, atol=0) else 0
    edges = np.linspace(low - margin, high + margin, BINS + 1)
    for subset, color in zip((labels >= 0, labels < 0), SUBSETS.values()):
        if subset.any():
            density, _ = np.histogram(scores[subset].clip(edges[0], edges[-1]), edges, density=True)
            heights = np.append(density, density[-1])
            axes.fill_between(edges, heights, step='post', color=color, alpha=0.6, linewidth=0)
    axes.set_ylim(bottom=0)
    axes.locator_params('x', nbins=4)
    axes.yaxis.set_visible(False)
    axes.spines['left'].set_visible(False)
    label(axes, 'familiarity')
