import math
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from method_vectors import load_vectors
from scipy.stats import weibull_min
from sklearn.covariance import ledoit_wolf
from torch.testing import assert_close

from mmossar.evaluation import open_set_metrics
from mmossar.registry import HEADS, SCORERS
from mmossar.scorers import base, search
from mmossar.scorers.crossmax import refine
from mmossar.scorers.gaussian import covariance
from mmossar.scorers.humpty import adjacency
from mmossar.scorers.openmax import fit_weibull
from mmossar.structures import Outputs
from mmossar.utils.errors import InputError

every_scorer = pytest.mark.parametrize('name', SCORERS.names())
either_form = pytest.mark.parametrize('form', ['release', 'paper'])
WIDTH, CLASSES = 16, 4


def feature_maps(labels, streams=2):
    """Each class lights two channels of its own. An unknown clip blends them all, and more."""
    patterns = torch.cat([torch.eye(CLASSES, 8), torch.tensor([[0.5] * CLASSES + [1, 0, 0, 0]])])
    lit = patterns[labels].repeat_interleave(2, 1)
    noise = torch.rand(len(labels), streams, WIDTH, 4, 2)
    return 3 * lit[:, None, :, None, None] + noise


def trained_head(requires):
    """The first registered head that provides this, trained on ``feature_maps``."""
    names = ['LinearHead', *HEADS.names()]
    name = next(name for name in names if set(requires) <= set(HEADS.find(name).provides))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        head = HEADS.build(dict(type=name), width=WIDTH, classes=CLASSES)
        labels = torch.arange(40) % CLASSES
        features = feature_maps(labels, 1).mean((3, 4))[:, 0]
        optimiser = torch.optim.SGD(head.parameters(), lr=0.1, momentum=0.9, weight_decay=0.05)
        for _ in range(100):
            optimiser.zero_grad()
            head.loss(head(features), features, labels).backward()
            optimiser.step()
    if hasattr(head, 'prototypes'):
        head.clips[:] = 0
        head.prototypes[:] = features.view(-1, CLASSES, WIDTH).transpose(0, 1)
    return head.eval().requires_grad_(False)


@pytest.fixture(scope='module')
def run():
    """Turn feature maps [N, S, D, T, V] into the outputs that the scorer with a name requires."""
    heads = {requires: trained_head(requires) for requires in map(needs, SCORERS.names())}

    def outputs(name, maps):
        head, features = heads[needs(name)], maps.mean((3, 4))
        streams = list(zip(features.unbind(1), maps.unbind(1)))
        extras = {
            extra: torch.stack([getattr(head, extra)(*stream) for stream in streams], 1)
            for extra in set(needs(name)) - {'linear'}
        }
        linear = None
        if 'linear' in needs(name):
            linear = tuple(torch.stack([part] * len(streams)) for part in head.linear())
        return Outputs(torch.stack([head(z) for z, _ in streams], 1), features, extras, linear)

    return outputs


def needs(name):
    return tuple(SCORERS.find(name).requires)


def build(name, **chosen):
    return SCORERS.build(dict(type=name, **chosen)).eval()


def fitted(name, train, labels, **chosen):
    scorer = build(name, **chosen)
    scorer.fit(train, labels)
    return scorer


def cycle(clips):
    return torch.arange(clips) % CLASSES


def from_logits(logits):
    return Outputs(logits[:, None], logits[:, None])


@every_scorer
def test_a_scorer_has_the_capabilities_that_it_declares(name, run):
    train, new = (run(name, feature_maps(labels)) for labels in (cycle(24), torch.full((5,), -1)))
    scorer = fitted(name, train, cycle(24))

    for declared, method in (scorer.has_class_scores, 'per_class'), (scorer.can_enroll, 'enroll'):
        assert declared == (getattr(type(scorer), method) is not getattr(base.Scorer, method))
    if scorer.has_class_scores:
        assert_close(scorer.per_class(new).amax(1), scorer(new)[1])
        assert (scorer.runner_up(new) < scorer(new)[1]).all()
    if scorer.can_enroll:
        scorer.enroll(new)
        assert (scorer(new)[0] == CLASSES).all()


