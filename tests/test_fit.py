import json
import logging
import multiprocessing
import random
import tempfile
from unittest import mock

import numpy as np
import pytest
import torch
from fitted import (
    BRIEF,
    KNOWN,
    NEW,
    UNTRAINED,
    acted,
    fitted_model,
    flags,
    save_clips,
    scores,
)
from mmengine import MMLogger
from numpy.testing import assert_allclose
from tiny import BACKBONES

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.datasets.synthetic import LAYOUT
from mmossar.deploy.clip_graph import ClipGraph
from mmossar.engine import members
from mmossar.engine.config import fragment
from mmossar.engine.ensemble import Ensemble, unlabelled
from mmossar.engine.training_data import validate_training_data
from mmossar.poses.people import NO_BODY
from mmossar.registry import SCORERS
from mmossar.scorers import Scorer
from mmossar.scorers.thresholds import shrink_to_ensemble, source_rate
from mmossar.skeleton.convert import convert
from mmossar.transforms.streams import velocity

STEP = BRIEF | {'train_cfg.min_steps': 2}


def few():
    """Twelve clips of two people, which set a threshold for 0.9."""
    clips, labels, subjects = acted(range(3))
    return dict(clips=clips, labels=labels, groups=[s % 2 for s in subjects], accept=0.9)


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(members, 'run', mock.Mock(side_effect=AssertionError('It trained.')))


def test_one_clip_is_named_or_rejected_by_the_stored_threshold():
    model = fitted_model()
    clips, labels, _ = acted(range(8, 14))
    strange, *_ = acted(range(8, 14), [NEW, 'stretch'])
    held_out = model.manifest['training']['held_out_scores']

    assert (len(held_out), model.threshold) == (32, source_rate(held_out, 0.9))
    assert np.mean([p.label == label for p, label in zip(model.predict(clips), labels)]) >= 0.75
    assert np.mean([p.label is None for p in model.predict(strange)]) >= 0.6
    together = model.predict(clips + strange)
    assert [model.predict([clip])[0].label for clip in clips + strange] == [
        p.label for p in together
    ]
    assert all((p.label is not None) == (p.score >= model.threshold) for p in together)


def predicted(capsys, model, *paths):
    capsys.readouterr()
    assert main(['predict', str(model), *map(str, paths), '--json']) == 0
    return json.loads(capsys.readouterr().out)


def test_the_commands_answer_for_one_clip_with_no_threshold_typed(tmp_path, capsys):
    clips, labels, subjects = acted(range(6))
    save_clips(tmp_path / 'data', clips, [f'{k}/{s % 2}' for k, s in zip(labels, subjects)])
    out = tmp_path / 'model.mmossar'
    args = ['fit', f'{tmp_path}/data', '--layout', LAYOUT, '--out', str(out)]
    assert main([*args, *flags(BRIEF)]) == 0
    model = mmossar.load(out)
    held_out = model.manifest['training']['held_out_scores']
    assert (model.report['held_out'], model.threshold) == (24, source_rate(held_out, 0.95))

    clips, labels, _ = acted([8])
    headstand = clips[0] * [1, -1, 1]
    paths = save_clips(tmp_path / 'new', [*clips, headstand], [*labels, 'headstand'])
    alone = [predicted(capsys, out, path)[0] for path in paths]
    assert alone == predicted(capsys, out, *paths) == [vars(p) for p in model.predict(paths)]
    assert [answer['label'] for answer in alone] == [*labels, None]


def test_clips_of_any_length_score_on_three_streams_in_a_window_of_64(tmp_path, capsys):
    options = STEP | {'backbone.widths': [8], 'backbone.strides': [2], 'data.frames': 64}
    model = mmossar.fit(**few(), layout=LAYOUT, method='crossmax', options=options)
    clip = few()['clips'][0]
    clips = [clip[:1], clip[:2], clip[:5], np.resize(clip, (3000, 20, 3))]
    alone = [scores(model, [clip])[0] for clip in clips]
    assert np.isfinite(alone).all()
    assert scores(model, clips).tolist() == scores(model, clips).tolist() == alone
    model.save(tmp_path / 'model')
    printed = predicted(capsys, tmp_path / 'model', *save_clips(tmp_path, clips, 'aaaa'))
    assert [answer['score'] for answer in printed] == alone

    ensemble = Ensemble.of_model(model)
    for outputs in ensemble.outputs([clip[None] for clip in clips]):
        assert outputs.logits.shape[:2] == (4, 3)
        assert outputs.logits.isfinite().all()
    transforms = ensemble.members[0].network.data_preprocessor.transforms
    still = transforms(unlabelled(torch.tensor(clip[None, None, :1]), torch.tensor([1])))
    assert still.poses.shape[2] == 64
    assert not velocity(still.poses, None).any()


