"""What pose tools and their users write: JSON, Ultralytics' text, and arrays."""

import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from posefiles import (
    WRITERS,
    by_frame,
    holistic,
    keypoints,
    landmarks,
    write_mmpose,
    write_npy,
    write_openpose,
    write_text,
    yolo,
)

from mmossar.formats import (
    as_clip,
    frames,
    json_stream,
    read_clips,
    read_frames,
    read_inputs,
    read_labelled,
)
from mmossar.formats.discovery import find_files
from mmossar.formats.dumps import takes
from mmossar.formats.reader import Hints
from mmossar.formats.sources import members, walk
from mmossar.poses.clip import NOBODY
from mmossar.registry import READERS
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

COCO, MEDIAPIPE = keypoints('coco17'), keypoints('mediapipe33')
BODY, FACE, LEFT, RIGHT = holistic().values()
HOLISTIC = np.concatenate([BODY, LEFT, RIGHT], 1)[None, ..., :3]
TOOLS = [name for name in READERS.names() if issubclass(READERS.find(name), frames.FrameReader)]


def only(path, layout):
    (clip,) = read_inputs(path, layout)
    return clip


def dump(folder, content, name='a.json'):
    lines = content if name.endswith('.jsonl') else [content]
    return write_text(folder / name, '\n'.join(map(json.dumps, lines)))


def recordings(path, layout=None):
    taken = find_files([path], Hints(layout and Layout.of(layout))).taken
    return [piece for reader, files in taken for file in files for piece in reader.read(file)]


def marks(part):
    return [*map(landmarks, part)]


@pytest.fixture(params=['at once', 'a value at a time'])
def any_size(request, monkeypatch):
    """Read files as if they were small, and as if they were long."""
    if request.param != 'at once':
        monkeypatch.setattr(json_stream, 'WHOLE', 0)
        monkeypatch.setattr(json_stream, 'WINDOW', 2**13)


# Arrays


@pytest.mark.parametrize(
    ('array', 'cause'),
    [
        (np.ones((40, 17, 2)), '17 joints with 2 coordinates.*25 joints with 3.*--layout'),
        (np.ones((3, 40, 25)), r'shape \[3, 40, 25\]'),
        ([[[1, 2]], [[1]]], 'not an array of numbers'),
    ],
)
def test_an_array_that_does_not_fit_is_refused(array, cause):
    with pytest.raises(InputError, match=f'Clip wave.*{cause}'):
        as_clip(array, 'ntu25', 'wave')


def test_arrays_read_flat_or_with_scores_apart(tmp_path):
    values = COCO.copy()
    values[0, 0, 0, 2] = 0
    np.save(tmp_path / 'flat.npy', values.reshape(12, -1))
    np.savez(tmp_path / 'apart.npz', keypoints=values[..., :2], scores=values[..., 2], fps=30)
    np.savez_compressed(tmp_path / 'unnamed.npz', values[0])

    clips = list(read_inputs(tmp_path, 'coco17'))

    assert_array_equal([clip.poses for clip in clips], [as_clip(values, 'coco17').poses] * 3)
    assert not clips[0].poses[0, 0, 0].any()


def test_a_long_array_is_read_in_pieces(tmp_path):
    np.save(tmp_path / 'long.npy', np.tile(COCO[0], (2500, 1, 1)))
    (expected,) = read_inputs(write_npy(tmp_path / 'short', by_frame(COCO)), 'body25', 'coco17')

    tracemalloc.start()
    for count, frame in enumerate(read_frames(tmp_path / 'long.npy', 'body25', 'coco17'), 1):
        last = count, frame
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < (tmp_path / 'long.npy').stat().st_size / 2
    assert last[0] == 30_000
    assert_array_equal(last[1], expected.poses[:, -1])


def test_an_npz_with_labels_holds_many_clips(tmp_path):
    values = keypoints('coco17', people=3)
    np.savez(tmp_path / 'set.npz', X=values, y=[10, 20, 10], groups=['a', 'a', 'b'])

    clips, _ = read_labelled(tmp_path / 'set.npz', 'coco17')

    assert [(clip.label, clip.subject) for clip in clips] == [(10, 'a'), (20, 'a'), (10, 'b')]
    assert_array_equal([clip.poses[0] for clip in clips], values[..., :2])


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / 'clip.npy', np.array([{}]))

    with pytest.raises(InputError, match=r'clip\.npy.*could run code'):
        only(tmp_path, 'coco17')


def test_a_bare_array_needs_a_layout_and_can_be_converted(tmp_path):
    path = write_npy(tmp_path / 'wave/a', by_frame(COCO))

    with pytest.raises(InputError, match='--layout; coco17, h36m17 would fit'):
        read_labelled(tmp_path)
    (clip,) = read_inputs(path, 'body25', stated='coco17')
    assert_allclose(clip.poses[:, :, 1], COCO[:, :, 5:7, :2].mean(2))


