"""The optimizer, optimizer wrappers and learning-rate schedule that mmengine lacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper, _ParamScheduler
from mmengine.registry import OPTIM_WRAPPERS, OPTIMIZERS, PARAM_SCHEDULERS
from torch import Tensor, nn

from mmossar.engine.launch import get_device


@OPTIMIZERS.register_module()
class Orthogonal(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024): a matrix steps along its orthogonalised Nesterov momentum.

    torch's own takes no vectors, and computes in bfloat16, which most CPUs emulate. Here a vector
    steps along its normalised momentum. Every step has an RMS of about ``lr / 5``, as AdamW's has.
    """

    def __init__(self, params: Any, lr: float, weight_decay: float = 0.05) -> None:
        super().__init__(params, dict(lr=lr, weight_decay=weight_decay))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (each for each in group['params'] if each.grad is not None):
                momentum = self.state[weight].setdefault('momentum', torch.zeros_like(weight))
                step = weight.grad.lerp(momentum.lerp_(weight.grad, 0.1), 0.9)
                step = step / (step.norm() + 1e-7)
                if weight.dim() == 2:
                    step = _orthogonalised(step)
                    weight.mul_(1 - group['lr'] * group['weight_decay'])
                weight.sub_(step, alpha=group['lr'] / 5 * max(weight.shape, default=1) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values, at most 1, near to 1 by four Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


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
