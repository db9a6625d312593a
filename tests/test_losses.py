from itertools import combinations

import pytest
import torch
from method_vectors import load_vectors
from torch.testing import assert_close

from mmossar.models.heads import Head
from mmossar.models.losses.evidential import hsic
from mmossar.models.losses.mmd import CrossMMD, squared_distances
from mmossar.registry import HEADS, LOSSES
from mmossar.structures import Outputs
from mmossar.utils.errors import InputError

every_loss = pytest.mark.parametrize('name', LOSSES.names())
WIDTH, CLASSES = 8, 4


def loss_and_gradients(name, maps):
    loss = LOSSES.build(dict(type=name), width=WIDTH, classes=CLASSES)
    for own in getattr(loss, 'sets', ()):
        own.clips.zero_(), own.prototypes.normal_()
    features = maps.requires_grad_().mean((3, 4))
    extras = {
        extra: torch.stack([getattr(Head(), extra)(None, grid) for grid in maps.unbind(1)], 1)
        for extra in getattr(loss, 'requires', ())
    }
    outputs = Outputs(features[..., :CLASSES], features, extras)
    value = loss(outputs, torch.arange(len(maps)) % CLASSES)
    return value, torch.autograd.grad(value, [maps, *loss.parameters()])


def mmd(streams, **settings):
    return CrossMMD(**settings)(Outputs(streams, streams), torch.zeros(len(streams)))


@every_loss
def test_a_loss_is_one_number_that_trains_the_network_and_its_own_parameters(name):
    value, gradients = loss_and_gradients(name, torch.randn(8, 3, WIDTH, 5, 2))
    assert value.shape == () and all(gradient.any() for gradient in gradients)


@every_loss
@pytest.mark.parametrize('clips', [1, 8])
@pytest.mark.parametrize('offset, spread', [(0, 0), (3, 0), (0, 1e4), (1e4, 1e-3)])
def test_a_loss_and_its_gradients_are_finite_on_degenerate_batches(name, clips, offset, spread):
    maps = offset + spread * torch.randn(clips, 3, WIDTH, 5, 2)
    value, gradients = loss_and_gradients(name, maps)
    assert all(tensor.isfinite().all() for tensor in (value, *gradients))


def test_squared_distances_keep_their_digits_far_from_the_origin():
    rows = 1e4 + torch.randn(6, 5)
    assert_close(squared_distances(rows), (rows[:, None] - rows).square().sum(-1))


@pytest.mark.parametrize('octave', [-2, 0])
def test_crossmmd_follows_its_formula(octave):
    streams = torch.randn(5, 3, 4, dtype=torch.float64, requires_grad=True)
    expected = 0
    for pair in combinations(streams.unbind(1), 2):
        rows = torch.cat(pair)
        squares = (rows[:, None] - rows).square().sum(-1)
        bandwidth = squares.sum().item() / 90
        kernel = sum((-squares / (bandwidth * 2 ** (i + octave))).exp() for i in range(5))
        expected += 0.1 * (kernel[:5, :5] + kernel[5:, 5:] - 2 * kernel[:5, 5:]).mean()

    found = mmd(streams, octave=octave)

    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, streams), torch.autograd.grad(expected, streams))


def test_crossmmd_compares_distributions_not_clips():
    rows = torch.randn(8, 4)
    assert abs(mmd(torch.stack([rows, rows.flip(0)], 1))) < 1e-6
    assert mmd(torch.stack([rows, rows + 1], 1)) > 0.01


@pytest.mark.parametrize(
    'form, settings',
    [('release', dict(weight=1)), ('paper', dict(weight=0.5, source='features', octave=0))],
)
def test_crossmmd_matches_the_reference(shared, form, settings):
    vectors = load_vectors(shared)
    streams = vectors['mmd.x'].clone().requires_grad_()
    value = mmd(streams.transpose(0, 1), **settings)
    value.backward()
    expected = vectors[f'mmd.{form}_value'], vectors[f'mmd.{form}_grad']
    assert_close((value, streams.grad), expected, atol=1e-6, rtol=0)


def test_crossmmd_refuses_one_stream_and_an_unknown_source():
    with pytest.raises(InputError, match='two or more'):
        mmd(torch.randn(4, 1, 3))
    with pytest.raises(InputError, match='logits, features'):
        CrossMMD(source='maps')


def test_hsic_follows_its_formula_and_is_zero_for_a_small_batch():
    first, second = torch.randn(2, 7, 3, dtype=torch.float64)
    a, b = ((-torch.cdist(rows, rows).square() / 6).exp() for rows in (first, second))
    centring = torch.eye(7).double() - 1 / 7
    assert_close(hsic(first, second), (centring @ a @ centring @ b).trace() / 36)
    assert hsic(first[:3], second[:3]) == 0


def test_hsic_matches_the_reference(shared):
    vectors = load_vectors(shared)
    first = vectors['hsic.a'].clone().requires_grad_()
    value = hsic(first, vectors['hsic.b'])
    value.backward()
    expected = vectors['hsic.value'], vectors['hsic.grad_a']
    assert_close((value, first.grad), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize('name', ['RPL', 'ARPL'])
def test_a_reciprocal_loss_is_that_of_its_head_with_points_for_each_stream(name):
    sizes, labels = dict(width=WIDTH, classes=CLASSES), torch.arange(6) % CLASSES
    loss = LOSSES.build(
        dict(type=name, weight=0.5, penalty=0.3, temperature=2), stream_count=2, **sizes
    )
    head = HEADS.build(dict(type=f'{name}Head', weight=0.3, temperature=2), **sizes)
    features, expected = torch.randn(6, 2, WIDTH), 0
    for own, stream in zip(loss.heads, features.unbind(1), strict=True):
        head.load_state_dict(own.state_dict())
        expected += 0.5 * head.loss(head(stream), stream, labels)

    assert_close(loss(Outputs(None, features), labels), expected)


def test_the_pmal_loss_is_the_hinge_on_each_stream_s_prototypes():
    loss = LOSSES.build(dict(type='PMAL', weight=2), width=2, classes=2, stream_count=2)
    outputs, labels = Outputs(None, torch.tensor([[[3.0, 4.0]] * 2])), torch.tensor([0])
    assert loss(outputs, labels) == 0

    for own, prototypes in zip(loss.sets, (torch.eye(2), 1 - torch.eye(2))):
        own.clips[:, 0], own.prototypes[:, 0] = 1, prototypes
    # The distances are (0.4, 0.2) in one stream, and (0.2, 0.4) in the other.
    assert float(loss(outputs, labels)) == pytest.approx(2 * (0.7 + 0.3))
