import base64
import csv
import html
import itertools
import json
import re
import shutil
import subprocess
import zlib
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from browser import seen_in_chromium
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from mmossar.benchmark.report import figures, sweeps, tables, write_report
from mmossar.benchmark.report.markup import latex, markdown, markdown_text, tex_text
from mmossar.benchmark.report.measures import confusions
from mmossar.benchmark.report.page import page
from mmossar.benchmark.report.published import published
from mmossar.benchmark.report.sheets import cells_csv, summary_csv
from mmossar.benchmark.report.studies import measure_grid
from mmossar.benchmark.report.wide import wide
from mmossar.benchmark.results import OWN, Cell, Embeddings, Keys, Result, Results, Sweep, Trial
from mmossar.cli import main
from mmossar.engine.config import compose
from mmossar.evaluation import register_metric
from mmossar.evaluation.catalogue import find_metric
from mmossar.registry import METRICS, SCORERS
from mmossar.utils.errors import InputError
from mmossar.utils.files import write_json

FIRST = Cell('main', 'ntu60', 'cs', '1', 'standard', 'ctrgcn', 'softmax', OWN, 1)
ACTIONS = np.arange(60) % 5
LABELS = np.where(ACTIONS < 3, ACTIONS, -1)
NAMES = ['=1+1', '<script>alert(1)</script>', 'sit', r'@\input{x} 5% $a_b$', '挥手 | "wave"']
AWKWARD = '-<i>$\\bad{$&#'


def cells(methods=('softmax', 'crossmax'), splits='12345', **changes):
    return [replace(FIRST, method=m, split=s, **changes) for m in methods for s in splits]


def keys(cell):
    key = str(zlib.crc32(repr(tuple(filter(None, astuple(cell)[1:]))).encode()))
    return Keys(key, key)


def result(cell):
    """Seeded scores that are best for crossmax, by a wide margin."""
    rng = np.random.default_rng(int(keys(cell).result))
    scores = rng.normal(size=60) + (LABELS >= 0) * (3 if cell.method == 'crossmax' else 0.5)
    classes = np.where(rng.random(60) < 0.8, ACTIONS % 3, 0)
    return Result(LABELS, classes, scores, ACTIONS, NAMES, 'SoftMax')


def auroc(cell):
    return 100 * roc_auc_score(LABELS >= 0, result(cell).scores)


def fill(folder, asked, missing=(), make=result):
    results = Results(folder)
    results.update_index({cell: keys(cell) for cell in asked})
    for cell in asked:
        if cell not in missing:
            results.save(keys(cell), make(cell))
    return results


@pytest.fixture
def grid_of(tmp_path):
    return lambda *args, baseline=None, **kw: measure_grid(fill(tmp_path, *args, **kw), baseline)


def summary(grid, metric='auroc', **where):
    lines = csv.DictReader(summary_csv(grid).splitlines())
    return [line for line in lines if line.items() >= dict(where, metric=metric).items()]


def shown(grid, study='main'):
    table = tables.means(grid.studies[study], grid.metrics)
    names = (row.name for each in grid.studies[study] for row in each.rows)
    return {name: dict(zip(table.header, row)) for name, row in zip(names, table.rows)}


@pytest.fixture(scope='module')
def report(tmp_path_factory):
    """A part-finished grid with every kind of figure and awkward names, through the command."""
    folder = tmp_path_factory.mktemp('grid')
    streams = ['softmax', 'cne_joint', 'cne_bone', 'softmax_joint', AWKWARD]
    asked = cells(streams, '123', study=AWKWARD)
    for dataset in ('ntu60', 'ntu120', 'smarthome'):
        asked += cells(splits='1', dataset=dataset)
    results = fill(folder, asked, missing=asked[-2:])
    features = np.random.default_rng(0).normal(size=(30, 2, 4))
    results.save(keys(FIRST), Embeddings(features, np.arange(30) * 2, ['joint', 'bone']))
    assert main(['report', str(folder)]) == 0
    return folder / 'report'


