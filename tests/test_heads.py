import numpy as np
import pytest
import torch
import torch.nn.functional as F
from method_vectors import load_vectors
from torch.testing import assert_close

from mmossar.engine.config import fragment
from mmossar.models.heads.reciprocal import RPLHead
from mmossar.models.recognizers.mining import disagreement, mine, whiten
from mmossar.registry import HEADS, RECOGNIZERS
from mmossar.structures import Batch, Epoch, Outputs
from mmossar.utils.errors import InputError

every_head = pytest.mark.parametrize('name', HEADS.names())
WIDTH, CLASSES = 12, 4


def build(name, width=WIDTH, classes=CLASSES, **settings):
    return HEADS.build(dict(type=name, **settings), width=width, classes=classes)


def clustered(clips=40):
    labels = torch.arange(clips) % CLASSES
    return 2 * F.one_hot(labels, WIDTH) + 0.3 * torch.rand(clips, WIDTH), labels


@every_head
def test_a_head_learns_with_a_gradient_for_every_parameter(name):
    head, (features, labels) = build(name), clustered()
    optimiser = torch.optim.Adam(head.parameters(), lr=0.05)
    for step in range(60):
        optimiser.zero_grad()
        head.loss(head(features), features, labels).backward()
        assert step or all(parameter.grad.any() for parameter in head.parameters())
        optimiser.step()
    assert torch.equal(head.eval()(features).argmax(1), labels)


@every_head
@pytest.mark.parametrize('scale', [0, 1e4])
@pytest.mark.parametrize('clips', [1, 8])
def test_the_loss_and_its_gradients_are_finite_on_extreme_features(name, scale, clips):
    head, (features, labels) = build(name), clustered(clips)
    features = (scale * features).requires_grad_()
    loss = head.loss(head(features), features, labels)
    loss.backward()
    assert loss.shape == () and loss.isfinite()
    assert all(tensor.grad.isfinite().all() for tensor in (features, *head.parameters()))


@every_head
def test_what_a_head_provides_is_the_same_alone_and_after_reloading(name):
    head, reloaded = build(name).eval(), build(name).eval()
    reloaded.load_state_dict(head.state_dict())
    maps = torch.rand(5, WIDTH, 11, 3)
    features = maps.mean((2, 3))

    assert_close(reloaded(features[:1]), head(features)[:1])
    for extra in set(head.provides) - {'linear'}:
        alone = getattr(reloaded, extra)(features[:1], maps[:1])
        assert_close(alone, getattr(head, extra)(features, maps)[:1])


@pytest.mark.parametrize('name', [n for n in HEADS.names() if 'linear' in HEADS.find(n).provides])
def test_linear_gives_the_logits_up_to_a_common_term(name):
    head, features = build(name).eval(), torch.randn(6, WIDTH)
    assert_close(F.linear(features, *head.linear()).softmax(1), head(features).softmax(1))


@pytest.mark.parametrize('frames', [3, 16])
def test_spans_pool_equal_stretches_of_time(frames):
    maps = torch.rand(2, WIDTH, frames, 5)
    stretches = torch.stack(maps.chunk(8, 2), 1).flatten(3)
    expected = [F.normalize(pooled, dim=-1) for pooled in (stretches.mean(3), stretches.amax(3))]
    assert_close(build('LinearHead').spans(None, maps), torch.cat(expected, -1))


@pytest.mark.parametrize('name', ['RPLHead', 'ARPLHead'])
def test_reciprocal_points_follow_their_formulae(name):
    head, (features, labels) = build(name, temperature=0.5, weight=0.3), clustered(8)
    head.radius.data.fill_(1.4)
    distances = (features[:, None] - head.points).square().mean(2)
    excess = distances[range(8), labels] - 1.4
    logits, penalty = distances, excess.square()
    if name == 'ARPLHead':
        logits, penalty = distances - features @ head.points.T, (excess + 1).relu()

    assert_close(head(features), logits)
    expected = F.cross_entropy(2 * logits, labels) + 0.3 * penalty.mean()
    assert_close(head.loss(logits, features, labels), expected)


@pytest.mark.parametrize('method', ['rpl', 'arpl'])
def test_reciprocal_points_match_the_reference(shared, method):
    vectors = load_vectors(shared)
    head = build(f'{method}Head', width=6).double()
    head.load_state_dict(dict(points=vectors['rp.points'], radius=vectors['rp.radius']))
    features, labels = vectors['rp.feat'].clone().requires_grad_(), vectors['rp.label']
    logits = head(features)
    loss = head.loss(logits, features, labels)
    loss.backward()
    head.temperature = 2

    found = dict(
        logits=logits,
        loss=loss,
        grad_feat=features.grad,
        grad_points=head.points.grad,
        grad_radius=head.radius.grad,
        loss_t2=head.loss(logits, features, labels),
    )
    assert_close(found, {key: vectors[f'{method}.{key}'] for key in found}, atol=1e-6, rtol=0)


