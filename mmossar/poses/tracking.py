"""From a pose tool's detections, in any order, to people who keep their slots."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmossar.poses.arrays import confident
from mmossar.poses.clip import MAX_FRAMES, MAX_PEOPLE, NO_FRAMES, Clip, check_size
from mmossar.poses.people import offsets, prominence
from mmossar.skeleton import Layout
from mmossar.utils.text import natural_order

MEMORY = 30  # frames for which a person who is not seen is still expected
BYSTANDER = 0.4  # a person's size over that of the largest in view
MAX_GAP = 100  # mean step between numbers that still count frames


class Detection(NamedTuple):
    """One person in one frame: keypoints [V, C or C + 1], and the tool's id for that person."""

    frame: int
    keypoints: Any
    person: Hashable = None


def number_frames(names: Sequence[Any]) -> list[int]:
    """Give images their frame numbers: the last number in the name, or else the place by name.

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


def from_detections(
    name: str, detections: Sequence[Detection], frames: int, dims: int, layout: Layout | str | None
) -> Clip:
    """Follow people through ``frames`` frames, drop bystanders, and put the main actor first."""
    check_size(name, 0, frames, 0, dims)
    if not detections:
        joints = len(Layout.of(layout).joints) if layout else 1
        nobody = np.zeros((0, frames, joints, dims))
        return Clip(name, nobody, layout=layout, skip=None if frames else NO_FRAMES)
    detections = sorted(detections, key=lambda detection: detection.frame)
    if len(counts := {len(detection.keypoints) for detection in detections}) > 1:
        raise ValueError(f'one pose has {min(counts)} joints and another {max(counts)}')
    poses = confident(np.array([found.keypoints for found in detections], np.float64), dims)
    seen = np.flatnonzero(poses.any((1, 2)))
    poses, times = poses[seen], np.array([detections[row].frame for row in seen], int)
    crowd = np.bincount(times, minlength=1).max()
    check_size(name, crowd, 1, *poses.shape[1:])
    people = [detections[row].person for row in seen]
    if crowd < 2:
        tracks = [np.arange(len(poses))]
    elif None in people or len({*zip(times, people)}) < len(people):
        tracks = _group(_follow(poses.astype(np.float64), times))
    else:
        tracks = _group(people)
    actors, dropped = _actors(tracks, poses, times)
    # Only frames with somebody in them take memory, however far apart their numbers are.
    used, places = np.unique(times, return_inverse=True)
    clip = Clip(
        name, _slots(name, actors, poses, places, len(used)), layout=layout, dropped=dropped
    )
    clip.present = np.isin(np.arange(frames), used[clip.present])
    return clip


def _group(people: Sequence[Hashable]) -> list[np.ndarray]:
    rows: dict[Hashable, list[int]] = {}
    for row, person in enumerate(people):
        rows.setdefault(person, []).append(row)
    return [np.array(track) for track in rows.values()]


def _follow(poses: np.ndarray, times: np.ndarray) -> list[int]:
    """Give each pose [N, V, C] the id of the nearest recent person, closest pairs first."""
    body, seen = offsets(poses)
    centres = poses.sum(1) / seen.sum(1)
    reach = np.linalg.norm(np.ptp(body, axis=1), axis=-1)
    people = list(range(len(poses)))
    latest: dict[int, int] = {}
    for rows in np.split(np.arange(len(poses)), np.flatnonzero(np.diff(times)) + 1):
        now = times[rows[0]]
        recent = sorted(latest.values())[-MAX_PEOPLE:]
        latest = {people[row]: row for row in recent if now - times[row] <= MEMORY}
        old = np.array(list(latest.values()), int)
        both = (seen[rows, None] & seen[old])[..., 0]
        apart = (np.linalg.norm(poses[rows, None] - poses[old], axis=-1) * both).sum(-1)
        between = np.linalg.norm(centres[rows, None] - centres[old], axis=-1)
        gaps = np.where(both.any(-1), apart / np.maximum(both.sum(-1), 1), between)
        gaps[gaps > np.maximum(reach[rows, None], reach[old])] = np.inf
        while np.isfinite(gaps).any():
            new, known = np.unravel_index(gaps.argmin(), gaps.shape)
            people[rows[new]] = people[old[known]]
            gaps[new], gaps[:, known] = np.inf, np.inf
        latest.update((people[row], row) for row in rows)
    return people


def _actors(
    tracks: list[np.ndarray], poses: np.ndarray, times: np.ndarray
) -> tuple[list[np.ndarray], int]:
    """The tracks that are no bystanders, by falling prominence, and the number of the others."""
    sizes = np.abs(offsets(poses)[0]).sum((1, 2))
    largest = np.zeros(times.max(initial=0) + 1)
    np.maximum.at(largest, times, sizes)
    kept = [rows for rows in tracks if sizes[rows].sum() >= BYSTANDER * largest[times[rows]].sum()]
    return sorted(kept, key=lambda rows: -prominence(poses[None, rows])[0]), len(tracks) - len(kept)


def _slots(
    name: str, tracks: list[np.ndarray], poses: np.ndarray, times: np.ndarray, frames: int
) -> np.ndarray:
    """Lay each track into the first slot that is free in all of its frames, [M, T, V, C]."""
    slots: list[np.ndarray] = []
    for rows in tracks:
        slot = next((slot for slot in slots if not slot[times[rows]].any()), None)
        if slot is None:
            check_size(name, len(slots) + 1, frames, *poses.shape[1:])
            slots.append(slot := np.zeros((frames, *poses.shape[1:]), np.float32))
        slot[times[rows]] = poses[rows]
    return np.array(slots, np.float32).reshape(len(slots), frames, *poses.shape[1:])
