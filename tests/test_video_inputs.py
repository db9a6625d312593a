"""Videos and cameras, wherever poses are taken, and what is drawn on them."""

import json
import shutil
import signal
import sys
import time
import tracemalloc
import types
import zipfile

import av
import numpy as np
import pytest
from annotationfiles import ACTIONS, FILES, FPS, FRAMES
from numpy.testing import assert_allclose
from PIL import ImageColor
from posefiles import write_mmpose, write_text
from postures import act, make_model
from videofiles import Written, as_pixels, reading_pixels, write_poses_video

import mmossar
from mmossar.cli import main
from mmossar.engine.recordings import cut_recordings
from mmossar.engine.training_data import validate_training_data
from mmossar.formats import (
    Recording,
    frames,
    read_annotated,
    read_frames,
    read_inputs,
    read_labelled,
    read_recordings,
)
from mmossar.formats.inputs import read_takes
from mmossar.formats.video.camera import Seen, steady
from mmossar.formats.video.encode import KINDS
from mmossar.utils.errors import InputError
from mmossar.visualization.canvas import COLORS, RULE
from mmossar.visualization.overlay import IDLE


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv('MMOSSAR_CACHE', str(tmp_path / '.cache'))
    monkeypatch.chdir(tmp_path)
    with reading_pixels():
        yield tmp_path / '.cache/poses'


def people(*clips):
    """Clips [T, 17, 2] as the people of each frame."""
    return list(np.insert(np.stack(clips, 1), 2, 0.9, axis=-1))


def video(path, posture=0, frames=12):
    return write_poses_video(path, people(act(posture, frames)))


def poses_of(path):
    (clip,) = read_inputs(path, 'coco17')
    return clip.poses[0]


def test_a_video_gives_tracks_confidences_times_and_its_size(tmp_path):
    shown = people(act(0, 6), act(1, 6) + 900)
    listed = [[], *(frame[:: (-1) ** at] for at, frame in enumerate(shown)), []]
    path = write_poses_video(tmp_path / 'a.MOV', listed, times=[2, 3, 4, 5, 6, 8, 12, 16])

    (piece,) = next(read_takes(path, mmossar.Layout.of('coco17')))

    assert (piece.track_ids, piece.image_size, piece.fps) == ([0, 1], (32, 18), 12.5)
    assert_allclose(piece.times * 25, [0, 1, 2, 3, 4, 6, 10, 14])
    assert_allclose(piece.keypoints[:, 1:-1], np.swapaxes(shown, 0, 1)[..., :2], atol=1e-3)
    assert_allclose(piece.confidences[:, 1:-1], 0.9)


def test_the_command_keeps_the_folders_and_its_files_read_as_the_videos_do(tmp_path, capsys):
    for number, name in enumerate(['wave/ann/1.mov', 'wave/bob/1.mov', 'bow/ann/take.2.avi']):
        write_poses_video(tmp_path / 'videos' / name, [[], *people(act(number, 3))])
    shutil.make_archive('zipped', 'zip', 'videos')

    assert main(['poses', 'videos', '--out', 'poses']) == 0

    assert 'take.2.jsonl: a pose in 3 of 4 frames (75%); tracks: 1' in capsys.readouterr().out
    direct, *others = (read_labelled(name)[0] for name in ('videos', 'poses', 'zipped.zip'))
    assert {(c.label, c.subject) for c in direct} == {
        ('wave', 'ann'),
        ('wave', 'bob'),
        ('bow', 'ann'),
    }
    for clips in others:
        assert [(c.label, c.fps, c.poses.tolist()) for c in clips] == [
            (c.label, 25, c.poses.tolist()) for c in direct
        ]
    files = mmossar.estimate_poses(['videos/wave/ann/1.mov', 'videos/wave/bob/1.mov'], 'two')
    assert [file.path.as_posix() for file in files] == ['two/ann/1.jsonl', 'two/bob/1.jsonl']
    assert Written.frames == 12


@pytest.mark.parametrize('name', ['a.mov', 'A.MOV', 'a', 'day/a.mov', 'C:\\films\\a.mp4'])
def test_a_table_cuts_the_video_that_it_names(name, tmp_path):
    video(tmp_path / 'data/day/a.mov')
    (tmp_path / 'data/labels.csv').write_text(f'file,label,start_s,stop_s\n{name},wave,0.08,0.2\n')

    (clip,), _ = read_labelled('data')

    assert_allclose(clip.poses[0], act(0, 12)[2:5], atol=1e-3)


