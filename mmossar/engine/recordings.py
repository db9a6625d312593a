"""Untrimmed recordings among the inputs of ``fit``: their intervals become clips."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mmossar.engine.training_data import as_label, as_list, flat_if_pixels
from mmossar.poses.clip import Clip
from mmossar.poses.clips import pieces_of, to_clips
from mmossar.poses.intervals import Interval, cut, in_frames, runs, track_key, without_unlabelled
from mmossar.poses.recording import Recording
from mmossar.runtime.inputs import Inputs, paired_with_rates
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

BACKGROUND = None, '', -1, 'background'  # as a frame's label, beside NaN


class Untrimmed(NamedTuple):
    """One track of a recording, or its main actors.

    Attributes:
        clip: Every frame that shows them, with the recording's group as ``subject``.
        spans: The start, the stop and the label of each action, in the frames of ``clip.poses``.
        names: Those of the clips that are cut from it.
    """

    clip: Clip
    spans: list[tuple[int, int, Any]]
    names: list[str]


class Arguments(NamedTuple):
    """The arguments of ``fit``, with a clip for each interval."""

    clips: list[Any]
    labels: Any
    groups: Any
    layout: Layout
    fps: Any
    untrimmed: list[Untrimmed]


def cut_recordings(given: Any, labels: Any, groups: Any, fps: Any, layout: Layout) -> Arguments:
    """Cut each input whose label is a list: of intervals, or of a label for each frame."""
    given, labels = as_list(given, 'clips'), as_list(labels, 'labels')
    if not any(map(is_timed, labels)):
        return Arguments(given, labels, groups, layout, fps, [])
    layout = flat_if_pixels(given, layout)
    labels, groups = _for_each(given, labels, 'label'), _for_each(given, groups, 'group')
    clips, names, untrimmed = [], [], list[Untrimmed]()
    rows = zip(paired_with_rates(given, fps, 'recording'), labels, groups)
    for index, ((source, rate), label, group) in enumerate(rows):
        source = Inputs(layout).whole(source, str(index))
        if group is not None:
            group = str(as_label(group, f'The group of {source.name}'))
        (whole,) = pieces_of(source)
        rate = whole.fps or rate
        whole = replace(whole, fps=rate, subject=whole.subject if group is None else group)
        if not is_timed(label):
            clips.append(to_clips(source, fps=rate)[0].named(None, group))
            names.append(label)
            continue
        intervals = as_intervals(label, whole)
        if any(at.label is None for at in intervals):
            whole = without_unlabelled(replace(whole, intervals=in_frames(whole, intervals)))
        intervals = [
            at._replace(group=at.group if group is None else group)
            for at in intervals
            if at.label is not None
        ]
        names += [at.label for at in intervals]
        clips += to_clips(whole, intervals=[at._replace(label=None) for at in intervals])
        untrimmed += _tracks(whole, intervals)
    for clip in clips:
        clip.subject = None if clip.subject is None else str(clip.subject)
    return Arguments(clips, names, None, layout, None, untrimmed)


def _for_each(recordings: Sequence[Any], values: Any, kind: str) -> list[Any]:
    values = [None] * len(recordings) if values is None else as_list(values, f'{kind}s')
    if len(values) != len(recordings):
        raise InputError(
            f'There are {len(recordings):,} recordings and {len(values):,} values of {kind}. '
            'Give one for each recording.'
        )
    return values


def is_timed(label: Any) -> bool:
    """Whether it is a recording's: intervals, or a label for each frame."""
    if hasattr(label, 'shape'):
        return tuple(label.shape) not in ((), (1,))
    return isinstance(label, Sequence) and not isinstance(label, str | bytes)


def as_intervals(label: Any, recording: Recording) -> list[Interval]:
    if isinstance(label, Interval):
        return [label]
    items = label.tolist() if hasattr(label, 'tolist') else list(label)
    if all(map(is_timed, items)):
        return [_interval(item, recording.name) for item in items]
    if len(items) != len(recording.frames) or any(map(is_timed, items)):
        raise InputError(
            f'The label of {recording.name} is {reprlib.repr(label)}. Give a string or a number, '
            f'a list of (start, stop, label), or a label for each of its '
            f'{len(recording.frames):,} frames.'
        )
    names = (None if _is_background(name) else name for name in items)
    return runs(names, np.append(recording.frames, recording.frames[-1] + 1).tolist())


def _is_background(name: Any) -> bool:
    return name != name or (name.casefold() if isinstance(name, str) else name) in BACKGROUND


def _interval(item: Any, name: str) -> Interval:
    at = item if isinstance(item, Interval) else Interval(*item) if len(item) == 3 else None
    bounds = at and (at.start, math.inf if at.stop is None else at.stop)
    if not (
        at and bounds and all(isinstance(x, Real) for x in bounds) and 0 <= at.start < bounds[1]
    ):
        raise InputError(
            f'{name} has the interval {reprlib.repr(item)}. Give (start, stop, label), in frames '
            'from 0, with the stop after the start.'
        )
    if at.label is None:
        return at
    return at._replace(label=as_label(at.label, f'The label of {name}{at}'))


def _tracks(recording: Recording, intervals: Sequence[Interval]) -> Iterator[Untrimmed]:
    """A track that no interval names may just lack labels, so it is no background."""
    tracks = {track_key(at.track): at.track for at in intervals} or {'': None}
    for key, track in tracks.items():
        own = [at for at in intervals if at.track is None or track_key(at.track) == key]
        (pieces,) = cut([recording], [Interval(track=track)])
        (clip,) = to_clips(pieces)
        clip.named(None, next((at.group for at in own if at.group is not None), None))
        before = np.append(0, clip.present.cumsum())
        frames = [(part.frames[0], part.frames[-1] + 1) for (part,) in cut([recording], own)]
        bounds = before.take(np.array(frames, int), mode='clip').tolist()
        spans = [(a, b, at.label) for (a, b), at in zip(bounds, own) if a < b]
        yield Untrimmed(clip, spans, [recording.name + str(at) for at in own])
