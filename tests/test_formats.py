import json
import os
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from rawfiles import (
    detection,
    motion,
    skeleton_text,
    write_msr,
    write_skeleton,
    write_smarthome,
    write_ucla,
    write_utd,
)

from mmossar.formats import Clip, read_clips, reader, reading
from mmossar.formats.readers import ntu
from mmossar.formats.readers.ntu_missing import MISSING
from mmossar.formats.safe import bounded
from mmossar.poses.clip import MAX_PEOPLE
from mmossar.registry import READERS
from mmossar.utils.errors import InputError

NTU_FILE = 'S001C001P001R001A001.skeleton'
SMARTHOME_FILE = 'Cook.Stir_p15_r03_v16_c03.json'
generated = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def people(count=1, frames=14, joints=25, label=0):
    return motion(label, np.random.default_rng(label), count, frames, joints)


def only(*paths):
    (clip,) = read_clips(*paths)
    return clip


def write_pickle(path, content, protocol=4):
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def write_annotation(path, poses):
    return write_pickle(path, dict(annotations=[dict(frame_dir='a', keypoint=poses[None])]))


def ctrgcn_rows(*clips):
    rows = np.zeros((len(clips), 20, 2, 25, 3), np.float32)
    for row, clip in zip(rows, clips):
        row[: clip.shape[1], : len(clip)] = clip.swapaxes(0, 1)
    return rows.reshape(len(clips), 20, 150)


def write_npz(path, poses):
    rows = ctrgcn_rows(poses[None])
    np.savez(path, x_train=rows, y_train=np.eye(1), x_test=rows[:0], y_test=np.eye(1)[:0])
    return path


# For each reader: its joints, and how to write one person [T, V, 3].
WRITERS = dict(
    CTRGCN=(25, write_npz),
    MMAction=(20, write_annotation),
    MSR=(20, write_msr),
    NTU=(25, lambda path, poses: write_skeleton(path, poses[None])),
    Smarthome=(13, write_smarthome),
    UCLA=(20, write_ucla),
    UTD=(20, write_utd),
)
# test_inputs.py has the formats of users' own clips, and the store.
DATA_SETS = [
    name for name in READERS.names() if not issubclass(READERS.find(name), reader.PoseReader)
]
every_reader = pytest.mark.parametrize('name', sorted(set(DATA_SETS) - {'Store'}))


def sample(name, folder, poses=None):
    joints, write = WRITERS[name]
    poses = people(joints=joints)[0] if poses is None else poses
    return write(folder / READERS.find(name).example, poses)


def file_joints(name, clip):
    return clip.poses[0, :, 12::-1] if name == 'Smarthome' else clip.poses[0]


# Every format


@every_reader
@generated
@given(frames=st.integers(1, 20), exponent=st.integers(-12, 12), seed=st.integers(0, 99))
def test_poses_come_back_exactly(name, tmp_path, frames, exponent, seed):
    shape = frames, WRITERS[name][0], 3
    poses = np.random.default_rng(seed).normal(0, 10.0**exponent, shape).astype(np.float32)

    clip = only(sample(name, tmp_path, poses))

    assert_array_equal(file_joints(name, clip), poses, strict=True)


@every_reader
def test_empty_frames_go_and_a_joint_that_is_not_finite_is_missing(name, tmp_path):
    poses = people(joints=WRITERS[name][0])[0]
    expected = poses[2:].copy()
    poses[:2], poses[5, 3, 0], poses[6, 4, 2] = 0, np.nan, np.inf
    expected[3, 3] = expected[4, 4] = 0

    assert_array_equal(file_joints(name, only(sample(name, tmp_path, poses))), expected)


@every_reader
def test_a_clip_of_nobody_is_marked(name, tmp_path):
    path = sample(name, tmp_path, np.zeros((3, WRITERS[name][0], 3)))

    assert only(path).skip == 'nobody is seen'


@every_reader
def test_a_zip_from_a_mac_reads_like_the_file(name, tmp_path):
    path = sample(name, tmp_path)
    with zipfile.ZipFile(tmp_path / 'all.ZIP', 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, f'données/{path.name}')
        archive.writestr(f'__MACOSX/données/._{path.name}', b'\0\5')
        archive.writestr('README.txt', 'About')

    assert_array_equal(only(tmp_path / 'all.ZIP').poses, only(path).poses)
    assert only(tmp_path).name == only(path).name  # once, although it is there twice


