"""BlazePose (Bazarevsky et al., 2020): MediaPipe's two body networks, run by LiteRT.

A detector proposes a region around a body. The landmark network gives the joints in a region, the
probability that it holds a person, and the region for the next frame.
"""

import functools
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmossar.poses.clip import MAX_PEOPLE
from mmossar.poses.estimators.base import PoseEstimator, suppress
from mmossar.poses.estimators.weights import DETECTOR, FOLDER, LANDMARKS
from mmossar.utils.checks import check_fraction, check_int_range
from mmossar.utils.errors import InputError
from mmossar.utils.extras import MissingExtra, optional
from mmossar.utils.processes import default_threads
from mmossar.utils.registry import ESTIMATORS

if TYPE_CHECKING:
    from PIL.Image import Image

JOINTS, TRUNK, KNEES = 33, [11, 12, 23, 24], [25, 26]
# The detector's anchors: how many a cell has, on each of three grids over its 224 pixels.
ANCHORS = np.concatenate(
    [
        np.repeat((np.indices((cells, cells)).T.reshape(-1, 2) + 0.5) * 224 / cells, count, 0)
        for cells, count in ((28, 2), (14, 2), (7, 6))
    ]
)
MARGIN = 1.25  # of a region around the body
SMALLEST_VIEW = 280  # pixels; the detector misses people in an enlarged, blurred picture
DOUBTFUL, SURE = 0.4, 0.9  # a detection of DOUBTFUL * min_score counts if the landmarks are SURE
SAME = 0.15  # of a region's half side; faces or trunks that are closer are one person's
LIT, MAX_GAIN = 160, 10  # a darker crop is brightened until its brightest parts are LIT
SEARCH_EVERY = 3  # frames, while somebody is in view


class Region(NamedTuple):
    """A square in the image: its centre, and the way from there to the middle of its top, [2]."""

    centre: np.ndarray
    up: np.ndarray

    @classmethod
    def upright(cls, x: float, y: float, side: float) -> 'Region':
        return cls(np.array([x, y]), np.array([0, -side / 2]))

    @property
    def radius(self) -> float:
        return math.hypot(*self.up)


class Person(NamedTuple):
    """A pose [33, 4], the probability that it is one, its region, and how far that has moved."""

    pose: np.ndarray
    presence: float
    region: Region
    step: np.ndarray = np.zeros(2)


class Network:
    """A TFLite network that takes a square picture, with values from ``black`` to 1."""

    def __init__(self, path: Path, black: int) -> None:
        interpreter = optional('ai_edge_litert.interpreter', 'pose').Interpreter
        try:
            self.net = interpreter(model_content=path.read_bytes(), num_threads=default_threads(4))
            self.net.allocate_tensors()
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{path} is not BlazePose's ({error}). Copy it again.") from None
        (self.input,), self.black = self.net.get_input_details(), black
        self.outputs = [each['index'] for each in self.net.get_output_details()[:2]]

    def __call__(self, image: 'Image', region: Region) -> tuple[np.ndarray, ...]:
        """Its first two outputs, and the affine map [3, 2] from its pixels to the image's."""
        pillow, size = optional('PIL.Image', 'pose'), int(self.input['shape'][1])
        right = np.array([-region.up[1], region.up[0]])
        back = np.stack(
            [right * 2 / size, -region.up * 2 / size, region.centre - right + region.up]
        )
        crop = image.transform((size, size), pillow.AFFINE, [*back.T.flat], pillow.BILINEAR)
        pixels = np.asarray(crop, np.float32)[None]
        bright = np.percentile(pixels[0, ::4, ::4], 99)
        pixels = (pixels * float(np.clip(LIT / (bright + 1), 1, MAX_GAIN))).clip(max=255)
        self.net.set_tensor(self.input['index'], pixels * ((1 - self.black) / 255) + self.black)
        self.net.invoke()
        return *(self.net.get_tensor(index)[0] for index in self.outputs), back