# JSON of any tool


@pytest.mark.parametrize(
    'wrap',
    [
        lambda poses: poses,
        lambda poses: [[mark | dict(visibility=None, name=None) for mark in p] for p in poses],
        lambda poses: dict(
            fps=30, frames=[dict(world_landmarks=p[::-1], landmarks=p) for p in poses]
        ),
        lambda poses: {f'frame_{at}': pose for at, pose in reversed(list(enumerate(poses)))},
        lambda poses: [dict(zip(Layout.of('mediapipe33').joints, pose)) for pose in poses],
    ],
)
def test_mediapipe_landmarks_read_however_they_are_wrapped(tmp_path, wrap):
    path = write_text(tmp_path / 'a.json', json.dumps(wrap([*map(landmarks, MEDIAPIPE[0])])))

    assert_array_equal(only(path, 'mediapipe33').poses, MEDIAPIPE[..., :3])
    assert_array_equal(only(path, 'coco17').poses[:, :, 5], MEDIAPIPE[:, :, 11, :2])


def test_mmpose_names_its_joints_and_has_z_up(tmp_path):
    values, dialect = (
        keypoints('h36m17'),
        dict(pelvis='root', neck='thorax', upper_neck='neck_base'),
    )
    names = [dialect.get(j, j).replace('ankle', 'foot') for j in Layout.of('h36m17').joints]
    path = write_mmpose(tmp_path / 'clip', by_frame(values[:, :, ::-1]), names[::-1])

    assert_array_equal(only(path, 'h36m17').poses, values[..., :3])
    assert_array_equal(only(path, 'kinect20').poses[0, :, 3], values[0, :, 10][:, [0, 2, 1]])


def test_openpose_frames_given_one_by_one_are_one_clip_and_none_may_be_empty(tmp_path):
    frames = sorted(write_openpose(tmp_path, by_frame(keypoints('body25'))).iterdir())

    assert only(frames[::-1], 'body25').poses.shape == (1, 12, 25, 2)
    frames[4].write_text('')
    with pytest.raises(InputError, match=f'{frames[4].name}.*it is empty'):
        only(tmp_path, 'body25')


json_values = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=40),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
)


@settings(derandomize=True, deadline=None, max_examples=30, suppress_health_check=[*HealthCheck])
@given(
    value=st.lists(json_values, min_size=1),
    codec=st.sampled_from(['utf-8', 'utf-8-sig', 'utf-16', 'utf-16-be', 'utf-32']),
    indent=st.sampled_from([None, 2]),
    zipped=st.booleans(),
)
def test_json_read_a_value_at_a_time_is_what_was_written(
    tmp_path, monkeypatch, value, codec, indent, zipped
):
    monkeypatch.setattr(json_stream, 'WHOLE', 0)
    monkeypatch.setattr(json_stream, 'WINDOW', 64)
    content = json.dumps(value, ensure_ascii=False, indent=indent).encode(codec)
    (tmp_path / 'a.json').write_bytes(content)
    with zipfile.ZipFile(tmp_path / 'a.zip', 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.writestr('a.json', content)
    (file,) = members(*walk(tmp_path / 'a.zip')) if zipped else walk(tmp_path / 'a.json')

    def walked(node):
        if not isinstance(node, json_stream.Large):
            return node
        found = {key: walked(child) for key, child in node.items()}
        return found if json_stream.is_object(node) else [*found.values()]

    assert json.dumps(walked(json_stream.load(file))) == json.dumps(value)
    assert json.dumps(json_stream.whole(json_stream.load(file))) == json.dumps(value)


def test_a_long_take_of_a_file_a_frame_comes_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, 'PIECE', 5)

    found = recordings(write_openpose(tmp_path, by_frame(keypoints('body25'))))

    assert [piece.frames.tolist() for piece in found] == [[*range(5)], [*range(5, 10)], [10, 11]]


@pytest.mark.parametrize('name', [name for name in TOOLS if name != 'OpenPose'])
def test_a_long_recording_is_read_in_memory_that_does_not_grow(name, tmp_path, monkeypatch):
    for module in (frames, takes):
        monkeypatch.setattr(module, 'PIECE', 32)
    monkeypatch.setattr(json_stream, 'WHOLE', 0)
    monkeypatch.setattr(json_stream, 'WINDOW', 2**14)
    layout, write = WRITERS[name]
    values, peaks = keypoints(layout, frames=50), []

    for times in (10, 30):
        path = write(tmp_path / f'clip{times}', by_frame(values) * times)
        tracemalloc.start()
        for count, frame in enumerate(read_frames(path, layout)):
            assert np.array_equal(frame, values[:, count % 50, :, :-1])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert count + 1 == 50 * times

    assert peaks[1] < 1.7 * peaks[0]


