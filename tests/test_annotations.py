import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from posefiles import by_frame, keypoints, write_csv, write_npy, write_openpose, write_text
from rawfiles import motion, write_utd

from mmossar.formats import read_labelled
from mmossar.utils.errors import InputError

COCO = keypoints('coco17')


def facts(source, layout=None):
    return [
        (clip.label, clip.subject) for clip in read_labelled(source, layout)[0] if not clip.skip
    ]


@pytest.mark.parametrize('labels', [[2, 10], ['01', '02'], ['2', 'café']])
def test_folder_names_are_numbers_only_if_all_are(tmp_path, labels):
    for label in labels:
        write_csv(tmp_path / str(label) / 'a', by_frame(COCO))

    assert facts(tmp_path) == [(label, None) for label in labels]


def test_a_folder_of_frames_is_a_clip_and_formats_mix(tmp_path):
    write_openpose(tmp_path / 'clap/take1', by_frame(keypoints('body25')))
    write_csv(tmp_path / 'wave/a', by_frame(COCO))
    write_csv(tmp_path / 'loose', by_frame(COCO))

    clips, layout = read_labelled(tmp_path, 'coco17')

    assert sorted(facts(tmp_path)) == [('clap', None), ('wave', None)]
    assert [clip.skip for clip in clips if 'loose' in clip.name] == ['it has no label']
    assert {clip.poses.shape for clip in clips} == {(1, 12, len(layout.joints), 2)}


def test_a_data_set_keeps_its_labels_unless_sorted_into_classes(tmp_path):
    poses = motion(0, np.random.default_rng(0), joints=20)[0]
    for action, folder in [(1, 'swipe'), (4, 'clap')]:
        (tmp_path / folder).mkdir()
        write_utd(tmp_path / folder / f'a{action}_s3_t1_skeleton.mat', poses)
    assert facts(tmp_path) == [('swipe', 3), ('clap', 3)]

    write_utd(tmp_path / 'clap/a5_s3_t1_skeleton.mat', poses)
    assert facts(tmp_path) == [(0, 3), (3, 3), (4, 3)]


@pytest.mark.parametrize(
    ('folders', 'cause'),
    [
        (['train', 'val'], 'where classes'),
        (['Training set', 'test_data'], 'where classes'),
        ([''], 'no labels'),
    ],
)
def test_folders_that_are_no_classes_are_refused(tmp_path, folders, cause):
    for folder in folders:
        write_csv(tmp_path / folder / 'a', by_frame(COCO))

    with pytest.raises(InputError, match=cause):
        read_labelled(tmp_path)


@pytest.fixture
def listed(tmp_path):
    for name in 'ab':
        write_csv(tmp_path / 'poses' / name, by_frame(COCO))
    return tmp_path / 'list.csv'


@pytest.mark.parametrize(
    'text',
    [
        'file,label,group\nposes/a.csv,wave,1\nposes/b.csv,clap,2\n',
        'poses/a.csv,wave,1\nposes/b.csv,clap,2\nposes/a.csv,wave,1',
        '\ufeffMy clips\n\n;Person;Class;File name\n0;1.0; wave ;poses\\A.CSV\n;;;\n1;2.0;clap;b\n',
        'video\taction\tsubject_id\na.mp4\twave\t1\nb.mp4\tclap\t2\n',
    ],
)
def test_a_list_names_files_labels_and_groups(listed, text):
    listed.write_bytes(text.encode())

    assert facts(listed) == facts(listed.parent) == [('wave', 1), ('clap', 2)]


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('file,label\na,wave\nc,clap', 'line 3: c is not in'),
        ('file,label\na,wave\nposes/a.csv,clap', 'line 3: poses/a.csv was listed before'),
        ('file,label,anfang,ende\na,wave,0,5', 'anfang'),
    ],
)
def test_a_faulty_list_is_refused_with_its_line(listed, text, cause):
    with pytest.raises(InputError, match=cause):
        read_labelled(write_text(listed, text))


