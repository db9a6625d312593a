"""From the lists of landmarks in a frame to its poses: bodies, hands, or both as one."""

import collections
import itertools
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mmossar.formats.dumps.parts import Part, is_world
from mmossar.formats.dumps.records import Record
from mmossar.formats.frames import Frame
from mmossar.formats.sources import File
from mmossar.poses.arrays import coordinates, layout_of_keys
from mmossar.poses.clip import check_size
from mmossar.poses.landmarks import BODY, HAND, HOLISTIC, NO_FACE, mediapipe_layout
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

NO_WORLD = "MediaPipe's image landmarks are read, and its world landmarks are left out."


def bodies_and_hands(parts: Sequence[Part], remarks: list[str]) -> tuple[list[Part], list[Part]]:
    """Part a frame's lists. Of several for one thing, the first that is on the image is taken."""
    chosen: dict[tuple, str] = {}
    bodies: list[Part] = []
    hands: list[Part] = []
    for part in sorted(parts, key=lambda part: is_world(part.words)):
        is_hand = len(part.values) == HAND and bool(part.side or 'hand' in part.words)
        side = next((side for side in ('left', 'right') if side in part.words), None)
        if chosen.setdefault((is_hand, side), part.words) == part.words:
            (hands if is_hand else bodies).append(part)
        else:
            remarks.append(NO_WORLD if is_world(part.words) else part.words)
    return bodies, hands


class Poses:
    """Makes poses of one file's parts, in the joints and coordinates that its first ones show."""

    def __init__(self, joints: int, expected: Layout | None, file: File) -> None:
        self.joints, self.expected, self.title = joints, expected, file.title
        self.notes = [NO_FACE] * bool(re.search(r'"face[^"]*"\s*:', file.head()))
        self.columns: list[int] = []  # of the coordinates and the confidence
        self.of_hands = False
        self.layout: Layout | None = None
        self.orders: dict[bool, dict[str, int]] = {}
        self.wrists: dict[str, np.ndarray] = {}

    def frames(self, groups: Sequence[list[Record]], facts: dict[str, Any]) -> Iterator[Frame]:
        """Yield a frame for each group of records."""
        remarks: list[str] = []
        parts = [bodies_and_hands(_distinct(group), remarks) for group in groups]
        if not self.columns and any(bodies or hands for bodies, hands in parts):
            self._decide(*(list(itertools.chain(*kind)) for kind in zip(*parts)))
        others = [words for words in dict.fromkeys(remarks) if words != NO_WORLD]
        facts = facts | dict(
            layout=self.layout,
            notes=[*facts.get('notes', ()), *self.notes, *[NO_WORLD] * (NO_WORLD in remarks)],
            warnings=[
                *facts.get('warnings', ()),
                *(f'The landmarks under "{words}" are left out.' for words in others),
            ],
        )
        for bodies, hands in parts:
            if self.joints:
                poses, ids = self._joined(bodies, hands)
            else:
                own = hands if self.of_hands else bodies
                poses = [self._values(part, self.of_hands) for part in own]
                ids = [part.side if part.track is None else part.track for part in own]
            yield Frame(0, [pose[:, self.columns] for pose in poses], ids, facts)

    def _decide(self, bodies: list[Part], hands: list[Part]) -> None:
        if any(len(part.values) != BODY for part in bodies) and not hands:
            self.joints = 0
        one_hand = self.expected is not None and len(self.expected.joints) == HAND
        self.of_hands = not bodies or (one_hand and bool(hands))
        parts = hands if self.of_hands else bodies
        values = np.concatenate([part.values for part in parts])
        dims = 2 if np.isnan(values[:, 2]).all() else 3
        self.columns = [0, 1, 3] if dims == 2 else [0, 1, 2, 3]
        bare = parts[0].bare and dims == 3
        if bare and coordinates(parts[0].values[:, :3], self.expected) == 2:
            dims, self.columns = 2, [0, 1, 2]
        for is_hand, own in ((False, bodies), (True, hands)):
            if keys := list(dict.fromkeys(key for part in own for key in part.joints)):
                check_size(self.title, 0, 0, len(keys), 0)
                layout, order = layout_of_keys(keys, dims, self.expected)
                self.orders[is_hand] = {keys[at]: index for index, at in enumerate(order)}
                self.layout = layout if is_hand == self.of_hands else self.layout
        if self.joints or self.of_hands:
            self.layout = mediapipe_layout(self.joints or HAND, dims)

    def _values(self, part: Part, is_hand: bool) -> np.ndarray:
        if not part.joints:
            return part.values
        order = self.orders.get(is_hand, {})
        if tuple(order) == part.joints:
            return part.values
        if unknown := [key for key in part.joints if key not in order]:
            raise ValueError(f'a pose has the landmark {unknown[0]}, which its first poses lack')
        values = np.full((len(order), 4), np.nan)
        values[[order[key] for key in part.joints]] = part.values
        return values

    def _joined(self, bodies: list[Part], hands: list[Part]) -> tuple[list[np.ndarray], list]:
        """Each person's body, left hand and right hand as one pose."""
        if hands and not all(part.side for part in hands):
            raise InputError(
                'it does not say which hand is the left one. Save the handedness too, or read '
                'each hand by itself with --layout hand21.'
            )
        if len(hands) == 2 and hands[0].side == hands[1].side and hands[0].track == hands[1].track:
            hands = self._told_apart(hands)
        people: dict[tuple[Hashable, int], np.ndarray] = {}
        taken: collections.Counter[tuple] = collections.Counter()
        for part in (*bodies[: len(bodies) * (self.joints == HOLISTIC)], *hands):
            start = {None: 0, 'left': self.joints - 2 * HAND, 'right': self.joints - HAND}[
                part.side
            ]
            values = self._values(part, bool(part.side))
            if len(values) != (HAND if part.side else BODY):
                raise ValueError(f'a pose has {len(values)} landmarks, not the {BODY} of a body')
            # A hand's own number among two is not a person's.
            track = part.track if bodies or len(hands) > 2 else None
            person = track, taken[track, part.side]
            taken[track, part.side] += 1
            pose = people.setdefault(person, np.full((self.joints, 4), np.nan))
            pose[start : start + len(values)] = values
            self.wrists[part.side or ''] = values[0, :2]
        return list(people.values()), [track for track, _ in people]

    def _told_apart(self, hands: list[Part]) -> list[Part]:
        """Give two hands of one handedness the sides that they were nearest to before."""

        def distance(sides: Sequence[str]) -> float:
            pairs = ((part, side) for part, side in zip(hands, sides) if side in self.wrists)
            return sum(math.dist(part.values[0, :2], self.wrists[side]) for part, side in pairs)

        sides = min(itertools.permutations(('left', 'right')), key=distance)
        return [part._replace(side=side) for part, side in zip(hands, sides)]


def _distinct(records: Sequence[Record]) -> list[Part]:
    """The parts of a frame's records, less those of a record that is there twice."""
    if len(records) == 1:
        return records[0].parts
    rows = {b''.join(part.values.tobytes() for part in each.parts): each for each in records}
    return [part for record in rows.values() for part in record.parts]
