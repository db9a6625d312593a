"""No training step makes the host wait for a GPU. Torch's meta device stands in for one.

A meta tensor has no values, so whatever needs them on the host raises. ``no_waiting`` adds the
copies and checks that CUDA would wait for too.
"""

import inspect
from contextlib import contextmanager, nullcontext
from unittest import mock

import pytest
import tiny
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmossar.engine.checks import takes
from mmossar.engine.config import override
from mmossar.engine.hooks import EpochHook
from mmossar.engine.resolve import resolve
from mmossar.engine.runner import Runner
from mmossar.engine.training import set_up
from mmossar.registry import BACKBONES, STREAMS, TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch, send

aten = torch.ops.aten
METHODS = [*tiny.RECIPES, *(name for name in tiny.ADAPTERS if '_no_' not in name)]  # or ablated
ONE_BLOCK = {'backbone.widths': [12], 'backbone.strides': [2]}
SHAPES = {'skeletons': (2, 2, 8, 25, 3), 'features': (2, 2, 8, 1, 3), 'video': (2, 1, 8, 32, 32, 3)}


class NoCopies(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        tensors = [x for x in tree_leaves((args, kwargs, result)) if torch.is_tensor(x)]
        if not any(x.is_meta for x in tensors):
            return result
        if op is aten._to_copy.default:
            waits = args[0].is_cpu and not kwargs.get('non_blocking')
        elif op is aten.copy_.default:
            waits = args[1].is_cpu and args[2:] != (True,)
        else:
            waits = op is aten._linalg_check_errors.default
            waits |= any(x.is_cpu and x.ndim for x in tensors)
        if waits:
            raise RuntimeError(f'{op} would wait for the GPU.')
        return result


class NoLists(TorchFunctionMode):
    """Torch copies a Python list to the device where no dispatch mode sees it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result, name = function(*args, **kwargs or {}), function.__name__
        if name in ('__getitem__', '__setitem__'):
            index = args[1] if isinstance(args[1], tuple) else args[1:2]
            waits = args[0].is_meta and any(isinstance(each, list | range) for each in index)
        else:
            waits = name in ('tensor', 'as_tensor', 'new_tensor') and result.is_meta
        if waits:
            raise RuntimeError(f'{name} would wait for the GPU.')
        return result


@contextmanager
def no_waiting():
    with NoCopies(), NoLists():
        yield


@pytest.mark.parametrize(
    'waiting',
    [
        lambda x: x[0].item(),
        lambda x: bool(x[0]),
        lambda x: x.tolist(),
        lambda x: x.nonzero(),
        lambda x: x.unique(),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x[torch.arange(2)],
        lambda x: x.new_tensor([1.0]),
        lambda x: torch.ones(3).to(x),
        lambda x: x.copy_(torch.ones(3)),
        lambda x: x.diag().inverse(),
    ],
)
def test_each_kind_of_waiting_is_caught(waiting):
    x = torch.ones(3, device='meta')
    with no_waiting():
        assert (x + send(torch.ones(3), x.device)).is_meta
        with pytest.raises(RuntimeError):
            waiting(x)


@pytest.fixture(autouse=True)
def no_autocast(monkeypatch):
    monkeypatch.setattr(torch, 'autocast', lambda *_, **__: nullcontext())  # Meta has none.


def take_two_steps(cfg, work_dir):
    """Run the first two steps of each stage on the meta device, with the Runner's hooks."""
    options = {'train_cfg.min_steps': 8, 'method.clip_grad': 1}
    network, _ = set_up(experiment := resolve(override(cfg, options)), False, 1)
    for stage in range(network.stages):
        runner = Runner(experiment, network.to('meta'), work_dir, stage=stage)
        network.stage, run_iter = stage, runner.train_loop.run_iter

        def watched(step, batch, run_iter=run_iter):
            if step == 2:
                raise tiny.Stopped
            with no_waiting():
                run_iter(step, batch)

        runner.train_loop.run_iter = watched
        with mock.patch.object(EpochHook, 'before_train_epoch'), pytest.raises(tiny.Stopped):
            runner.train()
        runner.close()


@pytest.mark.parametrize('method', METHODS)
def test_no_step_of_a_method_waits(method, motions, tmp_path):
    take_two_steps(tiny.config(motions, tmp_path, method, 'tempo', ONE_BLOCK), tmp_path)


def test_nor_do_dears_optional_terms(motions, tmp_path):
    terms = {'method.head.kl': True, 'method.head.warmup': 0, 'method.losses.side.type': 'Debias'}
    take_two_steps(tiny.config(motions, tmp_path, 'dear', 'tempo', ONE_BLOCK | terms), tmp_path)


def batch_for(part):
    shape = SHAPES[takes(part)]
    ids, present = torch.arange(2), torch.tensor([[True, False], [True, True]])[:, : shape[1]]
    return Batch(torch.rand(shape), torch.full((2,), shape[2]), present, ids, ids, 2)


def build(registry, name, **settings):
    layout = Layout.of('ntu25' if takes(registry.find(name)) == 'skeletons' else 'frame')
    context = dict(layout=layout, channels=3, people=2, frames=8, spans=2, seed=0)
    return registry.build(dict(type=name, **settings), **context).to('meta')


@pytest.mark.parametrize('name', TRANSFORMS.names())
def test_no_transform_waits(name):
    transform = build(TRANSFORMS, name)
    batch = batch_for(transform)
    with no_waiting():
        assert transform(batch.to('meta')).poses.is_meta


@pytest.mark.parametrize('name', STREAMS.names())
def test_no_stream_waits(name):
    clips, parents = torch.ones(SHAPES['skeletons']).to('meta'), torch.arange(25, device='meta')
    with no_waiting():
        assert STREAMS.find(name)(clips, parents).is_meta


@pytest.mark.parametrize('name', BACKBONES.names())
def test_no_backbone_waits(name):
    if name == 'Timm':
        pytest.importorskip('timm')
    sized = 'widths' in inspect.signature(BACKBONES.find(name)).parameters
    backbone = build(BACKBONES, name, **dict(widths=[36, 72], strides=[1, 2]) if sized else {})
    batch = batch_for(backbone).to('meta')
    with no_waiting():
        backbone(batch.poses.requires_grad_(), batch.present).sum().backward()
    assert batch.poses.grad.is_meta


def test_what_goes_to_a_gpu_is_pinned_first():
    tensor = mock.Mock(is_cpu=True)
    assert send(tensor, 'cuda:1') is tensor.pin_memory().to.return_value
    tensor.pin_memory().to.assert_called_once_with('cuda:1', non_blocking=True)
