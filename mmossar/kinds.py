"""The three kinds of input, and which of them a backbone or a transform takes.

A part says so in its attribute ``takes``. One that says nothing takes skeletons.
"""

from collections.abc import Mapping
from typing import Any

from mmossar.registry import BACKBONES, TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

SKELETONS, VIDEO, FEATURES = 'skeletons', 'video', 'features'
REMEDIES = {
    SKELETONS: 'Choose a skeleton backbone, such as ctrgcn.',
    VIDEO: 'Choose the backbone i3d or resnet18, or run `mmossar extract` first.',
    FEATURES: 'Choose the backbone stored.',
}


def takes(part: Any) -> str:
    return getattr(part, 'takes', SKELETONS)


def kind_of(layout: Layout, channels: int) -> str:
    """Data in the layout ``frame`` is video if it has three channels, and else features."""
    if layout != Layout.of('frame'):
        return SKELETONS
    return VIDEO if channels == 3 else FEATURES


def check_takes(part: Any, layout: Layout, channels: int) -> None:
    """Refuse the class of a backbone or a transform that is made for another kind of input."""
    if takes(part) != (kind := kind_of(layout, channels)):
        raise InputError(
            f'{part.__name__} takes {takes(part)}, but the data holds {kind}. {REMEDIES[kind]}'
        )


def check_network_takes(
    backbone: Mapping[str, Any], transforms: Mapping[str, Any], layout: Layout, channels: int
) -> None:
    """The same for the settings of a backbone and of its transforms."""
    check_takes(BACKBONES.part_of(backbone), layout, channels)
    for transform in filter(None, transforms.values()):
        check_takes(TRANSFORMS.part_of(transform), layout, channels)
