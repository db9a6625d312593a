"""Generated actions as a data set that never repeats a clip."""

from collections.abc import Sized
from pathlib import Path

import numpy as np
import torch

from mmossar.datasets.dataset import Dataset
from mmossar.datasets.generated.actions import Actions, draw_actions, perform
from mmossar.datasets.generated.camera import Setups, draw_setups, record
from mmossar.datasets.generated.puppet import pose
from mmossar.registry import DATASETS
from mmossar.skeleton.body import BODY
from mmossar.utils.checks import check_non_negative, check_positive_int


class GeneratedStore:
    """Whatever clips are asked for, it draws as many new classes from torch's random generator.

    A clip's two person slots hold two performances of its class. The attributes are a store's.
    """

    path, layout, modality, coords = Path('generated'), BODY, 'skeletons', 3

    def __init__(self, clips: int, frames: int, style: float) -> None:
        self.frames, self.style, self.digest = frames, style, f'generated, style {style}'
        self.names, self.labels = [f'generated {n}' for n in range(clips)], [0, 1] * clips

    def gather(self, ids: Sized) -> np.ndarray:
        """Poses [N, 2, T, 13, 3]. Those to be seen in 2-D have their depth too: see ``is_flat``."""
        count = len(ids) + len(ids) % 2
        actions = Actions(*(each.repeat_interleave(2, 0) for each in draw_actions(count)))
        setups = Setups(*(each.repeat_interleave(2, 0) for each in draw_setups(count)))
        clock = torch.linspace(0, 1, self.frames).expand(2 * count, -1)
        poses = record(pose(perform(actions, clock, self.style)), setups, clock)
        return poses.unflatten(0, (count, 2))[: len(ids)].numpy()


@DATASETS.register_module(name='GeneratedMotions')
def generated_motions(clips: int = 160, frames: int = 28, style: float = 0.6) -> Dataset:
    """Procedurally generated actions, for pretraining.

    Args:
        clips: How many make one pass.
        style: How far two performances of a class differ.
    """
    sizes = check_positive_int('data.clips', clips), check_positive_int('data.frames', frames)
    store = GeneratedStore(*sizes, check_non_negative('data.style', style))
    indices = dict(train=np.arange(clips))
    return Dataset.from_indices(store, [0, 1], indices, people=1, frames=frames)  # type: ignore[arg-type]
