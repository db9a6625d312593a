"""The timeline of a recording's predicted segments."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from mmossar.runtime import Prediction, Span
from mmossar.visualization.canvas import INK, RULE, UNKNOWN, label, literal, palette, style

UNKNOWN_ROW, NO_POSE_ROW = '(unknown)', '(no pose)'
ROW, SCORES, MARGINS = 0.26, 1.3, 1.1  # inches
MAX_HEIGHT = 40


def caption(prediction: Prediction) -> str:
    if prediction.label is not None:
        return str(prediction.label)
    return NO_POSE_ROW if prediction.reason else UNKNOWN_ROW


def colors(spans: Sequence[Span]) -> dict[str, str]:
    """A colour for each caption: the labels in order of appearance, then the unknown."""
    known = palette(caption(span) for span in spans if span.label is not None)
    absent = {NO_POSE_ROW: RULE} if any(span.reason for span in spans) else {}
    return known | {UNKNOWN_ROW: '#9aa3b0'} | absent


def timeline_plot(spans: Sequence[Span], threshold: float | None = None) -> Figure:
    """Draw a row of bars for each label, above the segments' scores."""
    legend = colors(spans)
    rows = min(ROW * len(legend), MAX_HEIGHT)
    height = rows + SCORES + MARGINS
    figure = Figure(figsize=(11, height))
    edges = dict(left=0.15, right=0.98, bottom=0.5 / height, top=1 - 0.45 / height, hspace=0.1)
    bars, scores = figure.subplots(2, sharex=True, height_ratios=[rows, SCORES], gridspec_kw=edges)
    for row, (name, color) in enumerate(legend.items()):
        own = [span for span in spans if caption(span) == name]
        bars.broken_barh([(s.start, s.stop - s.start) for s in own], (row - 0.4, 0.8), fc=color)
        scored = [(span.score, span.start, span.stop) for span in own if not span.reason]
        if scored:
            scores.hlines(*zip(*scored), color=color, linewidth=2.5)
    bars.set_yticks(range(len(legend)), [literal(name, 22) for name in legend])
    bars.set(xlim=(spans[0].start, spans[-1].stop), ylim=(len(legend) - 0.5, -0.5))
    bars.set_title(literal(spans[0].name, 90), fontsize=9.5, color=INK)
    bars.grid(axis='y', color=RULE, linewidth=0.5)
    bars.set_axisbelow(True)
    if threshold is not None:
        scores.axhline(threshold, color=UNKNOWN, linewidth=1, linestyle='--')
    style(bars)
    style(scores)
    label(scores, 'Frame', 'Score' if threshold is None else 'Score and threshold')
    scores.yaxis.set_label_coords(-0.055, 0.5)
    return figure
