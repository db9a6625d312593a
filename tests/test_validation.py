"""Validation on held-out subjects and stand-in classes, and what it steers."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import STEERED
from torch.testing import assert_close

from mmossar.cli import main
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, synthetic_clips
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import compose, fragment, shipped
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.engine.validation import read_validation
from mmossar.evaluation import open_set_metrics
from mmossar.utils.errors import InputError

EXACT = dict(rtol=0, atol=0)
KNOWN = list(ACTIONS)[:8]
CLIPS = list(synthetic_clips(8, 1))


@pytest.fixture(scope='module')
def store(tmp_path_factory):
    """Four training subjects, and four test subjects."""
    return write_store(tmp_path_factory.mktemp('eight'), CLIPS, LAYOUT).path


def config(store, folder='unused', method='softmax', **options):
    small = {'backbone.widths': [16], 'backbone.strides': [2], 'val_cfg': {}}
    return tiny.config(store, folder, method, options=small | options)


def column(clips, name):
    return {getattr(clips.store, name)[clip] for clip in clips.ids}


@pytest.mark.parametrize('method', ['softmax', 'dann'])
def test_the_folds_hold_out_each_training_subject_and_known_class_once(method, store):
    folds = [resolve(config(store, method=method, val_cfg=dict(fold=n))).data for n in range(4)]

    assert sorted(name for data in folds for name in data.stand_ins) == sorted(KNOWN)
    assert sorted(n for data in folds for n in column(data.val, 'subjects')) == [0, 2, 4, 6]
    for data in folds:
        assert not column(data.train, 'subjects') & column(data.val, 'subjects')
        assert column(data.val, 'labels') == set(KNOWN) and len(data.train) == 18
        assert column(data.val[data.val.labels < 0], 'labels') == set(data.stand_ins)
        assert column(data.test[data.test.labels < 0], 'labels') == set(ACTIONS) - set(KNOWN)
        assert not set(data.val.ids) & set(data.target.ids if data.target else ())
        for clips in data.train, data.val[data.val.labels >= 0], data.test[data.test.labels >= 0]:
            assert [data.known[k] for k in clips.labels] == [CLIPS[n].label for n in clips.ids]


@pytest.mark.parametrize('name', shipped('_base_/datasets'))
def test_every_shipped_data_set_has_stand_ins_among_its_known_classes_and_none_by_default(name):
    parts = dict(datasets=name, backbones='ctrgcn', methods='softmax', schedules='sgd')
    whole, held = (resolve(compose(options, **parts)) for options in ({}, dict(val_cfg={})))

    assert sorted(held.data.known + held.data.stand_ins) == sorted(whole.data.known)
    assert held.data.stand_ins or len(whole.data.known) == 2
    assert 'val' not in whole.training['data'] and 'val' in held.training['data']


@pytest.mark.parametrize('subject', [lambda _: None, lambda _: -1, lambda clip: clip.label])
def test_without_subjects_to_hold_out_a_run_of_each_class_is(subject, tmp_path):
    clips = [replace(clip, subject=subject(clip)) for clip in CLIPS]
    data = resolve(config(write_store(tmp_path, clips, LAYOUT).path)).data

    assert len(data.val) == 8 and column(data.val, 'labels') == set(KNOWN)
    assert len(data.train) == 18 and not set(data.train.ids) & set(data.val.ids)
    assert 'a run of each class' in data.describe()


@pytest.mark.parametrize('fold', range(4))
def test_the_only_subject_of_a_class_stays_in_training(fold, tmp_path):
    clips = [clip for clip in CLIPS if clip.label != KNOWN[0] or clip.subject == 2]
    settings = dict(stand_ins=[KNOWN[1]], fold=fold)

    data = resolve(config(write_store(tmp_path, clips, LAYOUT).path, val_cfg=settings)).data

    assert len(column(data.val, 'subjects')) == 1 and 2 in column(data.train, 'subjects')


def with_val(folder, *more):
    clips = [replace(c, subsets=('val',)) if c.subject == 6 else c for c in CLIPS]
    return write_store(folder / 'clips', [*clips, *more], LAYOUT).path


def test_a_protocols_val_is_used_without_its_unknown_classes(tmp_path):
    cfg = config(with_val(tmp_path), tmp_path, **{'data.protocols.cs.val': 'val', 'val_cfg': None})

    train(cfg)

    data = resolve(cfg).data
    assert column(data.val, 'subjects') == {6} and column(data.val, 'labels') == set(KNOWN)
    assert data.known == sorted(KNOWN) and len(data.train) == 24
    assert set(read_validation(tmp_path).metrics) == {'acc', 'loss'}


@pytest.mark.parametrize('subset', ['test', 'val'])
def test_a_validation_set_with_a_test_clip_or_its_copy_is_refused(subset, tmp_path):
    copy = replace(CLIPS[-1], name='copy', subsets=('val',))
    cfg = config(with_val(tmp_path, copy), tmp_path, **{'data.protocols.cs.val': subset})

    with pytest.raises(InputError, match='are test clips or copies of them'):
        train(cfg)


@pytest.mark.parametrize('method', ['crossmax', 'pmal', 'coloseo', 'tempo_adapt'])
def test_validating_changes_no_weight_and_finds_what_testing_would(method, store, tmp_path):
    often, once = (
        config(store, tmp_path / str(n), method, **{'train_cfg.val_interval': n}) for n in (1, 9)
    )
    often.val_cfg.scorers, often.train_cfg.max_epochs, once.train_cfg.max_epochs = ['KNN'], 3, 3

    final = train(often)

    assert_close(tiny.weights(final), tiny.weights(train(once)), **EXACT)
    found = read_validation(often.work_dir)
    assert [each['epoch'] for each in found.history] == [1, 2, 3]
    assert len(read_validation(once.work_dir).history) == 1
    for prefix, verdicts in zip(['', 'KNN/'], evaluate(often, final, ['KNN'], 'val').values()):
        for name, value in open_set_metrics(*verdicts).items():
            assert found.metrics[prefix + name] == value


@pytest.fixture(scope='module')
def steered(store, tmp_path_factory):
    cfg = config(store, tmp_path_factory.mktemp('steered'), **STEERED)
    return cfg, train(cfg).parent


def test_the_best_checkpoint_has_the_best_metric_and_the_run_stops_early(steered):
    cfg, folder = steered

    found = read_validation(folder)

    curve = [each['auroc'] for each in found.history]
    assert len(curve) == Checkpoint.load(folder / 'final.pth').epoch == 4 and len(set(curve)) > 1
    assert found.epoch == np.argmax(curve) + 1 and found.metrics['auroc'] == max(curve)
    assert [path.name for path in folder.glob('best*')] == [found.checkpoint]
    (verdicts,) = evaluate(cfg, folder / found.checkpoint, subset='val').values()
    assert open_set_metrics(*verdicts)['auroc'] == max(curve)


def same_run(first, second):
    found = read_validation(first)
    assert found == read_validation(second)
    assert sorted(p.name for p in second.glob('*.pth')) == [found.checkpoint, 'final.pth']
    for name in found.checkpoint, 'final.pth':
        assert_close(tiny.weights(first / name), tiny.weights(second / name), **EXACT)


def test_shuffled_and_rescaled_test_clips_give_the_same_best_checkpoint(steered, tmp_path):
    rng = np.random.default_rng(0)
    hidden = [n for n, c in enumerate(CLIPS) if 'test' in c.subsets or c.label not in KNOWN]
    clips = list(CLIPS)
    for here, there in zip(hidden, rng.permutation(hidden)):
        clips[here] = replace(CLIPS[there], poses=CLIPS[there].poses * rng.uniform(2, 9))

    train(config(write_store(tmp_path / 'clips', clips, LAYOUT).path, tmp_path, **STEERED))

    same_run(steered[1], tmp_path)


def test_a_steered_run_resumes_exactly_even_in_a_moved_folder(steered, store, tmp_path):
    for n in range(5):
        final = tiny.train_one_epoch(config(store, tmp_path / str(n), **STEERED))
        shutil.move(tmp_path / str(n), tmp_path / str(n + 1))

    assert final is not None
    same_run(steered[1], tmp_path / '5')


def test_a_new_run_puts_the_earlier_best_checkpoint_aside(steered, store, tmp_path):
    shutil.copytree(steered[1], tmp_path, dirs_exist_ok=True)

    train(config(store, tmp_path, val_cfg=None))

    assert [path.name for path in tmp_path.glob('*.pth')] == ['final.pth']
    same_run(steered[1], next(tmp_path.glob('previous-*')))
    with pytest.raises(InputError, match='Train with `val_cfg'):
        read_validation(tmp_path)


def test_the_curves_reach_tensorboard_apart_from_trainings(store, tmp_path):
    train(config(store, tmp_path, visualizer=fragment('schedules', 'short').visualizer))

    events = EventAccumulator(str(next(tmp_path.glob('*/vis_data')))).Reload()
    for name in 'auroc', 'loss':
        curve = [each[name] for each in read_validation(tmp_path).history]
        assert [event.value for event in events.Scalars(f'val/{name}')] == pytest.approx(curve)
    assert [event.step for event in events.Scalars('train/loss')] == [2, 4]


def test_the_stand_ins_test_clips_are_reported_apart(steered, tmp_path, capsys):
    folder, out = steered[1], tmp_path / 'metrics.json'
    command = ['test', str(folder / 'config.json'), str(folder / 'final.pth'), '--out', str(out)]

    assert main(command) == 0

    main_table, apart = capsys.readouterr().out.split('Apart, with the stand-ins as unknown')
    assert '24 known and 16 unknown test' in main_table and '24 known and 8 unknown test' in apart
    assert list(json.loads(out.read_text())) == ['SoftMax', 'SoftMax on stand-ins']
    assert main([*command, '--val']) == 0
    assert '6 known and 2 unknown validation clips' in capsys.readouterr().out


def test_a_metric_of_mmengines_kind_joins_the_evaluator(store, tmp_path, monkeypatch):
    class Hits(BaseMetric):
        default_prefix = 'hits'

        def process(self, data_batch, data_samples):
            self.results += [int(s['pred_score'].argmax() == s['gt_label']) for s in data_samples]

        def compute_metrics(self, results):
            return dict(count=sum(results))

    monkeypatch.setitem(METRICS.module_dict, 'Hits', Hits)
    best = dict(type='CheckpointHook', save_best=['hits/count', 'acc'], rule='greater')

    train(config(store, tmp_path, val_evaluator=dict(type='Hits'), custom_hooks=[best]))

    found = read_validation(tmp_path)
    assert found.metrics['hits/count'] == round(found.metrics['acc'] * 6 / 100) > 0
    assert found.checkpoint.startswith('best_hits_count')


def test_weights_that_saw_the_validation_clips_or_other_classes_are_refused(steered, store):
    cfg, final = steered[0], steered[1] / 'final.pth'
    stand_ins = resolve(cfg).data.stand_ins

    with pytest.raises(InputError, match='trained on 6 of the validation clips'):
        evaluate(config(store, val_cfg=dict(fold=1, stand_ins=stand_ins)), final)
    with pytest.raises(InputError, match='trained with the stand-in classes'):
        evaluate(config(store, val_cfg=None), final)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'val_cfg.stand_ins': [list(ACTIONS)[-1]]}, 'not among the known classes'),
        ({'val_cfg.stand_ins': 7}, 'leaves 1 of the 8'),
        ({'val_cfg.subjects': [1]}, 'not among the training subjects'),
        ({'val_cfg.subjects': [0, 2, 4, 6]}, 'holds out every clip'),
        ({'val_cfg.subjects': 4}, 'the training clips name 4'),
        ({'val_cfg.subjects': 1.5}, 'a fraction below 1, a count or a list'),
        ({'val_cfg.fp16': True}, 'val_cfg has no `fp16`'),
        ({'default_hooks.checkpoint.save_best': 'acc/top1'}, 'Choose from: auroc'),
        ({'default_hooks.checkpoint.save_best': 'auroc', 'val_cfg.stand_ins': 0}, 'from: acc'),
        ({'default_hooks.checkpoint.save_best': 'auto', 'val_cfg': None}, 'needs validation'),
        ({'train_cfg.val_interval': 2, 'val_cfg': None}, 'needs validation'),
    ],
)
def test_a_validation_that_cannot_work_is_refused_before_training(
    options, message, store, tmp_path
):
    with pytest.raises(InputError, match=message):
        train(config(store, tmp_path, **options))
    assert not list(tmp_path.glob('*.pth'))
