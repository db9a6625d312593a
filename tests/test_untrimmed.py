"""Whole recordings and their intervals, from every kind of annotation."""

import json
import pickle

import numpy as np
import pytest
from annotationfiles import (
    ACTIONS,
    FILES,
    FPS,
    FRAMES,
    PER_FRAME,
    SECONDS,
    boris_project,
    eaf,
    table,
)
from numpy.testing import assert_array_equal
from posefiles import write_text
from postures import write_clips

from mmossar.formats import Recording, read_annotated, read_labelled
from mmossar.poses.clips import to_recording
from mmossar.poses.intervals import Interval, without_unlabelled
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

BODY = np.random.default_rng(0).uniform(100, 300, (17, 2))
POSES = (BODY + 30 * np.sin(np.arange(FRAMES) / 9)[:, None, None]).astype('f4')
TITLES = [f'{joint}_{axis}' for joint in Layout.of('coco17').joints for axis in 'xy']


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / 'my take.npy', POSES)
    return tmp_path


def read(source, **hints):
    return read_annotated(source, 'coco17', fps=FPS, **hints)[0]


def spans(source, **hints):
    return [[at[:3] for at in each.intervals] for each in read(source, **hints)]


@pytest.mark.parametrize('kind', FILES)
def test_each_kind_of_annotation_gives_the_same_recording_or_its_clips(folder, kind):
    name, text = FILES[kind]
    path = write_text(folder / name, text)

    (recording,) = read(folder)
    clips = [clip for clip in read_labelled(folder, 'coco17', fps=FPS)[0] if clip.label != 'SIL']

    assert [at[:3] for at in recording.intervals] == ACTIONS
    assert_array_equal(recording.keypoints[0], POSES)
    assert path.parent != folder or spans(path) == [ACTIONS]
    for clip, (start, stop, label) in zip(
        sorted(clips, key=lambda at: at.name), ACTIONS, strict=True
    ):
        assert clip.label == label
        assert_array_equal(clip.poses[0], POSES[start:stop])


def test_a_stray_blank_among_labels_for_each_frame_is_dropped_or_named(folder):
    def with_blank(labels):
        write_text(folder / 'my take.txt', '\n'.join([*labels[:20], '', *labels[20:]]) + '\n')
        return read(folder)[0]

    named, unnamed = with_blank([x or 'SIL' for x in PER_FRAME]), with_blank(PER_FRAME)

    assert [at[:3] for at in named.intervals] == ACTIONS and not named.warnings
    assert 'has 120 frames, but its file of labels has 121 lines' in unnamed.warnings[0]


def test_files_beside_their_recordings_are_read_together_and_the_rest_is_left_out(tmp_path):
    for name, label in ('ann', 'wave'), ('bob', 'Wave'), ('cy', None):
        write_text(tmp_path / f'poses/{name}/1.mp4', 'video')
        np.save(tmp_path / f'poses/{name}/1.npy', POSES)
        tiers = {('action', name): [(1, 2, label)] * bool(label)}
        write_text(tmp_path / f'elan/{name}/1.eaf', eaf(tiers, media='1.mp4'))

    recordings = read(tmp_path)

    assert [(each.name, each.subject) for each in recordings] == [
        ('poses/ann/1.npy', 'ann'),
        ('poses/bob/1.npy', 'bob'),
    ]
    assert spans(tmp_path) == [[(10, 20, 'wave')]] * 2
    assert 'The annotation leaves out 1 files: 1.npy' in recordings[0].notes


def test_the_user_chooses_among_tiers(folder):
    write_text(folder / 'a.eaf', eaf({('hands', ''): SECONDS, ('speech', ''): [(0, 9, 'hello')]}))

    assert spans(folder, columns=dict(label='Hands')) == [ACTIONS]
    assert spans(folder, columns=dict(ignore='sp*')) == [ACTIONS]
    with pytest.raises(InputError, match=r'tiers hands, speech may hold.*label=hands'):
        read(folder)
    with pytest.raises(InputError, match='Its tiers are: hands, speech'):
        read(folder, columns=dict(label='feet'))


