import sys
import wave

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from videofiles import number_of, numbered, write_video

from mmossar.datasets.frames import Segment, by_span, evenly
from mmossar.formats.video import decode
from mmossar.formats.video.decode import Video
from mmossar.formats.video.folder import Folder
from mmossar.utils.errors import InputError

UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 9, 90))
# How each is written, and whether it can be read by seeking.
KINDS = {
    'h264.mp4': (dict(g='20'), True),
    'open_gop.mp4': ({'x264-params': 'open-gop=1:keyint=14:b-adapt=0:scenecut=0'}, True),
    'hevc.mp4': ({'codec': 'libx265', 'x265-params': 'keyint=20:log-level=none:pools=none'}, True),
    'h264.mkv': (dict(g='20'), True),
    'vp9.webm': (dict(codec='libvpx-vp9', g='20'), True),
    'uneven.mp4': (dict(times=UNEVEN, g='20'), True),
    'uneven.mkv': (dict(times=UNEVEN, g='20'), True),
    'uneven.avi': (dict(times=UNEVEN, codec='mpeg4'), True),
    'mpeg4.avi': (dict(codec='mpeg4'), True),
    'reordered.avi': (dict(codec='mpeg4', bf='2'), False),
    'h264.avi': (dict(g='20'), False),
    'mpeg1.mpg': (dict(codec='mpeg1video', bf='2'), False),
    'stream.ts': (dict(g='20'), False),
    'raw.h264': (dict(g='20'), False),
}


def everything(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format='rgb24') for frame in container.decode(video=0)]


def read(path, frames=6):
    return Segment(path).read(lambda length: evenly(length, frames), 32, 32)


def noisy(frames):
    """Frames of 64 pixels a side, as x265's encoder crashes on smaller ones."""
    return np.random.default_rng(0).integers(0, 256, (frames, 64, 64, 3), np.uint8)