def test_frames_are_in_the_order_of_their_numbers_however_many(tmp_path, monkeypatch, any_size):
    monkeypatch.setattr(frames, 'PIECE', 5)
    order = np.random.default_rng(0).permutation(12).tolist()
    poses = marks(MEDIAPIPE[0])

    for key, scale in [('frame', 1), ('frameIndex', 1), ('timestamp_ms', 40), ('frame', 10**9)]:
        path = dump(tmp_path, [{key: at * scale, 'landmarks': poses[at]} for at in order])
        assert_array_equal(list(read_frames(path, 'mediapipe33')), MEDIAPIPE[0, :, None, :, :3])


@pytest.mark.parametrize('name', ['MMPose', 'MediaPipe', 'Ultralytics'])
def test_a_json_file_for_each_frame_is_one_clip_but_numbered_clips_stay(name, tmp_path):
    layout, write = WRITERS[name]
    values = keypoints(layout)
    for at, people in enumerate(by_frame(values)):
        write(tmp_path / f'take/frame_{at}_hd', [people])
        write(tmp_path / f'clips/take_{at}', by_frame(values))

    assert_array_equal(only(tmp_path / 'take', layout).poses, values[..., :-1])
    assert len(list(read_inputs(tmp_path / 'clips', layout))) == 12


@pytest.mark.parametrize('name', ['MMPose', 'MediaPipe'])
@pytest.mark.parametrize('count', [5, 20])
def test_the_files_of_numbered_photos_are_a_clip_each(name, count, tmp_path):
    layout, write = WRITERS[name]
    values = keypoints(layout, count)
    values[..., :2] += np.random.default_rng(0).uniform(0, 5, (count, 1, 2))
    for at, people in enumerate(by_frame(values)):
        write(tmp_path / f'IMG_{at}', [people])

    assert len(list(read_inputs(tmp_path, layout))) == count


def test_late_frame_numbers_are_kept(tmp_path):
    rows = [dict(frame=9000 + 2 * t, landmarks=pose) for t, pose in enumerate(marks(BODY))]

    assert recordings(dump(tmp_path, rows))[0].frames.tolist() == [*range(9000, 9024, 2)]


# A file for each frame


def save_frames(folder, rows):
    folder.mkdir(parents=True)
    for at, row in enumerate(rows):
        np.save(folder / f'{at}.npy', row)


def test_a_takes_folder_of_holistic_frames_is_one_clip_and_no_group(tmp_path):
    parts = [BODY, *(part[..., :3] for part in (FACE, LEFT, RIGHT))]
    rows = np.concatenate([part.reshape(12, -1) for part in parts], 1)
    for folder in ('rest/0', 'rest/1', 'wave/0'):
        save_frames(tmp_path / 'data' / folder, rows + (folder == 'rest/1'))

    clips, layout = read_labelled(tmp_path / 'data')

    assert layout.name == 'holistic75'
    assert [(clip.label, clip.subject) for clip in clips] == [('rest', None)] * 2 + [('wave', None)]
    assert_array_equal(clips[2].poses, HOLISTIC)
    assert_array_equal(only([*(tmp_path / 'data/wave/0').iterdir()], layout).poses, HOLISTIC)
    assert any('face mesh is left out' in note for note in clips[0].notes)


def test_the_shapes_tell_frames_from_clips_and_a_lost_frame_is_empty(tmp_path):
    save_frames(tmp_path / 'take', [*COCO[0, :5], np.array([]), *COCO[0, 6:]])
    save_frames(tmp_path / 'clips', [COCO[0], COCO[0, :1], COCO[0].reshape(12, -1)])
    save_frames(tmp_path / 'mixed', [*COCO[0], COCO[0, 0, :9]])
    (tmp_path / 'take/2.npy').unlink()

    assert np.flatnonzero(~only(tmp_path / 'take', 'coco17').present).tolist() == [2, 5]
    assert [len(clip.present) for clip in read_inputs(tmp_path / 'clips', 'coco17')] == [12, 1, 12]
    with pytest.raises(InputError, match=r'12\.npy.*\[9, 3\]'):
        only(tmp_path / 'mixed', 'coco17')


def test_numbered_photos_in_class_folders_stay_apart(tmp_path):
    shifts = np.random.default_rng(0).uniform(0, 1, (12, 1, 3))
    save_frames(tmp_path / 'fist', (RIGHT[..., :3] + shifts).reshape(12, -1))
    save_frames(tmp_path / 'wave', RIGHT[..., :3].reshape(12, -1))

    assert sorted(clip.label for clip in read_labelled(tmp_path)[0]) == ['fist'] * 12 + ['wave']


