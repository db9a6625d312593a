"""The one way from recordings to clips: it alone chooses people, drops frames and converts."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmossar.poses.actors import (
    Actors,
    choose_actors,
    far_pose,
    interpolate,
    near_origin,
    sampling_step,
)
from mmossar.poses.clip import NO_FRAMES, Clip, check_layout, check_size
from mmossar.poses.fractions import Pixels
from mmossar.poses.intervals import Interval, cut
from mmossar.poses.people import main_first
from mmossar.poses.recording import Recording
from mmossar.poses.tracking import keep_slots
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.skeleton.names import plain_name
from mmossar.utils.errors import InputError

FACTS = ('label', 'subject', 'view', 'subsets', 'skip', 'layout', 'fps', 'image_size')
MAX_ROUNDING = 0.01  # of a body's size
TOO_FAR = (
    'its coordinates are so far from the origin that float32 has blurred them; subtract an '
    'offset first, or give float64'
)

Source = Clip | Recording | Iterable[Recording]


def to_clips(
    source: Source,
    layout: Layout | None = None,
    *,
    stated: Layout | None = None,
    intervals: Sequence[Interval] | None = None,
    people: int | None = None,
    fps: float | None = None,
) -> list[Clip]:
    """Make one clip of a recording, or one of each of its intervals.

    Args:
        source: A recording, or its pieces. A ``Clip`` has had its people chosen already.
        layout: What to convert to. By default the source's layout is kept.
        stated: The layout of a source that does not name its own, if it is not ``layout``.
        people: Put the main actor first, and keep this many.
        fps: The frame rate of a source that does not state its own.
    """
    if isinstance(source, Clip) and intervals is None:
        clips = [copy.copy(source)]
        clips[0].fps = source.fps or fps
    else:
        pieces = (replace(p, fps=fps) if fps and not p.fps else p for p in pieces_of(source))
        if intervals is None:
            clips = [_clip(pieces, whole=True)]
        else:
            parts = zip(cut(pieces, intervals), intervals)
            clips = [_clip(own, whole=False).named(at.label, at.group) for own, at in parts]
    if layout:
        clips = [_converted_clip(clip, stated, layout) for clip in clips]
    if people:
        clips = [main_first(clip) for clip in clips]
        clips = [clip.keep(people) if len(clip.poses) > people else clip for clip in clips]
    return clips


def to_recording(source: Source, fps: float | None = None) -> Recording:
    """A recording in one piece. ``fps`` is the frame rate of one that does not state its own."""
    first, *rest = pieces = list(pieces_of(source))
    if not rest:
        return replace(first, fps=first.fps or fps)
    tracked = all(piece.track_ids or not len(piece.keypoints) for piece in pieces)
    ids = [piece.track_ids or () if tracked else range(len(piece.keypoints)) for piece in pieces]
    rows = {track: row for row, track in enumerate(dict.fromkeys(itertools.chain(*ids)))}
    frames = np.concatenate([piece.frames for piece in pieces])
    fullest = max(pieces, key=lambda piece: len(piece.keypoints))
    shape = len(rows), len(frames), *fullest.keypoints.shape[2:]
    check_size(first.name, 1, len(frames), shape[2], len(rows) * shape[3])
    keypoints = np.full(shape, np.nan, np.result_type(fullest.keypoints, np.float32))
    confidences, start = np.full(shape[:3], np.nan, np.float32), 0
    for piece, own in zip(pieces, ids):
        where = [rows[track] for track in own], slice(start, start := start + len(piece.frames))
        if own:
            keypoints[where] = piece.keypoints
            confidences[where] = np.nan if piece.confidences is None else piece.confidences
    times = [piece.times for piece in pieces if piece.times is not None]
    return replace(
        first,
        keypoints=keypoints,
        confidences=None if np.isnan(confidences).all() else confidences,
        track_ids=list(rows) if tracked and rows else None,
        frames=frames,
        times=np.concatenate(times) if len(times) == len(pieces) else None,
        fps=first.fps or fullest.fps or fps,
        layout=first.layout or fullest.layout,
    )


def to_frames(source: Source, layout: Layout, stated: Layout | None = None) -> Iterator[np.ndarray]:
    """Yield every frame [M, V, C] of a recording, holding one piece at a time.

    People are chosen as for a clip, within each piece. A frame of nobody is all zero.
    """
    last, done, pixels = None, 0, Pixels(layout)
    for piece in pieces_of(source):
        actors = choose_actors([piece])
        if not len(actors.frames):
            continue
        check_order(piece.name, actors.frames[0], done)
        poses = pixels(actors.poses, piece.image_size)
        poses = in_layout(poses, piece.layout, stated, layout, f'Clip {piece.name}')
        frames = actors.frames
        if last is not None:
            poses = poses if piece.slotted else keep_slots(last, poses)
            poses, frames = _after(last, poses), np.append(done - 1, frames)
        poses, frames, _ = interpolate(piece.name, Actors(poses, frames), sampling_step(frames))
        nobody = np.zeros((max(len(poses), 1), *poses.shape[2:]), np.float32)
        for number, frame in zip(frames.tolist(), poses.swapaxes(0, 1)):
            if number >= done:
                yield from itertools.repeat(nobody, number - done)
                yield frame if len(frame) else nobody
                done = number + 1
        last = poses[:, -1]
    if not done:
        raise InputError(f'{piece.name} has no frames. Record it again, or leave it out.')


def check_order(name: str, frame: int, done: int) -> None:
    """Refuse a piece that starts at ``frame``, after others that held ``done`` frames."""
    if frame < done:
        raise InputError(
            f'{name} has frame {frame:,} after frame {done - 1:,}, and is '
            'too long to be sorted as it is read. Sort it by frame.'
        )


def _after(last: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Put the frame [M', V, C] before the poses [M, T, V, C]."""
    shape = max(len(last), len(poses)), 1 + poses.shape[1], *poses.shape[2:]
    joined = np.zeros(shape, np.result_type(last, poses))
    joined[: len(last), 0], joined[: len(poses), 1:] = last, poses
    return joined


