"""Pose estimators, their weights, and trackers."""

import csv
import hashlib
import socket
import zipfile

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw
from postures import act
from videofiles import write_video

import mmossar
from mmossar.formats import read_inputs
from mmossar.formats.video.decode import Video
from mmossar.poses.estimators import blazepose
from mmossar.poses.estimators.weights import DIGESTS, FOLDER, fetch
from mmossar.poses.estimators.yolo import YOLO
from mmossar.registry import TRACKERS
from mmossar.utils.errors import InputError

# BlazePose


@pytest.fixture(scope='module')
def weights():
    if not blazepose.BlazePose.takes(FOLDER):
        pytest.skip('the installation reached no package index')
    return FOLDER


def drawn(size, *figures):
    """A picture of standing figures, each given by the top of its head and its height."""
    image = Image.new('RGB', size, '#ccc')
    draw = ImageDraw.Draw(image)
    for x, y, height in figures:

        def at(*values, x=x, y=y, height=height):
            return (np.reshape(values, (-1, 2)) * height + [x, y]).ravel().tolist()

        for side in -1, 1:
            leg = at(side * 0.05, 0.5, side * 0.08, 0.73, side * 0.09, 0.97)
            draw.line(leg, 'navy', round(0.085 * height), 'curve')
            arm = at(side * 0.1, 0.2, side * 0.18, 0.34, side * 0.22, 0.49)
            draw.line(arm, '#d9a07e', round(0.05 * height), 'curve')
        draw.polygon(at(-0.12, 0.17, 0.12, 0.17, 0.09, 0.52, -0.09, 0.52), 'firebrick')
        draw.ellipse(at(-0.055, 0, 0.055, 0.1), '#321')
        draw.ellipse(at(-0.05, 0.025, 0.05, 0.16), '#d9a07e')
        for eye in -0.02, 0.02:
            draw.ellipse(at(eye - 0.007, 0.068, eye + 0.007, 0.08), 'black')
    return image


@pytest.mark.parametrize(
    ('size', 'figures'),
    [
        ((480, 270), [(130, 40, 190), (350, 70, 150)]),
        ((160, 120), [(80, 15, 90)]),
        ((1280, 400), [(1100, 200, 120)]),
        ((270, 480), []),
    ],
    ids=['two', 'a small frame', 'a small person', 'nobody'],
)
def test_blazepose_finds_each_drawn_figure_once(size, figures, weights):
    estimator, image = blazepose.BlazePose(weights), drawn(size, *figures)

    for _ in range(4):
        poses = estimator(image)

        assert poses.shape == (len(figures), 33, 4)
        for pose, (x, y, height) in zip(poses[poses[:, 0, 0].argsort()], figures):
            nose_left_wrist_right_ankle = (pose[[0, 15, 28], :2] - [x, y]) / height
            expected = [[0, 0.1], [0.21, 0.46], [-0.09, 0.96]]
            assert_allclose(nose_left_wrist_right_ankle, expected, atol=0.08)


