"""From recordings to clips and frames."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from posefiles import keypoints, write_text

from mmossar import InputError, Layout
from mmossar.datasets.synthetic import synthetic_clips
from mmossar.formats import Clip, Recording, as_clip
from mmossar.formats.layouts import as_layout
from mmossar.poses.clips import TOO_FAR, to_clips, to_frames
from mmossar.poses.intervals import Interval
from mmossar.poses.outliers import SENTINELS, drop_outliers
from mmossar.poses.vertical import AXES, vertical, with_vertical
from mmossar.registry import LAYOUTS

COCO, KINECT = Layout.of('coco17'), Layout.of('kinect20')
PAIR = keypoints('coco17', frames=40, people=2)[..., :2] * np.float32([[[[1.1]]], [[[1]]]])
BODIES = [clip.poses for clip in synthetic_clips(people=2, repeats=1)]


def detected(poses, ids=True, step=1, **facts):
    """The recording of a tool that lists each frame's people in any order."""
    frames, people = np.nonzero(poses.any((2, 3)).T)
    order = np.random.default_rng(0).permutation(len(frames))
    frames, people = frames[order], people[order]
    tracks = (10 + people).tolist() if ids else None
    empty = step * np.arange(poses.shape[1])
    found = poses[people, frames]
    return Recording.from_detections('a', step * frames, found, None, tracks, None, empty, **facts)


def in_pieces(recording, size):
    for start in range(0, len(recording.frames), size):
        window = slice(start, start + size)
        part = recording.keypoints[:, window]
        yield replace(recording, keypoints=part, frames=recording.frames[window])


def clip_of(source, **settings):
    (clip,) = to_clips(source, **settings)
    return clip


# Nothing is lost


def test_a_recording_keeps_bystanders_empty_frames_confidences_and_times():
    poses, scores = np.stack([PAIR[0, 0], PAIR[0, 1], PAIR[1, 0] / 9]), np.full((3, 17), 0.01)

    recording = Recording.from_detections(
        'a', [0, 2, 2], poses, scores, ['ann', 'ann', 'bob'], [5.0, 5.2, 5.2], empty=[1]
    )

    assert recording.track_ids == ['ann', 'bob']
    assert recording.fps == pytest.approx(10)
    assert_allclose(recording.times, [5, 5.1, 5.2])
    assert_array_equal(recording.keypoints[[0, 0, 1], [0, 2, 2]], poses)
    assert_array_equal(recording.confidences[[0, 0, 1], [0, 2, 2]], scores)


def test_a_confidence_that_is_not_reported_hides_nothing():
    scores = np.full((1, 40, 17), np.nan)
    scores[0, 3, 4] = 0

    poses = clip_of(Recording('a', PAIR[:1], scores)).poses

    assert np.argwhere(~poses.any(-1)).tolist() == [[0, 3, 4]]


@settings(deadline=None, max_examples=40, derandomize=True)
@given(st.integers(1, 40), st.booleans(), st.sampled_from([1, 3]), st.sets(st.integers(0, 39)))
def test_pieces_give_the_clip_of_the_whole(size, ids, step, empty):
    poses = PAIR.copy()
    poses[1, list(empty)] = 0
    recording = detected(poses, ids, step)

    whole, pieced = clip_of(recording), clip_of(in_pieces(recording, size))

    assert_array_equal(pieced.poses, whole.poses)
    assert_array_equal(pieced.present, whole.present)


@pytest.mark.parametrize('ids', [False, True])
@pytest.mark.parametrize('step', [1, 5])
def test_people_keep_their_slots_from_piece_to_piece(ids, step):
    poses = PAIR.copy()
    poses[1, 20:] += (poses[1, 20:] - poses[1, 20:].mean(1, keepdims=True)) / 2  # Now the larger.

    frames = np.array(list(to_frames(in_pieces(detected(poses, ids, step), 10), COCO)))

    assert len(frames) == 39 * step + 1
    assert frames.any((2, 3)).all()
    assert_array_equal(frames[::step].swapaxes(0, 1), poses)


