"""What flows between transforms, networks and scorers.

Shape letters: N clips, M people, T frames, V joints, C coordinates, S streams, D features and
K known classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

UNKNOWN = -1


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Copy a tensor to a device. Only from pinned memory does CUDA do that without waiting."""
    if tensor.is_cpu and torch.device(device).type == 'cuda':
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device, non_blocking=tensor.is_cpu)


def as_floats(values: Tensor) -> Tensor:
    """A video's bytes as 0..1. Any other input stays as it is."""
    return values if values.is_floating_point() else values / 255


@dataclass(frozen=True)
class Batch:
    """Clips padded to one length. A missing joint, person or frame is zero.

    Attributes:
        poses: Joint positions, [N, M, T, V, C]. Time is axis 2 of other inputs too: stored
            features are [N, views, T, 1, D], and video is [N, 1, T, H, W, 3].
        lengths: Each clip's frames before padding, [N].
        present: Which person slots hold anybody, [N, M]. It stays on the host.
        labels: Known classes from 0, or ``UNKNOWN``, [N].
        ids: Each clip's index in its store, [N]. It stays on the host.
        total: The clips in this step on all ranks together.
        target: In a step of an adaptation method, the target domain's clips, with no labels.
        twin: The same clips augmented a second time, for a method that asks for it.
        long: Clips too long to pad the others to, each alone, by row. ``poses`` has only their
            start until :meth:`transformed`, which is the only reader of this field.
        rates: Each clip's frames a second, or 0 where they are not known, [N].
        speeds: How fast each clip changes in a frame of its source, [N], if a transform tells.
    """

    poses: Tensor
    lengths: Tensor
    present: Tensor
    labels: Tensor
    ids: Tensor
    total: int
    target: 'Batch | None' = None
    twin: 'Batch | None' = None
    long: 'dict[int, Batch]' = field(default_factory=dict)
    rates: Tensor | None = None
    speeds: Tensor | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def floats(self) -> Tensor:
        """``poses``, with a video's bytes as 0..1."""
        return as_floats(self.poses)

    def to(self, device: torch.device) -> 'Batch':
        poses, lengths, labels = (send(x, device) for x in (self.poses, self.lengths, self.labels))
        return replace(self, poses=poses, lengths=lengths, labels=labels)

    def transformed(self, transforms: Callable[['Batch'], 'Batch']) -> 'Batch':
        """Apply transforms to the batch, and to each of its ``long`` clips apart."""
        batch = transforms(replace(self, long={}))
        for row, clip in self.long.items():
            own = transforms(clip.to(self.poses.device))
            frames = max(each.poses.shape[2] for each in (batch, own))  # Equal, once resized.
            poses, alone = (
                F.pad(each.poses, (0, 0, 0, 0, 0, frames - each.poses.shape[2]))
                for each in (batch, own)
            )
            lengths = batch.lengths.clone()
            poses[row], lengths[row] = alone[0], own.lengths[0]
            if batch.speeds is not None and own.speeds is not None:
                batch.speeds[row] = own.speeds[0]
            batch = replace(batch, poses=poses, lengths=lengths)
        return batch


@dataclass(frozen=True)
class Outputs:
    """What a recognizer says about N clips.

    Attributes:
        logits: [N, S, K].
        features: [N, S, D].
        extras: What a scorer or loss asked for in its ``requires``, each [N, S, ...].
        linear: The heads' weights [S, K, D] and biases [S, K], if the heads are linear.
    """

    logits: Tensor
    features: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)
    linear: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, clips: Any) -> 'Outputs':
        return self.map(lambda tensor: tensor[clips])

    def map(self, change: Callable[[Tensor], Tensor]) -> 'Outputs':
        """Change every tensor that has a row for each clip."""
        extras = {name: change(tensor) for name, tensor in self.extras.items()}
        return Outputs(change(self.logits), change(self.features), extras, self.linear)

    @staticmethod
    def cat(parts: Sequence['Outputs']) -> 'Outputs':
        return Outputs(
            torch.cat([part.logits for part in parts]),
            torch.cat([part.features for part in parts]),
            {name: torch.cat([part.extras[name] for part in parts]) for name in parts[0].extras},
            parts[0].linear,
        )


class Verdicts(NamedTuple):
    """For each clip: its label (-1 for unknown), its predicted class and its score.

    A clip under the ``threshold`` is called unknown. Only a run with a rule for it has one.
    """

    labels: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    threshold: float | None = None


@dataclass(frozen=True)
class Epoch:
    """Given to every part of a network that has a ``start_epoch`` method.

    It is given once more when a stage ends, with ``index`` equal to ``total``.

    Attributes:
        index: The epoch about to start, from 0.
        total: The epochs in a stage.
        labels: The label of each training clip.
        embed: Runs a recognizer in evaluation mode on the training clips at these indices. A third
            argument names the extras that are wanted.
        embed_target: The same, on all the unlabelled target clips.
        stage: The stage of training, from 0. Most methods have one.
        target_ids: The ``Batch.ids`` of the clips that ``embed_target`` runs on, in its order.
    """

    index: int
    total: int
    labels: Tensor
    embed: Callable[..., Outputs]
    embed_target: Any = None
    stage: int = 0
    target_ids: Any = None
