"""Mirror images, negatives, and one class alone."""

import numpy as np
import pytest
from fitted import BRIEF, KNOWN, NEW, acted, fitted_model, flags, save_clips, scores
from numpy.testing import assert_allclose

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.datasets.synthetic import LAYOUT

TRAIN, TEST = range(8), range(8, 14)


def mirrored(clips):
    return list(map(Layout.of(LAYOUT).mirrored, clips))


def fit(clips, labels, groups, **settings):
    return mmossar.fit(clips, labels, LAYOUT, groups, 0.8, options=BRIEF, verbose=False, **settings)


def named(model, clips):
    return [each.label for each in model.predict(clips)]


@pytest.fixture(scope='module')
def either_hand():
    """A model of KNOWN that takes mirror images, with the left-footed kick as a class too."""
    clips, labels, groups = acted(TRAIN)
    kicks, _, kickers = acted(TRAIN, ['kick'])
    more = mirrored(kicks), ['other_kick'] * len(kicks), kickers
    return fit(*(a + b for a, b in zip((clips, labels, groups), more)), mirror=True)


def test_a_mirror_image_is_unknown_unless_asked_for(either_hand):
    waves = next(acted(TEST, ['wave']))

    assert set(named(fitted_model(), mirrored(waves))) == {None}
    assert named(either_hand, mirrored(waves)) == named(either_hand, waves)
    assert named(either_hand, waves).count('wave') >= 3
    assert_allclose(scores(either_hand, mirrored(waves)), scores(either_hand, waves), atol=1e-5)


def test_classes_that_mirror_each_other_stay_apart(either_hand):
    kicks = next(acted(TEST, ['kick']))

    nearest = [{p.nearest for p in either_hand.predict(each)} for each in (kicks, mirrored(kicks))]

    assert [either_hand.labels[k] for k in either_hand.manifest['sided']] == ['kick', 'other_kick']
    assert nearest == [{'kick'}, {'other_kick'}]


def test_an_enrolled_class_and_an_export_are_mirrored_too(either_hand, tmp_path):
    waves = next(acted(TRAIN, ['wave']))
    grown = mmossar.enroll(either_hand, 'other_wave', mirrored(waves))
    exported = mmossar.export(either_hand, tmp_path / 'a.onnx')

    assert [grown.labels[k] for k in grown.manifest['sided']][-2:] == ['wave', 'other_wave']
    assert {p.nearest for p in grown.predict(mirrored(waves))} == {'other_wave'}
    assert exported.predict(mirrored(waves)) == either_hand.predict(mirrored(waves))


def test_negatives_come_back_as_unknown_however_like_a_class(tmp_path):
    def halved(clips):
        return [(clip + clip[:1]) / 2 for clip in clips]

    clips, labels, _ = acted(TRAIN)
    save_clips(tmp_path / 'data', clips, labels)
    save_clips(tmp_path / 'none', halved(next(acted(TRAIN, ['squat', 'wave']))), ['x'] * 16)
    words = 'fit', tmp_path / 'data', '--layout', LAYOUT, '--out', tmp_path / 'a.mmossar'
    words += '--negatives', tmp_path / 'none'
    assert (
        main([*map(str, words), *flags(BRIEF | {'train_cfg.min_steps': 100, 'segmenter': None})])
        == 0
    )
    model, squats = mmossar.load(tmp_path / 'a.mmossar'), next(acted(TEST, ['squat']))

    assert model.labels == list(KNOWN) and model.manifest['training']['scorer']['negatives'] == 2
    assert set(named(model, halved(squats))) == {None}
    assert named(model, squats).count('squat') >= 4
    assert set(named(model.adapt(clips, labels, clips), halved(squats))) == {None}
    jacks = next(acted(TRAIN, [NEW]))
    assert set(named(model.enroll(NEW, jacks), jacks)) == {NEW}
    with pytest.raises(InputError, match='with negatives, cannot be adapted'):
        model.adapt(clips, labels, clips, method='tempo_adapt')


def test_one_class_alone_is_told_from_all_others():
    model = fit(*acted(TRAIN, ['squat']))
    clips, labels, _ = acted(TEST)

    found, is_squat = scores(model, clips), np.equal(labels, 'squat')

    assert (found[is_squat, None] > found[~is_squat]).mean() > 0.95
    assert (found[~is_squat] < model.threshold).mean() > 0.5
    squats, names, _ = acted(TRAIN, ['squat'])
    assert model.adapt(squats, names, clips).threshold == model.threshold


@pytest.mark.parametrize(
    ('known', 'settings', 'cause'),
    [
        (KNOWN, dict(method='softmax', negatives=[np.eye(20, 3)[None]]), 'takes no negatives'),
        (KNOWN, dict(negatives=[np.zeros((5, 20, 3))]), 'no usable negative'),
    ],
)
def test_what_a_method_cannot_learn_is_refused_before_training(known, settings, cause):
    with pytest.raises(InputError, match=cause):
        fit(*acted(TRAIN, known), **settings)


def test_a_folder_around_the_classes_is_not_fitted_as_one_class(tmp_path, refused):
    save_clips(tmp_path / 'unzipped/poses', *list(acted(TRAIN))[:2])

    message = refused('fit', tmp_path / 'unzipped', '--layout', LAYOUT, '--out', tmp_path / 'a')

    assert f'If they are classes, give {tmp_path / "unzipped/poses"}' in message
