"""MediaPipe's landmarks, known by their number: a body, one hand or two, and Holistic's parts."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from mmossar.poses.recording import Recording
from mmossar.skeleton import Layout

BODY, HAND, FACES = 33, 21, (468, 478)  # landmarks; the larger face mesh has the irises
HOLISTIC = BODY + 2 * HAND
LAYOUTS = {HAND: 'hand21', BODY: 'mediapipe33', 2 * HAND: 'hands42', HOLISTIC: 'holistic75'}
# For each number of landmarks, the sizes of its parts in their usual order.
PARTS = {
    sum(parts): parts
    for face in ((), *zip(FACES))
    for parts in [(HAND,), (HAND, HAND), (BODY, *face), (BODY, *face, HAND, HAND)]
}
NO_FACE = "MediaPipe's face mesh is left out."
TIGHTER = 0.75  # the extent of the hands and face in another order, over that in the usual one


@functools.cache
def mediapipe_layout(joints: int, dims: int) -> Layout:
    return Layout.of(LAYOUTS[joints] + '_2d' * (dims == 2))


def is_mediapipe(layout: Layout | None) -> bool:
    joints = len(layout.joints) if layout else 0
    return joints in LAYOUTS and layout.joints == mediapipe_layout(joints, 3).joints  # type: ignore[union-attr]


def has_hands(layout: Layout) -> bool:
    """Whether it ends in the joints of a hand, or of a left and a right one."""
    return layout.joints[-1] in ('pinky_finger4', 'right_pinky_finger4')


def layout_by_count(joints: int, dims: int, expected: Layout | None) -> Layout | None:
    """MediaPipe's layout of so many unnamed joints, unless ``expected`` has as many of its own."""
    other = expected and len(expected.joints) == joints and not is_mediapipe(expected)
    return mediapipe_layout(joints, dims) if joints in LAYOUTS and not other else None


def name_joints(recording: Recording, expected: Layout | None) -> Recording:
    """Give a recording of unnamed joints MediaPipe's layout, if their number is one of its own.

    The face mesh is left out. A part whose visibility is never set has no confidences.
    """
    joints, dims = recording.keypoints.shape[2:]
    other = expected and len(expected.joints) == joints and not is_mediapipe(expected)
    if recording.layout or joints not in PARTS or other:
        return recording
    parts = [part for part in _parts(recording.keypoints) if len(part) not in FACES]
    order = np.concatenate(parts)
    layout = mediapipe_layout(len(order), dims)
    notes = [NO_FACE] * (len(order) < joints)
    if not (expected and expected.joints == layout.joints):
        notes.insert(0, f'{joints} unnamed joints are taken for those of MediaPipe, {layout.name}.')
    scores = recording.confidences
    named = replace(
        recording,
        keypoints=recording.keypoints[:, :, order],
        confidences=None if scores is None else reported([scores[..., part] for part in parts]),
        layout=layout,
        notes=(*recording.notes, *notes),
    )
    return as_expected(named, expected)


def reported(parts: list[np.ndarray]) -> np.ndarray:
    """Join the parts' visibilities [..., V]. MediaPipe writes an unset one as 0, which is NaN."""
    return np.concatenate([np.where((part > 0).any(), part, np.nan) for part in parts], -1)


def as_expected(recording: Recording, expected: Layout | None) -> Recording:
    """For a layout of one hand, make each hand of a recording that has two a track."""
    people, frames, joints, _ = recording.keypoints.shape
    one_hand = expected and len(expected.joints) == HAND and has_hands(expected)
    if not (
        one_hand and joints > HAND and recording.layout and has_hands(Layout.of(recording.layout))
    ):
        return recording

    def apart(values: np.ndarray) -> np.ndarray:
        hands = values[:, :, -2 * HAND :].reshape(people, frames, 2, HAND, *values.shape[3:])
        return hands.swapaxes(1, 2).reshape(2 * people, frames, HAND, *values.shape[3:])

    ids = recording.track_ids
    return replace(
        recording,
        keypoints=apart(recording.keypoints),
        confidences=None if recording.confidences is None else apart(recording.confidences),
        track_ids=ids and [f'{track} {side}' for track in ids for side in ('left', 'right')],
        layout=mediapipe_layout(HAND, recording.keypoints.shape[3]),
        slotted=False,
    )


def _parts(keypoints: np.ndarray) -> list[np.ndarray]:
    """The indices of the body, the face and the two hands, those of them that there are.

    Users join the parts in any order. In the right one, the face and the hands are each compact.
    """
    usual = PARTS[keypoints.shape[2]]
    if len(set(usual)) == 1:
        return np.split(np.arange(sum(usual)), len(usual))
    sample = keypoints[:, :: keypoints.shape[1] // 32 + 1, :, :2]
    points = np.nan_to_num(sample, posinf=0, neginf=0).astype(np.float64)

    def indices(sizes: tuple[int, ...]) -> list[np.ndarray]:
        return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])

    def extent(sizes: tuple[int, ...]) -> float:
        small = (part for part in indices(sizes) if len(part) != BODY)
        total = sum(np.ptp(points[:, :, part], axis=2).sum() for part in small)
        return total * (TIGHTER if sizes == usual else 1)

    best = min(dict.fromkeys(itertools.permutations(usual)), key=extent)
    return sorted(indices(best), key=lambda part: usual.index(len(part)))


def split_rows(rows: np.ndarray) -> np.ndarray | None:
    """Turn rows [T, V * C] into [T, V, C], if they have the length of some of MediaPipe's parts.

    In Holistic's usual rows the body alone has visibilities; the others then get an unset one.

    Example:
        >>> [split_rows(np.ones((9, width))).shape for width in (42, 126, 258, 1662)]
        [(9, 21, 2), (9, 42, 3), (9, 75, 4), (9, 543, 4)]
    """
    frames, width = rows.shape
    counts = [width // values for values in (4, 3, 2) if width / values in PARTS]
    if counts:
        # 84 numbers are two hands in 2-D, or one hand with the visibility that is never set.
        varies = len(counts) > 1 and len(np.unique(np.nan_to_num(rows[:, 3::4]))) > 2
        return rows.reshape(frames, counts[varies], width // counts[varies])
    joints = (width - BODY) // 3
    if width != 3 * joints + BODY or joints <= 2 * HAND or joints not in PARTS:
        return None
    start = _body_start(rows, PARTS[joints])
    body = rows[:, 3 * start : 3 * start + 4 * BODY].reshape(frames, BODY, 4)
    others = np.delete(rows, slice(3 * start, 3 * start + 4 * BODY), 1)
    others = np.pad(others.reshape(frames, joints - BODY, 3), [(0, 0), (0, 0), (0, 1)])
    return np.concatenate([body, others], 1)


def _body_start(rows: np.ndarray, parts: tuple[int, ...]) -> int:
    """How many landmarks come before the body, the one part whose every fourth value is a score."""
    subsets = (itertools.combinations(parts[1:], count) for count in range(len(parts)))

    def faults(start: int) -> int:
        body = rows[:, 3 * start : 3 * start + 4 * BODY]
        # A visibility lies in (0, 1]; a depth is often negative, and a missing part is zero.
        return int((~((body[:, 3::4] > 0) & (body[:, 3::4] <= 1))).sum())

    return min(sorted({sum(before) for before in itertools.chain(*subsets)}), key=faults)
