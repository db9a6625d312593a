import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmossar.datasets.clips import TrainLoader
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import LAYOUT, data_settings, synthetic_clips
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import compose, override
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.evaluation import open_set_metrics
from mmossar.models.backbones.tempo import Step
from mmossar.models.recognizers.time_order import orders
from mmossar.registry import RECOGNIZERS, SCORERS, TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch, Outputs
from mmossar.transforms.spatial import rotations
from mmossar.utils.errors import InputError

ARMS = Layout(['neck', 'left_elbow', 'left_hand', 'right_elbow', 'right_hand'], [0, 0, 1, 0, 3])
CHAIN = Layout(list('abcde'), [0, 0, 1, 2, 3])
CLOSE = dict(rtol=0, atol=1e-4)


def recipe(store='none', options=()):
    cfg = compose(
        dict(data=data_settings(str(store))), methods='tempo', backbones='tempo', schedules='tempo'
    )
    return override(cfg, dict(options))


def network(layout=ARMS, coords=3, **method):
    model = resolve(recipe()).model | dict(layout=layout, channels=coords, people=2, classes=3)
    return RECOGNIZERS.build(model | method).eval()


def batch_of(poses, lengths=None):
    lengths, ids = torch.tensor(lengths or [poses.shape[2]] * len(poses)), torch.arange(len(poses))
    return Batch(poses, lengths, poses.flatten(2).any(2), ids % 3, ids, len(ids))


def features(model, poses, lengths=None):
    return F.normalize(model(**model.data_preprocessor(batch_of(poses, lengths))).features[:, 0])


def patchy(frames=20, coords=3):
    """Three clips of two people, with gaps, a joint that is never seen and an absent person."""
    poses = torch.randn(3, 2, 1, 5, coords) + 0.3 * torch.randn(3, 2, frames, 5, coords)
    poses *= torch.rand(3, 2, frames, 5, 1) > 0.1
    poses[0, 1] = poses[1, :, :, 2] = 0
    return poses


def transform(name, layout=ARMS, **settings):
    return TRANSFORMS.build(dict(type=name, **settings), layout=layout, frames=8).eval()


@pytest.mark.parametrize('layout', [ARMS, CHAIN], ids=['paired', 'unpaired'])
@pytest.mark.parametrize('coords', [2, 3])
@pytest.mark.parametrize('scale', [1e-3, 1, 1e3])
def test_position_and_units_change_nothing(layout, coords, scale):
    model, poses = network(layout, coords), patchy(coords=coords)
    moved = scale * (poses + torch.tensor([7, -4, 9])[:coords]) * (poses != 0)
    found = features(model, poses)

    assert_close(features(model, moved), found, **CLOSE)
    assert torch.pdist(found).min() > 0.01


@pytest.mark.parametrize('up', 'xyz')
def test_the_heading_changes_nothing_but_a_tilt_does(up):
    standardise, poses = transform('Standardise', up=up), patchy()
    turned = [poses @ turn for turn in rotations(2 * torch.eye(3), 3)]
    found, *others = (standardise(batch_of(each)).poses for each in (poses, *turned))

    assert [torch.allclose(each, found, **CLOSE) for each in others] == [a == up for a in 'xyz']
    assert torch.equal(found.any(-1), poses.any(-1))


def test_a_clip_that_shows_no_pair_is_not_turned():
    poses = patchy()
    poses[:, :, :, 3:] = 0
    found, unturned = (transform('Standardise', up=up)(batch_of(poses)) for up in ('y', None))
    assert_close(found.poses, unturned.poses)


def test_clips_of_any_length_are_the_same_alone_and_padded():
    model, poses, lengths = network(), patchy(3000), [1, 2, 3000]
    for clip, length in zip(poses, lengths):
        clip[:, length:] = 0
    alone = [features(model, clip[None, :, :length]) for clip, length in zip(poses, lengths)]
    assert_close(features(model, poses, lengths), torch.cat(alone), **CLOSE)


def test_a_gap_is_filled_from_its_ends_and_a_joint_never_seen_stays_missing():
    poses = torch.zeros(1, 1, 3000, 5, 2)
    poses[:, :, 0, 0], poses[:, :, -1, 0], poses[:, :, 0, 1] = 100, 200, 50

    filled = transform('Resample')(batch_of(poses)).poses[0, 0, ..., 0]

    assert_close(filled[[0, -1], 0], torch.tensor([100.0, 200]))
    assert_close(filled[:, 1], torch.full((8,), 50.0))
    assert (filled[:, 0].diff() >= 0).all() and not filled[:, 2:].any()


def test_the_frame_rate_hardly_matters():
    waves = [2 + (6 * (torch.arange(n) + 0.5) / n).sin() for n in (30, 300)]
    slow, fast = (transform('Resample')(batch_of(w.view(1, 1, -1, 1, 1))).poses for w in waves)
    assert_close(slow, fast, rtol=0, atol=0.01)
    assert slow.max() - slow.min() > 1.7


