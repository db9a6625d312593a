"""Every adaptation method through the Runner, and the data, thresholds and metrics around it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import mmossar
from mmossar.cli import main
from mmossar.datasets.clips import TrainLoader
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, synthetic_clips
from mmossar.engine.checkpoint import LAST, Checkpoint
from mmossar.engine.config import fragment, override, read
from mmossar.engine.features import Features
from mmossar.engine.resolve import resolve
from mmossar.engine.runner import Runner
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.engine.validation import read_validation
from mmossar.evaluation import open_set_metrics
from mmossar.registry import RECOGNIZERS
from mmossar.scorers.thresholds import otsu
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.utils.errors import InputError

EXACT = dict(rtol=0, atol=0)
SMALL = {'backbone.widths': [16], 'backbone.strides': [2]}
ADAM = dict(optimizer=dict(_delete_=True, type='Adam', lr=0.02))
NAMED = {name: name for name in ACTIONS}
every_method = pytest.mark.parametrize('method', tiny.ADAPTERS)


def moved(relabel=lambda clip: clip):
    """Other people, in another layout."""
    ours, theirs = Layout.of(LAYOUT), Layout.of('msr20')
    for clip in synthetic_clips(4, 1, seed=1):
        yield relabel(replace(clip, poses=convert(clip.poses, ours, theirs)))


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp('site'), moved(), 'msr20').path


@pytest.fixture(scope='module')
def disguised(tmp_path_factory):
    """The same site, with its training labels shuffled and its test clips scrambled."""
    rng = np.random.default_rng(0)

    def disguise(clip):
        if 'train' in clip.subsets:
            return replace(clip, label=str(rng.choice(list(ACTIONS))))
        return replace(clip, poses=3 * clip.poses[:, ::-1])

    return write_store(tmp_path_factory.mktemp('disguised'), moved(disguise), 'msr20').path


@pytest.fixture(scope='module')
def features(tmp_path_factory):
    """Two views of six steps, in which each action lights its own channels."""
    rng = np.random.default_rng(0)
    clips = (
        Features(f'{side}{k}-{n}', 3 * lit + rng.normal(size=(2, 6, 1, 36)), name, subsets=(side,))
        for side in ('train', 'test')
        for k, (name, lit) in enumerate(zip(ACTIONS, np.eye(12).repeat(3, 1)))
        for n in range(4)
    )
    return write_store(
        tmp_path_factory.mktemp('features'), clips, 'frame', modality='features'
    ).path


@pytest.fixture
def config(motions, site, tmp_path):
    def make(method, folder='run', target=site, options=()):
        cfg = tiny.config(motions, tmp_path / folder, method, options=SMALL)
        cfg.data = tiny.pair_settings(motions, target, frames=8)
        return override(cfg, {'data.domains.new.layout': 'msr20', **dict(options)})

    return make


def test_every_recognizer_has_a_method_that_the_tests_train():
    methods = (fragment('methods', name).method for name in tiny.METHODS + tiny.ADAPTERS)
    methods = [
        *methods,
        read('pretrain_motion').method,
        *(read(name, '_base_').method for name in ('segmenter', 'mstcn')),
    ]

    assert {method.get('type', 'MultiStream') for method in methods} == set(RECOGNIZERS.names())


@every_method
def test_a_method_resumes_exactly_and_reads_no_target_label_or_test_clip(method, config, disguised):
    cfg = config(method, 'unbroken')
    start = resolve(cfg).build_model()
    unbroken = train(cfg)

    blind = config(method, 'broken', disguised)
    *stops, final = (tiny.train_one_epoch(blind) for _ in range(2 * start.stages + 1))

    assert not any(stops)
    assert_close(tiny.weights(final), tiny.weights(unbroken), **EXACT)
    assert Checkpoint.load(final).threshold == Checkpoint.load(unbroken).threshold is not None
    after = tiny.weights(unbroken)
    assert np.mean([not after[key].equal(value) for key, value in start.named_parameters()]) > 0.8
    (verdicts,) = evaluate(cfg, unbroken).values()
    assert verdicts.threshold == Checkpoint.load(unbroken).threshold
    assert (verdicts.labels >= 0).sum() == 16 and len(set(verdicts.scores)) > 1


@every_method
def test_a_method_learns_from_stored_features(method, features, tmp_path):
    cfg = tiny.config(features, tmp_path, method, 'stored', {'train_cfg.max_epochs': 6})
    cfg = override(
        cfg, {'data.layout': 'frame', 'default_hooks.checkpoint': None, 'optim_wrapper': ADAM}
    )

    (verdicts,) = evaluate(cfg, train(cfg)).values()

    assert open_set_metrics(*verdicts)['acc'] > 30  # Chance is 12.5.


@pytest.mark.parametrize('backbone', [*tiny.BACKBONES, 'tempo'])
def test_any_skeleton_backbone_sees_each_span_apart(backbone, motions, tmp_path):
    experiment = resolve(tiny.config(motions, tmp_path, 'coloseo', backbone))
    network = experiment.build_model().eval()
    batch = network.data_preprocessor(experiment.data.train[:3].batch())['batch']

    (spans,) = network.features(batch)
    (swapped,) = network.features(replace(batch, poses=batch.poses.roll(4, 2)))

    assert_close(swapped, spans.flip(1))
    assert not swapped.allclose(spans)


@pytest.mark.parametrize(('method', 'sees'), [('source_only', False), ('dann', True)])
def test_only_a_method_that_adapts_is_changed_by_the_target(method, sees, config, motions):
    first = train(config(method, 'first'))
    second = train(config(method, 'second', motions, {'data.domains.new.layout': LAYOUT}))

    key = 'shared.0.weight'
    assert tiny.weights(first)[key].equal(tiny.weights(second)[key]) != sees


def test_coloseo_starts_its_second_stage_afresh_with_frozen_statistics(config):
    cfg, saved = config('coloseo'), []
    while not tiny.train_one_epoch(cfg):
        saved.append(Checkpoint.load(f'{cfg.work_dir}/{LAST}'))

    assert [(each.stage, each.epoch) for each in saved] == [(0, 1), (0, 2), (1, 1), (1, 2)]
    rates = [each.optimizer['param_groups'][0]['lr'] for each in saved]
    assert rates[:2] == rates[2:] and rates[0] != rates[1]
    for key in 'backbones.0.norm.running_mean', 'closed.weight':
        values = [each.state_dict[key] for each in saved]
        assert not values[0].equal(values[1]) and values[1].equal(values[3])


def test_the_pseudo_labels_accuracy_is_logged_and_steers_nothing(config, site, disguised):
    def run(target):
        options = {'default_hooks.diagnostic': dict(type='PseudoLabelHook'), 'optim_wrapper': ADAM}
        options['visualizer.vis_backends'] = [dict(type='LocalVisBackend')]
        final = train(config('coloseo', target.name, target, options))
        lines = (line for f in final.parent.rglob('scalars.json') for line in f.open())
        rows = [row for row in map(json.loads, lines) if 'pseudo_labels/known' in row]
        return tiny.weights(final), sorted(rows, key=lambda row: row['step'])

    (watched, curve), (misled, wrong) = run(site), run(disguised)

    plain = tiny.weights(train(config('coloseo', options={'optim_wrapper': ADAM})))
    assert_close([watched, misled], [plain, plain], **EXACT)
    assert ['pseudo_labels/all' in row for row in curve] == [False, False, True, True]
    assert [row['step'] for row in curve] == [0, 1, 2, 3] and curve != wrong
    assert curve[0]['pseudo_labels/known'] == 12.5  # Untrained, it gives all clips one class.


@pytest.mark.parametrize(
    ('setting', 'changed'), [('temperature', {'loss_sup', 'loss_aug'}), ('margin', {'loss_temp'})]
)
def test_coloseos_temperature_and_margin_change_their_terms(setting, changed, config):
    def terms(**options):
        experiment = resolve(config('coloseo', options=options))
        network, data = experiment.build_model(), experiment.data
        batch = next(iter(TrainLoader(data.train, 16, seed=0, target=data.target)))
        return network(**network.data_preprocessor(batch, True), mode='loss')

    usual, other = terms(), terms(**{f'method.{setting}': 0.5})

    assert {name for name in usual if not usual[name].equal(other[name])} == changed


def test_a_sweeps_validation_reads_no_target_label(config, site, disguised):
    runs = (config('dann', each.name, each, {'val_cfg': {}}) for each in (site, disguised))

    seen, blind = (read_validation(train(cfg).parent).metrics for cfg in runs)

    assert seen == blind and {'oscr', 'hos'} < set(seen)


def test_a_target_in_another_layout_arrives_in_the_networks(config):
    target = resolve(config('dann')).data.target

    expected = next(synthetic_clips(4, 1, seed=1)).poses
    assert_close(target[:1].batch().poses[0], torch.tensor(expected).float())
    assert set(target.labels) == {-1} and len(target) == 24


def test_an_epoch_is_the_longer_list_and_the_shorter_repeats(config):
    data = resolve(config('dann')).data

    steps = list(TrainLoader(data.train, 8, seed=0, target=data.target))

    assert sorted(torch.cat([step.target.ids for step in steps]).tolist()) == list(data.target.ids)
    assert set(torch.cat([step.ids for step in steps]).tolist()) == set(data.train.ids)


def test_the_annealed_rate_follows_its_formula(config, tmp_path):
    schedule = fragment('schedules', 'annealed')
    parts = {key: schedule[key] for key in ('optim_wrapper', 'param_scheduler')}
    experiment = resolve(config('dann', options=parts))
    runner = Runner(experiment, experiment.build_model(), tmp_path)

    runner.train()

    rates = sorted({group['lr'] for group in runner.optim_wrapper.optimizer.param_groups})
    assert rates == pytest.approx(np.array([0.003, 0.03]) / (1 + 10 * 5 / 6) ** 0.75)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'data.protocols.move.target': 'new:test'}, 'every clip of new:test is in new:test too'),
        ({'data.protocols.move.held': 'new:train'}, 'every clip of new:train is in new:train too'),
        ({'data.protocols.move.target': 'far:train'}, "names the domain 'far'"),
        ({'data.protocols.move.test': 'new:val'}, "has no subset 'val'"),
        ({'data.protocols.move.source': 'old:train'}, 'Give train and test'),
        ({'data.protocols.move.target': None}, 'adapts'),
        ({'data.domains.new.labels': NAMED | dict(wave='punch')}, "'punch' to both wave and punch"),
        ({'data.domains.new.labels': dict(wvae='wave')}, "lacks the known classes ['wave', "),
        ({'data.domains.old.labels': NAMED | dict(wave=[])}, "known classes ['wave'] in old:train"),
        ({'data.domains.old.labels': ['wave']}, 'Write dict(CLASS=LABEL'),
        ({'data.domains.new.store': None}, 'has no `store`'),
        ({'data.splits.1': ['wave', 'kick']}, 'Write a dict'),
        ({'data.splits.1.known': None}, 'List two or more'),
        ({'method.tmep': 1}, 'method has no `tmep`. Its settings are: sup, aug'),
        ({'method.temperature': 0}, 'Give a number above 0'),
        ({'method.spans': 4}, 'method has no `spans`'),
        ({'method.projection': 64}, 'Give two widths'),
        ({'scorer.threshold.at': 'half'}, "`at` 'half'"),
        ({'data.domains.old.prefix': 'x'}, 'has no `prefix`'),
        ({'data.spans': 3}, 'do not make 3 equal spans'),
        ({'data.spans': 1}, 'needs `data.spans` of 2'),
        ({'method.head.type': 'OneVsAllHead'}, 'to be ExtraClassHead'),
        ({'method.streams': ['joint', 'bone']}, 'takes one of `method.streams`'),
        ({'method.threshold': dict(type='otso')}, "Did you mean 'otsu'"),
        ({'scorer.threshold.type': 'source_rate'}, '`held` in data.protocol'),
        ({'scorer.threshold.type': 'guard'}, 'second-best class scores'),
        ({'method.threshold': dict(type='source_rate')}, 'held-out known clips'),
        ({'scorer.threshold.type': 'unknown_share'}, "missing a required argument: 'share'"),
    ],
)
def test_a_wrong_setting_is_named(options, message, config):
    with pytest.raises(InputError) as error:
        train(config('coloseo', options=options))

    assert message in str(error.value)


def test_a_class_that_matches_no_clip_is_refused_unless_it_is_said_to_be_absent(config):
    def labels(wave):
        options = {'data.domains.new.labels': NAMED | dict(wave=wave)}
        return set(resolve(config('dann', options=options)).data.test.labels)

    with pytest.raises(InputError, match=r"labelled any of \['Wave'\]. Its labels are: bow, "):
        labels('Wave')
    assert labels('wave') - labels([]) == {0}


@pytest.mark.parametrize('stored', [int, str])
@pytest.mark.parametrize('named', [int, str])
def test_a_number_is_one_label_as_text_too_and_is_not_taken_for_an_index(stored, named, tmp_path):
    places = {name: stored(k) for k, name in enumerate(ACTIONS)}
    clips = (replace(clip, label=places[clip.label]) for clip in synthetic_clips(2, 1))
    cfg = tiny.config(write_store(tmp_path / 'numbered', clips, LAYOUT).path, tmp_path, 'dann')

    data = resolve(override(cfg, {'data.splits.1.known': [named(1), named(2)]})).data

    assert data.test.labels.tolist() == [-1, 0, 1] + [-1] * 9


def test_the_subset_held_needs_a_known_clip(config, tmp_path):
    def strange(clip):
        return replace(clip, subsets=('odd',)) if clip.label == 'stretch' else clip

    store = write_store(tmp_path / 'odd', moved(strange), 'msr20').path
    cfg = config('dann', target=store, options={'data.protocols.move.held': 'new:odd'})

    with pytest.raises(InputError, match='no clip of a known class in new:odd'):
        len(resolve(cfg).data.held)


def test_adabn_needs_two_rows(config):
    with pytest.raises(InputError, match='one clip in one segment'):
        train(config('adabn', options={'data.spans': 1, 'batch_size': 1}))


def test_an_exported_checkpoint_keeps_its_threshold(config, tmp_path):
    cfg = config('dann', options={'method.head.std': 1, 'optim_wrapper': ADAM})
    final = train(cfg)

    model = mmossar.export(final, tmp_path / 'dann.mmossar')

    (verdicts,), test = evaluate(cfg, final).values(), resolve(cfg).data.test
    answers = model.predict([test.store[clip] for clip in test.ids], layout='msr20')
    rejected = [answer.label is None for answer in answers]
    assert rejected == (verdicts.scores < verdicts.threshold).tolist() and 0 < sum(rejected) < 24


def test_a_dict_on_the_command_line_is_refused_with_the_way_to_write_it(refused):
    option = "method.threshold=dict(type='constant', at=0.4)"

    assert 'one by one' in refused('train', 'coloseo_tempo_utd_msr', '--cfg-options', option)


def test_only_the_target_may_lack_labels(config, tmp_path):
    store = write_store(tmp_path / 'bare', moved(lambda clip: replace(clip, label=None)), 'msr20')
    data = resolve(config('dann', target=store.path)).data

    assert len(data.target) == 24
    with pytest.raises(InputError, match='has no label, which the subset `test` needs'):
        len(data.test)


def test_a_checkpoint_is_not_tested_on_the_target_clips_that_it_saw(config):
    final = train(config('dann'))
    swapped = {'data.protocols.move.target': 'new:test', 'data.protocols.move.test': 'new:train'}

    with pytest.raises(InputError, match='was trained on 24 of the test clips'):
        evaluate(config('dann', options=swapped), final)


def test_a_checkpoint_is_not_tested_on_what_it_saw_under_another_name(config, motions):
    one_store = {'data.domains.new.layout': LAYOUT}
    cfg = config('source_only', target=motions, options=one_store)
    final = train(cfg)
    on_source = {'data.protocols.move.target': 'new:test', 'data.protocols.move.test': 'new:train'}
    relabelled = dict(zip(ACTIONS, reversed(ACTIONS)))

    with pytest.raises(InputError, match='was trained on 40 of the test clips'):
        evaluate(override(cfg, on_source), final)
    with pytest.raises(InputError, match='learnt its classes from other labels'):
        evaluate(override(cfg, {'data.domains.old.labels': relabelled}), final)


@pytest.mark.parametrize('method', ['coloseo', 'tempo_adapt'])
def test_a_first_stage_is_not_tested(method, config):
    tiny.train_one_epoch(cfg := config(method))

    with pytest.raises(InputError, match='is from stage 1 of 2'):
        evaluate(cfg, f'{cfg.work_dir}/{LAST}')


def test_a_run_remembers_the_clips_that_its_starting_weights_saw(config):
    start = {'load_from': str(train(config('dann', 'first')))}
    final = train(config('dann', options={**start, 'data.protocols.move.target': 'old:test'}))

    assert set(Checkpoint.load(start['load_from']).clips) < set(Checkpoint.load(final).clips)


def test_each_rule_sets_the_threshold_from_its_own_subset(config, motions):
    held = {'data.protocols.move.held': 'old:test'}
    cfg = config('source_only', options={**held, 'method.head.std': 1, 'optim_wrapper': ADAM})
    final = train(cfg)

    def accepted(side, **rule):
        ruled = override(cfg, {'scorer.threshold': rule})
        (verdicts,) = evaluate(ruled, final).values()
        experiment = resolve(ruled)
        network = experiment.build_model().eval()
        network.load_state_dict(Checkpoint.load(final).state_dict)
        batch = network.data_preprocessor(getattr(experiment.data, side).batch())
        top = network(**batch).logits.softmax(2).amax(2)
        return float((top >= verdicts.threshold - 1e-7).float().mean())

    assert accepted('target', type='unknown_share', share=0.25) == 18 / 24
    assert accepted('held', type='source_rate', accept=0.8) == 14 / 16


def test_the_guard_is_a_rule_of_any_run_whose_scorer_has_class_scores(config, monkeypatch):
    monkeypatch.setattr('mmossar.scorers.thresholds.SLACK', 0)  # so that the cap binds
    cfg = config('source_only', options={'scorer.type': 'RootDistance'})
    final = train(cfg)

    plain, guarded = (
        evaluate(override(cfg, {'scorer.threshold': dict(type=rule)}), final)['RootDistance']
        for rule in ('otsu', 'guard')
    )

    assert guarded.threshold < plain.threshold


def test_the_command_reports_the_metrics_at_the_threshold(config, tmp_path, capsys):
    cfg, out = config('ovanet'), tmp_path / 'metrics.json'
    file = tiny.config_file(tmp_path / 'config.py', cfg)

    assert main(['test', file, str(train(cfg)), '--out', str(out), '--scorers', 'KNN']) == 0

    found = json.loads(out.read_text())
    assert list(found) == ['Margin', 'KNN']
    assert all({'all', 'os_star', 'unk', 'hos', 'auroc'} < set(each) for each in found.values())
    assert 'OS*' in capsys.readouterr().out


def at_threshold(labels, answers):
    scores = [float(answer >= 0) for answer in answers]
    found = open_set_metrics(labels, np.maximum(answers, 0), scores, threshold=1)
    return [found[name] for name in ('all', 'os_star', 'unk', 'hos')]


def test_the_metrics_of_a_worked_example():
    found = at_threshold([0, 0, 0, 1, -1, -1], [0, 0, -1, 1, -1, 0])

    assert found == pytest.approx([66.67, 83.33, 50, 62.5], abs=0.01)


def test_a_metric_with_no_clips_is_undefined_and_two_zeros_make_zero():
    assert at_threshold([0, 2], [0, 1]) == [50, 50, None, None]
    assert at_threshold([-1, -1], [0, -1]) == [50, None, 50, None]
    assert at_threshold([0, -1], [-1, 0]) == [0, 0, 0, 0]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-20, 20), min_size=1, max_size=12))
def test_otsu_finds_the_best_cut(values):
    scores = np.array(values, float)

    def parting(cut):
        low, high = scores[scores < cut], scores[scores >= cut]
        return len(low) * len(high) * (low.mean() - high.mean()) ** 2 if len(low) else 0

    cut = otsu(torch.tensor(scores))

    assert cut <= scores.max() and parting(cut) == pytest.approx(max(map(parting, scores)))
