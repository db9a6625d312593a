"""Which labels of untrimmed recordings mean that nothing happens."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mmossar.formats.table import plain_values
from mmossar.poses.clip import Clip
from mmossar.poses.clips import to_recording
from mmossar.poses.recording import Recording
from mmossar.utils.text import folded, listed

NAMES = {
    *('background', 'bg', 'idle', 'sil', 'none', 'null', 'nothing', '-'),
    *('no action', 'no activity', 'no gesture', 'no event', 'no label'),
}
# These may as well be actions. They are background if they fill the time between the others.
FILLERS = {'0', '-1', 'rest', 'neutral'}
TAIL = 10  # times the longest gap between a recording's intervals
UNFINISHED = (
    'The intervals of {} end before its middle, and all the rest counts as background. If it is '
    'not annotated, cut it off, or give --trimmed.'
)


def without_background(
    recordings: list[Recording],
    clips: list[Clip],
    given: Sequence[Any] | None,
    is_class: Callable[[Any], bool] | None,
) -> tuple[list[Recording], list[Clip]]:
    """Drop the intervals of background, and make each clip of it a recording with no interval.

    The labels that are left get one spelling and one type.
    """
    idle = _idle_labels(recordings, [clip.label for clip in clips], given, is_class)
    quiet = (to_recording(clip) for clip in clips if clip.label in idle and not clip.skip)
    recordings = [*recordings, *(replace(each, label=None) for each in quiet)]
    clips = [clip for clip in clips if clip.label not in idle]
    kept = [[at for at in each.intervals or () if at.label not in idle] for each in recordings]
    labels = [each.label for each in itertools.chain(clips, *kept) if each.label is not None]
    spelled = plain_values(map(str, labels))
    plain = {label: spelled[str(label)] for label in labels}
    note = 'What lies between the intervals is background'
    note += f', and so is {listed(sorted(idle, key=str))} (see --background)' * bool(idle)
    for recording, own in zip(recordings, kept):
        recording.warnings += (UNFINISHED.format(recording.name),) * _is_unfinished(recording)
        recording.intervals = [at._replace(label=plain.get(at.label)) for at in own]
        recording.notes += (f'{note}. If actions there are unlabelled, give --trimmed.',)
    return recordings, [clip.named(plain.get(clip.label), None) for clip in clips]


def _idle_labels(
    recordings: Sequence[Recording],
    others: Sequence[Any],
    given: Sequence[Any] | None,
    is_class: Callable[[Any], bool] | None,
) -> set[Any]:
    counts = Counter(at.label for each in recordings for at in each.intervals or ())
    labels = {*counts, *others} - {None}
    if given is not None:
        return {label for label in labels if folded(label) in map(folded, given)}
    labels = {label for label in labels if not (is_class and is_class(label))}
    named = {label for label in labels if folded(label) in NAMES}
    gaps = sum(gap > 1 for each in recordings for gap in _gaps(each))
    if named or 4 * gaps > counts.total():
        return named
    most = max(counts.values(), default=0)
    return {label for label in labels if folded(label) in FILLERS and counts[label] == most}


def _is_unfinished(recording: Recording) -> bool:
    """Whether the annotation seems to stop well before the recording does."""
    intervals, gaps = recording.intervals or (), _gaps(recording)
    if len(intervals) < 3:
        return False
    end = max(at.stop or 0 for at in intervals)
    return bool(recording.frames[-1] - end > max(end, TAIL * max(gaps)))


def _gaps(recording: Recording) -> list[float]:
    """The frames from the end of the intervals so far to the start of each later one."""
    gaps, end = list[float](), None
    for at in sorted(recording.intervals or (), key=lambda at: at.start):
        gaps += [] if end is None else [at.start - end]
        end = max(end or 0, at.stop or 0)
    return gaps
