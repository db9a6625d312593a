from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tiny import taking
from torch.testing import assert_close

from mmossar.registry import STREAMS, TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch
from mmossar.transforms.spatial import rotations
from mmossar.utils.errors import InputError

every_transform = pytest.mark.parametrize('name', taking('skeletons', TRANSFORMS))
every_stream = pytest.mark.parametrize('name', STREAMS.names())
either_mode = pytest.mark.parametrize('training', [False, True])
LAYOUT = Layout(['hip', 'spine', 'head', 'left_hand', 'right_hand'], [1, 1, 1, 2, 2])
PARENTS = torch.tensor(LAYOUT.parents)


def build(name, training=False, frames=8, seed=0, **chosen):
    context = dict(layout=LAYOUT, frames=frames, seed=seed, people=2, channels=3)
    return TRANSFORMS.build(dict(type=name, **chosen), **context).train(training)


def clips(lengths=(12, 12, 12), coords=3):
    """Clips with two person slots. The first clip leaves its second slot empty."""
    lengths = torch.tensor(lengths)
    poses = 5 + torch.randn(len(lengths), 2, int(lengths.max()), 5, coords)
    poses *= (torch.arange(poses.shape[2]) < lengths[:, None])[:, None, :, None, None]
    poses[0, 1] = 0
    ids = torch.arange(len(lengths))
    return Batch(poses, lengths, poses.flatten(2).any(2), ids, ids + 100, len(ids))


def pick(batch, rows):
    fields = ('poses', 'lengths', 'present', 'labels', 'ids')
    return replace(batch, **{field: getattr(batch, field)[rows] for field in fields})


def frame_numbers(length, copies=1):
    poses = torch.arange(float(length)).view(1, 1, -1, 1, 1).expand(copies, -1, -1, -1, -1)
    return Batch(poses, torch.full((copies,), length), None, None, None, copies)


@every_transform
@either_mode
@pytest.mark.parametrize('coords', [2, 3])
@pytest.mark.parametrize('lengths', [(1,), (70, 1, 9)])
def test_a_transform_keeps_a_batch_whole_and_its_input_unchanged(name, training, coords, lengths):
    batch = clips(lengths, coords)
    poses, present = batch.poses.clone(), batch.present.clone()

    changed = build(name, training)(batch)

    assert torch.equal(batch.poses, poses) and torch.equal(batch.present, present)
    assert changed.poses.dtype == poses.dtype and changed.poses.isfinite().all()
    assert changed.poses.shape[2] == changed.lengths.max()
    assert torch.equal(changed.poses.flatten(2).any(2), changed.present)
    assert torch.equal(changed.labels, batch.labels) and torch.equal(changed.ids, batch.ids)


@every_transform
def test_in_testing_a_clip_is_the_same_alone_and_in_any_batch(name):
    batch, rows = clips(), [2, 0]
    assert_close(build(name)(pick(batch, rows)).poses, build(name)(batch).poses[rows])


@every_transform
def test_in_training_the_global_seed_decides_the_draw(name):
    batch, transform, draws = clips((90, 80)), build(name, training=True), []
    for _ in range(2):
        torch.manual_seed(1)
        draws.append(transform(batch).poses)
    assert torch.equal(*draws)


@every_transform
@either_mode
def test_an_empty_clip_stays_empty(name, training):
    batch = clips()
    assert not build(name, training)(replace(batch, poses=0 * batch.poses)).poses.any()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 300), st.integers(1, 70))
def test_testing_stretches_the_middle_of_a_clip_and_reads_no_padding(length, frames):
    batch, cut = clips((300, length)), int((1 - 0.95) * length / 2)
    middle = batch.poses[1, :, cut : length - cut].permute(0, 2, 3, 1).flatten(1, 2).double()
    expected = F.interpolate(middle, frames, mode='linear').unflatten(1, (5, 3)).permute(0, 3, 1, 2)
    assert_close(build('CropResize', frames=frames)(batch).poses[1], expected.float())


@pytest.mark.parametrize('length, least', [(40, 40), (100, 64), (200, 100)])
def test_training_crops_half_a_clip_or_more_and_at_least_64_frames(length, least):
    times = build('CropResize', True, frames=200)(frame_numbers(length, 2000)).poses.flatten(1)
    first, last = times[:, 0], times[:, -1]
    spans = last - first + 1
    assert spans.min() == least and length - 1 <= spans.max() <= length
    assert first[spans < least + 20].min() == 0 and last[spans < least + 20].max() == length - 1


def test_centring_uses_the_first_frame_with_the_person_and_keeps_missing_joints_zero():
    batch = clips()
    batch.poses[1, 0, :3] = batch.poses[:, :, :, 4] = 0
    origins = batch.poses[[0, 1, 2], 0, [0, 3, 0], 1]

    centred = build('Centre')(batch)

    assert_close(centred.poses, (batch.poses - origins[:, None, None, None]) * (batch.poses != 0))


