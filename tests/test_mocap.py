"""TRC, C3D and BVH. What holds for every format is in ``test_inputs.py``."""

import numpy as np
import pytest
from mocapfiles import bvh_text, trc_text, write_bvh, write_c3d, write_trc
from numpy.testing import assert_allclose, assert_array_equal
from posefiles import write_text
from scipy.spatial.transform import Rotation

from mmossar.formats import read_frames, read_inputs, read_labelled
from mmossar.formats.file_index import FileIndex
from mmossar.formats.reader import Hints
from mmossar.skeleton import Layout
from mmossar.skeleton.mocap_names import joints_of_bones, joints_of_markers
from mmossar.utils.errors import InputError

LIMBS = ('shoulder', 'elbow', 'wrist', 'hip', 'knee', 'ankle', 'big_toe')
SIDED = [f'{side}_{joint}' for side in ('left', 'right') for joint in LIMBS]
POSE2SIM = [side + joint.title().replace('_', '') for side in 'LR' for joint in LIMBS]
GAIT = [side + at for side in 'LR' for at in ('SHO', 'ELB', 'WRA', 'ASI', 'KNE', 'ANK', 'TOE')]
HEIGHTS = [1.4, 1.1, 0.9, 0.9, 0.5, 0.1, 0.02]
BODY = np.array([[2 + x, y, 3] for x in (0.2, -0.2) for y in HEIGHTS])
POINTS = BODY + np.random.default_rng(0).normal(0, 0.01, (6, 14, 3))
Z_UP = POINTS[..., [0, 2, 1]] * [1, -1, 1]
markers = pytest.mark.parametrize('write', [write_trc, write_c3d])


def clip_of(path):
    ((_, clip),) = FileIndex([path], Hints()).read()
    return clip


@markers
@pytest.mark.parametrize('names', [POSE2SIM, GAIT])
def test_markers_come_with_their_names_and_rate_and_in_metres(tmp_path, write, names):
    clip = clip_of(write(tmp_path / 'a', 1000 * POINTS, names, unit='mm', fps=120))

    assert (clip.layout.joints, clip.fps) == ((*SIDED,), 120)
    assert clip.layout.pairs == tuple((at, at + 7) for at in range(7))
    assert_allclose(clip.poses[0], POINTS, atol=1e-6)


@markers
def test_a_model_of_another_layout_gets_the_same_joints_whichever_axis_is_up(tmp_path, write):
    paths = write(tmp_path / 'y', POINTS, POSE2SIM), write(tmp_path / 'z', Z_UP, GAIT)
    kinect = Layout.of('kinect20').joints

    for clip in read_inputs(paths, 'kinect20'):
        assert_allclose(clip.poses[0, :, kinect.index('right_knee')], POINTS[:, 11], atol=1e-6)
        assert_allclose(clip.poses[0, :, 0], POINTS[:, [3, 10]].mean(1), atol=1e-6)


def test_one_who_lies_on_the_floor_does_not_set_the_vertical(tmp_path):
    lying = POINTS + np.array([0, 2, -2.95])

    assert clip_of(write_trc(tmp_path / 'a', POINTS, GAIT)).layout.axes == 'x y z'
    assert clip_of(write_trc(tmp_path / 'a', lying, GAIT)).layout.axes is None


@markers
def test_subjects_are_tracks_and_props_and_unlabelled_markers_are_unused(tmp_path, write):
    names = [f'{who}:{name}' for who in ('Ann', 'Bob') for name in GAIT] + ['Box:lid', 'Ann:*30']
    path = write(tmp_path / 'a', np.concatenate([POINTS, POINTS + 1, POINTS[:, :2]], 1), names)
    table = write_text(tmp_path / 'list.csv', f'file,label,track\n{path.name},wave,bob')

    (clip,), _ = read_labelled(table)

    assert_allclose(clip.poses, [POINTS + 1], atol=1e-6)
    assert 'Unused markers: Box:lid, Ann:*30.' in clip.notes


def test_a_c3d_files_angles_are_no_joints(tmp_path):
    points = np.concatenate([POINTS, POINTS[:, :1]], 1)
    path = write_c3d(tmp_path / 'a', points, [*GAIT, 'LKneeAngles'], angles='LKneeAngles')

    assert clip_of(path).layout.joints == (*SIDED,)


GAPS = POINTS.copy()
GAPS[2, 3] = GAPS[4, 12:] = np.nan
CLEAN = trc_text(GAPS, POSE2SIM, first=151)
SAVED = dict(
    clean=CLEAN,
    windows='\ufeff' + CLEAN.replace('\n', '\t\r\n'),
    trimmed=''.join(line.rstrip() + '\n' for line in CLEAN.splitlines()),
    commas=CLEAN.replace('.', ','),
    spaces=trc_text(np.nan_to_num(GAPS), POSE2SIM).replace('\t', ' '),
    upper=CLEAN.upper(),
)


