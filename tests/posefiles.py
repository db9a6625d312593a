"""Write keypoints as pose tools do. ``frames`` lists each frame's people, each [V, C + 1]."""

import json

import numpy as np
import pytest
from mocapfiles import MOCAP_WRITERS
from rawfiles import motion

from mmossar.skeleton import Layout


def keypoints(layout, frames=12, people=1, label=0):
    """Float32 [M, T, V, C + 1], with a confidence of 0.9."""
    layout = Layout.of(layout)
    poses = motion(label, np.random.default_rng(label), people, frames, len(layout.joints))
    poses = 3 + poses[..., : layout.dims]
    return np.concatenate([poses, np.full_like(poses[..., :1], 0.9)], -1)


def holistic(frames=12, label=0):
    """MediaPipe Holistic's parts, each float32 [T, V, 4]. Only the body has visibilities."""
    rng = np.random.default_rng(label)

    def part(joints, centre, size, visibility=0):
        points = centre + size * (
            rng.uniform(-1, 1, (joints, 3)) + rng.normal(0, 0.01, (frames, joints, 3)).cumsum(0)
        )
        return np.float32(np.concatenate([points, np.full((frames, joints, 1), visibility)], -1))

    return dict(
        body=part(33, [0.5, 0.5, 0], 0.3, 0.9),
        face=part(468, [0.5, 0.2, 0], 0.05),
        left=part(21, [0.7, 0.5, 0], 0.05),
        right=part(21, [0.3, 0.5, 0], 0.05),
    )


def by_frame(values):
    return [[pose for pose in frame if pose.any()] for frame in values.swapaxes(0, 1)]


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_openpose(path, frames):
    for at, people in enumerate(frames):
        people = [dict(person_id=[-1], pose_keypoints_2d=p.ravel().tolist()) for p in people]
        content = json.dumps(dict(version=1.3, people=people))
        write_text(path / f'take_7_{at:012}_keypoints.json', content)
    return path


def write_alphapose(path, frames, ids=None):
    entries = [
        dict(image_id=f'{at}.jpg', keypoints=pose.ravel().tolist(), idx=ids[at][m] if ids else [0])
        for at, people in enumerate(frames)
        for m, pose in enumerate(people)
    ]
    return write_text(path.with_suffix('.json'), json.dumps(entries))


def write_mmpose(path, frames, names=None):
    def instance(pose):
        return dict(keypoints=pose[:, :-1].tolist(), keypoint_scores=pose[:, -1].tolist())

    content = [dict(frame_id=at + 1, instances=[*map(instance, f)]) for at, f in enumerate(frames)]
    if names:
        content = dict(
            meta_info=dict(keypoint_id2name=dict(enumerate(names))), instance_info=content
        )
    return write_text(path.with_suffix('.json'), json.dumps(content))


def yolo(people, ids=None):
    """What ``to_json()`` has for a frame."""
    box = dict(name='person', confidence=0.8, box=dict(x1=1, y1=1, x2=9, y2=9)) | {'class': 0}
    found = [box | dict(keypoints=dict(zip(['x', 'y', 'visible'], p.T.tolist()))) for p in people]
    return [each | dict(track_id=track) for each, track in zip(found, ids)] if ids else found


def write_ultralytics(path, frames):
    return write_text(path.with_suffix('.json'), json.dumps([*map(yolo, frames)]))


def landmarks(pose):
    return [dict(zip(['x', 'y', 'z', 'visibility'], joint)) for joint in pose.tolist()]


def write_mediapipe(path, frames):
    content = [dict(pose_landmarks=[*map(landmarks, people)]) for people in frames]
    return write_text(path.with_suffix('.json'), json.dumps(content))


def write_estimated(path, frames):
    header = dict(mmossar_poses=1, layout='coco17', fps=None, image_size=[640, 480])
    lines = [
        dict(time=0, ids=[*range(len(people))], poses=[pose.tolist() for pose in people])
        for people in frames
    ]
    text = ''.join(f'{json.dumps(line)}\n' for line in [header, *lines])
    return write_text(
        path.with_suffix('.jsonl'), text.replace('NaN', 'null').replace('Infinity', 'null')
    )


def table(rows):
    return ''.join(','.join(map(str, row)) + '\n' for row in rows)


def write_csv(path, frames):
    titles = [
        f'{joint}_{axis}' for joint in Layout.of('coco17').joints for axis in ('x', 'y', 'conf')
    ]
    rows = [
        [at, *pose.ravel().tolist()]
        for at, people in enumerate(frames)
        for pose in people or [np.full((17, 3), '')]
    ]
    return write_text(path.with_suffix('.csv'), table([['frame', *titles], *rows]))


def write_parquet(path, frames):
    pandas = pytest.importorskip('pandas')
    text = write_csv(path, frames)
    pandas.read_csv(text).to_parquet(path.with_suffix('.parquet'))
    text.unlink()
    return path.with_suffix('.parquet')


def write_npy(path, frames):
    values = np.full((max(map(len, frames), default=1) or 1, len(frames), 17, 3), np.nan)
    for at, people in enumerate(frames):
        values[: len(people), at] = np.reshape(people, (-1, 17, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path.with_suffix('.npy'), values)
    return path.with_suffix('.npy')


# For each reader: its layout, and its writer.
WRITERS = dict(
    AlphaPose=('halpe26', write_alphapose),
    CSV=('coco17', write_csv),
    Estimated=('coco17', write_estimated),
    MMPose=('coco17', write_mmpose),
    MediaPipe=('mediapipe33', write_mediapipe),
    NumPy=('coco17', write_npy),
    OpenPose=('body25', write_openpose),
    **MOCAP_WRITERS,
    Parquet=('coco17', write_parquet),
    Ultralytics=('coco17', write_ultralytics),
)
