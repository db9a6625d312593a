import copy
import functools
import json
import runpy

import numpy as np
import plain_backbones
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import taking
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from mmossar.engine.config import fragment, shipped
from mmossar.models.backbones import ctrgcn
from mmossar.models.backbones.layers import Temporal
from mmossar.models.backbones.norm import Copies, Norm
from mmossar.models.backbones.official import import_official
from mmossar.registry import BACKBONES, LAYOUTS
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

FRAGMENTS = [name for name in shipped('_base_/backbones') if name.endswith('_small')]
SMALL = {cfg['type']: cfg for cfg in (fragment('backbones', name).backbone for name in FRAGMENTS)}
PUBLISHED = ['CTRGCN', 'HDGCN', 'Hyperformer', 'STGCNPP']
ARMS = Layout(['neck', 'left_elbow', 'left_hand', 'right_elbow', 'right_hand'], [0, 0, 1, 0, 3])
EXACT = dict(atol=1e-9, rtol=1e-9)

every_backbone = pytest.mark.parametrize('name', taking('skeletons', BACKBONES))
published = pytest.mark.parametrize('name', PUBLISHED)
written_plainly = pytest.mark.parametrize('name', ['CTRGCN', 'STGCNPP'])
derandomized = settings(derandomize=True, deadline=None, max_examples=40)


def build(cfg, layout=ARMS, channels=3, people=2, frames=9):
    return BACKBONES.build(
        cfg, layout=Layout.of(layout), channels=channels, people=people, frames=frames, seed=0
    )


def shaken(backbone):
    """Fresh weights hide whole branches behind zeros."""
    for parameter in backbone.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return backbone


def small(name, **context):
    return shaken(build(SMALL.get(name, dict(type=name)), **context))


def loss_of(backbone, clips, present=None):
    torch.manual_seed(1)  # The same dropout on every call, for a backbone that has any.
    grid = backbone(clips, present)
    return (grid * torch.arange(grid.numel()).view(grid.shape).cos()).sum()


def gradients(backbone):
    return {name: parameter.grad for name, parameter in backbone.named_parameters()}


@published
def test_parity_with_the_official_network(name, shared):
    folder = shared / 'spec/parity'
    fill = runpy.run_path(str(folder / 'fill.py'))['fill']
    tensors = json.loads((folder / f'{name.lower()}.json').read_text())['tensors']
    official = {t['name']: torch.as_tensor(fill(t['name'], t['shape'])) for t in tensors}
    vectors = np.load(folder / f'{name.lower()}.npz')
    backbone = build(dict(type=name), 'ntu25', frames=18).double()
    head = [tensor.requires_grad_() for tensor in import_official(backbone, official)]
    clips = torch.tensor(vectors['input']).double().permute(0, 4, 2, 3, 1)

    for mode in '', 'train_':
        with torch.set_grad_enabled(bool(mode)):
            features = backbone.train(bool(mode))(clips, clips.flatten(2).any(2)).mean((2, 3))
        logits = F.linear(features, *head)
        assert_close(features, torch.tensor(vectors[f'{mode}features']), atol=1e-9, rtol=0)
        assert_close(logits, torch.tensor(vectors[f'{mode}logits']), atol=1e-9, rtol=0)

    F.cross_entropy(logits, torch.tensor(vectors['labels']).long()).backward()
    grads = torch.cat([tensor.grad.flatten() for tensor in (*backbone.parameters(), *head)])
    # Importing each tensor's own number shows where it lies among the fused parameters.
    numbers = {key: number for number, key in enumerate(vectors['grad_names'])}
    marks = {key: torch.full_like(value, numbers.get(key, 0)) for key, value in official.items()}
    head = import_official(backbone, marks)
    owners = torch.cat([tensor.flatten() for tensor in (*backbone.parameters(), *head)]).long()
    norms = owners.bincount(grads.square(), len(numbers)).sqrt()
    assert_close(norms, torch.tensor(vectors['grad_norms']), atol=1e-10, rtol=1e-7)