@every_reader
@generated
@given(share=st.floats(0, 0.99))
def test_a_truncated_file_is_refused_by_name(name, tmp_path, share):
    # MSR's files do not announce their length, so only a cut within a frame can show.
    path = sample(name, tmp_path, people(frames=1, joints=20)[0] if name == 'MSR' else None)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * (len(content) - 10))])

    with pytest.raises(InputError, match=f'{path.name}.* download it again'):
        only(path)


@every_reader
def test_a_file_over_the_limit_is_refused(name, tmp_path, monkeypatch):
    path = sample(name, tmp_path)
    monkeypatch.setattr(READERS.find(name), 'max_bytes', path.stat().st_size - 1)

    with pytest.raises(InputError, match='over the limit'):
        only(path)


@pytest.mark.parametrize('name', ['MSR', 'NTU', 'Smarthome', 'UCLA', 'UTD'])
def test_a_wrong_joint_count_is_refused(name, tmp_path):
    path = sample(name, tmp_path, people(joints=17)[0])

    with pytest.raises(InputError, match=rf'{path.name}.*(not|of) {WRITERS[name][0]}\b'):
        only(path)


@pytest.mark.parametrize('name', ['MSR', 'NTU', 'Smarthome', 'UCLA'])
def test_text_saved_on_windows_reads_the_same(name, tmp_path):
    path = sample(name, tmp_path)
    expected = only(path).poses
    text = path.read_text().replace(' ', ' \t') + '\n\n'
    path.write_text(text, encoding='utf-8-sig', newline='\r\n')

    assert_array_equal(only(path).poses, expected)


# Sources


def test_clips_come_in_natural_order_whatever_the_folders(tmp_path):
    for folder, action in [('a', 10), ('b', 2), ('b/c', 1), ('.hidden', 3)]:
        (tmp_path / folder).mkdir()
        write_utd(tmp_path / folder / f'a{action}_s1_t1_skeleton.mat', people(joints=20)[0])
    (tmp_path / 'b/loop').symlink_to(tmp_path)

    assert [clip.label for clip in read_clips(tmp_path)] == [0, 1, 9]


def test_two_different_clips_of_one_name_are_refused(tmp_path):
    for label in range(2):
        write_skeleton(tmp_path / str(label) / NTU_FILE, people(label=label))

    with pytest.raises(InputError, match='different clips named S001C001P001R001A001'):
        list(read_clips(tmp_path))


def test_a_missing_an_empty_and_a_mixed_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match='does not exist'):
        only(tmp_path / 'nothing')
    with pytest.raises(InputError, match='no file of a known format'):
        only(tmp_path)
    sample('NTU', tmp_path)
    sample('MMAction', tmp_path)
    with pytest.raises(InputError, match='different formats'):
        only(tmp_path)


