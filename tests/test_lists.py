import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from videofiles import number_of, numbered, write_frames, write_video

from mmossar.datasets.videos import VideoStore, open_videos
from mmossar.utils.errors import InputError


def opened(folder, text, name='train.txt', **reading):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return VideoStore(folder, **dict(frames=3, spans=3, size=32, crop=32) | reading)


def write_vectors(folder, frames, width=5):
    folder.mkdir()
    for number in range(frames):
        torch.save(torch.full((width,), float(number)), folder / f'img_{number + 1:05}.t7')


@pytest.fixture
def two(tmp_path):
    for name in 'take 2', 'é b.mp4':
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    'text',
    [
        'take 2 0\né b.mp4 1',
        '\ufefftake 2\t0\r\n\r\n  é b.mp4   1  \r\n\r\n',
        '# path label\r"take 2" 0\r.\\é b.mp4 1\r',
        'take 2 0\r\né b.mp4 1\r\n'.encode('utf-16'),
        'take 2 30 0\né b.mp4 31 1\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_typed(text, two):
    store = opened(two, text)
    assert (store.names, store.labels) == (['take 2', 'é b.mp4'], [0, 1])


@pytest.mark.parametrize(
    'text',
    [
        'file,label,subject,start,stop\ntake 2,run,7,0,9.0\né b.mp4,1.0,,,\n',
        'My videos;;;;\r\n\r\nStop; Path ;Label;Subject;note\r\n9;"take 2";run;7;\r\n;;;;\r\n'
        ';é b.mp4;1;;x\r\n',
    ],
)
def test_a_table_is_read_by_its_headings(text, two):
    store = opened(two, text, 'train.csv')

    assert store.names == ['take 2[0:9]', 'é b.mp4']
    assert (store.labels, store.subjects) == (['run', 1], [7, None])


def test_labels_may_be_names_or_absent(two):
    assert opened(two, 'take 2 run\né b.mp4 walk').labels == ['run', 'walk']
    assert opened(two, 'take 2\né b.mp4').labels == [None, None]


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.from_regex(r'[a-c1-3][a-c1-3 ]{0,6}[a-c1-3]', fullmatch=True), st.integers(0, 3))
def test_the_disk_decides_where_a_path_ends(tmp_path_factory, name, columns):
    folder = tmp_path_factory.mktemp('list')
    (folder / name).touch()
    store = opened(folder, ' '.join([name, *['4', '9', '1'][3 - columns :]]))

    assert store.names == [name + '[4:9]' * (columns == 3)]
    assert store.labels == [1 if columns else None]


@pytest.mark.parametrize(
    ('name', 'text', 'cause'),
    [
        ('a.txt', 'take 2 0\n\nlonely', 'line 3 does not have the form'),
        ('a.txt', 'take 2 0 5 1\ntake 2 x 5 1', 'line 2 does not have the form'),
        ('a.txt', 'take 2 0 5 1\ntake 2 5 5 1', 'line 2 has the frames 5 to 5'),
        ('a.txt', 'take 2 0\né b.mp4\ntake 2 1', 'line 2 does not have the form'),
        ('a.txt', 'take 2\né b.mp4 1\ntake 2', 'line 2 does not have the form'),
        ('a.csv', 'file,label\ntake 2,a,b', 'line 2 has 3 cells'),
        ('a.csv', 'file,start\ntake 2,-1', 'line 2 has the frames -1'),
        pytest.param('a.csv', 'file\n' + 'a' * 256, 'line 2 .* too long', id='long'),
        ('a.csv', 'file,from,to\ntake 2,1,9', 'may be frames or seconds'),
        ('a.csv', 'file,label,von,bis\ntake 2,a,1,9', 'von, bis may bound'),
        ('a.txt', '', 'holds no list'),
        ('a.txt', 'Some notes on the videos.', 'holds no list'),
    ],
)
def test_a_wrong_list_is_refused_with_its_line(name, text, cause, two):
    with pytest.raises(InputError, match=cause):
        opened(two, text, name)


def test_lists_are_subsets_and_other_text_is_passed_over(two):
    (two / 'README.txt').write_text('Filmed in 2020\nby us.')
    (two / 'classInd.txt').write_text('1 run\n2 walk')
    (two / 'scores.csv').write_text('epoch,loss\n1,2')
    opened(two, 'take 2 0\né b.mp4 1')
    store = opened(two, 'é b.mp4 5', 'splits/test.txt')

    assert {name: ids.tolist() for name, ids in store.subsets.items()} == {
        'splits/test': [0],
        'train': [1, 2],
    }
    assert store.labels == [5, 0, 1] and store.originals.tolist() == [0, 1, 0]