@every_scorer
def test_a_clip_scores_the_same_alone_in_chunks_and_after_reloading(name, run, monkeypatch):
    train, test = (run(name, feature_maps(labels)) for labels in (cycle(24), cycle(7) - 1))
    scorer, reloaded = fitted(name, train, cycle(24)), build(name)
    reloaded.load_state_dict(scorer.state_dict())
    classes, scores = scorer(test)
    close = dict(rtol=1e-4, atol=1e-4)

    assert classes.shape == scores.shape == (7,) and scores.unique().numel() == 7
    assert not scores.requires_grad and scores.dtype == torch.float32
    assert_close(reloaded(test[3:4]), (classes[3:4], scores[3:4]), **close)
    monkeypatch.setattr(base, 'CLIPS_AT_ONCE', 3)
    assert_close(scorer(test), (classes, scores), **close)


@every_scorer
def test_a_fit_forgets_earlier_fits_and_changes_nothing_else(name, run):
    earlier, train = (run(name, feature_maps(cycle(n), s)) for n, s in ((9, 1), (16, 2)))
    kept, random = train.map(torch.clone), torch.get_rng_state()
    again = fitted(name, earlier, cycle(9).flip(0))

    with torch.inference_mode():
        again.fit(train, cycle(16))

    assert_close(again(train), fitted(name, train, cycle(16))(train), rtol=0, atol=0)
    assert_close(vars(train), vars(kept), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random)


@every_scorer
@pytest.mark.parametrize('streams', [1, 3])
def test_known_clips_outscore_unknown_ones_on_separable_data(name, streams, run):
    labels = torch.arange(100) % (CLASSES + 1) - 1
    scorer = fitted(name, run(name, feature_maps(cycle(320), streams)), cycle(320))
    metrics = open_set_metrics(labels, *scorer(run(name, feature_maps(labels, streams))))
    # Not 100, because OpenMax doubts the outermost known clips by design.
    assert metrics['acc'] == 100 and metrics['auroc'] > 75


@every_scorer
@settings(derandomize=True, deadline=None, max_examples=5)
@given(
    labels=st.lists(st.integers(0, CLASSES - 1), min_size=1, max_size=12),
    order=st.permutations(range(5)),
    streams=st.integers(1, 3),
    scale=st.sampled_from([0.01, 1.0, 100.0]),
)
def test_any_fit_gives_finite_scores_in_the_order_of_the_clips(
    name, run, labels, order, streams, scale
):
    torch.manual_seed(0)
    labels, test = torch.tensor(labels), run(name, scale * feature_maps(cycle(5) - 1, streams))
    scorer = fitted(name, run(name, scale * feature_maps(labels, streams)), labels)

    classes, scores = scorer(test)

    assert scores.isfinite().all() and 0 <= classes.min() <= classes.max() < CLASSES
    assert_close(scorer(test[torch.tensor(order)])[1], scores[order], rtol=1e-3, atol=1e-3)


DEGENERATE = {
    'zero features': (cycle(8), torch.zeros_like),
    'duplicates': (cycle(8), lambda maps: maps[:1].expand_as(maps)),
    'classes with one clip or none': (torch.tensor([0, 0, 0, 2]), torch.clone),
    'one clip': (torch.tensor([1]), torch.clone),
    'wrong labels': (cycle(8), lambda maps: maps.roll(1, 0)),
    'huge logits': (cycle(8), lambda maps: 1e4 * maps),
    'one frame': (cycle(8), lambda maps: maps[..., :1, :]),
}


