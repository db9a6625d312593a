"""An explanation as a picture: each part's deviation over time, and the poses where it peaks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from mmossar.runtime import Difference, Explanation
from mmossar.runtime.explanations import LIMIT, Comparison
from mmossar.utils.errors import InputError
from mmossar.visualization.canvas import INK, KNOWN, MUTED, UNKNOWN, literal, style

POSES = 3  # differences that are drawn as skeletons
ROW, POSE_ROW = 0.24, 3.0  # inches


def explanation_plot(explanation: Explanation) -> Figure:
    """A map of the parts against the frames, over the poses of the greatest differences."""
    comparison, shown = explanation.comparison, explanation.differences[:POSES]
    if comparison is None:
        raise InputError(f'Clip {explanation.name} cannot be drawn: {explanation.unexplained}.')
    heights = [ROW * comparison.deviations[0].size + 0.7, *[POSE_ROW] * bool(shown)]
    figure = Figure(figsize=(9, sum(heights) + 0.5), layout='constrained')
    nearest = literal(str(explanation.nearest))
    outcome = 'rejected, nearest to' if explanation.label is None else 'accepted as'
    figure.suptitle(f'{literal(explanation.name, 48)}: {outcome} {nearest}', color=INK)
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _map(rows[0].subplots(), comparison, explanation.differences)
    if shown:
        for number, axes in enumerate(rows[1].subplots(1, len(shown), squeeze=False)[0]):
            _poses(axes, comparison, shown[number], number + 1)
        keys = [Line2D([], [], color=color, linewidth=3) for color in (UNKNOWN, KNOWN)]
        names = ['this clip', f'usual for {nearest}']
        rows[1].legend(keys, names, loc='outside lower center', ncols=2, frameon=False, fontsize=9)
    return figure


def _map(axes: Axes, comparison: Comparison, differences: tuple[Difference, ...]) -> None:
    parts, (steps, people, _) = comparison.body.parts, comparison.deviations.shape
    names = [f'person {m + 1}: ' * (people > 1) + part for m in range(people) for part in parts]
    mesh = axes.pcolormesh(
        [*comparison.starts, comparison.stops[-1]],
        range(len(names) + 1),
        comparison.deviations.reshape(steps, -1).T,
        cmap='Oranges',
        vmin=1,
        vmax=max(2 * LIMIT, comparison.deviations.max()),
    )
    for number, each in enumerate(differences, 1):
        row = each.person * len(parts) + parts.index(each.part)
        axes.add_patch(Rectangle((each.start, row), each.stop - each.start, 1, fill=False, ec=INK))
        text = f'{number}' if each.kind == 'differs' else f'{number}: {each.kind}'
        box = dict(facecolor='white', linewidth=0, pad=1)
        middle = (each.start + each.stop) / 2, row + 0.55
        axes.text(*middle, text, ha='center', va='center', fontsize=8, color=INK, bbox=box)
    style(axes)
    axes.set_yticks(np.arange(len(names)) + 0.5, map(literal, names))
    axes.invert_yaxis()
    axes.set_xlabel('frame', fontsize=8.5, color=MUTED)
    bar = axes.figure.colorbar(mesh, ax=axes, pad=0.02, aspect=12)
    bar.set_label('times the usual spread', fontsize=8.5, color=MUTED)
    style(bar.ax)


def _poses(axes: Axes, comparison: Comparison, difference: Difference, number: int) -> None:
    """The clip's pose at the difference's peak, with the part also as the class has it."""
    body, part = comparison.body, comparison.body.parts.index(difference.part)
    inside = (comparison.stops > difference.start) & (comparison.starts < difference.stop)
    steps = np.flatnonzero(inside)
    deviations = comparison.deviations[steps, difference.person, part]
    step = steps[deviations.argmax() if difference.deviation else len(steps) // 2]
    own, usual = (each[step, difference.person] for each in (comparison.motion, comparison.usual))
    marked = (body.part_of == part) | (part == 0)
    seen, known = np.isfinite(own[:, 0]), np.isfinite(usual[:, 0])
    own = np.where(seen[:, None], own, usual)
    skeletons = [_bones(each, body.tree) for each in (own, np.where(marked[:, None], usual, own))]
    # A Kinect's x points to the left of the picture. The side view faces right.
    views, left = [0, 2][: own.shape[1] - 1], 0.0
    for axis, title in zip(views, ('front', 'side') if len(views) > 1 else ('',)):
        flat = np.array(skeletons)[..., [axis, 1]] * [-1, 1]
        flat[..., 0] += left - flat[..., 0].min()
        layers = (0, seen & ~marked, MUTED), (1, known & marked, KNOWN), (0, seen & marked, UNKNOWN)
        for which, bones, color in layers:
            width = 1.5 if color == MUTED else 3
            axes.add_collection(
                LineCollection(flat[which, bones], color=color, lw=width, capstyle='round')
            )
        middle = (left + flat[..., 0].max()) / 2, flat[..., 1].min() - 0.15
        axes.text(*middle, title, ha='center', va='top', fontsize=8, color=MUTED)
        left = flat[..., 0].max() + 0.6
    who = f'person {difference.person + 1}: ' * (body.people > 1)
    title = f'{number}. {who}{literal(difference.part)}, frame {comparison.starts[step]:,}'
    axes.set_title(title, fontsize=9.5, color=INK)
    axes.margins(0.1)
    axes.set_aspect('equal', 'datalim')
    axes.set_axis_off()


def _bones(pose: np.ndarray, tree: np.ndarray) -> np.ndarray:
    """The ends [V, 2, C] of the bones of one step of a motion."""
    pose = joints = np.nan_to_num(pose)
    is_root = (tree == np.arange(len(tree)))[:, None]
    for _ in tree:
        joints = np.where(is_root, pose, joints[tree] + pose)
    return np.stack([joints, joints[tree]], 1)
