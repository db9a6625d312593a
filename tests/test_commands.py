import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from matplotlib.image import imread

from mmossar.cli import main
from mmossar.engine.config import read, shipped
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.registry import KINDS

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope='module')
def trained(motions, tmp_path_factory):
    """A config file and its checkpoint."""
    folder = tmp_path_factory.mktemp('trained')
    cfg = tiny.config(motions, folder / 'run', 'crossmax')
    return tiny.config_file(folder / 'config.py', cfg), str(train(cfg))


def test_all_scorers_are_ranked_and_saved_with_the_configs_own_first(trained, tmp_path, capsys):
    assert main(['test', *trained, '--scorers', 'all', '--out', str(tmp_path / 'm.json')]) == 0

    metrics = json.loads((tmp_path / 'm.json').read_text())
    assert next(iter(metrics)) == 'CrossMax'
    assert set(metrics) == set(resolve(read(trained[0])).usable_scorers()) > {'KNN', 'ViM'}
    assert list(metrics['KNN']) == ['auroc', 'aupr', 'acc', 'fpr95', 'oscr']
    printed = [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]]
    assert printed == sorted(metrics, key=lambda name: -metrics[name]['auroc'])


def test_the_stored_scorer_equals_one_fitted_afresh(trained):
    cfg = read(trained[0])
    stored = evaluate(cfg, trained[1])['CrossMax']
    cfg.scorer = dict(type='softmax')

    assert (evaluate(cfg, trained[1], ['crossmax'])['CrossMax'].scores == stored.scores).all()


def test_the_saved_config_tests_its_own_checkpoint(trained):
    saved = read(Path(trained[1]).with_name('config.json'))

    assert Path(saved.work_dir) == Path(trained[1]).parent
    assert resolve(saved).training == resolve(read(trained[0])).training


@pytest.mark.parametrize(
    ('option', 'cause'),
    [
        ('data.store=nowhere', 'There is no data at'),
        ('data.layout=ntu25', '25'),
        ('data.split=9', 'Choose from: 1'),
        ('backbone.type=CTRGNC', "Did you mean 'CTRGCN'"),
        ('backbone.depth=3', 'Its settings are'),
        ('scorer.type=MCDV', 'does not give'),
        ('method.streams=[joint,bnoe]', "Did you mean 'bone'"),
        ('method.streams=[]', 'method.streams'),
        ('method.haed.type=LinearHead', 'haed'),
        ('optim_wrapper.optimizer.type=Nope', 'Nope'),
        ('optim_wrapper.optimizer.rate=1', 'rate'),
        ('param_scheduler.0.type=Nope', 'Nope'),
        ('default_hooks.logger.type=Nope', 'Nope'),
        ('train_cfg.max_epochs=many', 'max_epochs'),
        ('train_cfg.epochs=3', 'epochs'),
        ('batch_size=0', 'batch_size'),
        ('data.people=0', 'data.people'),
        ('data.names=[one]', 'data.names'),
        ('backbone=hdgcn', 'must be a dict'),
        ('condition=noise', 'must be a dict'),
        ('method.head=LinearHead', 'dict(type='),
        ('optim_wrapper.lr=0.01', 'no `lr`'),
        ('optim_wrapper.optimizer.lr=-1', 'optimizer.lr'),
        ('param_scheduler.0.eta_mx=0.01', 'eta_mx'),
        ('randomness.sed=2', 'sed'),
        ('log_level=loud', 'log_level'),
        ('randomness.seed=None', 'seed'),
        ('epochs=3', 'would change nothing'),
        ('batch_size', 'KEY=VALUE'),
        ('load_from=nowhere.pth', 'no such file'),
        ('official_weights=one.pt', 'one file for each stream'),
    ],
)
def test_a_wrong_option_is_named_before_training_starts(option, cause, trained, refused, tmp_path):
    args = 'train', trained[0], '--work-dir', tmp_path / 'run', '--cfg-options', option

    assert cause in refused(*args)
    assert not (tmp_path / 'run').exists()