def test_a_truncated_or_swelling_zip_is_refused(tmp_path, monkeypatch):
    path = tmp_path / 'all.zip'
    with zipfile.ZipFile(path, 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(NTU_FILE, ' ' * 10**6)
    monkeypatch.setattr(bounded, 'ANY_EXPANSION_UP_TO', 1000)
    with pytest.raises(InputError, match='expands to 1,000,000 bytes'):
        only(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match='cut short'):
        only(path)


def test_workers_give_the_same_clips_and_the_same_errors(tmp_path, monkeypatch):
    for action in range(1, 41):
        path = tmp_path / 'raw' / f'S001C001P001R001A{action:03}.skeleton'
        write_skeleton(path, people(frames=2, label=action))
    archive = shutil.make_archive(tmp_path / 'all', 'zip', tmp_path / 'raw')
    alone = list(read_clips(archive))
    for limit, value in dict(PARALLEL_FROM=0, BATCH=1, MAX_WORKERS=2).items():
        monkeypatch.setattr(reading, limit, value)

    together = list(read_clips(archive))

    assert [clip.name for clip in together] == [clip.name for clip in alone]
    assert_array_equal([clip.poses for clip in together], [clip.poses for clip in alone])
    path.write_text('')
    with pytest.raises(InputError, match=f'{path.name}.*it is empty'):
        list(read_clips(tmp_path / 'raw'))


@pytest.mark.parametrize(
    ('fields', 'cause'),
    [
        (dict(poses=np.ones((5, 20, 3))), r'shape \[5, 20, 3\]'),
        (dict(poses=np.ones((1, 5, 20, 4))), '2 or 3 coordinates'),
        (dict(poses=np.ones((MAX_PEOPLE + 1, 1, 20, 3))), 'order of its axes'),
        (dict(poses=people(), label=[1, 2]), 'one whole number or one name'),
    ],
)
def test_a_malformed_clip_is_refused(fields, cause):
    with pytest.raises(InputError, match=f'Clip wave.*{cause}'):
        Clip('wave', **fields)


# NTU


def actors(folder, *tracks):
    """Read a file of tracks, each its first frame and its poses."""
    frames = [{} for _ in range(max(start + len(poses) for start, poses in tracks))]
    for body, (start, poses) in enumerate(tracks):
        for frame, pose in zip(frames[start:], poses):
            frame[body] = pose
    (folder / NTU_FILE).write_text(skeleton_text(frames))
    return only(folder / NTU_FILE).poses


def test_ntu_puts_the_livelier_body_first_and_drops_a_third(tmp_path):
    body = people()[0]

    found = actors(tmp_path, (0, body / 2), (0, body), (0, body * 2))

    assert_array_equal(found, [body * 2, body])


def test_ntu_drops_brief_and_wide_bodies_however_lively(tmp_path):
    body = people()[0]
    table = 3 * body[..., [1, 0, 2]]

    assert_array_equal(actors(tmp_path, (0, table), (0, body), (1, 3 * body[:11])), [body])
    assert len(actors(tmp_path, (0, body), (1, 3 * body[:12]))) == 2


def test_ntu_keeps_one_body_when_all_look_false(tmp_path):
    body = people()[0]
    table = body[..., [1, 0, 2]]

    assert_array_equal(actors(tmp_path, (0, body[:3]), (0, body[:5])), [body[:5]])
    assert_array_equal(actors(tmp_path, (0, table), (0, 2 * table)), [2 * table])


def test_ntu_joins_a_person_who_returns_under_a_new_id(tmp_path):
    body = people()[0]

    assert_array_equal(actors(tmp_path, (0, body), (20, 2 * body)), [[*body, *(2 * body)]])


@generated
@given(st.lists(st.permutations([0, 1]), min_size=14, max_size=14))
def test_ntu_ignores_the_order_of_bodies_in_a_frame(tmp_path, orders):
    poses = people(2)
    poses[0] *= 2
    frames = [{body: poses[body, t] for body in order} for t, order in enumerate(orders)]
    (tmp_path / NTU_FILE).write_text(skeleton_text(frames))

    assert_array_equal(only(tmp_path).poses, poses)


def test_ntu_refuses_a_file_that_goes_on(tmp_path):
    path = sample('NTU', tmp_path)
    path.write_text(path.read_text() * 2)

    with pytest.raises(InputError, match='goes on after the 14 frames'):
        only(path)


def test_ntu_skips_listed_clips_unread(tmp_path):
    (tmp_path / 'S001C002P005R002A008.skeleton').write_text('broken')

    assert 'missing' in only(tmp_path).skip
    assert (len(MISSING), sum(name < 'S018' for name in MISSING)) == (535, 302)


@pytest.mark.parametrize(
    ('name', 'subsets'),
    [
        ('S002C002P038R001A060', ('xsub_train', 'xview_train', 'xset_train')),
        ('S001C001P040R002A001', ('xsub_val', 'xview_val', 'xset_val')),
        ('S031C003P103R001A120', ('xsub_train', 'xview_train', 'xset_val')),
        ('S032C001P104R001A061', ('xsub_val', 'xview_val', 'xset_train')),
    ],
)
def test_an_ntu_name_gives_the_sides(name, subsets):
    assert ntu.describe(name)['subsets'] == subsets
    assert ntu.describe(name)['label'] == int(name[-3:]) - 1


# MMAction2 and PYSKL


@pytest.mark.parametrize('protocol', range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize('dtype', ['float16', '>f4', 'float64'])
def test_a_pickle_reads_in_any_protocol_type_and_memory_order(tmp_path, protocol, dtype):
    poses = people(2).astype(dtype)
    shuffled = poses.swapaxes(0, 1).copy().swapaxes(0, 1)
    entries = [
        dict(frame_dir=np.str_(name), keypoint=keypoint, label=np.int64(7), subject='ann')
        for name, keypoint in zip('abc', [poses, np.asfortranarray(poses), shuffled])
    ]
    content = dict(split=dict(train=['a', 'b'], val=np.array(['c'])), annotations=entries)

    clips = list(read_clips(write_pickle(tmp_path / 'set.pkl', content, protocol)))

    assert [clip.subsets for clip in clips] == [('train',), ('train',), ('val',)]
    for clip in clips:
        assert (clip.label, clip.subject, clip.layout) == (7, 'ann', None)
        assert_array_equal(clip.poses, poses.astype(np.float32), strict=True)


@pytest.mark.parametrize('alone', [False, True])
def test_plain_ntu_annotations_get_their_sides_from_the_names(tmp_path, alone):
    entry = dict(frame_dir='S001C002P003R002A013', keypoint=people(), label=12)

    clip = only(write_pickle(tmp_path / 'val.pkl', entry if alone else [entry]))

    assert (clip.layout, clip.subject, clip.subsets[0]) == ('ntu25', 3, 'xsub_val')


@pytest.mark.parametrize(('coords', 'kept'), [(2, False), (3, True)])
def test_a_low_score_hides_a_joint_in_2d_alone(tmp_path, coords, kept):
    poses, scores = people()[..., :coords], np.ones((1, 14, 25))
    scores[..., 4] = 0.005
    entry = dict(frame_dir='a', keypoint=poses, keypoint_score=scores)

    clip = only(write_pickle(tmp_path / 'set.pkl', [entry]))

    assert clip.poses[:, :, 4].any() == kept
    assert_array_equal(clip.poses[:, :, 5:], poses[:, :, 5:])


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize('protocol', [0, 2, 5])
@pytest.mark.parametrize(
    'payload',
    [
        lambda mark: Call(os.mkdir, (mark,)),
        lambda mark: Call(eval, (f'open({mark!r}, "w").close()',)),
        lambda mark: Call(np.savetxt, (mark, [1])),
        lambda mark: np.array([Call(os.mkdir, (mark,))], object),
    ],
)
def test_a_pickle_cannot_run_code(tmp_path, payload, protocol):
    mark = tmp_path / 'ran'
    entry = dict(frame_dir='a', keypoint=people(), extra=payload(str(mark)))
    path = write_pickle(tmp_path / 'set.pkl', [entry], protocol)

    with pytest.raises(InputError, match=r'set\.pkl.*could run code'):
        only(path)

    assert not mark.exists()
    pickle.loads(path.read_bytes())
    assert mark.exists()


def test_a_pickle_cannot_refill_an_array(tmp_path):
    filled = Call(*people().__reduce_ex__(5)[:2], people().__reduce__()[2])
    path = write_pickle(tmp_path / 'set.pkl', [dict(frame_dir='a', keypoint=filled)], 5)

    with pytest.raises(InputError, match='fills one array twice'):
        only(path)


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (3, 'neither a dict nor a list'),
        (dict(weights=1), 'neither a dict nor a list'),
        ([dict(frame_dir='a')], 'missing required field `keypoint`'),
    ],
)
def test_another_kind_of_pickle_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        only(write_pickle(tmp_path / 'set.pkl', content))