def test_an_npz_gives_its_frame_rates(tmp_path):
    np.savez(tmp_path / 'a.npz', COCO[0], fps=25)
    np.savez(tmp_path / 'b.npz', X=[COCO[0]] * 2, y=[0, 1], fps=[10, 0])

    assert [clip.fps for clip in read_inputs(tmp_path, 'coco17')] == [25, 10, None]


# MediaPipe

NAMES = Layout.of('mediapipe33').joints
WRAPS = dict(
    by_pose_number=lambda poses: {f'pose_{at}': pose for at, pose in enumerate(poses)},
    counted=lambda poses: [dict(sequence=at, landmarks=p) for at, p in enumerate(poses)],
    with_masks=lambda poses: [dict(mask=[[0] * 99] * 99, landmarks=p) for p in poses],
    nobody_is_null=lambda poses: [
        None,
        *[dict(frame=t, pose=p) for t, p in enumerate(poses)][::-1],
    ],
    message_to_dict=lambda poses: [dict(landmark=pose) for pose in poses],
    bare_numbers=lambda poses: [[[*mark.values()] for mark in pose] for pose in poses],
    flat_numbers=lambda poses: [dict(keypoints=[v for m in p for v in m.values()]) for p in poses],
    named_numbers=lambda poses: [
        dict(landmarks={name: [*m.values()] for name, m in zip(NAMES, p)}) for p in poses
    ],
    numbered_backwards=lambda poses: [
        [m | dict(id=at) for at, m in enumerate(p)][::-1] for p in poses
    ],
    facts_last=lambda poses: dict(data=dict(frames=[dict(pose=p) for p in poses]), version=2),
    columns=lambda poses: dict(
        world_landmarks=[p[::-1] for p in poses], landmarks=poses, timestamps=[*range(0, 480, 40)]
    ),
    table_records=lambda poses: [
        dict(frame=t, landmark=at) | m for t, p in enumerate(poses) for at, m in enumerate(p)
    ],
    with_boxes=lambda poses: [
        dict(bbox=dict(x=1, y=1), connections=[[0, 1]] * 9, landmarks=p) for p in poses
    ],
    by_image=lambda poses: {f'img_{at}.jpg': dict(landmarks=p) for at, p in enumerate(poses)},
    a_frame_twice=lambda poses: [
        dict(frame=t, landmarks=poses[t]) for t in (0, 1, 2, *range(2, 12))
    ],
)


@pytest.mark.parametrize('form', WRAPS)
def test_a_body_reads_the_same_however_it_was_dumped(tmp_path, form, any_size):
    (clip,) = read_clips(dump(tmp_path, WRAPS[form](marks(BODY))))

    assert_array_equal(clip.poses, BODY[None, ..., :3])
    assert (Layout.of(clip.layout).name, clip.warnings) == ('mediapipe33', ())


def test_json_lines_keep_their_numbers_times_tracks_and_size(tmp_path, any_size):
    rows = [
        dict(frame=2 * t + 4, timestamp_ms=80 * t, track_id=track, landmarks=pose)
        for track, part in [(7, BODY), (3, BODY + 1)]
        for t, pose in enumerate(marks(part))
    ]

    (found,) = recordings(dump(tmp_path, [dict(fps=25, width=640, height=480), *rows], 'a.jsonl'))

    assert (found.track_ids, found.fps, found.image_size) == ([7, 3], 25, (640, 480))
    assert found.frames.tolist() == [*range(4, 28, 2)]
    assert_allclose(found.times, np.arange(12) * 0.08)
    assert_array_equal(found.confidences[0], BODY[..., 3])


@pytest.mark.parametrize(
    ('key', 'step', 'fps'),
    [('time', 0.04, 25), ('timestamp', 40, 25), ('timestamp', 40_000, 25), ('timestamp', 1, None)],
)
def test_the_step_between_timestamps_tells_their_unit(tmp_path, key, step, fps):
    rows = [{key: step * (t + 9 * (t > 5)), 'pose': pose} for t, pose in enumerate(marks(BODY))]

    assert only(dump(tmp_path, rows), 'mediapipe33').fps == pytest.approx(fps)


def test_an_unset_visibility_hides_nothing(tmp_path):
    (clip,) = read_clips(dump(tmp_path, marks(RIGHT)))

    assert Layout.of(clip.layout).name == 'hand21'
    assert_array_equal(clip.poses, RIGHT[None, ..., :3])