@every_scorer
@pytest.mark.parametrize('case', DEGENERATE)
def test_scores_are_finite_on_degenerate_input(name, case, run):
    labels, spoil = DEGENERATE[case]
    train, usual = spoil(feature_maps(labels)), feature_maps(cycle(5) - 1)
    scorer = fitted(name, run(name, train), labels)
    for maps in (train, usual, 0 * usual, 1e4 * usual, -usual):
        classes, scores = scorer(run(name, maps))
        assert scores.isfinite().all() and 0 <= classes.min() <= classes.max() < CLASSES


def test_one_known_class_is_refused():
    with pytest.raises(InputError, match='at least two'):
        build('SoftMax')(from_logits(torch.zeros(3, 1)))


@pytest.mark.parametrize(
    'name, setting, value',
    [
        ('CrossMax', 'k', 0),
        ('CrossMax', 'form', 'safe'),
        ('CNE', 'streams', 'median'),
        ('SoftMax', 'stream', 'bone'),
        ('KNN', 'k', 2.5),
        ('Energy', 'temperature', 0),
        ('GEN', 'gamma', math.nan),
        ('ReAct', 'percentile', 100),
        ('ASH', 'variant', 'r'),
    ],
)
def test_a_wrong_setting_is_named(name, setting, value):
    with pytest.raises(InputError, match=f"{name}'s {setting}"):
        build(name, **{setting: value})


def test_a_missing_stream_or_linear_head_is_named():
    train = from_logits(torch.randn(4, CLASSES))
    with pytest.raises(InputError, match='stream 2'):
        fitted('CNE', train, cycle(4), streams=2)
    with pytest.raises(InputError, match='linear heads'):
        fitted('ViM', train, cycle(4))


@either_form
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0, 2, width=32), st.sampled_from([0, 1, 30, 1e6]), st.integers(2, 9))
def test_the_refinement_is_finite_and_keeps_the_class(form, distance, scale, classes):
    logits = scale * torch.randn(4, 3, classes)
    angle = 2 * math.asin(distance / 2)
    bank, query = (torch.tensor([math.cos(a), math.sin(a)]).expand(4, 3, 2) for a in (0, angle))
    scorer = fitted('CrossMax', Outputs(logits, bank), cycle(4), form=form)

    found, scores = scorer(Outputs(logits, query))

    assert torch.equal(found, logits.mean(1).argmax(1)) and scores.isfinite().all()
    assert refine(logits, torch.full((4,), distance), form).isfinite().all()


@either_form
def test_the_refined_score_is_the_log_odds_of_the_refined_logits(form):
    logits, distance = torch.randn(6, 3, 5).double(), torch.linspace(0.05, 0.95, 6).double()
    for clip, d, score in zip(logits, distance, refine(logits, distance, form)):
        top, refined = clip.mean(0).argmax(), d * d * clip
        if form == 'release':
            refined[:, top] = refined[:, torch.arange(5) != top].logsumexp(1)
        refined[:, top] += (1 / d - 1).log()
        assert_close(score.sigmoid(), refined.mean(0).softmax(0)[top])


def test_the_default_refinement_falls_with_distance_beyond_one_too():
    distances = torch.linspace(0, 2, 201)
    assert (refine(torch.randn(1, 3, 5).expand(201, -1, -1), distances, 'release').diff() < 0).all()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 12), st.integers(1, 300), st.integers(1, 10), st.sampled_from([2, 100]))
def test_the_tiled_search_is_exact_with_ties_and_ragged_tiles(queries, rows, k, spread):
    queries, bank = (torch.randint(-spread, spread, (n, 3)).float() for n in (queries, rows))
    with patch.multiple(search, QUERIES=5, ROWS=32, CHUNK=4):
        values, found = search.largest_products(queries, bank, k)

    products = queries @ bank.T
    assert torch.equal(values, products.topk(min(k, rows)).values)
    assert torch.equal(values, products.gather(1, found)) and found.sort().values.diff().all()


def test_a_large_bank_is_searched_exactly():
    bank, queries = F.normalize(torch.randn(10_001, 8)), F.normalize(torch.randn(20, 8))
    expected = torch.cdist(queries.double(), bank.double()).topk(3, largest=False)
    distances, nearest = search.neighbours(queries.requires_grad_(), bank, 3)
    assert_close((distances, nearest), (expected.values[:, ::2].float(), expected.indices[:, 0]))


