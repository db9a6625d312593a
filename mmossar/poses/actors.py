"""The actors of a recording: their trusted joints, in slots, in the frames that were sampled."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from mmossar.poses.clip import check_size, zero_missing
from mmossar.poses.outliers import drop_outliers
from mmossar.poses.recording import Recording
from mmossar.poses.tracking import into_slots, track

MIN_CONFIDENCE = 0.05
FAR = 500  # a body's distance from the origin over its size; beyond it float32 blurs the joints


class Actors(NamedTuple):
    """Poses [M, T, V, C] with zero for a missing joint, and the numbers [T] of their frames."""

    poses: np.ndarray
    frames: np.ndarray
    dropped: int = 0


def trusted(
    keypoints: np.ndarray, confidences: np.ndarray | None, outliers: bool = True
) -> np.ndarray:
    """Zero the joints of [..., V, C] that are not finite, doubtful, or outliers.

    The result is float32, unless the poses are far from the origin.
    """
    poses = zero_missing(keypoints)
    if confidences is not None:
        doubtful = confidences < MIN_CONFIDENCE
        poses = np.where(doubtful[..., None], 0, poses)
    poses = drop_outliers(poses) if outliers else poses
    if keypoints.dtype != np.float32 and far_pose(poses) is not None:
        return np.where(poses.any(-1, keepdims=True), keypoints.astype(np.float64), 0)
    return poses


def far_pose(poses: np.ndarray) -> np.ndarray | None:
    """The seen joints [V', C] of the most complete pose, if that is ``FAR`` from the origin."""
    if not poses.size or max(poses.max(), -poses.min()) < FAR / 10:  # No body is that small.
        return None
    poses = poses.reshape(-1, *poses.shape[-2:])
    pose = poses[np.count_nonzero(poses.reshape(len(poses), -1), axis=1).argmax()]
    pose = pose[pose.any(-1)].astype(np.float64)
    return pose if 0 < FAR * np.ptp(pose, axis=0).max() < np.abs(pose).max() else None


def near_origin(poses: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Move poses so that their ``far_pose`` lies its own size from the origin. Zeros stay."""
    shift = far.min(0) - np.ptp(far, axis=0).max()
    return np.where(poses.any(-1, keepdims=True), poses - shift, 0)


def choose_actors(pieces: Iterable[Recording]) -> Actors:
    """Join a recording's pieces, track its people, drop the bystanders and fill the slots."""
    parts, listed = [], []
    numbers: dict[Hashable, int] = {}
    for piece in pieces:
        if piece.rule:
            poses = piece.rule(piece)
            return Actors(poses, np.arange(poses.shape[1]))
        poses = trusted(piece.keypoints, piece.confidences)
        listed.append(piece.frames)
        if piece.slotted:
            parts.append((poses,))
        else:
            columns, rows = np.nonzero(poses.any((2, 3)).T)
            own = [numbers.setdefault(each, len(numbers)) for each in piece.track_ids or ()]
            ids = np.array(own or [-1] * len(poses), int)[rows]
            parts.append((poses[rows, columns], piece.frames[columns], ids))  # type: ignore[arg-type]
        check_size(piece.name, 1, sum(map(len, listed)), *poses.shape[2:])
    if piece.slotted:
        poses = np.concatenate([part[0] for part in parts], 1) if parts[1:] else poses
        return Actors(poses, np.concatenate(listed))
    sampled = np.unique(np.concatenate(listed))
    parts = [part for part in parts if len(part[0])]
    if not parts:
        return Actors(np.zeros((0, len(sampled), *poses.shape[2:]), np.float32), sampled)
    poses, frames, ids = map(np.concatenate, zip(*parts))
    order = np.argsort(frames, kind='stable')
    poses, columns, ids = poses[order], np.searchsorted(sampled, frames[order]), ids[order]
    if np.diff(columns).all():  # Nobody shares a frame.
        slot = np.zeros((1, len(sampled), *poses.shape[1:]), poses.dtype)
        slot[0, columns] = poses
        return Actors(slot, sampled)
    if ids.min() < 0 or len(np.unique(columns * len(numbers) + ids)) < len(ids):
        ids = track(poses, frames[order] // sampling_step(sampled))
    slots, dropped = into_slots(piece.name, poses, columns, ids, len(sampled))
    return Actors(slots, sampled, dropped)


def at_times(poses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Interpolate poses [M, T, V, C] at fractional frames [...], into [M, ..., V, C].

    A time past either end is that end. A joint that is missing on either side is the nearer one's.
    """
    times = np.clip(times, 0, poses.shape[1] - 1)
    before = times.astype(int)
    fraction = (times - before).astype(poses.dtype)[..., None, None]
    first, second = poses[:, before], poses[:, np.ceil(times).astype(int)]
    between = first + fraction * (second - first)
    if first.all() and second.all():
        return between
    both = first.any(-1, keepdims=True) & second.any(-1, keepdims=True)
    return np.where(both, between, np.where(fraction < 0.5, first, second))


def sampling_step(frames: np.ndarray) -> int:
    """The usual step between rising frame numbers. It takes three frames to show one."""
    if len(frames) < 3 or frames[-1] - frames[0] < len(frames):
        return 1
    return int(np.sort(np.diff(frames))[(len(frames) - 2) // 2])


def interpolate(name: str, actors: Actors, step: int) -> Actors:
    """Fill in the frames between samples that are under two steps apart.

    A joint that is missing at either end is taken from the nearer one.

    Example:
        >>> sampled = Actors(np.array([1.0, 3.0, 9.0]).reshape(1, 3, 1, 1), np.array([0, 2, 8]))
        >>> filled = interpolate('a', sampled, step=2)
        >>> filled.poses.ravel().tolist(), filled.frames.tolist()
        ([1.0, 2.0, 3.0, 9.0], [0, 1, 2, 8])
    """
    poses, frames, dropped = actors
    if step == 1:
        return actors
    gaps = np.diff(frames, append=frames[-1] + 1)
    counts = np.where(gaps < 2 * step, gaps, 1)
    check_size(name, len(poses), counts.sum(), *poses.shape[2:])
    before = np.repeat(np.arange(len(frames)), counts)
    elapsed = np.arange(len(before)) - (np.cumsum(counts) - counts)[before]
    filled = at_times(poses, before + elapsed / gaps[before])
    return Actors(filled, frames[before] + elapsed, dropped)
