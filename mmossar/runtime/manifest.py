"""A model's manifest: plain JSON, in the model file and in the graph's metadata."""

import json
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from mmossar.poses.clip import MAX_PEOPLE
from mmossar.runtime.privacy import anonymised
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

VERSION = 2
MAX_WINDOW = 100_000  # frames

Manifest = dict[str, Any]


class Unsupported(InputError):
    """A model is whole, but this release cannot predict with it."""


class _Report(msgspec.Struct):
    # Version 1 lists the clips' names, and version 2 counts them.
    left_out: dict[str, int | list[str]] = {}


class _Training(msgspec.Struct):
    held_out_scores: list[float] = []


class _Segmenter(msgspec.Struct):
    steps: Annotated[float, Meta(ge=8, le=256)]
    lag: Annotated[int, Meta(ge=0, le=256)]
    edge: Annotated[int, Meta(ge=0, le=8)]
    context: Annotated[int, Meta(ge=0, le=4096)]
    classes: Annotated[int, Meta(ge=1)]
    still: list[int]
    weight: Annotated[float, Meta(gt=0)]
    odds: float | None
    false_alarms: float | None
    minutes: float = 0
    alarms: list[float] = []


class _Schema(msgspec.Struct):
    labels: Annotated[list[str | bool | int | float], Meta(min_length=1)]
    layout: dict[str, Any] | str
    coords: Annotated[int, Meta(ge=2, le=3)]
    people: Annotated[int, Meta(ge=1, le=MAX_PEOPLE)]
    window: Annotated[int, Meta(ge=1, le=MAX_WINDOW)]
    threshold: float | None
    accept: float | None
    fps: Annotated[float, Meta(gt=0)] | None
    upright: list[float] | None
    centred: bool | None
    sided: list[Annotated[int, Meta(ge=0)]] | None
    segmenter: _Segmenter | None
    report: _Report | None
    training: _Training

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError('one of the labels repeats')


class _Versioned(msgspec.Struct):
    version: int


def checked(fields: Mapping[str, Any]) -> Manifest:
    """Return a manifest as it will read back from a file, with its format ``version``.

    It holds no path, clip name or group name: ``report['left_out']`` counts the clips by reason,
    and a path among the ``training`` settings is None.

    Args:
        fields: ``labels`` (the graph's class k is ``labels[k]``), ``layout`` (anything that
            :meth:`Layout.of` takes), ``coords``, ``people``, ``window`` (a typical clip's frames),
            and optionally ``threshold``, ``accept``, ``fps``, ``upright`` and ``centred`` (how the
            training clips stood), ``sided`` (the classes that a model with ``mirror`` does not
            mirror), ``segmenter``, ``report`` and ``training``.
    """
    return anonymised(validated(fields))


def validated(fields: Mapping[str, Any]) -> Manifest:
    """Validate the fields of any version, and fill in those that it lacks. Nothing is removed."""
    optional = dict.fromkeys(
        ['version', 'threshold', 'accept', 'fps', 'upright', 'centred', 'sided', 'report']
    )
    manifest = {**optional, 'segmenter': None, 'training': {}, **fields, 'version': VERSION}
    if 'layout' in fields:
        manifest['layout'] = Layout.of(fields['layout']).as_dict()
    manifest = json.loads(json.dumps(manifest, allow_nan=False, default=lambda x: x.tolist()))
    _check(manifest, _Schema)
    return manifest


def parse(text: str | bytes) -> Manifest:
    """Read a stored manifest of this version or an earlier one."""
    fields = json.loads(text)
    _check(fields, _Versioned)
    if not 1 <= fields['version'] <= VERSION:
        raise Unsupported(
            f'it is a model of version {reprlib.repr(fields["version"])}, and this release reads '
            f'versions 1 to {VERSION}. Upgrade mmossar.'
        )
    return validated(fields)


def _check(fields: Any, schema: type) -> None:
    try:
        msgspec.convert(fields, schema)
    except msgspec.ValidationError as error:
        raise ValueError(f'its manifest is invalid ({error})') from None
