"""Load the weights of a backbone's official implementation."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.utils.errors import InputError

REMEDY = 'Build the backbone with the type, size, layout and people that the weights were made for.'


@dataclass(frozen=True)
class Official:
    """The official tensors under one prefix. It notes what was read and what was set."""

    tensors: Mapping[str, Tensor]
    prefix: str = ''
    read: set[str] = field(default_factory=set)
    written: set[int] = field(default_factory=set)

    def at(self, name: str) -> 'Official':
        """Return the tensors of the submodule ``name``."""
        return replace(self, prefix=f'{self.prefix}{name}.')

    def get(self, *names: str) -> Tensor:
        """Return these tensors in float64, joined along their first axis."""
        keys = [self.prefix + name for name in names]
        for key in keys:
            if key not in self.tensors:
                raise InputError(f'The official weights have no {key!r}. {REMEDY}')
            if not torch.is_tensor(self.tensors[key]) or not self.tensors[key].isfinite().all():
                raise InputError(f'The official {key!r} is not a finite tensor. Use another file.')
        self.read.update(keys)
        return torch.cat([torch.atleast_1d(self.tensors[key]).double() for key in keys])

    def drop(self, name: str) -> None:
        """Leave out the submodule ``name``, if it is there."""
        self.read.update(key for key in self.tensors if key.startswith(f'{self.prefix}{name}.'))

    def set(self, target: Tensor, value: Tensor) -> None:
        """Copy ``value`` into a parameter or buffer that has the same elements in any shape."""
        if value.numel() != target.numel():
            raise InputError(
                f'A tensor of the official weights under {self.prefix or "the top level"!r} has '
                f'the shape {list(value.shape)}, but the backbone needs {list(target.shape)}. '
                + REMEDY
            )
        target.copy_(value.reshape(target.shape))
        self.written.add(id(target))

    def load(self, module: nn.Module, *names: str, biases: Sequence[str] = ()) -> None:
        """Fill a layer from the official layers ``names``, side by side.

        Args:
            module: The layer to fill.
            names: The official layers that it fuses, in order.
            biases: For a batch norm, the official biases added just before it. The backbone
                omits them, so they move into the running mean.
        """
        for leaf, target in module.state_dict(keep_vars=True).items():
            value = self.get(*(f'{name}.{leaf}' for name in names))
            if leaf == 'num_batches_tracked':
                value = value[:1]
            if leaf == 'running_mean' and biases:
                value = value - torch.cat([self.get(bias).flatten() for bias in biases])
            self.set(target, value)


@torch.no_grad()
def import_official(backbone: Any, state_dict: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """Load official weights into ``backbone``, whole or not at all.

    Returns:
        The official classifier's weight [K, D] and bias [K], in the backbone's precision.
    """
    if not hasattr(backbone, 'load_official'):
        raise InputError(
            f'{type(backbone).__name__} cannot import official weights. Leave them out, or give '
            'it a `load_official` method.'
        )
    tensors = state_dict.get('state_dict', state_dict)
    if not isinstance(tensors, Mapping):
        raise InputError('The official weights are not a dict of tensors. Use another file.')
    official = Official({str(key).removeprefix('module.'): value for key, value in tensors.items()})
    filled = copy.deepcopy(backbone)
    try:
        filled.load_official(official)
    except RuntimeError as error:  # Tensors that are joined or subtracted differ in shape.
        raise InputError(f'The official weights do not fit together: {error}. {REMEDY}') from None
    weight, bias = (official.get(f'{backbone.official_head}.{leaf}') for leaf in ('weight', 'bias'))
    if unread := sorted(set(official.tensors) - official.read):
        raise InputError(f'The backbone has no tensor for the official {unread[0]!r}. {REMEDY}')
    state = filled.state_dict(keep_vars=True)
    if unset := [key for key, tensor in state.items() if id(tensor) not in official.written]:
        raise InputError(f'The official weights leave {unset[0]!r} unset. {REMEDY}')
    backbone.load_state_dict(state)
    like = next(backbone.parameters())
    return weight.to(like), bias.to(like)
