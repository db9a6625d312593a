"""Frame numbers from the names of images, and the takes that numbered files make."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mmossar.formats.motion import unrelated
from mmossar.formats.sources import File
from mmossar.poses.clip import MAX_FRAMES
from mmossar.utils.text import natural_order

MAX_GAP = 100  # mean step between numbers that still count frames
DIGITS, SUFFIX = re.compile(r'(\d+)'), re.compile(r'\.[A-Za-z]\w*$')
FRAME_NUMBER = re.compile(r'(?:frame[-_ ]?\d+|(?<!\d)\d{12})$', re.IGNORECASE)
CAMERA_NUMBER = re.compile(r'(?:cam|camera|view|_keypoints)[-_ ]?\d+$', re.IGNORECASE)
SAMPLE = 32  # files of a run whose poses tell frames from photos
PROBES = 4  # files of a run that show whether each is one frame


def number_frames(names: Sequence[Any]) -> list[int]:
    """Give images their frame numbers: the number that counts in the name, or else their rank.

    Example:
        >>> number_frames(['10_4k.jpg', '9_4k.jpg', '10_4k.jpg']), number_frames(['b.jpg', 'a.jpg'])
        ([10, 9, 10], [1, 0])
    """
    keys = list(map(frame_keys(names), names))
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return [key if isinstance(key, int) else ranks[key] for key in keys]


def frame_keys(sample: Iterable[Any]) -> Callable[[Any], Any]:
    """A function from names like those of ``sample`` to their frame numbers, or to sort keys."""
    names = {str(name): _fields(str(name)) for name in sample}
    fields = sorted(names.values(), key=lambda each: (each[0], *map(int, each[1::2])))
    alike = len({tuple(each[::2]) for each in fields}) == 1
    index = _counter(fields) if alike else -2
    numbers = [int(each[index]) for each in fields if each[1:]]
    if len(numbers) < len(names) or numbers != sorted(set(numbers)) or not counts_frames(numbers):
        return lambda name: natural_order(str(name))

    def number(name: Any) -> int:
        if len(own := names.get(name) or _fields(str(name))) <= max(index, 1):
            raise ValueError(f'{name} has no frame number, unlike the images before it')
        return int(own[index])

    return number


def counts_frames(numbers: Sequence[float]) -> bool:
    """Whether numbers are small and dense enough to be those of frames, and not a clock's."""
    limit = min(MAX_GAP * len(numbers), MAX_FRAMES)
    return all(0 <= number < limit and number % 1 == 0 for number in numbers)


def _fields(name: str) -> list[str]:
    """A name without its suffix, as text and numbers in turn."""
    return DIGITS.split(SUFFIX.sub('', name))


def _counter(fields: Sequence[list[str]]) -> int:
    """The field that counts the frames, in names that differ only in their numbers."""

    def fitness(index: int) -> tuple:
        end = ''.join(fields[0][index - 1 : index + 1])
        varies = any(each[index] != fields[0][index] for each in fields)
        return bool(FRAME_NUMBER.search(end)), not CAMERA_NUMBER.search(end), varies, index

    return max(range(1, len(fields[0]), 2), key=fitness, default=0)


def numbered_runs(files: Iterable[File]) -> Iterator[File]:
    """Join the files of a folder whose names differ only in a frame number, as ``parts``."""
    alike: dict[tuple, list[File]] = {}
    for file in sorted(files, key=lambda file: natural_order(file.name)):
        folder, suffix = str(file)[: -len(file.name)], file.name.rpartition('.')[2]
        alike.setdefault((folder, suffix, *_fields(file.name)[::2]), []).append(file)
    for (_, suffix, *_), named in alike.items():
        fields = [_fields(file.name) for file in named]
        index = _counter(fields)
        runs: dict[tuple[str, str], list[File]] = {}
        for file, own in zip(named, fields):
            around = (''.join(own[:index]), ''.join(own[index + 1 :])) if index else (own[0], '')
            runs.setdefault(around, []).append(file)
        for (before, after), parts in runs.items():
            name = before.rstrip('-_. ') or 'frames'
            after = re.sub(r'_keypoints_(?=\d+$)', '_camera', after).removesuffix('_keypoints')
            yield parts[0]._replace(name=f'{name}{after}.{suffix}', parts=tuple(parts))


def gather_takes(
    files: Iterable[File],
    pose_of: Callable[[File], np.ndarray | None],
    fewest: int = 2,
    for_images: bool = False,
) -> list[File]:
    """Join numbered files that each hold one frame. Photos in class folders stay apart.

    Args:
        pose_of: A file's first pose [V, C], which is empty for nobody, or None if the file holds
            more than a frame.
        fewest: How many files make a take.
        for_images: Whether a file of one frame is usually a photo's, in whatever folder.
    """
    runs = list(numbered_runs(files))
    classes = len({run.folders for run in runs if len(run.folders) == 2}) > 1
    gathered: list[File] = []
    for run in runs:
        probes = run.parts[:: len(run.parts) // PROBES + 1]
        joined = len(run.parts) >= fewest and all(pose_of(part) is not None for part in probes)
        if joined and (for_images or (classes and len(run.folders) == 2)):
            joined = not unrelated([pose_of(part) for part in run.parts[:SAMPLE]])
        gathered += [run] if joined else run.parts
    return gathered
