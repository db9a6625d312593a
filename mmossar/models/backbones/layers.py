"""The layers that the graph backbones share. They work on [R, C, T, V]: a row is one person."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmossar.models.backbones.norm import Copies, Norm
from mmossar.models.backbones.official import Official
from mmossar.utils.errors import InputError

Conv = TypeVar('Conv', bound=nn.Conv2d)


def fan_out(conv: Conv, parts: int = 1) -> Conv:
    """Give He's fan-out initialisation to a convolution that fuses ``parts`` equal ones."""
    nn.init.normal_(conv.weight, std=(2 * parts / (conv.out_channels * conv.kernel_size[0])) ** 0.5)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
    return conv


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply a matrix [O, C] to the channels of [R, C, T, V].

    On a CPU this beats a convolution, which reorders its input and output.
    """
    factors = weight.expand(x.shape[0], -1, -1), x.flatten(2)
    y = torch.bmm(*factors) if bias is None else torch.baddbmm(bias[:, None], *factors)
    return y.unflatten(2, x.shape[2:])


def outer(a: Tensor, b: Tensor) -> Tensor:
    """Sum the products of the channels of [R, A, ...] and [R, B, ...] over all else: [A, B]."""
    return torch.bmm(a.flatten(2), b.flatten(2).mT).sum(0)


def every(x: Tensor, stride: int) -> Tensor:
    """Return every ``stride``-th frame of [R, C, T, V]."""
    return x if stride == 1 else x[:, :, ::stride]  # A slice's gradient is a copy.


def max_pool(x: Tensor, stride: int) -> Tensor:
    """Take the maximum of three frames of [R, C, T, V]."""
    # Only the channels-last kernel is vectorised, so the joints pose as channels.
    y = F.max_pool2d(x.permute(0, 3, 1, 2), (1, 3), (1, stride), (0, 1))
    return y.permute(0, 2, 3, 1)


class Pointwise(nn.Conv2d):
    """A 1x1 convolution, with torch's default initialisation."""

    bias: Any

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return project(x, self.weight.flatten(1), self.bias)