HANDS = dict(
    tasks=lambda hands: dict(
        handedness=[[dict(index=0, category_name=side)] for side, _ in hands],
        hand_landmarks=[pose for _, pose in hands],
        hand_world_landmarks=[pose[::-1] for _, pose in hands],
    ),
    javascript=lambda hands: dict(
        landmarks=[pose for _, pose in hands],
        handednesses=[[dict(categoryName=side)] for side, _ in hands],
    ),
    legacy=lambda hands: dict(
        multi_hand_landmarks=[dict(landmark=pose) for _, pose in hands] or None,
        multi_handedness=[dict(classification=[dict(label=side)]) for side, _ in hands] or None,
    ),
    labelled=lambda hands: dict(hands=[dict(label=side, landmarks=pose) for side, pose in hands]),
    by_side=lambda hands: {side.lower(): pose for side, pose in hands},
)


def two_hands(form):
    """The hands come in either order. Frame 3 has the right one alone, and frame 5 none."""
    pairs = [[('Left', a), ('Right', b)] for a, b in zip(marks(LEFT), marks(RIGHT))]
    pairs[3], pairs[5] = pairs[3][1:], []
    return [HANDS[form](hands[:: 1 - 2 * (t % 2)]) for t, hands in enumerate(pairs)]


@pytest.mark.parametrize('form', HANDS)
def test_two_hands_are_placed_by_their_handedness(tmp_path, form, any_size):
    expected = HOLISTIC[:, :, 33:].copy()
    expected[:, 3, :21] = 0
    path = dump(tmp_path, two_hands(form))

    (clip,) = read_clips(path)

    assert Layout.of(clip.layout).name == 'hands42'
    assert_array_equal(clip.poses, np.delete(expected, 5, 1))
    assert {hand.tobytes() for hand in only(path, 'hand21').poses} == {
        hand.tobytes() for hand in np.split(clip.poses, 2, 2)
    }


def test_takes_of_one_hand_and_of_two_share_a_layout(tmp_path):
    dump(tmp_path, [HANDS['tasks']([('Right', pose)]) for pose in marks(RIGHT)], 'a/1.json')
    assert Layout.of(next(read_clips(tmp_path)).layout).name == 'hand21'
    dump(tmp_path, two_hands('tasks'), 'b/2.json')

    (one, _), layout = read_labelled(tmp_path)

    assert layout.name == 'hands42'
    assert_array_equal(one.poses[0], np.concatenate([0 * LEFT, RIGHT], 1)[..., :3])


def test_two_hands_of_one_handedness_stay_where_they_were(tmp_path):
    pairs = [
        [('Right', b), ('Left' if t < 4 else 'Right', a)]
        for t, (a, b) in enumerate(zip(marks(LEFT), marks(RIGHT)))
    ]

    assert_array_equal(
        only(dump(tmp_path, [*map(HANDS['tasks'], pairs)]), 'hands42').poses, HOLISTIC[:, :, 33:]
    )
    with pytest.raises(InputError, match='which hand is the left'):
        only(dump(tmp_path, [dict(hand_landmarks=[pose]) for pose in marks(LEFT)]), 'hands42')


def test_holistic_has_body_and_hands_and_gives_a_model_of_bodies_the_body(tmp_path):
    names = [
        'face_landmarks',
        'pose_world_landmarks',
        'pose_landmarks',
        'rightHandLandmarks',
        'left_hand',
    ]
    rows = [dict(zip(names, parts)) for parts in zip(*map(marks, (FACE, -BODY, BODY, RIGHT, LEFT)))]
    rows[0]['left_hand'] = None
    expected = HOLISTIC.copy()
    expected[:, 0, 33:54] = 0
    dump(tmp_path, [dict(pose_landmarks=pose) for pose in marks(BODY)], 'a/no hands.json')
    path = dump(tmp_path, rows, 'b/all.json')

    (clip, _), layout = read_labelled(tmp_path)

    assert layout.name == 'holistic75'
    assert_array_equal(clip.poses, expected)
    assert {'face mesh' in note for note in clip.notes} == {True, False}
    assert_array_equal(only(path, 'mediapipe33').poses, HOLISTIC[:, :, :33])
    assert_array_equal(only(path, 'hands42').poses, expected[:, :, 33:])