def test_a_long_recording_that_is_out_of_order_is_a_clip_but_no_timeline():
    pieces = list(in_pieces(detected(PAIR), 10))[::-1]

    assert_array_equal(clip_of(pieces).poses, PAIR)
    with pytest.raises(InputError, match=r'frame 20 after frame 39.*Sort it'):
        list(to_frames(pieces, COCO))


def test_frames_that_were_not_sampled_are_filled_in_and_empty_ones_are_not():
    poses = PAIR[:1, :8].copy()
    poses[0, 4] = 0

    clip = clip_of(detected(poses, step=5))

    assert np.flatnonzero(~clip.present).tolist() == [18, 19, 20, 21, 22]
    assert_allclose(clip.poses[0, 2], 0.6 * poses[0, 0] + 0.4 * poses[0, 1], rtol=1e-6)


# Intervals


@pytest.mark.parametrize(
    ('interval', 'facts'),
    [
        (Interval(9, 21), {}),
        (Interval(0.3, 0.7, in_seconds=True), dict(fps=30)),
        (Interval(0.3, 0.7, in_seconds=True), dict(times=np.arange(40) / 30)),
        (Interval(0.3, 0.7, in_seconds=True), dict(times=np.round(np.arange(40) / 30, 2))),
        (Interval(0.3, 0.7, in_seconds=True), dict(times=1.7e9 + np.arange(40) / 30)),
    ],
)
def test_an_interval_in_frames_or_seconds_is_cut_out(interval, facts):
    recording = Recording('a', PAIR, slotted=True, label='all', **facts)

    clip = clip_of(recording, intervals=[interval._replace(label='wave', group='ann')])

    assert_array_equal(clip.poses, PAIR[:, 9:21])
    assert (clip.label, clip.subject, len(clip.present)) == ('wave', 'ann', 12)


def test_intervals_take_their_tracks_across_pieces():
    intervals = [Interval(5, 25, track='11'), Interval(20, track=10), Interval(0, 3)]

    clips = to_clips(in_pieces(detected(PAIR), 7), intervals=intervals)

    assert [clip.name for clip in clips] == ['a[5:25]#11', 'a[20:]#10', 'a[0:3]']
    for clip, poses in zip(clips, [PAIR[1:, 5:25], PAIR[:1, 20:], PAIR[:, :3]]):
        assert_array_equal(clip.poses, poses)


def test_intervals_count_the_empty_frames_of_a_third_partys_clip():
    poses = PAIR.copy()
    poses[:, :10] = 0

    assert_array_equal(
        clip_of(Clip('a', poses), intervals=[Interval(12, 15)]).poses, PAIR[:, 12:15]
    )


def test_the_users_frame_rate_serves_where_the_file_has_none():
    assert [clip_of(detected(PAIR, fps=own), fps=10).fps for own in (None, 25)] == [10, 25]


@pytest.mark.parametrize(
    ('interval', 'ids', 'cause'),
    [
        (Interval(40, 50), True, r'ends after 40 frames, and has no frame in \[40:50\]'),
        (Interval(20, 900), True, r'ends after 40 frames, long before the end of \[20:900\]'),
        (Interval(0.1, 0.5, in_seconds=True), True, 'does not state its frame rate.*--fps'),
        (Interval(track=3), True, 'no track 3. Choose from: 1[01], 1[01]'),
        (Interval(track=0), False, 'does not say who is who'),
    ],
)
def test_an_interval_that_does_not_fit_is_refused(interval, ids, cause):
    with pytest.raises(InputError, match=cause):
        to_clips(detected(PAIR, ids), intervals=[interval])


# Numbers that are no positions


