"""Transforms of RGB clips [N, 1, T, H, W, 3]. Each takes bytes or 0..1, and gives 0..1."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mmossar.registry import TRANSFORMS
from mmossar.structures import Batch, send
from mmossar.utils.checks import check_non_negative, check_positive


def grey(pixels: Tensor) -> Tensor:
    weights = send(torch.tensor([0.299, 0.587, 0.114], dtype=pixels.dtype), pixels.device)
    return (pixels @ weights)[..., None]


def brightness(pixels: Tensor, change: float) -> Tensor:
    return pixels * (1 + change)


def contrast(pixels: Tensor, change: float) -> Tensor:
    return pixels.lerp(grey(pixels).mean((-3, -2), keepdim=True), -change)


def saturation(pixels: Tensor, change: float) -> Tensor:
    return pixels.lerp(grey(pixels), -change)


def hue(pixels: Tensor, change: float) -> Tensor:
    """Add ``change`` turns to the hue of HSV.

    Example:
        >>> hue(torch.tensor([1.0, 0.0, 0.0]), 1 / 3)
        tensor([0., 1., 0.])
    """
    red, green, blue = pixels.unbind(-1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    others = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, others) / chroma.clamp(min=1e-12) + 6 * change
    away = (2 - ((sixths + lead) % 6 - 2).abs() for lead in (5, 3, 1))
    return torch.stack([value - chroma * each.clamp(0, 1) for each in away], -1)


class FrameTransform(nn.Module):
    """A transform that is temporally consistent: the same for every frame of a clip."""

    takes = 'video'

    def forward(self, batch: Batch) -> Batch:
        return replace(batch, poses=torch.stack([self.change(clip) for clip in batch.floats]))

    def change(self, clip: Tensor) -> Tensor:
        raise NotImplementedError


@TRANSFORMS.register_module()
class Jitter(FrameTransform):
    """Colour jitter in training: brightness, contrast, saturation and hue, in a random order.

    Args:
        chance: The probability that a clip is changed.
        strength: The first three are multiplied by up to 1 ± this.
        turn: The hue moves by up to this fraction of the colour circle.
    """

    def __init__(self, chance: float = 0.8, strength: float = 0.15, turn: float = 0.05) -> None:
        super().__init__()
        self.chance = check_non_negative("Jitter's chance", chance)
        strength, turn = (
            check_non_negative("Jitter's strength", strength, 1),
            check_non_negative("Jitter's turn", turn, 1),
        )
        self.steps = [(step, strength) for step in (brightness, contrast, saturation)]
        self.steps.append((hue, turn))

    def change(self, clip: Tensor) -> Tensor:
        if self.training and torch.rand(()) < self.chance:
            for step, limit in (self.steps[index] for index in torch.randperm(4)):
                clip = step(clip, limit * (2 * float(torch.rand(())) - 1)).clamp_(0, 1)
        return clip


@TRANSFORMS.register_module()
class Flip(FrameTransform):
    """Random horizontal flip in training, with probability ``chance``."""

    def __init__(self, chance: float = 0.5) -> None:
        super().__init__()
        self.chance = check_non_negative("Flip's chance", chance)

    def change(self, clip: Tensor) -> Tensor:
        return clip.flip(-2) if self.training and torch.rand(()) < self.chance else clip


@TRANSFORMS.register_module()
class Expose(FrameTransform):
    """Normalise each clip's exposure to a mean and standard deviation, by default ImageNet's."""

    def __init__(self, mean: float = 0.45, deviation: float = 0.225) -> None:
        super().__init__()
        self.mean = check_non_negative("Expose's mean", mean, below=1)
        self.deviation = check_positive("Expose's deviation", deviation)

    def change(self, clip: Tensor) -> Tensor:
        gain = self.deviation / clip.std().clamp(min=1 / 255)
        return ((clip - clip.mean()) * gain + self.mean).clamp_(0, 1)