@written_plainly
def test_every_block_starts_from_the_official_graph(name, shared):
    expected = torch.tensor(np.load(shared / 'spec/parity/graphs.npz')[f'{name.lower()}_A'])
    for block in build(SMALL[name], 'ntu25').blocks:
        assert_close(block.spatial.graph.data, expected.float())


def plain_and_fast(name):
    size = dict(widths=[16, 16, 20], strides=[1, 1, 2])
    plain = getattr(plain_backbones, name)(**size)
    clips = torch.randn(3, 2, 9, 5, 3, dtype=torch.float64)
    plain(clips)
    return plain, build(dict(type=name, **size)).double(), clips


@written_plainly
@pytest.mark.parametrize('training', [False, True])
def test_the_fast_form_equals_the_plain_one(name, training):
    plain, backbone, clips = plain_and_fast(name)
    weight, _ = import_official(backbone, plain.weights)
    plain.training = training
    clips.requires_grad_()

    ours, theirs = backbone.train(training)(clips), plain(clips)

    assert_close(weight, plain.weights[f'{plain.head}.weight'])
    assert_close(ours, theirs, **EXACT)
    assert_close(*(torch.autograd.grad(y.square().sum(), clips) for y in (ours, theirs)), **EXACT)


@written_plainly
def test_official_weights_may_be_wrapped_as_their_trainers_save_them(name):
    plain, backbone, clips = plain_and_fast(name)
    wrapped = {f'module.{key}': value for key, value in plain.weights.items()}
    import_official(backbone, dict(state_dict=wrapped, meta=dict(epoch=16)))
    assert_close(backbone.eval()(clips), plain(clips), **EXACT)


DAMAGE = dict(
    missing=lambda weights, key: weights.pop(key),
    extra=lambda weights, key: weights.update({f'{key}_2': weights[key]}),
    wider=lambda weights, key: weights.update({key: weights[key].repeat_interleave(2, -1)}),
    text=lambda weights, key: weights.update({key: 'weights'}),
    not_finite=lambda weights, key: weights[key].fill_(torch.nan),
    not_a_dict=lambda weights, key: weights.update(state_dict=[1]),
    numbered=lambda weights, key: weights.update({1: weights[key]}),
)


@written_plainly
@pytest.mark.parametrize('damage', DAMAGE)
@pytest.mark.parametrize('ending', ['branches.1.0.weight', 'branches.1.0.bias', 'bn.running_var'])
def test_damaged_official_weights_are_refused_and_change_nothing(name, damage, ending):
    plain, backbone, _ = plain_and_fast(name)
    before = copy.deepcopy(backbone.state_dict())
    DAMAGE[damage](plain.weights, [key for key in plain.weights if key.endswith(ending)][-1])
    with pytest.raises(InputError, match='official'):
        import_official(backbone, plain.weights)
    assert_close(backbone.state_dict(), before, atol=0, rtol=0)


@every_backbone
def test_the_weights_of_another_network_are_refused(name):
    with pytest.raises(InputError, match='official'):
        import_official(small(name), nn.Linear(2, 2).state_dict())


def test_a_backbone_with_no_importer_says_so():
    with pytest.raises(InputError, match='Linear cannot import official weights'):
        import_official(nn.Linear(2, 2), {})


@every_backbone
@pytest.mark.parametrize('slots', ['10 11 10 10', '100 010 111 100', '10', '00 11 00'])
def test_computing_the_absent_once_changes_nothing(name, slots):
    present = torch.tensor([[slot == '1' for slot in clip] for clip in slots.split()])
    clips = torch.randn(*present.shape, 9, 5, 3).double() * present[..., None, None, None]
    plain = small(name, people=present.shape[1]).double()
    fast = copy.deepcopy(plain)

    losses = loss_of(fast, clips, present), loss_of(plain, clips)
    sum(losses).backward()

    assert_close(*losses, **EXACT)
    assert_close(gradients(fast), gradients(plain), atol=1e-7, rtol=1e-7)
    assert_close(fast.state_dict(), plain.state_dict(), **EXACT)
    assert_close(fast.eval()(clips, present), plain.eval()(clips), **EXACT)