def test_several_people_in_a_recording_are_its_tracks(folder):
    np.save(folder / 'my take.npy', [POSES, POSES + 400])
    write_text(folder / 'a.eaf', eaf({('a', '1'): SECONDS[:1], ('b', '0'): SECONDS[1:]}))
    assert [at.track for at in read(folder)[0].intervals] == [1, 0, 0]

    write_text(folder / 'a.eaf', eaf({('a', 'ann'): SECONDS[:1], ('b', 'bob'): SECONDS[1:]}))
    with pytest.raises(InputError, match='no track ann'):
        read(folder)
    assert spans(folder, columns=dict(ignore='participant')) == [ACTIONS]


def test_an_observation_runs_through_its_media_and_an_instant_is_widened(folder):
    np.save(folder / 'next.npy', POSES)
    events = [[time, '', 'clap', '', ''] for time in (0.5, 5, 6)]
    events += [[time, '', 'wave', '', ''] for time in (11, 14)]
    write_text(folder / 'a.boris', boris_project(events, ['my take.mp4', 'next.mp4']))

    assert spans(folder) == [
        [(0, 10, 'clap'), (45, 55, 'clap'), (55, 65, 'clap'), (110, 120, 'wave')],
        [(0, 20, 'wave')],
    ]


@pytest.mark.parametrize(
    ('name', 'text', 'cause'),
    [
        ('a.boris', boris_project([[1, '', 'wave', '', '']]), 'wave at 1 s lacks its start or'),
        ('a.boris', '{"observations": 3}', 'a.boris is damaged'),
        ('a.eaf', eaf()[:-9], 'a.eaf is damaged'),
        ('a.eaf', eaf().replace('\n', '<!DOCTYPE a [<!ENTITY b "c">]>'), 'document type'),
        ('a.eaf', eaf(media='lost.mp4'), 'lost.mp4 is not in'),
        ('a.eaf', eaf({('a', ''): []}), 'holds no annotation'),
        ('a.eaf', eaf({('a', ''): [(20, 30, 'wave')]}), 'ends after 11.9.* seconds'),
        ('my take.csv', 'start_s,end_s,label\n?,2,wave\n3,4,wave', 'line 2 has .* under start_s'),
        ('my take.txt', '\n'.join(PER_FRAME * 3), '120 frames, but its file of labels has'),
        ('my take.csv', FILES['numbered frames'][1].replace('\n9,', '\n?,'), 'rise evenly'),
        ('my take.txt', FILES['ELAN text in milliseconds'][1].replace('3500', '?', 1), 'not every'),
    ],
)
def test_a_faulty_annotation_is_refused(folder, name, text, cause):
    write_text(folder / name, text)

    with pytest.raises(InputError, match=cause):
        read(folder)


def test_two_annotations_of_one_recording_are_refused(folder):
    for kind in 'ELAN', 'BORIS':
        write_text(folder / FILES[kind][0], FILES[kind][1])

    with pytest.raises(InputError, match=r'both annotate my take\.npy'):
        read(folder)


def test_a_videos_folders_tell_which_recording_is_meant(tmp_path):
    videos = [f'C:\\study\\{name}\\1.mp4' for name in ('ann', 'bob')]
    project = json.loads(boris_project(media=videos[:1]))
    project['observations']['two'] = json.loads(boris_project(media=videos[1:]))['observations'][
        'one'
    ]
    write_text(tmp_path / 'a.boris', json.dumps(project))
    write_clips(tmp_path / 'ann', {'1': POSES})
    with pytest.raises(InputError, match=r'same time of ann/1\.npy twice'):
        read(tmp_path)

    write_clips(tmp_path / 'bob', {'1': POSES})
    assert [each.name for each in read(tmp_path)] == ['ann/1.npy', 'bob/1.npy']


def test_the_number_that_fills_the_time_between_others_is_background(folder):
    numbers = np.array([dict(wave=1).get(label, 2 * bool(label)) for label in PER_FRAME])
    np.save(folder / 'my take_labels.npy', numbers)

    assert spans(folder) == [[(10, 35, 1), (35, 50, 2), (82, 100, 1)]]
    assert len(spans(folder, background=[])[0]) == len(spans(folder, is_class=[0].count)[0]) == 6
    assert {label for *_, label in spans(folder, background=['1'])[0]} == {0, 2}

    np.save(folder / 'my take_labels.npy', np.where(numbers, numbers - 1, -1))
    assert spans(folder) == [[(10, 35, 0), (35, 50, 1), (82, 100, 0)]]


