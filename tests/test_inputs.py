import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from posefiles import (
    WRITERS,
    by_frame,
    keypoints,
    table,
    write_alphapose,
    write_csv,
    write_npy,
    write_text,
)

from mmossar.datasets.prepare import prepare
from mmossar.formats import as_clip, read_frames, read_inputs, read_labelled
from mmossar.formats.reader import PoseReader
from mmossar.poses.clip import NO_FRAMES, NOBODY
from mmossar.registry import READERS
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

FORMATS = [name for name in READERS.names() if issubclass(READERS.find(name), PoseReader)]
every_format = pytest.mark.parametrize('name', FORMATS)
CROWDS = sorted(
    set(FORMATS) - {'BVH', 'C3D', 'DeepLabCut', 'Estimated', 'TRC'}
)  # These name their people.
every_tracker = pytest.mark.parametrize('name', sorted(set(CROWDS) - {'NumPy'}))
COCO, MEDIAPIPE = keypoints('coco17'), keypoints('mediapipe33')


def only(path, layout):
    (clip,) = read_inputs(path, layout)
    return clip


def through(name, folder, frames):
    layout, write = WRITERS[name]
    return only(write(folder / 'clip', frames), layout)


def values_for(name, **sizes):
    return keypoints(WRITERS[name][0], **sizes)


# Every format


@every_format
@pytest.mark.parametrize('frames', [1, 2, 5, 120])
def test_a_clip_of_any_length_comes_back_exactly(name, tmp_path, frames):
    values = values_for(name, frames=frames)

    assert_array_equal(
        through(name, tmp_path, by_frame(values)).poses, values[..., :-1], strict=True
    )


@every_format
def test_a_doubtful_or_not_finite_joint_is_missing(name, tmp_path):
    values = values_for(name)
    expected = values[..., :-1].copy()
    values[0, 2:5, 9, 0], values[0, 6, 4, 1], values[0, 7, 3, -1] = np.nan, np.inf, 0.04
    expected[0, 2:5, 9] = expected[0, 6, 4] = expected[0, 7, 3] = 0

    assert_array_equal(through(name, tmp_path, by_frame(values)).poses, expected)


@every_format
def test_empty_frames_leave_a_clip_but_stay_in_a_recording(name, tmp_path):
    layout, write = WRITERS[name]
    values = values_for(name, frames=30)
    values[:, :5] = values[:, 20] = 0
    path = write(tmp_path / 'clip', by_frame(values))

    assert_array_equal(only(path, layout).poses, np.delete(values, 20, 1)[:, 5:, :, :-1])
    assert_array_equal(list(read_frames(path, layout)), values.swapaxes(0, 1)[..., :-1])


@every_format
def test_a_clip_of_nobody_keeps_its_place_among_others(name, tmp_path):
    layout, write = WRITERS[name]
    good = by_frame(values_for(name))
    paths = [write(tmp_path / n, f) for n, f in zip('cba', [good, [[]] * 30, good])]

    assert [clip.skip for clip in read_inputs(paths, layout)] == [None, NOBODY, None]


@pytest.mark.parametrize('write', [write_csv, write_npy])
def test_a_clip_of_no_frames_is_an_error_and_is_skipped_in_training(tmp_path, write):
    path = write(tmp_path / 'wave/blank', [])
    write(tmp_path / 'clap/good', by_frame(COCO))

    with pytest.raises(InputError, match=r'blank.* has no frames'):
        only(path, 'coco17')
    assert [clip.skip for clip in read_labelled(tmp_path, 'coco17')[0]] == [NO_FRAMES, None]


@pytest.mark.parametrize('name', CROWDS)
def test_bystanders_change_nothing_but_the_count_of_dropped_people(name, tmp_path):
    values = values_for(name, frames=30, people=8)
    values[1, ..., :-1] *= 0.9
    values[1, 20:] = 0
    values[2:] = 0.25 * values[2:, :1]
    values[2:, :10] = values[2:, 20:] = 0
    alone = through(name, tmp_path / 'alone', by_frame(values[:2]))

    if name == 'NumPy':  # An array's people have their slots already.
        crowded = as_clip(values[::-1], 'coco17').keep(2)
    else:
        crowded = through(name, tmp_path / 'crowded', by_frame(values[::-1]))

    assert_array_equal(alone.poses, values[:2, ..., :-1])
    assert_array_equal(crowded.poses, alone.poses)
    assert (alone.dropped, crowded.dropped) == (0, 6)