# CTR-GCN


@pytest.mark.parametrize('save', [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ('stem', 'protocol'),
    dict(
        NTU60_CS='xsub', NTU60_CV='xview', NTU120_CSub='xsub', NTU120_CSet='xset', mine='given'
    ).items(),
)
def test_an_npz_loses_its_padding_and_its_copied_person(tmp_path, save, stem, protocol):
    one, two = people(frames=5), people(2, frames=20)
    save(
        tmp_path / f'{stem}.npz',
        x_train=ctrgcn_rows(one, two),
        y_train=np.eye(60)[[3, 59]],
        x_test=ctrgcn_rows(one[[0, 0]]),
        y_test=np.eye(60)[[0]],
    )

    clips = list(read_clips(tmp_path))

    assert [clip.label for clip in clips] == [3, 59, 0]
    assert [clip.subsets for clip in clips] == [(f'{protocol}_train',)] * 2 + [(f'{protocol}_val',)]
    for clip, poses in zip(clips, [one, two, one]):
        assert_array_equal(clip.poses, poses)


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (dict(kpts=np.ones(3)), 'no array y_train'),
        (dict(x_train=np.ones((1, 4, 120)), y_train=np.eye(1)), r'shape \[1, 4, 120\]'),
        (dict(x_train=np.ones((2, 4, 150)), y_train=np.eye(1)), 'for 1 labels'),
        (dict(y_train=np.zeros((1, 60))), 'one-hot'),
        (dict(y_train=np.array([{}])), 'could run code'),
    ],
)
def test_another_kind_of_npz_is_refused(tmp_path, content, cause):
    np.savez(tmp_path / 'NTU60_CS.npz', **content)

    with pytest.raises(InputError, match=cause):
        only(tmp_path)