def test_spellings_of_one_label_are_one_class(listed):
    write_text(listed, 'file,label,group\na,wave,1.0e+00\nb,Wave.,NaN\n')

    assert facts(listed) == [('wave', 1), ('wave', None)]


# Intervals

LONG = keypoints('coco17', frames=120)
CUTS = [('wave', 30, 90), ('clap', 90, 105), ('wave', 36, 84)]


@pytest.fixture
def takes(tmp_path):
    for name in 'a', 'b':
        np.save(tmp_path / f'take_{name}.npy', LONG[0])
    return tmp_path


def rows(form, header='', bound=str):
    lines = [
        form.format(
            f=name, l=label, a=bound(start), b=bound(stop), n=bound(stop - start), z=stop - 1
        )
        for name, (label, start, stop) in zip(['take_a', 'take_a', 'take_b'], CUTS)
    ]
    return '\n'.join([header, *lines])


def cuts(source, **hints):
    """Each clip's label, and the frames of ``LONG`` that it holds."""
    found = []
    for clip in read_labelled(source, 'coco17', **hints)[0]:
        (start,) = np.flatnonzero((LONG[0, ..., :2] == clip.poses[0, 0]).all((1, 2)))
        found.append((clip.label, start, stop := start + clip.poses.shape[1]))
        assert_array_equal(clip.poses, LONG[:, start:stop, :, :2])
    return found


def seconds(frame):
    return f'{frame / 30:g}'


