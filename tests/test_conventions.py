"""A fitted model meets data in other conventions: axes, origin, sentinels and frame steps."""

import json
from dataclasses import replace

import numpy as np
import pytest
from fitted import BRIEF, acted, fitted_model, flags, save_clips, scores
from numpy.testing import assert_allclose
from posefiles import table, write_text

import mmossar
from mmossar import Layout
from mmossar.cli import main

KINECT = Layout.of('kinect20')
Z_UP = replace(KINECT, axes='x z -y')
CLIPS, LABELS, _ = acted(range(8, 12))


def labels_of(model, clips, layout=None):
    return [each.label for each in model.predict(clips, layout)]


def test_fit_finds_and_prints_the_vertical_of_an_own_layout(tmp_path, capsys, tempo):
    clips, labels, _ = acted(range(8))
    save_clips(tmp_path / 'data', [clip @ Z_UP.basis for clip in clips], labels)
    fields = dict(joints=KINECT.joints, parents=KINECT.parents)
    layout = write_text(tmp_path / 'own.json', json.dumps(fields))
    out = tmp_path / 'own.mmossar'
    words = 'fit', tmp_path / 'data', '--layout', layout, '--fps', 25, '--accept', 0.9, '--out', out

    assert main([*map(str, words), *flags(BRIEF)]) == 0

    lines = [' '.join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {'32 clips', 'layout custom, 20 joints in 3-D', 'vertical z is up', 'fps 25'} < {*lines}
    model, upright = mmossar.load(out), [clip @ Z_UP.basis for clip in CLIPS]
    turned = [clip @ np.float32([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]) for clip in upright]
    assert_allclose(scores(model, turned), scores(model, upright), atol=1e-3)
    assert model.manifest['fps'] == 25


@pytest.mark.parametrize(('axes', 'head'), [('-x -y z', '-y'), ('x z -y', 'z')])
def test_other_axes_are_named_as_the_cause_and_can_be_stated(axes, head):
    model, other = fitted_model(), replace(KINECT, axes=axes)
    standing = [clip for clip, label in zip(CLIPS, LABELS) if label != 'bow']
    moved = [clip @ other.basis for clip in standing]

    for prediction in model.predict(moved):
        assert prediction.label is None
        assert f'the head is towards {head}, but the model has y up' in prediction.hint
    assert model.predict(moved, other) == model.predict(standing)
    assert not any('towards' in (prediction.hint or '') for prediction in model.predict(CLIPS))


@pytest.mark.parametrize('joint', ['pelvis', 'spine'])
def test_a_joint_at_the_origin_is_not_missing(joint):
    at = KINECT.joints.index(joint)
    centred = [clip - clip[:, at : at + 1] for clip in CLIPS]

    found, expected = (scores(fitted_model(), [c + shift for c in centred]) for shift in (0, 5))

    assert_allclose(found, expected, atol=1e-3)


def test_centring_is_named_as_the_cause_of_a_rejection():
    unknown = next(acted(range(8, 12), ['clap']))

    plain, centred = map(fitted_model().predict, (unknown, [c - c[:, :1] for c in unknown]))

    assert [(each.label, each.hint) for each in plain] == [(None, None)] * 4
    assert all('only the clip is centred' in each.hint for each in centred)


def test_a_root_that_is_never_seen_stays_missing():
    hidden = [np.where(np.arange(20)[:, None] < 2, 0, clip - clip[:, :1]) for clip in CLIPS]
    lacking = [np.where(np.arange(20)[:, None] < 1, 0, clip + 5) for clip in CLIPS]

    for clips in hidden, lacking:
        moved = [np.where(clip.any(-1, keepdims=True), clip + 9, 0) for clip in clips]
        assert_allclose(scores(fitted_model(), clips), scores(fitted_model(), moved), atol=1e-3)


def test_map_coordinates_give_the_clean_answer():
    model, far = fitted_model(), [clip + np.array([4e5, 90, 5e6]) for clip in CLIPS]
    stream = model.stream(window=len(far[0]))

    *_, last = map(stream.push, far[0])

    assert_allclose([last.score, *scores(model, far)], scores(model, CLIPS[:1] + CLIPS), atol=1e-3)


def test_standing_still_is_unknown_and_no_event():
    still = CLIPS[0][:1] + np.random.default_rng(0).normal(0, 0.002, (200, 20, 3))

    assert labels_of(fitted_model(), [still[:60]]) == [None]
    assert {span.label for span in fitted_model().timeline(still)} == {None}


def test_every_fifth_frame_with_its_true_number_gives_the_same_actions(tmp_path):
    model, recording = fitted_model(), np.concatenate(CLIPS[:3])
    titles = ['frame', *(f'{joint}_{axis}' for joint in KINECT.joints for axis in 'xyz')]
    rows = [[at, *pose.ravel().tolist()] for at, pose in enumerate(recording)]
    full, sparse = (
        list(model.timeline(write_text(tmp_path / 'a.csv', table([titles, *rows[::step]]))))
        for step in (1, 5)
    )

    assert not any(span.reason for span in sparse)
    assert [span.label for span in sparse if span.label] == [s.label for s in full if s.label] != []
    assert len(recording) - 5 < sparse[-1].stop <= len(recording)
