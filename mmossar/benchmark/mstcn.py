"""MS-TCN as a detector: the runs of its frames' labels, where it is confident."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from mmossar.datasets.excerpts import EDGE, Describer
from mmossar.deploy.segmenter import SegmenterGraph
from mmossar.engine.config import join, read
from mmossar.engine.recipe import QUIET
from mmossar.engine.segmenting import Footage
from mmossar.poses.actors import at_times
from mmossar.poses.clips import to_clips
from mmossar.poses.recording import Recording
from mmossar.registry import RECOGNIZERS
from mmossar.runtime import Event

LEAST, CONFIDENCE = 0.25, 0.7  # a run's length over a typical action's, and its mean probability


class MSTCN:
    """One network, trained on all of the footage of one person. It sees the future too."""

    def __init__(self, footage: Footage, seed: int, options: Mapping[str, Any]) -> None:
        self._footage = footage
        writer = SegmenterGraph(footage.data.layout, 1, footage.usual_bones)
        self._describe = Describer(writer.describer())
        cfg = join([read('mstcn', '_base_')], {**QUIET, **options})
        (trained,) = footage.all_seen().train(cfg, self._describe, None, seed, False, lag=0)
        channels = trained.state_dict['backbones.0.first.weight'].shape[1]
        self._network = RECOGNIZERS.build(dict(trained.model, channels=channels)).eval()
        self._network.load_state_dict(trained.state_dict)

    @torch.no_grad()
    def detect(self, recording: Recording) -> Iterator[Event]:
        data, steps = self._footage.data, self._footage.steps
        (clip,) = to_clips(recording, data.layout, people=1)
        if clip.skip:
            return
        frames, step = np.flatnonzero(clip.present), data.window / steps
        poses = at_times(clip.poses, np.arange(0, len(frames), step))
        features = torch.from_numpy(self._describe(poses[None])).mT[:, None, :, None]
        beliefs = self._network.frame_logits(features)[-1][0].softmax(1).numpy()
        found = beliefs.argmax(1)
        for a, b in itertools.pairwise([0, *np.flatnonzero(np.diff(found)) + 1, len(found)]):
            if found[a] and b - a >= LEAST * steps:
                belief = float(beliefs[a:b, found[a]].mean())
                is_known = found[a] <= len(data.labels) and belief >= CONFIDENCE
                nearest = data.labels[beliefs[a:b, 1 : len(data.labels) + 1].sum(0).argmax()]
                bounds = round((a - EDGE) * step), round((b + EDGE) * step)
                start, stop = frames.take(bounds, mode='clip').tolist()
                label = nearest if is_known else None
                yield Event(recording.name, 0, start, stop, label, nearest, belief)
