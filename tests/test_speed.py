import json
import platform
import subprocess
import sys
from statistics import median

import pytest
import torch
from imitated_graphs import imitated

from mmossar.benchmark.speed import peak as speed_peak
from mmossar.benchmark.speed import training as speed
from mmossar.benchmark.speed.peer import load_peer
from mmossar.cli import main
from mmossar.models.recognizers import MultiStream
from mmossar.utils import memory

PEERS = """
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, classes=60, options=None, wrap=lambda logits: logits):
        super().__init__()
        self.fc, self.options, self.wrap, self.calls = nn.Linear(3, classes), options, wrap, []

    def forward(self, x):
        self.calls.append((self.training, torch.is_grad_enabled(), x))
        return self.wrap(self.fc(x.mean((2, 3, 4))))


def hungry():
    return Net(wrap=lambda logits: logits + torch.zeros(25_000_000)[0])


ready = Net()
pair = lambda: Net(wrap=lambda logits: (logits, None))
named = lambda: Net(wrap=lambda logits: dict(logits=logits))
grid = lambda: Net(wrap=lambda logits: logits[..., None, None].expand(-1, -1, 4, 5))
scalar = lambda: Net(wrap=torch.sum)
frozen = lambda: Net(wrap=torch.detach)
misshapen = lambda: nn.Linear(7, 60)
number = lambda: 3
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / 'peers.py').write_text(PEERS)
    (tmp_path / 'one.py').write_text("backbone = dict(type='CTRGCN', widths=[4], strides=[4])")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, 'path', list(sys.path))
    monkeypatch.setattr(memory, 'keep_freed_memory', lambda: None)
    monkeypatch.setattr(speed_peak, 'SIZES', [64])
    yield
    sys.modules.pop('peers', None)


def command(*words):
    return main(['speed', '--backbone', 'one.py', '--batch', '4', '--repeats', '1', *words])


def test_the_file_holds_the_ratios_of_the_median_times(tmp_path, capsys):
    assert command('--peer', 'peers:hungry', '--repeats', '3', '--out', 'speed.json') == 0

    result = json.loads((tmp_path / 'speed.json').read_text())
    rounds = result['rounds']
    assert {len(times) for times in rounds.values()} == {3}
    for work in 'train', 'infer':
        ratio = median(rounds[f'peer_{work}']) / median(rounds[f'ours_{work}'])
        assert result[f'{work}_ratio'] == ratio
    assert result['peer']['peak_bytes'] == pytest.approx(100e6, rel=0.01)
    assert 0 < result['ours']['peak_bytes'] < 50e6
    assert f'{result["train_ratio"]:.2f}' in capsys.readouterr().out


def test_without_a_peer_there_are_no_ratios(tmp_path):
    assert command('--out', 'speed.json') == 0
    result = json.loads((tmp_path / 'speed.json').read_text())
    assert result['train_ratio'] is result['infer_ratio'] is result['peer'] is None
    assert result['load_share'] == result['load_seconds'] / result['ours']['train_seconds']


def test_the_share_of_the_peak_is_the_counted_operations_over_the_time(tmp_path, capsys):
    assert command('--out', 'speed.json') == 0
    ours = json.loads((tmp_path / 'speed.json').read_text())['ours']
    rate = ours['train_flops'] / ours['train_seconds']
    assert ours['train_peak_share'] == pytest.approx(rate / ours['train_peak_flops'])
    assert 2 < ours['train_flops'] / ours['infer_flops'] < 5
    assert f'{ours["train_peak_share"]:.0%} of the matmul peak' in capsys.readouterr().out


def test_products_count_alike_in_place():
    a, b, total = torch.ones(2, 3, 5), torch.ones(2, 5, 7), torch.ones(2, 3, 7)
    counts = [speed.flops(lambda f=f: f(a, b)) for f in (torch.bmm, total.baddbmm_)]
    assert counts == [2 * 2 * 3 * 5 * 7] * 2


def test_amp_and_compile_reach_the_peer_only_when_asked(monkeypatch, tmp_path, capsys):
    compiled, dtypes = [], []

    def note(function, **_):
        def run(*inputs):
            compiled.append((type(function).__name__, torch.is_autocast_enabled('cpu')))
            return function(*inputs)

        return run

    monkeypatch.setattr(torch, 'compile', note)
    peer = load_peer('peers:Net', {})
    peer.model.wrap = lambda logits: dtypes.append(logits.dtype) or logits
    speed.measure('one.py', peer, batch=2, repeats=1, amp=True, compile=True)
    assert compiled == [('function', False), *[('function', True)] * 3]  # The first is the check.
    assert set(dtypes) == {torch.float32}

    compiled.clear()
    words = '--peer peers:Net --amp --compile --peer-flags --out speed.json'
    assert command(*words.split()) == 0
    assert sorted(compiled[1:]) == [('Net', True)] * 3 + [('function', True)] * 3
    result, printed = json.loads((tmp_path / 'speed.json').read_text()), capsys.readouterr().out
    for ratio, (theirs, ours, key) in speed.RATIOS.items():
        assert result[ratio] == result[theirs][key] / result[ours][key]
        assert f'{result[ratio]:.2f}' in printed


def test_a_method_is_timed_as_it_trains_against_a_peer_for_each_stream(tmp_path, monkeypatch):
    steps, train_step = [], MultiStream.train_step
    monkeypatch.setattr(MultiStream, 'train_step', lambda *a: steps.append(train_step(*a)))
    words = '--method crossmax --peer peers:Net --batch 3 2 --cuda-graphs --out speed.json'
    with imitated() as graphs:
        assert command(*words.split()) == 0

    first = json.loads((tmp_path / 'speed.json').read_text())
    assert [each['batch'] for each in (first, *first['other_batches'])] == [3, 2]
    assert first['peer']['parameters'] == 3 * 4 * 60
    assert first['cuda_graphs'] and len(graphs) == 6
    assert len(steps) == 4 and all('loss_mmd' in losses for losses in steps)


def test_the_peer_trains_and_infers_on_the_usual_input():
    peer = load_peer('peers:Net', dict(classes=7))
    before = peer.model.fc.bias.clone()

    speed.measure('one.py', peer, batch=6, repeats=1)

    assert [call[:2] for call in peer.model.calls] == [(True, True), (False, False)] * 2
    clips = peer.model.calls[-1][2]
    assert (clips.shape, clips.dtype) == ((6, 3, 64, 25, 2), torch.float32)
    assert clips.flatten(1, 3).any(1).sum(0).tolist() == [6, 1]
    assert not torch.equal(peer.model.fc.bias, before)


def test_49_clips_in_60_have_one_person(tmp_path):
    assert speed.ntu_like_clips(tmp_path / 'store', 60).batch().present.sum(0).tolist() == [60, 11]


@pytest.mark.parametrize('factory', ['Net', 'ready', 'pair', 'named', 'grid'])
def test_the_usual_factories_and_outputs_all_give_logits(factory):
    assert load_peer(f'peers:{factory}', {})(torch.randn(2, 3, 4, 5, 2)).shape == (2, 60)


def test_a_peer_may_be_a_file_with_nested_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    peer = load_peer(f'{tmp_path}/peers.py:Net', {'options.mode': 'spatial'})
    assert peer.model.options == dict(mode='spatial')


@pytest.mark.parametrize(
    ('words', 'message'),
    [
        ('--peer peers', 'MODULE:FACTORY'),
        ('--peer nowhere:Net', 'PYTHONPATH'),
        ('--peer peers:Missing', 'Missing'),
        ('--peer peers:number', 'torch.nn.Module'),
        ('--peer peers:Net --peer-args depth=2', 'depth'),
        ('--peer peers:misshapen', '[4, 3, 64, 25, 2]'),
        ('--peer peers:scalar', 'its output has the shape []'),
        ('--peer peers:frozen', 'no trainable parameter'),
        ('--peer-args depth=2', '--peer MODULE'),
        ('--backbone resnet', 'ctrgcn_small'),
        ('--batch 2 0', '--batch'),
        ('--method dann', 'no `target`'),
        ('--amp --peer-flags', '--peer-flags'),
        ('--repeats 0', '--repeats'),
        ('--threads 0', '--threads'),
        ('--out .', 'folder'),
    ],
)
def test_a_mistake_gives_one_message(words, message, capsys):
    assert command(*words.split()) == 1
    assert message in capsys.readouterr().err


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='only glibc is adjusted')
def test_kept_memory_is_reused_without_page_faults():
    script = """
import resource
from mmossar.utils.memory import keep_freed_memory

def faults():
    bytearray(1 << 26)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(1 << 26)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

default = faults()
keep_freed_memory()
print(default, faults())
"""
    output = subprocess.run([sys.executable, '-c', script], capture_output=True, check=True)
    default, kept = map(int, output.stdout.split())
    assert kept < default / 10
