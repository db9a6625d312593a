"""A fitted model is trained for a new site by a named method, with no labels there."""

import functools
import json
from unittest import mock

import numpy as np
import pytest
import torch
from fitted import BRIEF, KNOWN, NEW, UNTRAINED, acted, fitted_model, flags, save_clips, scores
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.datasets.synthetic import LAYOUT
from mmossar.deploy.package import package
from mmossar.engine.ensemble import Ensemble
from mmossar.formats import Clip
from mmossar.models.adaptation.neighbours import ONE_WAY, cluster, propagate
from mmossar.scorers.thresholds import guarded_otsu, otsu
from mmossar.skeleton.convert import convert

CLIPS, LABELS, SUBJECTS = acted(range(8))
OPTIONS = BRIEF | {'train_cfg.min_steps': 60, 'method.groups': 12}
NO_STEPS = {'train_cfg.max_epochs': 0}


def at_the_site(people, labels=(*KNOWN, NEW)):
    """Clips at half the frame rate, in another layout."""
    clips, labels, _ = acted(people, labels)
    return [convert(clip[::2], Layout.of(LAYOUT), Layout.of('msr20')) for clip in clips], labels


SITE, SITE_LABELS = at_the_site(range(4, 12))


@functools.cache
def small():
    """The shared model's first network, since each one that adapts takes a second."""
    ensemble = Ensemble.of_model(model := fitted_model())
    del ensemble.members[1:]
    return package(ensemble, model.manifest)


def adapt(model=None, clips=CLIPS, labels=LABELS, site=SITE, **settings):
    settings = dict(layout='msr20', method='tempo_adapt', options=NO_STEPS) | settings
    return (model or small()).adapt(clips, labels, site, verbose=False, **settings)


@functools.cache
def adapted():
    return adapt(options=OPTIONS)


def test_the_new_model_names_known_actions_and_ranks_the_unknown_lower():
    clips, labels = at_the_site(range(12, 14))

    answers = adapted().predict(clips, layout='msr20')

    known = [(answer, label) for answer, label in zip(answers, labels) if label != NEW]
    unknown = [answer for answer, label in zip(answers, labels) if label == NEW]
    assert np.mean([answer.nearest == label for answer, label in known]) > 0.8
    assert max(answer.score for answer in unknown) < np.median([a.score for a, _ in known])
    assert adapted().labels == small().labels


def test_the_report_and_the_window_are_the_new_sites():
    model = adapted()
    answers = [answer.label for answer in model.predict(SITE, layout='msr20')]

    assert model.report['rejected'] == pytest.approx(answers.count(None) / 40, abs=1.1 / 40)
    assert model.report['found'] == pytest.approx(list(map(answers.count, model.labels)), abs=1)
    assert model.window == int(np.median(list(map(len, SITE)))) < small().window
    assert model.accept is None and model.report['rule'] in ('otsu', 'guard')


def test_the_frame_rate_is_the_new_sites():
    site = [Clip(str(n), poses[None], layout='msr20', fps=15) for n, poses in enumerate(SITE)]

    model = adapt(site=site)

    assert (small().fps, model.fps) == (None, 15)
    assert model.upright == pytest.approx(small().upright, abs=0.1)


@pytest.mark.parametrize(('unknown_share', 'usual'), [(0.0, 1.0), (0.98, 0.0)])
def test_explanations_compare_with_the_new_site_where_it_shows_the_class(unknown_share, usual):
    def leaning(people):
        tilt = np.array([[0.87, 0.5, 0], [-0.5, 0.87, 0], [0, 0, 1]])
        return [clip @ tilt for clip in at_the_site(people, KNOWN)[0]]

    model = adapt(site=leaning(range(2, 12)), unknown_share=unknown_share, options=OPTIONS)

    found = model.explain(leaning([12, 13]), 'msr20')
    assert not any(each.unexplained for each in found)
    assert np.mean([not each.differences for each in found]) == pytest.approx(usual, abs=0.3)


def test_a_site_with_no_unknown_action_keeps_its_clips():
    model = adapt(site=at_the_site(range(4, 14), KNOWN)[0], options=OPTIONS)

    assert model.report['rule'] == 'guard' and model.report['rejected'] < 0.1


def test_the_command_reads_no_label_of_the_target(tmp_path, capsys):
    small().save(tmp_path / 'old.mmossar')
    save_clips(tmp_path / 'source', CLIPS, LABELS)
    models = []
    for name, labels in dict(true=SITE_LABELS, shuffled=np.roll(SITE_LABELS, 7)[::-1]).items():
        save_clips(tmp_path / name, SITE, labels)
        paths = [str(tmp_path / each) for each in ('old.mmossar', 'source', name)]
        out = ['--out', str(tmp_path / 'new.mmossar'), '--layout', 'msr20']
        out += ['--method', 'tempo_adapt']
        assert main(['adapt', *paths, *out, *flags(BRIEF)]) == 0
        models.append(mmossar.load(tmp_path / 'new.mmossar'))

    first, second = (Ensemble.of_model(model).state_dict() for model in models)
    assert_close(first, second, rtol=0, atol=0)
    assert models[0].threshold == models[1].threshold
    assert '32 labelled clips, and 40 of the new site' in capsys.readouterr().out


def test_each_network_guides_a_new_one_and_the_old_model_stays():
    old = fitted_model()
    before = json.dumps(old.manifest), old.weights

    new = adapt(old, unknown_share=0.2)

    pairs = zip(*(Ensemble.of_model(model).members for model in (old, new)), strict=True)
    for ours, theirs in pairs:
        assert_close(
            theirs.network.guide.backbones.state_dict(), ours.network.backbones.state_dict()
        )
    assert (json.dumps(old.manifest), old.weights) == before
    assert new.report['rejected'] == 0.2


