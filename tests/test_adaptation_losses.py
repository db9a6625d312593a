"""Each adaptation loss against the outputs of its original code, and against its definition."""

import itertools
import logging
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from mmossar.engine.config import fragment
from mmossar.models.adaptation import coloseo
from mmossar.models.adaptation.adversarial import boundary_loss, discrepancy, reverse
from mmossar.models.adaptation.cevt import extreme_quantile
from mmossar.models.adaptation.contrastive import OrderPrediction, contrast, wrong_orders
from mmossar.models.adaptation.ovanet import pair_entropy
from mmossar.models.adaptation.relations import Relation, attentive_entropy
from mmossar.models.adaptation.statistics import joint_mmd
from mmossar.models.heads.rejecting import one_vs_all_loss
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch, Epoch, Outputs

CLOSE = dict(rtol=0, atol=1e-8)
VIEWS = 'source1', 'source2', 'target1', 'target2'
LAYERS = dict(
    agg1='aggregator.0',
    agg2='aggregator.2',
    proj1='projection.0',
    proj2='projection.2',
    closed='closed',
    open='heads.0.fc',
)
WEIGHTS = {
    f'{theirs}.{kind}': f'{ours}.{kind}'
    for theirs, ours in LAYERS.items()
    for kind in ('weight', 'bias')
}


@pytest.fixture(scope='module')
def vectors(shared):
    files = (np.load(shared / f'spec/parity-da/{name}.npz') for name in ('coloseo', 'baselines'))
    return {key: torch.tensor(value) for file in files for key, value in file.items()}


def network(method, channels=12, classes=4, **changes):
    shape = dict(layout='frame', channels=channels, classes=classes, people=1, frames=3, spans=3)
    parts = dict(backbone=dict(type='Stored'), losses={}, transforms={}, seed=0)
    return RECOGNIZERS.build(dict(fragment('methods', method).method, **shape, **parts, **changes))


def batch_of(spans, labels=None, target=None):
    n = len(spans)
    ones, poses = torch.ones(n, 1, dtype=torch.bool), spans[:, None, :, None]
    labels = torch.full((n,), -1) if labels is None else labels
    return Batch(poses, torch.full((n,), 3), ones, labels, torch.arange(n), n, target)


def epoch_of(labels, source, target, index=0, stage=1):
    def embed(model, spans):
        h = model.embed(spans)
        return Outputs(model.head(h)[:, None], h[:, None])

    return Epoch(index, 5, labels, lambda m, _: embed(m, source), lambda m: embed(m, target), stage)


def jan(source_logits, source_h, target_logits, target_h):
    return joint_mmd(torch.cat([source_logits, target_logits]), torch.cat([source_h, target_h]))


LOSSES = dict(
    **dict.fromkeys(
        ['sup', 'aug', 'cross', 'no_positive', 'no_negative'], (contrast, 'z ids keep')
    ),
    triplet=(F.triplet_margin_loss, 'anchor positive negative'),
    jan=(jan, 'source_logits source_h target_logits target_h'),
    mcd=(discrepancy, 'logits1 logits2'),
    attentive_entropy=(attentive_entropy, 'logits domain_logits'),
    ova=(one_vs_all_loss, 'logits labels'),
    ova_entropy=(pair_entropy, 'logits'),
    osbp=(boundary_loss, 'logits'),
)


@pytest.mark.parametrize('case', LOSSES)
def test_a_loss_and_its_gradients_match_the_original(case, vectors):
    function, names = LOSSES[case]
    inputs = {name: vectors[f'{case}.{name}'].clone() for name in names.split()}
    learnt = {name: x.requires_grad_() for name, x in inputs.items() if x.is_floating_point()}

    loss = function(*inputs.values())
    loss.backward()

    assert_close(loss, vectors[f'{case}.loss'], **CLOSE)
    for name, x in learnt.items():
        assert_close(x.grad, vectors[f'{case}.grad_{name}'], **CLOSE)


def released(vectors, stage, **changes):
    """COLOSEO with the settings and the weights of the vectors, at the start of a stage."""
    release = dict(projection=(10, 7), sup_views=1, source_temp=False)
    model = network('coloseo', **release, **changes).double()
    model.load_state_dict({k: vectors[f'net.{key}'] for key, k in WEIGHTS.items()}, strict=False)
    bank = (vectors[key] for key in ('reject.bank_labels', 'reject.bank_clips', 'batch.target1'))
    model.start_epoch(epoch_of(*bank, stage=stage))
    return model


