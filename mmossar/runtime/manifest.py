"""What a model says about itself: plain JSON, in the model file and in the graph's metadata."""

import json
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

from mmossar.poses.clip import MAX_PEOPLE
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

VERSION = 1
MAX_WINDOW = 100_000  # frames

Manifest = dict[str, Any]


class Unsupported(InputError):
    """A model is whole, but this release cannot predict with it."""


def _whole(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _number_or_none(value: Any) -> bool:
    return isinstance(value, int | float | None)


def _labels(value: Any) -> bool:
    plain = isinstance(value, list) and all(isinstance(each, str | int | float) for each in value)
    return plain and 0 < len(value) == len(set(value))


FIELDS = dict(
    labels=_labels,
    coords=_whole(2, 3),
    people=_whole(1, MAX_PEOPLE),
    window=_whole(1, MAX_WINDOW),
    threshold=_number_or_none,
    accept=_number_or_none,
)


def checked(fields: Mapping[str, Any]) -> Manifest:
    """Return a manifest as it will read back from a file, with its format ``version``.

    Args:
        fields: ``labels`` (the graph's class k is ``labels[k]``), ``layout`` (anything that
            :meth:`Layout.of` takes), ``coords``, ``people``, ``window`` (a typical clip's frames),
            and optionally ``threshold``, ``accept``, ``report`` and ``training``.
    """
    defaults: Manifest = dict(
        version=VERSION, threshold=None, accept=None, report=None, training={}
    )
    manifest = {**defaults, **fields, 'layout': Layout.of(fields['layout']).as_dict()}
    manifest = json.loads(json.dumps(manifest, allow_nan=False, default=lambda x: x.tolist()))
    for key, fits in FIELDS.items():
        if not fits(manifest[key]):
            raise ValueError(f'its manifest has {key} = {reprlib.repr(manifest[key])}')
    return manifest


def parse(text: str | bytes) -> Manifest:
    """Read a stored manifest, which must be of this release's version."""
    fields = json.loads(text)
    if fields['version'] != VERSION:
        raise Unsupported(
            f'it is a model of version {reprlib.repr(fields["version"])}, and this release reads '
            f'version {VERSION}. Upgrade mmossar.'
        )
    return fields