@pytest.mark.parametrize(('scale', 'offset'), [(1000, 0), (0.001, 0), (200, 640), (1, 1000)])
def test_position_and_units_change_no_answer(scale, offset):
    model, (clips, *_) = fitted_model(), acted([8, 9], [*KNOWN, NEW])
    moved = [scale * clip + offset for clip in clips]
    assert [p.label for p in model.predict(moved)] == [p.label for p in model.predict(clips)]
    # Float32 holds metres at an offset of 1000 to a twentieth of a millimetre.
    assert_allclose(
        scores(model, moved), scores(model, clips), atol=1e-3 * (1 + offset / scale / 100)
    )


def test_clips_are_turned_about_their_layouts_vertical(tempo):
    data, h36m = few(), Layout.of('h36m17')
    data['clips'] = clips = [convert(clip, Layout.of(LAYOUT), h36m) for clip in data['clips']]
    about_z = [clip @ np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]]) for clip in clips]
    model = mmossar.fit(**data, layout='h36m17', options=STEP)
    assert_allclose(scores(model, about_z), scores(model, clips), atol=1e-3)
    options = STEP | {'transforms.standardise.up': 'y'}
    model = mmossar.fit(**data, layout='h36m17', options=options)
    assert np.abs(scores(model, about_z) - scores(model, clips)).min() > 0.01


def test_each_threshold_score_is_by_a_member_that_never_saw_the_person():
    clips, labels, subjects = acted(range(8))
    run, folds = members.run, []

    def watched(experiment):
        folds.append({subjects[i] for i in experiment.data.train.ids})
        return run(experiment)

    with mock.patch.object(members, 'run', watched):
        model = mmossar.fit(clips, labels, LAYOUT, subjects, options=UNTRAINED)

    expected, ensemble = [], Ensemble.of_model(model)
    each = ensemble.outputs([clip[None] for clip in clips])
    for member, outputs, seen in zip(ensemble.members, each, folds):
        expected += member.scorer(outputs)[1][~np.isin(subjects, list(seen))].tolist()
    assert len(expected) == len(clips)
    expected = shrink_to_ensemble(np.array(expected), 4, 0.1)
    assert_allclose(model.manifest['training']['held_out_scores'], sorted(expected), atol=1e-4)


def test_labels_are_the_users_own_and_change_no_score(tmp_path):
    data, found = few(), []
    classes = [KNOWN.index(label) for label in data['labels']]
    for names in np.array([1, 2, 3, 4]), np.array([10, 20, 35, 99]), np.array(KNOWN):
        given = dict(data, labels=names[classes])
        mmossar.fit(**given, layout=LAYOUT, options=STEP).save(tmp_path / 'model')
        model = mmossar.load(tmp_path / 'model')
        assert model.labels == names.tolist()
        answers = model.predict(data['clips'])
        found.append([(model.labels.index(p.nearest), p.score) for p in answers])
    assert found[0] == found[1] == found[2]


def test_the_command_names_what_it_leaves_out_and_reports(tmp_path, capsys):
    clips, labels, _ = acted(range(3))
    clips[0][3:6, 6], clips[1][9, 2, 0] = np.nan, np.inf
    clips += [np.full((30, 20, 3), np.nan), np.zeros((0, 20, 3)), clips[2], np.ones((9, 20, 3))]
    numbers = [[10, 20, 35, 99][KNOWN.index(label)] for label in labels] + [10, 10, 99, 20]
    save_clips(tmp_path / 'data', clips, numbers)
    out = tmp_path / 'new' / 'model.mmossar'
    args = ['fit', f'{tmp_path}/data', '--layout', LAYOUT, '--accept', '0.8', '--out', str(out)]

    assert main([*args, *flags(STEP)]) == 0

    printed, model = capsys.readouterr(), mmossar.load(out)
    assert list(map(str, model.labels)) == ['10', '20', '35', '99']
    assert '4 classes: 10 (3), 20 (3), 35 (3), 99 (3)' in printed.out
    for words in '012', '013', '014', '015', 'guessed', 'Accuracy', 'Threshold', 'Most confused':
        assert words in printed.out
    assert 'Training' in printed.err
    assert sum(model.report['left_out'].values()) == 4
    assert model.report['left_out'][NO_BODY] == 1
    assert np.isfinite(scores(model, clips[:2])).all()


