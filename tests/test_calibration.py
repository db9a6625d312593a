import math

import numpy as np
import pytest
from fitted import everyone
from hypothesis import given, settings
from hypothesis import strategies as st

from mmossar import InputError, Layout
from mmossar.datasets.synthetic import LAYOUT, synthetic_clips
from mmossar.engine.calibration import NETWORK_VARIANCE
from mmossar.engine.folds import ALWAYS_SEEN, MEMBERS, make_folds, stratified_group_folds
from mmossar.formats import Clip
from mmossar.scorers.thresholds import shrink_to_ensemble, source_rate

quickly = settings(derandomize=True, deadline=None, max_examples=60)


@quickly
@given(st.integers(1, 99), st.integers(0, 60))
def test_the_threshold_is_the_highest_that_keeps_the_promise(percent, spare):
    """Of n + 1 exchangeable scores, each is as likely as any other to be the new one."""
    accept = percent / 100
    count = math.ceil(100 / (100 - percent)) + spare
    scores = list(range(count))
    accepted = sum(new >= source_rate(scores[:new] + scores[new + 1 :], accept) for new in scores)
    assert 100 * accepted >= percent * count > 100 * (accepted - 1)


@pytest.mark.parametrize('networks', [1, 2, 4])
def test_single_networks_scores_set_the_rate_of_their_mean(networks):
    rng = np.random.default_rng(0)
    clips = rng.normal(0, (1 - NETWORK_VARIANCE) ** 0.5, (2, 1, 50_000))
    held_out, new = clips + rng.normal(0, NETWORK_VARIANCE**0.5, (2, networks, 50_000))
    limit = source_rate(shrink_to_ensemble(held_out[0], networks, NETWORK_VARIANCE), 0.9)
    assert (new.mean(0) >= limit).mean() == pytest.approx(0.9, abs=0.006)


@pytest.mark.parametrize('accept', [0.9, np.float32(0.9), np.float64(0.9)])
def test_too_few_clips_says_how_many_are_needed(accept):
    assert source_rate(range(9), accept) == 0
    with pytest.raises(InputError, match=r'at least 9 clips.* are 8\. Add 1 more.* to 0\.88'):
        source_rate(range(8), accept)


@pytest.mark.parametrize('accept', [0, 1, 95, -0.5, float('nan'), '0.9', None])
def test_a_rate_must_be_a_fraction(accept):
    with pytest.raises(InputError, match='between 0 and 1'):
        source_rate(range(99), accept)


@quickly
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4)), min_size=1, max_size=60))
def test_every_member_learns_every_class_and_no_held_out_group_is_split(pairs):
    groups, classes = (np.unique(each, return_inverse=True)[1] for each in zip(*pairs))
    folds = stratified_group_folds(groups, classes)
    held = folds != ALWAYS_SEEN
    assert set(folds[held]) == set(range(folds.max() + 1))
    for fold in set(folds[held]):
        assert set(classes[folds != fold]) == set(classes)
    assert all(len(set(folds[held & (groups == group)])) <= 1 for group in groups)


def folds_of(clips, subjects, change=lambda poses: poses):
    classes = np.unique([clip.label for clip in clips], return_inverse=True)[1]
    clips = [Clip('', change(clip.poses), subject=who) for clip, who in zip(clips, subjects)]
    return make_folds(clips, classes, Layout.of(LAYOUT), seed=0)


@pytest.mark.parametrize('groups', [2, 3, 4, 168])
def test_given_groups_are_shared_out_evenly(groups):
    folds = folds_of(everyone(), np.arange(168) * groups // 168)
    assert not folds.guessed
    assert np.bincount(folds.of).tolist() == [168 // min(groups, MEMBERS)] * min(groups, MEMBERS)


@pytest.mark.parametrize('group', [lambda c: None, lambda c: 'all', lambda c: c.label])
def test_groups_that_cannot_be_held_out_are_guessed(group):
    folds = folds_of(everyone(), map(group, everyone()))
    assert folds.guessed
    assert folds.held_out.all()


def test_a_class_of_one_group_is_learned_by_all_and_calibrates_nothing():
    clips = everyone()
    folds = folds_of(clips, [0 if clip.label == 'bow' else clip.subject for clip in clips])
    assert not folds.guessed
    assert (~folds.held_out).tolist() == [clip.label == 'bow' for clip in clips]


@pytest.mark.parametrize('coords', [2, 3])
def test_guessing_tells_builds_apart_in_any_unit(coords):
    clips = list(synthetic_clips(people=4, repeats=1))
    for clip in clips:
        clip.poses *= 1.6**clip.subject
    folds = folds_of(clips, [None] * len(clips), lambda poses: 640 * poses[..., :coords])
    agreeing = np.zeros((4, MEMBERS))
    np.add.at(agreeing, ([clip.subject for clip in clips], folds.of), 1)
    assert len(set(agreeing.argmax(1))) == 4
    assert agreeing.max(1).sum() >= 0.9 * len(clips)