def test_the_evidential_loss_moves_its_weight_from_wrong_clips_to_right_ones():
    # α = (4, 2), so u = 1/3 and q = 2/3.
    head, logits = build('EvidentialHead', classes=2, warmup=0), torch.tensor([[3.0, 1.0]]).log()
    for index, anneal in [(0, 0.01), (5, 0.1), (10, 1.0)]:
        head.start_epoch(Epoch(index, 10, None, None))
        right, wrong = (float(head.loss(logits, None, torch.tensor([y]))) for y in (0, 1))
        assert right == pytest.approx(np.log(1.5) * (1 + anneal * 2 / 3), rel=1e-5)
        assert wrong == pytest.approx(np.log(3) * (1 + (1 - anneal) / 3), rel=1e-5)


def test_the_evidential_calibration_waits_for_the_warm_up():
    head, logits = build('EvidentialHead', classes=2), torch.tensor([[3.0, 1.0]]).log()
    for index, calibration in [(4, 0), (5, 0.3)]:
        head.start_epoch(Epoch(index, 10, None, None))
        loss = head.loss(logits, None, torch.tensor([1]))
        assert float(loss) == pytest.approx(np.log(3) * (1 + calibration), rel=1e-5)


def test_the_evidential_divergence_is_that_of_the_wrong_classes():
    logits, labels = torch.tensor([[3.0, 1.0, 2.0]]).log(), torch.tensor([0])
    plain, with_kl = (
        build('EvidentialHead', kl=kl, warmup=0).loss(logits, None, labels) for kl in (0, 1)
    )
    wrong, flat = (torch.distributions.Dirichlet(torch.tensor(a)) for a in ([1.0, 2, 3], [1.0] * 3))
    assert_close(with_kl - plain, 0.01 * torch.distributions.kl_divergence(wrong, flat))


@pytest.mark.parametrize('row', range(3))
def test_the_evidential_loss_matches_the_reference(shared, row):
    vectors = load_vectors(shared)
    head, labels = build('EvidentialHead', classes=5, warmup=0), vectors['dear.label']
    head.start_epoch(Epoch(int(vectors['dear.epoch'][row]), 100, None, None))
    logits = vectors['dear.logits'].clone().requires_grad_()
    loss = head.loss(logits, None, labels)
    loss.backward()
    head.kl = True

    edl, euc, kl = (vectors[f'dear.loss_{term}'][row] for term in ('edl', 'euc', 'kl'))
    found = loss, head.loss(logits, None, labels) - loss, logits.grad
    assert_close(found, (edl + euc, kl, vectors['dear.grad'][row]), atol=1e-6, rtol=0)


def test_the_evidential_loss_follows_cross_entropy_which_revives_a_dead_class():
    head = build('EvidentialHead', classes=2, pretrain=0.1)
    for index, total, gradient in [(0, 8, -1), (1, 8, 0), (2, 30, -1), (3, 30, 0), (0, 1, 0)]:
        head.start_epoch(Epoch(index, total, None, None))
        logits = torch.tensor([[-12.0, 3.0]], requires_grad=True)
        head.loss(logits, None, torch.tensor([0])).backward()
        assert float(logits.grad[0, 0]) == pytest.approx(gradient, abs=1e-5)


@pytest.mark.parametrize('method', ['rpl', 'arpl', 'dear', 'mcdv', 'pmal', 'logitnorm'])
def test_a_baseline_starts_with_weights_as_large_as_softmax_s(method):
    def effective(name):
        torch.manual_seed(0)
        head = HEADS.build(fragment('methods', name).method.head, width=256, classes=40).eval()
        scale = head.temperature if isinstance(head, RPLHead) else 1
        logits = (head(torch.eye(256)) - head(torch.zeros(1, 256))) / scale
        return (logits - logits.mean(1, keepdim=True)).std()

    assert_close(effective(method), effective('softmax'), rtol=0.03, atol=0)


def test_logitnorm_trains_on_logits_of_constant_length():
    head, logits = build('LogitNormHead', classes=2, temperature=0.1), torch.tensor([[3.0, 4.0]])
    for scale in 1, 50:  # Either way they become (6, 8).
        loss = head.loss(scale * logits, None, torch.tensor([0]))
        assert float(loss) == pytest.approx(np.log(1 + np.e**2))


