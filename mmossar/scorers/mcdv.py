"""MCD-V's scorer (Roitberg et al., BMVC 2018 and IV 2020)."""

import torch
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer
from mmossar.structures import Outputs


@SCORERS.register_module()
class MCDV(Scorer):
    """Monte Carlo dropout with voting: the predictive certainty of the top class's council.

    The leader is the class with the highest mean probability over the dropout passes. Its council
    is the half of the other classes whose predictive variance varies least on the leader's
    correctly classified training clips. The score is minus the log of the council's mean variance.
    """

    requires = ('dropout',)
    councils: Tensor  # [K, K], each leader's weights on the classes, summing to 1

    def fit(self, train: Outputs, labels: Tensor) -> None:
        variances = train.extras['dropout'][:, :, 1].mean(1)
        correct, classes = self.classify(train) == labels, variances.shape[1]
        councils = 1 - torch.eye(classes).to(variances)
        for leader, council in enumerate(councils):
            # Float64, because the variance of a tiny variance underflows.
            led = variances[correct & (labels == leader)].double()
            if len(led) >= 2:
                variability = led.var(0).masked_fill(council == 0, torch.inf)
                council[variability.argsort(stable=True)[classes // 2 :]] = 0
        self.register_buffer('councils', councils / councils.sum(1, keepdim=True))

    def classify(self, outputs: Outputs) -> Tensor:
        return outputs.extras['dropout'][:, :, 0].mean(1).argmax(1)

    def familiarity(self, outputs: Outputs) -> Tensor:
        variances = outputs.extras['dropout'][:, :, 1].mean(1)
        vote = (variances * self.councils[self.classify(outputs)]).sum(1)
        return -vote.clamp_min(1e-30).log()