def test_mixing_a_few_rows_at_a_time_changes_nothing(monkeypatch):
    whole, clips = small('CTRGCN').double(), torch.randn(5, 2, 9, 5, 3).double()
    pieces = copy.deepcopy(whole)
    loss_of(whole, clips).backward()
    monkeypatch.setattr(ctrgcn, 'CACHED', 1)
    monkeypatch.setattr(torch, 'get_num_threads', lambda: 3)
    loss_of(pieces, clips).backward()
    assert_close(gradients(pieces), gradients(whole), atol=1e-7, rtol=1e-7)


@published
def test_the_absent_are_computed_once(name):
    backbone, rows = small(name), []
    backbone.blocks[0].register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    present = torch.tensor([[True, False]] * 4)
    backbone(torch.randn(4, 2, 9, 5, 3) * present[..., None, None, None], present)
    assert rows == [5]


@every_backbone
def test_the_gradient_matches_finite_differences(name):
    backbone, clips = small(name).double(), torch.randn(2, 2, 9, 5, 3).double()
    parameters = list(backbone.parameters())
    steps = [1e-8 * torch.randn_like(parameter) for parameter in parameters]
    loss_of(backbone, clips).backward()
    predicted = sum((parameter.grad * step).sum() for parameter, step in zip(parameters, steps))

    def moved(by):
        for parameter, step in zip(parameters, steps):
            parameter.data += by * step
        return loss_of(backbone, clips).detach()

    assert_close((moved(1) - moved(-2)) / 2, predicted, atol=0, rtol=1e-4)


@every_backbone
@pytest.mark.parametrize('layout', [*LAYOUTS.names(), ARMS], ids=lambda x: getattr(x, 'name', x))
def test_every_parameter_gets_a_gradient_on_any_layout(name, layout):
    layout = Layout.of(layout)
    joints, channels = len(layout.joints), layout.dims or 2
    backbone = small(name, layout=layout, channels=channels, people=1, frames=7)
    clips = torch.randn(2, 1, 7, joints, channels)

    loss_of(backbone, clips).backward()

    assert backbone(clips).shape[:2] == (2, backbone.out_channels)
    assert [key for key, grad in gradients(backbone).items() if grad is None] == []
    assert all(grad.isfinite().all() for grad in gradients(backbone).values())