@pytest.mark.parametrize('sentinel', [*SENTINELS, -2, -100, 65535, 1e10])
@pytest.mark.parametrize(('layout', 'scale'), [('kinect20', 1), ('coco17', 1), ('coco17', 300)])
def test_sentinels_are_missing_joints(sentinel, layout, scale):
    poses = scale * keypoints(layout)[..., :-1]
    hidden = np.random.default_rng(0).random(poses.shape[:-1])[..., None] < 0.4

    marked, blank = (as_clip(np.where(hidden, x, poses), layout) for x in (sentinel, np.nan))

    assert_array_equal(marked.poses, blank.poses)


@pytest.mark.parametrize('marks', [[0, -1], [-1, 250.5], [-1, -1, 0], [0, 0, -1], [999, 999, 0]])
def test_sentinels_may_differ_between_the_axes(marks):
    blank = np.random.default_rng(0).uniform(100, 400, (5, 17, len(marks))).round()
    marked = blank.copy()
    marked[:, 9:], blank[:, 9:] = marks, 0

    assert_array_equal(drop_outliers(marked), blank)


def test_whole_pixels_and_unit_lengths_are_no_sentinels():
    pixels = np.array([[-30.0, -30], [20, 20], [-1, 14], [31, -12], [7, 25]])
    unit = np.array([[0, -1], [0.3, -1.4], [-0.5, -0.9], [0.2, 0.8], [1, 1]])

    for pose in pixels, unit, pixels + 1040:
        assert drop_outliers(pose) is pose


@pytest.mark.parametrize('people', [1, 2])
def test_an_array_may_have_its_frames_before_its_people(people):
    rng = np.random.default_rng(0)
    poses = rng.uniform(1, 9, (people, 1, 17, 2)) + rng.normal(0, 0.05, (people, 120, 17, 2))

    assert_array_equal(*(as_clip(each, 'coco17').poses for each in (poses, poses.swapaxes(0, 1))))
    assert as_clip(rng.uniform(1, 9, (8, 1, 17, 2)), 'coco17').poses.shape[:2] == (8, 1)


@pytest.mark.parametrize('value', [-999, 40, 1e6, 3e38])
@pytest.mark.parametrize('where', [np.s_[0, 3, 7, 0], np.s_[0, :, 7, 1], np.s_[0, 3, 4:9]])
def test_wild_outliers_are_missing_joints(value, where):
    marked, blank = BODIES[0].copy(), BODIES[0].copy()
    marked[where], blank[where] = value, np.nan

    assert_array_equal(as_clip(marked, KINECT).poses, as_clip(blank, KINECT).poses)


def test_no_joint_of_a_sound_body_or_of_two_distant_hands_is_an_outlier():
    hands = np.random.default_rng(0).normal(0, 0.02, (9, 42, 2)) + 0.1
    hands[:, 21:] += 0.8
    hands[:, 30:34] = 0

    for poses in [*BODIES, hands]:
        assert drop_outliers(poses) is poses


@pytest.mark.parametrize('name', ['utd_mhad', 'nw_ucla', 'penn_action', 'sbu', 'sfinge3d'])
def test_real_joints_are_hardly_ever_outliers(shared, name):
    from mmossar.formats import read_clips

    clips = itertools.islice(read_clips(shared / 'data' / name / f'{name}.pkl'), 0, None, 5)
    seen = np.sum([[p.any(-1).sum() for p in (c.poses, drop_outliers(c.poses))] for c in clips], 0)

    assert seen[1] > (1 - 1e-4) * seen[0] > 0


@pytest.mark.parametrize('offset', [[4e5, 0, 5e6], [-2e3, 1e3, 0]])
def test_poses_far_from_the_origin_keep_their_digits(offset):
    far = BODIES[0].astype(np.float64) + offset

    poses = as_clip(far, KINECT).poses
    frames = np.array(list(to_frames(Recording('a', far), KINECT)))

    assert_allclose(poses - poses[0, 0, 0], BODIES[0] - BODIES[0][0, 0, 0], atol=1e-5)
    assert_array_equal(frames.swapaxes(0, 1), far)


def test_poses_that_float32_has_blurred_are_not_used():
    assert as_clip(np.float32(BODIES[0] + [4e5, 0, 5e6]), KINECT).skip == TOO_FAR


