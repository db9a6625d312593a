"""Figures of metrics: radars, grouped bars and lines.

Each takes ``values[panel][name]``, with a number for each spoke, group or tick, and NaN for a gap.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmossar.visualization.canvas import (
    INK,
    MUTED,
    RULE,
    Colors,
    label,
    literal,
    note,
    palette,
    panels,
)

Series = Mapping[str, Sequence[float]]
Lines = Mapping[str, Mapping[str, Mapping[str, float]]]
HUB = 0.2  # The lowest ring's radius, so that the lowest values keep their spokes apart.
MAX_TICKS = 7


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


def lines(values: Lines, title: str, marked: Lines | None = None) -> Figure:
    """A line for each name, through its values by tick. The ``marked`` ones get a ring."""
    colors = palette(name for series in values.values() for name in series)
    figure, axes = panels(values, 3, (3.0, 2.3), colors)
    for panel, (heading, series) in zip(axes, values.items()):
        ticks = list(dict.fromkeys(tick for line in series.values() for tick in line))
        with suppress(ValueError):  # Numbers go in order, at even steps, which suits a log scale.
            ticks = sorted(ticks, key=float)
        for name, line in series.items():
            own = sorted(line, key=ticks.index)
            points = [*map(ticks.index, own)], [*map(line.__getitem__, own)]
            panel.plot(*points, '.-', color=colors[name], linewidth=1.3, markersize=5)
            for tick, value in (marked or {}).get(heading, {}).get(name, {}).items():
                panel.plot(ticks.index(tick), value, 'o', color=colors[name], mfc='none', ms=9)
        step = -(-len(ticks) // MAX_TICKS)
        names = [literal(tick, max(36 * step // len(ticks), 6)) for tick in ticks[::step]]
        panel.set_xticks(range(0, len(ticks), step), names)
        panel.set_xlim(-0.3, len(ticks) - 0.7)
        panel.margins(y=0.12)
        panel.locator_params('y', nbins=4, integer=True)
        label(panel, y=title)
    return figure


def _rings(low: float, high: float) -> np.ndarray:
    """Round values that enclose these. For per cents they stay within 0 to 100."""
    high = max(high, min(low + 1, 100) if high <= 100 else low + 1)
    rings = np.array(MaxNLocator(4).tick_values(min(low, high - 1), high))
    return np.unique(rings.clip(0 if low >= 0 else None, 100 if high <= 100 else np.inf))


def _radar(axes: Axes, series: Series, spokes: Sequence[str], colors: Colors) -> None:
    axes.set_axis_off()
    every = np.array(list(series.values()), dtype=float)
    finite = every[np.isfinite(every)]
    if not len(finite):
        return note(axes, 'incomplete or undefined')
    rings = _rings(finite.min(), finite.max())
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
