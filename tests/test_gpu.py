"""What differs on a machine with a GPU. The tests marked ``gpu`` run there, in one process."""

import os
import subprocess
import sys
from pathlib import Path

import hidden_gpu
import pytest
import torch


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
