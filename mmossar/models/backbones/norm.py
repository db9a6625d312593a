"""Batch normalisation in which one row may stand for many equal ones."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Copies(NamedTuple):
    """How many equal rows were left out of a batch. The last K rows stand for them."""

    each: Tensor  # [K], further copies of each of the last K rows
    rows: int  # in the whole batch


def custom_gradients(module: nn.Module) -> bool:
    """Whether to train by hand-written gradients. A compiler does better with the plain form."""
    return module.training and not torch.compiler.is_compiling()


def cells(x: Tensor, copies: Copies | None) -> int:
    """The values in one channel of [R, C, T, V], with the copies put back."""
    return (copies.rows if copies else x.shape[0]) * x.shape[2] * x.shape[3]


def sum_rows(rows: Tensor, copies: Copies | None) -> Tensor:
    """Sum [R, C] over the rows and their copies."""
    if copies is None:
        return rows.sum(0)
    return rows.sum(0) + (rows[-len(copies.each) :] * copies.each[:, None]).sum(0)


@torch.no_grad()
def track(norm: Any, mean: Tensor, var: Tensor, count: int) -> None:
    """Move a batch norm's running statistics towards those of ``count`` values."""
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(var * (count / max(count - 1, 1)), norm.momentum)
    norm.num_batches_tracked.add_(1)


class Norm(nn.BatchNorm2d):
    """Batch norm of [R, C, T, V], then an optional sum and an optional ReLU.

    Its statistics and gradients are those of the batch with all its ``copies`` put back.
    """

    def forward(  # type: ignore[override]
        self, x: Tensor, copies: Copies | None, add: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        if custom_gradients(self):
            return _Normalise.apply(x, self.weight, self.bias, add, relu, copies, self)
        if self.training:
            y = self._plainly(x, copies)
        else:
            y = F.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        y = y if add is None else y.add_(add)
        return y.relu_() if relu else y

    def _plainly(self, x: Tensor, copies: Copies | None) -> Tensor:
        count = cells(x, copies)
        mean = sum_rows(x.sum((2, 3), dtype=self.weight.dtype), copies) / count
        y = x - mean.view(-1, 1, 1)
        var = sum_rows(y.square().sum((2, 3)), copies) / count
        track(self, mean, var, count)
        scale = self.weight * (var + self.eps).rsqrt()
        return (y * scale.view(-1, 1, 1) + self.bias.view(-1, 1, 1)).to(x.dtype)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        add: Tensor | None,
        relu: bool,
        copies: Copies | None,
        norm: Any,
    ) -> Tensor:
        count = cells(x, copies)
        # Torch's own CPU kernel for the statistics is not vectorised; these passes are.
        mean = sum_rows(x.sum((2, 3), dtype=weight.dtype), copies).div_(count)
        y = x - mean.view(-1, 1, 1)
        var = sum_rows(torch.linalg.vector_norm(y, dim=(2, 3)).square_(), copies).div_(count)
        track(norm, mean, var, count)
        invstd = var.add_(norm.eps).rsqrt_()
        scale = (weight * invstd).view(-1, 1, 1)
        y = y.mul_(scale) if add is None else torch.addcmul(add, y, scale, out=y)
        y = y.add_(bias.view(-1, 1, 1)).to(x.dtype)
        ctx.save_for_backward(x, weight, mean, invstd, y.relu_() if relu else None)
        ctx.count, ctx.copies, ctx.eps = count, copies, norm.eps
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, invstd, y = ctx.saved_tensors
        if y is not None:
            grad = torch.ops.aten.threshold_backward.default(grad, y, 0)
        # Torch's kernel averages over the rows it sees. ``root`` mends that for the variance.
        seen = cells(x, None)
        root = (seen / ctx.count) ** 0.5
        dx, dweight, dbias = torch.ops.aten.native_batch_norm_backward.default(
            grad, x, weight / root, None, None, mean, invstd * root, True, ctx.eps, [True] * 3
        )
        if ctx.copies:
            scale, last = (weight * invstd).view(-1, 1, 1), slice(-len(ctx.copies.each), None)
            dx += scale * dbias.view(-1, 1, 1) * (1 / seen - 1 / ctx.count)  # And for the mean.
            # The statistics' part of the gradient counts once for each copy.
            dx[last].addcmul_(dx[last] - scale * grad[last], ctx.copies.each.view(-1, 1, 1, 1))
            dweight /= root
        return dx, dweight, dbias, grad if ctx.needs_input_grad[3] else None, None, None, None
