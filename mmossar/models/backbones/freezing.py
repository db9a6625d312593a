"""Find any backbone's stages from its structure, and freeze the first of them."""

from collections.abc import Collection
from functools import partial

from torch import nn

from mmossar.utils.checks import check_int_range


def _parts(module: nn.Module) -> list[nn.Module]:
    return [child for child in module.children() if child.state_dict()]


def core(backbone: nn.Module) -> nn.Module:
    """The network that a backbone merely wraps, or else the backbone itself."""
    parts = _parts(backbone)
    wraps = len(parts) == 1 and len(parts[0].state_dict()) == len(backbone.state_dict())
    return core(parts[0]) if wraps else backbone


def stages_of(backbone: nn.Module) -> list[list[nn.Module]]:
    """The layers of each stage. Stage 0 is the stem: what precedes the first list of blocks.

    Each block of a ``ModuleList``, or of the only ``Sequential``, is a stage, and so is each other
    part. Lists of one length, such as convolutions and their norms, run side by side.
    """
    parts = _parts(network := core(backbone))
    if isinstance(network, nn.Sequential | nn.ModuleList):
        return [[], *([part] for part in parts)]
    rows = [part for part in parts if isinstance(part, nn.Sequential | nn.ModuleList)]
    lists = [part for part in rows if isinstance(part, nn.ModuleList) or len(rows) == 1]
    start = parts.index(rows[0]) if rows else 0
    stages = [parts[:start]]
    for part in parts[start:]:
        if part not in lists:
            stages.append([part])
        elif part is (peers := [each for each in lists if len(each) == len(part)])[0]:  # type: ignore[arg-type]
            stages += map(list, zip(*map(_parts, peers)))
    return stages


def freeze(backbone: nn.Module, last: int, spared: Collection[nn.Module] = ()) -> list[str]:
    """Fix the weights and batch statistics of stages 0 to ``last``, and return their names.

    The ``spared`` layers in them still learn.
    """
    stages = stages_of(backbone)
    check_int_range('backbone.frozen_stages', last, -1, len(stages) - 1)
    if last < 0:
        return []
    frozen = [part for stage in stages[: last + 1] for part in stage]
    for layer in core(backbone), *(layer for part in frozen for layer in part.modules()):
        for parameter in layer.parameters(recurse=False) if layer not in spared else ():
            parameter.requires_grad_(False)
    leaves = [layer for layer in spared if not _parts(layer)]
    backbone.train = partial(_train, backbone, frozen, leaves)  # type: ignore[method-assign]
    backbone.train(backbone.training)
    return [
        name for name, part in backbone.named_modules() if part in frozen and part not in leaves
    ]


def _train(
    backbone: nn.Module, frozen: list[nn.Module], spared: list[nn.Module], mode: bool = True
) -> nn.Module:
    type(backbone).train(backbone, mode)
    for part in frozen:
        part.eval()
    for layer in spared:
        layer.train(mode)
    return backbone
