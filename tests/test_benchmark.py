import os
import shutil
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import chdir

import numpy as np
import pytest
import rawfiles
import tiny

from mmossar.benchmark.grid import read_grid
from mmossar.benchmark.jobs import gather_jobs
from mmossar.benchmark.keys import keys_of
from mmossar.benchmark.results import Keys, Results
from mmossar.benchmark.run import find_digests
from mmossar.cli import main
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, data_settings, synthetic_clips
from mmossar.engine.config import shipped
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.registry import RECOGNIZERS
from mmossar.scorers.logits import Energy


def benchmark(grid, *args):
    out = grid.parent / 'out'
    assert main(['benchmark', str(grid), '--out', str(out), '--workers', '2', *args]) == 0
    return Results(out)


def written(results, pattern):
    return {path: path.stat().st_mtime_ns for path in results.folder.glob(pattern)}


def test_methods_share_a_training_and_equal_a_run_by_hand(motions, tmp_path):
    methods = ['crossmmd', 'crossmax', 'cne_min']
    results = benchmark(tiny.grid_file(tmp_path, motions, methods=methods, splits=[1, 2]))

    cells = {(cell.method, cell.split): keys for cell, keys in results.finished().items()}
    assert len(cells) == 6
    assert len(written(results, 'trainings/*/final.pth')) == 2
    cfg = tiny.config(motions, tmp_path / 'by_hand', 'crossmax')
    by_hand = evaluate(cfg, train(cfg))['CrossMax']
    assert results.result(cells['crossmax', '1']).scores == pytest.approx(by_hand.scores, abs=1e-2)

    other = results.result(cells['crossmax', '2'])
    assert other.names[:8] == sorted(list(ACTIONS)[-8:])
    assert (np.where(other.actions < 8, other.actions, -1) == other.labels).all()
    assert [other.names[action] for action in other.actions] == 2 * list(ACTIONS)
    assert results.embeddings(cells['crossmax', '2']).features.shape[:2] == (24, 3)


def test_only_what_changed_runs_again(tmp_path):
    store = write_store(tmp_path / 'clips', synthetic_clips(4, 1), LAYOUT).path
    grid = tiny.grid_file(tmp_path, store)
    results = benchmark(grid)
    ((cell, first),) = results.finished().items()
    files = written(results, '*/**/*.*')

    assert written(benchmark(grid), '*/**/*.*') == files

    rescored = benchmark(grid, '--cfg-options', 'scorer.type=Energy').finished()[cell]
    assert (rescored.training, results.result(rescored).scorer) == (first.training, 'Energy')
    retrained = benchmark(grid, '--cfg-options', 'batch_size=4').finished()[cell]
    write_store(store, synthetic_clips(4, 1, seed=1), LAYOUT)
    new_data = benchmark(grid).finished()[cell]
    assert len({first.training, retrained.training, new_data.training}) == 3


def test_failed_and_crashed_jobs_are_named_and_stop_no_other(
    motions, tmp_path, refused, monkeypatch
):
    (tmp_path / 'exits.py').write_text(
        'import os\nfrom mmengine.hooks import Hook\nfrom mmengine.registry import HOOKS\n'
        '@HOOKS.register_module()\nclass CrashHook(Hook):\n'
        '    def before_train(self, runner):\n        os._exit(7)\n'
    )
    monkeypatch.syspath_prepend(tmp_path)
    faults = dict(
        rpl={'optim_wrapper.optimizer.lr': 1e30},
        arpl={'custom_imports.imports': ['exits'], 'custom_hooks': [dict(type='CrashHook')]},
    )
    grid = tiny.grid_file(tmp_path, motions, methods=['rpl', 'arpl', 'softmax'], options_for=faults)

    message = refused('benchmark', grid, '--out', tmp_path / 'out')

    assert all(text in message for text in (' rpl ', 'learning rate', ' arpl ', 'code 7'))
    assert [cell.method for cell in Results(tmp_path / 'out').finished()] == ['softmax']


def test_new_starting_weights_train_again(motions, tmp_path):
    start = train(tiny.config(motions, tmp_path / 'start'))
    grid = tiny.grid_file(tmp_path, motions, options_for=dict(softmax=dict(load_from=str(start))))
    (task,) = read_grid(grid).values()
    before = keys_of(task, 'data')

    train(tiny.config(motions, tmp_path / 'start', options={'randomness.seed': 2}))

    assert keys_of(task, 'data').training != before.training


def test_a_broken_scorer_is_named_and_loses_no_other_result(motions, tmp_path, monkeypatch):
    monkeypatch.setattr(Energy, 'familiarity', lambda _, outputs: outputs.logits[:, 0, 0] * np.nan)
    tasks = read_grid(tiny.grid_file(tmp_path, motions, scorers=['Energy', 'own']))
    (job,) = gather_jobs(tasks, find_digests(tasks, tasks), Results(tmp_path / 'out'))

    job.run()

    assert [each.scorer for each in job.missing().values()] == [dict(type='Energy')]
    assert 'The scorer Energy' in job.log.read_text().splitlines()[-1]


def test_a_part_of_a_grid_keeps_the_cells_of_data_that_is_elsewhere(motions, tmp_path):
    copy = shutil.copytree(motions, tmp_path / 'copy')
    (tmp_path / 'other.py').write_text(f'data = {data_settings(str(copy))}')
    grid = tiny.grid_file(tmp_path, motions, datasets=['motions.py', 'other.py'])
    finished = benchmark(grid).finished()
    shutil.rmtree(copy)

    assert benchmark(grid, '--only', 'dataset=motions').finished() == finished
    assert len(finished) == 2


