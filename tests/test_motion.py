"""The generated actions, the pretrained encoder, and the method that fine-tunes it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from fitted import acted, fitted_model
from torch.testing import assert_close

from mmossar import InputError, Layout
from mmossar.benchmark.conditions import conditions
from mmossar.datasets.generated.actions import draw_actions, perform
from mmossar.datasets.generated.puppet import pose
from mmossar.datasets.generated.store import GeneratedStore
from mmossar.datasets.synthetic import LAYOUT
from mmossar.engine.config import override, read
from mmossar.engine.ensemble import unlabelled
from mmossar.engine.training import train
from mmossar.models.backbones.motion import SHIPPED, Motion
from mmossar.registry import LAYOUTS
from mmossar.scorers.tempo import ClassDistance
from mmossar.scorers.variants import VariantDistance
from mmossar.skeleton.body import BODY, is_body
from mmossar.structures import Outputs
from mmossar.transforms.activity import ResampleActive
from mmossar.transforms.canonical import Standardise
from mmossar.transforms.lifting import Lifter

KINECT = Layout.of(LAYOUT)
CLIPS, LABELS, SUBJECTS = acted(range(14))


def resampled(clips):
    resample = ResampleActive().eval()
    each = (torch.tensor(np.asarray(clip, 'f'))[None, None] for clip in clips)
    return torch.cat([resample(unlabelled(x, torch.tensor([x.shape[2]]))).poses for x in each])


def pretrained(layout, people=1):
    encoder = (
        Motion(layout, layout.dims, people, 'shipped', side=False).eval().requires_grad_(False)
    )
    encoder.init_weights()
    return lambda poses: F.normalize(encoder(poses).mean((2, 3)))


def test_a_puppets_limbs_keep_their_length_and_it_stays_above_the_floor():
    joints = pose(perform(draw_actions(200), torch.linspace(0, 1, 20).expand(200, -1), 0.7))

    limbs = (joints - joints[:, :, BODY.parents]).norm(dim=3)[:, :, [3, 4, 5, 6, 9, 10, 11, 12]]

    assert joints.isfinite().all()
    assert (limbs.std(1) < 1e-4).float().mean() > 0.999
    assert joints[..., 1].amin((1, 2)).median().abs() < 0.02


def test_the_shipped_encoder_matches_new_generated_performances():
    poses = torch.from_numpy(GeneratedStore(2, 28, 0.7).gather(range(200)))[100:]
    first, second = (pretrained(BODY)(resampled(poses[:, n])) for n in (0, 1))

    assert SHIPPED.stat().st_size < 5e6
    assert ((first @ second.T).argmax(1) == torch.arange(100)).float().mean() > 0.6


def test_one_clip_of_each_class_names_other_peoples_with_no_training():
    features, labels = pretrained(KINECT)(resampled(CLIPS)), np.array(LABELS)

    assert (labels[(features[4:] @ features[:4].T).argmax(1)] == labels[4:]).mean() > 0.95


def test_every_human_layout_is_a_body_and_no_other():
    others = [name for name in LAYOUTS.names() if not is_body(Layout.of(name))]

    assert others == ['frame', 'hand21', 'hand21_2d', 'hands42', 'hands42_2d']


def test_idle_frames_are_cut_and_a_held_posture_is_kept():
    wave = CLIPS[LABELS.index('wave')]
    rise = np.linspace(0, 1, 20)[:, None, None] * (wave[len(wave) // 2] - wave[0]) + wave[0]
    rise[:, 11] += np.linspace(0, 1, 20)[:, None]
    action = np.concatenate([rise, rise[::-1]])

    tight, padded = resampled(
        [np.pad(action, [(n, 2 * n), (0, 0), (0, 0)], 'edge') for n in (5, 25)]
    )

    assert (tight - padded).abs().max() < 0.15 * np.ptp(action, axis=0).max()
    assert_close(resampled([wave[:1].repeat(30, 0)])[0, 0], torch.tensor(wave[:1].repeat(24, 0)))


def test_position_size_axes_and_pitch_change_no_feature_but_lying_down_does():
    poses, z_up = resampled(CLIPS[:4]), replace(KINECT, axes='x z -y')
    expected = pretrained(KINECT)(poses)
    pitched = conditions(3, False)['Pitched 45°'](poses.numpy(), KINECT)
    on_its_side = poses @ torch.tensor([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])

    assert_close(pretrained(z_up)(7 + 100 * poses @ torch.tensor(z_up.basis)), expected)
    assert ((pretrained(KINECT)(torch.tensor(pitched).float()) * expected).sum(1) > 0.98).all()
    assert ((pretrained(KINECT)(on_its_side) * expected).sum(1) < 0.9).all()


def test_the_order_of_two_people_changes_no_feature():
    pair = resampled(CLIPS[:8]).view(4, 2, 24, 20, 3)
    encoder = Motion(KINECT, 3, 2).eval()
    torch.nn.init.normal_(encoder.joints.weight, std=0.1)

    assert_close(encoder(pair.flip(1)), encoder(pair), atol=1e-4, rtol=1e-4)


def test_a_lifted_clip_is_nearer_to_another_view_than_the_flat_one():
    clips, _, _ = acted(range(8), ['drink', 'throw'])
    poses = Standardise(KINECT)(unlabelled(resampled(clips), torch.full((16,), 24))).poses
    truth = poses[..., 0] * np.cos(0.6) + poses[..., 2] * np.sin(0.6)
    lifter, flat = Lifter(replace(KINECT, dims=2)), poses[..., :2]
    views = [lifter.turned(flat, x * lifter(flat), torch.tensor([0.6])) for x in (1, 0)]

    lifted, unlifted = ((view[..., 0] - truth).std(3).mean() for view in views)

    assert lifted < 0.92 * unlifted


def test_the_config_pretrains_weights_that_a_backbone_starts_from(tmp_path):
    brief = {'train_cfg.max_epochs': 1, 'train_cfg.min_steps': 3, 'batch_size': 8, 'data.clips': 8}
    final = train(override(read('pretrain_motion'), dict(brief, work_dir=str(tmp_path))))
    encoder = Motion(KINECT, 3, 1, str(final))

    encoder.init_weights()

    assert encoder.norm.num_batches_tracked == 3
    with pytest.raises(InputError, match='not from a pretraining run of this width'):
        Motion(KINECT, 3, 1, str(final), width=8).init_weights()


def described(own, variants=None):
    """Outputs of one stream, from features [N, D] and those of their variants [N, variants, D]."""
    extras = {} if variants is None else dict(variants=variants[:, None])
    return Outputs(torch.zeros(len(own), 1, 4), own[:, None], extras=extras)


def fitted_scorer(**settings):
    """Class k lies on axis k, and its repetition on axis 4 + k."""
    torch.manual_seed(0)
    axes, labels = torch.eye(16), torch.arange(4).repeat(200)
    own = axes[labels] + 0.05 * torch.randn(800, 16)
    scorer = VariantDistance(**settings)
    scorer.fit(
        described(own, (own - axes[labels] + axes[4 + labels])[:, None].repeat(1, 2, 1)), labels
    )
    return scorer, axes


def test_a_repetition_is_favoured_only_where_it_fits_better():
    scorer, axes = fitted_scorer()
    clips = described(torch.stack([axes[4] + 0.3 * axes[9], axes[9]]))

    plain = ClassDistance.closeness(scorer, clips, scorer.means).amax((1, 2))
    gains = scorer(clips)[1] - plain

    assert gains[0] > 0.4 and gains[1] <= 1e-6


def test_each_cluster_of_negatives_repels_but_what_lies_between_them_does_not():
    (scorer, axes), (plain, _) = fitted_scorer(negatives=2), fitted_scorer()
    clips = described(torch.stack([axes[2], axes[3], axes[0] + 0.5 * (axes[2] + axes[3])]))

    scores = scorer.per_class(clips)

    assert scores.shape == (3, 2) and (scores[:2].amax(1) < -10).all()
    assert abs(scores[2, 0] - plain.per_class(clips)[2, 0]) < 0.3


def test_the_method_holds_under_ordinary_conditions():
    model = fitted_model()
    clips, labels, _ = acted(range(8, 14))

    for name, change in conditions(3, flat=False).items():
        found = [each.label for each in model.predict([change(x[None], KINECT) for x in clips])]
        right = np.mean(np.array(found) == labels)
        assert right <= 0.5 if name == 'Mirrored' else right >= 0.75, name
