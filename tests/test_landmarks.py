"""Hands and Holistic: their layouts, and what a number of unnamed joints or values means."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from posefiles import holistic

from mmossar.formats import as_clip, read_labelled
from mmossar.runtime.inputs import Inputs
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.skeleton.names import layout_of_names
from mmossar.utils.errors import InputError

PARTS = holistic()
BODY, FACE, LEFT, RIGHT = PARTS.values()
POSES = np.concatenate([BODY, LEFT, RIGHT], 1)[None, ..., :3]


def flat(*parts):
    return np.concatenate([part.reshape(len(part), -1) for part in parts], 1)


def xyz(*parts):
    return [part[..., :3] for part in parts]


ROWS = {
    1662: (flat(BODY, *xyz(FACE, LEFT, RIGHT)), 'holistic75', POSES),
    1629: (flat(*xyz(BODY, FACE, LEFT, RIGHT)), 'holistic75', POSES),
    2172: (flat(BODY, FACE, LEFT, RIGHT), 'holistic75', POSES),
    2004: (flat(BODY, FACE), 'mediapipe33', POSES[:, :, :33]),
    258: (flat(BODY, *xyz(LEFT, RIGHT)), 'holistic75', POSES),
    225: (flat(*xyz(BODY, LEFT, RIGHT)), 'holistic75', POSES),
    126: (flat(*xyz(LEFT, RIGHT)), 'hands42', POSES[:, :, 33:]),
    84: (flat(LEFT[..., :2], RIGHT[..., :2]), 'hands42_2d', POSES[:, :, 33:, :2]),
    '84 with no visibility': (flat(RIGHT), 'hand21', POSES[:, :, 54:]),
    63: (flat(*xyz(RIGHT)), 'hand21', POSES[:, :, 54:]),
    42: (flat(RIGHT[..., :2]), 'hand21_2d', POSES[:, :, 54:, :2]),
}


@pytest.mark.parametrize('width', ROWS)
def test_the_length_of_a_row_tells_its_landmarks_in_files_arrays_and_frames(tmp_path, width):
    rows, name, poses = ROWS[width]
    np.savez(tmp_path / 'a.npz', keypoints=rows, label='wave')
    inputs = Inputs(Layout.of(name))

    (clip,), layout = read_labelled(tmp_path / 'a.npz')

    assert layout.name == name
    assert any('face mesh' in note for note in clip.notes) == (rows.shape[1] > 1000)
    assert_array_equal(clip.poses, poses)
    assert_array_equal([each.poses for each in inputs.clips(rows, 2)], [poses])
    assert_array_equal([each.poses for each in inputs.clips(np.stack([rows] * 2), 2)], [poses] * 2)
    assert_array_equal([inputs.frame(row, 'a') for row in rows], poses.swapaxes(0, 1))


@pytest.mark.parametrize('unseen', [None, 'left', 'right', 'face'])
def test_holistics_parts_are_found_in_any_order(unseen):
    parts = {name: part * (name != unseen) for name, part in PARTS.items()}
    expected = np.concatenate([parts[name] for name in ('body', 'left', 'right')], 1)[None, ..., :3]

    for order in itertools.permutations(parts):
        if order.index('left') < order.index('right'):
            stacked = np.concatenate(xyz(*map(parts.get, order)), 1)
            rows = flat(*(parts[name][..., : 3 + (name == 'body')] for name in order))
            assert_array_equal(as_clip(stacked, 'holistic75').poses, expected, str(order))
            assert_array_equal(as_clip(rows, 'holistic75').poses, expected, str(order))


def test_a_doubtful_joint_of_the_body_is_missing_beside_hands_with_no_visibility():
    body = BODY.copy()
    body[:, 27, 3] = 0.01

    poses = as_clip(flat(body, *xyz(LEFT, RIGHT)), 'holistic75').poses

    assert np.flatnonzero(~poses.any((0, 1, 3))).tolist() == [27]


def test_the_expected_layout_decides_between_two_readings():
    rows = ROWS[42][0]
    own = Layout([f'marker{at}' for at in range(14)], [0] * 14, dims=3)
    spine = Layout([f'marker{at}' for at in range(21)], [0] * 21, dims=2)

    assert_array_equal(as_clip(rows, own).poses, rows.reshape(1, -1, 14, 3))
    assert_array_equal(as_clip(rows, spine).poses, rows.reshape(1, -1, 21, 2))
    with pytest.raises(InputError, match=r'21 joints .*hand21_2d.*coco17'):
        as_clip(rows, 'coco17')


def test_a_depth_is_not_taken_for_a_confidence():
    assert_array_equal(as_clip(RIGHT[..., :3], 'hand21_2d').poses, POSES[:, :, 54:, :2])


def test_hands_and_bodies_convert_by_name():
    whole, holistic = Layout.of('wholebody133'), Layout.of('holistic75_2d')
    poses = np.random.default_rng(0).random((1, 2, 133, 2), np.float32)

    assert_array_equal(convert(poses, whole, holistic)[:, :, 33:], poses[:, :, 91:])
    assert_array_equal(convert(poses, whole, Layout.of('hands42_2d')), poses[:, :, 91:])
    assert_array_equal(as_clip(POSES, 'mediapipe33').poses, POSES[:, :, :33])
    assert_array_equal(as_clip(POSES, 'hands42_2d').poses, POSES[:, :, 33:, :2])
    hands = as_clip(POSES, 'hand21').poses
    assert {hand.tobytes() for hand in hands} == {hand.tobytes() for hand in xyz(LEFT, RIGHT)}


def test_mediapipes_names_for_a_hand_are_known():
    fingers = ['INDEX_FINGER', 'MIDDLE_FINGER', 'RING_FINGER', 'PINKY']
    names = ['WRIST', 'THUMB_CMC', 'THUMB_MCP', 'THUMB_IP', 'THUMB_TIP']
    names += [f'{finger}_{at}' for finger in fingers for at in ('MCP', 'PIP', 'DIP', 'TIP')]
    both = [f'{side}_{name}' for side in ('LEFT', 'RIGHT') for name in names]

    assert layout_of_names(tuple(names), 3) == (Layout.of('hand21'), tuple(range(21)))
    assert layout_of_names(tuple(both), 3) == (Layout.of('hands42'), tuple(range(42)))