def test_varied_bones_change_by_the_share_asked_and_move_only_by_swaying():
    pose = torch.randn(5, 3)
    still = batch_of(pose.expand(2000, 1, 2, 5, 3))
    varied, swaying = (
        transform('VaryBones', std=0.05, sway=s).train()(still).poses for s in (0, 1)
    )
    before, after = ((x - x[..., ARMS.parents, :])[..., 1:, :].norm(dim=-1) for x in (pose, varied))

    assert_close(varied[:, :, 0], varied[:, :, 1])
    assert swaying.diff(dim=2).std() > 0.1
    assert_close((after / before).std((0, 1, 2)), torch.full((4,), 0.0707), rtol=0.1, atol=0)


@pytest.mark.parametrize('kernel, stride', [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_a_step_is_a_convolution(kernel, stride):
    step, x = Step(4, 6, stride, kernel), torch.randn(2, 7, 4)
    mixed = F.conv1d(x.mT, step.mix.weight.view(6, kernel, 4).mT, None, stride, kernel // 2)
    assert_close(step(x), step.norm(mixed).relu().mT)


def test_each_order_of_each_class_has_a_label_of_its_own():
    batch = batch_of(torch.arange(8.0).view(8, 1, 1).expand(3000, 2, 8, 5, 3))

    changed = network(unchanged=0.25).reordered(batch)

    chosen = changed.labels // 3
    assert torch.equal(changed.labels % 3, batch.labels) and len(orders(8).unique(dim=0)) == 6
    assert torch.equal(changed.poses[:, 1, :, 0, 0].long(), orders(8)[chosen])
    assert_close(chosen.bincount() / 3000, torch.tensor([0.25] + [0.15] * 5), rtol=0, atol=0.03)


def test_only_the_true_classes_exist_in_testing():
    model = network(head=dict(type='LinearHead'))
    outputs = model(**model.data_preprocessor(batch_of(patchy())), wanted=['linear'])
    weight, bias = outputs.linear

    assert outputs.logits.shape == (3, 1, 3)
    assert_close(F.linear(outputs.features, weight[0], bias[0]), outputs.logits)


def test_the_score_follows_its_formula_and_an_enrolled_class_leaves_the_others():
    labels = torch.arange(80) % 4
    rows = F.normalize(torch.eye(6)[labels] + 0.1 * torch.randn(80, 6))
    outputs, known = Outputs(torch.zeros(80, 1, 3), 5 * rows[:, None]), labels < 3
    scorer, reloaded = (SCORERS.build(dict(type='ClassDistance', shrinkage=0.3)) for _ in range(2))
    means = rows.view(20, 4, 6).mean(0)
    spread = (rows - means[labels])[known].T.cov(correction=0)
    spread += 0.3 * spread.diag().mean() * torch.eye(6)
    gaps = rows[:, None] - means[:3]

    scorer.fit(outputs[known], labels[known])
    scorer.enroll(outputs[~known][:5])
    reloaded.load_state_dict(scorer.state_dict())

    expected = -((gaps @ spread.inverse() * gaps).mean(2) + 1e-3).log()
    assert_close(reloaded.per_class(outputs)[:, :3], expected, **CLOSE)
    assert torch.equal(reloaded(outputs)[0], labels)


@pytest.mark.parametrize(
    'option, value, named',
    [
        ('transforms.resize.warp', 1, "Resample's warp"),
        ('transforms.standardise.up', 1, "Standardise's up"),
        ('transforms.bones.std', -1, "VaryBones's std"),
        ('backbone.dropout', 1, "Tempo's dropout"),
        ('method.unchanged', 0, "TimeOrder's unchanged"),
        ('method.head.scale', 0, "CosineHead's scale"),
        ('scorer.shrinkage', 0, "ClassDistance's shrinkage"),
        ('train_cfg.min_steps', 0.5, 'train_cfg.min_steps'),
    ],
)
def test_a_wrong_setting_is_named(option, value, named, motions):
    with pytest.raises(InputError, match=named):
        experiment = resolve(recipe(motions, {option: value}))
        experiment.build_scorer(experiment.cfg.scorer)
        experiment.build_model()


def test_a_long_epoch_uses_every_clip_equally_often(motions):
    clips = resolve(recipe(motions)).data.train
    short, long = (TrainLoader(clips, 5, 0, steps) for steps in (1, 20))
    counts = np.unique(np.concatenate([batch.ids for batch in long]), return_counts=True)[1]

    assert len(short) == len(clips) // 5
    assert len(counts) == len(clips) and counts.sum() == 100 and np.ptp(counts) <= 1


def test_the_recipe_takes_its_steps_and_rejects_unknown_motions(tmp_path):
    store = write_store(tmp_path / 'clips', synthetic_clips(8, 2), LAYOUT)
    brief = {'train_cfg.min_steps': 120, 'batch_size': 16, 'work_dir': str(tmp_path / 'run')}
    cfg = recipe(store.path, tiny.QUICK | brief)

    final = train(cfg)

    assert Checkpoint.load(final).state_dict['backbones.0.steps.0.norm.num_batches_tracked'] == 120
    metrics = open_set_metrics(*evaluate(cfg, final)['ClassDistance'])
    assert metrics['acc'] > 90 and metrics['auroc'] > 80