@every_tracker
def test_people_keep_their_slots_in_any_order_and_through_a_gap(name, tmp_path):
    values = values_for(name, frames=20, people=3)
    values[..., :-1] *= np.reshape([1.1, 1.05, 1], (3, 1, 1, 1))
    values[2, 8:12] = 0
    rng = np.random.default_rng(0)
    frames = [[people[m] for m in rng.permutation(len(people))] for people in by_frame(values)]

    assert_array_equal(through(name, tmp_path, frames).poses, values[..., :-1])


@every_format
def test_a_file_cut_short_is_refused_by_name(name, tmp_path):
    layout, write = WRITERS[name]
    path = write(tmp_path / 'clip', by_frame(values_for(name)))
    file = sorted(path.iterdir())[3] if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:-200])

    with pytest.raises(InputError, match=file.name):
        only(path, layout)


@every_format
def test_a_file_over_the_limit_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(READERS.find(name), 'max_bytes', 100)

    with pytest.raises(InputError, match='over the limit'):
        through(name, tmp_path, by_frame(values_for(name)))


@every_format
def test_class_folders_give_labels_to_fit_and_to_prepare_alike(name, tmp_path):
    layout, write = WRITERS[name]
    for label, folder in enumerate(['clap', 'wave']):
        for person in ('ann', 'bob'):
            write(
                tmp_path / 'data' / folder / person / 'a', by_frame(values_for(name, label=label))
            )
        write_text(tmp_path / 'data' / folder / '.DS_Store', '\0')
        write_text(tmp_path / 'data' / folder / 'README.md', 'About')
    write_text(tmp_path / 'data/wave/notes.json', '{"camera": 1}')
    archive = shutil.make_archive(tmp_path / 'zipped', 'zip', tmp_path, 'data')
    store = prepare(tmp_path / 'data', tmp_path / 'store', layout)

    assert store.skipped == {'not read as poses': ['data/wave/notes']}
    for source in (tmp_path / 'data', archive, store.path):
        clips, found = read_labelled(source, layout if name == 'NumPy' else None)
        clips = [clip for clip in clips if not clip.skip]
        assert found == Layout.of(layout)
        assert [clip.label for clip in clips] == ['clap', 'clap', 'wave', 'wave']
        assert [clip.subject for clip in clips] == ['ann', 'bob'] * 2
        assert_array_equal(clips[3].poses, values_for(name, label=1)[..., :-1])


@pytest.mark.parametrize('name', ['AlphaPose', 'CSV', 'MMPose', 'NumPy', 'OpenPose'])
def test_2d_poses_for_a_3d_model_are_refused_with_both_shapes(name, tmp_path):
    layout, write = WRITERS[name]
    path = write(tmp_path / 'wave', by_frame(values_for(name)))
    joints = len(Layout.of(layout).joints)

    with pytest.raises(
        InputError, match=f'wave.*{joints} joints with . coo.*25 joints with 3.*--layout'
    ):
        only(path, 'ntu25')


def test_reading_loads_no_heavy_library(tmp_path):
    write_csv(tmp_path / 'wave/clip', by_frame(COCO))
    script = 'import sys, mmossar.formats as f; f.read_labelled(sys.argv[1]); print(*sys.modules)'

    modules = subprocess.check_output([sys.executable, '-c', script, tmp_path], text=True).split()

    assert 'mmossar.formats.readers.csv' in modules
    assert not {'torch', 'scipy', 'sklearn'} & set(modules)


# People


def test_a_lively_person_comes_before_a_slightly_larger_still_one():
    still = 1.05 * COCO[:, :1].repeat(12, 1)

    assert_array_equal(as_clip([still[0], COCO[0]], 'coco17').poses[0], COCO[0, ..., :2])


