"""Figures of metrics: radars and grouped bars.

Each takes ``values[panel][name]``, with one number for each spoke or group, and NaN for a gap.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmossar.visualization.canvas import INK, MUTED, RULE, Colors, literal, note, palette, panels

Series = Mapping[str, Sequence[float]]
HUB = 0.2  # The lowest ring's radius, so that the lowest values keep their spokes apart.


def radars(
    values: Mapping[str, Series], spokes: Sequence[str], colors: Colors | None = None
) -> Figure:
    """A polygon for each name. A panel's spokes have one range, which need not start at 0."""
    names = [name for series in values.values() for name in series]
    colors = colors or palette(names)
    figure, axes = panels(values, 3, (3.4, 3.2), {name: colors[name] for name in names})
    for panel, series in zip(axes, values.values()):
        _radar(panel, series, spokes, colors)
    return figure


def bars(values: Mapping[str, Series], groups: Sequence[str]) -> Figure:
    """In each group, a labelled bar from 0 for each name."""
    colors = palette(name for series in values.values() for name in series)
    figure, axes = panels(values, 3, (3.2, 2.4), colors)
    for panel, series in zip(axes, values.values()):
        width = 0.8 / len(series)
        for index, (name, heights) in enumerate(series.items()):
            centres = np.arange(len(groups)) - 0.4 + (index + 0.5) * width
            drawn = panel.bar(centres, heights, 0.92 * width, color=colors[name])
            panel.bar_label(drawn, fmt='%.1f', fontsize=7.5, color=INK, padding=1)
        panel.set_xticks(range(len(groups)), [literal(group, 12) for group in groups])
        panel.set_xlim(-0.5, len(groups) - 0.5)
        panel.margins(y=0.12)
        panel.locator_params('y', nbins=4)
    return figure


def _radar(axes: Axes, series: Series, spokes: Sequence[str], colors: Colors) -> None:
    axes.set_axis_off()
    every = np.array(list(series.values()), dtype=float)
    finite = every[np.isfinite(every)]
    if not len(finite):
        return note(axes, 'incomplete or undefined')
    rings = np.array(MaxNLocator(4).tick_values(finite.min(), max(finite.max(), finite.min() + 1)))
    angles = 2 * np.pi * np.arange(len(spokes)) / len(spokes)
    rim = np.stack([np.sin(angles), np.cos(angles)])  # [2, spokes]

    def polygon(values: np.ndarray) -> np.ndarray:
        corners = rim * np.interp(values, rings[[0, -1]], [HUB, 1])
        return np.append(corners, corners[:, :1], 1)

    for ring in rings:
        axes.plot(*polygon(ring), color=RULE, linewidth=0.7)
    scale = f'rings from {rings[0]:g} to {rings[-1]:g}'
    axes.text(0, rim[1].min() - 0.3, scale, fontsize=8, color=MUTED, ha='center', va='center')
    for spoke, (x, y) in zip(spokes, rim.T):
        axes.plot([0, x], [0, y], color=RULE, linewidth=0.7)
        align = 'center' if abs(x) < 0.1 else 'left' if x > 0 else 'right'
        axes.text(
            1.04 * x, 1.1 * y, literal(spoke, 14), fontsize=8, color=INK, ha=align, va='center'
        )
    for name, values in zip(series, every):
        axes.plot(*polygon(values), '.-', color=colors[name], linewidth=1.3, markersize=4)
    axes.set(xlim=(-1.1, 1.1), ylim=(-1, 1.2), aspect='equal')