def test_blazepose_brightens_a_dark_frame(weights):
    lit = drawn((320, 240), (100, 30, 180))

    bright, dark = (blazepose.BlazePose(weights)(x) for x in (lit, lit.point(lambda v: v // 16)))

    joints = np.r_[:17, 23:33]  # The figure has no fingers, so those are guessed.
    assert len(dark) == len(bright) == 1
    assert_allclose(dark[0, joints, :2], bright[0, joints, :2], atol=8)


def test_a_video_needs_no_setting_and_no_network(weights, tmp_path, monkeypatch):
    frames = [np.asarray(drawn((320, 240), (100 + 8 * t, 30, 180))) for t in range(6)]
    video = write_video(tmp_path / 'a.mp4', frames)
    monkeypatch.delattr(socket, 'socket')
    monkeypatch.setattr('subprocess.run', None)

    flat, deep = (next(read_inputs(video, name)) for name in ('coco17', 'mediapipe33'))

    assert_allclose(flat.poses[0, :, 0, 0], 100 + 8 * np.arange(6), atol=6)
    assert (flat.fps, deep.poses.shape) == (25, (1, 6, 33, 3))


def test_blazepose_follows_a_small_blurred_runner(shared, weights):
    folder = shared / 'data/rgb/kth'
    rows = csv.DictReader((folder / 'segments.csv').read_text().splitlines())
    row = next(row for row in rows if row['label'] == 'running')
    estimator = blazepose.BlazePose(weights)

    counts = [len(estimator(x)) for x in Video(folder / row['file']).frames([*range(40)])]

    assert set(counts[10:26]) == {1} and not any(counts[:5] + counts[32:])


def test_weights_come_from_the_wheel_once_and_only_if_they_are_the_right_ones(
    tmp_path, monkeypatch
):
    with zipfile.ZipFile(tmp_path / 'nets-1-py3-none-any.whl', 'w') as wheel:
        wheel.writestr('nets/deep/a.bin', b'right')
        wheel.writestr('nets-1.dist-info/METADATA', 'Metadata-Version: 2.1\nName: nets\nVersion: 1')
        wheel.writestr('nets-1.dist-info/WHEEL', 'Wheel-Version: 1.0\nTag: py3-none-any')
    monkeypatch.setenv('PIP_NO_INDEX', '1')
    monkeypatch.setenv('PIP_FIND_LINKS', str(tmp_path))
    digests = {'a.bin': hashlib.sha256(b'right').hexdigest()}

    with pytest.raises(OSError, match=r'has another a\.bin'):
        fetch(tmp_path, 'nets==1', {'a.bin': '0'})
    fetch(tmp_path, 'nets==1', digests)
    (tmp_path / 'nets-1-py3-none-any.whl').unlink()
    fetch(tmp_path, 'nets==1', digests)

    assert (tmp_path / 'a.bin').read_bytes() == b'right'
    (tmp_path / 'a.bin').write_bytes(b'wrong')
    with pytest.raises(OSError, match='could not download nets==1'):
        fetch(tmp_path, 'nets==1', digests)


def test_missing_weights_are_named_and_not_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(blazepose, 'FOLDER', tmp_path)
    monkeypatch.setattr('subprocess.run', None)

    with pytest.raises(InputError, match=r'-m mmossar\.poses\.estimators\.weights'):
        blazepose.BlazePose()


# YOLO

POSES = np.random.default_rng(0).uniform(0.2, 0.8, (2, 17, 3)) * [64, 32, 1]


def write_yolo(path, output, shape=(1, 3, 64, 64), half=False, **facts):
    """A graph that gives ``output`` if the input's middle is red, and zero if it is blue."""
    kind = 'float16' if half else 'float'
    graph = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        yolo ({kind}[{', '.join(map(str, shape))}] images) => (float[1, A, B] output0)
        <int64[4] low = {{0, 0, 20, 32}}, int64[4] high = {{1, 1, 21, 33}}>
        {{
            pixel = Slice (images, low, high)
            wide = Cast <to = 1> (pixel)
            red = ReduceSum <keepdims = 0> (wide)
            output0 = Mul (found, red)
        }}""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(output)[None], 'found'))
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in facts.items()})
    onnx.save(graph, path)
    return path


def rows_of(top, classes):
    """The two people, one of them twice, and a doubtful one: a box, scores and keypoints each."""
    boxes = [[20, 30, 10, 20], [21, 30, 10, 20], [45, 30, 10, 20], [9, 9, 4, 4]]
    keypoints = (POSES[[0, 1, 1, 0]] + [0, top, 0]).reshape(4, -1)
    return np.column_stack([boxes, [0.9, 0.8, 0.7, 0.1], np.zeros((4, classes - 1)), keypoints])


