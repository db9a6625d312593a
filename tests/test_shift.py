"""The default ``adapt`` changes a model only as far as the site calls for."""

from unittest import mock

import numpy as np
import pytest
import torch
from fitted import BRIEF, KNOWN, NEW, acted, fitted_model, scores
from torch.testing import assert_close

from mmossar import Layout
from mmossar.datasets.synthetic import ACTIONS, LAYOUT
from mmossar.deploy.package import package
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.shift import Shift

KINECT = Layout.of(LAYOUT)
CLIPS, LABELS, _ = acted(range(8))
HOME, _, _ = acted(range(8, 14))


def first_network(**changes):
    ensemble = Ensemble.of_model(model := fitted_model())
    del ensemble.members[1:]
    return package(ensemble, dict(model.manifest, **changes))


def elsewhere(clips):
    """As a pose tool that places every joint differently would see them."""
    return [clip + np.random.default_rng(0).normal(0, 0.08, clip.shape[1:]) for clip in clips]


def adapt(model, site, **settings):
    options = BRIEF | {'train_cfg.min_steps': 60, 'method.groups': 24}
    return model.adapt(CLIPS, LABELS, site, options=options, verbose=False, **settings)


def judged(drop, unknown):
    """The fractions of known and of unknown clips rejected, where the model's threshold is -1."""
    held, known, others, wrong = 0.6 * torch.randn(4, 2000)
    model = mock.Mock(
        threshold=-1, accept=0.95, manifest=dict(training=dict(held_out_scores=held.tolist()))
    )
    known, others = known - drop, others / 2 - drop - 2
    site = torch.cat([known, others[: round(2000 * unknown)]])
    shift = Shift.of(model, site, wrong / 2 - drop - 2.1)
    _, threshold = shift.threshold(site, model.threshold)
    return [float((each < threshold).float().mean()) for each in (known, others)]


@pytest.mark.parametrize('drop', [0, 1, 3])
def test_a_site_with_no_unknown_action_keeps_nine_clips_in_ten(drop):
    assert judged(drop, unknown=0)[0] < 0.1


@pytest.mark.parametrize(('drop', 'unknown'), [(0, 0.05), (0, 0.25), (0, 1), (1, 1), (1, 3)])
def test_unknown_actions_are_rejected_where_the_site_has_them(drop, unknown):
    known, others = judged(drop, unknown)

    assert known < 0.15 and others > 0.9


def test_a_small_site_keeps_the_networks_and_gets_its_own_threshold(capsys):
    old, site = fitted_model(), elsewhere(HOME)

    new = old.adapt(CLIPS, [label.title() for label in LABELS], site)

    assert new.labels == old.labels and 'networks are kept' in capsys.readouterr().out
    assert scores(new, site) == pytest.approx(scores(old, site))
    assert np.mean(scores(old, site) < old.threshold) > 0.3 > 0.15 > new.report['rejected']


def test_a_large_site_that_differs_is_learned_and_the_speeds_stay(monkeypatch):
    monkeypatch.setattr('mmossar.apis.adapt.MIN_TRAINING', 50)
    old, site = first_network(), elsewhere(next(acted(range(4, 12), ACTIONS)))
    clips, labels, _ = acted([12, 13])

    new = adapt(old, site, unknown_share=0.6, fps=15)

    assert new.report['method'] == 'tempo_adapt' and new.fps == 15
    found = [answer.nearest for answer in new.predict(elsewhere(clips))]
    assert np.mean(np.equal(found, labels)) > 0.6
    assert_close(*(Ensemble.of_model(m).members[0].scorer.speeds.state_dict() for m in (old, new)))
    assert scores(new, site) != pytest.approx(scores(old, site), abs=0.1)
    assert new.enroll(NEW, next(acted(range(3), [NEW]))).labels == [*KNOWN, NEW]


def test_a_left_handed_site_is_judged_as_a_model_with_mirror_sees_it():
    old = first_network(sided=[])

    right, left = (adapt(old, site) for site in (HOME, list(map(KINECT.mirrored, HOME))))

    assert left.threshold == pytest.approx(right.threshold, abs=1e-4)
    assert left.report == right.report and left.manifest['sided'] == []