def test_two_npz_files_of_one_protocol_are_refused(tmp_path):
    for stem in ('NTU60_CS', 'NTU120_CSub'):
        write_npz(tmp_path / f'{stem}.npz', people()[0])

    with pytest.raises(InputError, match='same protocol'):
        only(tmp_path)


# Smarthome, MSR and NW-UCLA


def test_smarthome_gains_a_neck_and_a_pelvis(tmp_path):
    poses = people(joints=13)[0]
    poses[0, 10] = 0

    found = only(write_smarthome(tmp_path / SMARTHOME_FILE, poses)).poses[0]

    assert_array_equal(found[1:, 13], poses[1:, [10, 11]].mean(1))
    assert_array_equal(found[:, 14], poses[:, [4, 5]].mean(1))
    assert not found[0, 13].any()


@pytest.mark.parametrize(('seen', 'second_wins'), [(14, True), (7, True), (6, False)])
def test_smarthome_takes_the_larger_body_unless_it_is_a_stray(tmp_path, seen, second_wins):
    small = people(joints=13)[0]
    frames = [[detection(p), detection(2 * p)][: 1 + (t < seen)] for t, p in enumerate(small)]
    (tmp_path / SMARTHOME_FILE).write_text(json.dumps(dict(frames=frames)))

    found = file_joints('Smarthome', only(tmp_path))

    assert_array_equal(found, 2 * small[:seen] if second_wins else small)


@pytest.mark.parametrize(
    ('name', 'file', 'label', 'subsets'),
    [
        ('Smarthome', 'Walk_p03_r00_v01_c01.json', 'Walk', 'xsub_train xview1_train xview2_train'),
        ('Smarthome', 'Walk_p02_r00_v01_c02_pose3d.json', 'Walk', 'xsub_val xview1_val xview2_val'),
        ('Smarthome', 'Cook.cut_p25_r00_01_c07.json', 'Cook.Cut', 'xsub_train xview2_train'),
        ('Smarthome', 'Walk_p04_r00_v01_c05.json', 'Walk', 'xsub_train'),
        ('MSR', 'a03_s02_e01_skeleton3D.txt', 2, 'xsub_val xsub557_val'),
        ('MSR', 'a13_s09_e03_skeleton3D.txt', 12, 'xsub_train'),
        ('UCLA', 'a12_s01_e00_v03.json', 9, 'xsub_train xview_dedup_val'),
        ('UCLA', 'a02_s02_e00_v01.json', 1, 'xsub_val xview_dedup_train'),
        ('UCLA', 'a02_s02_e00_v02.json', 1, ''),
        ('UTD', 'a27_s8_t4_skeleton.mat', 26, 'xsub_val'),
    ],
)
def test_a_name_gives_the_label_and_the_sides(tmp_path, name, file, label, subsets):
    clip = only(sample(name, tmp_path).rename(tmp_path / file))

    assert (clip.label, clip.subsets) == (label, tuple(subsets.split()))


def test_smarthome_reports_an_unlisted_class(tmp_path):
    path = sample('Smarthome', tmp_path).rename(tmp_path / 'Pour.Fromcup_p03_r00_v01_c01.json')

    assert only(path).skip == "Pour.Fromcup is not one of Smarthome's 31 classes"


# Real files


def test_real_ntu_files(shared):
    folder = shared / 'data/formats/ntu'
    listed = (folder / 'NTU_RGBD120_samples_with_missing_skeletons.txt').read_text().splitlines()

    shapes = [clip.poses.shape[:2] for clip in read_clips(folder)]

    assert shapes == [(1, 103), (1, 82), (2, 74), (2, 70), (1, 100), (1, 71), (1, 124)]
    assert set(' '.join(listed[3:]).split()) == MISSING


@pytest.mark.parametrize('name', ['utd_mhad', 'msr_action3d', 'nw_ucla'])
def test_real_raw_files_equal_their_pickle(shared, tmp_path, name):
    with tarfile.open(shared / 'data' / name / 'raw.tar.xz') as archive:
        archive.extractall(tmp_path, filter='data')
    raw = {clip.name: clip for clip in read_clips(tmp_path)}
    subsets = {subset for clip in raw.values() for subset in clip.subsets}

    for clip in read_clips(shared / 'data' / name / f'{name}.pkl'):
        twin = raw.pop(clip.name)
        assert np.array_equal(twin.poses, clip.poses)
        assert (twin.label, twin.subject) == (clip.label, clip.subject)
        assert set(twin.subsets) == set(clip.subsets) & subsets
    assert not raw
