"""Which columns hold coordinates, by their titles."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmossar.formats.table import words
from mmossar.formats.tables.joints import arrange
from mmossar.poses.clip import check_size
from mmossar.skeleton import Layout
from mmossar.skeleton.names import SIDES, known_name
from mmossar.utils.text import natural_order

COORDINATES = dict(x=0, y=1, z=2)
CONFIDENCES = {
    *('v', 'vis', 'visibility', 'c', 'conf', 'confidence', 'score', 'likelihood', 's', 'p'),
    *('prob', 'probability', 'visible', 'tracked'),
}
CONFIDENCE = 3  # its axis
FILLERS = {'pose', 'landmark', 'landmarks', 'lm', 'keypoint', 'keypoints', 'kp', 'kpt', 'joint'}
FILLERS |= {'position', 'pos', 'coord', 'coordinate'}
# Words that tell one set of coordinates from another of the same joints.
QUALIFIERS = {
    *('world', 'image', 'img', 'px', 'pixel', 'pixels', 'norm', 'normalized'),
    *('normalised', 'scaled', 'raw', 'smooth', 'smoothed', 'filtered', 'mm', 'cm'),
    *('camera', 'color', 'depth', 'screen', 'local', 'global', 'rel', 'relative'),
}
NOT_POSITIONS = {
    *('bbox', 'box', 'roi', 'min', 'max', 'angle', 'vel', 'velocity', 'speed', 'acc', 'accel'),
    *('acceleration', 'gyro', 'rot', 'rotation', 'orientation', 'quat', 'delta', 'std'),
    *('ori', 'quaternion', 'euler', 'diff'),
}
PEOPLE = {
    *('person', 'player', 'subject', 'actor', 'body', 'skeleton', 'individual', 'animal', 'mouse'),
    *('hand', 'id', 'track', 'inst', 'instance'),
}
MERGED = {'frame', 'time', 'timestamp', 'label', 'class'}  # pandas' merge adds _x and _y
INSTANTS = {'frame', 'f', 't', 'time', 'step'}
MIN_JOINTS = 3  # of each of several people in a row

Title = tuple[str, ...]  # a column's cell in each row of the header


class Coordinates(NamedTuple):
    """Where a table's poses are.

    Attributes:
        columns: The column of each value, [people, V, C + 1], or -1. The confidence is last.
            A table with a row for each joint has V = 1.
        people: The names of people who stand side by side in a row.
        in_time: Whether those people are the frames of one, so that a row is a clip.
        unused: The columns that have a coordinate's title, but are not among ``columns``.
    """

    columns: np.ndarray
    layout: Layout | None = None
    people: tuple[str, ...] = ()
    in_time: bool = False
    unused: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_long(self) -> bool:
        return self.columns.shape[1] == 1


class _Value(NamedTuple):
    variant: tuple[str, ...]
    name: tuple[str, ...]
    axis: int


_Joints = dict[tuple[str, ...], dict[int, int]]  # the column of each axis of each joint


def as_title(text: str) -> Title:
    """Undo pandas' spelling of a title of several levels.

    Example:
        >>> as_title("('nose', 'x')"), as_title('nose_x')
        (('nose', 'x'), ('nose_x',))
    """
    if not re.fullmatch(r"\(.*'.*\)", text) or ',' not in text:
        return (text,)
    return tuple(level.strip(' \'"') for level in text[1:-1].split(','))


def axis_of(cell: str) -> int | None:
    """The axis that a cell names and nothing else, as in the last of DeepLabCut's header rows."""
    word = ''.join(words(cell))
    return CONFIDENCE if word in CONFIDENCES else COORDINATES.get(word)