def test_means_and_paired_intervals_match_scipy_with_seeds_averaged_first(grid_of):
    grid = grid_of(cells(seed=1) + cells(seed=2))

    base, ours = (
        np.mean([[auroc(cell) for cell in cells([method], seed=s)] for s in (1, 2)], 0)
        for method in ('softmax', 'crossmax')
    )
    (line,) = summary(grid, method='crossmax')
    found = [float(line[name]) for name in ('mean', 'sd', 'splits', 'difference', 'low', 'high')]
    interval = stats.ttest_rel(ours, base).confidence_interval()
    expected = [ours.mean(), ours.std(ddof=1), 5, (ours - base).mean(), *interval]
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_best_is_the_lowest_where_lower_is_better(grid_of):
    grid = grid_of(cells())

    rows = shown(grid)
    assert [rows['crossmax'][name].style for name in ('O-AUROC', 'FPR@95 ↓')] == ['best', 'best']
    assert [rows['softmax'][name].style for name in ('O-AUROC', 'FPR@95 ↓')] == ['', '']
    table = tables.intervals(grid.studies['main'][0], grid.metrics)
    gap = table.rows[0][table.header.index('FPR@95 ↓')]
    assert gap.text.startswith('−') and gap.style == 'better'


def test_a_mean_over_fewer_splits_is_marked_unranked_and_paired_on_those_it_has(grid_of):
    grid = grid_of(cells(['softmax', 'rpl', 'crossmax']), missing=cells(['crossmax'], '15'))

    row = shown(grid)['crossmax']
    assert row['Cells'].text == '3/5'
    assert row['O-AUROC'][1:3] == row['O-AUROC against baseline'][1:3] == ('quiet', '†')
    (line,) = summary(grid, method='crossmax')
    gaps = [auroc(c) - auroc(replace(c, method='softmax')) for c in cells(['crossmax'], '234')]
    assert float(line['difference']) == pytest.approx(np.mean(gaps), abs=1e-4)
    assert (line['complete'], line['paired_splits']) == ('False', '3')
    assert '13 of 15 cells finished, 2 missing' in markdown(grid)
    assert 'not comparable' in markdown(grid) and 'not comparable' in latex(grid)
    assert cells_csv(grid).count(',False,') == 2


@pytest.mark.parametrize(
    ('asked', 'missing'),
    [
        (cells(seed=1) + cells(seed=2), cells(['crossmax'], '3', seed=2)),
        (cells(['softmax']) + cells(['crossmax'], '123'), []),
    ],
    ids=['a seed is missing', 'fewer splits were asked for'],
)
def test_other_uneven_means_are_marked(grid_of, asked, missing):
    rows = shown(grid_of(asked, missing))

    assert (rows['softmax']['O-AUROC'].mark, rows['crossmax']['O-AUROC'].mark) == ('', '†')


def test_one_split_has_no_spread_and_no_interval(grid_of):
    (line,) = summary(grid_of(cells(splits='1')), method='crossmax')

    assert line['difference'] and (line['sd'], line['low'], line['high']) == ('', '', '')


def test_two_families_of_splits_never_share_a_mean(grid_of):
    grid = grid_of(cells(splits=['1', '2', 'ten1', 'ten2', 'ten3']))

    found = [(line['family'], line['splits']) for line in summary(grid, method='softmax')]
    assert found == [('', '2'), ('ten', '3')]


@pytest.mark.parametrize(('labels', 'accuracy'), [(ACTIONS % 3, True), (np.full(60, -1), False)])
def test_an_undefined_metric_is_said_to_be_so(grid_of, labels, accuracy):
    grid = grid_of(cells(splits='123'), make=lambda cell: replace(result(cell), labels=labels))

    row = shown(grid)['crossmax']
    assert row['O-AUROC'].text == 'undefined'
    assert (row['C-ACC'].text != 'undefined') == accuracy
    assert [line['mean'] for line in summary(grid)] == ['', '']
    assert '>undefined<' in page(grid)


