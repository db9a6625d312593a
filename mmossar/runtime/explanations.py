"""The body parts and moments in which a clip differs most from its nearest class."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmossar.poses.clip import Clip
from mmossar.runtime.motions import MIN_CLIPS, STEPS, Body, Template
from mmossar.runtime.predictions import Prediction

LIMIT = 2.25  # spreads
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
        kind: 'differs'; 'missing' if the class shows the part and the clip does not; or 'extra'
            for a person whom the class lacks.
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
    found = []
    for kind, track in tracks.items():
        for person, part in np.argwhere(track.max(0) > LIMIT).tolist():
            joints = tuple(np.array(body.layout.joints)[body.part_of == part].tolist())
            for first, last in _stretches(track[:, person, part]):
                values = track[first:last, person, part]
                start, stop = int(starts[first]), int(stops[last - 1])
                size = float(values.mean()) if kind == 'differs' else None
                seconds = (start / clip.fps, stop / clip.fps) if clip.fps else None
                where = body.parts[part], person, start, stop
                found.append(((values - 1).sum(), Difference(*where, kind, size, joints, seconds)))
    found.sort(key=lambda pair: -pair[0])
    return Explanation(
        **vars(prediction),
        differences=tuple(difference for _, difference in found[:MAX_DIFFERENCES]),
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


def _stretches(values: np.ndarray) -> Iterator[tuple[int, int]]:
    """The runs of steps that are over the limit, each cut to where it has half of its peak."""
    for first, last in _runs(values > LIMIT):
        high = first + np.flatnonzero(values[first:last] > values[first:last].max() / 2)
        if last - first >= MIN_STEPS:
            yield high[0], high[-1] + 1


def _runs(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
