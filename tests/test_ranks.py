import functools
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import crash
import on_ranks
import pytest
import rawfiles
import tiny
import torch
from torch.testing import assert_close

from mmossar.cli import main
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.launch import check_gpus
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.engine.validation import read_validation
from mmossar.evaluation import open_set_metrics
from mmossar.utils.errors import InputError

ROOT = Path(__file__).parents[1]
ENVIRONMENT = dict(os.environ, PYTHON=sys.executable, OMP_NUM_THREADS='1', CUDA_VISIBLE_DEVICES='')


def run(*command, **environment):
    return subprocess.run(
        command, env=ENVIRONMENT | environment, capture_output=True, text=True, timeout=600
    )


found = functools.cache(torch.load)


@pytest.fixture(scope='module')
def folder(motions, tmp_path_factory):
    """What 2 and 3 ranks found. Ranks are slow to start, so each group does several jobs."""
    folder = tmp_path_factory.mktemp('ranks')
    train(tiny.shallow(motions, folder / 'trained', 'crossmax'))
    for ranks, job in ('2', 'also_each_part'), ('3', 'also_resume'):
        torchrun = '-m', 'torch.distributed.run', '--standalone', '--local-addr', '127.0.0.1'
        script = on_ranks.__file__, job, motions, folder
        done = run(sys.executable, *torchrun, '--nproc-per-node', ranks, *script)
        assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize('part', on_ranks.PARTS, ids='-'.join)
def test_two_ranks_train_one_network(part, folder):
    first, second = (found(folder / f'2-{rank}.pt')['parts'][part] for rank in (0, 1))

    assert all(tensor.isfinite().all() for tensor in first.values())
    assert_close(first, second, rtol=0, atol=0)


def test_two_ranks_train_alike_with_replayed_passes(folder):
    first, second = (found(folder / f'2-{rank}.pt')['replays'] for rank in (0, 1))
    (plain, none), (replayed, graphs) = first

    assert (none, graphs) == (0, 2)
    assert_close(replayed, plain, rtol=1e-3, atol=1e-4)
    assert_close(second[1][0], replayed, rtol=0, atol=0)


@pytest.mark.parametrize('ranks', [2, 3])
def test_the_losses_see_the_whole_batch_on_any_number_of_ranks(ranks, folder, motions, tmp_path):
    alone = on_ranks.steps(motions, tmp_path)

    assert alone['crossmax0']['loss_mmd'] > 0 and alone['coloseo1']['loss_cross'] > 0
    assert_close(found(folder / f'{ranks}-1.pt')['steps'], alone, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize('ranks', [2, 3])
def test_a_checkpoint_scores_the_same_on_any_number_of_ranks(ranks, folder, motions):
    assert_close(found(folder / f'{ranks}-0.pt')['scores'], on_ranks.scores(motions, folder))


@pytest.mark.parametrize('method', [*on_ranks.RESUMED, 'steered'])
def test_three_ranks_resume_exactly(method, folder):
    runs = (folder / method / run / 'final.pth' for run in ('broken', 'unbroken'))
    broken, unbroken = map(tiny.weights, runs)

    assert_close(broken, unbroken, rtol=0, atol=0)


def test_three_ranks_validate_as_one_does(folder, motions):
    broken, unbroken = (folder / 'steered' / run for run in ('broken', 'unbroken'))
    found = read_validation(broken)

    assert found == read_validation(unbroken) and len(found.history) == 4
    alone = evaluate(on_ranks.steered(motions, broken), broken / found.checkpoint, ['KNN'], 'val')
    for prefix, verdicts in zip(['', 'KNN/'], alone.values()):
        assert found.metrics[f'{prefix}auroc'] == open_set_metrics(*verdicts)['auroc']


def test_the_scripts_train_and_test_from_raw_ntu_files(tmp_path, monkeypatch):
    rawfiles.write_dataset('ntu60', tmp_path / 'data/ntu60')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('MMOSSAR_DATA', '')
    config, final = (
        ROOT / 'configs/crossmax_ctrgcn_ntu60.py',
        'work_dirs/crossmax_ctrgcn_ntu60/final.pth',
    )
    small = [
        '--cfg-options',
        'backbone.widths=[16]',
        'backbone.strides=[2]',
        'data.frames=8',
        'train_cfg.max_epochs=1',
    ]

    done = run(ROOT / 'tools/dist_train.sh', config, '2', *small, MMOSSAR_DATA='')
    assert done.returncode == 0, done.stderr
    done = run(
        ROOT / 'tools/dist_test.sh',
        config,
        final,
        '2',
        '--out',
        'two.json',
        *small,
        MMOSSAR_DATA='',
    )
    assert done.returncode == 0, done.stderr

    assert main(['test', str(config), final, '--out', 'one.json', *small]) == 0
    one, two = (json.loads(Path(name).read_text()) for name in ('one.json', 'two.json'))
    assert one == two
    assert done.stdout.count('O-AUROC') == 1


def on_two_nodes(config, folder, *arguments, **environment):
    """Train on two machines with a work folder each, both of them this one."""
    with socket.create_server(('127.0.0.1', 0)) as free:
        port = str(free.getsockname()[1])
    place = dict(NNODES='2', MASTER_ADDR='127.0.0.1', PORT=port, PYTHONPATH=ROOT / 'tests')

    def node(number):
        command = ROOT / 'tools/dist_train.sh', config, '1', '--work-dir', folder / number
        return run(*command, *arguments, NODE_RANK=number, **place, **environment)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(node, '01'))


def test_two_nodes_stop_when_one_dies_and_resume_to_the_weights_of_one(folder, motions, tmp_path):
    part = on_ranks.PARTS[0]
    config = tiny.config_file(tmp_path / 'a.py', tiny.shallow(motions, '', *part, crash.OPTIONS))

    first, second = on_two_nodes(config, tmp_path, CRASH='1')

    assert first.returncode == second.returncode == 1
    assert 'another rank has died' in first.stderr and 'killed by SIGKILL' in second.stderr
    assert 'Traceback' not in first.stderr + second.stderr

    assert (tmp_path / '0/last.pth').exists() and not (tmp_path / '1/last.pth').exists()
    assert [done.returncode for done in on_two_nodes(config, tmp_path, '--resume')] == [0, 0]

    one_node = found(folder / '2-0.pt')['parts'][part]
    assert_close(Checkpoint.load(tmp_path / '0/final.pth').state_dict, one_node, rtol=0, atol=0)


def test_the_script_names_a_fault_once_before_any_rank_starts(tmp_path):
    done = run(ROOT / 'tools/dist_train.sh', 'crossmax_ctrgcn_ntu60', '4', MMOSSAR_DATA=tmp_path)

    assert done.returncode == 1
    assert done.stderr.startswith('mmossar: There is no data at')
    assert done.stderr.count('\n') == 1


def test_more_ranks_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 2)
    check_gpus(2)
    with pytest.raises(InputError, match='4 ranks on this machine, but 2 GPUs'):
        check_gpus(4)