def test_a_fit_leaves_the_process_as_it_was(tmp_path, monkeypatch, capsys):
    def state():
        generators = random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()
        logs = logging.root.level, list(logging.root.handlers), MMLogger.get_current_instance()
        return generators, logs, multiprocessing.get_start_method(allow_none=True)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, 'tempdir', str(tmp_path))
    before = state()
    with torch.no_grad():
        mmossar.fit(**few(), layout=LAYOUT, options=STEP, verbose=False)
    assert state() == before
    assert [path for path in tmp_path.iterdir() if 'torchinductor' not in path.name] == []
    assert capsys.readouterr() == ('', '')


def test_members_trained_side_by_side_equal_those_trained_in_turn(capfd):
    alone = mmossar.fit(**few(), layout=LAYOUT, options=STEP)
    train = mock.Mock(wraps=members.run)
    with (
        mock.patch.object(members, '_cores', lambda: 2),
        mock.patch.object(members, 'run', train),
    ):
        shared = mmossar.fit(**few(), layout=LAYOUT, options=STEP)
    assert train.call_count == 1
    assert 'Warning' not in capfd.readouterr().err
    assert shared.threshold == alone.threshold
    assert_allclose(scores(shared, few()['clips']), scores(alone, few()['clips']), atol=1e-6)


def test_a_loss_that_is_not_finite_stops_the_fit():
    options = STEP | {'train_cfg.min_steps': 8, 'param_scheduler': None}
    with pytest.raises(InputError, match='the loss is'):
        mmossar.fit(**few(), layout=LAYOUT, options=options | {'optim_wrapper.optimizer.lr': 1e30})


@pytest.mark.parametrize('backbone', [None, *BACKBONES])
def test_a_skeleton_of_ones_own_trains_on_every_backbone(backbone):
    joints = 26
    layout = Layout([f'j{n}' for n in range(joints)], [(n - 1) // 2 for n in range(joints)])
    clips = np.random.default_rng(0).random((30, 12, joints, 2))
    options, recipe = STEP, {}
    if backbone:
        widths = fragment('backbones', backbone).backbone.widths[:1]
        small = {'backbone.widths': widths, 'backbone.strides': [2], 'data.frames': 8}
        options, recipe = STEP | small, dict(method='softmax', backbone=backbone)
    groups = np.arange(30) % 2
    model = mmossar.fit(clips, np.arange(30) % 3, layout, groups, options=options, **recipe)
    assert (model.labels, model.coords, model.layout.parents) == ([0, 1, 2], 2, layout.parents)
    assert len(set(scores(model, clips))) == 30


@pytest.mark.parametrize(
    ('scale', 'third', 'stated', 'dims'),
    [
        (200, 0.9, None, 2),
        (200, 0.9, 3, 3),
        (1, 0.9, None, 3),
        (200, 30, None, 3),
        (200, 0, None, 3),
    ],
)
def test_a_layout_of_ones_own_takes_pixels_with_confidences(scale, third, stated, dims):
    layout = Layout(['a', 'b', 'c', 'd'], [0, 0, 1, 2], dims=stated)
    clips = np.random.default_rng(0).random((4, 9, 4, 3)) * [scale, scale, third]
    found = validate_training_data(clips, [0, 0, 1, 1], None, layout, None)
    assert found.layout.dims == found.clips[0].poses.shape[-1] == dims


def test_two_people_are_watched_if_a_class_shows_two():
    data = few()
    data['clips'] = [
        np.stack([clip, 0.9 * clip[::-1] + 1]) if label == 'kick' else clip
        for clip, label in zip(data['clips'], data['labels'])
    ]
    model = mmossar.fit(**data, layout=LAYOUT, options=UNTRAINED)
    pair = data['clips'][data['labels'].index('kick')]
    both, swapped, one = scores(model, [pair, pair[::-1], pair[0]])
    assert (model.people, fitted_model().people) == (2, 1)
    assert both == swapped != one


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (dict(accept=0.95, method='tempo'), 'at least 19 clips.* are 12'),
        (dict(accept=95), 'between 0 and 1'),
        (dict(labels=['a'] * 12, method='softmax'), 'needs two or more'),
        (dict(labels=list(range(12)), method='tempo'), 'there are 0'),
        (dict(labels=['a', 'b']), '12 clips and 2 labels'),
        (dict(labels=[None] * 12), 'label of clip 0 is None'),
        (dict(labels='abcdefghijkl'), 'Give a list'),
        (dict(groups=[float('nan')] * 12), 'group of clip 0 is nan'),
        (dict(clips=[], labels=[], groups=None), 'no usable clip'),
        (dict(clips=np.zeros((12, 9, 20, 3))), 'No usable clip is left of: bow, kick'),
        (dict(layout='coco17'), 'Clip 0 has 20 joints'),
        (dict(seed=-1), 'seed is -1'),
        (dict(people=0), 'people is 0'),
        (dict(method='crosmax'), 'no such config.*crossmax'),
        (dict(options={'epochs': 3}), 'would change nothing'),
        (dict(options={'scorer.type': 'MCDV'}), "requires 'dropout'"),
    ],
)
def test_a_fault_is_named_before_training(change, message, no_training):
    with pytest.raises(InputError, match=message):
        mmossar.fit(**few() | dict(layout=LAYOUT) | change)


