import json
import runpy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional as F
from torch.testing import assert_close

from mmossar.models.backbones.hdgcn import HDGCN, PeakNorm
from mmossar.models.backbones.hyperformer import Hyperformer
from mmossar.models.backbones.norm import Copies
from mmossar.models.backbones.official import import_official
from mmossar.registry import LAYOUTS
from mmossar.skeleton import Layout
from mmossar.skeleton.hierarchy import body_parts, hops, level_links, levels
from mmossar.utils.errors import InputError

NTU = Layout.of('ntu25')
CENTRES = {1: 'pelvis', 2: 'spine', 21: 'neck'}
repeatable = settings(derandomize=True, deadline=None, max_examples=40)


@st.composite
def trees(draw):
    count = draw(st.integers(1, 12))
    parents = [draw(st.integers(0, max(joint - 1, 0))) for joint in range(count)]
    order = draw(st.permutations(range(count)))
    return Layout([f'j{old}' for old in order], [order.index(parents[old]) for old in order])


def part_of(layout):
    return dict(zip(layout.joints, body_parts(layout)))


@repeatable
@given(trees())
def test_hops_are_the_shortest_paths(layout):
    bones = np.eye(len(layout.joints))[list(layout.tree)]
    step = bones + bones.T + np.eye(len(bones))
    unreached = [np.linalg.matrix_power(step, length) == 0 for length in range(len(bones))]
    assert_array_equal(hops(layout), sum(unreached))


@repeatable
@given(trees(), st.integers(1, 6))
def test_levels_share_out_the_joints_and_no_bone_skips_one(layout, depth):
    members = levels(layout, layout.joints[0], depth)
    level = members.argmax(0)
    assert_array_equal(members.sum(0), 1)
    assert_array_equal(np.flatnonzero(members[0]), [0])
    assert 2 <= len(members) <= depth + 1
    assert np.abs(level - level[list(layout.tree)]).max() <= 1


def test_a_layer_joins_two_levels_whatever_the_bones():
    fork = Layout('abcd', [0, 0, 0, 1])
    own, outward, inward = level_links(levels(fork, None, 6))[1]
    assert_array_equal(own, np.diag([0, 1, 1, 1]))
    assert_array_equal(outward, np.outer([0, 0, 0, 1], [0, 1, 1, 0]))
    assert_array_equal(inward, outward.T / 2)


@pytest.mark.parametrize(
    'name', [n for n in LAYOUTS.names() if n != 'ntu25' and 'left_hip' in Layout.of(n).joints]
)
def test_named_joints_fall_into_trunk_arms_and_legs(name):
    part = part_of(Layout.of(name))
    assert set(part.values()) == {0, 1, 2}
    assert part.get('head', part.get('nose')) == 0
    assert part['left_shoulder'] == part['right_wrist'] == part.get('left_thumb', 1) == 1
    assert part['left_hip'] == part['right_ankle'] == part.get('left_heel', 2) == 2


def test_unnamed_joints_start_a_part_at_the_root_and_at_each_fork():
    assert_array_equal(body_parts(Layout('abcdef', [0, 0, 1, 2, 2, 4])), [0, 1, 1, 2, 3, 3])


@repeatable
@given(trees())
def test_both_backbones_train_on_any_tree(layout):
    clips = torch.randn(2, 1, 3, len(layout.joints), 2)
    for kind, extra in (HDGCN, {}), (Hyperformer, dict(heads=2, groups=2)):
        backbone = kind(layout, 2, 1, widths=[4, 8], strides=[1, 2], **extra)
        backbone(clips).square().mean().backward()
        assert all(weight.grad.isfinite().all() for weight in backbone.parameters())


@pytest.mark.parametrize('training', [True, False])
def test_peak_norm_is_batch_norm_then_a_maximum_even_with_negative_scales(training):
    plain, fast = torch.nn.BatchNorm2d(4).double(), PeakNorm(4).double()
    plain.weight.data = torch.tensor([-2, -0.5, 0.5, 2]).double()
    plain.running_mean.normal_()
    fast.load_state_dict(plain.state_dict())
    x = torch.randn(3, 4, 5, 6, dtype=torch.float64, requires_grad=True)
    rows = [0, 1, 2, 2, 2]

    whole = plain.train(training)(x[rows])
    signed = x * fast.signs()[:, None, None]
    peaks, signed, scale, shift = fast.train(training)(
        signed, Copies(torch.tensor([2]), len(signed) + 2)
    )
    expected = whole + whole.amax(2, keepdim=True)
    actual = (signed * scale[:, None, None] + shift[:, None, None] + peaks[:, :, None])[rows]

    assert_close(actual, expected)
    assert_close(fast.state_dict(), plain.state_dict())
    assert_close(
        torch.autograd.grad(actual.sin().sum(), [x, *fast.parameters()]),
        torch.autograd.grad(expected.sin().sum(), [x, *plain.parameters()]),
    )


@pytest.mark.parametrize(
    ('kind', 'options', 'message'),
    [
        (HDGCN, dict(centre='navel'), "'navel' is not a joint"),
        (HDGCN, dict(depth=0), 'depth of 0'),
        (HDGCN, dict(widths=[2], strides=[1]), 'multiples of 4'),
        (Hyperformer, dict(heads=5), '5 heads'),
        (Hyperformer, dict(parts=[0, 1]), '2 entries'),
    ],
)
def test_a_bad_setting_is_named(kind, options, message):
    with pytest.raises(InputError, match=message):
        kind(NTU, 3, 1, **options)


def test_ntu_has_the_official_graphs(shared):
    graphs = np.load(shared / 'spec/parity/graphs.npz')
    assert_array_equal(hops(NTU), graphs['hyperformer_hops'])
    assert_array_equal(body_parts(NTU), graphs['hyperformer_groups'])
    for number, centre in CENTRES.items():
        links = level_links(levels(NTU, centre, 6))
        assert_allclose(links, graphs[f'hdgcn_A_centre{number}'], atol=1e-12, rtol=0)


@pytest.mark.parametrize('number', [2, 21])
@torch.no_grad()
def test_other_centres_give_the_official_logits(number, shared):
    folder = shared / 'spec/parity'
    fill = runpy.run_path(str(folder / 'fill.py'))['fill']
    tensors = json.loads((folder / 'hdgcn.json').read_text())['tensors']
    weights = {t['name']: torch.as_tensor(fill(t['name'], t['shape'])) for t in tensors}
    backbone = HDGCN(NTU, 3, 2, centre=CENTRES[number]).double().eval()
    head = import_official(backbone, weights)
    vectors = np.load(folder / 'hdgcn.npz')
    features = backbone(torch.tensor(vectors['input']).double().permute(0, 4, 2, 3, 1))
    logits = F.linear(features.mean((2, 3)), *head)
    assert_allclose(logits, vectors[f'logits_centre{number}'], atol=1e-9, rtol=0)
