"""What differs on a machine with a GPU. The tests marked ``gpu`` run there, in one process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import hidden_gpu
import numpy as np
import pytest
import tiny
import torch
from imitated_graphs import on_a_gpu_too
from torch.testing import assert_close
from videofiles import write_actions

import mmossar
from mmossar.cli import main
from mmossar.engine import features, inference, launch, members
from mmossar.engine.inference import fills_gpu, infer, within_memory
from mmossar.engine.launch import get_device
from mmossar.engine.recipe import QUIET
from mmossar.engine.resolve import resolve
from mmossar.models.backbones.i3d import I3D


@pytest.mark.skipif(not torch.version.cuda, reason='this build of torch has no CUDA')
@pytest.mark.skipif(not hidden_gpu.IS_HIDDEN, reason='this process runs them itself')
def test_the_marked_tests_pass_on_a_gpu():
    def python(*words):
        settings = dict(env=hidden_gpu.revealed(), capture_output=True, text=True)
        return subprocess.run([sys.executable, *words], cwd=Path(__file__).parents[1], **settings)

    if python('-c', 'import torch; assert torch.cuda.is_available()').returncode:
        pytest.skip('there is no CUDA GPU')
    done = python('-m', 'pytest', '-m', 'gpu', 'tests/test_gpu.py', 'tests/test_replay.py')
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize('devices', [None, '1,2'])
def test_the_gpus_are_hidden_from_workers_too_and_can_be_revealed(devices):
    given = {key: value for key, value in os.environ.items() if 'MMOSSAR_TEST' not in key}
    given.pop('CUDA_VISIBLE_DEVICES', None)
    script = """
import hidden_gpu, importlib, os
importlib.reload(hidden_gpu)
print([each.get('CUDA_VISIBLE_DEVICES') for each in (os.environ, hidden_gpu.revealed())])
"""
    printed = subprocess.check_output(
        [sys.executable, '-c', script],
        cwd=Path(__file__).parent,
        env=given | (dict(CUDA_VISIBLE_DEVICES=devices) if devices else {}),
        text=True,
    )
    assert printed.strip() == str(['', devices])


@pytest.mark.parametrize(('value', 'fills'), [('', False), ('0', False), ('1', True)])
def test_large_batches_are_asked_for_and_never_for_a_cpu(value, fills, monkeypatch):
    monkeypatch.setenv('MMOSSAR_FILL_GPU', value)
    assert [fills_gpu(torch.device(each)) for each in ('cpu', 'cuda')] == [False, fills]


def with_room_for(limit, function, sizes):
    """``function(self, batch)`` on a GPU that is full past this many clips."""

    def run(self, batch, **settings):
        sizes.append(len(batch))
        if len(batch) > limit:
            raise torch.OutOfMemoryError
        return function(self, batch, **settings)

    return run


@on_a_gpu_too
def test_large_batches_give_the_same_outputs_in_any_memory(device, motions, monkeypatch):
    experiment, sizes = resolve(tiny.config(motions, '', backbone='tempo')), []
    network, clips = experiment.build_model(), experiment.data.test
    expected = infer(network, clips, ['linear'])
    monkeypatch.setattr(inference, 'fills_gpu', lambda _: True)
    monkeypatch.setattr(type(network), 'forward', with_room_for(7, type(network).forward, sizes))

    found = infer(network, clips, ['linear'])

    assert sizes == [24, 12, 6, 6, 12, 6, 6] and found.logits.device.type == device
    assert_close(vars(found), vars(expected), rtol=1e-4, atol=1e-4)


def test_one_clip_that_does_not_fit_is_an_error():
    with pytest.raises(torch.OutOfMemoryError):
        within_memory(mock.Mock(side_effect=torch.OutOfMemoryError), [1, 2, 3])


@on_a_gpu_too
def test_videos_share_a_batch_and_keep_their_features(device, tmp_path, monkeypatch):
    lists, sizes = write_actions(tmp_path / 'videos', dict(train=[0, 1, 2, 0])), []
    (lists / 'train/1.avi').write_bytes(b'damaged')

    def extract(name):
        narrow = {'backbone.width': 0.05, 'backbone.weights': None}
        with torch.backends.cudnn.flags(True, allow_tf32=False):
            store = mmossar.extract(
                lists, tmp_path / name, 'i3d', narrow, steps=2, views=2, size=16, crop=16
            )
        return dict(zip(store.names, map(np.array, map(store.__getitem__, range(len(store))))))

    expected = extract('apart')
    monkeypatch.setattr(features, 'fills_gpu', lambda _: True)
    monkeypatch.setattr(features, 'GPU_FRAMES', 3 * 2 * 2 * I3D.step_frames)
    monkeypatch.setattr(I3D, 'forward', with_room_for(5, I3D.forward, sizes))

    assert_close(extract('together'), expected, rtol=1e-3, atol=1e-6)
    assert len(expected) == 3 and sizes == [8, 4, 4, 4]


@pytest.mark.parametrize(
    ('backbone', 'options', 'cores', 'expected'),
    [
        ('motion', {}, 2, ('cpu', 2)),
        ('ctrgcn_small', {}, 1, ('cuda', 1)),
        ('ctrgcn_small', {}, 4, ('cpu', 4)),
        ('ctrgcn', {}, 4, ('cuda', 1)),
        ('motion', {'cuda_graphs': True}, 4, ('cuda', 1)),
    ],
)
def test_fit_takes_a_gpu_where_it_is_faster(
    backbone, options, cores, expected, motions, monkeypatch
):
    sizes = {'batch_size': 16, 'data.frames': 32}
    experiment, used = resolve(tiny.config(motions, '', 'softmax', backbone, sizes | options)), []
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(members, '_cores', lambda: cores)
    monkeypatch.setattr(members, 'set_up', mock.Mock())
    monkeypatch.setattr(
        members, '_train_all', lambda _, n, *__: used.append((get_device(), n)) or []
    )

    members.train_members([experiment] * 4, verbose=False)

    assert used == [expected] and get_device() == 'cuda'


def test_a_member_trains_on_the_cpu_beside_a_gpu(motions, monkeypatch):
    """The GPU is hidden, so any use of it fails."""
    experiment = resolve(tiny.config(motions, '', 'softmax', 'tempo', QUIET | dict(amp=True)))
    monkeypatch.setattr(launch, 'torch', mock.Mock(**{'cuda.is_available.return_value': True}))

    (member,) = members.train_members([experiment], verbose=False)

    assert get_device() == 'cuda' and member.epoch == 2


@pytest.mark.gpu
def test_a_run_trains_tests_and_is_timed_on_a_gpu(motions, tmp_path):
    path = tiny.config_file(tmp_path / 'a.py', tiny.config(motions, tmp_path, 'crossmax'))
    assert main(['train', path, '--amp', '--cuda-graphs']) == 0
    assert main(['test', path, str(tmp_path / 'final.pth'), '--scorers', 'all']) == 0

    out = tmp_path / 'speed.json'
    assert main(['speed', '--backbone', 'ctrgcn_small', '--cuda-graphs', '--out', str(out)]) == 0
    first = json.loads(out.read_text())
    assert [each['batch'] for each in (first, *first['other_batches'])] == [64, 16]
    assert first['cuda_graphs'] and first['ours']['peak_bytes'] > 0