@pytest.mark.parametrize('form', SAVED)
def test_a_trc_files_gaps_stay_with_their_markers_however_it_was_saved(tmp_path, form):
    (path := tmp_path / 'a.TRC').write_bytes(SAVED[form].encode())
    clip = clip_of(path)

    assert_allclose(clip.poses[0], np.nan_to_num(GAPS), atol=1e-6)
    assert (len(clip.present), clip.fps, clip.warnings) == (6, 30, ())


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        (CLEAN.replace('LHip\t', ''), 'announces 14 markers, but names 13'),
        (CLEAN.replace('\n153', '\n151'), 'line 9 has a frame number that does not rise'),
        (CLEAN.replace('\n153\t', '\n153\t1\t2\t'), 'line 9 has 46 cells'),
        ('frame,x,y', 'no row that starts with Frame#'),
    ],
)
def test_a_faulty_trc_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        clip_of(write_text(tmp_path / 'a.trc', text))


def test_fewer_rows_than_announced_are_read_with_a_warning(tmp_path):
    clip = clip_of(write_text(tmp_path / 'a.trc', CLEAN.partition('154\t0.1\t')[0]))

    assert clip.poses.shape[1] == 3 and 'announces 6 frames, but has 3' in clip.warnings[0]


@pytest.mark.parametrize('write', [write_trc, write_c3d, write_bvh])
def test_a_long_file_comes_whole_through_its_pieces(tmp_path, write):
    points = np.random.default_rng(0).uniform(1, 2, (2100, 20, 3)).astype(np.float32)

    frames = list(read_frames(write(tmp_path / 'a', np.float64(points)), 'kinect20'))

    assert_array_equal(np.concatenate(frames), points)


@pytest.mark.parametrize('order', ['ZXY', 'ZYX', 'XYZ', 'YXZ'])
def test_bones_turn_in_the_order_of_their_channels(tmp_path, order):
    turns = ' '.join(f'{axis}rotation' for axis in order)
    hand = 'Bip01 L Hand', [0, 0, 3], '', [('', [1, 0, 0])]
    arm = 'Bip01 L Forearm', [9, 9, 9], f'Xposition Yposition Zposition {turns}', [hand]
    root = 'Bip01 Pelvis', [0, 0, 0], f'{turns} Zposition Xposition Yposition', [arm]
    motion = np.random.default_rng(0).uniform(-90, 90, (5, 12))
    motion[:, 3:9] /= 30
    motion[0, 3:6] = 0
    first, second = (Rotation.from_euler(order, motion[:, at : at + 3], True) for at in (0, 9))
    joints = [motion[:, [4, 5, 3]]]
    joints.append(joints[-1] + first.apply(motion[:, 6:9]))
    joints.append(joints[-1] + (first * second).apply([0, 0, 3]))
    joints.append(joints[-1] + (first * second).apply([1, 0, 0]))

    clip = clip_of(write_text(tmp_path / 'a.bvh', bvh_text(root, motion.tolist())))

    assert clip.layout.joints == ('pelvis', 'left_elbow', 'left_wrist', 'left_hand_end')
    assert (clip.layout.parents, clip.fps) == ((0, 0, 1, 2), 30)
    assert_allclose(clip.poses[0], np.stack(joints, 1), atol=1e-5)
    assert clip.poses.any(-1).all()


@pytest.mark.parametrize(
    'names',
    [
        '{S}Arm {S}ForeArm {S}Hand {S}UpLeg {S}Leg {S}Foot {S}ToeBase {S}Shoulder',
        '{S}Shoulder {S}Elbow {S}Wrist {S}Hip {S}Knee {S}Ankle {S}Toe {S}Collar',
        'upper_arm.{s} forearm.{s} hand.{s} thigh.{s} shin.{s} foot.{s} toe.{s} shoulder.{s}',
        'upperarm_{s} lowerarm_{s} hand_{s} thigh_{s} calf_{s} foot_{s} ball_{s} clavicle_{s}',
        '{s}humerus {s}radius {s}wrist {s}femur {s}tibia {s}foot {s}toes {s}clavicle',
    ],
)
def test_the_usual_rigs_give_the_same_joints(names):
    left, right = (names.format(S=side, s=side[0].lower()).split() for side in ('Left', 'Right'))
    joints = joints_of_bones(['root', 'Hips', *left, *right])

    assert [*joints[2:9], *joints[10:17]] == SIDED
    assert joints.index('pelvis') == 1 and len({*joints}) == 18


def test_a_joints_centre_counts_before_a_marker_near_it():
    assert joints_of_markers(['LASI', 'RASI', 'LHJC', 'RHJC'])[1:3] == ('right_asi', 'left_hip')


def test_pose2sims_file_is_read(shared):
    clip = clip_of(shared / 'cases/24-trc/wave.trc')

    assert (clip.poses.shape, clip.fps, clip.layout.axes) == ((1, 60, 14, 3), 30, 'x y z')
    assert_allclose(
        clip.poses[0, 0, clip.layout.joints.index('right_hip')], [0.1286, -0.16737, 2.7607], 1e-6
    )
