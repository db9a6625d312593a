"""A kill, a full disk or a second writer leaves the old file or the new, and nothing between."""

import multiprocessing
import os
import signal
import stat
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from full_disk import room_for
from postures import make_model

from mmossar.benchmark.report import write_report
from mmossar.benchmark.results import Cell, Keys, Result, Results
from mmossar.engine.checkpoint import Checkpoint
from mmossar.utils.errors import InputError
from mmossar.utils.files import DiskFull, atomic_write, write_json

KEYS = Keys('a', 'b')
CELL = Cell('main', 'utd', 'xsub', '1', 'standard', 'ctrgcn', 'softmax', 'own', 1)
pytestmark = pytest.mark.filterwarnings('ignore:.*fork:DeprecationWarning')


def result(seed):
    labels = np.arange(200) % 3 - 1
    scores = np.random.default_rng(seed).random(200)
    return Result(labels, labels % 2, scores, labels % 3, ['a', 'b', 'c'], 'SoftMax')


def checkpoint(folder, seed):
    Checkpoint({}, {}, '', seed, dict(weight=torch.full((9999,), seed))).save(folder / 'last.pth')


WRITERS = dict(
    checkpoint=checkpoint,
    model=lambda folder, seed: make_model([1, 2, 3 + seed]).save(folder / 'a.mmossar'),
    result=lambda folder, seed: Results(folder).save(KEYS, result(seed)),
    metrics=lambda folder, seed: write_json(folder / 'a.json', [seed] * 999),
)
every_writer = pytest.mark.parametrize('name', WRITERS)


def files(folder, pattern='*'):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


@every_writer
@pytest.mark.parametrize('share', [0, 0.5, 0.95])
def test_a_full_disk_is_named_and_leaves_the_old_file(name, share, tmp_path):
    WRITERS[name](tmp_path, 0)
    ((path, content),) = files(tmp_path).items()

    with pytest.raises(DiskFull) as error, room_for(int(share * len(content))):
        WRITERS[name](tmp_path, 1)

    assert str(error.value).startswith(f'{path} cannot be written: File too large. Free space')
    assert files(tmp_path) == {path: content}


@every_writer
def test_a_kill_in_the_middle_of_a_write_leaves_the_old_file(name, tmp_path):
    def write_and_die():
        signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        with room_for(500):
            WRITERS[name](tmp_path, 1)

    WRITERS[name](tmp_path, 0)
    before = files(tmp_path)
    process = multiprocessing.get_context('fork').Process(target=write_and_die)

    process.start()
    process.join()

    assert process.exitcode == -signal.SIGKILL and files(tmp_path, '.*.partial')
    assert files(tmp_path, '[!.]*') == before


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with atomic_write(tmp_path / 'a') as first:
        first.write(b'first ')
        with atomic_write(tmp_path / 'a') as second:
            second.write(b'the second, which is longer')
        first.write(b'of two')

    assert files(tmp_path) == {tmp_path / 'a': b'first of two'}


@pytest.mark.parametrize('mode', [0o600, 0o640, 0o666, 0o400])
def test_a_rewritten_file_keeps_its_mode_and_is_never_more_open(mode, tmp_path, monkeypatch):
    def chmod(path, new):
        modes.append(stat.S_IMODE(path.stat().st_mode))
        os.chmod(path, new)  # noqa: PTH101

    modes, path = [], tmp_path / 'a'
    path.touch()
    path.chmod(mode)
    monkeypatch.setattr(type(path), 'chmod', chmod)

    with atomic_write(path) as file:
        modes.append(stat.S_IMODE(os.fstat(file.fileno()).st_mode))

    assert [*modes, stat.S_IMODE(path.stat().st_mode)] == [0o600, mode, mode]


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / 'usual').touch()
    write_json(tmp_path / 'new', 1)

    assert (tmp_path / 'new').stat().st_mode == (tmp_path / 'usual').stat().st_mode


def test_a_link_is_written_through_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / 'link').symlink_to(tmp_path / ('n' * 255))
    os.mkfifo(tmp_path / 'pipe')

    write_json(tmp_path / 'link', 1)

    assert (tmp_path / ('n' * 255)).read_text() == '1\n'
    with pytest.raises(InputError, match='a device or a pipe'):
        write_json(tmp_path / 'pipe', 1)


def test_a_report_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr(
        'mmossar.benchmark.report.WRITERS', dict(short=repr, long=lambda _: 'a' * 10**6)
    )
    results = Results(tmp_path)
    results.update_index({CELL: KEYS})
    results.save(KEYS, result(0))
    write_report(tmp_path, tmp_path / 'report')
    results.save(KEYS, result(1))
    before = files(tmp_path)

    with pytest.raises(DiskFull, match='long'), room_for(10**6 - 1):
        write_report(tmp_path, tmp_path / 'report')

    assert files(tmp_path) == before


def test_a_result_runs_no_code_and_an_index_leads_to_no_other_folder(tmp_path):
    results = Results(tmp_path)
    results.update_index({CELL: Keys('a', '../../other')})
    results.result_file(KEYS).parent.mkdir()
    np.savez(results.result_file(KEYS), labels=np.array([{}]))

    with pytest.raises(InputError, match=r'index\.json.*keys\.result'):
        results.index()
    with pytest.raises(InputError, match=r'b\.npz.*could run code'):
        results.result(KEYS)


def test_training_on_a_full_disk_stops_with_one_message(motions, tmp_path):
    logs = {'log_level': 'INFO', 'visualizer.vis_backends': [dict(type='TensorboardVisBackend')]}
    config = tiny.config_file(tmp_path / 'a.py', tiny.config(motions, tmp_path, options=logs))
    code = (
        'import resource, sys; from mmossar.cli import main; import mmossar.engine.training\n'
        'for size in 100, 10**4:\n'
        '    resource.setrlimit(resource.RLIMIT_FSIZE, (size, 10**4))\n'
        '    assert main(sys.argv[1:]) == 1'
    )

    done = subprocess.run(
        [sys.executable, '-Bc', code, 'train', config], capture_output=True, text=True
    )

    first, second = done.stderr.splitlines()
    assert 'cannot be written' in first and 'last.pth cannot be written' in second
    assert done.returncode == 0 and not files(tmp_path, '*.pth*')


def test_an_out_that_cannot_be_written_is_refused_before_the_work(motions, refused, tmp_path):
    config = tiny.config_file(tmp_path / 'a.py', tiny.config(motions, tmp_path))

    for command in ['test', config, 'final.pth'], ['speed']:
        assert 'cannot be written' in refused(*command, '--out', tmp_path / 'a.py/out.json')


def test_a_result_or_an_index_that_does_not_add_up_is_named(tmp_path):
    results = Results(tmp_path)
    results.update_index({replace(CELL, dataset=1.5): KEYS})
    results.save(KEYS, result(0))
    np.savez(results.result_file(KEYS), **{**np.load(results.result_file(KEYS)), 'names': ['a']})

    with pytest.raises(InputError, match=r'index\.json.*Expected `str`'):
        results.index()
    with pytest.raises(InputError, match=r'b\.npz.*do not fit'):
        results.result(KEYS)
