"""``OpenSetClassifier`` among scikit-learn's tools. Postures mostly stand in for training."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn
from fitted import KNOWN, NEW, UNTRAINED, acted
from postures import act, make_model, nobody
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import mmossar
from mmossar import InputError, OpenSetClassifier
from mmossar.datasets.synthetic import LAYOUT

FIT = inspect.signature(mmossar.fit)
POSTURES = np.arange(18) % 3
CLIPS = [act(posture, 10 + seed, seed) for seed, posture in enumerate(POSTURES)]
NAMES, GROUPS = np.array(['a', 'b', 'c'])[POSTURES], np.arange(18) // 6


@pytest.fixture
def fits(monkeypatch):
    """Each call's arguments to a ``fit`` whose k-th label is posture k, unless ``seed`` is 1."""
    calls = []

    def fit(*args, **settings):
        calls.append(given := FIT.bind(*args, **settings).arguments)
        return make_model(sorted({*given['labels']}, reverse=given['seed'] == 1))

    monkeypatch.setitem(vars(mmossar), 'fit', fit)
    return calls


def classifier(**settings):
    return OpenSetClassifier('coco17', **settings)


def test_its_parameters_and_their_defaults_are_those_of_fit():
    ours, theirs = (
        {name: each.default for name, each in signature.parameters.items() if name not in others}
        for signature, others in (
            (inspect.signature(OpenSetClassifier), {'unknown_label'}),
            (FIT, {'clips', 'labels', 'groups', 'false_alarms'}),
        )
    )

    assert ours == theirs | dict(verbose=False)


def test_every_parameter_reaches_fit(fits):
    settings = {name: object() for name in classifier().get_params() if name != 'unknown_label'}

    OpenSetClassifier(**settings).fit(CLIPS, NAMES)

    assert settings.items() < fits[0].items()


@pytest.mark.parametrize(
    ('labels', 'given', 'unknown', 'kind'),
    [
        (NAMES, None, 'unknown', 'U'),
        (NAMES.tolist(), '?', '?', 'U'),
        (NAMES.astype(object), None, 'unknown', 'O'),
        (POSTURES, None, -1, 'i'),
        (POSTURES.astype(np.uint8), None, -1, 'i'),
        (POSTURES.astype(np.uint8), 255, 255, 'u'),
        (POSTURES.astype(np.uint64), None, -1, 'i'),
        (POSTURES.astype(np.int8), 1000, 1000, 'i'),
        (POSTURES.astype(np.float32), None, -1, 'f'),
    ],
)
def test_predictions_keep_the_labels_type_so_that_metrics_work(labels, given, unknown, kind, fits):
    fitted = classifier(unknown_label=given).fit(CLIPS, labels)
    truths = [*np.asarray(labels)[:3].tolist(), unknown, unknown]

    found = fitted.predict([*CLIPS[:3], act(9), nobody(4)])

    assert (found.tolist(), found.dtype.kind, fitted.unknown_label_) == (truths, kind, unknown)
    assert accuracy_score(truths, found) == 1 and confusion_matrix(truths, found).trace() == 5
    assert fitted.classes_.dtype == np.asarray(labels).dtype


def test_scores_rank_known_clips_first_and_their_sign_is_the_decision(fits):
    fitted, clips = classifier().fit(CLIPS, NAMES), [*CLIPS[:3], act(9), act(8), nobody(4)]

    scores, margins = fitted.score_samples(clips), fitted.decision_function(clips)

    assert roc_auc_score([1, 1, 1, 0, 0, 0], scores) == 1 and scores.argmin() == 5
    assert margins == pytest.approx(scores - fitted.model_.threshold)
    assert ((margins < 0) == (fitted.predict(clips) == 'unknown')).all()


def test_score_counts_a_new_label_as_right_only_if_it_is_rejected(fits):
    fitted = classifier().fit(CLIPS, NAMES)
    clips, labels = [act(0), act(9), act(1), act(9), act(2)], ['a', 'new', 'new', 'b', 'a']

    assert fitted.score(clips, labels) == 0.4
    assert fitted.score(clips, labels, sample_weight=[0, 3, 1, 0, 0]) == 0.75