class Temporal(nn.Conv2d):
    """A convolution over ``taps`` frames that lie ``gap`` apart, padded with zeros."""

    def __init__(self, width: int, taps: int, gap: int, stride: int) -> None:
        padding = gap * (taps // 2), 0
        super().__init__(width, width, (taps, 1), (stride, 1), padding, (gap, 1), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        taps, gap, stride = self.kernel_size[0], self.dilation[0], self.stride[0]
        if not (self.training and x.is_cpu):
            return super().forward(x)
        if taps < 5 or self.in_channels < 16:
            return _Convolve.apply(x, self.weight.to(x.dtype), gap, stride)
        # The kernel's gradient is slow for a gap, so skip frames or lay them side by side.
        if stride == gap:
            return F.conv2d(every(x, stride), self.weight, padding=(taps // 2, 0))
        if stride > 1 or x.shape[2] % gap:
            return super().forward(x)
        folded = x.reshape(*x.shape[:2], -1, gap * x.shape[3])
        return F.conv2d(folded, self.weight, padding=(taps // 2, 0)).reshape_as(x)


def _windows(x: Tensor, taps: int, gap: int, stride: int) -> Tensor:
    """Stack the shifted copies of [R, C, T, V] that a convolution reads: [R, C * taps, T' * V]."""
    reach = gap * (taps // 2)
    windows = F.pad(x, (0, 0, reach, reach)).unfold(2, 2 * reach + 1, stride)
    return windows[..., ::gap].movedim(4, 2).reshape(len(x), x.shape[1] * taps, -1)


class _Convolve(torch.autograd.Function):
    """``Temporal`` as three matrix products, which beat the CPU's kernels for small weights."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, gap: int, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.gap, ctx.stride = gap, stride
        windows = _windows(x, weight.shape[2], gap, stride)
        return project(windows, weight.flatten(1)).unflatten(2, (-1, x.shape[3]))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if ctx.stride > 1:
            grad, strided = torch.zeros_like(x), grad
            grad[:, :, :: ctx.stride] = strided
        windows = _windows(grad, weight.shape[2], ctx.gap, 1)
        dx = project(windows, weight.flip(2).transpose(0, 1).flatten(1))
        dweight = outer(x, windows).view_as(weight)
        return dx.view_as(x), dweight.transpose(0, 1).flip(2).contiguous(), None, None


class PointwiseNorm(nn.Module):
    """A 1x1 convolution of every ``stride``-th frame, then ``Norm``. It fuses ``parts`` of them."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, parts: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.conv = fan_out(Pointwise(inputs, outputs), parts)
        self.norm = Norm(outputs)

    def forward(
        self, x: Tensor, copies: Copies | None, add: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        return self.norm(self.conv(every(x, self.stride)), copies, add, relu)

    def load_official(self, official: Official, *pairs: tuple[str, str]) -> None:
        """Take the official (convolution, batch norm) names of each part."""
        convs, norms = zip(*pairs)
        official.load(self.conv, *convs)
        official.load(self.norm, *norms, biases=[f'{conv}.bias' for conv in convs])


class Branches(nn.Module):
    """Convolutions over time with gaps 1, 2 and so on, a max-pool and a 1x1 convolution.

    They lie side by side and end in one ``Norm``. The first of the ``count`` branches takes the
    width that does not divide.
    """

    def __init__(self, width: int, stride: int, count: int, taps: int) -> None:
        super().__init__()
        part, rest = divmod(width, count)
        self.stride, self.sizes = stride, [part + rest] + [part] * (count - 2)
        self.reduce = PointwiseNorm(width, width - part, parts=count - 1)
        self.convs = nn.ModuleList(
            fan_out(Temporal(size, taps, gap, stride))
            for gap, size in enumerate(self.sizes[:-1], 1)
        )
        self.direct = fan_out(Pointwise(width, part))
        self.norm = Norm(width)

    def forward(self, x: Tensor, copies: Copies | None, add: Tensor | None) -> Tensor:
        """Return ReLU(unit(x) + add)."""
        *parts, pooled = self.reduce(x, copies, relu=True).split(self.sizes, 1)
        branches = [conv(part) for conv, part in zip(self.convs, parts)]
        branches += [max_pool(pooled, self.stride), self.direct(every(x, self.stride))]
        return self.norm(torch.cat(branches, 1), copies, add, relu=True)

    def load_branches(self, official: Official, bias: str, direct: str, *norms: str) -> None:
        """Take the official names of a convolution's bias, the last branch and the final norms."""
        branches = official.at('branches')
        self.reduce.load_official(branches, *((f'{b}.0', f'{b}.1') for b in range(len(self.sizes))))
        biases = []
        for branch, conv in enumerate(self.convs):
            branches.load(conv, f'{branch}.3.conv')
            biases.append(branches.get(f'{branch}.{bias}').flatten())
        branches.load(self.direct, direct)
        last = branches.get(f'{direct}.bias')
        official.load(self.norm, *norms)
        means = official.get(*(f'{norm}.running_mean' for norm in norms))
        means -= torch.cat([*biases, torch.zeros_like(last), last])
        official.set(self.norm.running_mean, means)  # type: ignore[arg-type]


class FourBranches(Branches):
    """The temporal unit of CTR-GCN, HD-GCN and Hyperformer.

    ``bias`` is the official name of a 5-frame convolution's bias, within its branch.
    """

    def __init__(self, width: int, stride: int, bias: str = '3.conv.bias') -> None:
        if width % 4:
            raise InputError(f'The backbone has a width of {width}. Use multiples of 4.')
        super().__init__(width, stride, count=4, taps=5)
        self.official_bias = bias
        for norm in self.reduce.norm, self.norm:
            nn.init.normal_(norm.weight, 1, 0.02)

    def load_official(self, official: Official) -> None:
        norms = (f'branches.{name}' for name in ('0.3.bn', '1.3.bn', '2.4', '3.1'))
        self.load_branches(official, self.official_bias, '3.0', *norms)
