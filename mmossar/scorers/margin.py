"""The score of a head that has its own rule for "unknown"."""

from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.structures import Outputs


@SCORERS.register_module()
class Margin(Scorer):
    """How far a clip lies on the known side of its head's own rule, averaged over streams."""

    requires = ('margin',)

    def familiarity(self, outputs: Outputs) -> Tensor:
        return outputs.extras['margin'].mean(1)
