"""Replayed passes follow the plain ones: as imitated graphs here, and as real ones on a GPU."""

import copy
import inspect
from contextlib import nullcontext
from unittest import mock

import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from imitated_graphs import imitated, on_a_gpu_too
from test_waiting import no_waiting
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

from mmossar.engine import replay
from mmossar.engine.capture import CapturedPass
from mmossar.engine.checks import takes
from mmossar.engine.launch import get_device
from mmossar.engine.replay import accelerated, replayed
from mmossar.engine.resolve import Experiment, resolve
from mmossar.engine.training import train
from mmossar.models.backbones.base import Backbone, _distinct, _filled
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.structures import Batch

ARMS = Layout(['neck', 'left_elbow', 'left_hand', 'right_elbow', 'right_hand'], [0, 0, 1, 0, 3])
SMALL = dict(heads=2, groups=2, width=8, features=8, layers=2)
ONE_BLOCK = {'backbone.widths': [8], 'backbone.strides': [2], 'data.people': 2}
FINE_TUNING = {
    **{'backbone.frozen_stages': 0, 'train_cfg.max_epochs': 2, 'val_cfg': {}, 'batch_size': 4},
    'custom_hooks': [dict(type='EMAHook', momentum=0.3)],
}
NAMES = [
    name
    for name, kind in zip(BACKBONES.names(), map(BACKBONES.find, BACKBONES.names()))
    if issubclass(kind, Backbone) or getattr(kind, 'capturable', False)
]


@pytest.fixture
def device():
    return 'cpu'


@pytest.fixture
def captures(device):
    """Grows by one with each captured pass. A GPU computes in full float32, in a fixed order."""
    with (
        imitated() if device == 'cpu' else nullcontext(),
        torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=device == 'cpu'),
        mock.patch.object(replay, 'CapturedPass', wraps=CapturedPass) as made,
    ):
        yield made.call_args_list


def shaken(module, dtype=torch.float64):
    """Fresh weights hide whole branches behind zeros, and put absent people on ReLU's kink."""
    for parameter in module.to(dtype).parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def build(name='CTRGCN', dtype=torch.float64, blocks=1):
    known = inspect.signature(BACKBONES.find(name)).parameters
    sizes = dict(SMALL, widths=[8] * blocks, strides=[2] + [1] * (blocks - 1))
    sizes = {key: value for key, value in sizes.items() if key in known}
    context = dict(layout=ARMS, channels=3, people=2, frames=8, seed=0)
    return shaken(BACKBONES.build(dict(type=name, **sizes), **context), dtype).to(get_device())


def loss_of(backbone, pairs=1, clips=12, frames=8):
    """On new random clips, of which some have two people."""
    present = torch.stack([torch.ones(clips, dtype=torch.bool), torch.randperm(clips) < pairs], 1)
    joints = 5 if takes(backbone) == 'skeletons' else 1
    poses = torch.randn(clips, 2, frames, joints, 3) * present[..., None, None, None]
    grid = backbone(poses.to(next(backbone.parameters())), present)
    return (grid * torch.randn(grid.shape).to(grid)).mean()


def update(backbone):
    """Take a step, and return its gradients."""
    grads = {name: p.grad for name, p in backbone.named_parameters()}
    with torch.no_grad():
        for parameter in backbone.parameters():
            if parameter.grad is not None:
                parameter -= 0.1 * parameter.grad
    backbone.zero_grad()
    return grads


def step(backbone, *args, **settings):
    loss = loss_of(backbone, *args, **settings)
    loss.backward()
    return loss.detach(), update(backbone)


def assert_follows(backbone, work, **tolerance):
    """What ``work`` returns, and the weights and statistics after it, are those without graphs."""
    found = []
    for each, context in (copy.deepcopy(backbone), nullcontext), (backbone, replayed):
        torch.manual_seed(1)
        with context(each):
            found.append((work(each), each.state_dict()))
    assert_close(*found, **dict(rtol=1e-8, atol=1e-10) | tolerance)


@on_a_gpu_too
@pytest.mark.parametrize('name', NAMES)
def test_a_backbone_trains_alike_from_one_capture_whoever_is_there(name, captures):
    assert_follows(
        build(name, blocks=2), lambda backbone: [step(backbone, pairs) for pairs in (1, 3, 0)]
    )
    assert len(captures) == 1


@on_a_gpu_too
def test_the_rows_grow_for_a_fuller_batch_and_stay(captures):
    assert_follows(build(), lambda backbone: [step(backbone, pairs) for pairs in (1, 11, 12, 0)])
    assert [len(call.args[2]) for call in captures] == [16, 24]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(st.booleans(), min_size=40, max_size=40), max_size=3), st.integers(1, 2))
