"""Learning-rate schedules that mmengine lacks."""

from typing import Any

from mmengine.optim import _ParamScheduler
from mmengine.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class AnnealedLR(_ParamScheduler):
    """DANN's rate: ``lr / (1 + speed·p)^power``, where p is the share of the run that is done."""

    def __init__(
        self, optimizer: Any, speed: float = 10.0, power: float = 0.75, **settings: Any
    ) -> None:
        self.speed, self.power = speed, power
        super().__init__(optimizer, 'lr', **settings)

    def _get_value(self) -> list[float]:
        done = self.last_step / (self.end - self.begin)
        return [rate / (1 + self.speed * done) ** self.power for rate in self.base_values]
