"""Validate, deduplicate and label-encode the inputs of ``fit``."""

import hashlib
import math
import reprlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmossar.datasets.store import describe_skipped
from mmossar.poses.actors import MIN_CONFIDENCE
from mmossar.poses.clip import MAX_PEOPLE, Clip, check_layout
from mmossar.poses.clips import to_clips
from mmossar.poses.origin import all_centred
from mmossar.poses.people import require_body
from mmossar.poses.summary import describe_poses, summary_text
from mmossar.poses.vertical import uprightness, with_vertical
from mmossar.runtime.inputs import Inputs, with_rates
from mmossar.runtime.predictions import Label
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

MOST_PEOPLE = 2
FEW_SHOTS = 7  # clips of a typical class, at most
MAX_CONFIDENCE = 1.5  # Some pose tools pass 1.
MIN_PIXELS = 10  # across a clip


@dataclass(frozen=True)
class TrainingData:
    """The clips that can be learned from.

    Attributes:
        clips: Cut to ``people`` people, with their group as ``subject``.
        classes: Each clip's index in ``labels``, [N].
        labels: The user's own, sorted.
        layout: With its ``dims`` and ``axes`` set.
        left_out: The names of the other clips, by reason.
        negatives: Clips of what is none of the classes.
    """

    clips: list[Clip]
    classes: np.ndarray
    labels: list[Label]
    layout: Layout
    people: int
    left_out: dict[str, list[str]]
    negatives: Sequence[Clip] = ()

    @property
    def window(self) -> int:
        """A typical clip's frames."""
        return int(np.median([clip.poses.shape[1] for clip in self.clips]))

    @property
    def is_few_shot(self) -> bool:
        return bool(np.median(np.bincount(self.classes)) <= FEW_SHOTS)

    @property
    def facts(self) -> dict[str, Any]:
        """What a model's manifest records of its clips."""
        rates = [clip.fps for clip in self.clips if clip.fps]
        return dict(
            fps=float(np.median(rates)) if len(rates) == len(self.clips) else None,
            centred=all_centred([clip.poses for clip in self.clips], self.layout),
            upright=uprightness([clip.poses for clip in self.clips], self.layout),
        )

    def __str__(self) -> str:
        clips = self.clips
        groups = Counter(clip.subject for clip in clips if clip.subject is not None)
        people, lengths = zip(*(clip.poses.shape[:2] for clip in clips))
        facts = describe_poses(self.layout, lengths, people, [clip.fps for clip in clips])
        facts['people'] += f'; the model watches {self.people}'
        notes = (note for clip in clips for note in (*clip.warnings, *clip.notes))
        crowded = [clip.name for clip in clips if clip.dropped]
        lines = [
            summary_text(f'{len(clips):,} clips', facts, notes),
            _counted('classes', dict(zip(self.labels, np.bincount(self.classes)))),
            groups and _counted('groups', groups),
            f'{len(self.negatives):,} negatives' * bool(self.negatives),
            crowded and f'Other people than the main actors are ignored in: {listed(crowded, 5)}',
            describe_skipped(self.left_out),
        ]
        return '\n'.join(line for line in lines if line)


def _counted(kind: str, counts: Mapping[Any, int]) -> str:
    return f'{len(counts):,} {kind}: ' + listed(f'{name} ({n:,})' for name, n in counts.items())


def as_label(value: Any, what: str) -> Label:
    """A string or a number, as plain Python."""
    if getattr(value, 'shape', None) in ((), (1,)):
        value = value.item()
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(f'{what} is {reprlib.repr(value)}. Give a string or a number.')


def as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | dict | set) or not isinstance(values, Iterable):
        raise InputError(f'{what} is {reprlib.repr(values)}. Give a list, with one for each clip.')
    return list(values)