PLAIN = '{f}.npy,{l},{a},{b}'
FORMS = {
    **{
        titles: rows(PLAIN, f'file,label,{titles}', bound)
        for bound, pairs in [
            (str, 'start,stop From,To start_frame,end_frame BeginFrame,EndFrame in,out'),
            (float, 'onset,offset'),
            (seconds, 'time_start,time_end begin,end onset(s),offset(s) tstart,tend'),
            (lambda at: at * 100 // 3, 'start_ms,end_ms StartTime(ms),EndTime(ms)'),
            (lambda at: f'"{at * 100 // 3:,}"', 'begin_ms,stop_ms'),
            (lambda at: f'0:{at / 30:04.1f}', 'start,end'),
            (lambda at: f'"00:00:{at / 30:06.3f}"'.replace('.', ','), 'Start,End'),
            (lambda at: f'{at / 30} s', 'from,until'),
        ]
        for titles in pairs.split()
    },
    'ELAN': rows(PLAIN, 'file,label,Begin Time - ss.msec,End Time - ss.msec', seconds),
    'a duration': rows('{f},{l},{a},{n}', 'file,label,start,length'),
    'an offset and a duration': rows('{f},{l},{a},{n}', 'path,class,offset,duration', seconds),
    'a last frame': rows('{f},{l},{a},{z}', 'file,label,first_frame,last_frame'),
    'frames beside times': rows(
        '{f},{l},0:01,0:02,{a},{b}', 'video,action,start_time,end_time,start_frame,end_frame'
    ),
    'decimal commas': rows('{f};{l};{a};{b}', 'file;label;start;end', seconds).replace('.', ','),
    'no header': rows(PLAIN),
    'no header, in seconds': rows('{f},{a},{b},{l}', bound=seconds),
    'no header, with a group': rows('{f},{l},1,{a},{b}'),
    'a caption and no header': rows(PLAIN, 'My takes'),
    'spaces': rows('{f} {l} {a} {b}'),
    'videos': rows('C:\\videos\\{f}.MP4,{l},{a},{b}', 'video,label,start,stop'),
    'unknown titles': rows('{a},{b},{l},{f}', 'Videos\n\nstart,stop,sign,take'),
    'facts': rows('{f},{l},{a},{b},0.9,left', 'file,label,start,stop,agreement,hand'),
    'blocks': 'take_a\nwave: 30 90\nclap: 90 105\n\ntake_b\nwave: 36 84\n',
}


@pytest.mark.parametrize('form', FORMS)
@pytest.mark.parametrize('name', ['labels.csv', 'labels.txt'])
def test_intervals_are_cut_however_they_are_written(takes, form, name):
    write_text(takes / name, FORMS[form])

    assert cuts(takes / name, fps=30) == cuts(takes, fps=30) == CUTS


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        (rows(PLAIN, 'file,label,Anfang,Ende'), 'Anfang, Ende may bound intervals.*--columns'),
        (rows(PLAIN, 'Datei,Klasse,Anfang,Ende'), 'Anfang, Ende may bound intervals'),
        (rows(PLAIN, 'file,label,start,Ende'), 'Ende may bound intervals'),
        (rows('{f},{l},{a}', 'file,label,time_to_rest'), 'time_to_rest may bound intervals'),
        (rows('{l},{a},{b}', 'label,start,stop'), 'no column names files'),
        (rows('{f},{l},{a}', 'file,label,frame'), 'frame may bound intervals'),
        (rows('{f},{l},{a}-{b}', 'file,label,frames'), 'frames may bound intervals'),
        (rows('{f},{l},{b},{n}', 'file,label,end,duration'), 'duration may bound intervals'),
        (rows('{f},{l},{a}', 'file,label,start'), 'line 3: take_a was listed before'),
        (rows('{f},{l},{a},{n}'), 'no header to say what column 4 is'),
        (rows('{f},{l},{a}-{b}'), 'no header to say what column 3 is'),
        (rows('{f},{a},{b}'), 'a label and a group, or a start and a stop'),
        (rows(PLAIN + ',1,2', 'file,label,start1,end1,start2,end2'), 'may both be the start'),
        (rows(PLAIN, 'file,label,start_frame,end_s'), 'one unit'),
        (rows(PLAIN, 'file,label,start_frame,end_frame', seconds), "line 4 has '1.2'"),
        (rows(PLAIN, 'file,label,start,stop', '00:00:01:{}'.format), 'line 2 has .*a time'),
        (rows(PLAIN, 'file,label,start,stop', lambda at: at * 100 // 3), 'no frame.*start_ms'),
        (rows('{f},{l},x,{a},{b}', 'file,sign,who,start,stop'), 'sign, who may be the label'),
        ('file,label,start,stop\ntake_a,wave,1,3', 'both as frames and as seconds.*start_frame'),
        ('file;label;start;stop\ntake_a;wave;900;1.200', 'seconds, or thousands of frames'),
        ('file,label,start_s,stop_s\ntake_a,wave,1,3', 'in seconds.*--fps'),
        ('file,label,start,stop\ntake_a,wave,90,30', 'line 2 has the frames 90 to 30'),
        ('file,label,start,stop\ntake_a,wave,30,90\n,clap,90,99', 'line 3 names no file'),
        ('lost,wave,30,90\ntake_a,wave,30,90', 'line 1: lost is not in'),
        ('take_a\n30 90\n\ntake_b\n35 85', 'has no labels'),
    ],
)
def test_a_table_that_is_not_understood_is_never_half_read(takes, text, cause):
    write_text(takes / 'labels.csv', text)

    with pytest.raises(InputError, match=cause):
        read_labelled(takes, 'coco17')


def test_the_user_names_the_columns_and_the_decisions_are_told(takes):
    write_text(takes / 'a.csv', rows(PLAIN + ',7,x', 'Datei,Klasse,Anfang,Ende,Nr,Ort'))
    columns = dict(start='anfang', stop='Ende', label='Klasse', ignore='Nr')
    clip = read_labelled(takes, 'coco17', columns=columns)[0][0]

    assert cuts(takes, columns=columns) == CUTS
    assert clip.name == 'take_a.npy[30:90]'
    assert clip.notes[-1] == (
        'a.csv: file = column Datei, label = column Klasse, start = column Anfang, '
        'stop = column Ende; in frames; unused columns: Ort'
    )
    with pytest.raises(InputError, match=r'no column Beginn\. Choose from: Datei'):
        cuts(takes, columns=dict(start='Beginn'))


def test_columns_that_the_table_takes_are_not_asked_of_the_pose_tables(tmp_path):
    write_csv(tmp_path / 'a', by_frame(LONG))
    write_text(tmp_path / 'list.csv', 'file,Klasse,Nr,start,stop\na,wave,7,30,90')

    assert cuts(tmp_path, columns=dict(label='Klasse', ignore='Nr')) == CUTS[:1]


def test_a_label_may_be_a_word_that_is_also_a_title(takes):
    write_text(takes / 'a.csv', 'take_a,stop,30,90\ntake_b,name,36,84')

    assert cuts(takes) == [('stop', 30, 90), ('name', 36, 84)]


def test_a_track_chooses_the_person(tmp_path):
    values = keypoints('coco17', frames=120, people=2)
    np.save(tmp_path / 'a.npy', values)
    write_text(tmp_path / 'a.csv', 'file,label,start,stop,track\na,wave,30,90,1\na,clap,30,90,0')

    clips, _ = read_labelled(tmp_path, 'coco17')

    assert_array_equal([clip.poses[0] for clip in clips], values[::-1, 30:90, :, :2])


@pytest.mark.parametrize('name', ['a.mp4.npy', 'results_a.npy', 'A_keypoints.npy', 'poses/a.npy'])
def test_a_videos_name_finds_its_poses_though_the_video_lies_there_too(tmp_path, name):
    write_text(tmp_path / 'a.mp4', 'video')
    write_npy(tmp_path / name, by_frame(LONG))
    write_text(tmp_path / 'a.csv', 'video,label,start,stop\na.mp4,wave,30,90')

    assert cuts(tmp_path) == CUTS[:1]


@pytest.fixture
def classes(tmp_path):
    for name in 'wave/a', 'wave/c', 'clap/b':
        write_npy(tmp_path / 'data' / name, by_frame(LONG))
    return tmp_path / 'data'


def test_intervals_without_labels_take_them_from_the_folders(classes):
    write_text(classes / 'ranges.txt', 'a\n30 90\n\nb\n90 105\n')

    assert cuts(classes) == CUTS[:2]


def test_a_list_below_the_top_or_in_an_archive_is_not_passed_over(classes):
    lists = [
        write_text(classes / 'wave/ranges.txt', 'a\n30 90'),
        write_text(classes / 'clap/ranges.txt', 'b\n90 105'),
    ]
    archive = shutil.make_archive(classes, 'zip', classes)

    assert cuts(lists) == CUTS[:2]
    for source in classes, archive:
        with pytest.raises(InputError, match=r'ranges\.txt lists clips'):
            cuts(source)


@pytest.mark.parametrize(
    'text',
    [
        'name,label\nwave,0\nclap,1',
        '0 wave\n1 clap',
        'clap,1\nwave,0',
        'wave/a\nclap/b',
        'file,age,comment\nwave/a.npy,31,blurred',
        'We filmed\na wave and a clap\nin 2020, from 9 to 5.',
    ],
)
def test_other_text_beside_the_class_folders_changes_nothing(classes, text):
    write_text(classes / 'about.txt', text)

    assert [label for label, _ in facts(classes, 'coco17')] == ['wave', 'clap', 'wave']


def test_a_table_of_some_files_names_the_others_and_must_title_its_labels(classes):
    write_text(classes / 'a.csv', 'file,reason\nwave/a.npy,blurred')

    with pytest.raises(InputError, match='label=reason, or move it away'):
        facts(classes, 'coco17')
    clips, _ = read_labelled(classes, 'coco17', columns=dict(ignore='reason'))
    assert [clip.label for clip in clips if not clip.skip] == ['wave', 'clap', 'wave']
    (clip,), _ = read_labelled(classes, 'coco17', columns=dict(label='reason'))
    assert clip.notes[-1] == 'a.csv leaves out 2 files: b.npy, c.npy'