def test_clips_with_the_unknown_label_are_tested_but_never_trained_on(fits):
    clips, labels = [*CLIPS, *(act(9, seed=seed) for seed in range(3))], [*POSTURES, -1, -1, -1]
    marked = classifier(unknown_label=-1)

    found = cross_val_score(
        marked, clips, labels, cv=3, scoring='f1_macro', params=dict(groups=np.arange(21))
    )

    assert found.tolist() == [1, 1, 1]
    for call in fits:
        assert len(call['clips']) == 12 and call['labels'] == POSTURES[call['groups']].tolist()


@pytest.mark.parametrize(
    ('labels', 'unknown', 'message'),
    [
        (POSTURES - 1, None, 'y has the label -1'),
        (['unknown', *NAMES[1:]], None, "set unknown_label='unknown'"),
        (NAMES, -1, 'Give a string'),
        (POSTURES, 'other', 'Give a number'),
    ],
)
def test_an_unknown_label_that_would_mislead_is_refused(labels, unknown, message, fits):
    with pytest.raises(InputError, match=message):
        classifier(unknown_label=unknown).fit(CLIPS, labels)


@pytest.mark.parametrize(
    'clips',
    [CLIPS, np.array(CLIPS, object), np.array([clip[:10] for clip in CLIPS])],
    ids=['list', 'ragged', 'stacked'],
)
def test_a_grid_search_over_a_pipeline_finds_the_better_setting(clips, fits):
    doubled = FunctionTransformer(lambda clips: [2 * clip for clip in clips])
    search = GridSearchCV(
        make_pipeline(doubled, classifier()), dict(opensetclassifier__seed=[1, 0]), cv=GroupKFold(3)
    )

    search.fit(clips, NAMES, groups=GROUPS, opensetclassifier__groups=GROUPS)

    assert search.cv_results_['mean_test_score'] == pytest.approx([1 / 3, 1])
    assert search.predict(clips).tolist() == NAMES.tolist()
    assert [len({*call['groups']}) for call in fits] == [2] * 6 + [3]
    assert fits[-1]['clips'][0] == pytest.approx(2 * clips[0])


def test_groups_are_routed_to_the_splitter_and_to_fit(fits):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline, params = make_pipeline(classifier()), dict(groups=GROUPS)
        found = cross_val_predict(pipeline, CLIPS, NAMES, cv=LeaveOneGroupOut(), params=params)

    assert found.tolist() == NAMES.tolist()
    assert [{*call['groups']} for call in fits] == [{1, 2}, {0, 2}, {0, 1}]


class OfRows(OpenSetClassifier):
    """Takes the tables that scikit-learn's checks make, a row being a pose."""

    def _predictions(self, X):
        return super()._predictions([np.resize(row, (1, 17, 2)) + act(0, 1) for row in np.array(X)])

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


# The others need a table of features, a score for each class, real learning, or scores in float64.
@pytest.mark.parametrize(
    'check',
    [
        'estimator_cloneable',
        'estimator_repr',
        'valid_tag_types',
        'mixin_order',
        'no_attributes_set_in_init',
        'parameters_default_constructible',
        'do_not_raise_errors_in_init_or_set_params',
        'get_params_invariance',
        'set_params',
        'dont_overwrite_parameters',
        'estimators_overwrite_params',
        'estimators_fit_returns_self',
        'estimators_unfitted',
        'estimators_pickle',
        'estimators_dtypes',
        'dict_unchanged',
        'fit_score_takes_y',
        'fit_idempotent',
        'fit_check_is_fitted',
        'pipeline_consistency',
        'readonly_memmap_input',
        'supervised_y_2d',
        'requires_y_none',
        'methods_sample_order_invariance',
    ],
)
def test_scikit_learns_own_checks(check, fits):
    getattr(estimator_checks, f'check_{check}')('OpenSetClassifier', OfRows('coco17'))


def test_a_real_fit_predicts_as_its_model_does_and_pickles():
    (clips, labels, people), (new, _, _) = acted(range(3), KNOWN[:2]), acted([5], [*KNOWN, NEW])
    fitted = OpenSetClassifier(LAYOUT, accept=0.5, fps=30, options=UNTRAINED)

    fitted.fit(clips, labels, groups=people)

    expected = [each.label or 'unknown' for each in fitted.model_.predict(new, fps=30)]
    assert pickle.loads(pickle.dumps(fitted)).predict(new).tolist() == expected
    assert (fitted.model_.accept, fitted.model_.fps, is_classifier(fitted)) == (0.5, 30, True)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(new)
