"""Scorers that average over streams a score which the method's head computes."""

from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.structures import Outputs


@SCORERS.register_module()
class PMAL(Scorer):
    """Minus the distance to the nearest class's prototypes. Lu et al., AAAI 2022."""

    requires = ('prototype_distances',)

    def familiarity(self, outputs: Outputs) -> Tensor:
        return -outputs.extras['prototype_distances'].mean(1).amin(1)


@SCORERS.register_module()
class Margin(Scorer):
    """The signed margin to the head's own rejection boundary, positive for known."""

    requires = ('margin',)

    def familiarity(self, outputs: Outputs) -> Tensor:
        return outputs.extras['margin'].mean(1)
