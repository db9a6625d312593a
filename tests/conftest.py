import copy
import functools
import gc
import logging
import os
import signal
from pathlib import Path

import hidden_gpu
import pytest
import torch
from mmengine import Config
from torch.onnx._internal.exporter._registration import ONNXRegistry

from mmossar.cli import main
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import LAYOUT, synthetic_clips
from mmossar.engine.config import SHIPPED

# Tiny networks gain nothing from threads, here or in the processes that tests start.
os.environ['OMP_NUM_THREADS'] = '1'
torch.set_num_threads(1)
# pytest listens to each logger that does not propagate, and torch.export would then dump graphs.
logging.getLogger('torch.__trace').handlers.clear()
logging.getLogger('torch.__trace').propagate = True
# Each export would build the same table of operators, in most of a second.
ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
# A full collection walks all of torch.
gc.set_threshold(50_000)


def read_once(path, read=Config.fromfile, shipped={}, **settings):  # noqa: B006
    """The shipped configs do not change, and mmengine is slow to read one."""
    if not Path(path).is_relative_to(SHIPPED / '_base_'):
        return read(path, **settings)
    if path not in shipped:
        shipped[path] = read(path, **settings)
    return copy.deepcopy(shipped[path])


Config.fromfile = staticmethod(read_once)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu') and not torch.cuda.is_available():
        pytest.skip(
            'it needs a GPU, on which test_gpu.py runs it in a process of its own'
            if hidden_gpu.IS_HIDDEN
            else 'there is no CUDA GPU'
        )


@pytest.fixture(scope='session')
def shared():
    """The folder of parity vectors and real data, which is not part of the repository."""
    if 'MMOSSAR_TEST_DATA' not in os.environ:
        pytest.skip('MMOSSAR_TEST_DATA does not name the folder of parity vectors and real data')
    return Path(os.environ['MMOSSAR_TEST_DATA']).resolve()


@pytest.fixture(scope='session', autouse=True)
def cache(tmp_path_factory):
    """No test leaves poses or weights among the user's caches."""
    os.environ['MMOSSAR_CACHE'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture(scope='session', autouse=True)
def interruptible():
    """A shell starts a background job with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def tempo(monkeypatch):
    """Make Tempo the default recipe, where any will do: it trains and exports in half the time."""
    monkeypatch.setattr('mmossar.engine.recipe.METHOD', 'tempo')


@pytest.fixture(scope='session')
def motions(tmp_path_factory):
    """A store of 16 known training clips, and 24 test clips of which 8 are unknown."""
    return write_store(tmp_path_factory.mktemp('motions'), synthetic_clips(4, 1), LAYOUT).path


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    """Run a grid's jobs in turn, with no process to start for each."""

    def run_locally(waiting, workers):
        while waiting:
            (job := waiting.pop(0)).run()
            yield job

    monkeypatch.setattr('mmossar.benchmark.run.run_locally', run_locally)


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one message and no traceback, and return the message."""

    def run(*args):
        capsys.readouterr()
        assert main([str(arg) for arg in args]) == 1
        message = capsys.readouterr().err
        assert message.count('mmossar: ') == 1
        assert 'Traceback' not in message
        return message

    return run
