"""Walk a JSON value down to its frames, under whatever lists and keys wrap them."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mmossar.formats.dumps.parts import (
    POSE_WORDS,
    Part,
    as_part,
    has_pose,
    is_face,
    is_mark,
    is_table,
    is_world,
    role_of,
    side_of,
    words_of,
)
from mmossar.formats.frames import ahead
from mmossar.formats.json_stream import MAX_KEYS, Large, is_object, items
from mmossar.formats.motion import in_motion
from mmossar.formats.reader import Columns
from mmossar.poses.landmarks import HAND

FEW, MANY = 4, 16  # up to FEW poses in a frame's list are people, and more than MANY are not
WRAPPERS = re.compile('(frame|data|result|sequence|sample|take|clip|video|train|test|val)s?')
PEOPLE = re.compile('(pose|(multi )?hand)( world)? landmarks')  # MediaPipe's own lists of a frame
# A key that names landmarks, and cannot be a label as "hand wave" is.
COLUMN = re.compile(rf'((left|right|multi|world|image|2d|3d|\d+|{POSE_WORDS.pattern})s? ?)+')
METADATA = re.compile('meta|info|video|size|resolution')


class Record(NamedTuple):
    """A frame, or one person's part of it.

    Attributes:
        facts, context: The value of each role in it, and in the objects around its list.
        path: The keys of its list, at each level where there are several.
    """

    parts: list[Part]
    facts: dict[str, Any]
    context: Mapping[str, Any]
    path: tuple


class _SeveralFramesError(Exception):
    """What was tried as one frame is not."""


class Walker:
    """Finds the records of a file. ``columns`` has the keys that the user has given to roles."""

    def __init__(self, columns: Columns) -> None:
        self.roles = {
            words_of(key): role
            for role, keys in columns.items()
            for key in ([keys] if isinstance(keys, str) else keys)
        }

    def records(
        self, node: Any, words: str = '', context: Mapping[str, Any] = {}, path: tuple = ()
    ) -> Iterator[Record]:
        """Yield the records of a file's value, or of one inside it that is more than a frame."""
        entries = items(node)
        if is_table(node):
            runs = itertools.groupby((mark for _, mark in entries), self._cells)
            entries = enumerate({**cells, 'landmarks': ahead(run)[0]} for cells, run in runs)
        elif as_part(node, words):
            entries = enumerate([node])
        elif is_object(node):
            first, entries = ahead(entries, MAX_KEYS + 1)
            if len(first) <= MAX_KEYS and not _is_numbered(first):
                yield from self._described(dict(first), words, context, path)
                return
        for index, (key, value) in enumerate(entries):
            child = _opened(value)
            if (parts := self._frame(child, words)) is None:
                yield from self.records(child, words, _labelled(context, key), (*path, key))
                continue
            facts = self.facts(child) if isinstance(child, dict) else {}
            if isinstance(key, str) and not parts and not re.search(r'\d', key):
                context = {**context, **self.facts({key: child})}
            elif not (index or parts or facts.keys() & {'frame', 'time'}) and 'fps' in facts:
                context = {**context, **facts}  # The first of JSON Lines describes the others.
            else:
                name = {'name': key} if isinstance(key, str) else {}
                yield Record(parts, name | facts, context, path)

    def _described(
        self, node: dict, words: str, context: Mapping[str, Any], path: tuple
    ) -> Iterator[Record]:
        """The records of an object that has poses under some keys, and facts under others."""
        facts, keys = self.facts(node), {key: words_of(key) for key in node}
        keys = {k: own for k, own in keys.items() if not is_face(own) and has_pose(node[k], own)}
        one = 'frame' in facts or all(
            PEOPLE.fullmatch(own) or (not is_table(node[key]) and as_part(node[key], own))
            for key, own in keys.items()
        )
        parts = self._frame(node, words) if keys and one else None
        # With no number, MediaPipe's own keys may also hold a few frames of one person.
        if parts and ('frame' in facts or parts[0].side or not _follow(parts, fewest=2)):
            yield Record(parts, facts, context, path)
            return
        context, lists = (
            {**context, **facts},
            [k for k in node if isinstance(node[k], list | Large)],
        )
        if not keys:
            yield from (
                Record([], {}, context, path) for key in lists[:1] for _ in items(node[key])
            )
        elif any(map(COLUMN.fullmatch, keys.values())):
            beside = [key for key in lists if self.role(key) in ('time', 'frame', 'side', 'image')]
            titles = list(dict.fromkeys([*keys, *beside]))
            if titles[1:]:
                yield from self._columns({key: node[key] for key in titles}, words, context, path)
            else:
                yield from self.records(node[titles[0]], keys[titles[0]], context, path)
        else:
            chosen = [key for key in keys if not is_world(keys[key])] or list(keys)
            labels = chosen[1:] and not any(WRAPPERS.fullmatch(key.lower()) for key in chosen)
            for key in chosen:
                own, below = _labelled(context, key) if labels else context, (*path, key)
                yield from self.records(node[key], words, own, below if chosen[1:] else path)

    def _columns(
        self, columns: dict[str, Any], words: str, context: Mapping[str, Any], path: tuple
    ) -> Iterator[Record]:
        """The records of lists over time that lie side by side."""
        for cells in itertools.zip_longest(*map(items, columns.values())):
            row = {title: cell[1] for title, cell in zip(columns, cells) if cell}
            if len(row) < len(columns) or (parts := self._frame(row, words)) is None:
                raise ValueError(
                    f'its lists {", ".join(columns)} do not have an item for each frame'
                )
            yield Record(parts, self.facts(row), context, path)

    def _cells(self, mark: Any) -> dict:
        if not is_mark(mark):
            raise ValueError('it mixes landmarks with other values')
        return {key: value for key, value in mark.items() if self.role(key)}

    def role(self, key: str) -> str | None:
        if not self.roles:
            return role_of(key)
        usual = None if role_of(key) in self.roles.values() else role_of(key)
        return self.roles.get(words_of(key), usual)

    def facts(self, node: dict) -> dict[str, Any]:
        """The values that have a role, also in an object of metadata, and the ``others`` by key."""
        facts: dict[str, Any] = {}
        for key, value in node.items():
            if isinstance(value, dict) and METADATA.search(key.lower()):
                facts = self.facts(value) | facts
            elif isinstance(value, int | float | str) and (role := self.role(key)):
                facts.setdefault(role, value)
                if role == 'time':
                    facts.setdefault('unit', words_of(key).rpartition(' ')[2])
            elif isinstance(value, int | str):
                facts.setdefault('others', {})[key] = value
        # MediaPipe's handedness is a "label" too.
        if facts.get('label') in ('Left', 'Right') and 'label' not in self.roles.values():
            one = (as_part(value, 'landmarks') for value in node.values())
            if any(part and len(part.values) == HAND for part in one):
                facts['side'] = facts.pop('label')
        return facts

    def _frame(self, node: Any, words: str) -> list[Part] | None:
        """The parts of a value, unless it is more than a frame."""
        try:
            parts = self._parts(node, words)
        except _SeveralFramesError:
            return None
        return None if len(parts) > FEW and _follow(parts, fewest=FEW + 1) else parts

    def _parts(self, node: Any, words: str) -> list[Part]:
        if not isinstance(node, dict | list | Large) or not node or is_face(words):
            return []
        if is_table(node) or (isinstance(node, Large) and has_pose(node, words)):
            raise _SeveralFramesError
        if isinstance(node, Large):
            return []
        if part := as_part(node, words):
            return [part._replace(side=side_of(words)) if len(part.values) == HAND else part]
        return self._listed(node, words) if isinstance(node, list) else self._keyed(node, words)

    def _listed(self, node: list, words: str) -> list[Part]:
        parts: list[Part] = []
        for child in node:
            parts += self._parts(child, words)
            if parts and (len(node) > MANY or 'frames' in words or 'sequence' in words):
                raise _SeveralFramesError
        facts = [self.facts(child) for child in node if parts and isinstance(child, dict)]
        if len({(each.get('frame'), each.get('time')) for each in facts}) > 1:
            raise _SeveralFramesError
        return parts

    def _keyed(self, node: dict, words: str) -> list[Part]:
        """An object's parts, with the track and the handedness that its other keys tell."""
        parts: list[Part] = []
        sides = [side_of(value) for value in node.values() if value in ('Left', 'Right')]
        for key, child in node.items():
            own = self._parts(child, f'{words} {words_of(key)}'.strip())
            if not own and self.role(key) == 'side':
                sides = [side_of(str(each)) for each in (child if type(child) is list else [child])]
            elif own and (number := re.search(r'\d+$', key)):
                if 'frame' in key.lower() or len(node) > MANY:
                    raise _SeveralFramesError
                common = f'{words} {words_of(key[: number.start()])}'.strip()
                own = [part._replace(words=common, track=number[0]) for part in own]
            parts += own
        facts = self.facts(node) if parts else {}
        track = facts.get('track', node.get('id') if words else None)
        told = []
        for _, run in itertools.groupby(parts, lambda part: part.words):
            alike = list(run)
            for part, side in zip(
                alike, sides if len(sides) == len(alike) else [None] * len(alike)
            ):
                if side and not part.side and len(part.values) == HAND:
                    part = part._replace(side=side)
                if isinstance(track, int | str) and part.track is None and len(alike) == 1:
                    part = part._replace(track=track)
                told.append(part)
        return told