@functools.lru_cache(maxsize=16)
def titled_coordinates(titles: tuple[Title, ...], expected: Layout | None) -> Coordinates | None:
    """Find the joints that have an x and a y. Of several sets of them, the largest is read."""
    values = _values(titles)
    joints = _largest_set(values)
    people = _people(joints, any(len(title) > 1 for title in titles))
    if not joints or (len(joints) == 1 and () not in joints):
        return None
    dims = 3 if 2 * sum(2 in axes for axes in joints.values()) > len(joints) else 2
    names = list(next(iter(people.values())))
    tracks = tuple(people) if len(people) > 1 else ()
    in_time = bool(tracks) and words(tracks[0])[0] in INSTANTS and words(tracks[0])[-1].isdecimal()
    if in_time:
        people = {frame: people[frame] for frame in sorted(people, key=natural_order)}
    check_size('in the table', 1 if in_time else len(people), 0, len(names), dims)
    spelled = ['_'.join(name) for name in names]
    verbatim = any(len(title) > 1 for title in titles)
    layout, order = arrange(spelled, dims, expected, verbatim) if names[1:] else (None, [0])
    columns = np.array(
        [
            [[own[name].get(axis, -1) for axis in (*range(dims), CONFIDENCE)] for name in names]
            + [[-1] * (dims + 1)]
            for own in people.values()
        ]
    )[:, order]
    used = set(columns.ravel().tolist())
    unused = (at for at, value in values.items() if value.axis != CONFIDENCE and at not in used)
    notes = [f'A row holds {len(tracks)} {"frames" if in_time else "people"} side by side.']
    return Coordinates(columns, layout, tracks, in_time, tuple(unused), (*notes,) * bool(tracks))


def _values(titles: Sequence[Title]) -> dict[int, _Value]:
    """What each column holds that is titled as a coordinate or a confidence."""
    plain = {title[0] for title in titles if title}
    values = {}
    for at, title in enumerate(titles):
        if len(title) > 1:
            value = _of_levels(title)
        else:  # pandas tells equal titles apart by a suffix.
            stem = re.sub(r'\.\d+$', '', text := ''.join(title))
            value = _of_words(stem if stem in plain else text)
        if value:
            values[at] = value
    if any(len(title) > 1 for title in titles):
        names = [value.name for value in values.values() if not value.variant]
        varies = [len(set(level)) > 1 for level in zip(*names)]  # DeepLabCut's scorer does not.
        for at, value in values.items():
            values[at] = value._replace(name=tuple(c for c, v in zip(value.name, varies) if v))
    return values


def _of_levels(title: Title) -> _Value | None:
    for level in (len(title) - 1, 0):
        if (axis := axis_of(title[level])) is not None:
            name = title[:level] + title[level + 1 :]
            # DeepLabCut lists the points that belong to no individual under "single".
            return _Value(('roi',) * ('single' in name[:-1]), name, axis)
    return None


def _of_words(title: str) -> _Value | None:
    title = re.sub(r'(?i)tracking[ _]?state', ' tracked', title)
    title = re.sub(r'(?i)(?<![a-z\d])2d(?![a-z])', ' image ', title)
    parts = words(re.sub(r'(?i)(?<![a-z\d])3d(?![a-z])', ' world ', title))
    if not parts:
        return None
    glued = re.fullmatch(r'(.+)(x|y|z|conf|score|visibility)', ''.join(parts))
    if glued and parts[-1] != glued[2] and known_name(glued[1]):
        parts = [*glued.groups()]
    if not COORDINATES.keys() & {*parts}:  # As in Lx0.
        sided = re.fullmatch('([lr])([xyz])', parts[0])
        parts = [*sided.groups(), *parts[1:]] if sided else parts
    indices = (len(parts) - 1, *range(len(parts)))
    found = [at for at in indices if parts[at] in COORDINATES]
    found += [at for at in (*indices[:2], len(parts) - 2) if parts[at] in CONFIDENCES]
    if not found:
        return None
    axis = COORDINATES.get(parts.pop(found[0]), CONFIDENCE)
    variant = [word for word in parts if word in QUALIFIERS or word in NOT_POSITIONS]
    if ' '.join(parts) in MERGED:
        variant.append('roi')
    if camera := re.search(r'\b(cam|camera) \d+', ' '.join(parts)):
        variant, parts = [*variant, camera[0]], ' '.join(parts).replace(camera[0], '').split()
    name = [word for word in parts if word not in FILLERS and word not in variant]
    if parts == name and len(name) == 1 and name[0].isdecimal():
        variant.append('')  # x1 may be a box's corner, beside kp1_x.
    return _Value(tuple(variant), tuple(name), axis)