@pytest.mark.parametrize('kind', sorted(FILES.keys() - {'Label Studio time series'}))
def test_each_kind_of_annotation_finds_its_video(kind, tmp_path):
    name, text = FILES[kind]
    write_text(tmp_path / 'data' / name, text)
    write_poses_video(tmp_path / 'data/my take.mp4', people(act(0, FRAMES)), fps=FPS)

    (recording,) = read_annotated('data')[0]
    (pieces,) = map(list, read_recordings('data', 'coco17'))

    assert [at[:3] for at in recording.intervals] == ACTIONS
    assert len(recording.frames) == len(pieces[0].frames) == FRAMES


def test_pose_files_are_read_in_place_of_the_videos_beside_them(tmp_path):
    for name in 'wave/a', 'bow/b':
        video(tmp_path / f'data/{name}.mov')
        write_mmpose(tmp_path / f'data/{name}_poses', people(act(2, 5)))
    video(tmp_path / 'data/bow/new.mov')

    clips, _ = read_labelled('data', 'coco17')
    (tmp_path / 'data/labels.csv').write_text('file,label\nwave/a.mov,wave\nbow/new.mov,bow\n')

    assert {clip.name: clip.skip for clip in clips if clip.skip} == {
        'data/bow/new': 'not read as poses'
    }
    assert Written.frames == 0
    assert [len(clip.present) for clip in read_labelled('data', 'coco17')[0]] == [5, 12]


def test_the_commands_take_videos(tmp_path, capsys):
    make_model().save('model')
    for name, posture in {'wave/1': 0, 'bow/1': 1, 'jump/1': 9, 'jump/2': 9}.items():
        video(tmp_path / f'data/{name}.mov', posture)

    def answer(*words):
        assert main([*words, '--json']) == 0
        return json.loads(capsys.readouterr().out)

    predictions = answer('predict', 'model', 'data/bow', 'data/jump/1.mov')
    assert [(each['name'], each['label']) for each in predictions] == [
        ('data/bow/1.mov', 'bow'),
        ('data/jump/1.mov', None),
    ]
    assert answer('discover', 'model', 'data')[0]['names'] == ['data/jump/1.mov', 'data/jump/2.mov']
    assert answer('evaluate', 'model', 'data')
    assert Written.frames == 36


def test_fit_and_adapt_take_the_paths_of_videos(tmp_path):
    paths = [video(tmp_path / f'{posture}.mov', posture) for posture in range(2)]
    coco = mmossar.Layout.of('coco17')

    whole = validate_training_data(paths, ['wave', 'bow'], None, coco, None).clips
    cut = cut_recordings(paths, [[(2, 7, 'wave')], [(0, 4, 'bow')]], None, None, coco).clips

    assert_allclose(whole[1].poses[0], act(1, 12), atol=1e-3)
    assert_allclose(cut[0].poses[0], act(0, 12)[2:7], atol=1e-3)
    assert {clip.fps for clip in whole + cut} == {25}


def test_detect_says_so_if_a_video_shows_nobody(tmp_path, capsys):
    make_model().save('model')
    write_poses_video(tmp_path / 'a.mov', [[]] * 3)

    assert main(['detect', 'model', 'a.mov', '--render', 'out.mp4']) == 0

    assert 'found nobody in a.mov' in capsys.readouterr().err and len(pictures('out.mp4')[0]) == 3


def test_memory_does_not_grow_with_a_videos_length(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, 'PIECE', 32)
    peaks = []
    for length in 10, 100, 300:
        path = video(tmp_path / f'{length}.mov', frames=length)
        tracemalloc.start()
        with mmossar.PoseEstimation(cache=False):
            assert sum(1 for _ in read_frames(path, 'coco17')) == length
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert (peaks[2] - peaks[1]) / 200 < 400  # bytes a frame; its pixels or its pose take 1,700


def test_bad_videos_and_options_are_refused(tmp_path, refused):
    whole = video(tmp_path / 'a.mov').read_bytes()
    for name, content in {'cut.mov': whole[:-900], 'empty.mp4': b'', 'a.mp4': b'text'}.items():
        (tmp_path / name).write_bytes(content)
        assert f'mmossar: {name} is ' in refused('poses', name, '--out', 'out')
    with zipfile.ZipFile('none.zip', 'w') as archive:
        archive.writestr('a.txt', '')

    assert 'no video' in refused('poses', 'none.zip', '--out', 'out')
    assert 'would both be' in refused('poses', '.', '--out', 'out')
    assert 'shift' in refused('poses', 'a.mov', '--out', 'out', '--estimator-options', 'shif=1')
    assert 'trackers' in refused('poses', 'a.mov', '--out', 'out', '--tracker', 'absent')
    assert not list(tmp_path.glob('out/*'))


def test_without_the_extra_a_new_video_says_what_to_install(tmp_path, monkeypatch):
    old, new = video(tmp_path / 'a.mov'), video(tmp_path / 'b.mov', 1)
    poses_of(old)
    monkeypatch.setitem(sys.modules, 'av', None)

    assert len(poses_of(old)) == 12
    with pytest.raises(InputError, match=r'mmossar\[pose\]'):
        poses_of(new)