def test_the_fixed_rows_hold_everyone_and_never_shrink(batches, slots):
    fixed, before = {}, 0
    for present in torch.tensor(batches, dtype=torch.bool).view(-1, 20, 2):
        filled = _filled(present, slots, fixed)
        assert filled[present].all()
        assert before <= len(_distinct(filled, slots, present)[0]) == fixed[40] <= 40
        before = fixed[40]


@on_a_gpu_too
def test_calls_in_one_step_and_accumulated_gradients_overwrite_nothing(captures):
    def work(backbone):
        for _ in range(2):
            loss_of(backbone).backward()
        (loss_of(backbone, 1) * loss_of(backbone, 2)).backward()
        return update(backbone), step(backbone)

    assert_follows(build(), work)
    assert len(captures) == 2


def test_a_pass_that_gets_no_gradient_frees_its_graph(captures):
    assert_follows(build(), lambda net: [loss_of(net).item(), loss_of(net).item(), step(net)])
    assert len(captures) == 1


def test_a_second_backward_pass_is_refused(captures):
    with replayed(backbone := build()):
        (loss := loss_of(backbone)).backward(retain_graph=True)
        with pytest.raises(RuntimeError, match='one backward pass'):
            loss.backward()


def freeze(part):
    part.eval().requires_grad_(False)


def move(backbone):
    for parameter in backbone.parameters():
        parameter.data = parameter.data * 0.9


CHANGES = dict(
    stage=lambda net: (freeze(net.norm), freeze(net.blocks[0])),
    blocks=lambda net: net.blocks.requires_grad_(False),
    statistics=lambda net: net.blocks[0].spatial.norm.eval(),
    momentum=lambda net: setattr(net.blocks[0].spatial.norm, 'momentum', 0.0),
    addresses=move,
)


@pytest.mark.parametrize('change', CHANGES)
def test_a_change_to_the_backbone_is_captured_again(change, captures):
    def work(backbone):
        first = step(backbone)
        CHANGES[change](backbone)
        return first, step(backbone), step(backbone)

    assert_follows(build(blocks=1 + (change == 'stage')), work)
    assert len(captures) == 2


def test_an_unused_parameter_gets_no_gradient(captures):
    backbone = build('STGCNPP')
    backbone.blocks[0].idle = nn.Parameter(torch.ones(1))
    assert_follows(backbone, step)


@on_a_gpu_too
def test_evaluating_copying_and_loading_between_steps_need_no_new_capture(captures):
    def work(backbone):
        found, twin = [step(backbone)], copy.deepcopy(backbone)
        with torch.no_grad():
            found.append(loss_of(backbone.eval(), clips=5))
        found += [step(backbone.train()), step(twin), step(twin)]
        backbone.load_state_dict(twin.state_dict())
        return found, step(backbone)

    assert_follows(backbone := build(), work)
    assert len(captures) == 1
    assert not any({'forward', 'fixed_rows'} & {*vars(each)} for each in backbone.modules())


@on_a_gpu_too
def test_bfloat16_casts_the_current_weights_at_each_replay(device, captures):
    def work(backbone):
        for _ in range(3):
            with torch.autocast(device, torch.bfloat16):
                loss = loss_of(backbone)
            loss.backward()
            update(backbone)
        return loss.detach()

    assert_follows(
        build('Tempo', torch.float32), work, rtol=0, atol=1e-6 if device == 'cpu' else 1e-3
    )
    assert len(captures) == 1


def test_further_shapes_and_endless_changes_run_without_graphs(captures, monkeypatch):
    assert_follows(build('Tempo'), lambda net: [step(net, frames=n) for n in (4, 5, 6, 7, 5)])
    assert [call.args[2].shape[2] for call in captures] == [4, 5]

    monkeypatch.setattr(replay, 'MAX_SIGNATURES', 2)
    with pytest.warns(match='Tempo keeps changing'):
        assert_follows(
            build('Tempo'),
            lambda net: [setattr(net, 'dropout', n / 10) or step(net) for n in range(4)],
        )
    assert len(captures) == 4


@pytest.mark.parametrize('allowed', [True, False])
def test_products_have_tf32_as_convolutions_do_and_in_the_blocks_alone(allowed, captures):
    backbone, matmul, seen = build('STGCNPP'), torch.backends.cuda.matmul, set()
    backbone.blocks[0].register_forward_hook(lambda *_: seen.add(matmul.allow_tf32))
    before = matmul.fp32_precision
    with torch.backends.cudnn.flags(allow_tf32=allowed), replayed(backbone):
        step(backbone)
        assert (seen, matmul.allow_tf32, matmul.fp32_precision) == ({allowed}, False, before)