PROTOTYPE = dict(threshold=dict(type='constant', at=0.4))
ENTROPY = dict(reject='entropy', threshold=dict(type='constant', at=-0.5))


@pytest.mark.parametrize(
    ('case', 'stage', 'changes'),
    [('stage1', 0, {}), ('stage2', 1, PROTOTYPE), ('stage2e', 1, ENTROPY)],
)
def test_a_step_of_coloseo_matches_the_original(case, stage, changes, vectors, monkeypatch):
    model = released(vectors, stage, **changes)
    monkeypatch.setattr(coloseo, 'wrong_orders', lambda _: vectors['batch.target_order'])
    views = torch.stack([vectors[f'batch.{view}'] for view in VIEWS]).requires_grad_()

    terms = model.terms(vectors['batch.labels'], views[:2], views[2:])
    sum(terms.values()).backward()

    assert_close(sum(terms.values()), vectors[f'{case}.total'], **CLOSE)
    assert_close(terms.pop('temp'), 0.1 * vectors[f'{case}.temp_target'], **CLOSE)
    assert_close(terms, {name: vectors[f'{case}.{name}'] for name in terms}, **CLOSE)
    assert_close(list(views.grad), [vectors[f'{case}.grad.{view}'] for view in VIEWS], **CLOSE)
    for theirs, ours in WEIGHTS.items():
        weight = model.get_parameter(ours)
        found = torch.zeros_like(weight) if weight.grad is None else weight.grad
        assert_close(found, vectors[f'{case}.grad.{theirs}'], **CLOSE)


@pytest.mark.parametrize(('key', 'changes'), [('accept', PROTOTYPE), ('accept_entropy', ENTROPY)])
def test_coloseo_decides_on_the_target_as_the_original_does(key, changes, vectors):
    model = released(vectors, 1, **changes)

    _, accepted, confident = model.pseudo_labels(model.embed(vectors['batch.target1']))

    assert_close(model.prototypes, vectors['reject.prototypes'], **CLOSE)
    assert_close(model.head.fc.weight, vectors['open_init.weight'], **CLOSE)
    assert_close(model.head.fc.bias, vectors['open_init.bias'], **CLOSE)
    assert accepted.equal(vectors[f'reject.{key}']) and confident.equal(vectors['reject.confident'])


def test_order_prediction_matches_the_original(vectors):
    model = OrderPrediction(3, 12, 5).double()
    model.load_state_dict({key: vectors[f'cop.{key}'] for key in model.state_dict()})
    spans = vectors['batch.source1'].clone().requires_grad_()

    loss = model(spans, vectors['batch.source_order'])
    loss.backward()

    assert_close((loss, spans.grad), (vectors['cop.loss'], vectors['cop.grad_clips']), **CLOSE)


@pytest.mark.parametrize('scale', [5, 4, 3, 2])
def test_relations_match_the_original(scale, vectors):
    model = Relation(5, scale, 4, 3).double()
    model.fc.load_state_dict({k: vectors[f'relation.scale{scale}.{k}'] for k in ('weight', 'bias')})

    found = model(vectors['relation.clips'])

    assert_close(found, vectors['relation.output'][:, 5 - scale], **CLOSE)


def test_cevts_cuts_match_the_original(vectors):
    entropies, levels = vectors['gev.entropy'].numpy(), vectors['gev.levels'].tolist()

    cuts = [extreme_quantile(entropies, level) for level in levels]

    assert cuts == pytest.approx(vectors['gev.cuts'].tolist(), abs=0.01)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=7))
def test_contrast_follows_its_definition(rows):
    ids, keep = map(torch.tensor, zip(*rows))
    z = torch.randn(len(rows), 4, dtype=torch.float64, requires_grad=True)
    weights = (F.cosine_similarity(z[:, None], z, dim=2) / 0.1).exp().tolist()
    kept, expected = keep.nonzero()[:, 0].tolist(), []
    for i in kept:
        partners = sum(weights[i][j] for j in kept if j != i and ids[j] == ids[i])
        strangers = sum(weights[i][j] for j in kept if ids[j] != ids[i])
        expected += [math.log(1 + strangers / partners)] if partners and strangers else []

    loss = contrast(z, ids, keep)
    loss.backward()

    assert loss.item() == pytest.approx(np.mean(expected or [0]))
    assert z.grad.isfinite().all() and not z.grad[~keep].any()