@pytest.mark.parametrize(
    ('changes', 'expected'),
    [
        ({}, '90.62'),
        (dict(study='any name', protocol='cv'), '94.14'),
        (dict(backbone='hdgcn', dataset='smarthome'), '84.32'),
        (dict(condition='noise'), '79.94'),
        (dict(split='ten1'), '94.61'),
        (dict(split='ten1', condition='noise'), None),
        (dict(split='dev1'), None),
        (dict(split='6'), None),
        (dict(backbone='ctrgcn_small'), None),
        (dict(dataset='utd'), None),
        (dict(scorer='KNN'), None),
    ],
)
def test_a_published_figure_stands_only_beside_its_own_setting(grid_of, changes, expected):
    cell = replace(FIRST, method='crossmax', **changes)
    grid = grid_of([cell])

    entry = shown(grid, cell.study)['crossmax+KNN' if 'scorer' in changes else 'crossmax'].get(
        'O-AUROC, published'
    )
    assert (entry and entry.text) == expected
    assert ('Peng et al.' in markdown(grid)) == bool(expected)


@pytest.mark.parametrize(('splits', 'mark'), [('12345', ''), ('123', '‡'), ('123456', '‡')])
def test_a_published_figure_is_marked_unless_its_splits_were_measured(grid_of, splits, mark):
    assert shown(grid_of(cells(splits=splits)))['softmax']['O-AUROC, published'].mark == mark


def record_configs(results, options):
    for cell, own in results.index().items():
        parts = dict(datasets=cell.dataset, backbones=cell.backbone, methods=cell.method)
        cfg = compose(options(cell), **parts, schedules='sgd')
        write_json(results.work_dir(own) / 'config.json', cfg.to_dict())


def test_a_setup_that_is_not_the_published_one_or_the_baselines_is_shown(tmp_path):
    results = fill(
        tmp_path, cells(['softmax', 'rpl'], '2') + cells(['crossmax'], '2', study='brief')
    )
    same = {'data.split': 2, 'data.store': '/elsewhere', 'randomness.seed': 7, 'log_level': 'ERROR'}
    record_configs(
        results, lambda c: same | {'train_cfg.max_epochs': 2 if c.study == 'brief' else 100}
    )

    grid = measure_grid(results, None)

    columns = 'O-AUROC, published', 'O-AUROC against baseline'
    assert [shown(grid)['rpl'][name].mark for name in columns] == ['‡', '']
    assert [shown(grid, 'brief')['crossmax'][name].mark for name in columns] == ['‡§', '§']
    for other in 'the baseline', 'the published setup':
        note = f'CrossMax against {other}: train_cfg.max_epochs is 2 (against 100).'
        assert note in markdown(grid) and tex_text(note) in latex(grid)
    assert 'max_epochs is 2' in summary(grid, study='brief')[0]['unlike_published']


def test_a_row_with_extra_data_is_marked_and_not_ranked(tmp_path):
    results = fill(tmp_path, cells(['crossmax', 'softmax'], '1'))
    record_configs(results, lambda cell: {'method.outliers': cell.method == 'crossmax'})

    rows = shown(measure_grid(results, None))

    assert list(rows) == ['softmax', 'crossmax'] and rows['crossmax']['O-AUROC'][1:3] == ('', '¶')


@pytest.mark.parametrize(('points', 'unlike'), [([0.1, 0.2], False), ([0.1, 0.2, 0.3], True)])
def test_equal_sweeps_are_one_setup_whatever_they_chose(points, unlike, tmp_path):
    asked, key = cells(splits='1'), 'optim_wrapper.optimizer.lr'
    results, entries = fill(tmp_path, asked), {}
    for sign, cell, rates in zip((1, -1), asked, ([0.1, 0.2], points)):
        trials = {
            json.dumps({key: rate}): Trial(Keys('a', f'{cell.method}{i}'), keys(cell))
            for i, rate in enumerate(rates)
        }
        entries[cell] = Sweep(find_metric('fpr95'), trials)
        for rate, trial in zip(rates, trials.values()):
            write_json(results.validation_file(trial.validation), sign * rate)
    results.update_index(entries)
    record_configs(results, lambda cell: {key: 0.1 if cell.method == 'softmax' else points[-1]})

    grid = measure_grid(results, None)

    assert shown(grid)['crossmax']['O-AUROC against baseline'].mark == '§' * unlike
    chosen = [row[1].text for row in sweeps.choices(grid, grid.studies['main'][0]).rows]
    assert chosen == ['lr=0.1 (1)', f'lr={points[-1]} (1)']


