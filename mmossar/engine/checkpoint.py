"""Checkpoints: tensors and JSON, written whole or not at all, and opened without running code."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import torch
from mmengine import dist
from torch import Tensor, nn

from mmossar.datasets.tensors import load_tensors
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write

VERSION = 1
LAST = 'last.pth'
FINAL = 'final.pth'
VALIDATION = 'val_clips', 'history'  # further facts, if the run has them
FACTS = 'training', 'model', 'digest', 'epoch', 'clips', 'scorer', 'stage', 'threshold', 'lineage'


class Seen(TypedDict):
    """The classes and clips that one run saw, by the keys of ``engine.lineage``."""

    trained: list[str]
    validated: list[str]


class _Data(TypedDict):
    known: list[Any]
    side: Any


class _Training(TypedDict):
    data: _Data


class _Model(TypedDict):
    type: str
    backbone: dict[str, Any]
    transforms: dict[str, Any]
    layout: dict[str, Any]
    people: int
    frames: int


class _Facts(TypedDict):
    """The nested settings that are read before a network is built from them."""

    training: _Training
    model: _Model


@dataclass(frozen=True)
class Checkpoint:
    """A run's state after some epochs.

    Attributes:
        training: What decided the weights: ``Experiment.training``.
        model: The recognizer's settings.
        digest: The hash of the store that it was trained on.
        epoch: The epochs done in this stage.
        state_dict: The recognizer's weights.
        clips: The names of its training clips, a target domain's included.
        optimizer: The optimizer's state, in a run that is not finished.
        scorer: The fitted scorer's settings, in a finished one.
        scorer_state: That scorer's buffers.
        stage: The stage of training, from 0.
        threshold: That scorer's threshold, if the run had a rule for one.
        val_clips: The names of its validation clips.
        history: Each validation's ``epoch`` and metrics.
        hooks: What hooks keep for resuming, such as the weights that an average is taken of.
        lineage: What each training behind these weights saw. This run's is the last.
    """

    training: dict[str, Any]
    model: dict[str, Any]
    digest: str
    epoch: int
    state_dict: dict[str, Tensor]
    clips: list[str] = field(default_factory=list)
    optimizer: dict[str, Any] = field(default_factory=dict)
    scorer: dict[str, Any] = field(default_factory=dict)
    scorer_state: dict[str, Tensor] = field(default_factory=dict)
    stage: int = 0
    threshold: float | None = None
    val_clips: list[str] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    hooks: dict[str, Any] = field(default_factory=dict)
    lineage: list[Seen] = field(default_factory=list)

    @dist.master_only
    def save(self, path: Path) -> None:
        parts = {k: v for k, v in vars(self).items() if v or k not in (*VALIDATION, 'hooks')}
        facts = {key: parts.pop(key) for key in (*FACTS, *VALIDATION) if key in parts}
        with atomic_write(path) as file:
            torch.save(dict(mmossar_checkpoint=VERSION, facts=json.dumps(facts), **parts), file)

    @classmethod
    def load(cls, path: str | Path) -> 'Checkpoint':
        parts = read_tensors(path)
        version = parts.pop('mmossar_checkpoint', None)
        if version is None:
            raise InputError(
                f'{path} is not an mmossar checkpoint. For the weights of an official '
                'implementation, train with `official_weights` (see docs/training.md).'
            )
        if version != VERSION:
            raise InputError(f'{path} has version {version}, past {VERSION}. Upgrade mmossar.')
        try:
            facts = json.loads(msgspec.convert(parts.pop('facts', None), str))
            msgspec.convert(facts, _Facts)
            return msgspec.convert(facts | parts, cls)
        except (RecursionError, ValueError, msgspec.ValidationError) as error:
            raise InputError(
                f'{path} is not a whole checkpoint ({error}). Copy it again.'
            ) from None


def read_tensors(path: str | Path) -> dict[str, Any]:
    """Read a torch file that holds a dict of tensors and plain values, and refuse any other."""
    if not Path(path).is_file():
        raise InputError(f'{path}: no such file. A finished run leaves {FINAL} in its work folder.')
    parts = load_tensors(Path(path), str(path))
    if not isinstance(parts, dict):
        raise InputError(f'{path} holds no dict of tensors. Choose another checkpoint.')
    return parts


def load_weights(model: nn.Module, state_dict: Mapping[str, Tensor], path: str | Path) -> None:
    """Load every tensor, or say which one does not fit."""
    ours, theirs = (
        {key: list(tensor.shape) for key, tensor in state.items()}
        for state in (model.state_dict(), state_dict)
    )
    for key, stored, wanted in differences(theirs, ours):
        raise InputError(
            f'{path} does not fit the network: {key} is {stored} there and {wanted} here. '
            'Use the config and the options that it was trained with.'
        )
    model.load_state_dict(state_dict)


def differences(first: Any, second: Any, name: str = '') -> Iterator[tuple[str, Any, Any]]:
    """Give the dotted name and both values, wherever two nested dicts differ.

    Example:
        >>> list(differences(dict(a=dict(b=1, c=2)), dict(a=dict(b=1, c=3), d=4)))
        [('a.c', 2, 3), ('d', None, 4)]
    """
    if isinstance(first, dict) and isinstance(second, dict):
        for key in {**first, **second}:
            yield from differences(first.get(key), second.get(key), f'{name}.{key}'.lstrip('.'))
    elif first != second:
        yield name, first, second
