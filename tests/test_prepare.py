import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from rawfiles import motion, write_dataset, write_skeleton

from mmossar.cli import main
from mmossar.datasets.prepare import open_store, prepare, summary
from mmossar.datasets.store import ClipStore
from mmossar.utils.errors import InputError


def record(folder, action, subject=1, seed=0):
    path = folder / f'S001C001P{subject:03}R001A{action:03}.skeleton'
    return write_skeleton(path, motion(action, np.random.default_rng(seed)))


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """Three raw clips where a config looks for 'ntu60'."""
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    for action in (1, 2, 3):
        record(tmp_path / 'ntu60', action)
    return tmp_path / 'ntu60'


@pytest.fixture
def coco(tmp_path):
    entry = dict(frame_dir='wave', label=0, keypoint=np.ones((1, 40, 17, 2)))
    (tmp_path / 'coco.pkl').write_bytes(pickle.dumps([entry]))
    return tmp_path / 'coco.pkl'


def test_the_command_makes_a_store_and_describes_it(raw, tmp_path, capsys):
    (raw / 'S001C002P005R002A008.skeleton').touch()

    assert main(['prepare', str(raw), '--out', str(tmp_path / 'out')]) == 0

    printed = capsys.readouterr().out
    assert ClipStore(tmp_path / 'out').labels == [0, 1, 2]
    for fact in ('3 clips', 'ntu25', 'xsub_train 3', 'missing skeletons): S001C002P005R002A008'):
        assert fact in printed


@pytest.mark.parametrize(
    ('source', 'options', 'cause'),
    [
        ('nothing', [], 'does not exist'),
        ('coco.pkl', [], 'Name the layout with --layout'),
        ('coco.pkl', ['--layout', 'ntu25'], 'wave has 17 joints with 2 coordinates, but the'),
        ('coco.pkl', ['--layout', 'h36m17'], 'h36m17 has 17 joints with 3 coordinates'),
        ('coco.pkl', ['--layout', 'coco'], "Did you mean 'coco17'"),
        ('ntu60', ['--layout', 'body25'], '25 joints with 3 coordinates (ntu25)'),
        ('cut', [], 'A001.skeleton is damaged'),
    ],
)
def test_bad_input_gives_one_line_and_no_store(raw, coco, tmp_path, capsys, source, options, cause):
    os.truncate(record(tmp_path / 'cut', 1), 5000)

    status = main(['prepare', str(tmp_path / source), '--out', str(tmp_path / 'out'), *options])

    (message,) = capsys.readouterr().err.splitlines()
    assert status == 1
    assert cause in message
    assert not (tmp_path / 'out').exists()


def test_the_summary_tells_of_a_copy_on_both_sides(raw, tmp_path):
    record(raw, 1, subject=3)

    assert '1 of xsub_val are in xsub_train too' in summary(prepare(raw, tmp_path / 'out'))


def test_a_store_opens_by_name_or_by_path(raw, tmp_path, monkeypatch):
    made = prepare(raw, tmp_path / 'data/mine')
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv('MMOSSAR_DATA')

    for place in ('mine', 'data/mine', tmp_path / 'data/mine'):
        assert open_store(place, 'ntu25').digest == made.digest


@pytest.mark.parametrize('folder_exists', [False, True])
def test_a_missing_data_set_says_where_to_put_it(raw, tmp_path, folder_exists):
    if folder_exists:
        (tmp_path / 'ntu120').mkdir()

    with pytest.raises(InputError, match=f'no data at {tmp_path}/ntu120.*MMOSSAR_DATA'):
        open_store('ntu120', 'ntu25')


def test_a_store_in_another_order_of_joints_is_refused(tmp_path):
    entry = dict(frame_dir='a', keypoint=np.ones((1, 4, 20, 3)))
    (tmp_path / 'set.pkl').write_bytes(pickle.dumps([entry]))
    prepare(tmp_path / 'set.pkl', tmp_path / 'out', 'msr20')

    with pytest.raises(InputError, match=r'msr20.*utd20.*ordered otherwise'):
        open_store(tmp_path / 'out', 'utd20')


def test_raw_files_are_prepared_once_even_if_they_move(raw, tmp_path, capsys):
    first = open_store('ntu60', 'ntu25')
    assert 'Preparing' in capsys.readouterr().err
    (tmp_path / 'moved').mkdir()
    for folder in (raw, first.path):
        folder.rename(tmp_path / 'moved' / folder.name)

    assert open_store(tmp_path / 'moved/ntu60', 'ntu25').digest == first.digest
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ('change', 'labels'),
    [
        (lambda raw: record(raw, 4), [0, 1, 2, 3]),
        (lambda raw: record(raw, 2, seed=1), [0, 1, 2]),
        (lambda raw: min(raw.iterdir()).unlink(), [1, 2]),
    ],
)
def test_changed_raw_files_are_prepared_again(raw, change, labels):
    before = open_store('ntu60', 'ntu25')
    change(raw)

    after = open_store('ntu60', 'ntu25')

    assert after.labels == labels
    assert after.digest != before.digest


def test_a_damaged_cache_is_made_again(raw):
    store = open_store('ntu60', 'ntu25')
    next(store.path.glob('poses-*')).unlink()

    assert open_store('ntu60', 'ntu25').digest == store.digest


def test_zips_in_the_folder_give_the_same_store(raw, tmp_path):
    shutil.make_archive(tmp_path / 'zipped/skeletons', 'zip', tmp_path, 'ntu60')

    assert open_store('zipped', 'ntu25').digest == open_store('ntu60', 'ntu25').digest


def test_a_read_only_place_names_the_way_out(raw, monkeypatch):
    monkeypatch.setattr(os, 'access', lambda *_: False)

    with pytest.raises(InputError, match=r'cannot be written.*mmossar prepare'):
        open_store('ntu60', 'ntu25')


RANK = """
import sys
from mmossar.datasets.prepare import open_store

print('ready', flush=True)
sys.stdin.read()
print(open_store(sys.argv[1], 'ntu25').digest, 'torch' in sys.modules)
"""


def test_ranks_that_start_at_once_prepare_once(tmp_path):
    folder = write_dataset('ntu60', tmp_path / 'ntu60')
    pipes = dict.fromkeys(['stdin', 'stdout', 'stderr'], subprocess.PIPE)
    command = [sys.executable, '-c', RANK, folder]
    ranks = [subprocess.Popen(command, text=True, **pipes) for _ in range(4)]
    assert [rank.stdout.readline() for rank in ranks] == ['ready\n'] * 4

    for rank in ranks:
        rank.stdin.close()
    outputs = [(rank.stdout.read(), rank.stderr.read(), rank.wait()) for rank in ranks]

    digest = ClipStore(tmp_path / 'ntu60.store').digest
    assert [(out, status) for out, _, status in outputs] == [(f'{digest} False\n', 0)] * 4
    assert sum('Preparing' in log for _, log, _ in outputs) == 1