def test_the_best_varied_point_is_an_oracle_and_is_not_ranked(grid_of):
    points = [json.dumps({'a.weight': a, 'b.weight': b}) for a in (1, 2) for b in (3, 4)]
    varied = {point: cells(['crossmax'], '12', point=point) for point in points}
    grid = grid_of([*cells(['softmax', 'rpl'], '12'), *(c for own in varied.values() for c in own)])

    (comparison,), means = (
        grid.studies['main'],
        [np.mean([*map(auroc, c)]) for c in varied.values()],
    )
    bold = [name for name, row in shown(grid).items() if row['O-AUROC'].style == 'best']
    assert bold in (['softmax'], ['rpl'])
    ((name, point, *_),) = sweeps.oracle(comparison, grid.metrics).rows
    a, b = json.loads(points[np.argmax(means)]).values()
    assert (name.text, point.text) == ('CrossMax (oracle)', f'a.weight={a}, b.weight={b}')
    curve = sweeps.tested_curves(comparison, grid.metrics[0])['a.weight']['b.weight=4']
    assert curve == pytest.approx({'1': means[1], '2': means[3]})


def test_the_wide_table_has_data_sets_then_metrics_then_protocols(grid_of):
    settings = itertools.product(['ctrgcn', 'hdgcn'], ['ntu60', 'smarthome'], ['cs', 'cv'])
    asked = [cells(splits='12', backbone=b, dataset=d, protocol=p) for b, d, p in settings]

    lines = wide(grid_of([cell for own in asked for cell in own])).splitlines()

    rows = [
        re.sub(r'\\multicolumn{\d+}{.}|\\\w*|[{}]', '', x).split('&')
        for x in lines
        if x.endswith('\\')
    ]
    rows = [[text.strip() for text in row] for row in rows]
    assert rows[:3] == [
        ['', 'NTU60', 'Toyota Smarthome'],
        ['', *['O-AUROC', 'O-AUPR', 'C-ACC'] * 2],
        ['Method', *['CS', 'CV'] * 6],
    ]
    names = [row[0].partition(',')[0] for row in rows[3:]]
    assert names == ['CTR-GCN', 'SoftMax', 'CrossMax', 'HD-GCN', 'SoftMax', 'CrossMax']
    assert rows[-1][8] == f'{np.mean([*map(auroc, asked[-1][2:])]):.2f}'


def test_a_part_of_a_run_is_whole_on_its_own_splits(tmp_path):
    results = fill(tmp_path, cells(), missing=cells(splits='345'))

    grid = measure_grid(results, None, ['C-ACC', 'oscr'], dict(split=['1', '2']))

    assert [each.name for each in grid.headline] == ['acc', 'oscr'] and '†' not in markdown(grid)
    with pytest.raises(InputError, match='no metric hos'):
        measure_grid(results, None, ['hos'])


def test_published_figures_name_shipped_fragments():
    fragments = Path(__file__).parents[1] / 'configs' / '_base_'
    for dataset, _, condition, backbone, _, method in published():
        names = [f'datasets/{dataset}', f'backbones/{backbone}', f'methods/{method}']
        names += [f'conditions/{condition}'] * (condition != 'standard')
        assert all((fragments / f'{name}.py').exists() for name in names), names
    assert sum(found.table == 1 for found in published().values()) == 144


