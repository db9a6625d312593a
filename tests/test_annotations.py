import numpy as np
import pytest
from numpy.testing import assert_array_equal
from posefiles import by_frame, keypoints, write_csv, write_openpose, write_text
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
    ('folders', 'cause'), [(['train', 'val'], 'where classes'), ([''], 'no labels')]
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


@pytest.mark.parametrize('header', ['file,label,start,stop', 'File,Class,From,To', ''])
def test_rows_cut_their_intervals_from_a_recording(listed, header):
    clips, _ = read_labelled(write_text(listed, header + '\na,wave,1,5\na,clap,5,12'))

    assert [(clip.name, clip.label) for clip in clips] == [('a[1:5]', 'wave'), ('a[5:12]', 'clap')]
    assert_array_equal(clips[0].poses, COCO[:, 1:5, :, :2])