@pytest.mark.parametrize('out', ['data', 'data/bow/002.npy/model', 'model.onnx'])
def test_a_wrong_out_is_named_before_training(out, tmp_path, refused, no_training):
    save_clips(tmp_path / 'data', few()['clips'], few()['labels'])
    args = '--layout', LAYOUT, '--accept', 0.5, '--out', tmp_path / out
    assert out in refused('fit', tmp_path / 'data', *args)


def test_a_part_that_cannot_export_is_refused_before_training(monkeypatch, capfd):
    class Gamma(Scorer):
        def familiarity(self, outputs):
            return outputs.logits.mean((1, 2)).digamma()

    monkeypatch.setitem(SCORERS.module_dict, 'Gamma', Gamma)
    train = mock.Mock(wraps=members.run)
    monkeypatch.setattr(members, 'run', train)
    with pytest.raises(InputError, match=r'no ONNX form.*digamma'):
        mmossar.fit(**few(), layout=LAYOUT, options={'scorer': dict(_delete_=True, type='Gamma')})
    assert {call.args[0].cfg.train_cfg.max_epochs for call in train.call_args_list} == {0}
    assert 'aten::' not in capfd.readouterr().out


def test_an_enrolled_class_is_recognised_and_no_other_loses(tmp_path, monkeypatch):
    shots, labels, _ = acted(range(5), [NEW])
    others, *_ = acted(range(5, 14), [NEW])
    known, *_ = acted(range(8, 14))
    model, path = fitted_model(), tmp_path / 'model.mmossar'
    model.save(path)
    save_clips(tmp_path, shots, labels)
    monkeypatch.setattr(
        ClipGraph, 'assemble', mock.Mock(side_effect=AssertionError('A new graph.'))
    )

    assert main(['enroll', str(path), NEW, str(tmp_path / NEW), '--out', str(path)]) == 0

    grown = mmossar.load(path)
    assert (grown.labels, grown.threshold) == ([*KNOWN, NEW], model.threshold)
    assert [p.nearest for p in grown.predict(others)].count(NEW) > len(others) / 2
    assert (scores(grown, known) >= scores(model, known) - 1e-5).all()
    assert_allclose(scores(model.enroll(NEW, shots), others), scores(grown, others), atol=1e-4)


@pytest.mark.parametrize(
    ('label', 'clips', 'message'),
    [
        ('bow', [np.ones((9, 20, 3))], 'already knows'),
        ('Bow ', [np.ones((9, 20, 3))], "already knows 'bow', of which"),
        (None, [np.ones((9, 20, 3))], 'a string or a number'),
        ('new', [], 'no clip'),
        ('new', [few()['clips'][0], np.zeros((9, 20, 3))], 'Clip 1 .* nobody'),
        ('new', [np.ones((9, 20, 3))], f'Clip 0 .* {NO_BODY}'),
        ('new', [np.ones((9, 17, 3))], '17 joints'),
    ],
)
def test_a_failed_enrolment_changes_nothing(label, clips, message):
    model = fitted_model()
    with pytest.raises(InputError, match=message):
        model.enroll(label, clips)
    assert (model.labels, model.graph) == (list(KNOWN), fitted_model().graph)
