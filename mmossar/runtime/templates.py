"""The model file's templates: each class's mean motion and spread, as bytes.

They are little-endian float32 [K, S, M, V, C + 2]: a bone's mean, its spread and how often it is
seen. The manifest gives the shape.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmossar.runtime.motions import STEPS, Body, Template
from mmossar.skeleton import Layout

MAX_RADII = 1e6  # Past it a value is damage, and its square might not be finite.


def body_of(layout: Layout, people: int, manifest: Mapping[str, Any], index: int) -> Body:
    """The body that overlooks what the model does in a class: its side, an image's proportions."""
    mirror = manifest.get('sided') is not None and index not in manifest['sided']
    match manifest:
        case {'training': {'model': {'transforms': {'proportions': {'always': always}}}}}:
            return Body(layout, people, mirror, 'all' if always else 'fractions')
    return Body(layout, people, mirror)


def make_templates(
    layout: Layout,
    people: int,
    clips: Sequence[np.ndarray],
    classes: Sequence[int] | np.ndarray,
    manifest: Mapping[str, Any] | None = None,
) -> bytes:
    """Average poses [M, T, V, C] by their classes, in rising order. The results may be joined."""
    rows = []
    for index in np.unique(classes):
        own = [poses for poses, each in zip(clips, classes) if each == index]
        mean, spread, seen = body_of(layout, people, manifest or {}, index).template(own)
        rows.append(np.concatenate([mean, spread[..., None], seen[..., None]], -1))
    return np.clip(rows, -MAX_RADII, MAX_RADII).astype('<f4').tobytes()


def read_templates(stored: bytes, layout: Layout, people: int, classes: int) -> list[Template]:
    shape = classes, STEPS, people, len(layout.joints), (layout.dims or 0) + 2
    if len(stored) != 4 * np.prod(shape):
        raise ValueError('its templates do not fit its labels and layout')
    rows = np.frombuffer(stored, '<f4').reshape(shape)
    if (np.abs(rows) > MAX_RADII).any():
        raise ValueError('its templates are damaged')
    return [Template(row[..., :-2], row[..., -2], row[..., -1]) for row in rows]