def test_published_figures_are_those_of_the_papers_first_table_for_each(shared):
    with (shared / 'spec' / 'published.csv').open() as file:
        lines = sorted(csv.DictReader(file), key=lambda line: -int(line['table']))
    expected = {}
    for line in lines:
        ten = line['condition'] == '10-known'
        place = line['dataset'], line['protocol'], 'standard' if ten else line['condition']
        key = *place, line['backbone'], 'ten' * ten, line['method'].lower().replace('-', '')
        expected[key] = {name: float(line[name]) for name in ('auroc', 'aupr', 'acc')}

    assert {key: found.metrics for key, found in published().items()} == expected


def test_a_study_without_the_baseline_borrows_it_from_the_same_setting_alone(grid_of):
    asked = cells(['softmax']) + cells(['crossmax'], '123', study='more')
    asked += cells(['crossmax'], study='noisy', condition='noise')
    grid = grid_of(asked, missing=cells(['softmax'], '5'))

    (line,) = summary(grid, study='more')
    assert (line['baseline_study'], line['paired_splits']) == ('main', '3')
    assert shown(grid, 'more')['crossmax']['O-AUROC against baseline'].mark == ''
    assert 'from SoftMax of the study main' in markdown(grid)
    assert summary(grid, study='noisy')[0]['difference'] == ''


@pytest.mark.parametrize(
    ('baseline', 'expected'), [(None, 'softmax+SoftMax'), ('SOFTMAX+knn', 'softmax+KNN')]
)
def test_every_scorer_has_a_row_and_figures_keep_the_baseline(grid_of, baseline, expected):
    names = [*SCORERS.names(), 'Mine']
    asked = [cell for name in names for cell in cells(splits='1', scorer=name)]
    grid = grid_of(asked, baseline=baseline)

    assert {f'crossmax+{name}' for name in names} < shown(grid).keys()
    assert {line['baseline'] for line in summary(grid)} == {expected}
    drawn = [row.name for row in grid.studies['main'][0].top_rows(grid.metrics[0])]
    assert len(drawn) == 8 and [name for name in drawn if 'crossmax' not in name] == [expected]


def test_a_new_metric_appears_with_its_title_and_direction(grid_of, monkeypatch):
    def leak(labels, classes, scores):
        """Leak: how far unknown clips score above known ones. Lower is better."""
        return scores[labels < 0].mean() - scores[labels >= 0].mean()

    METRICS.import_from_location()
    monkeypatch.setitem(METRICS.module_dict, 'leak', leak)
    monkeypatch.setitem(METRICS.module_dict, 'bare', lambda labels, classes, scores: len(labels))
    grid = grid_of(cells(splits='12'))

    row = shown(grid)['crossmax']
    assert (row['Leak ↓'].style, row['bare'].text) == ('best', '60.0 ± 0.0')
    assert len(summary(grid, 'leak')) == 2
    assert cells_csv(grid).splitlines()[0].endswith('leak,bare')


def test_a_declared_title_and_direction_outrank_the_docstring(grid_of, monkeypatch):
    METRICS.import_from_location()
    monkeypatch.setattr(METRICS, '_module_dict', dict(METRICS.module_dict))

    @register_metric('Mean gap')
    def gap(labels, classes, scores):
        """Note: it is not true that lower is better."""
        return scores[labels >= 0].mean() - scores[labels < 0].mean()

    assert shown(grid_of(cells(splits='12')))['crossmax']['Mean gap'].style == 'best'


@pytest.mark.parametrize(
    'change', [dict(seed='1'), dict(split=1), dict(result='../x'), dict(training='a\n')]
)
def test_an_index_with_a_wrong_type_or_a_path_for_a_hash_is_refused(change, tmp_path):
    cell, hashes = (
        {name: change.get(name, value) for name, value in vars(part).items()}
        for part in (FIRST, keys(FIRST))
    )
    index = dict(mmossar_results=1, cells=[dict(cell=cell, keys=hashes)])
    (tmp_path / 'index.json').write_text(json.dumps(index))

    with pytest.raises(InputError, match=f'not a benchmark index.*{next(iter(change))}'):
        Results(tmp_path).index()


