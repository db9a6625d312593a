import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from method_vectors import load_vectors
from sklearn import metrics as sk

from mmossar.evaluation import open_set_metrics, oscr_curve, pr_curve, roc_curve
from mmossar.registry import METRICS
from mmossar.utils.errors import InputError

repeatable = settings(derandomize=True, deadline=None, max_examples=100)


@st.composite
def predictions(draw):
    """Labels, classes and scores with many ties, and at least one known and one unknown clip."""
    score = st.integers(-3, 3).map(float) | st.floats(-1e30, 1e30)
    known, unknown = (
        draw(st.lists(st.tuples(label, st.integers(0, 2), score), min_size=1, max_size=30))
        for label in (st.integers(0, 2), st.just(-1))
    )
    return [np.array(column) for column in zip(*known, *unknown)]


@repeatable
@given(predictions())
def test_the_metrics_equal_scikit_learn_s(clips):
    labels, classes, scores = clips
    known = labels >= 0
    precision, recall, _ = sk.precision_recall_curve(~known, -scores)
    false, true, _ = sk.roc_curve(known, scores, drop_intermediate=False)
    demoted = np.where(known & (classes != labels), -1e31, scores)
    expected = dict(
        auroc=sk.roc_auc_score(known, scores),
        aupr=sk.auc(recall, precision),
        acc=sk.accuracy_score(labels[known], classes[known]),
        fpr95=false[true >= 0.95].min(),
        oscr=sk.roc_auc_score(known, demoted),
    )

    found = open_set_metrics(*clips)

    assert {name: found[name] / 100 for name in expected} == pytest.approx(expected, abs=1e-12)
    np.testing.assert_allclose(roc_curve(*clips), (false, true))
    np.testing.assert_allclose(pr_curve(*clips), (recall[::-1], precision[::-1]))


@repeatable
@given(predictions())
def test_only_the_ranking_matters_not_the_scale_or_the_order_of_clips(clips):
    labels, classes, scores = (column[::-1] for column in clips)
    ranks = np.unique(scores, return_inverse=True)[1]
    assert open_set_metrics(labels, classes, ranks) == pytest.approx(open_set_metrics(*clips))


@pytest.mark.parametrize('known', [20, 60, 100, 1140])
def test_exactly_95_per_cent_of_known_clips_is_enough(known):
    labels, scores = [0] * known + [-1], [*range(known), known // 20 - 0.5]
    assert open_set_metrics(labels, [0] * len(labels), scores)['fpr95'] == 0


def test_infinite_scores_rank_like_any_other():
    found = open_set_metrics([0, 0, -1, -1], [0] * 4, [np.inf, -np.inf, 0, -np.inf])
    assert found['auroc'] == 62.5


@pytest.mark.parametrize('labels, acc', [([0, 1], 50), ([-1, -1], None), ([], None)])
def test_a_metric_that_needs_both_kinds_of_clip_is_undefined_with_one(labels, acc):
    clips = labels, [0] * len(labels), range(len(labels))
    found = open_set_metrics(*clips, threshold=0)
    assert sorted(found) == METRICS.names() and found['acc'] == acc
    assert [found[name] for name in ('auroc', 'aupr', 'fpr95', 'oscr')] == [None] * 4
    assert [curve(*clips) for curve in (roc_curve, pr_curve, oscr_curve)] == [None] * 3


@pytest.mark.parametrize(
    'labels, scores, message',
    [
        ([0, -1], [1, np.nan], '1 of 2 scores are NaN'),
        ([0, -1], [1, 2, 3], 'shapes'),
        ([0, -1], [[1], [2]], 'shapes'),
        (['wave', 'clap'], [1, 2], 'must be numbers'),
        ([0, -1], ['high', 'low'], 'must be numbers'),
    ],
)
def test_wrong_input_is_refused(labels, scores, message):
    with pytest.raises(InputError, match=message):
        open_set_metrics(labels, [0, 0], scores)


def test_the_metrics_match_the_reference(shared):
    vectors = load_vectors(shared)
    found = open_set_metrics(*(vectors[f'metric.{key}'] for key in ('label', 'pred', 'score')))
    for key in ('auroc', 'aupr_unknown', 'acc', 'fpr95', 'oscr'):
        expected = float(vectors[f'metric.{key}'])
        assert found[key.removesuffix('_unknown')] / 100 == pytest.approx(expected, abs=1e-9)