@pytest.mark.parametrize('streams', ['mean', 'min', 'max', 0, 2])
@pytest.mark.parametrize('k', [1, 3, 99])
def test_cne_is_the_distance_to_the_kth_neighbour(streams, k):
    bank, queries, labels = torch.randn(20, 3, 5), torch.randn(9, 3, 5), torch.arange(20)
    queries[0] = 2 * bank[4]
    gaps = (F.normalize(queries, dim=2)[:, None] - F.normalize(bank, dim=2)).norm(dim=3)
    gaps = gaps[..., [streams]] if streams in (0, 2) else gaps
    pool = dict(min=torch.amin, max=torch.amax).get(streams, torch.mean)
    scorer = fitted('CNE', Outputs(bank, bank), labels, k=k, streams=streams)

    expected = gaps.amin(2).argmin(1), -pool(gaps.kthvalue(min(k, 20), 1).values, 1)
    assert_close(scorer(Outputs(queries, queries)), expected)


@pytest.mark.parametrize('form, k', [('release', 3), ('paper', 1)])
def test_crossmax_matches_the_reference(shared, form, k):
    vectors = load_vectors(shared)
    bank, queries, logits, edge = (
        vectors[key].transpose(0, 1).double()
        for key in ('cne.bank', 'cne.query', 'refine.logits', 'edge.logits')
    )
    train, test = (Outputs(None, bank), vectors['cne.bank_label']), Outputs(logits, queries)
    close = dict(atol=1e-5, rtol=0, check_dtype=False)

    distances = [-fitted('CNE', *train, k=k, streams=stream)(test)[1] for stream in range(3)]
    assert_close(torch.stack(distances), vectors[f'cne.dist_k{k}'], **close)
    assert_close(fitted('CNE', *train, streams='min')(test)[0], vectors['cne.nn_label'])
    expected = vectors['refine.label'], vectors[f'refine.safe_{form}_logodds']
    assert_close(fitted('CrossMax', *train, k=k, form=form)(test), expected, **close)
    at_edges = refine(edge, vectors['edge.d'], form)
    assert_close(at_edges, vectors[f'edge.safe_{form}_logodds'], **close)
    assert_close(build('SoftMax')(test)[1].sigmoid(), vectors['refine.ensemble_score'], **close)


def test_evidence_matches_the_reference(shared):
    vectors = load_vectors(shared)
    scores = build('Evidence')(from_logits(vectors['dear.logits']))[1]
    assert_close((-scores).sigmoid(), vectors['dear.uncertainty'])


def test_the_logit_scorers_follow_their_formulae():
    streams = 6 * torch.randn(9, 3, 5).double()
    logits = streams.mean(1)
    p, likeliest = logits.softmax(1), logits.softmax(1).topk(3).values
    for scorer, expected in [
        (build('SoftMax'), p.amax(1).logit()),
        (build('MaxLogit'), logits.amax(1)),
        (build('Energy', temperature=2), 2 * (logits / 2).exp().sum(1).log()),
        (build('Evidence'), (1 - 5 / (logits.clamp(-10, 10).exp() + 1).sum(1)).logit()),
        (build('GEN', top=3), -((likeliest * (1 - likeliest)) ** 0.1).sum(1)),
    ]:
        assert_close(scorer(Outputs(streams, streams)), (p.argmax(1), expected))


def test_softmax_can_read_one_stream_alone():
    logits = torch.randn(9, 3, 5)
    alone = build('SoftMax')(from_logits(logits[:, 1]))
    assert_close(build('SoftMax', stream=1)(Outputs(logits, logits)), alone)


@pytest.mark.parametrize('name', ['SoftMax', 'GEN'])
def test_probabilities_that_round_to_one_keep_their_order(name):
    logits = torch.tensor([[30.0, 0], [40, 0], [50, 0]])
    assert (build(name)(from_logits(logits))[1].diff() > 0).all()