@pytest.mark.parametrize('name', KINDS)
def test_chosen_frames_are_exactly_those_of_a_whole_decoding(name, tmp_path):
    options, seeks = KINDS[name]
    pictures = [numbered(i, 64, 64) // 4 * 3 + noise // 4 for i, noise in enumerate(noisy(90))]
    video = Video(write_video(tmp_path / name, pictures, **options))
    whole, rng = everything(video.path), np.random.default_rng(0)

    assert len(video) == 90 and (video.index.keys is not None) == seeks
    for count in 1, 2, 5, 20, 90:
        numbers = sorted(rng.choice(90, count, replace=False).tolist())
        found = list(video.frames(numbers))
        assert [number_of(image) for image in found] == numbers
        assert np.array_equal(np.stack(found), np.stack([whole[i] for i in numbers]))


def test_real_files_give_the_frames_that_decode_whatever_the_header_says(shared):
    lengths = []
    for path in sorted((shared / 'data/rgb/originals').iterdir()):
        video, whole = Video(path), everything(path)
        numbers = [0, 13, 40, len(video) - 1]
        lengths.append(len(video))
        assert np.array_equal(np.stack(list(video.frames(numbers))), [whole[i] for i in numbers])
    assert lengths == [74, 69, 151]


def test_a_video_that_was_trimmed_without_encoding_starts_at_its_first_shown_frame(tmp_path):
    video = Video(write_video(tmp_path / 'a.mp4', 30, times=range(-7, 23), g='20'))

    assert len(video) == len(everything(video.path)) == 23
    assert [number_of(image) for image in video.frames([0, 22])] == [7, 29]


def test_only_the_packets_after_a_chosen_frames_keyframe_are_decoded(tmp_path, monkeypatch):
    video = Video(write_video(tmp_path / 'a.mp4', 250, g='10', bf='0', sc_threshold='0'))
    packets, real = [], decode._decode

    class Counting:
        def __init__(self, container):
            self.demux = lambda stream: (packets.append(p) or p for p in container.demux(stream))

    monkeypatch.setattr(decode, '_decode', lambda c, *rest: real(Counting(c), *rest))

    assert [number_of(image) for image in video.frames([5, 131, 242])] == [5, 131, 242]
    assert 11 <= len(packets) <= 14


@pytest.mark.parametrize('stated', [3, 21, 5000])
def test_a_wrong_count_in_the_header_is_ignored(stated, tmp_path):
    path = write_video(tmp_path / 'a.avi', 20, 'mpeg4')
    data = bytearray(path.read_bytes())
    for place in data.index(b'avih') + 24, data.index(b'strh') + 40:
        data[place : place + 4] = stated.to_bytes(4, 'little')
    path.write_bytes(data)

    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == stated
    assert len(Video(path)) == 20


MARKED = np.pad(np.full((8, 16, 3), 255, np.uint8), [(0, 24), (0, 32), (0, 0)])


def is_marked(image):
    return np.array_equal(np.asarray(image) > 127, MARKED > 127)


@pytest.mark.parametrize('flips', [(), ['hflip'], ['vflip'], ['hflip', 'vflip']])
@pytest.mark.parametrize('turns', [0, 1, 2, -1])
def test_a_phone_video_is_turned_and_mirrored_as_a_player_does(turns, flips, tmp_path):
    mirrored = np.flip(MARKED, [int(flip == 'hflip') for flip in flips])
    stored = np.ascontiguousarray(np.rot90(mirrored, -turns))
    path = write_video(tmp_path / 'a.mp4', [stored] * 3, rotation=90 * turns, flips=flips)

    assert [*map(is_marked, Video(path).frames([1, 2]))] == [True, True]


@pytest.mark.parametrize('turns', [0, 1])
def test_pixels_are_made_square_before_a_video_is_turned(turns, tmp_path):
    stored = np.ascontiguousarray(np.rot90(MARKED, -turns)[:, ::2])
    path = write_video(tmp_path / 'a.mp4', [stored], rotation=90 * turns, aspect=2)

    assert is_marked(*Video(path).frames([0]))


@pytest.mark.parametrize('name', ['1.jpg', '1.png'])
@pytest.mark.parametrize(
    ('orientation', 'stored'),
    [(2, MARKED[:, ::-1]), (5, MARKED.swapaxes(0, 1)), (6, np.rot90(MARKED))],
)
def test_a_photo_is_turned_as_its_exif_says(name, orientation, stored, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(tmp_path / name, exif=exif)

    assert is_marked(*Folder(tmp_path).frames([0]))


@pytest.mark.parametrize('shape', [(33, 47), (1, 1), (3, 901), (901, 3)])
@pytest.mark.parametrize('length', [1, 2])
def test_any_size_and_length_fills_a_clip(shape, length, tmp_path):
    path = write_video(tmp_path / 'a.mkv', np.full((length, *shape, 3), 200, np.uint8), 'ffv1')
    clip = read(path)

    assert clip.shape == (6, 32, 32, 3) and clip.dtype == np.uint8
    assert abs(clip.astype(int) - 200).max() < 4


@pytest.mark.parametrize('name', ['a.mp4', 'streamed.mp4', 'a.mkv', 'a.avi'])
def test_a_truncated_file_is_named(name, tmp_path):
    muxer = dict(movflags='faststart') if name == 'streamed.mp4' else {}
    path = write_video(tmp_path / name, noisy(100), 'mpeg4', muxer=muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    with pytest.raises(InputError, match=f'{name} is .*cut short'):
        read(path)


def test_damage_in_the_middle_is_named(tmp_path):
    path = write_video(tmp_path / 'a.mp4', noisy(40))
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)

    with pytest.raises(InputError, match=r'a\.mp4 is damaged'):
        read(path, 40)


def test_what_is_no_video_is_named(tmp_path):
    write_video(tmp_path / 'other.mp4', 5)
    (tmp_path / 'empty.mp4').touch()
    (tmp_path / 'page.mp4').write_text('<html>Not found</html>')
    (tmp_path / 'playlist.mp4').write_text('ffconcat version 1.0\nfile other.mp4\n')
    (tmp_path / 'folder.mp4').mkdir()
    with wave.open(str(tmp_path / 'sound.mp4'), 'w') as sound:
        sound.setparams((1, 2, 8000, 0, 'NONE', ''))
        sound.writeframes(bytes(8000))
    causes = dict(empty='is empty', page='not a video', playlist='not a video')

    for name, cause in dict(causes, sound='no video', folder='no frames', gone='not exist').items():
        with pytest.raises(InputError, match=f'{name}.mp4 .*{cause}'):
            read(tmp_path / f'{name}.mp4')


def test_a_replaced_file_is_read_anew(tmp_path):
    assert [len(Video(write_video(tmp_path / 'a.mp4', count))) for count in (5, 9)] == [5, 9]


def test_without_the_extra_one_message_says_how_to_get_it(tmp_path, monkeypatch):
    path = write_video(tmp_path / 'a.mp4', 2)
    monkeypatch.setitem(sys.modules, 'av', None)

    with pytest.raises(InputError, match=r'mmossar\[video\]'):
        read(path)


def test_sampling_matches_the_release_where_it_has_a_frame_for_each_span(shared):
    vectors = np.load(shared / 'spec/parity-da/coloseo.npz')
    for length, indices in zip(vectors['frames.num_frames'], vectors['frames.indices']):
        expected = np.repeat([0, 1, 2], 16) if length == 3 else indices.ravel()
        assert np.array_equal(by_span(length, 48, 3), expected)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 10**6), st.integers(1, 16), st.integers(1, 6))
def test_each_span_samples_its_own_part_of_the_video(length, each, spans):
    chosen, width = by_span(length, each * spans, spans), (length - 1) // spans

    assert chosen.min() >= 0 and chosen.max() < length and (np.diff(chosen) >= 0).all()
    if width:
        assert np.array_equal(chosen // width, np.repeat(range(spans), each))
    else:
        assert len(set(chosen)) == length