@pytest.mark.parametrize('hidden', [True, False])
def test_the_stored_dropout_passes_estimate_the_ones_in_training(hidden):
    head = build('DropoutHead', passes=4000, hidden=hidden)
    features = (4 if hidden else 0.3) * torch.randn(1, WIDTH)
    passes = head(features.expand(4000, -1)).softmax(1)
    mean, variance = head.eval().dropout(features, None)[0]
    assert_close(mean, passes.mean(0), rtol=0.1, atol=0)
    assert_close(variance, passes.var(0), rtol=0.2, atol=0)


def test_the_prototype_margin_starts_once_there_are_prototypes():
    head, labels = build('PrototypeHead', width=2, classes=2, per_class=2), torch.tensor([0])
    features = torch.tensor([[3.0, 4.0]])
    logits = head(features)
    assert_close(head.loss(logits, features, labels), F.cross_entropy(logits, labels))

    head.clips[:, 0] = torch.tensor([7, 9])
    head.prototypes[:, 0], head.prototypes[:, 1] = torch.eye(2), 99
    assert_close(head.prototype_distances(features), torch.tensor([[0.4, 0.2]]))
    assert_close(head.loss(logits, features, labels), F.cross_entropy(logits, labels) + 0.7)


def test_mining_ignores_a_linear_change_of_features():
    features = torch.randn(50, 4)
    turned = 30 * features @ torch.linalg.qr(torch.randn(4, 4)).Q + 5
    assert disagreement(whiten(features), whiten(turned)).max() < 1e-2


def test_mining_skips_clips_that_the_twins_place_differently():
    first, labels = torch.randn(200, 3), torch.arange(200) % 2
    second = first + 0.01 * torch.randn(200, 3)
    first[:4] *= 3 / first[:4].norm(dim=1, keepdim=True)
    second[:4] = -first[:4]

    chosen = mine(first, second, labels, classes=3, count=5)

    assert chosen[:2].min() >= 4 and chosen[:2].unique().numel() == 10
    assert labels[chosen[:2]].tolist() == [[0] * 5, [1] * 5]
    assert chosen[2].tolist() == [-1] * 5


def test_mining_takes_a_prototype_from_each_mode_of_a_class():
    modes = torch.arange(60) % 3
    features = torch.eye(3)[modes] + 0.001 * torch.randn(60, 3)
    chosen = mine(features, features, torch.zeros(60).long(), classes=1, count=3)
    assert sorted(modes[chosen[0]].tolist()) == [0, 1, 2]


@pytest.mark.parametrize('clips', [1, 6])
def test_mining_gives_every_class_a_prototype_when_all_features_are_equal(clips):
    features, labels = torch.zeros(clips, 8), torch.arange(clips)
    assert torch.equal(mine(features, features, labels, clips, 2)[:, 0], labels)


@pytest.mark.parametrize('epochs', [1, 4])
def test_the_twin_trains_until_mining_and_prototypes_follow_the_network(epochs):
    model = RECOGNIZERS.build(
        dict(type='PrototypeMining', head=dict(type='PrototypeHead', per_class=2))
        | dict(backbone=dict(type='CTRGCN'), streams=['joint'], losses={}, transforms={})
        | dict(layout='kinect20', classes=2, channels=3, people=1, frames=4, seed=0)
    )
    (head,), labels = model.heads, torch.arange(10) % 2
    batch = Batch(torch.randn(2, 1, 4, 20, 3), None, torch.ones(2, 1).bool(), labels[:2], None, 2)
    for index in range(epochs + 1):
        features = {net: torch.randn(10, 1, head.fc.in_features) for net in (model, model.twin)}

        def embed(net, places, features=features):
            return Outputs(None, features[net][places])

        model.start_epoch(Epoch(index, epochs, labels, embed))

        used = head.clips >= 0
        assert used[:, 0].all() == (index >= epochs / 2) == ('loss_twin' not in model.loss(batch))
        assert_close(head.prototypes[used], features[model][head.clips[used], 0])


@pytest.mark.parametrize(
    'name, setting, value',
    [
        ('LinearHead', 'smoothing', 2),
        ('ARPLHead', 'temperature', 0),
        ('RPLHead', 'std', 'large'),
        ('LogitNormHead', 'temperature', 0),
        ('DropoutHead', 'rate', 0),
        ('DropoutHead', 'rate', 1),
        ('PrototypeHead', 'per_class', 0),
    ],
)
def test_a_wrong_setting_is_named(name, setting, value):
    with pytest.raises(InputError, match=f"{name}'s {setting}"):
        build(name, **{setting: value})