TAKES = dict(
    objects=lambda a, b: [dict(frames=a, label='wave'), dict(label='clap', frames=b)],
    landmarks=lambda a, b: dict(
        samples=[dict(sign='wave', landmarks=a), dict(sign='clap', landmarks=b)]
    ),
    by_label=lambda a, b: dict(wave=[a], clap=[b]),
    labelled_frames=lambda a, b: [
        dict(frame=t, label='wave' if t < 12 else 'clap', landmarks=p) for t, p in enumerate(a + b)
    ],
    bare=lambda a, b: [a, b],
    by_name=lambda a, b: dict(take_1=a, take_2=b),
    frames_restart=lambda a, b: [dict(frame=t % 12, landmarks=p) for t, p in enumerate(a + b)],
    time_restarts=lambda a, b: [
        dict(time=t % 12 / 30 + t / 999, landmarks=p) for t, p in enumerate(a + b)
    ],
    sessions=lambda a, b: [dict(session=t // 12, landmarks=p) for t, p in enumerate(a + b)],
)


@pytest.mark.parametrize('form', TAKES)
def test_several_takes_in_a_file_are_a_clip_each(tmp_path, form, any_size):
    content = TAKES[form](marks(BODY), marks(2 * BODY))

    clips = list(read_clips(dump(tmp_path, content)))

    assert_array_equal([clip.poses[0] for clip in clips], [BODY[..., :3], 2 * BODY[..., :3]])
    assert [len(clip.present) for clip in clips] == [12, 12]
    assert [c.label for c in clips] == (['wave', 'clap'] if 'wave' in str(content) else [None] * 2)


@pytest.mark.parametrize('shift', [0, 0.2])
def test_a_key_of_any_name_starts_a_take_where_the_pose_jumps(tmp_path, shift, any_size):
    poses = BODY[0] + 0.001 * np.arange(24)[:, None, None]
    poses[12:, :, 0] += shift
    content = [dict(frame=at, rep=at // 12, landmarks=own) for at, own in enumerate(marks(poses))]

    clips = list(read_inputs(dump(tmp_path, content), 'mediapipe33'))

    assert [clip.poses.shape[1] for clip in clips] == ([12, 12] if shift else [24])
    assert any('clip=rep' in line for line in clips[0].warnings) == (not shift)


def test_flat_rows_may_hold_every_x_and_then_every_y(tmp_path):
    poses = np.float32(np.random.default_rng(0).uniform(0, 90, (9, 17, 2)) + np.array([600, 200]))
    np.save(tmp_path / 'a.npy', poses.swapaxes(1, 2).reshape(9, -1))

    assert_array_equal(only(tmp_path / 'a.npy', 'coco17').poses[0], poses)


def test_a_key_is_a_label_unless_it_only_names_landmarks(tmp_path):
    take = marks(BODY[:3])

    labelled = read_clips(dump(tmp_path, dict(hand_wave=[marks(BODY)], body_turn=[marks(BODY)])))
    assert [clip.label for clip in labelled] == ['hand_wave', 'body_turn']
    for content in (dict(pose_landmarks=take), dict(landmarks=take, smoothed_landmarks=take)):
        (clip,) = read_clips(dump(tmp_path, content))
        assert (clip.label, clip.poses.shape) == (None, (1, 3, 33, 3))


def test_other_json_with_lists_of_numbers_is_skipped(tmp_path):
    dump(tmp_path, marks(BODY), 'wave/a.json')
    dump(tmp_path, [np.eye(3).tolist()], 'wave/camera.json')
    dump(
        tmp_path, dict(annotations=[dict(keypoints=COCO[0, 0].ravel().tolist())]), 'wave/coco.json'
    )

    assert [clip.skip for clip in read_labelled(tmp_path)[0]] == [None, *['not read as poses'] * 2]


def test_the_user_can_name_the_keys(tmp_path):
    rows = [dict(run=t // 6, label=t, landmarks=p) for t, p in enumerate(marks(BODY))]

    clips = read_inputs(
        dump(tmp_path, rows), 'mediapipe33', columns=dict(clip='run', ignore='label')
    )

    assert [(clip.label, len(clip.present)) for clip in clips] == [(None, 6)] * 2


def test_a_photo_a_record_is_a_clip_a_record(tmp_path):
    shifted = BODY + np.random.default_rng(0).uniform(0, 1, (12, 1, 1))

    for part, count in [(shifted, 12), (BODY, 1)]:
        rows = [
            dict(image=f'{t}.jpg', label='tree', landmarks=p) for t, p in enumerate(marks(part))
        ]
        assert len(read_labelled(dump(tmp_path, rows))[0]) == count


@pytest.mark.parametrize(
    'frame',
    [
        lambda a, b: dict(pose_landmarks=[a, b]),
        lambda a, b: dict(persons=[dict(id=1, landmarks=a), dict(id=2, landmarks=b)]),
        lambda a, b: dict(person_0=a, person_1=b),
    ],
)
def test_every_person_of_a_frame_is_read(tmp_path, frame):
    (found,) = recordings(dump(tmp_path, [*map(frame, marks(BODY), marks(BODY + 1))]))

    assert_array_equal(found.keypoints, [BODY[..., :3], BODY[..., :3] + 1])


def test_landmarks_that_are_left_out_are_named(tmp_path):
    path = dump(tmp_path, [dict(raw=pose, smoothed=pose) for pose in marks(BODY)])

    assert only(path, 'mediapipe33').warnings == ('The landmarks under "smoothed" are left out.',)
    with pytest.raises(InputError, match='a face alone'):
        only(dump(tmp_path, marks(FACE)), 'mediapipe33')


# MMPose, OpenPose and AlphaPose


@pytest.mark.parametrize(
    ('detected', 'score', 'seen'), [(8, 0.55, 8), (0, 0.15, 0), (0, 0.8, 12), (8, 0.9, 12)]
)
def test_mmposes_weak_pose_of_the_whole_image_is_nobody(tmp_path, detected, score, seen):
    def instance(t, pose):
        box, own = ([9, 9, 50, 90], 0.9) if t >= 12 - detected else ([0, 0, 640, 480], score)
        return dict(keypoints=pose, keypoint_scores=[own] * 17, bbox=[box], bbox_score=1.0)

    poses = COCO[0, ..., :2].tolist()
    path = dump(
        tmp_path, [dict(frame_id=t, instances=[instance(t, p)]) for t, p in enumerate(poses)]
    )

    assert only(path, 'coco17').present.tolist() == [False] * (12 - seen) + [True] * seen
    assert recordings(path)[0].image_size == (640, 480)


def test_mmposes_names_may_follow_its_frames(tmp_path, any_size):
    path = write_mmpose(
        tmp_path / 'a', by_frame(COCO[:, :, ::-1]), Layout.of('coco17').joints[::-1]
    )
    path.write_text(json.dumps(dict(reversed(json.loads(path.read_text()).items()))))

    assert_array_equal(only(path, 'coco17').poses, COCO[..., :2])


def write_people(folder, name, **parts):
    for t, poses in enumerate(zip(*parts.values())):
        person = {key: pose.ravel().tolist() for key, pose in zip(parts, poses)}
        dump(folder, dict(version=1.3, people=[person]), name.format(t))


@pytest.mark.parametrize(
    'names',
    [
        ['{:012}_keypoints.json', '{:012}_keypoints_1.json', '{:012}_keypoints_2.json'],
        ['frame{:04}_1080p_keypoints.json', 'frame{:04}_2160p_keypoints.json'],
        ['{}_cam1_keypoints.json', '{}_cam2_keypoints.json'],
        [f'kick_{take}_{{:012}}_keypoints.json' for take in range(14)],
    ],
)
def test_openpose_gives_a_recording_for_each_camera_and_video(tmp_path, names):
    body = keypoints('body25')[0]
    for camera, name in enumerate(names):
        write_people(tmp_path, name, pose_keypoints_2d=body + camera)

    poses = [clip.poses[0] for clip in read_inputs(tmp_path, 'body25')]

    assert_array_equal(poses, [body[..., :2] + camera for camera in range(len(names))])


def test_openposes_hands_and_3d_poses_are_read_as_the_layout_asks(tmp_path):
    flat, solid = keypoints('openpose67')[0], keypoints('body25_3d')[0]
    keys = ['pose_keypoints_2d', 'hand_left_keypoints_2d', 'hand_right_keypoints_2d']
    parts = dict(zip(keys, np.split(flat, [25, 46], 1)), pose_keypoints_3d=solid)
    write_people(tmp_path, '{:012}_keypoints.json', **parts)

    (clip,) = read_clips(tmp_path)

    assert_array_equal(clip.poses[0], flat[..., :2])
    assert '--layout body25_3d' in clip.warnings[0]
    assert_array_equal(only(tmp_path, 'body25').poses[0], flat[:, :25, :2])
    assert_array_equal(only(tmp_path, 'hands42_2d').poses[0], flat[:, 25:, :2])
    write_people(tmp_path, '{:012}_keypoints_1.json', **parts)
    assert_array_equal(only(tmp_path, 'body25_3d').poses[0], solid[..., :3])


@pytest.mark.parametrize(
    ('people', 'joints'), [('people', 'pose_keypoints_2d'), ('bodies', 'joints')]
)
def test_alphaposes_other_formats_count_once(tmp_path, people, joints, any_size):
    values = keypoints('openpose18')
    images = {
        f'{t}.jpg': {'version': 'AlphaPose v0.3', people: [{joints: pose.ravel().tolist()}]}
        for t, pose in enumerate(values[0])
    }
    dump(tmp_path, dict(sorted(images.items())), 'alphapose-results.json')
    for name, image in images.items():
        dump(tmp_path / 'sep-json', image, name.replace('jpg', 'json'))

    for path in (tmp_path, tmp_path / 'sep-json'):
        assert_array_equal(only(path, 'openpose18').poses, values[..., :2])


def test_halpes_136_joints_are_a_body_and_hands(tmp_path):
    values = keypoints('halpe68')
    path = WRITERS['AlphaPose'][1](tmp_path / 'a', by_frame(np.insert(values, [26] * 68, 1, 2)))

    assert_array_equal(next(read_clips(path)).poses, values[..., :2])
    assert_array_equal(only(path, 'halpe26').poses, values[:, :, :26, :2])


# Ultralytics

PAIR = keypoints('coco17', people=2)
PAIR[:, 4] = 0


@pytest.mark.parametrize(
    ('name', 'wrap'),
    [
        ('a.json', lambda found: found),
        ('a.jsonl', lambda found: found),
        ('a.json', lambda found: json.loads(json.dumps(found, sort_keys=True))),
        ('a.json', lambda found: [json.dumps(each, indent=2) for each in found]),
        ('a.json', lambda found: {f'frame_{t}': each for t, each in enumerate(found)}),
        (
            'a.json',
            lambda found: dict(frames=[dict(frame=t, results=f) for t, f in enumerate(found)]),
        ),
        ('a.json', lambda found: [each | dict(frame=t) for t, f in enumerate(found) for each in f]),
    ],
)
def test_ultralytics_json_keeps_its_tracks_however_it_is_wrapped(tmp_path, name, wrap, any_size):
    path = dump(tmp_path, wrap([yolo(people, [5, 2]) for people in by_frame(PAIR)]), name)

    (found,) = recordings(path)

    assert (found.layout, found.track_ids, found.frames[-1]) == ('coco17', [5, 2], 11)
    assert_array_equal(np.nan_to_num(found.keypoints), PAIR[:, found.frames, :, :2])


def test_ultralytics_json_of_each_frame_is_one_clip_with_its_empty_frames(tmp_path):
    for t, people in enumerate(by_frame(PAIR)):
        dump(tmp_path, yolo(people), f'{t}.json')

    (found,) = recordings(tmp_path)

    assert_array_equal(np.nan_to_num(found.keypoints), PAIR[..., :2])


def text_lines(people, values=3, confidence=(), tracked=False):
    rows = [
        [0, 0.5, 0.5, 0.2, 0.7, *pose[:, :values].ravel(), *confidence, *[5 - m] * tracked]
        for m, pose in enumerate(people)
    ]
    return ''.join(' '.join(f'{value:g}' for value in row) + '\n' for row in rows)


@pytest.mark.parametrize('values', [2, 3])
@pytest.mark.parametrize('confidence', [(), (0.8,)])
@pytest.mark.parametrize('tracked', [False, True])
def test_ultralytics_text_is_a_take_counted_from_one(tmp_path, values, confidence, tracked):
    for t, people in enumerate(by_frame(PAIR / 9), 1):
        if people:
            write_text(
                tmp_path / f'take_7_{t}.txt', text_lines(people, values, confidence, tracked)
            )
    write_text(tmp_path / 'classes.txt', 'person')

    (found,) = recordings(tmp_path)

    assert found.frames.tolist() == [0, 1, 2, 3, *range(5, 12)]
    assert (found.layout, found.track_ids) == ('coco17', [5, 4] if tracked else None)
    assert_allclose(found.keypoints, PAIR[:, found.frames, :, :2] / 9, rtol=1e-5)
    assert np.isnan(found.confidences).all() == (values == 2)


def test_frames_in_one_list_of_people_are_refused(tmp_path):
    for path in (
        write_text(tmp_path / 'a.txt', text_lines(COCO[0])),
        dump(tmp_path, yolo(COCO[0])),
    ):
        with pytest.raises(InputError, match='people of several frames'):
            only(path, 'coco17')


# Sound files of other variants


def test_boxes_without_keypoints_are_named_as_that(tmp_path):
    boxes = [[dict(name='person', box=dict(x1=1, y1=1, x2=9, y2=9))]] * 3

    assert only(dump(tmp_path, boxes), 'coco17').skip.startswith('it has boxes but no keypoints')
    assert only(dump(tmp_path, [[]] * 3), 'coco17').skip == NOBODY


@pytest.mark.parametrize(
    ('content', 'kind'),
    [
        (dict(split={}, annotations=[dict(frame_dir='a', raw_file='a.pkl')]), 'index of Kinetics'),
        (dict(a=dict(keypoint=COCO[0])), "PYSKL's kpfiles"),
        ((['a'], [0]), 'a sound pickle'),
    ],
)
def test_a_pickle_of_another_variant_is_not_called_damaged(tmp_path, content, kind):
    (tmp_path / 'a.pkl').write_bytes(pickle.dumps(content))

    with pytest.raises(InputError, match=kind) as refusal:
        list(read_clips(tmp_path / 'a.pkl'))
    assert 'is damaged' not in str(refusal.value)
