"""The page of ``evaluate``: its tables, the threshold's trade-off, and animated mistakes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mmossar.evaluation import tables
from mmossar.evaluation.predictions import FALSE_ACCEPT, FALSE_REJECT, MISNAMED
from mmossar.formats import Clip
from mmossar.runtime import Model
from mmossar.runtime.inputs import Inputs
from mmossar.skeleton import Layout
from mmossar.visualization.animation import in_picture
from mmossar.visualization.canvas import COLORS, INK, KNOWN, RULE, UNKNOWN, label, panels
from mmossar.visualization.html import render

SHOWN = 4  # mistakes of each kind
MAX_FRAMES, MAX_SECONDS, USUAL_FPS = 48, 8, 30  # of an animation
SIZE = 240
KINDS = {
    FALSE_ACCEPT: 'Unknown actions that were accepted',
    MISNAMED: 'Known actions that were given another name',
    FALSE_REJECT: 'Known actions that were rejected',
}


def evaluation_page(result: tables.Result, model: Model, clips: Sequence[Clip]) -> str:
    """One file with no script. ``clips`` are those that the result's mistakes index."""
    sections = []
    for kind, title in KINDS.items():
        if own := [each for each in result['mistakes'] if each['kind'] == kind]:
            cards = [each | _card(model, clips[each['index']]) for each in own[:SHOWN]]
            sections.append(dict(title=title, count=len(own), cards=cards))
    return render(
        Path(__file__).with_suffix('.html'),
        result=result,
        model=model,
        tables=tables,
        sections=sections,
        trade_off=trade_off,
        size=SIZE,
    )


def trade_off(result: tables.Result) -> Figure:
    """The rates at the table's thresholds, with a line at the model's."""
    colors = dict(zip(tables.RATES, (KNOWN, COLORS[2], UNKNOWN)))
    drawn = {key: color for key, color in colors.items() if result[key] is not None}
    legend = {key.replace('_', ' '): color for key, color in drawn.items()}
    figure, (axes,) = panels([''], 1, (5.2, 3), legend | {"the model's threshold": INK})
    thresholds = [each['threshold'] for each in result['thresholds']]
    for key, color in drawn.items():
        rates = [each[key] for each in result['thresholds']]
        # The first line is wide, or the second would often hide it.
        axes.plot(thresholds, rates, '.-', color=color, lw=4 if color == KNOWN else 1.5)
    axes.axvline(result['threshold'], color=INK, linewidth=1)
    axes.set_ylim(-3, 103)
    axes.grid(color=RULE, linewidth=0.6)
    label(axes, 'threshold', 'per cent')
    return figure


def _card(model: Model, clip: Clip) -> dict[str, Any]:
    (clip,) = Inputs(model.layout).clips(clip, model.people)
    frames = clip.poses.shape[1]
    return dict(
        paths=_paths(clip.poses[:, :: -(-frames // MAX_FRAMES)], model.layout),
        seconds=round(np.clip(frames / (clip.fps or model.fps or USUAL_FPS), 0.5, MAX_SECONDS), 2),
        differences=model.explain(clip)[0].lines() if model.templates else [],
    )


def _paths(poses: np.ndarray, layout: Layout) -> list[str]:
    """The bones of each frame of poses [M, T, V, C], as an SVG path."""
    joints = in_picture(poses, layout, SIZE, margin=16).swapaxes(0, 1)
    bones = np.concatenate([joints, joints[:, :, list(layout.tree)]], -1).reshape(
        len(joints), -1, 4
    )
    return [
        ''.join('M{:.0f} {:.0f}L{:.0f} {:.0f}'.format(*bone) for bone in seen) or 'M-9 -9'
        for seen in (frame[np.isfinite(frame).all(1)] for frame in bones)
    ]