def test_an_unknown_class_is_named_with_the_known_one_that_takes_its_accepted_clips():
    found = confusions(
        Result(
            labels=np.array([0, 1, -1, -1, -1, -1, -1, -1]),
            classes=np.array([0, 1, 1, 1, 0, 0, 0, 0]),
            scores=np.array([5, 9, 5, 6, 7, 1, 2, 3]),
            actions=np.array([0, 1, 2, 2, 2, 2, 2, 3]),
            names=['sit', 'wave', 'salute', 'fall'],
            scorer='SoftMax',
        )
    )
    assert found == [('salute', 5, 3, 'wave', 2), ('fall', 1, 0, None, 0)]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(known=st.integers(1, 200), digits=st.integers(0, 3))
def test_accepted_unknown_clips_add_up_to_fpr95(known, digits):
    actions = np.r_[np.zeros(known, int), np.arange(400) % 2 + 1]
    scores = np.random.default_rng(known).normal(size=len(actions)).round(digits)
    one = Result(-actions.clip(0, 1), 0 * actions, scores, actions, list('abc'), 'SoftMax')

    assert sum(each.accepted for each in confusions(one)) / 4 == pytest.approx(one.metrics['fpr95'])


def test_figures_compare_rows_on_one_split_that_most_have_finished(grid_of):
    grid = grid_of(cells(), missing=cells(['softmax'], '1') + cells(['crossmax'], '2'))

    assert list(grid.studies['main'][0].sample().values()) == cells(splits='3')


def test_tsne_samples_every_class_with_its_own_label_and_is_drawn_once(grid_of, monkeypatch):
    monkeypatch.setattr(figures, 'MAX_CLIPS', 10)
    monkeypatch.setattr(figures.visualization, 'tsne', lambda features: features)
    grid, drawn = grid_of([FIRST]), {}
    places = np.random.default_rng(0).permutation(60)
    features = np.stack([ACTIONS[places], places], 1)[:, None]
    grid.results.save(keys(FIRST), Embeddings(features, places, ['joint']))

    plate = figures.feature_maps(grid, grid.studies['main'][0], drawn)

    unknown, known = (
        each.get_offsets()[:, 0].tolist() for each in plate.figure.axes[0].collections
    )
    assert (known, unknown) == ([0, 0, 1, 1, 2, 2], [3, 3, 4, 4])
    assert figures.feature_maps(grid, grid.studies['main'][0], drawn) is None


def test_the_page_holds_every_kind_of_figure_and_links_to_nothing_outside(report):
    text = (report / 'report.html').read_text(encoding='utf-8')

    assert set(re.findall('<h4>(.*)</h4>', text)) == {
        'Across settings',
        'Across splits',
        'Against the baseline',
        'ROC, precision-recall and OSCR',
        'Scores',
        'Stream by stream',
        't-SNE of features',
        'What unknown classes are taken for',
    }
    assert '19 of 21 cells finished, 2 missing' in text
    assert set(re.findall('href="#(.*?)"', text)) <= set(re.findall(' id="(.*?)"', text))
    assert not re.search(r'(src|href)="(?!#|data:)|url\(|@import|<script', text)
    drawings = [base64.b64decode(each).decode() for each in re.findall('base64,(.*?)"', text)]
    assert any(f'>{html.escape(AWKWARD)}<' in each for each in drawings)


def test_each_figure_is_a_pdf_with_no_type_3_font(report):
    drawings = [path.read_bytes() for path in (report / 'figures').iterdir()]

    assert len(drawings) == (report / 'report.html').read_text(encoding='utf-8').count('<img')
    assert all(each.startswith(b'%PDF') and b'/Type3' not in each for each in drawings)