def test_an_adapted_model_streams_exports_enrolls_and_adapts_again(tmp_path):
    model, (shots, names, _) = adapted(), acted(range(4), [NEW])
    stream = model.stream(window=len(SITE[0]), layout='msr20')
    last = [stream.push(frame) for frame in SITE[0]][-1]
    assert last.score == pytest.approx(model.predict(SITE[0], 'msr20')[0].score, abs=1e-4)
    mmossar.export(model, tmp_path / 'new.onnx')
    assert scores(mmossar.load(tmp_path / 'new.onnx'), CLIPS) == pytest.approx(scores(model, CLIPS))

    grown = mmossar.enroll(model, NEW, shots)
    with pytest.raises(InputError, match='An adapted model has no labelled clips'):
        mmossar.export(grown, tmp_path / 'strict.mmossar', accept=0.9)
    with pytest.raises(InputError, match=f'have none of: {NEW}'):
        adapt(grown)
    again = adapt(grown, CLIPS + shots, LABELS + names, at_the_site(range(10))[0], options=OPTIONS)

    assert again.labels == [*KNOWN, NEW]  # Not sorted: the enrolled class stays last.
    assert [answer.nearest for answer in again.predict(shots)] == names


@pytest.mark.parametrize(('method', 'rule'), [('coloseo', 'constant'), ('dann', 'otsu')])
def test_another_method_is_chosen_by_name(method, rule):
    model = adapt(method=method, options=BRIEF | {'train_cfg.min_steps': 4})

    assert model.manifest['training']['model']['type'] == method.upper()
    assert model.report['rule'] == rule and len(set(scores(model, CLIPS))) > 1


def test_a_model_of_another_recipe_with_numbers_for_labels_adapts():
    numbers = [10 * KNOWN.index(label) for label in LABELS]
    groups = [subject % 2 for subject in SUBJECTS]
    options = UNTRAINED | {'backbone.widths': [16], 'backbone.strides': [2]}
    old = mmossar.fit(
        CLIPS, numbers, LAYOUT, groups, method='softmax', options=options, verbose=False
    )

    new = adapt(old, labels=[f'{number:03}' for number in numbers], method=None)

    assert new.labels == [0, 10, 20, 30]
    assert (
        new.manifest['training']['model']['backbone']
        == old.manifest['training']['model']['backbone']
    )


def test_two_people_in_a_flat_layout_of_ones_own_adapt(tempo):
    layout = Layout(list('abcde'), [0, 0, 1, 2, 0])
    pairs = [np.stack([clip, clip[::-1] + 1])[:, :, 3:8, :2] for clip in next(acted(range(10)))]
    with mock.patch('mmossar.engine.folds.MEMBERS', 2):
        old = mmossar.fit(pairs[:32], LABELS, layout, SUBJECTS, options=NO_STEPS, verbose=False)

    new = adapt(old, pairs[:32], site=pairs, layout=None, method=None)

    assert (new.layout, new.people) == (old.layout, 2) and len(set(scores(new, pairs))) > 1


@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        (dict(site=SITE[:39]), 'has 39 usable clips, and a model of 4 classes needs 40'),
        (dict(site=SITE[:3] * 20), 'a copy of an earlier clip'),
        (dict(site=[]), 'has 0 usable clips'),
        (dict(site=[clip[:, :7] for clip in SITE]), '7 joints'),
        (dict(labels=['sit', *LABELS[1:]]), 'classes that the model lacks: sit'),
        (dict(labels=LABELS[1:]), '32 clips and 31 labels'),
        (dict(method='tempo'), 'not an adaptation method. Choose from: adabn'),
        (dict(unknown_share=1), 'The unknown share is 1'),
        (dict(seed=-1), 'seed is -1'),
        (dict(options={'method.reach': 1}), 'method.reach is 1'),
        (dict(options={'method.head.type': 'LinearHead'}), 'to be CosineHead'),
        (dict(options={'scorer.threshold.type': 'source_rate'}), '`held` in data.protocol'),
    ],
)
def test_a_fault_is_named(settings, message):
    with pytest.raises(InputError) as error:
        adapt(**settings)

    assert message in str(error.value)


def test_an_onnx_file_cannot_adapt():
    with pytest.raises(InputError, match='no weights to start from'):
        adapt(mmossar.Model(small().manifest, small().graph))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 30), st.integers(1, 8), st.floats(0, 0.7))
def test_label_propagation_solves_its_equation(size, neighbours, reach):
    torch.manual_seed(size)
    unit = torch.nn.functional.normalize(torch.randn(size, 6))
    labels = torch.eye(4)[cluster(unit, 4)]
    nearest = (unit @ unit.T).argsort(descending=True)[:, 1 : neighbours + 1]
    chosen = torch.zeros(size, size).scatter(1, nearest, 1)
    links = torch.where(chosen * chosen.T > 0, 1, ONE_WAY * (chosen + chosen.T))
    system = torch.eye(size) - reach * links / links.sum(1, keepdim=True)

    found = propagate(labels, unit, neighbours, reach)

    assert_close(found, torch.linalg.solve(system, (1 - reach) * labels), atol=2e-3, rtol=0)


@pytest.mark.parametrize('unknown', [0, 200, 500])
def test_the_guard_spares_the_known_clips_where_otsu_would_split_them(unknown):
    torch.manual_seed(0)
    values = torch.randn(1000) + 4 * (torch.arange(1000) >= unknown)

    threshold = guarded_otsu(values, runners_up=torch.randn(1000))

    assert int((values < threshold).sum()) == pytest.approx(unknown, abs=40)
    assert (values < otsu(values)).sum() > 150
    assert (threshold == otsu(values)) == (unknown > 0)
