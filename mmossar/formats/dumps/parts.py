"""What in a JSON value is a list of landmarks, and what its keys say."""

import functools
import itertools
import operator
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mmossar.formats.frames import floats
from mmossar.formats.json_stream import Large, items
from mmossar.poses.clip import check_size
from mmossar.poses.landmarks import FACES, HAND, split_rows
from mmossar.skeleton.names import spaced

ROLES = dict(
    frame=r'frame( (id|idx|index|no|num|number))?',
    time=r'(frame )?(time ?(stamp)?s?|ts?)( (s|secs?|seconds|ms|msec|millis|us|ns))?',
    track=r'track|person|(track|person|pose|body) (id|idx|index)',
    side=r'(multi )?(handedness(es)?|hand( (label|type|side))?|side)',
    label=r'(label|class|action|activity|gesture|sign|gloss)( name)?',
    group=r'(group|subject|participant|signer)( (id|name))?',
    clip=r'(clip|video|take|trial|recording|session|sequence)( (id|name))?',
    image=r'(image|img|file)( ?(id|name|path))?',
    fps=r'(video )?(fps|frame ?rate)',
    width=r'((image|frame|video) )?width',
    height=r'((image|frame|video) )?height',
)
POSE_WORDS = re.compile('landmark|keypoint|joint|pose|hand|body|skeleton|person|player')
OTHER_WORDS = re.compile('connection|edge|bone|box|angle|colou?r|size|mask|matri')
FACE_WORDS = re.compile(r'\bface( ?(world|landmarks?|mesh|keypoints|points|blendshapes|\d+))*$')
JOINT_KEYS = ('name', 'landmark', 'joint', 'landmark_id', 'landmark_index', 'id', 'index', 'idx')
SCORE_KEYS = ('visibility', 'score', 'confidence', 'v')
MIN_POINTS = 5  # of bare lists of numbers that make a pose; a box has four


class Part(NamedTuple):
    """One list of landmarks.

    Attributes:
        words: The keys that lead to it from its frame, as :func:`words_of` spells them.
        values: x, y, z and visibility [V, 4], with NaN for what is not there.
        joints: The landmarks' names or numbers, if they have any.
        bare: Whether its landmarks are lists, so that a third value may be a confidence.
    """

    words: str
    values: np.ndarray
    joints: tuple[str, ...] = ()
    bare: bool = False
    side: str | None = None
    track: Hashable = None


@functools.lru_cache(maxsize=1024)
def words_of(key: str) -> str:
    return ' '.join(re.findall(r'[^\W_]+', spaced(key)))


@functools.lru_cache(maxsize=1024)
def role_of(key: str) -> str | None:
    return next((role for role, form in ROLES.items() if re.fullmatch(form, words_of(key))), None)


def is_world(words: str) -> bool:
    return 'world' in words or '3d' in words.replace(' ', '')


def is_face(words: str) -> bool:
    return 'face' in words and bool(FACE_WORDS.search(words))


def side_of(text: str) -> str | None:
    found = re.search('left|right', text.lower())
    return found[0] if found else None


def is_mark(node: Any) -> bool:
    """Whether the value is one landmark as an object."""
    return isinstance(node, dict) and 'x' in node and not isinstance(node['x'], list | dict)


def is_table(node: Any) -> bool:
    """Whether the value is a table's records: the landmarks of many frames in one list."""
    if isinstance(node, Large):
        return node.bracket != '{' and is_mark(next(items(node), (0, None))[1])
    if not (isinstance(node, list) and node and is_mark(node[0]) and is_mark(node[-1])):
        return False
    return any(role_of(k) in ('frame', 'time') and v != node[-1].get(k) for k, v in node[0].items())


def has_pose(node: Any, words: str) -> bool:
    if not isinstance(node, dict | list | Large):
        return False
    if is_table(node) or as_part(node, words):
        return True
    keyed = ((words_of(key) if isinstance(key, str) else '', child) for key, child in items(node))
    return any(has_pose(child, f'{words} {own}') for own, child in keyed if not is_face(own))


def as_part(node: Any, words: str) -> Part | None:
    """The value's landmarks, if it is one pose. Bare numbers count only under a pose's key."""
    if not isinstance(node, dict | list) or len(node) < 3 or len(node) in FACES:
        return None
    if isinstance(node, dict):
        marks = {k: v for k, v in node.items() if is_mark(v) or _is_point(v) or v is None}
        part = 2 * len(marks) > len(node) and as_part(list(marks.values()), '')
        return part._replace(words=words, joints=part.joints or (*marks,)) if part else None
    first = next((mark for mark in node if mark is not None), None)
    if is_mark(first):
        return _of_marks(node, first, words)  # type: ignore[arg-type]
    if _is_point(first) and len(node) >= MIN_POINTS and _may_be_pose(words):
        values = floats([[None] * len(first) if point is None else point for point in node])  # type: ignore[arg-type]
    elif isinstance(first, int | float) and len(node) >= 2 * HAND and _may_be_pose(words):
        rows = split_rows(floats(node)[None])
        if rows is None:
            return None
        values = rows[0]
    else:
        return None
    padded = np.full((len(values), 4), np.nan)
    padded[:, : values.shape[1]] = values
    return Part(words, padded, bare=values.shape[1] == 3)


def _may_be_pose(words: str) -> bool:
    return not words.strip() or bool(POSE_WORDS.search(words) and not OTHER_WORDS.search(words))


def _is_point(node: Any) -> bool:
    return isinstance(node, list) and 1 < len(node) < 5 and isinstance(node[0], int | float | None)


def _of_marks(node: list, first: dict, words: str) -> Part:
    check_size('of landmarks', 0, 0, len(node), 0)
    keys = 'x', 'y', 'z', next((key for key in SCORE_KEYS if key in first), SCORE_KEYS[0])
    try:
        cells = list(itertools.chain.from_iterable(map(operator.itemgetter(*keys), node)))
    except (KeyError, TypeError):  # Some landmark lacks a value, or is null.
        node = [mark if isinstance(mark, dict) else {} for mark in node]
        cells = [mark.get(key) for mark in node for key in keys]
    if (values := floats(cells)).ndim > 1:
        raise ValueError('a landmark has something other than numbers')
    for key in filter(first.__contains__, JOINT_KEYS):
        joints = () if first[key] is None else tuple(str(mark.get(key)) for mark in node)
        if len({*joints}) == len(node):
            return Part(words, values.reshape(-1, 4), joints)
    return Part(words, values.reshape(-1, 4))
