"""Ordinary differences between recordings, applied to a test clip's poses [M, T, V, C]."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mmossar.formats import Clip
from mmossar.runtime import Model
from mmossar.skeleton import Layout

SLOW_CAMERA = 'Every sixth frame'
IDLE = 30  # frames on each side
TREMOR = 0.005  # of the body's height
LANDSCAPE, PORTRAIT = 16 / 9, 9 / 16
FILL = 0.8  # of an image's shorter side


def _idle(poses: np.ndarray, layout: Layout) -> np.ndarray:
    padded = np.pad(poses, [(0, 0), (IDLE, IDLE), (0, 0), (0, 0)], 'edge')
    height = np.ptp(poses[poses.any(-1)] @ layout.basis[1])
    noise = np.random.default_rng(0).normal(0, TREMOR * height / 2, padded.shape)
    noise[:, IDLE:-IDLE] = 0
    return padded + noise * padded.any(-1, keepdims=True)


def _turned(
    poses: np.ndarray, layout: Layout, degrees: float, plane: tuple[int, int]
) -> np.ndarray:
    cos, sin, turn = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.eye(3)
    turn[np.ix_(plane, plane)] = [[cos, sin], [-sin, cos]]
    return poses @ layout.basis.T @ turn @ layout.basis


def as_fractions(poses: np.ndarray, layout: Layout, aspect: float) -> np.ndarray:
    """Poses as MediaPipe gives them for an image that is ``aspect`` times as wide as high."""
    there, dims = poses.any(-1), poses.shape[-1]
    points = poses @ layout.basis.T * [-1, -1, 1][:dims]
    points[..., :2] -= points[there].mean(0)[:2]
    points[..., 2:] -= points[:, :, [layout.root], 2:]
    shorter = np.ptp(points[there][:, :2], axis=0).max() / FILL
    sides = shorter * np.maximum([aspect, 1 / aspect, aspect], 1)
    return (points / sides[:dims] + [0.5, 0.5, 0][:dims]) * np.expand_dims(there, -1)


def conditions(dims: int, flat: bool) -> dict[str, Callable[[np.ndarray, Layout], np.ndarray]]:
    """Those that poses with ``dims`` coordinates allow, if ``flat`` later cuts them to two."""
    found = {
        'Clean': lambda poses, _: poses,
        'Idle': _idle,
        'Twice': lambda poses, _: np.tile(poses, (1, 2, 1, 1)),
        SLOW_CAMERA: lambda poses, _: poses[:, ::6],
        'Mirrored': lambda poses, layout: layout.mirrored(poses),
    }
    if dims == 3 and flat:
        return found | {f'Turned {n}°': partial(_turned, degrees=n, plane=(0, 2)) for n in (20, 45)}
    return found | (
        {'Pitched 45°': partial(_turned, degrees=45, plane=(1, 2))} if dims == 3 else {}
    )


Labelled = tuple[list[Clip], np.ndarray]


def speed_figures(
    model: Model, fit: Callable[..., Model], train: Labelled, test: Labelled
) -> dict[str, float]:
    """How often a known action is rejected at three times its speed, and is told from that.

    For the second, every second training clip is sped up and given a class of its own.
    """
    fast = [replace(clip, poses=clip.poses[:, ::3]) for clip in test[0]]
    clips = [
        replace(clip, poses=clip.poses[:, :: 1 + n % 2 * 2]) for n, clip in enumerate(train[0])
    ]
    twins = fit(clips, 2 * train[1] + np.arange(len(clips)) % 2)
    both, is_fast = [*test[0], *fast], np.repeat([0, 1], len(fast))
    shares = {'Fast: rejected': [each.label is None for each in model.predict(fast, hints=False)]}
    for name, given in ('', both), (', no rate', [replace(clip, fps=None) for clip in both]):
        found = np.array([each.nearest for each in twins.predict(given, hints=False)])
        shares[f'Speed told{name}'] = list(found % 2 == is_fast)
    return {name: 100 * float(np.mean(each)) for name, each in shares.items()}
