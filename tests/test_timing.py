import json
import shlex
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mmossar.benchmark.speed import commands, decode, prepare, search
from mmossar.benchmark.speed.timing import Cost, take_turns
from mmossar.cli import build_parser, main
from mmossar.formats import read_clips


def test_timers_take_turns_and_give_their_medians():
    ticks = iter([1, 10, 9, 20, 2, 90])

    costs = take_turns(dict.fromkeys('ab', lambda: Cost(next(ticks), 0)), repeats=3)

    assert costs == dict(a=Cost(2, 0), b=Cost(20, 0))


def test_the_timed_searches_find_the_same_distances():
    torch.manual_seed(0)
    features = [torch.nn.functional.normalize(torch.randn(2, n, 8), dim=-1) for n in (300, 20)]

    assert_allclose(search.cne(*features), search.scikit_learn(*features), atol=1e-5)


def test_the_timed_decoders_give_the_same_frames(tmp_path):
    pytest.importorskip('av')
    path = decode.write_video(tmp_path / 'a.mp4', 100, gap=30)

    ours = np.array(decode.ours(path), float)

    for read in decode.mmcv_random, decode.mmcv_sequential:
        assert np.abs(ours - read(path)).mean() < 2


def test_generated_files_are_read_as_numpy_reads_them(tmp_path):
    (path,) = prepare.write_files(tmp_path / 'raw', 1).iterdir()
    rows = [line for line in path.read_text().splitlines() if line.count(' ') == 11]

    (clip,) = read_clips(path)

    assert_array_equal(clip.poses.reshape(-1, 3), np.loadtxt(rows, np.float32)[:, :3])


def test_the_peer_of_prepare_gets_the_same_files(tmp_path, capsys):
    code = 'import os, sys; assert [len(os.listdir(path)) for path in sys.argv[1:]] == [3, 0]'
    peer, out = shlex.join([sys.executable, '-c', code]), tmp_path / 'costs.json'

    assert main(['speed', 'prepare', '--size', '3', '--peer', peer, '--out', str(out)]) == 0

    costs = json.loads(out.read_text())
    assert list(costs) == ['Peer', '`prepare`', '`prepare`, from a zip']
    assert main(['speed', 'prepare', '--size', '1', '--peer', 'false']) == 1
    assert 'ended with code 1' in capsys.readouterr().err


@pytest.mark.parametrize('command', [name for name in commands.ARGUMENTS if name != '--help'])
def test_the_timed_commands_parse(command):
    words = f'{command} {commands.ARGUMENTS[command]}'.split()

    assert build_parser().parse_args(words).run.__module__ == f'mmossar.cli.{words[0]}'


@pytest.mark.parametrize('words', ['search --amp', 'backbone --size 3', 'decode --peer a:b'])
def test_an_option_of_another_job_is_refused(words, capsys):
    assert main(['speed', *words.split()]) == 1
    assert f'takes no {words.split()[1]}' in capsys.readouterr().err