def test_the_feature_scorers_follow_their_formulae():
    labels, weights, biases = cycle(80), torch.randn(2, CLASSES, 3), torch.randn(2, CLASSES)
    features = torch.randn(90, 2, 3) + torch.randn(CLASSES, 2, 3)[cycle(90)]
    logits = torch.einsum('nsd,skd->nsk', features, weights) + biases
    outputs = Outputs(logits, features, linear=(weights, biases))
    (bank, z), (seen, m) = features.flatten(1).split(80), logits.mean(1).split(80)
    cosines, weight = F.normalize(z) @ F.normalize(bank).T, torch.cat(list(weights), 1) / 2

    def mahalanobis(gaps, rows):
        return (gaps @ rows.T.cov(correction=0).inverse() * gaps).sum(-1)

    means = bank.view(-1, CLASSES, 6).mean(0)
    nearest = mahalanobis(z[:, None] - means, bank - means[labels]).amin(1)
    origin = -weight.pinverse() @ biases.mean(0)
    minor = torch.linalg.svd(bank - origin).Vh[3:].T
    trained, residual = (((rows - origin) @ minor).norm(dim=1) for rows in (bank, z))
    margins = (m.amax(1, keepdim=True) - m) / (weight[m.argmax(1), None] - weight).norm(dim=2)
    expected = dict(
        KNN=-(2 - 2 * cosines).sqrt().kthvalue(10).values,
        NNGuide=m.logsumexp(1) * (seen.logsumexp(1) * cosines).topk(10).values.mean(1),
        Mahalanobis=-nearest,
        RelativeMahalanobis=mahalanobis(z - bank.mean(0), bank) - nearest,
        ViM=m.logsumexp(1) - seen.amax(1).mean() / trained.mean() * residual,
        FDBD=margins.nanmean(1) / (z - bank.mean(0)).norm(dim=1),
    )
    found = {name: fitted(name, outputs[:80], labels)(outputs[80:])[1] for name in expected}
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_vim_s_origin_stays_near_when_the_weights_sum_to_zero():
    weights, biases, features = torch.randn(1, 5, 8), torch.randn(1, 5), torch.randn(40, 1, 8)
    weights -= weights.mean(1)
    train = Outputs(features @ weights[0].T + biases, features, linear=(weights, biases))
    assert fitted('ViM', train, cycle(40)).origin.norm() < 10


def test_few_clips_shrink_the_covariance_as_scikit_learn_does():
    rows = torch.randn(10, 16).double() * torch.arange(16)
    expected = torch.from_numpy(ledoit_wolf(rows.numpy(), assume_centered=True)[0])
    assert_close(covariance(rows, shrink=True), expected, rtol=1e-5, atol=0)


def test_the_weibull_fit_equals_scipy_s_whatever_the_padding():
    samples = weibull_min.rvs(4, scale=2, size=20, random_state=0)
    logs = torch.tensor(np.stack([samples, samples])).log()
    logs[1, 12:] = math.nan
    for used, shape, log_scale in zip((20, 12), *fit_weibull(logs)):
        expected = weibull_min.fit(samples[:used], floc=0)[::2]
        assert (float(shape), math.exp(log_scale)) == pytest.approx(expected, rel=1e-3)


def test_openmax_gives_the_unknown_class_a_share_of_the_top_logits():
    train = 9 * F.one_hot(cycle(120)) + torch.randn(120, CLASSES)
    scorer = fitted('OpenMax', from_logits(train), cycle(120), shared=False)
    rows = train[cycle(120) == 0].double()
    tail = (rows - rows.mean(0)).norm(dim=1).topk(20).values + 1e4
    clip = torch.tensor([9.5, 1.5, -0.5, -1.0])
    distance = (clip - rows.mean(0)).norm() + 1e4
    shape, log_scale = fit_weibull(((tail - tail.min() + 1e4) / 1e4).log()[None])
    cdf = weibull_min.cdf((distance - tail.min() + 1e4) / 1e4, shape, scale=log_scale.exp()).item()
    taken = clip * torch.tensor([cdf, 2 / 3, 1 / 3, 0])

    assert 0.1 < cdf < 0.9
    assert_close(scorer(from_logits(clip[None]))[1][0], (clip - taken).logsumexp(0) - taken.sum())