def test_a_centred_clip_is_not_moved_again():
    batch = clips()
    batch.poses[:, :, :, 1] = batch.poses.mean(3)
    centred = build('Centre')(batch)
    assert_close(build('Centre')(centred).poses, centred.poses)


def test_centring_removes_the_position_even_without_the_centre_joint():
    batch = clips()
    batch.poses[:, :, :, 1] = 0
    moved = replace(batch, poses=batch.poses + 20 * (batch.poses != 0))
    assert_close(build('Centre')(moved).poses, build('Centre')(batch).poses)


def test_rotations_turn_about_x_then_y_then_z():
    angles = torch.randn(4, 3, dtype=torch.float64)
    about_z = angles * torch.tensor([0, 0, 1])
    full, flat = (
        torch.tensor(Rotation.from_euler('xyz', a).as_matrix()) for a in (angles, about_z)
    )
    assert_close((rotations(angles, 3), rotations(angles, 2)), (full, flat[:, :2, :2]))


def test_rotation_turns_each_clip_rigidly_and_only_in_training():
    batch = clips([4] * 200)
    before, after = batch.poses.flatten(1, 3), build('Rotate', True)(batch).poses.flatten(1, 3)
    turns = torch.linalg.lstsq(before, after).solution
    angles = Rotation.from_matrix(turns.mT).as_euler('xyz')

    assert_close(after @ after.mT, before @ before.mT)
    assert abs(angles).max(0) == pytest.approx([0.295] * 3, abs=0.006)
    assert torch.equal(build('Rotate')(batch).poses, batch.poses)


def test_noise_has_the_deviation_asked_for():
    batch = clips((300, 300))
    noise = (build('GaussianNoise', std=0.2)(batch).poses - batch.poses)[batch.present]
    assert float(noise.std()) == pytest.approx(0.2, rel=0.03) and abs(noise.mean()) < 0.01


def test_occlusion_zeroes_whole_joints_in_one_of_the_shares():
    batch = pick(clips([20] * 31), slice(1, None))
    hidden = build('Occlusion')(batch).poses == 0
    counts = hidden.all(-1).sum((2, 3))

    assert torch.equal(hidden.all(-1), hidden.any(-1))
    assert counts.unique().tolist() == [10, 20, 30] and torch.equal(counts[:, 0], counts[:, 1])


@pytest.mark.parametrize('name', ['GaussianNoise', 'Occlusion'])
def test_corruption_changes_with_the_step_the_seed_and_the_clip(name):
    batch, training = clips(), build(name, True)
    draws = [step(batch) for step in (training, training, build(name), build(name, seed=1))]
    draws.append(build(name)(replace(batch, ids=batch.ids + 10)))
    assert len(torch.stack([draw.poses for draw in draws]).unique(dim=0)) == 5


def test_only_empty_slots_get_a_copy_of_the_first_person():
    batch = clips()
    poses = build('CopyPerson')(batch).poses
    assert torch.equal(poses[0, 1], batch.poses[0, 0]) and torch.equal(poses[1:], batch.poses[1:])


@pytest.mark.parametrize(
    'name, setting, value',
    [
        ('CropResize', 'frames', 0),
        ('CropResize', 'train_share', 1.5),
        ('CropResize', 'test_share', 0),
        ('Rotate', 'angle', '30'),
        ('GaussianNoise', 'std', float('nan')),
        ('Occlusion', 'shares', 0.2),
        ('Occlusion', 'shares', [10, 20]),
    ],
)
def test_a_wrong_setting_is_named(name, setting, value):
    with pytest.raises(InputError, match=f"{name}'s {setting}"):
        build(name, **{setting: value})


@every_stream
@pytest.mark.parametrize('frames', [1, 6])
def test_a_stream_keeps_the_shape_and_treats_each_person_alone(name, frames):
    stream, joints = STREAMS.find(name), clips([frames] * 2).poses
    before = joints.clone()

    seen = stream(joints, PARENTS)

    assert seen.shape == joints.shape and torch.equal(joints, before) and not seen[0, 1].any()
    assert_close(stream(joints[1:, 1:], PARENTS), seen[1:, 1:])


@pytest.mark.parametrize(
    'name, expected',
    [
        ('joint', [[1, 2, 4], [3, 7, 6]]),
        ('bone', [[-1, 0, 3], [-4, 0, 3]]),
        ('velocity', [[2, 5, 2], [0, 0, 0]]),
        ('bone_velocity', [[-3, 0, 0], [0, 0, 0]]),
        ('rooted_joint', [[-1, 2, 2], [-4, 7, -1]]),
        ('rooted_bone', [[-1, 2, 3], [-4, 7, 3]]),
    ],
)
def test_the_streams_of_a_small_chain(name, expected):
    joints = torch.tensor([[1, 2, 4], [3, 7, 6]]).view(1, 1, 2, 3, 1)
    assert STREAMS.find(name)(joints, torch.tensor([1, 1, 0])).view(2, 3).tolist() == expected