def test_a_column_of_labels_cuts_a_table_only_where_the_pose_jumps(tmp_path):
    def write(poses):
        rows = ([at, x, *pose.ravel()] for at, (x, pose) in enumerate(zip(PER_FRAME, poses)))
        return write_text(tmp_path / 'a.csv', table([['frame', 'action', *TITLES], *rows]))

    assert spans(write(POSES)) == [ACTIONS]
    listed = write_text(tmp_path / 'list.txt', 'file,label,start,stop\na.csv,bow,20,60')
    assert read_labelled(listed, 'coco17')[0][0].poses.shape[1] == 40
    listed.unlink()

    jumping = POSES + [[[80 * len(label)]] for label in PER_FRAME]
    recordings, clips, _ = read_annotated(write(jumping), 'coco17')
    assert (recordings, [clip.label for clip in clips if clip.label]) == (
        [],
        [label for *_, label in ACTIONS],
    )


def test_each_track_of_a_table_may_have_its_own_labels(tmp_path):
    rows = (
        [at, track, x if track == 7 else 'idle', *(pose + 100 * track).ravel()]
        for at, (x, pose) in enumerate(zip(PER_FRAME, POSES))
        for track in (3, 7)
    )
    write_text(tmp_path / 'a.csv', table([['frame', 'track', 'action', *TITLES], *rows]))

    assert [(*at[:3], at.track) for at in read(tmp_path)[0].intervals] == [
        (*action, '7') for action in ACTIONS
    ]


@pytest.mark.parametrize('kind', [list, np.array])
def test_a_pickle_holds_untrimmed_recordings_beside_clips(tmp_path, kind):
    segments = kind([[10, 35, 0], [82, 100, 1]])
    annotations = [
        dict(frame_dir='long', label=-1, segments=segments, keypoint=POSES[None], subject=4),
        dict(frame_dir='idle', label=-1, segments=kind([]), keypoint=POSES[None] + 1),
        dict(frame_dir='short', label=1, keypoint=POSES[None, :9]),
    ]
    (tmp_path / 'a.pkl').write_bytes(pickle.dumps(dict(annotations=annotations)))

    assert spans(tmp_path) == [[(10, 35, 0), (82, 100, 1)], []]
    assert [clip.name for clip in read_annotated(tmp_path, 'coco17')[1]] == ['short']
    assert [(each.name, each.label) for each in read_labelled(tmp_path, 'coco17')[0]] == [
        ('long[10:35]', 0),
        ('long[82:100]', 1),
        ('short', 1),
    ]


def test_a_file_of_background_has_no_interval_and_an_early_end_is_told(folder):
    np.save(folder / 'quiet.npy', POSES + 1)
    rows = [['my take', 'wave', at, at + 9] for at in (0, 10, 20)]
    header = ['file', 'label', 'start_frame', 'stop_frame']
    write_text(folder / 'a.csv', table([header, *rows, ['quiet', 'Background', '', '']]))

    early, quiet = read(folder)

    assert (len(early.intervals), quiet.intervals, quiet.warnings) == (3, [], ())
    assert 'end before its middle' in early.warnings[0]


def test_an_interval_with_no_label_blanks_its_own_track_but_no_action():
    intervals = [Interval(0, 3, 'wave', track=0), Interval(2, 5, track=0), Interval(7, 8)]
    recording = Recording('a', np.stack([POSES[:8]] * 2), slotted=True, intervals=intervals)

    kept = without_unlabelled(recording)

    assert kept.intervals == intervals[:1]
    assert np.argwhere(np.isnan(kept.keypoints[..., 0, 0])).tolist() == [
        [0, 3],
        [0, 4],
        [0, 7],
        [1, 7],
    ]


def test_pieces_are_joined_by_track():
    first = Recording('a', POSES[None, :2], track_ids=['x'])
    second = Recording('a', np.stack([POSES[5:7], POSES[2:4]]), None, ['y', 'x'], [2, 3])

    whole = to_recording(iter([first, second]), fps=5)

    assert (whole.track_ids, whole.frames.tolist(), whole.fps) == (['x', 'y'], [0, 1, 2, 3], 5)
    assert_array_equal(whole.keypoints, [POSES[:4], [*POSES[:2] * np.nan, *POSES[5:7]]])
