import multiprocessing
import os
import signal
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from filelock import FileLock
from mmengine.optim import OptimWrapper
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, synthetic_clips
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import fragment, override
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.evaluation import open_set_metrics
from mmossar.utils.errors import InputError

EXACT = dict(rtol=0, atol=0)


@pytest.mark.parametrize('backbone', tiny.BACKBONES)
@pytest.mark.parametrize('recipe', tiny.RECIPES)
def test_every_method_trains_and_tests_on_every_backbone(recipe, backbone, motions, tmp_path):
    cfg = tiny.shallow(motions, tmp_path, recipe, backbone)
    before = dict(resolve(cfg).build_model().named_parameters())

    final = train(cfg)

    after = tiny.weights(final)
    assert np.mean([not torch.equal(after[key], start) for key, start in before.items()]) > 0.9
    for method in tiny.METHODS:
        if fragment('methods', method).method == cfg.method:
            (verdicts,) = evaluate(
                tiny.shallow(motions, tmp_path, method, backbone), final
            ).values()
            assert (verdicts.labels >= 0).sum() == 16
            assert np.isfinite(verdicts.scores).all()
            assert len(set(verdicts.scores)) > 1


def test_training_learns_the_known_actions(tmp_path):
    store = write_store(tmp_path / 'clips', synthetic_clips(8, 2), LAYOUT)
    options = {'train_cfg.max_epochs': 12, 'backbone.widths': [16, 32], 'backbone.strides': [1, 2]}
    cfg = tiny.config(store.path, tmp_path / 'run', options=options)

    assert open_set_metrics(*evaluate(cfg, train(cfg))['SoftMax'])['acc'] > 50  # Chance is 12.5.


@pytest.mark.parametrize(('method', 'backbone'), tiny.EACH_PART)
def test_a_run_stopped_after_every_epoch_ends_with_the_same_weights(
    method, backbone, motions, tmp_path
):
    unbroken = train(tiny.shallow(motions, tmp_path / 'unbroken', method, backbone))

    cfg = tiny.shallow(motions, tmp_path / 'broken', method, backbone)
    *stops, final = (tiny.train_one_epoch(cfg) for _ in range(3))

    assert stops == [None, None]
    assert_close(tiny.weights(final), tiny.weights(unbroken), **EXACT)


def test_resuming_keeps_the_papers_schedule_and_a_condition(motions, tmp_path):
    options = {
        'train_cfg.max_epochs': 4,
        'param_scheduler': fragment('schedules', 'sgd').param_scheduler,
        'param_scheduler.1.milestones': [1, 3],
        'condition': fragment('conditions', 'noise').condition,
    }
    unbroken = train(tiny.shallow(motions, tmp_path / 'unbroken', options=options))

    cfg = tiny.shallow(motions, tmp_path / 'broken', options=options)
    final = [tiny.train_one_epoch(cfg) for _ in range(5)][-1]

    assert_close(tiny.weights(final), tiny.weights(unbroken), **EXACT)


def train_until_killed(cfg, owner, name, calls):
    """Die by SIGKILL at a call of ``owner.name``. A save gets as far as half the file."""
    real, count = getattr(owner, name), iter(range(1, 1000))

    def fatal(*args, **settings):
        if next(count) < calls:
            return real(*args, **settings)
        if name == 'save':
            real(*args)
            args[1].truncate(args[1].tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, fatal)
    train(cfg, resume=True)