# Axes

OWN = Layout(KINECT.joints, KINECT.parents, dims=3)


@pytest.mark.parametrize('up', AXES[3])
def test_the_vertical_is_found_from_named_joints(up):
    basis = replace(OWN, axes=AXES[3][up]).basis

    found = with_vertical(OWN, [poses @ basis for poses in BODIES])

    assert vertical(found) == up
    assert np.linalg.det(found.basis) == 1
    assert Layout.of(json.loads(json.dumps(found.as_dict()))).axes == found.axes


@pytest.mark.parametrize('up', 'xyz')
def test_the_vertical_of_unnamed_joints_is_the_longest_axis(up):
    numbered = Layout([f'j{n}' for n in range(20)], KINECT.parents, dims=3)
    basis = replace(OWN, axes=AXES[3][up]).basis

    assert vertical(with_vertical(numbered, [poses @ basis for poses in BODIES])) == up


def test_bodies_overrule_a_built_in_layout_but_not_the_user_nor_by_lying_down():
    z_up, lying = ([p @ replace(OWN, axes=AXES[3][up]).basis for p in BODIES] for up in 'zx')

    assert vertical(with_vertical(KINECT, z_up)) == 'z'
    assert vertical(with_vertical(KINECT, lying)) == 'y'
    assert vertical(with_vertical(replace(OWN, axes='x y z'), z_up)) == 'y'


def test_stated_axes_turn_the_data_and_a_built_in_name_does_not():
    z_up = replace(KINECT, axes='x z -y')
    poses = BODIES[0] @ z_up.basis

    for own in (None, 'kinect20'):
        source = Recording('a', poses, layout=own)
        assert_array_equal(clip_of(source, layout=KINECT, stated=z_up).poses, BODIES[0])
        assert_array_equal(clip_of(source, layout=z_up, stated=KINECT).poses, poses)


@pytest.mark.parametrize('name', LAYOUTS.names())
def test_a_layout_is_stored_without_its_built_in_axes_and_gets_them_back(name):
    layout = Layout.of(name)

    assert list(layout.as_dict()) == ['joints', 'parents', 'pairs', 'dims', 'tree', 'name']
    assert vars(Layout.of(layout.as_dict())) == vars(layout)


# Layout files

ARMS = Layout(['neck', 'left_hand', 'right_hand'], [-1, 0, 0])


@pytest.mark.parametrize(
    ('name', 'text'),
    [
        ('a.json', '{"joints": ["neck", "left_hand", "right_hand"], "parents": [-1, 0, 0]}'),
        ('a.JSON', '\ufeff{"names": ["neck", "left_hand", "right_hand"], "parents": [null, 0, 0]}'),
        ('a.json', '{"parents": {"neck": null, "left_hand": "neck", "right_hand": "neck"}}'),
        ('a.json', json.dumps(ARMS.as_dict())),
        ('a.csv', 'neck,\nleft_hand,neck\nright_hand,neck\n'),
        ('a.csv', 'My arms\n\nParent;Joint\n-1;neck\n0;left_hand\n;\nNeck;right_hand\n'),
        ('a.txt', 'neck\nleft_hand neck\nright_hand neck\n'),
    ],
)
def test_a_layout_is_read_from_a_file(tmp_path, name, text):
    assert as_layout(str(write_text(tmp_path / name, text))) == ARMS


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('{"joints": ["a", "b"], "edges": []}', 'unknown field `edges`'),
        ('{"joints": ["a", "b"], "parents": [null, "c"]}', 'one parent for each joint'),
        ('{"joints": ["a"], "parents": [0], "axes": "up"}', 'Name each coordinate once'),
        ('{"joints": ["a"], "parents": [0], "axes": "x y", "dims": 3}', 'dims 3, but other axes'),
    ],
)
def test_a_faulty_layout_file_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=f'arms.json.*{cause}'):
        as_layout(write_text(tmp_path / 'arms.json', text))