def test_a_wrong_order_is_any_but_the_true_one():
    found = set(map(tuple, wrong_orders(torch.zeros(300, 3, 1)).tolist()))

    assert found == set(itertools.permutations(range(3))) - {(0, 1, 2)}


def test_an_order_is_labelled_by_its_lexicographic_rank():
    model, orders = OrderPrediction(4, 2), list(itertools.permutations(range(4)))
    model.out.weight.data.zero_()
    model.out.bias.data = -torch.arange(24.0)

    losses = [model(torch.ones(1, 4, 2), torch.tensor([order])).item() for order in orders]

    assert np.subtract(losses, losses[0]) == pytest.approx(range(24), abs=1e-4)


def test_reversal_keeps_the_value_and_turns_the_gradient():
    x = torch.randn(5, requires_grad=True)

    y = reverse(x, 0.75)
    y.sum().backward()

    assert y.equal(x) and x.grad.tolist() == [-0.75] * 5


@pytest.mark.parametrize(
    ('method', 'term'), [('dann', 'domain'), ('ta2n', 'relations'), ('mcd', 'discrepancy')]
)
def test_the_features_climb_the_loss_that_their_adversary_descends(method, term):
    def loss_after(trains_features):
        torch.manual_seed(1)
        model, labels = network(method).double().eval(), torch.arange(8) % 4
        source, target = torch.randn(2, 8, 3, 12, dtype=torch.float64)
        before = model.terms(labels, source, target + 1)[term]
        before.backward()
        for name, weight in model.named_parameters():
            below = name.startswith(('shared', 'relations'))
            if weight.grad is not None and below == trains_features:
                weight.data -= 1e-3 * weight.grad
        return model.terms(labels, source, target + 1)[term] - before

    assert loss_after(trains_features=False) < 0 < loss_after(trains_features=True)


def test_ovanets_judges_have_unit_length_in_every_term():
    model, labels, spans = network('ovanet').eval(), torch.arange(8) % 4, torch.randn(2, 8, 3, 12)

    assert_close(model.terms(labels, *spans), model.terms(labels, *spans))
    assert_close(model.head.judges.weight.norm(dim=1), torch.ones(8))


def test_adabn_keeps_the_targets_statistics_alone():
    model, (source, target) = network('adabn'), torch.randn(2, 8, 3, 12)

    model.loss(batch_of(source + 100, torch.arange(8) % 4, batch_of(target)))

    linear, norm, _ = model.shared
    assert_close(norm.running_mean, norm.momentum * linear(target).mean((0, 1)).detach())


def test_cevt_trusts_no_clip_until_it_has_cuts_and_then_rejects_its_share():
    model, target = network('cevt', level=0.7).eval(), 3 * torch.randn(400, 3, 12)
    model.head.fc.weight.data.normal_()
    h = model.embed(target).detach()
    assert not model.known_weights(model.head(h)).any() and (model.head.margin(h, None) >= 0).all()

    model.start_epoch(epoch_of(None, None, target, index=1))

    accepted = model.head.margin(h, None) >= 0
    assert accepted.float().mean() == pytest.approx(0.7, abs=0.1)
    assert accepted.equal(model.known_weights(model.head(h)) >= 0.5)


def test_coloseo_copies_its_classifier_once_and_warns_when_it_rejects_nothing(monkeypatch):
    said = []
    monkeypatch.setattr(coloseo, 'print_log', lambda *words: said.append(words))
    model = network('coloseo', threshold=dict(type='constant', at=-2))
    data = torch.arange(8) % 4, *torch.randn(2, 8, 3, 12)

    model.start_epoch(epoch_of(*data, index=1))
    assert not model.head.fc.weight[:-1].equal(model.closed.weight)
    model.start_epoch(epoch_of(*data, index=0))

    assert model.head.fc.weight[:-1].equal(model.closed.weight)
    assert 'takes 0% of the target clips' in said[-1][0] and said[-1][2] == logging.WARNING