@pytest.mark.parametrize(
    ('owner', 'name', 'calls'),
    [(torch.Tensor, 'backward', 1), (torch.Tensor, 'backward', 4)]
    + [(torch, 'save', calls) for calls in (1, 2, 3)],
)
@pytest.mark.filterwarnings('ignore:.*fork')
def test_kill_9_at_any_moment_loses_nothing(owner, name, calls, motions, tmp_path):
    unbroken = train(tiny.shallow(motions, tmp_path / 'unbroken'))
    cfg = tiny.shallow(motions, tmp_path / 'killed')
    process = multiprocessing.get_context('fork').Process(
        target=train_until_killed, args=(cfg, owner, name, calls)
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL

    final = train(cfg, resume=True)

    assert_close(tiny.weights(final), tiny.weights(unbroken), **EXACT)
    assert [path.name for path in final.parent.glob('*.pth*')] == ['final.pth']


@pytest.mark.parametrize('method', ['crossmax', 'pmal'])
def test_no_test_clip_or_unknown_clip_reaches_the_weights_or_the_scorer(method, motions, tmp_path):
    def scrambled(clip):
        hidden = 'test' in clip.subsets or clip.label in list(ACTIONS)[8:]
        return replace(clip, poses=clip.poses[:, ::-1] * 3) if hidden else clip

    other = write_store(tmp_path / 'other', map(scrambled, synthetic_clips(4, 1)), LAYOUT)

    first, second = (
        tiny.weights(train(tiny.shallow(store, tmp_path / f'run{i}', method)))
        for i, store in enumerate([motions, other.path])
    )

    assert_close(first, second, **EXACT)


def test_a_copy_of_a_test_clip_is_not_trained_on(tmp_path):
    clips = list(synthetic_clips(4, 1))
    tested = next(clip for clip in clips if 'test' in clip.subsets)
    copy = replace(tested, name='copy', subsets=('train',))
    store = write_store(tmp_path / 'clips', [copy, *clips], LAYOUT)

    trained = resolve(tiny.config(store.path, tmp_path)).data.train

    assert len(trained) == 16
    assert 0 not in trained.ids


def test_a_known_class_with_no_training_clip_is_named(tmp_path):
    clips = (clip for clip in synthetic_clips(4, 1) if clip.label != 'bow')
    store = write_store(tmp_path / 'clips', clips, LAYOUT)

    with pytest.raises(InputError, match=r"known classes \['bow'\]"):
        train(tiny.config(store.path, tmp_path))


def test_subsets_that_share_a_clip_are_refused_before_training(motions, tmp_path):
    with pytest.raises(InputError, match='Give `train` and `test` clips of their own'):
        train(tiny.config(motions, tmp_path, options={'data.protocols.cs.train': 'test'}))


@pytest.mark.parametrize(
    'change', [{'randomness.seed': 2}, {'amp': True}, {'optim_wrapper.optimizer.lr': 0.01}]
)
def test_the_seed_bfloat16_and_the_learning_rate_change_the_weights(change, motions, tmp_path):
    plain = tiny.weights(train(tiny.shallow(motions, tmp_path / 'a', 'crossmax')))
    other = tiny.weights(train(tiny.shallow(motions, tmp_path / 'b', 'crossmax', options=change)))

    assert all(tensor.isfinite().all() for tensor in other.values())
    assert not torch.equal(plain['heads.0.fc.weight'], other['heads.0.fc.weight'])


def test_the_log_has_the_time_left_and_tensorboard_the_losses(motions, tmp_path):
    shown = dict(log_level='INFO', visualizer=fragment('schedules', 'short').visualizer)
    train(override(tiny.config(motions, tmp_path, 'crossmax'), shown))

    assert 'eta:' in next(tmp_path.glob('*/*.log')).read_text()
    events = EventAccumulator(str(next(tmp_path.glob('*/vis_data')))).Reload()
    assert [event.step for event in events.Scalars('loss_mmd')] == [2, 4]


def test_a_new_run_keeps_the_earlier_checkpoint_and_can_start_from_it(motions, tmp_path):
    final = train(tiny.config(motions, tmp_path))
    first = tiny.weights(final)
    options = {'load_from': str(final), 'train_cfg.max_epochs': 0}

    second = tiny.weights(train(tiny.config(motions, tmp_path, options=options)))

    assert_close(second, first, **EXACT)
    assert Checkpoint.load(next(tmp_path.glob('previous-*/final.pth'))).epoch == 2


@pytest.mark.parametrize('method', ['softmax', 'arpl'])
def test_official_weights_load_unless_they_have_seen_more_classes(method, motions, tmp_path):
    torch.save({}, tmp_path / 'joint.pt')
    options = {'official_weights': str(tmp_path / 'joint.pt'), 'train_cfg.max_epochs': 0}
    cfg = tiny.config(motions, tmp_path / 'run', method, options=options)

    with mock.patch('mmossar.engine.training.import_official') as imported:
        imported.return_value = torch.ones(12, 64), torch.ones(12)
        with pytest.raises(InputError, match='12 classes, but the split knows 8'):
            train(cfg)
        imported.return_value = torch.ones(8, 64), torch.ones(8)
        weights = tiny.weights(train(cfg))

    assert method == 'arpl' or (weights['heads.0.fc.weight'] == 1).all()


def test_a_checkpoint_is_not_tested_on_its_own_training_clips(motions, tmp_path):
    final = train(tiny.config(motions, tmp_path))
    other = dict(train=('test',), test=('train',))
    clips = (replace(clip, subsets=other[clip.subsets[0]]) for clip in synthetic_clips(4, 1))
    swapped = write_store(tmp_path / 'swapped', clips, LAYOUT)

    with pytest.raises(InputError, match='trained on 16 of the test clips'):
        evaluate(tiny.config(swapped.path, tmp_path), final)


@pytest.mark.parametrize(
    'change',
    [dict(training={}), dict(model=dict(type=1)), dict(epoch='2'), dict(state_dict=dict(a=1))],
)
def test_a_checkpoint_with_a_wrong_field_is_refused_by_name(change, tmp_path):
    whole = Checkpoint.load(Path(__file__).with_name('stored') / 'checkpoint-1/final.pth')
    replace(whole, **change).save(tmp_path / 'odd.pth')

    with pytest.raises(InputError, match=r'odd\.pth is not a whole checkpoint'):
        Checkpoint.load(tmp_path / 'odd.pth')


def test_resuming_a_finished_run_leaves_it_alone(motions, tmp_path):
    cfg = tiny.config(motions, tmp_path)
    written = train(cfg).stat().st_mtime_ns

    assert train(cfg, resume=True).stat().st_mtime_ns == written


def test_resuming_refuses_another_config_or_other_data(motions, tmp_path):
    tiny.train_one_epoch(tiny.config(motions, tmp_path))
    other = write_store(tmp_path / 'other', synthetic_clips(4, 1, seed=1), LAYOUT)

    with pytest.raises(InputError, match='batch_size was 8 and is now 4'):
        train(tiny.config(motions, tmp_path, options=dict(batch_size=4)), resume=True)
    with pytest.raises(InputError, match='clips was'):
        train(tiny.config(other.path, tmp_path), resume=True)


def test_a_second_run_in_the_same_folder_is_refused(motions, tmp_path):
    with FileLock(tmp_path / '.lock'), pytest.raises(InputError, match='Another process'):
        train(tiny.config(motions, tmp_path))


def poisoned(step, spoil):
    """A patch that sets a weight to ``spoil`` after one step, and the steps taken."""
    steps, update = [], OptimWrapper.step

    def spoiling(self):
        update(self)
        steps.append(self)
        if len(steps) == step:
            self.optimizer.param_groups[0]['params'][-1].data.fill_(spoil)

    return mock.patch.object(OptimWrapper, 'step', spoiling), steps


def test_a_bad_loss_is_named_and_stops_a_long_epoch_soon(motions, tmp_path):
    options = {'train_cfg.min_steps': 200, 'default_hooks.logger.interval': 1000}
    patch, steps = poisoned(2, torch.nan)
    with patch, pytest.raises(InputError, match='the loss is nan at step 3 of epoch 1'):
        train(tiny.config(motions, tmp_path, backbone='tempo', options=options))
    assert len(steps) == 20


def test_weights_that_an_epochs_last_step_ruins_are_not_saved(motions, tmp_path):
    with poisoned(4, torch.inf)[0], pytest.raises(InputError, match='not finite after epoch 2'):
        train(tiny.config(motions, tmp_path, backbone='tempo'))
    assert Checkpoint.load(tmp_path / 'last.pth').epoch == 1


def test_a_diverging_run_stops_and_leaves_no_final_checkpoint(motions, tmp_path):
    with pytest.raises(InputError, match='Lower the learning rate'):
        train(tiny.config(motions, tmp_path, options={'optim_wrapper.optimizer.lr': 1e30}))

    assert not Path(tmp_path, 'final.pth').exists()