@published
@pytest.mark.parametrize('frames', [2, 5, 13])
def test_one_short_clip_trains(name, frames):
    backbone = small(name, people=1, frames=frames)
    grid = backbone(torch.randn(1, 1, frames, 5, 3))
    grid.square().sum().backward()
    assert grid.shape == (1, backbone.out_channels, -(-frames // np.prod(SMALL[name].strides)), 5)
    assert all(grad.isfinite().all() for grad in gradients(backbone).values())


@every_backbone
def test_a_clip_gives_the_same_alone_as_in_a_batch(name):
    backbone, clips = small(name).double().eval(), torch.randn(3, 2, 9, 5, 3).double()
    together = backbone(clips)
    assert not torch.allclose(together[0], together[1])
    assert_close(backbone(clips[1:2]), together[1:2], **EXACT)


@published
def test_the_exported_graph_takes_any_batch_and_any_people(name):
    backbone = shaken(build(dict(SMALL[name], widths=SMALL[name].widths[:1], strides=[2]))).eval()
    example = torch.zeros(3, 2, 9, 5, 3), torch.tensor([[True, False]] * 3)
    batch = {0: torch.export.Dim.DYNAMIC}
    graph = torch.export.export(backbone, example, dynamic_shapes=(batch, batch)).module()
    clips = torch.randn(4, 2, 9, 5, 3)
    assert_close(graph(clips, torch.ones(4, 2, dtype=torch.bool)), backbone(clips))


@every_backbone
@pytest.mark.parametrize('training', [False, True])
def test_bfloat16_stays_close_to_float32(name, training):
    present = torch.tensor([[True, False], [True, True], [True, False], [True, False]])
    clips = torch.randn(4, 2, 9, 5, 3) * present[..., None, None, None]
    full = small(name).train(training)
    half = copy.deepcopy(full)
    results = []
    for backbone in full, half:
        torch.manual_seed(1)  # The same dropout in both.
        with torch.autocast('cpu', torch.bfloat16, enabled=backbone is half):
            grid = backbone(clips, present).float()
        grid.square().mean().backward()
        grads = torch.cat([grad.flatten() for grad in gradients(backbone).values()])
        results.append((grid.flatten(), grads))
    grids, grads = (F.cosine_similarity(*pair, 0) for pair in zip(*results))
    assert grids > 0.98
    assert grads > 0.7


@published
@pytest.mark.parametrize(
    'size',
    [dict(widths=[16], strides=[1, 2]), dict(widths=[5], strides=[1]), dict(widths=[], strides=[])],
)
def test_an_impossible_size_is_refused(name, size):
    with pytest.raises(InputError, match='width'):
        build(dict(SMALL[name], **size))


@published
@pytest.mark.parametrize('shape', [(2, 2, 9, 10, 3), (3, 2, 9, 5, 2)])
def test_clips_of_another_skeleton_are_refused(name, shape):
    with pytest.raises(InputError, match='C = 15'):
        small(name)(torch.randn(shape))


def test_people_must_fill_the_slots_unless_these_are_shared():
    clips = torch.randn(4, 1, 9, 5, 3)
    assert len(small('STGCNPP')(clips)) == 4
    with pytest.raises(InputError, match='2 person slots'):
        small('CTRGCN')(clips)


@derandomized
@given(st.lists(st.integers(0, 3), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_norm_equals_batch_norm_with_the_copies_put_back(each, adds, relu):
    torch.manual_seed(0)
    ours, theirs = Norm(3).double(), nn.BatchNorm2d(3).double()
    nn.init.normal_(ours.weight), nn.init.normal_(ours.bias)
    theirs.load_state_dict(ours.state_dict())
    counts = torch.tensor([0, *each]) + 1
    whole = functools.partial(torch.repeat_interleave, repeats=counts, dim=0)
    x, add = (torch.randn(len(counts), 3, 4, 2).double().requires_grad_() for _ in range(2))

    y = whole(ours(x, Copies(torch.tensor(each), int(counts.sum())), add if adds else None, relu))
    expected = theirs(whole(x)) + adds * whole(add)
    expected = expected.relu() if relu else expected

    grad, inputs = torch.randn_like(y), [x, add] if adds else [x]
    assert_close(y, expected)
    assert_close(ours.state_dict(), theirs.state_dict())
    assert_close(
        torch.autograd.grad(y, [*inputs, *ours.parameters()], grad),
        torch.autograd.grad(expected, [*inputs, *theirs.parameters()], grad),
    )


@derandomized
@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 3))
@pytest.mark.parametrize(('width', 'taps'), [(3, 3), (3, 5), (16, 5)])
def test_temporal_equals_a_convolution(width, taps, frames, gap, stride):
    torch.manual_seed(0)
    conv = Temporal(width, taps, gap, stride).double()
    x = torch.randn(2, width, frames, 4).double().requires_grad_()
    ours, theirs = conv(x), nn.Conv2d.forward(conv, x)
    grad = torch.randn_like(theirs)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y, [x, conv.weight], grad) for y in (ours, theirs)))
