"""From detections to people who keep their slots."""

from collections.abc import Iterator

import numpy as np

from mmossar.poses.clip import MAX_PEOPLE, check_size
from mmossar.poses.people import offsets, prominence

MEMORY = 30  # frames for which a person who is not seen is still expected
BYSTANDER = 0.4  # a person's size over that of the largest in view


def track(poses: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Give each pose [N, V, C] the id of the nearest recent person, closest pairs first, [N].

    ``frames`` has the poses' frame numbers, which never fall.
    """
    poses = poses.astype(np.float64)
    body, seen = offsets(poses)
    centres = poses.sum(1) / seen.sum(1)
    reach = np.linalg.norm(np.ptp(body, axis=1), axis=-1)
    ids = np.arange(len(poses))
    latest: dict[int, int] = {}
    for rows in np.split(np.arange(len(poses)), np.flatnonzero(np.diff(frames)) + 1):
        now = frames[rows[0]]
        recent = sorted(latest.values())[-MAX_PEOPLE:]
        latest = {ids[row]: row for row in recent if now - frames[row] <= MEMORY}
        old = np.array(list(latest.values()), int)
        both = (seen[rows, None] & seen[old])[..., 0]
        apart = (np.linalg.norm(poses[rows, None] - poses[old], axis=-1) * both).sum(-1)
        between = np.linalg.norm(centres[rows, None] - centres[old], axis=-1)
        gaps = np.where(both.any(-1), apart / np.maximum(both.sum(-1), 1), between)
        gaps[gaps > np.maximum(reach[rows, None], reach[old])] = np.inf
        for new, known in closest_pairs(gaps):
            ids[rows[new]] = ids[old[known]]
        latest.update((ids[row], row) for row in rows)
    return ids


def closest_pairs(gaps: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pair rows and columns by their finite distances, the closest first. It uses ``gaps`` up."""
    while np.isfinite(gaps).any():
        row, column = divmod(int(gaps.argmin()), gaps.shape[1])
        yield row, column
        gaps[row], gaps[:, column] = np.inf, np.inf


def into_slots(
    name: str, poses: np.ndarray, columns: np.ndarray, ids: np.ndarray, frames: int
) -> tuple[np.ndarray, int]:
    """Drop the bystanders, and lay each other track into the first slot that is free for it.

    Args:
        poses, columns, ids: Each detection [N, V, C], its index in time and its track.

    Returns:
        The poses [M, frames, V, C], by falling prominence, and the number of bystanders.
    """
    order = np.argsort(ids, kind='stable')
    tracks = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)
    tracks.sort(key=lambda rows: rows[0])
    sizes = np.abs(offsets(poses)[0]).sum((1, 2))
    largest = np.zeros(frames)
    np.maximum.at(largest, columns, sizes)
    actors = [t for t in tracks if sizes[t].sum() >= BYSTANDER * largest[columns[t]].sum()]
    slots: list[np.ndarray] = []
    for rows in sorted(actors, key=lambda rows: -prominence(poses[None, rows])[0]):
        slot = next((slot for slot in slots if not slot[columns[rows]].any()), None)
        if slot is None:
            check_size(name, len(slots) + 1, frames, *poses.shape[1:])
            slots.append(slot := np.zeros((frames, *poses.shape[1:]), poses.dtype))
        slot[columns[rows]] = poses[rows]
    return np.array(slots), len(tracks) - len(actors)


def keep_slots(last: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Reorder poses [M, T, V, C] so that the people of the frame before, [M', V, C], stay put."""
    if max(len(last), len(poses)) < 2:
        return poses
    before, after = (np.flatnonzero(frame.any((1, 2))) for frame in (last, poses[:, 0]))
    if not (len(before) and len(after)):
        return poses
    frames = np.repeat([0, 1], [len(before), len(after)])
    ids = track(np.concatenate([last[before], poses[after, 0]]), frames)[len(before) :]
    taken = {int(slot): before[known] for slot, known in zip(after, ids) if known < len(before)}
    laid = np.zeros((max(len(last), len(poses)), *poses.shape[1:]), poses.dtype)
    free = (slot for slot in range(len(laid)) if slot not in taken.values())
    laid[[taken[slot] if slot in taken else next(free) for slot in range(len(poses))]] = poses
    return laid