@ESTIMATORS.register_module()
class BlazePose(PoseEstimator):
    """MediaPipe's body networks, for a few people who are well apart: 33 joints with depth.

    Args:
        weights: A folder with the two networks. By default those in the package.
        min_score: The least probability of a person.
        max_people: How many are followed at once.
    """

    layout = 'mediapipe33'

    def __init__(
        self, weights: Path | None = None, min_score: float = 0.5, max_people: int = 10
    ) -> None:
        self.min_score = check_fraction('min_score', min_score)
        self.max_people = check_int_range('max_people', max_people, 1, MAX_PEOPLE)
        if not (weights or self.takes(FOLDER)):
            raise MissingExtra(
                "BlazePose's networks could not be downloaded when mmossar was installed. "
                f'`{sys.executable} -m mmossar.poses.estimators.weights` gets them with pip '
                '(36 MB). Or name other weights with --estimator.'
            )
        folder = weights or FOLDER
        self.detector = Network(folder / DETECTOR, black=-1)
        self.landmarks = Network(folder / LANDMARKS, black=0)
        self.last: list[Person] = []
        self.frames = self.searches = 0

    @staticmethod
    def takes(weights: Path) -> bool:
        return (weights / LANDMARKS).is_file()

    def __call__(self, image: 'Image') -> np.ndarray:
        people, views = [], []
        for before in self.last:
            centre, up = before.region
            person = self._person(image, Region(centre + before.step / 2, up))
            if person.presence >= self.min_score:
                people.append(person._replace(step=person.region.centre - centre))
            else:
                side = max(min(5 * before.region.radius, max(image.size)), SMALLEST_VIEW)
                views.append(Region(centre, np.array([0, -side / 2])))
        rounds = _views(*image.size)
        if not self.frames:
            views = [rounds[0], *(view for view in rounds if view is not rounds[0])]
        elif not (people and self.frames % SEARCH_EVERY):
            views.append(rounds[self.searches % len(rounds)])
            self.searches += 1
        for view in views:
            if len(people) < self.max_people:
                people += [*self._search(image, view, people)]
        self.last, self.frames = _distinct(people)[: self.max_people], self.frames + 1
        return np.array([person.pose for person in self.last]).reshape(-1, JOINTS, 4)

    def _search(self, image: 'Image', view: Region, known: list[Person]) -> Iterator[Person]:
        """The people in a view who are not ``known``."""
        boxes, logits, back = self.detector(image, view)
        scores = _sigmoid(logits[:, 0])
        likely = np.flatnonzero(scores >= DOUBTFUL * self.min_score)
        points = boxes[likely].reshape(-1, 6, 2) + ANCHORS[likely, None]  # a face, then keypoints
        faces = np.concatenate([points[:, 0], boxes[likely, 2:4]], 1)
        for index in suppress(faces, scores[likely], 0.3, self.max_people):
            is_weak = scores[likely[index]] < self.min_score
            face, _, hips, top = points[index, :4] @ back[:2] + back[2]
            if any(
                math.dist(face, other.pose[0, :2]) < SAME * other.region.radius for other in known
            ):
                continue
            # The detector's region is rough, so the landmarks' own is tried too.
            rough = self._person(image, Region(hips, MARGIN * (top - hips)))
            person = max(self._person(image, rough.region), rough, key=lambda each: each.presence)
            if person.presence >= max(SURE * is_weak, self.min_score):
                yield person
            elif is_weak:  # The others are weaker, and clutter gives many.
                return

    def _person(self, image: 'Image', region: Region) -> Person:
        values, presence, back = self.landmarks(image, region)
        values = values.reshape(-1, 5)  # x, y, depth, visibility, presence
        points = values[:, :2] @ back[:2] + back[2]
        depths = values[:, 2] * math.hypot(*back[0])
        pose = np.column_stack([points, depths, _sigmoid(values[:, 3])])[:JOINTS]
        hips, top = points[JOINTS : JOINTS + 2]
        return Person(pose, float(presence[0]), Region(hips, MARGIN * (top - hips)))


def _distinct(people: list[Person]) -> list[Person]:
    """Drop each pose whose trunk lies in a better one's: the network also sees people in legs."""
    kept: list[Person] = []
    for person in sorted(people, key=lambda each: -each.presence * each.region.radius):
        centre = person.pose[TRUNK, :2].mean(0)
        cores = ((other.pose[TRUNK + KNEES, :2], SAME * other.region.radius) for other in kept)
        if all(math.dist(centre, centre.clip(xy.min(0), xy.max(0))) > far for xy, far in cores):
            kept.append(person)
    return kept


@functools.lru_cache(maxsize=8)
def _views(width: int, height: int) -> list[Region]:
    """Where to search in turn: the whole frame and, for small people, overlapping tiles of it."""
    longest = max(width, height)
    whole = Region.upright(width / 2, height / 2, max(longest, SMALLEST_VIEW))
    tiles = []
    for side in (longest / parts for parts in (2, 4) if longest / parts >= SMALLEST_VIEW):
        centres = (
            np.linspace(side / 2, edge - side / 2, math.ceil((edge / side - 1) / 0.75) + 1)
            if edge > side
            else [edge / 2]
            for edge in (width, height)
        )
        tiles += [Region.upright(x, y, side) for x, y in itertools.product(*centres)]
    return [view for at in range(0, len(tiles) or 1, 2) for view in (whole, *tiles[at : at + 2])]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