# The cache


def test_a_video_is_estimated_once_for_each_content_and_setting(tmp_path, cache):
    path = video(tmp_path / 'a.mov')
    first = poses_of(path)

    assert (poses_of(shutil.copy(path, 'copy.mov')) == first).all() and Written.frames == 12
    with mmossar.PoseEstimation(shift=5):
        assert_allclose(poses_of(path), first + np.array([5, 0]), atol=1e-2)
    assert_allclose(poses_of(video(path, 1)), act(1, 12), atol=1e-3)
    assert [file.stat().st_mode & 0o777 for file in (cache, *cache.iterdir())] == [
        0o700,
        *[0o600] * 3,
    ]


def test_events_that_are_read_after_the_block_have_its_settings(tmp_path, cache):
    with mmossar.PoseEstimation(cache=False):
        events = make_model().detect(video(tmp_path / 'a.mov'))

    list(events)

    assert Written.frames == 12 and not cache.exists()


def test_a_store_of_videos_is_prepared_anew_for_other_settings(tmp_path):
    video(tmp_path / 'data/wave/a.mov')

    for shift in 0, 50:
        assert main(f'prepare data --out store --estimator-options shift={shift}'.split()) == 0

        assert_allclose(poses_of('store'), act(0, 12) + np.array([shift, 0]), atol=1e-2)


def test_half_a_video_is_neither_kept_nor_used(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(frames, 'PIECE', 4)
    path = video(tmp_path / 'a.mov')

    next(read_frames(path, 'coco17'))
    assert not list(cache.iterdir())
    poses_of(path)
    (kept,) = cache.iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])

    assert len(poses_of(path)) == 12 and kept.read_bytes().count(b'\n') == 13


def test_the_cache_can_be_switched_off_or_be_unwritable(tmp_path, cache):
    path = video(tmp_path / 'a.mov')

    assert main(['poses', 'a.mov', '--out', 'out', '--no-cache']) == 0
    assert not cache.parent.exists()
    cache.parent.touch()
    with pytest.warns(UserWarning, match='not cached'):
        assert (poses_of(path) == poses_of('out')).all()


# Cameras


@pytest.fixture
def camera(monkeypatch):
    """A stand-in for OpenCV's camera, which shows ``frames`` at 200 a second, and then nothing."""

    class Capture:
        frames, opened, released = people(act(1, 1)) * 2000, (), False

        def __init__(self, device, backend):
            Capture.opened, self.rest = (*Capture.opened, device), iter(self.frames)

        def isOpened(self):
            return bool(self.frames)

        def get(self, _):
            return 100.0

        def read(self):
            time.sleep(0.005)
            frame = next(self.rest, None)
            return frame is not None, None if frame is None else as_pixels(frame)[..., ::-1]

        def release(self):
            Capture.released = True

    monkeypatch.setitem(
        sys.modules,
        'cv2',
        types.SimpleNamespace(VideoCapture=Capture, CAP_PROP_FPS=5, CAP_ANY=0, CAP_FFMPEG=1900),
    )
    return Capture


@pytest.mark.parametrize(
    ('source', 'name', 'device'),
    [
        ('camera', 'camera', 0),
        ('camera:2', 'camera:2', 2),
        ('/dev/video1', 'camera:1', 1),
        ('rtsp://ann:secret@localhost/a', 'camera', 'rtsp://ann:secret@localhost/a'),
        ('camera:http://localhost/a.mp4', 'camera', 'http://localhost/a.mp4'),
    ],
)
def test_a_camera_is_watched_for_some_seconds_and_nothing_is_kept(
    source, name, device, camera, cache
):
    with mmossar.PoseEstimation(seconds=0.05):
        (prediction,) = make_model().predict(source)

    assert (prediction.name, prediction.label) == (name, 'bow')
    assert (camera.opened, camera.released, cache.exists()) == ((device,), True, False)


def test_ctrl_c_ends_a_cameras_recording_and_a_second_one_keeps_the_first(camera, refused):
    with mmossar.PoseEstimation() as estimation:

        def interrupt(*_):
            estimation.on_frame = None
            signal.raise_signal(signal.SIGINT)

        estimation.on_frame = interrupt
        assert main(['poses', 'camera', '--out', 'out']) == 0

    assert 0 < len(poses_of('out/camera.jsonl')) < 500
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert 'earlier recording' in refused('poses', 'camera', '--out', 'out')


@pytest.mark.parametrize(
    ('shown', 'cause'), [([], 'cannot be opened'), ([None], 'gives no frames')]
)
def test_a_camera_that_fails_is_named_without_its_password(shown, cause, camera, refused):
    camera.frames = shown
    make_model().save('model')

    message = refused('predict', 'model', 'rtsp://ann:secret@localhost/a', '--timeline')

    assert f'camera {cause}' in message and 'secret' not in message