def test_no_field_of_a_sheet_is_a_formula(report):
    fields = set()
    for name in ('cells', 'summary', 'confusions'):
        with (report / f'{name}.csv').open(encoding='utf-8', newline='') as file:
            fields |= {field for line in csv.reader(file) for field in line}

    assert {"'=1+1", f"'{NAMES[3]}", f"'{AWKWARD}", NAMES[4]} <= fields
    assert all(re.fullmatch(r'-[\d.]+', each) for each in fields if re.match('[-+=@]', each))


def test_names_stay_text_in_latex_and_markdown(report):
    tex, md = ((report / f'tables.{kind}').read_text(encoding='utf-8') for kind in ('tex', 'md'))

    assert r'\textbackslash{}input\{x\} 5\% \$a\_b\$' in tex
    assert r'| -\<i\>\$\\bad{\$\&\# |' in md
    assert (
        tex_text('[1]\n\n^^5c~')
        == r'{[}1{]}  \textasciicircum{}\textasciicircum{}5c\textasciitilde{}'
    )
    assert markdown_text('![a](b) _c_ d_e|\n') == r'![a]\(b) \_c\_ d_e\| '


def test_latex_compiles_the_tables(report, tmp_path):
    if not shutil.which('pdflatex'):
        pytest.skip('pdflatex is not on PATH')
    # pdfLaTeX has no Chinese font.
    body = ''.join(tex.read_text('utf-8') for tex in report.glob('*.tex')).replace('挥手', 'wave')
    head = r'\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}'
    (tmp_path / 'paper.tex').write_text(f'{head}\n{body}\\end{{document}}', encoding='utf-8')

    command = ['pdflatex', '-halt-on-error', '-interaction=nonstopmode', '-draftmode', 'paper.tex']
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors='replace')

    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize('width', [400, 1300])
def test_chromium_shows_every_figure_and_names_as_text(report, tmp_path, width):
    seen = seen_in_chromium(report / 'report.html', tmp_path, width)

    assert len(seen['widths']) == 10 and min(seen['widths']) > 300
    assert {AWKWARD, *NAMES[3:]} <= set(seen['cells'])
    assert any(text.startswith(NAMES[1]) for text in seen['cells'])
    assert (seen['injected'], seen['overflow']) == (0, 0)


def test_one_grid_gives_one_report_and_out_leaves_the_grid_alone(tmp_path):
    fill(tmp_path / 'grid', cells(['mine'], '1'))
    before = sorted((tmp_path / 'grid').rglob('*'))

    for out in 'ab':
        write_report(tmp_path / 'grid', tmp_path / out)

    first, second = (
        {p.name: p.read_bytes() for p in (tmp_path / out).rglob('*.*')} for out in 'ab'
    )
    assert first == second
    assert b'the grid has no softmax in this setting' in first['report.html']
    assert sorted((tmp_path / 'grid').rglob('*')) == before


def not_a_number(cell):
    return replace(result(cell), scores=np.full(60, np.nan))


@pytest.mark.parametrize(
    ('prepare', 'options', 'message'),
    [
        (lambda folder: None, [], 'holds no benchmark'),
        (Path.mkdir, [], 'holds no benchmark'),
        (Path.touch, [], 'holds no benchmark'),
        (lambda folder: fill(folder, cells(), missing=cells()), [], 'none of its 10 cells'),
        (lambda folder: fill(folder, cells()), ['--baseline', 'rpl'], 'among: softmax, crossmax'),
        (lambda folder: fill(folder, [FIRST], make=not_a_number), [], '.npz: 60 of 60 scores'),
        (lambda f: fill(f, [FIRST]).result_file(keys(FIRST)).write_text('cut'), [], 'damaged'),
    ],
    ids=['absent', 'empty', 'a file', 'not begun', 'baseline', 'NaN', 'damaged'],
)
def test_a_wrong_folder_gives_one_message_and_no_report(
    tmp_path, capsys, prepare, options, message
):
    prepare(tmp_path / 'grid')

    assert main(['report', str(tmp_path / 'grid'), '--out', str(tmp_path / 'out'), *options]) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and str(tmp_path / 'grid') in line
    assert not (tmp_path / 'out').exists()