def validate_training_data(
    arrays: Any, labels: Any, groups: Any, layout: Layout, people: int | None, fps: Any = None
) -> TrainingData:
    """Leave out the clips with no pose and the copies. Refuse what no model can be made from."""
    arrays = as_list(arrays, 'clips')
    layout = flat_if_pixels(arrays, layout)
    clips = _clips(arrays, layout)
    labels = one_each(labels, 'label', clips)
    clips = list(with_rates(clips, fps))
    if groups is not None:
        subjects = one_each(groups, 'group', clips)
        clips = [replace(clip, subject=str(group)) for clip, group in zip(clips, subjects)]
    rows, left_out = deduplicate(clips)
    kept = [labels[row] for row in rows]
    if lost := sorted(set(labels) - {None, *kept}, key=str):
        raise InputError(
            f'No usable clip is left of: {listed(lost)}. Mend their clips, or leave these classes '
            f'out.\n{describe_skipped(left_out)}'
        )
    names = sorted(set(kept), key=lambda label: (isinstance(label, str), label))
    if not names:
        raise InputError(f'There is no usable clip.\n{describe_skipped(left_out)}'.strip())
    clips = [clips[row] for row in rows]
    layout = replace(layout, dims=layout.dims or clips[0].poses.shape[-1])
    for clip in clips:
        check_layout(f'Clip {clip.name}', clip.poses.shape, None, layout)
    layout = with_vertical(layout, [clip.poses for clip in clips])
    classes = np.array([names.index(label) for label in kept])
    people = people or _people(clips, classes)
    clips = [clip.keep(people) for clip in clips]
    return TrainingData(clips, classes, names, layout, people, left_out)


def with_negatives(data: TrainingData, negatives: Any, fps: Any = None) -> TrainingData:
    """Add whatever ``predict`` takes as negatives. A copy of a labelled clip is none."""
    clips = list(Inputs(data.layout).clips(negatives, data.people, fps))
    rows, left_out = deduplicate([*data.clips, *clips])
    kept = [clips[row - len(data.clips)] for row in rows if row >= len(data.clips)]
    if not kept:
        raise InputError(f'There is no usable negative.\n{describe_skipped(left_out)}'.strip())
    both = {reason: [*data.left_out.get(reason, ()), *names] for reason, names in left_out.items()}
    return replace(data, negatives=kept, left_out=data.left_out | both)


def _clips(arrays: Sequence[Any], layout: Layout) -> list[Clip]:
    inputs = Inputs(layout)
    sources = (inputs.whole(each, str(index)) for index, each in enumerate(arrays))
    return [require_body(to_clips(source, layout, people=MAX_PEOPLE)[0]) for source in sources]


def flat_if_pixels(arrays: Sequence[Any], layout: Layout) -> Layout:
    """Make a layout that leaves its coordinates open 2-D, if the third values are confidences."""
    is_flat = layout.dims is None and _pixels_with_confidences(arrays, _clips(arrays, layout))
    return replace(layout, dims=2) if is_flat else layout


def _pixels_with_confidences(arrays: Sequence[Any], clips: Sequence[Clip]) -> bool:
    """Whether the arrays' third values are confidences, beside an x and y too large for a depth."""
    triples = [
        clip.poses[clip.poses.any(-1)]
        for given, clip in zip(arrays, clips)
        if not clip.skip and np.shape(given)[-1:] == (3,)
    ]
    if (
        not triples
        or np.median([np.ptp(each[:, :2], axis=0).max() for each in triples]) < MIN_PIXELS
    ):
        return False
    third = np.concatenate([each[:, 2] for each in triples])
    return third.min() >= 0 and MIN_CONFIDENCE <= third.max() <= MAX_CONFIDENCE


def one_each(values: Any, kind: str, clips: Sequence[Clip], optional: bool = False) -> list[Any]:
    """A string or a number for each clip. A skipped clip's may be None, or any if ``optional``."""
    values = as_list(values, f'{kind}s')
    if len(values) != len(clips):
        raise InputError(
            f'There are {len(clips):,} clips and {len(values):,} {kind}s. Give one for each clip.'
        )
    return [
        None
        if (optional or clip.skip) and value is None
        else as_label(value, f'The {kind} of clip {clip.name}')
        for value, clip in zip(values, clips)
    ]


def deduplicate(clips: Sequence[Clip]) -> tuple[list[int], dict[str, list[str]]]:
    """Return the usable clips' indices, and the others' names by reason.

    A copy is left out because it could be both trained on and held out.
    """
    firsts: dict[bytes, int] = {}
    left_out = defaultdict(list)
    for row, clip in enumerate(clips):
        if clip.skip:
            left_out[clip.skip].append(clip.name)
        elif firsts.setdefault(hashlib.sha256(clip.poses[0].tobytes()).digest(), row) != row:
            left_out['a copy of an earlier clip'].append(clip.name)
    return list(firsts.values()), dict(left_out)


def _people(clips: Sequence[Clip], classes: np.ndarray) -> int:
    """Two if some class shows a second person in most of its frames, and otherwise one."""
    company = [clip.poses[1:MOST_PEOPLE].any((0, 2, 3)).mean() for clip in clips]
    return MOST_PEOPLE if (np.bincount(classes, company) > np.bincount(classes) / 2).any() else 1