@pytest.mark.parametrize('clips, tail', [(64, 3), (400, 8), (800, None)])
def test_openmax_s_small_classes_share_the_tail_of_all_distances(clips, tail):
    train = 20 * F.one_hot(cycle(clips)) + torch.randn(clips, CLASSES)
    by_class = train.view(-1, CLASSES, CLASSES)
    distances = (by_class - by_class.mean(0)).norm(dim=2)
    starts = distances.flatten().topk(tail) if tail else distances.topk(20, 0)

    weibulls = fitted('OpenMax', from_logits(train), cycle(clips)).weibulls

    assert_close(weibulls[:, 0], starts.values[-1].expand(CLASSES))


@pytest.mark.parametrize(
    'name, chosen, shaped',
    [
        ('ReAct', dict(percentile=25), [1, 2.5, 2, 2.5]),
        ('SCALE', dict(percentile=50), [z * math.exp(10 / 7) for z in (1, 4, 2, 3)]),
        ('ASH', dict(percentile=50, variant='p'), [0, 4, 0, 3]),
        ('ASH', dict(percentile=50, variant='b'), [0, 5, 0, 5]),
        ('ASH', dict(percentile=50, variant='s'), [z * math.exp(10 / 7) for z in (0, 4, 0, 3)]),
        ('ASH', dict(percentile=99, variant='p'), [0, 4, 0, 0]),
    ],
)
def test_activation_shaping_is_the_energy_of_each_stream_s_shaped_features(name, chosen, shaped):
    weights, biases, sizes = torch.randn(2, 3, 4) / 9, torch.randn(2, 3), torch.tensor([[1], [10]])

    def outputs(rows):
        features = torch.tensor(rows).float()[:, None] * sizes
        logits = torch.einsum('nsd,skd->nsk', features, weights) + biases
        return Outputs(logits, features, linear=(weights, biases))

    scorer = fitted(name, outputs([[0, 9, 4, 1], [3, 5, 7, 8]]), cycle(2), **chosen)
    test = outputs([[1, 4, 2, 3]])

    expected = test.logits.mean(1).argmax(1), outputs([shaped]).logits.mean(1).logsumexp(1)
    assert_close(scorer(test), expected)


def test_mcdv_asks_the_steadiest_half_of_the_other_classes():
    means = torch.eye(5)[[0, 0, 0, 1]]
    variances = torch.tensor([[1, 1, 1, 1, 1], [1, 9, 1, 5, 2], [1, 1, 99, 1, 99], [1, 2, 3, 4, 5]])
    train = replace(
        from_logits(means), extras=dict(dropout=torch.stack([means, variances], 1)[:, None])
    )

    classes, scores = fitted('MCDV', train, torch.tensor([0, 0, 3, 1]))(train)

    assert classes.tolist() == [0, 0, 0, 1]
    assert_close(scores, -torch.tensor([1, 1.5, 99, 13 / 4]).log())


def test_humpty_links_neighbours_in_time_and_in_meaning():
    nodes = torch.eye(2)[[0, 1, 0, 1, 0, 1]]
    apart = (torch.arange(6)[:, None] - torch.arange(6)).abs()
    assert torch.equal(adjacency(nodes).bool(), (apart != 3) & (apart != 5))


def test_humpty_learns_to_rebuild_its_training_clips(run):
    train = run('Humpty', feature_maps(cycle(64)))
    brief, long = (fitted('Humpty', train, cycle(64), steps=n)(train)[1] for n in (1, 100))
    assert long.mean() > 0.6 * brief.mean()