def pieces_of(source: Source) -> Iterable[Recording]:
    """A source's pieces. A clip becomes a recording again, with its empty frames."""
    if isinstance(source, Clip):
        people, _, *pose = source.poses.shape
        keypoints = np.zeros((people, len(source.present), *pose), np.float32)
        keypoints[:, source.present] = source.poses
        facts = {key: getattr(source, key) for key in (*FACTS, 'notes', 'warnings')}
        return [Recording(source.name, keypoints, slotted=True, **facts)]
    return [source] if isinstance(source, Recording) else source


def _clip(pieces: Iterable[Recording], whole: bool) -> Clip:
    facts: dict = dict.fromkeys(FACTS) | dict(subsets=(), notes=(), warnings=())

    def noted(piece: Recording) -> Recording:
        facts.update((k, getattr(piece, k)) for k in FACTS if facts[k] in (None, ()))
        for key in ('notes', 'warnings'):
            facts[key] = tuple(dict.fromkeys((*facts[key], *getattr(piece, key))))
        facts['name'] = piece.name
        return piece

    actors = choose_actors(map(noted, pieces))
    poses, frames, dropped = interpolate(facts['name'], actors, sampling_step(actors.frames))
    if not len(frames):
        facts['skip'] = facts['skip'] or NO_FRAMES
        return Clip(poses=poses, **facts)
    if (pose := far_pose(poses)) is not None:
        size, rounded = np.ptp(pose, axis=0).max(), pose.astype(np.float32)
        if (rounded == pose).all() and np.spacing(np.abs(rounded).max()) > MAX_ROUNDING * size:
            facts['skip'] = facts['skip'] or TOO_FAR
        poses = near_origin(poses, pose)
    clip = Clip(poses=poses, dropped=dropped, **facts)
    frames = frames if whole else frames - frames[0]
    if frames[-1] >= len(frames):
        check_size(clip.name, 0, frames[-1] + 1, 0, 0)
        shown, clip.present = frames[clip.present], np.zeros(frames[-1] + 1, bool)
        clip.present[shown] = True
    return clip


def _converted_clip(clip: Clip, stated: Layout | None, layout: Layout) -> Clip:
    poses = Pixels(layout)(clip.poses, clip.image_size)
    poses = in_layout(poses, clip.layout, stated, layout, f'Clip {clip.name}')
    if poses.size and clip.layout and _by_order(own := Layout.of(clip.layout), layout):
        clip.warnings += (
            f'The joints {own.joints[0]}, ... have none of the names of {layout.name}, so they '
            'are taken in their order.',
        )
    if poses is not clip.poses:
        clip = clip.with_poses(poses)
    clip.layout = layout
    return clip


def in_layout(
    poses: np.ndarray, own: Layout | str | None, stated: Layout | None, layout: Layout, what: str
) -> np.ndarray:
    """Convert poses by the names of their joints or, if they have none, check that they fit."""
    if not len(poses):  # Nobody fits every layout.
        shape = *poses.shape[:-2], len(layout.joints), layout.dims or poses.shape[-1]
        return np.zeros(shape, np.float32)
    given, source = stated or layout, Layout.of(own) if own else None
    if source is None or _by_order(source, given):
        check_layout(what, poses.shape, None, given)
        source = given
    elif source.axes != given.axes and {*source.joints} == {*given.joints}:
        # Names alone say nothing of the axes.
        source = replace(source, axes=given.axes) if given.dims in (None, source.dims) else source
    if source.joints == layout.joints and layout.dims in (None, poses.shape[-1]):
        if source.axes != layout.axes and source.has_own_axes:
            return convert(poses, source, layout, what)
        return poses
    return convert(poses, source, layout, what)


def _by_order(source: Layout, layout: Layout) -> bool:
    """Whether a file's own names for joints are all unknown, so that only their order is left."""
    if source.axes or source.joints == layout.joints:
        return False
    return not {*source.joints} & {*layout.joints, *map(plain_name, layout.joints)}
