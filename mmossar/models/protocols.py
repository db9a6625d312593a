"""Optional methods of a network's parts, which may be any ``nn.Module`` and so have no base."""

from typing import Protocol, runtime_checkable

from torch import Tensor

from mmossar.structures import Epoch


@runtime_checkable
class EpochAware(Protocol):
    def start_epoch(self, epoch: Epoch) -> None:
        """Called before each training epoch, and when a stage ends."""


@runtime_checkable
class Pretrained(Protocol):
    def init_weights(self) -> None:
        """Load a backbone's initial weights. Not called where a checkpoint replaces them."""


@runtime_checkable
class PseudoLabelling(Protocol):
    def pseudo_labels(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From features [N, D]: each clip's class, and whether it is accepted and confident."""