@pytest.mark.parametrize('name', NAMES)
def test_a_captured_pass_needs_nothing_from_the_host(name, captures):
    """The meta device has no values, and takes the branches that a GPU takes."""
    backbone = build(name, torch.float32, blocks=2).to('meta')
    poses = torch.empty(12, 2, 8, 5 if takes(backbone) == 'skeletons' else 1, 3, device='meta')
    with (
        mock.patch('mmossar.engine.capture.WARM_UPS', 0),
        mock.patch.object(torch.cuda.CUDAGraph, 'replay'),
        mock.patch.object(torch, 'autocast', lambda *_, **__: nullcontext()),  # Meta has none.
        replayed(backbone),
        no_waiting(),
    ):
        backbone(poses, torch.tensor([[True, False]] * 12)).sum().backward()
    assert len(captures) == 1


class Calling(nn.Module):
    capturable = True

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, present=None):
        return self.function(x)


@pytest.mark.parametrize(
    ('where', 'fault'),
    [
        ('cpu', lambda x: x * x[0].item()),
        ('cpu', lambda x: x[x > 0]),
        ('cpu', lambda x: x.nonzero()),
        ('cpu', lambda x: x + torch.tensor([1.0])),
        ('meta', lambda x: x + torch.ones(3).to(x, non_blocking=True)),
    ],
)
def test_the_imitation_refuses_what_cuda_would(where, fault, captures):
    with replayed(module := Calling(fault)), pytest.raises(RuntimeError, match='be captured'):
        module(torch.ones(3, device=where))


def test_the_imitation_runs_no_python_again(captures):
    factors = [2]
    with replayed(module := Calling(lambda x: x * factors[0])):
        module(torch.ones(1))
        factors[0] = 3
        assert module(torch.full((1,), 5.0)).item() == 10


@pytest.fixture
def float64(monkeypatch):
    """Other rows round otherwise, which training in float32 magnifies."""
    build_model = Experiment.build_model
    monkeypatch.setattr(Experiment, 'build_model', lambda *a, **k: shaken(build_model(*a, **k)))
    monkeypatch.setattr(Batch, 'floats', property(lambda batch: batch.poses.double()))


@on_a_gpu_too
@pytest.mark.parametrize(
    ('method', 'options', 'passes'),
    [
        ('crossmax', {'method.streams': ['joint', 'bone']}, 2),
        ('adabn', {}, 3),  # One pass has no gradient, and the other no momentum.
        # Four calls a step, and frozen statistics in the second stage.
        ('coloseo', {}, 8),
        ('softmax', FINE_TUNING, 1),
    ],
)
def test_a_method_trains_alike(method, options, passes, motions, tmp_path, captures, float64):
    def weights(on):
        own = ONE_BLOCK | {'train_cfg.max_epochs': 1, 'cuda_graphs': on} | options
        return tiny.weights(train(tiny.config(motions, tmp_path / str(on), method, options=own)))

    assert_close(weights(True), weights(False))
    assert len(captures) == passes


@on_a_gpu_too
def test_a_run_with_dropout_resumes_with_or_without_graphs(device, motions, tmp_path, captures):
    def config(folder, on):
        options = ONE_BLOCK | {'train_cfg.max_epochs': 3, 'cuda_graphs': on}
        return tiny.config(motions, tmp_path / folder, 'softmax', 'tempo', options)

    *_, final = (tiny.train_one_epoch(config('broken', on)) for on in (True, False, True, True))

    exact = dict(rtol=0, atol=0 if device == 'cpu' else 1e-4)
    assert_close(tiny.weights(final), tiny.weights(train(config('plain', False))), **exact)
    assert len(captures) == 2


@on_a_gpu_too
def test_equal_blocks_share_their_compiled_code_beneath_the_graphs(device, motions, captures):
    torch.compiler.reset()
    network = resolve(tiny.config(motions, '')).build_model()
    network.backbones = nn.ModuleList([build(blocks=3)])
    plain, found = copy.deepcopy(network), []
    counter = CompileCounterWithBackend('eager' if device == 'cpu' else 'inductor')
    fast = dict(cuda_graphs=True, compile=dict(backend=counter, fullgraph=True))

    for each, cfg in (plain, {}), (network, fast):
        torch.manual_seed(1)
        with accelerated(each, cfg):
            found.append(([step(each.backbones[0], n) for n in (1, 3)], each.state_dict()))

    assert_close(*found)
    assert (counter.frame_count, len(captures)) == (2, 1)


def test_the_flag_has_no_effect_on_a_cpu(motions):
    network = resolve(tiny.config(motions, '')).build_model()
    with accelerated(network, dict(cuda_graphs=True)):
        assert not any({'forward', 'fixed_rows'} & {*vars(each)} for each in network.modules())


def test_settings_that_cannot_replay_are_refused(motions, tmp_path, refused):
    path = tiny.config_file(tmp_path / 'run.py', tiny.config(motions, tmp_path / 'run'))
    own_graphs = '--cuda-graphs', '--cfg-options', 'compile.mode=reduce-overhead'
    assert 'CUDA graphs of its own' in refused('train', path, *own_graphs)
    assert 'True or False' in refused('train', path, '--cfg-options', 'cuda_graphs=no')
