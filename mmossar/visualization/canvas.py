"""The common style of figures: fixed-size panels, colours and escaped names."""

import itertools
import math
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mmossar.utils.text import one_line

INK, MUTED, RULE = '#1c2430', '#5d6878', '#dde2e9'
KNOWN, UNKNOWN = '#2f6fd0', '#e8772e'
COLORS = (
    *('#2f6fd0', '#e8a013', '#16977a', '#9a5cc6', '#4b5563'),
    *('#56b8e6', '#8d6235', '#d93a3f', '#ef8fc0', '#98ad2b'),
)
# Inches. Fixed margins draw several times as fast as a layout engine, and a report has many panels.
LEFT, RIGHT, BOTTOM, TOP, LEGEND, TITLE = 0.55, 0.15, 0.5, 0.35, 2.0, 0.4

Colors = Mapping[str, str]


def literal(name: str, longest: int = 32) -> str:
    """Shorten a name to one line, and escape it from Matplotlib's mathtext."""
    if len(name) > longest:
        name = f'{name[: longest // 2]}…{name[1 - longest // 2 :]}'
    return one_line(name).replace('$', r'\$')


def palette(names: Iterable[str]) -> dict[str, str]:
    """Give each distinct name a colour, in order."""
    return dict(zip(dict.fromkeys(names), itertools.cycle(COLORS)))


def panels(
    titles: Iterable[str], columns: int, size: tuple[float, float], legend: Colors, title: str = ''
) -> tuple[Figure, list[Axes]]:
    """Lay out a titled panel of ``size`` inches for each title, with a legend beside them."""
    titles = list(titles)
    columns = min(columns, len(titles))
    wide, high = size
    head = TITLE if title else 0
    width = columns * wide + LEGEND
    height = head + max(math.ceil(len(titles) / columns) * high, TOP + 0.2 * len(legend))
    figure = Figure(figsize=(width, height))
    if title:
        figure.suptitle(literal(title, int(9 * width)), y=1 - 0.12 / height, color=INK)
    figure.legend(
        [Patch(color=color) for color in legend.values()],
        [literal(name, 26) for name in legend],
        loc='upper left',
        bbox_to_anchor=(1 - LEGEND / width, 1 - (head + TOP - 0.1) / height),
        frameon=False,
        fontsize=8.5,
        handlelength=1,
        labelcolor=INK,
    )
    for index, name in enumerate(titles):
        row, column = divmod(index, columns)
        x, y = column * wide + LEFT, height - head - (row + 1) * high + BOTTOM
        inner = (wide - LEFT - RIGHT) / width, (high - BOTTOM - TOP) / height
        axes = figure.add_axes((x / width, y / height, *inner))
        axes.set_title(literal(name, int(12 * wide)), y=1.02, fontsize=9.5, color=INK)
        style(axes)
    return figure, figure.axes


def style(axes: Axes) -> None:
    axes.spines[['top', 'right']].set_visible(False)
    axes.spines[:].set_color(RULE)
    axes.tick_params(length=0, labelsize=8, labelcolor=MUTED)


def label(axes: Axes, x: str = '', y: str = '') -> None:
    axes.set_xlabel(x, fontsize=8.5, color=MUTED)
    axes.set_ylabel(y, fontsize=8.5, color=MUTED, labelpad=2)
    # Placing a label by hand saves measuring every tick.
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.xaxis.set_label_coords(0.5, -0.22 / height)
    axes.yaxis.set_label_coords(-0.3 / width, 0.5)


def note(axes: Axes, message: str) -> None:
    """Put a message where there is nothing to draw."""
    axes.text(0.5, 0.5, message, ha='center', fontsize=8.5, color=MUTED, transform=axes.transAxes)