@pytest.mark.parametrize(
    ('option', 'cause'),
    [
        ('data.splits.1.known=[wave,punch,drink,clap,squat,bow,kick,march]', 'another class split'),
        ('data.protocols.cs.train=test', 'another protocol'),
        ('method.head.smoothing=0.1', 'head.smoothing'),
        ('backbone.strides=[1,1,1,1,1]', 'backbone.strides'),
        ('method.streams=[bone,joint,velocity]', 'streams'),
    ],
)
def test_a_checkpoint_from_another_experiment_is_refused(option, cause, trained, refused):
    message = refused('test', *trained, '--cfg-options', option)

    assert cause in message
    assert trained[1] in message


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_damaged_or_foreign_checkpoint_is_named_and_runs_no_code(trained, refused, tmp_path):
    whole, path = Path(trained[1]).read_bytes(), tmp_path / 'bad.pth'
    for size in 0, 10, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        assert f'{path} is truncated' in refused('test', trained[0], path)

    torch.save(dict(state_dict=Payload(tmp_path / 'ran')), path)
    assert 'more than tensors' in refused('test', trained[0], path)
    assert not (tmp_path / 'ran').exists()

    torch.save(dict(weight=torch.ones(1)), path)
    assert 'not an mmossar checkpoint' in refused('test', trained[0], path)
    torch.save(dict(mmossar_checkpoint=99), path)
    assert 'Upgrade mmossar' in refused('test', trained[0], path)


def test_metrics_never_overwrite_a_checkpoint(trained, refused):
    assert 'Name a .json file' in refused('test', *trained, '--out', trained[1])


def test_a_setting_that_nothing_reads_is_named(tmp_path, capsys):
    (tmp_path / 'config.py').write_text('max_epochs = 5\n_helper = 1\nbatch_size = 4')
    read(tmp_path / 'config.py')

    assert 'does not read max_epochs.' in capsys.readouterr().err


def test_a_broken_config_is_named(refused, tmp_path):
    assert 'crossmax_ctrgcn_ntu60' in refused('train', 'no_such_config')
    (tmp_path / 'typo.py').write_text('data = dict(')
    assert 'SyntaxError' in refused('train', tmp_path / 'typo.py')
    (tmp_path / 'part.py').write_text("fragments = dict(datasets='utd')")
    assert 'sets no `backbone`' in refused('train', tmp_path / 'part.py')
    (tmp_path / 'kind.py').write_text("fragments = dict(dataset='utd')")
    assert 'datasets' in refused('train', tmp_path / 'kind.py')


@pytest.mark.parametrize('name', shipped())
def test_every_shipped_config_builds_with_no_data(name):
    experiment = resolve(read(name))

    assert len(tiny.bare_network(experiment).heads) == len(experiment.cfg.method.streams)
    experiment.build_scorer(experiment.cfg.scorer)


def test_list_shows_every_part_and_config(capsys, refused):
    assert main(['list']) == 0

    words = set(capsys.readouterr().out.replace(',', ' ').split())
    assert words >= {name for kind in KINDS.values() for name in kind.names()} | set(shipped())
    assert 'scorers' in refused('list', 'nonsense')


def test_the_demo_says_that_it_is_synthetic_and_saves_a_plot(tmp_path, capsys):
    quick = ['train_cfg.max_epochs=1', 'data.frames=8']
    assert main(['demo', '--out', str(tmp_path), '--cfg-options', *quick]) == 0

    printed = capsys.readouterr().out
    assert all(word in printed for word in ('synthetic', 'O-AUROC', 'CrossMax', 'mmossar train'))
    assert imread(tmp_path / 'scores.png').std() > 0


@pytest.mark.parametrize('script', ['train.py', 'test.py'])
def test_help_loads_no_library(script):
    command = sys.executable, '-X', 'importtime', ROOT / 'tools' / script, '--help'
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert '--cfg-options' in done.stdout
    assert not {'numpy', 'torch', 'mmengine'} & set(done.stderr.split())