def _follow(parts: list[Part], fewest: int) -> bool:
    """Whether a list has so many poses, and they follow from one another."""
    first = min(parts, key=lambda part: is_world(part.words), default=None)
    alike = [part for part in parts if first and part.words == first.words]
    return len(alike) >= fewest and in_motion([part.values for part in alike])


def _opened(node: Any) -> Any:
    """An object as a dict, unless it is a collection. A frame may be large for its image alone."""
    if isinstance(node, Large) and is_object(node):
        first = ahead(items(node), MAX_KEYS + 1)[0]
        return dict(first) if len(first) <= MAX_KEYS else node
    return node


def _labelled(context: Mapping[str, Any], key: Any) -> Mapping[str, Any]:
    """The key of some takes is their label, unless it names a take or only wraps them."""
    plain = isinstance(key, str) and not re.search(r'\d', key)
    return {**context, 'label': key} if plain and not WRAPPERS.fullmatch(key.lower()) else context


def _is_numbered(entries: list[tuple[str, Any]]) -> bool:
    """Whether most keys of an object number its frames or takes, and not its people."""
    numbered = [(words_of(key), value) for key, value in entries if re.search(r'\d', key)]
    many = len(numbered) > FEW
    own = [
        not COLUMN.fullmatch(key) or key.isdigit() or (many and as_part(value, key))
        for key, value in numbered
    ]
    return 2 * sum(map(bool, own)) > len(entries)
