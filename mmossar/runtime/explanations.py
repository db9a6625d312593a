"""The body parts and moments in which a clip differs most from its nearest class."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmossar.poses.clip import Clip
from mmossar.runtime.motions import MIN_CLIPS, STEPS, Body, Template
from mmossar.runtime.predictions import Prediction

LIMIT, SLIGHT = 2.25, 1.25  # spreads
MIN_STEPS = 3
MAX_DIFFERENCES = 5
USUAL = 0.9  # of a class's clips show a part, or lack a person, for the opposite to be reported
NO_TEMPLATES = (
    'This model cannot explain: it lacks the mean motion of each class. An exported ONNX file, a '
    "checkpoint's model and a model of version 1 have none. Use a file that `mmossar fit` of this "
    'release wrote.'
)


@dataclass(frozen=True)
class Difference:
    """A body part that is unlike the nearest class in ``frames[start:stop]``, counted from 0.

    Attributes:
        part: Such as 'left arm'. 'whole body' is where a person stands, or that they are there.
        person: 0 for the main actor.
        kind: 'differs'; 'missing' if the class shows the part and the clip does not; 'extra'
            for a person whom the class lacks; or 'slight' for the greatest difference of a
            rejected clip in which nothing stands out.
        deviation: The mean distance from the class, in its own spreads, if the part differs.
        joints: The names of the part's joints.
        seconds: The start and the stop, where the clip has a frame rate.
    """

    part: str
    person: int
    start: int
    stop: int
    kind: str
    deviation: float | None
    joints: tuple[str, ...]
    seconds: tuple[float, float] | None

    def __str__(self) -> str:
        who = f"person {self.person + 1}'s " if self.person else ''
        when = ' ({:.1f} to {:.1f} s)'.format(*self.seconds) if self.seconds else ''
        what = dict(missing='not seen', extra='seen, though the class lacks this person')
        how = what.get(self.kind) or f'{self.deviation:.1f} times the usual spread'
        how += ', which known clips reach too' * (self.kind == 'slight')
        return f'{who}{self.part}, frames {self.start:,} to {self.stop - 1:,}{when}: {how}'


class Comparison(NamedTuple):
    """A clip beside its class, to draw.

    Attributes:
        motion, usual: The clip's and the class's, [S, M, V, C].
        deviations: [S, M, P].
        starts, stops: Each step's frames, [S].
    """

    body: Body
    motion: np.ndarray
    usual: np.ndarray
    deviations: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


@dataclass(frozen=True)
class Explanation(Prediction):
    """A prediction, and how its clip differs from the ``nearest`` class.

    Attributes:
        differences: At most five, the greatest first. Empty if no part stands out.
        unexplained: Why the clip could not be compared, if so.
    """

    differences: tuple[Difference, ...] = ()
    unexplained: str | None = None
    comparison: Comparison | None = field(default=None, repr=False, compare=False)

    def lines(self) -> list[str]:
        """The differences in words, or why there are none."""
        if self.unexplained:
            return [f'not compared: {self.unexplained}']
        return [*map(str, self.differences)] or [f'no body part stands out from {self.nearest}']

    def as_dict(self) -> dict[str, Any]:
        """Its fields as JSON holds them."""
        fields = {key: value for key, value in vars(self).items() if key != 'comparison'}
        return fields | dict(differences=[dict(vars(each)) for each in self.differences])


def explain(prediction: Prediction, clip: Clip, body: Body, template: Template) -> Explanation:
    """Align a clip with the ``template`` of its nearest class, and list where they are apart."""
    if prediction.reason or np.isnan(template.mean).all():
        few = f'its nearest class has fewer than {MIN_CLIPS} clips, so no mean motion was stored'
        return Explanation(**vars(prediction), unexplained=prediction.reason or few)
    motion, usual = body.align(clip.poses, template)
    deviations = body.deviations(motion, usual)
    frames = np.flatnonzero(clip.present)
    edges = np.arange(STEPS + 1) * len(frames) / STEPS
    starts, stops = frames[edges[:-1].astype(int)], frames[np.ceil(edges[1:]).astype(int) - 1] + 1

    missing, extra = _presence(body, motion, usual)
    tracks = dict(differs=deviations, missing=2 * LIMIT * missing, extra=2 * LIMIT * extra)
    found = sorted(
        ((kind, each) for kind, track in tracks.items() for each in _stretches(track, LIMIT)),
        key=lambda pair: -pair[1].excess,
    )
    if not found and prediction.label is None:
        found = [('slight', each) for each in sorted(_stretches(deviations, SLIGHT))[-1:]]

    def difference(kind: str, at: _Stretch) -> Difference:
        start, stop = int(starts[at.first]), int(stops[at.last - 1])
        size = float(deviations[at.first : at.last, at.person, at.part].mean())
        return Difference(
            *(body.parts[at.part], at.person, start, stop, kind),
            deviation=None if kind in ('missing', 'extra') else size,
            joints=tuple(np.array(body.layout.joints)[body.part_of == at.part].tolist()),
            seconds=(start / clip.fps, stop / clip.fps) if clip.fps else None,
        )

    return Explanation(
        **vars(prediction),
        differences=tuple(difference(*each) for each in found[:MAX_DIFFERENCES]),
        comparison=Comparison(body, motion, usual.mean, deviations, starts, stops),
    )


def _presence(body: Body, motion: np.ndarray, usual: Template) -> tuple[np.ndarray, np.ndarray]:
    """Which parts are missing and which are extra, [S, M, P]. A person counts once, as part 0."""
    seen = np.isfinite(motion[..., 0])
    is_there, is_usual = seen.any(2), usual.seen.max(2)
    expected = usual.seen >= USUAL
    missing = (expected & ~seen) @ body.members > expected @ body.members / 2
    missing &= is_there[..., None]
    extra = np.zeros_like(missing)
    missing[..., 0] = ~is_there & (is_usual >= USUAL)
    extra[..., 0] = is_there & (is_usual <= 1 - USUAL)
    return missing, extra


class _Stretch(NamedTuple):
    excess: float  # The sum of its deviations over one spread.
    person: int
    part: int
    first: int
    last: int


def _stretches(track: np.ndarray, limit: float) -> Iterator[_Stretch]:
    """The runs of steps [S, M, P] over the limit, each cut to where it has half of its peak."""
    for person, part in np.argwhere(track.max(0) > limit).tolist():
        values = track[:, person, part]
        edges = np.flatnonzero(np.diff(values > limit, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            high = start + np.flatnonzero(values[start:stop] > values[start:stop].max() / 2)
            first, last = high[0], high[-1] + 1
            if stop - start >= MIN_STEPS:
                yield _Stretch((values[first:last] - 1).sum(), person, part, first, last)
