"""Speed, frame rates, few clips and the hints of the default recipe."""

import functools

import numpy as np
import onnxruntime
import pytest
import torch
from fitted import BRIEF, KNOWN, NEW, acted, fitted_model
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import mmossar
from mmossar import InputError, Layout
from mmossar.datasets.synthetic import LAYOUT
from mmossar.engine.calibration import predictive_quantiles
from mmossar.engine.ensemble import unlabelled
from mmossar.scorers.speed import Speeds
from mmossar.scorers.thresholds import source_rate
from mmossar.transforms.activity import ResampleActive

SLOW, FAST = 0.05, 0.15


def speed_of(clip):
    poses = torch.tensor(np.asarray(clip, 'f'))[None, None]
    return float(ResampleActive().eval()(unlabelled(poses, torch.tensor([len(clip)]))).speeds)


def test_speed_follows_the_frames_and_not_size_idle_time_or_repeats():
    clip = next(acted([0], ['squat']))[0]
    idle = np.pad(clip, [(30, 30), (0, 0), (0, 0)], 'edge')

    assert speed_of(clip[::3]) / speed_of(clip) == pytest.approx(3, rel=0.2)
    for same in 100 * clip, idle, np.tile(clip, (2, 1, 1)):
        assert speed_of(same) / speed_of(clip) == pytest.approx(1, rel=0.25)
    assert speed_of(clip[:1] + np.random.default_rng(0).normal(0, 0.005, (40, 20, 3))) == 0


def twins(rate):
    speeds = Speeds()
    speeds.fit(torch.tensor([[SLOW, rate], [FAST, rate]]).repeat(8, 1), torch.arange(16) % 2, 2)
    return speeds


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0, 2), st.sampled_from([(0, 0), (30, 0), (0, 30)]), st.floats(-3, 3))
def test_speed_rejects_nothing_unless_both_rates_are_known(speed, rates, lead):
    scores = torch.tensor([[0.0, lead]])
    found = twins(rates[0])(scores, torch.tensor([[speed, rates[1]]]))
    assert_close(found.max(), scores.max())


@pytest.mark.parametrize('rate', [0, 30])
def test_speed_chooses_between_like_classes(rate):
    scores, pace = torch.tensor([[0, 0.3], [0.3, 0]]), torch.tensor([[SLOW, rate], [FAST, rate]])
    assert twins(rate)(scores, pace).argmax(1).tolist() == [0, 1]


def test_a_slower_camera_is_no_faster_action():
    found = twins(30)(torch.zeros(1, 2), torch.tensor([[3 * SLOW, 10.0]]))[0]
    assert found[0] == 0 > found[1] + 2


@functools.cache
def timed():
    clips, labels, subjects = acted(range(8))
    return mmossar.fit(clips, labels, LAYOUT, subjects, 0.9, fps=30, options=BRIEF, verbose=False)


def test_a_known_action_is_rejected_at_thrice_its_speed_if_the_rate_says_so():
    clips, labels, _ = acted(range(8, 14), ['bow', 'squat'])
    fast = [clip[::3] for clip in clips]
    rates = [30] * len(fast) + [10] * len(fast) + [None] * len(fast)

    answers = timed().predict(fast * 3, fps=rates)

    thrice, slow_camera, unstated = np.reshape([each.label for each in answers], (3, -1))
    assert np.mean([label is None for label in thrice]) >= 0.7
    assert np.mean(slow_camera == labels) >= 0.7 <= np.mean(unstated == labels)
    hinted = ['speed' in (each.hint or '') for each in answers[: len(fast)]]
    assert hinted == [a is None and b is not None for a, b in zip(thrice, unstated)] and any(hinted)


def test_the_exported_graph_takes_the_rate_or_none():
    clip, session = next(acted([9], ['bow']))[0][::3], onnxruntime.InferenceSession(timed().graph)
    keypoints = dict(keypoints=np.stack([clip[None]] * 2).astype('f'))
    for fps, more in (None, {}), (30, dict(fps=np.array([30], 'f'))):
        (scores,) = session.run(['score'], keypoints | more)
        assert scores == pytest.approx(timed().predict(clip, fps=fps)[0].score, abs=1e-5)


@pytest.mark.parametrize(('fps', 'message'), [(0, 'above 0'), ('30', 'above 0'), ([30], '2 clips')])
def test_a_wrong_rate_is_refused(fps, message):
    with pytest.raises(InputError, match=message):
        fitted_model().predict(next(acted([9]))[:2], fps=fps)


def test_a_rejected_clip_says_that_its_mirror_image_is_known():
    clips, _, _ = acted(range(8, 14), ['wave'])
    left = [Layout.of(LAYOUT).mirrored(clip) for clip in clips]
    accepted = [each.label for each in fitted_model().predict(clips)]

    for answer, label in zip(fitted_model().predict(left), accepted):
        assert answer.label is None
        assert ("mirror image is 'wave'" in (answer.hint or '')) == (label == 'wave')
    assert 'wave' in accepted
    assert {each.hint for each in fitted_model().predict(left, hints=False)} == {None}


def test_one_clip_of_each_class_makes_a_model_that_accepts_new_people():
    clips, labels, _ = acted([0])
    model = mmossar.fit(clips, labels, LAYOUT, options=BRIEF)
    clips, labels, _ = acted(range(1, 14))

    assert (model.labels, model.report['accuracy']) == (list(KNOWN), None)
    assert np.mean([p.label == label for p, label in zip(model.predict(clips), labels)]) >= 0.9
    assert 0 < model.threshold == source_rate(model.manifest['training']['held_out_scores'], 0.95)


def test_a_class_enrolled_from_one_clip_is_accepted():
    clips, _, _ = acted(range(14), [NEW])
    answers = fitted_model().enroll(NEW, clips[:1]).predict(clips[1:])
    assert np.mean([each.label == NEW for each in answers]) >= 0.8


@pytest.mark.parametrize('clips', [1, 3, 10, 50])
def test_a_threshold_from_few_scores_keeps_its_rate(clips):
    rng = np.random.default_rng(0)
    limits = [predictive_quantiles(rng.normal(3, 0.48, clips), 0.9, 0.4)[49] for _ in range(100)]
    accepted = (rng.normal(3, 0.48, (500, 1)) >= limits).mean()
    assert accepted == pytest.approx(0.95, abs=0.025)