@pytest.mark.parametrize(
    ('output', 'settings'),
    [
        (rows_of(16, 1).T, dict(task='pose', kpt_shape=[17, 3], names={0: 'person'})),
        (rows_of(16, 1).T, dict(shape=(2, 3, 64, 64), half=True)),
        (rows_of(16, 2).T, dict(names={0: 'adult', 1: 'child'})),
        (rows_of(0, 1).T, dict(shape=('N', 3, 'H', 'W'), imgsz=[64, 64])),
        (rows_of(16, 2)[[3, 2, 0]], dict(end2end=True)),
    ],
    ids=['plain', 'a batch in half precision', 'two classes', 'dynamic', 'end to end'],
)
def test_each_kind_of_yolo_export_gives_the_people_in_the_frames_pixels(output, settings, tmp_path):
    estimator = YOLO(write_yolo(tmp_path / 'a.onnx', output, **settings))

    assert_allclose(estimator(Image.new('RGB', (256, 128), 'red')), POSES * [4, 4, 1], atol=1e-4)
    assert estimator(Image.new('RGB', (256, 128), 'blue')).shape == (0, 17, 3)
    assert estimator.layout == 'coco17'


def test_a_yolo_file_is_named_in_place_of_the_default_and_its_content_keys_the_cache(tmp_path):
    video = write_video(tmp_path / 'a.mp4', [np.asarray(Image.new('RGB', (64, 32), 'red'))] * 3)

    for people, rows in (2, [0, 2]), (1, [0]):
        with mmossar.PoseEstimation(write_yolo(tmp_path / 'a.onnx', rows_of(16, 2)[rows])):
            (written,) = mmossar.estimate_poses(video, tmp_path / 'out')

        assert (written.frames, written.found, written.tracks) == (3, 3, people)


def test_what_is_no_pose_estimator_is_refused(tmp_path, refused):
    video = write_video(tmp_path / 'a.mp4', 2)
    for name in 'text.onnx', 'a.pt', *DIGESTS:
        (tmp_path / name).write_text('text')
    causes = {
        tmp_path / 'text.onnx': 'is no ONNX model',
        write_yolo(tmp_path / 'b.onnx', np.ones((84, 9)), task='detect'): 'is no YOLO pose model',
        write_yolo(tmp_path / 'c.onnx', np.ones((84, 9))): 'gives [84, 9] values',
        tmp_path / 'a.pt': 'yolo export',
        tmp_path / 'absent.onnx': 'does not exist',
        tmp_path: "is not BlazePose's",
        'yolo': 'no weights',
    }

    for estimator, cause in causes.items():
        assert cause in refused('poses', video, '--out', tmp_path / 'out', '--estimator', estimator)
    assert not list(tmp_path.glob('out/*'))


# Trackers


def walker(x):
    return np.insert(act(0, 1)[0] + [x, 0], 2, 0.9, axis=-1)


@pytest.mark.parametrize('name', TRACKERS.names())
@pytest.mark.parametrize('fps', [10, 30])
def test_lookalikes_keep_their_ids_as_one_passes_behind_the_other(name, fps):
    tracker, rng, seen = TRACKERS.find(name)(), np.random.default_rng(0), set()

    for time in np.arange(0, 3, 1 / fps):
        places = [200 * time, 600 - 200 * time]
        shown = rng.permutation(1 if abs(places[0] - places[1]) < 100 else 2)
        ids = tracker(np.array([walker(places[each]) for each in shown]), time)
        seen.update(zip(shown, ids))

    assert len(seen) == len({id for _, id in seen}) == 2


@pytest.mark.parametrize('name', TRACKERS.names())
def test_somebody_far_away_or_much_later_is_somebody_else(name):
    tracker = TRACKERS.find(name)()

    ids = [tracker(walker(x)[None], time) for x, time in [(0, 0), (0, 1), (900, 1.1), (900, 9)]]

    assert ids == [[0], [0], [1], [2]]
    assert tracker(np.zeros((0, 17, 3)), 9.1) == []