def test_what_a_camera_showed_before_it_was_lost_is_kept(camera, capsys):
    camera.frames = camera.frames[:3]

    assert main(['poses', 'camera', '--out', 'out']) == 0

    assert 'gave no more frames' in capsys.readouterr().err and len(poses_of('out'))


def test_frames_that_were_dropped_are_interpolated_but_a_long_stall_is_not():
    seen = [(0, {1: 0.0}), (0.3, {1: 3.0, 2: 7.0}), (0.42, {2: 7.0}), (1.65, {2: 7.0})]

    even = list(steady((Seen(at, None, found) for at, found in seen), fps=10))

    expected = [{1: 0}, {1: 1}, {1: 2, 2: 7}, {1: 3, 2: 7}, {2: 7}, *[{}] * 12]
    assert [frame.people for frame in even] == list(map(pytest.approx, expected))
    assert_allclose([frame.time for frame in even], np.arange(17) / 10)


# Rendering


def pictures(path):
    with av.open(str(path)) as container:
        decoded = list(container.decode(video=0))
        return [frame.to_ndarray(format='rgb24') for frame in decoded], decoded[-1].time


def shows(picture, joints, color):
    """Whether the joints [V, 2], in a video's 32 x 18 pixels, are drawn in a colour."""
    x, y = (joints * picture.shape[1] / 32).round().astype(int).T
    return np.abs(np.median(picture[y, x], 0) - ImageColor.getrgb(color)).max() < 25


def test_a_skeleton_is_drawn_where_it_stands_in_the_colour_of_its_event(tmp_path):
    clip = (np.concatenate([act(0, 16), act(7, 16), act(1, 16)]) - 300) / 30 + [24, 9]
    path = write_poses_video(tmp_path / 'a.mov', people(clip))
    model = make_model(window=16)

    with mmossar.PoseEstimation(cache=False):
        events = mmossar.render(model, path, 'out.mp4')

    drawn, end = pictures('out.mp4')
    assert (len(drawn), end, Written.frames) == (48, 47 / 25, 48)
    assert events == list(model.detect(path)) and [e.label for e in events] == ['wave', 'bow']
    wave, bow = COLORS[:2]
    for frame, color in {8: wave, 24: IDLE, 40: bow}.items():
        assert shows(drawn[frame], clip[frame], color)
        assert not shows(drawn[frame], clip[frame] - [8, 0], color)
    timeline = drawn[24][-8, [100, 500, 750]]
    assert_allclose(timeline, [*map(ImageColor.getrgb, [wave, RULE, bow])], atol=20)


@pytest.mark.parametrize('suffix', KINDS)
def test_poses_are_drawn_on_a_blank_picture_in_real_time(suffix):
    poses = np.stack([act(0, 8), act(1, 8) + np.array([600, 0])])
    recording = Recording('a', poses, frames=100 + 3 * np.arange(8), track_ids=['ann', '$b\n'])

    mmossar.render(make_model(window=16), recording, f'out{suffix}', fps=30)

    drawn, end = pictures(f'out{suffix}')
    assert (len(drawn), end) == (8, pytest.approx(0.7, abs=0.02))
    near = (
        np.abs(drawn[4][:480] - np.array(ImageColor.getrgb(c))).max(-1) < 25 for c in COLORS[:2]
    )
    left, right = (np.median(np.nonzero(pixels)[1]) for pixels in near)
    assert left < 340 < 510 < right


def test_the_command_reports_a_cameras_events_and_draws_on_its_frames(camera, capsys):
    camera.frames = people((act(1, 1) - 300) / 30 + [8, 9]) * 2000
    make_model(window=16).save('model')
    words = 'detect model rtsp://ann:secret@localhost/a --seconds 0.2 --json --render out.mp4'

    assert main(words.split()) == 0

    (event,), (drawn, _) = json.loads(capsys.readouterr().out), pictures('out.mp4')
    assert (event['name'], event['label'], event['stop']) == ('camera', 'bow', len(drawn))
    assert shows(drawn[10], camera.frames[0][0, :, :2], COLORS[1])


@pytest.mark.parametrize(
    ('source', 'out', 'cause'),
    [
        ('a.mov', './a.mov', 'that is read'),
        ('a.mov', 'a.txt', '.webm'),
        ('a.mov b.mov', 'a.mp4', 'one recording'),
        ('.', 'a.mp4', 'several'),
    ],
)
def test_a_rendering_that_cannot_be_made_is_refused_before_any_work(
    source, out, cause, tmp_path, refused
):
    for name in 'a.mov', 'b.mov':
        video(tmp_path / name)

    make_model().save('model')

    assert cause in refused('detect', 'model', *source.split(), '--render', out)
    assert Written.frames == 0
