"""Optional methods of a network's parts, which may be any ``nn.Module`` and so have no base."""

from typing import Protocol, runtime_checkable

from mmossar.structures import Epoch


@runtime_checkable
class EpochAware(Protocol):
    def start_epoch(self, epoch: Epoch) -> None:
        """Called before each training epoch, and when a stage ends."""


@runtime_checkable
class Pretrained(Protocol):
    def init_weights(self) -> None:
        """Load a backbone's initial weights. Not called where a checkpoint replaces them."""
