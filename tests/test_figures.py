import io
import math
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgba
from sklearn.metrics import roc_auc_score, silhouette_score

from mmossar import visualization
from mmossar.evaluation import open_set_metrics, roc_curve
from mmossar.evaluation.metrics import area
from mmossar.utils.errors import InputError
from mmossar.visualization.embeddings import GREY
from mmossar.visualization.scores import thinned

LABELS = np.tile([0, 1, 2, -1], 50)


def scored(gap, labels=LABELS):
    rng = np.random.default_rng(0)
    classes = np.where(rng.random(len(labels)) < 0.8, labels.clip(0), 0)
    return labels, classes, rng.normal(size=len(labels)) + gap * (labels >= 0)


def words(figure):
    text = io.StringIO()
    with matplotlib.rc_context({'svg.fonttype': 'none'}):
        figure.savefig(text, format='svg')
    return [node.text for node in ElementTree.fromstring(text.getvalue()).findall('.//{*}text')]


def drawn_area(line):
    return area(line.get_xydata().T / 100)


def test_the_overview_has_a_histogram_for_each_entry_and_their_roc_curves():
    results = dict(weak=scored(0.5), strong=scored(3))

    figure = visualization.overview(results, 'A title')

    assert [axes.get_title() for axes in figure.axes] == ['weak', 'strong', 'ROC']
    assert 'A title' in words(figure)
    expected = [100 * roc_auc_score(LABELS >= 0, scores) for *_, scores in results.values()]
    assert [drawn_area(line) for line in figure.axes[-1].lines] == pytest.approx(expected, abs=0.1)


def test_drawing_never_loads_pyplot():
    code = (
        'import io, sys; from mmossar.visualization import overview;'
        'overview({"a": ([0, -1], [0, 0], [2, 1])}, "t").savefig(io.BytesIO());'
        'sys.exit("matplotlib.pyplot" in sys.modules)'
    )
    assert subprocess.run([sys.executable, '-c', code]).returncode == 0


def test_the_area_under_each_curve_is_its_metric():
    figure = visualization.curves(dict(one=scored(1)))

    metrics = open_set_metrics(*scored(1))
    expected = [metrics[name] for name in ('auroc', 'aupr', 'oscr')]
    assert [drawn_area(axes.lines[0]) for axes in figure.axes] == pytest.approx(expected, abs=0.1)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(clips=st.integers(1, 10_000), gap=st.floats(-3, 3), digits=st.integers(0, 6))
def test_a_thinned_curve_is_short_and_keeps_its_ends_and_area(clips, gap, digits):
    labels, classes, scores = scored(gap, np.tile([0, -1], clips))
    whole = roc_curve(labels, classes, scores.round(digits))

    x, y = thinned(whole)

    assert len(x) <= 1002
    assert (x[0], y[0], x[-1], y[-1]) == (0, 0, 1, 1)
    assert area((x, y)) == pytest.approx(area(whole), abs=0.05)


@pytest.mark.parametrize(
    'scores',
    [scored(2)[2], np.zeros(200), np.full(200, 1e20), np.r_[np.inf, -np.inf, 1e30, np.arange(197)]],
    ids=['usual', 'zero', 'constant', 'stray'],
)
def test_each_side_of_a_histogram_has_unit_area(scores):
    (axes,) = visualization.histograms(dict(one=(LABELS, LABELS, scores))).axes

    outlines = [side.get_paths()[0].vertices.T for side in axes.collections]
    assert [abs(area(outline)) for outline in outlines] == pytest.approx([100, 100])


def test_curves_say_so_when_there_is_no_unknown_clip():
    figure = visualization.overview(dict(closed=scored(1, LABELS.clip(0))), '')

    assert 'needs known and unknown clips' in words(figure)
    assert len(figure.axes[0].collections) == 1


def test_nan_scores_are_refused():
    with pytest.raises(InputError, match='NaN'):
        visualization.overview(dict(broken=([0, -1], [0, 0], [1, math.nan])), '')


def test_a_radar_has_one_scale_and_leaves_a_gap_for_a_missing_value():
    series = dict(steady=[90, 90, 90, 90], rising=[80, 85, 90, math.nan])

    figure = visualization.radars(dict(panel=series), list('abcd'))

    steady, rising = (np.hypot(*line.get_xydata().T) for line in figure.axes[0].lines[-2:])
    assert steady == pytest.approx([rising[2]] * 5)
    assert rising[1] - rising[0] == pytest.approx(rising[2] - rising[1])
    assert rising[0] < rising[1] and np.isnan(rising[3])
    assert 'rings from 80 to 90' in words(figure)


def test_bars_are_grouped_and_labelled():
    figure = visualization.bars(dict(panel=dict(cne=[91, 82], softmax=[73, 64])), ['joint', 'bone'])

    patches = sorted(figure.axes[0].patches, key=lambda bar: bar.get_x())
    assert [bar.get_height() for bar in patches] == [91, 73, 82, 64]
    assert {'91.0', '64.0', 'joint', 'softmax'} <= set(words(figure))


def test_tsne_keeps_classes_apart_whatever_the_features_length():
    rng = np.random.default_rng(0)
    labels = LABELS[:40]
    features = (np.eye(4)[labels] + 0.05 * rng.normal(size=(40, 4))) * rng.uniform(1, 99, (40, 1))

    points = visualization.tsne(features)

    assert silhouette_score(points, labels) > 0.7
    assert np.array_equal(points, visualization.tsne(features))
    unknown, known = visualization.embedding_maps(dict(a=points), labels).axes[0].collections
    assert np.allclose(unknown.get_offsets(), points[labels < 0])
    assert np.allclose(unknown.get_facecolor(), to_rgba(GREY))
    assert len(np.unique(known.get_facecolor(), axis=0)) == 3


@pytest.mark.parametrize('features', [np.ones((9, 4)), np.zeros((9, 4)), np.eye(2), np.eye(3)[:1]])
def test_tsne_takes_collapsed_features_and_very_few_clips(features):
    points = visualization.tsne(features)

    assert points.shape == (len(features), 2) and np.isfinite(points).all()


@pytest.mark.parametrize('name', [r'$\bad{$', r'a\$b$', '<b>&', '_hidden', 'bell\a'])
def test_names_stay_text_in_every_figure(name):
    figures = {
        visualization.overview({name: scored(1)}, name): 3,
        visualization.radars({name: {name: [1, 2, 3]}}, [name, 'b', 'c']): 3,
        visualization.bars({name: {name: [1]}}, [name]): 3,
        visualization.embedding_maps({name: np.eye(2)}, np.array([0, -1])): 1,
    }
    for figure, times in figures.items():
        assert words(figure).count(name.replace('\a', ' ')) == times


@pytest.mark.parametrize('values', [[40, 99.5, 71], [100, 100, 100], [99.5, 99.9, 100], [0, 0, 97]])
def test_a_radars_rings_enclose_per_cents_and_stop_at_100(values):
    (axes,) = visualization.radars(dict(panel=dict(mine=values)), list('abc')).axes

    (scale,) = (text.get_text().split() for text in axes.texts if 'rings' in text.get_text())
    low, high = float(scale[2]), float(scale[4])
    assert 0 <= low <= min(values) and max(values) <= high <= 100 and low < high
