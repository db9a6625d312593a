"""Frame numbers from the names of images."""

import re
from collections.abc import Sequence
from typing import Any

from mmossar.poses.clip import MAX_FRAMES
from mmossar.utils.text import natural_order

MAX_GAP = 100  # mean step between numbers that still count frames


def number_frames(names: Sequence[Any]) -> list[int]:
    """Give images their frame numbers: the last number in the name, or else the rank by name.

    Example:
        >>> number_frames(['10.jpg', '9.jpg', '10.jpg']), number_frames(['b.jpg', 'a.jpg'])
        ([10, 9, 10], [1, 0])
    """
    ordered = sorted({str(name) for name in names}, key=natural_order)
    digits = [re.findall(r'\d+', re.sub(r'\.[A-Za-z]\w*$', '', name)) for name in ordered]
    numbers = [int(found[-1]) for found in digits if found]
    rising = len(numbers) == len(ordered) and numbers == sorted(set(numbers))
    counted = rising and max(numbers, default=0) < min(MAX_GAP * len(numbers), MAX_FRAMES)
    frames = dict(zip(ordered, numbers if counted else range(len(ordered))))
    return [frames[str(name)] for name in names]
