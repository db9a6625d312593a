"""The optimizer wrappers and the learning-rate schedule that mmengine lacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper, _ParamScheduler
from mmengine.registry import OPTIM_WRAPPERS, PARAM_SCHEDULERS
from torch import Tensor, nn

from mmossar.engine.launch import get_device


@OPTIM_WRAPPERS.register_module()
class Float32OptimWrapper(OptimWrapper):
    """Leave the gradient's norm on its device, in ``figures``. mmengine would wait to log it."""

    figures: Mapping[str, Tensor] = {}

    def _clip_grad(self) -> None:
        parameters = [each for group in self.optimizer.param_groups for each in group['params']]
        norm = self.clip_func(parameters, **self.clip_grad_kwargs)
        self.figures = {} if norm is None else {self.grad_name: norm}


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(Float32OptimWrapper):
    """Mixed precision on any device. bfloat16 needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(get_device(), torch.bfloat16):
            yield


@PARAM_SCHEDULERS.register_module()
class AnnealedLR(_ParamScheduler):
    """DANN's rate: ``lr / (1 + speed·p)^power``, where p is the run's finished fraction."""

    def __init__(
        self, optimizer: Any, speed: float = 10.0, power: float = 0.75, **settings: Any
    ) -> None:
        self.speed, self.power = speed, power
        super().__init__(optimizer, 'lr', **settings)

    def _get_value(self) -> list[float]:
        done = self.last_step / (self.end - self.begin)
        return [rate / (1 + self.speed * done) ** self.power for rate in self.base_values]