def test_a_killed_grid_resumes_and_keeps_its_finished_work(motions, tmp_path):
    grid = tiny.grid_file(tmp_path, motions, seeds=[1, 2, 3, 4])
    command = '-u', '-m', 'mmossar', 'benchmark', grid, '--out', tmp_path / 'out', '--workers', '1'
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if 'done:' in line)
        os.kill(process.pid, signal.SIGKILL)
    before = written(Results(tmp_path / 'out'), 'results/*.npz')
    assert 1 <= len(before) < 4

    results = benchmark(grid)

    assert len(results.finished()) == 4
    assert before.items() <= written(results, 'results/*.npz').items()


def test_a_dry_run_lists_the_jobs_and_writes_nothing(motions, tmp_path, capsys):
    grid = tiny.grid_file(tmp_path, motions, methods=['softmax', 'humpty', 'rpl'], splits=[1, 2])

    results = benchmark(grid, '--dry-run', '--only', 'split=2')

    lines = capsys.readouterr().out.splitlines()
    assert 'split 2 standard ctrgcn_small softmax+humpty' in lines[0]
    assert lines[-1] == '3 cells in 2 trainings: 2 to do.'
    assert not results.folder.exists()


@pytest.mark.parametrize(
    ('study', 'cause'),
    [
        (dict(method='rpl'), 'A study has the settings'),
        (dict(methods='sotfmax'), 'no such config'),
        (dict(methods=['rpl', 'rpl']), 'twice'),
        (dict(methods=[]), '`methods` is empty'),
        (dict(seeds=['one']), '$.seeds[0]'),
        (dict(options_for=dict(softmax=4)), '$.options_for'),
        (dict(options_for=dict(rlp={'batch_size': 4})), 'rlp'),
        (dict(options={'backbone.type': 'Nope'}), 'Nope'),
        (dict(splits=[3]), 'data.split=3'),
        (dict(scorers='MCDV'), 'does not give'),
        (dict(datasets='ntu60'), 'There is no data'),
    ],
)
def test_a_wrong_grid_is_named_before_any_job(
    study, cause, motions, tmp_path, refused, monkeypatch
):
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    grid = tiny.grid_file(tmp_path, motions, **study)

    assert cause in refused('benchmark', grid, '--out', tmp_path / 'out')
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize('name', shipped('grids'))
def test_every_cell_of_a_shipped_grid_builds(name, tmp_path):
    tasks = read_grid(name)

    def network(experiment):
        return str({key: value for key, value in experiment.model.items() if key != 'classes'})

    for experiment in {network(t.experiment): t.experiment for t in tasks.values()}.values():
        assert len(tiny.bare_network(experiment).heads) == len(experiment.model['streams'])
    budgets = defaultdict(set)
    for cell, task in tasks.items() if name.startswith('adaptation') else ():
        cfg, stages = task.experiment.cfg, RECOGNIZERS.part_of(task.experiment.model).stages
        stages += cell.method == 'tempo_adapt'  # It decides on its teacher's stage when built.
        steps = stages * cfg.train_cfg.max_epochs, stages * cfg.train_cfg.get('min_steps', 0)
        budgets[cell.study].add((*steps, cfg.batch_size, len(task.trials)))
    assert all(len(each) == 1 for each in budgets.values())
    if name == 'paper':
        assert len(tasks) == 720
        assert set(Counter((cell.method, cell.backbone) for cell in tasks).values()) == {30}
        # Humpty shares SoftMax's training.
        digests = dict.fromkeys(['ntu60', 'ntu120', 'smarthome'])
        assert len(gather_jobs(tasks, digests, Results(tmp_path))) == 630


@pytest.mark.parametrize(
    ('grid', 'training', 'result'),
    [
        ('paper', '2d6f48e750ebc70c', 'aee33db38611fc95'),
        ('video.py', 'ee5b1e7193879ba0', 'f07ac11860b92f66'),
    ],
)
def test_a_cell_keeps_the_hashes_that_release_0_1_stored_it_under(grid, training, result, tmp_path):
    study = dict(datasets='hmdb_ucf', backbones='i3d', methods='source_only', schedule='annealed')
    (tmp_path / 'video.py').write_text(f'studies = dict(main={study})')

    with chdir(tmp_path):
        first = next(iter(read_grid(grid).values()))

    assert keys_of(first, 'data') == Keys(training, result)


@pytest.mark.parametrize('dataset', ['ntu60', 'ntu120', 'smarthome'])
def test_both_protocols_of_the_papers_grid_run_from_raw_files(dataset, tmp_path, monkeypatch):
    rawfiles.write_dataset(dataset, tmp_path / dataset)
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    study = dict(datasets=dataset, protocols=['cs', 'cv'], methods='crossmax', schedule='sgd')
    grid = tiny.grid_file(tmp_path, tmp_path, **study)

    results = benchmark(grid, '--cfg-options', 'train_cfg.max_epochs=1')

    assert [cell.protocol for cell in results.finished()] == ['cs', 'cv']
    for keys in results.finished().values():
        assert None not in results.result(keys).metrics.values()