def test_frames_come_in_the_order_of_their_numbers_and_from_the_rows_range(tmp_path):
    write_frames(tmp_path / 'a.avi', 31)
    write_video(tmp_path / 'b.mp4', [numbered(i, 32, 32) for i in range(31)])
    store = opened(tmp_path, 'a.avi 0 31 0\nb.mp4 0 99 0\na.avi 8 15 0\nb.mp4 8 15 0')
    clips = store.gather(range(4))

    assert clips.shape == (4, 1, 3, 32, 32, 3) and clips.dtype == np.uint8
    assert [[number_of(frame) for frame in clip[0]] for clip in clips] == [
        *[[5, 15, 25]] * 2,
        *[[9, 11, 13]] * 2,
    ]


@pytest.mark.parametrize('name', ['a.mp4', 'a.mkv', 'a.ts'])
def test_seconds_follow_the_videos_own_times(tmp_path, name):
    write_video(
        tmp_path / name,
        [numbered(i, 32, 32) for i in range(40)],
        times=[*range(20), *range(20, 120, 5)],
    )
    store = opened(
        tmp_path, f'file,label,from,to\n{name},a,0.4,0.52\n{name},b,0:01,0:01.6', 'a.csv'
    )

    assert store.names == [f'{name}[0.4s:0.52s]', f'{name}[1s:1.6s]']
    found = [[number_of(frame) for frame in clip[0]] for clip in store.gather([0, 1])]
    assert found == [[10, 11, 12], [21, 22, 23]]


def test_frames_in_a_folder_have_no_seconds(tmp_path):
    write_frames(tmp_path / 'a', 3)
    with pytest.raises(InputError, match='no times'):
        opened(tmp_path, 'file,start_s,stop_s\na,0,1', 'a.csv').gather([0])


def test_the_crop_is_the_middle_of_the_scaled_frame(tmp_path):
    pixels = np.zeros((1, 40, 120, 3), np.uint8)
    pixels[:, 8:32, 48:72] = 255
    write_video(tmp_path / 'a.mkv', pixels, 'ffv1')

    assert opened(tmp_path, 'a.mkv 0', size=20, crop=10).gather([0]).min() > 240
    assert opened(tmp_path, 'a.mkv 0', size=20, crop=20).gather([0]).mean() == pytest.approx(
        0.36 * 255, abs=2
    )


def test_a_prefix_is_replaced_by_the_root(tmp_path):
    write_video(tmp_path / 'disk/run/a.mp4', 4)
    (lists := tmp_path / 'lists').mkdir()
    with pytest.raises(InputError, match=r'/old/place/run/a.mp4 does not exist.*prefix'):
        opened(lists, '/old/place/run/a.mp4 0').gather([0])
    store = opened(lists, '/old/place/run/a.mp4 0', prefix='/old/place/', root=tmp_path / 'disk')

    assert store.names == ['run/a.mp4'] and store.gather([0]).shape[2] == 3


def test_a_range_past_the_end_and_a_broken_image_are_named(tmp_path):
    folder = write_frames(tmp_path / 'a', 3)
    (folder / '2.jpg').write_bytes((folder / '2.jpg').read_bytes()[:300])
    store = opened(tmp_path, 'a 3 9 0\na 0 3 0')

    for row, cause in enumerate([r'has 3 frames, so \[3:9\]', '2.jpg is not a whole image']):
        with pytest.raises(InputError, match=cause):
            store.gather([row])


def test_folders_of_vectors_are_features_and_never_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / 'ran',)

    for name, width in dict(a=5, b=5, c=6).items():
        write_vectors(tmp_path / name, 7, width)
    (tmp_path / 'b/img_00002.t7').write_bytes(pickle.dumps(Touch(), 2))
    store = opened(tmp_path, 'a 7 0\nb 7 11\nc 7 1')

    assert store.coords == 5 and store.gather([0])[0, 0, :, 0, 0].tolist() == [1, 3, 5]
    for row, cause in (1, 'img_00002.t7 is not one finite vector'), (2, 'has 6 channels'):
        with pytest.raises(InputError, match=cause):
            store.gather([row])
    assert not (tmp_path / 'ran').exists()


def test_the_digest_follows_the_videos_but_not_their_place(tmp_path):
    write_video(tmp_path / 'old/a.mp4', 4)
    digest = opened(tmp_path / 'old', 'a.mp4 0').digest
    moved = (tmp_path / 'old').rename(tmp_path / 'new')

    assert opened(moved, 'a.mp4 0').digest == digest != opened(moved, 'a.mp4 1').digest
    write_video(moved / 'a.mp4', 9)
    assert opened(moved, 'a.mp4 0').digest != digest


def test_what_cannot_be_opened_says_why(two, motions):
    opened(two, 'take 2 0')
    for place, reading, cause in [
        (two / 'absent', {}, 'no data at'),
        (motions, {}, 'but the layout frame'),
        (two, dict(crop=300), 'crop is 300'),
        (two, dict(prefx='a'), 'no `prefx`'),
    ]:
        with pytest.raises(InputError, match=cause):
            open_videos(place, **reading)