def test_a_tools_own_ids_are_followed_where_people_jump(tmp_path):
    values = keypoints('coco17', people=2)
    values[:, 6:] = values[::-1, 6:].copy()
    values[0, ..., :2] *= 1.1
    path = write_alphapose(tmp_path / 'clip', by_frame(values), ids=[[7, 3]] * 12)

    assert_array_equal(only(path, 'coco17').poses, values[..., :2])


def test_one_who_comes_after_another_has_left_takes_the_slot(tmp_path):
    values = keypoints('coco17', frames=20, people=3)
    values[2, ..., :2] *= 0.5
    values[1, ..., 0] += 9
    values[0, 10:] = values[1, :10] = values[2, 1:] = 0

    poses = through('MMPose', tmp_path, by_frame(values)).poses

    assert_array_equal(poses, [(values[0] + values[1])[..., :2], values[2, ..., :2]])


# Real files


@pytest.mark.parametrize(
    ('name', 'layout', 'frames', 'seen'),
    [
        ('alphapose/coco17.json', 'coco17', 122, [122]),
        ('alphapose/halpe26.json', 'halpe26', 1235, [1234, 76, 54]),
        ('mmpose/image_wholebody.json', 'wholebody133', 1, [1] * 6),
        ('ntu/S001C001P001R001A050.skeleton', 'ntu25', 74, [74, 74]),
        ('openpose', 'body25', 90, [71, 6, 2]),
        ('smarthome/WatchTV_p02_r03_v05_c05_Alphapose2d.npz', 'coco17', 1380, [1380]),
        ('smarthome/WatchTV_p02_r03_v05_c05_LCRNet2d.npz', 'coco17', 1379, [1379]),
        ('smarthome/WatchTV_p02_r03_v05_c05_OP2d.npz', 'coco17', 1380, [1376]),
    ],
)
def test_real_files_keep_every_detection(shared, tmp_path, name, layout, frames, seen):
    path = shared / 'data/formats' / name

    recording = np.array(list(read_frames(path, layout)))
    store = prepare(path, tmp_path / 'store', layout if 'smarthome' in name else None)

    assert len(recording) == frames
    assert sorted(recording.any((2, 3)).sum(0), reverse=True) == seen
    assert (len(store), store.layout.name) == (1, layout)


def test_real_alphapose_frames_are_in_the_order_of_their_numbers(shared):
    path = shared / 'data/formats/alphapose/coco17.json'
    entries = {entry['image_id']: entry['keypoints'] for entry in json.loads(path.read_bytes())}
    expected = np.float32([entries[f'{at}.jpg'] for at in range(122)]).reshape(1, 122, 17, 3)

    assert_array_equal(only(path, 'coco17').poses, expected[..., :2])


def test_real_3d_mmpose_people_stand_upright_for_a_kinect_model(shared):
    poses = only(shared / 'data/formats/mmpose/video_h36m_3d.json', 'kinect20').poses
    rise = (poses[:, :, 3] - poses[:, :, 0])[poses.any((2, 3))]

    assert poses.shape == (17, 5, 20, 3)
    assert np.median(rise[:, 1] / np.linalg.norm(rise, axis=1)) > 0.9


def test_a_first_take_with_no_hands_costs_the_others_none(tmp_path):
    def write(name, layout):
        titles = [f'{joint}_{axis}' for joint in Layout.of(layout).joints for axis in 'xyzv']
        write_text(tmp_path / name, table([titles, *keypoints(layout).reshape(12, -1).tolist()]))

    write('data/clap/a.csv', 'mediapipe33')
    write('data/wave/b.csv', 'holistic75')

    clips, layout = read_labelled(tmp_path / 'data')

    assert layout.name == 'holistic75'
    assert [clip.poses.any(-1).sum(-1).max() for clip in clips] == [33, 75]
    with pytest.raises(InputError, match='Give --layout holistic75 to keep all its joints'):
        prepare(tmp_path / 'data', tmp_path / 'store')