def _largest_set(values: dict[int, _Value]) -> _Joints:
    sets: dict[tuple, _Joints] = collections.defaultdict(dict)
    spellings: dict[str, tuple[str, ...]] = {}
    repeats = collections.Counter[tuple]()
    for value in sorted(values.values(), key=lambda value: -len(value.name)):
        spellings.setdefault(_key(value.name), value.name)
    for at, (variant, name, axis) in values.items():
        name = spellings[_key(name)]
        repeat = repeats[variant, name, axis]
        repeats[variant, name, axis] += 1
        sets[variant].setdefault((*name, str(repeat)), {})[axis] = at
    whole = {
        variant: {name: axes for name, axes in joints.items() if {0, 1} <= axes.keys()}
        for variant, joints in sets.items()
        if not NOT_POSITIONS & {*variant}
    }
    best = max(whole, key=lambda v: (len(whole[v]), not v, 'world' not in v), default=())
    joints = whole.get(best, {})
    for name, axes in joints.items():  # A confidence's title may lack the others' qualifier.
        others = (sets[variant].get(name, {}) for variant in (best, (), ('',)))
        if found := [other[CONFIDENCE] for other in others if CONFIDENCE in other]:
            axes[CONFIDENCE] = found[0]
    return _without_repeats(joints)


def _key(name: tuple[str, ...]) -> str:
    """What the spellings of a name share, whatever their letter case."""
    return re.sub(r'(?<!\d) | (?!\d)', '', ' '.join(name)).casefold()


def _without_repeats(joints: _Joints) -> _Joints:
    """Resolve titles that repeat: ``x,y,x,y`` are numbered joints, and a whole set is a person."""
    named = {name: axes for name, axes in joints.items() if name[1:]}
    if len(named) < 2:
        bare = {name: axes for name, axes in joints.items() if not name[1:]}
        return bare if len(bare) > 1 else dict(zip([()], bare.values()))
    counts = collections.Counter(name[:-1] for name in named)
    if len(set(counts.values())) == 1 and len(counts) < len(named):
        return {(name[-1], *name[:-1]): axes for name, axes in named.items()}
    return {name[:-1]: axes for name, axes in named.items() if name[-1] == '0'}


def _people(joints: _Joints, levels: bool) -> dict[str, _Joints]:
    """Part the joints among people, if the names are one set of joints under several prefixes."""
    for own, rest in [(slice(n), slice(n, None)) for n in (1, 2)] + [
        (slice(-n, None), slice(-n)) for n in (1, 2)
    ]:
        people: dict[tuple, _Joints] = collections.defaultdict(dict)
        for name, axes in joints.items():
            people[name[own]][name[rest]] = axes
        first: _Joints = next(iter(people.values()), {})
        if len(people) < 2 or () in first:
            continue
        if any(other.keys() != first.keys() for other in people.values()):
            continue
        prefix = {word for person in people for part in person for word in words(part)}
        numbered = all(word in PEOPLE or word.isdecimal() or len(word) == 1 for word in prefix)
        timed = bool(prefix & INSTANTS) and all(w in INSTANTS or w.isdecimal() for w in prefix)
        known = timed or 2 * sum(bool(known_name(''.join(name))) for name in first) > len(first)
        if not prefix & {*SIDES, 'lh', 'rh'} and (
            levels or (len(first) >= MIN_JOINTS and (known or (numbered and not own.start)))
        ):
            return {'_'.join(person): own for person, own in people.items()}
    return {'': joints}
