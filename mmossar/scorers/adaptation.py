"""The scores by which the published adaptation methods reject."""

from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.structures import Outputs


@SCORERS.register_module()
class OSVM(Scorer):
    """The top softmax probability. Despite the name, the code of CEVT's baselines fits no SVM.

    It orders clips as ``SoftMax`` does, but Otsu's rule cuts this scale elsewhere.
    """

    def familiarity(self, outputs: Outputs) -> Tensor:
        return outputs.logits.mean(1).softmax(1).amax(1)


@SCORERS.register_module()
class Margin(Scorer):
    """How far a clip lies on the known side of its head's own rule, averaged over streams."""

    requires = ('margin',)

    def familiarity(self, outputs: Outputs) -> Tensor:
        return outputs.extras['margin'].mean(1)
