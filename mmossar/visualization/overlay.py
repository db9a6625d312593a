"""Skeletons, names and events, drawn on the frames of a recording."""

import collections
import itertools
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmossar.runtime.predictions import Event, Label
from mmossar.skeleton import Layout
from mmossar.visualization.animation import FONT
from mmossar.visualization.canvas import COLORS, INK, MUTED, RULE, literal

SMALLEST, LARGEST = 480, 1080  # pixels of a picture's short side
MAX_SIDE = 3840
IDLE, UNKNOWN = '#9aa3b0', '#c2255c'
KNOWN = [color for color in COLORS if color not in ('#4b5563', '#d93a3f')]  # no grey and no red
MAX_LANES = 8


class Overlay:
    """Draws on a recording's frames, in their order, and adds a timeline of its events below.

    Args:
        labels: The model's, so that each has the same colour in every video.
        frames: The recording's frame numbers.
        size: The width and height of its frames.
    """

    def __init__(
        self,
        events: Sequence[Event],
        labels: Sequence[Label],
        layout: Layout,
        frames: range,
        size: tuple[int, int],
    ) -> None:
        self.frames, self.parents = frames, list(layout.tree)
        self.colors = dict(zip(map(str, labels), itertools.cycle(KNOWN)))
        scale = min(np.clip(min(size), SMALLEST, LARGEST) / min(size), MAX_SIDE / max(size))
        self.width, self.height = (2 * max(round(side * scale / 2), 1) for side in size)
        self.scale = np.divide((self.width, self.height), size)
        self.unit = max(min(self.width, self.height) / 120, 2)  # a line's width
        self.font = ImageFont.truetype(FONT, round(4.5 * self.unit))
        self.waiting = collections.deque(sorted(events, key=lambda event: event.start))
        self.current: list[tuple[Event, str]] = []
        self.counts: collections.Counter = collections.Counter()
        self.page = self._timeline()

    def __call__(
        self, image: Image.Image, number: int, time: float | None, people: Mapping
    ) -> Image.Image:
        """Draw each person's joints [V, 2], which are in the image's pixels, or NaN."""
        size, page = (self.width, self.height), self.page.copy()
        picture = image.resize(size, Image.Resampling.BILINEAR)
        draw, events = ImageDraw.Draw(picture), self._events_at(number)
        for person, joints in people.items():
            event, caption = events.get(person, (None, ''))
            joints = (joints * self.scale).clip(-MAX_SIDE, 2 * MAX_SIDE)
            self._skeleton(draw, joints, self._color(event))
            seen = joints[np.isfinite(joints).all(1)]
            top = seen[:, 0].mean(), seen[:, 1].min() - 0.12 * np.ptp(seen[:, 1])
            name = literal(str(person), 16).replace(r'\$', '$')
            self._tag(draw, top, f'{name}{caption}', self._color(event) if event else MUTED)
        clock = f'frame {number:,}' if time is None else f'{time // 60:.0f}:{time % 60:04.1f}'
        self._tag(draw, (0, 0), clock, INK)
        page.paste(picture)
        cursor = [self._x(number), self.height, self._x(number), page.height]
        ImageDraw.Draw(page).line(cursor, INK, round(self.unit / 2))
        return page

    def _events_at(self, number: int) -> dict[Hashable, tuple[Event, str]]:
        """Each person's event, and its caption, which counts their repetitions."""
        while self.waiting and self.waiting[0].start <= number:
            event = self.waiting.popleft()
            self.counts[key := (event.person, event.label)] += 1
            name = literal(str(event.label)).replace(r'\$', '$')
            caption = ': unknown' if event.label is None else f': {name} #{self.counts[key]}'
            self.current.append((event, caption))
        self.current = [each for each in self.current if number < each[0].stop]
        return {person: each for each in self.current for person in _people(each[0])}

    def _color(self, event: Event | None) -> str:
        if event is None:
            return IDLE
        return UNKNOWN if event.label is None else self.colors.get(str(event.label), INK)

    def _skeleton(self, draw: ImageDraw.ImageDraw, joints: np.ndarray, color: str) -> None:
        bones = np.concatenate([joints, joints[self.parents]], 1)
        bones = bones[np.isfinite(bones).all(1)].tolist()
        for fill, width in ('white', 1.5 * self.unit), (color, self.unit):
            for bone in bones:
                draw.line(bone, fill, round(width))
        for joint in joints[np.isfinite(joints).all(1)].tolist():
            draw.circle(joint, 0.7 * self.unit, color)

    def _tag(self, draw: ImageDraw.ImageDraw, at: tuple, text: str, color: str) -> None:
        """Write text on a plate that stands on a point, and is moved to stay in the picture."""
        width, height = self.font.getlength(text) + 3 * self.unit, 6.5 * self.unit
        left = max(min(at[0] - width / 2, self.width - width), 0)
        top = max(min(at[1], self.height) - height, 0)
        draw.rounded_rectangle([left, top, left + width, top + height], self.unit, color)
        draw.text((left + width / 2, top + height / 2), text, 'white', self.font, 'mm')

    def _x(self, number: int) -> float:
        return self.width * (number - self.frames.start) / len(self.frames)

    def _timeline(self) -> Image.Image:
        """A page with room for the picture, above a lane of events for each person in view."""
        spans: dict[Hashable, tuple[int, int]] = {}
        for event in self.waiting:
            spans[event.person] = spans.get(event.person, (event.start,))[0], event.stop
        lanes, ends = {}, [0] * MAX_LANES
        for person, (start, stop) in spans.items():
            lanes[person] = lane = min(range(MAX_LANES), key=lambda at: max(ends[at], start))
            ends[lane] = stop
        pitch, count = 2 * round(2 * self.unit), max(lanes.values(), default=0) + 1
        page = Image.new('RGB', (self.width, self.height + count * pitch), RULE)
        for event in self.waiting:
            top, left = self.height + lanes[event.person] * pitch, self._x(event.start)
            box = left, top + 2, max(self._x(event.stop) - 2, left), top + pitch - 3
            ImageDraw.Draw(page).rectangle(box, self._color(event))
        return page


def _people(event: Event) -> tuple[Hashable, ...]:
    return event.person if isinstance(event.person, tuple) else (event.person,)
