"""Check that a graph answers as torch does."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
import torch

from mmossar.engine.ensemble import Ensemble
from mmossar.formats import as_clip
from mmossar.poses.people import offsets, require_body
from mmossar.runtime.graph import INPUT, RATES, UNREADABLE, pad
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

TOLERANCE = 1e-4
BATCHES = 1, 2, 7
LENGTHS = 40, 1, 150, 2, 5, 33, 64, 17, 90, 300
FRAME_RATES = 0, 30, 10
ADVICE = (
    'A part of your own must not branch on values or lengths in Python: see docs/deployment.md.'
)


def probes(layout: Layout, people: int) -> list[np.ndarray]:
    """Random motions of many lengths, with people to spare or too few, and some gaps."""
    rng = np.random.default_rng(0)
    made = []
    for index, frames in enumerate(LENGTHS):
        shape = 1 + index % (people + 1), frames, len(layout.joints), layout.dims or 3
        poses = rng.normal(0, 0.3, (shape[0], 1, *shape[2:]))
        poses = poses + rng.normal(0, 0.1 / frames**0.5, shape).cumsum(1)
        poses[:, 3:5] = poses[:, 9:12, -1] = np.nan
        made.append(poses.astype(np.float32))
    return made


def _perturbed(poses: np.ndarray) -> np.ndarray:
    """Vary a training clip, whose own distance to its class may be nothing but rounding."""
    poses = poses[:, : min(poses.shape[1] * 3 // 4 + 1, max(LENGTHS))]
    body, _ = offsets(poses)
    noise = np.random.default_rng(0).normal(0, 0.2, (len(poses), 1, poses.shape[2], 1))
    return (poses + noise * body).astype(np.float32)


def check_graph(
    graph: bytes,
    ensemble: Ensemble,
    layout: Layout,
    clips: Sequence[np.ndarray] = (),
    timed: bool = False,
) -> float:
    """Compare both on probes and on variants of ``clips``. Return the scores' largest gap.

    The gap is relative for a score beyond ±1, since float32 holds only seven digits. A ``timed``
    graph is given frame rates too.
    """
    variants = map(_perturbed, clips[:: len(clips) // 8 + 1])
    usable = [poses for poses in variants if not require_body(as_clip(poses, layout)).skip]
    clips = [*probes(layout, ensemble.people), *usable]
    rates = np.resize(np.array(FRAME_RATES if timed else 0, 'f'), len(clips))
    expected = ensemble.predict([as_clip(poses, layout).poses for poses in clips], rates)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    parts = [rows for rows in np.split(np.arange(len(clips)), np.cumsum(BATCHES)) if len(rows)]
    batches = [
        {INPUT: pad([clips[row] for row in rows])} | ({RATES: rates[rows]} if timed else {})
        for rows in parts
    ]
    try:
        session = onnxruntime.InferenceSession(
            graph, options, ['CPUExecutionProvider'], enable_fallback=False
        )
        found = [session.run(['class', 'score'], batch) for batch in batches]
    except UNREADABLE as error:
        raise InputError(
            f'ONNX Runtime cannot run the graph: {str(error)[:300]}. {ADVICE}'
        ) from None
    classes, scores = map(np.concatenate, zip(*found))
    wanted = expected.scores
    gap = float((np.abs(scores - wanted) / np.maximum(np.abs(wanted), 1)).max())
    mismatches = int((classes != expected.classes).sum())
    if mismatches or not gap <= TOLERANCE:
        raise InputError(
            f'The ONNX graph does not answer as torch does: scores differ by up to {gap:.2g} '
            f'(the limit is {TOLERANCE:g}), and {mismatches} of {len(clips)} classes differ. '
            + ADVICE
        )
    return gap
