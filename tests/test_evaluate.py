"""``evaluate`` on the model of postures, whose every answer is known beforehand."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from browser import seen_in_chromium
from posefiles import table, write_text
from postures import LABELS, THRESHOLD, act, make_model, nobody, write_clips
from sklearn import metrics

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.evaluation.predictions import decisive_scores
from mmossar.formats import Clip, read_labelled
from mmossar.registry import METRICS
from mmossar.runtime import Prediction
from mmossar.runtime.templates import make_templates

# The true label and the posture of each clip. Postures 0 to 2 are wave, bow and kick.
CASES = [
    *[('wave', 0)] * 4,
    *(('wave', 1), ('wave', 8)),
    *[('bow', 1)] * 2,
    *(('jump', 9), ('jump', 9), ('jump', 1), ('spin', 7)),
]
TRUTHS = [label for label, _ in CASES]
CLIPS = [act(posture, seed=seed) for seed, (_, posture) in enumerate(CASES)]
AWKWARD = '<i>a</i> & "$b" </td><script>'


def evaluate(clips=CLIPS, labels=TRUTHS, known=LABELS, **settings):
    return mmossar.evaluate(make_model(known), clips, labels, **settings)


def figures(result):
    return {key: value for key, value in result.items() if key not in ('mistakes', 'classes')}


def test_every_figure_is_the_one_counted_by_hand():
    result = evaluate()

    assert (result['known_clips'], result['unknown_clips'], result['notes']) == (8, 4, [])
    assert [result[k] for k in ('known_accepted', 'known_correct', 'unknown_rejected')] == [
        *(87.5, 75, 75)
    ]
    assert [tuple(each.values()) for each in result['classes']] == [
        ('wave', True, 6, pytest.approx(400 / 6), pytest.approx(100 / 6), 100),
        ('bow', True, 2, 100, 0, 50),
        ('kick', True, 0, None, None, None),
        ('jump', False, 3, pytest.approx(200 / 3), pytest.approx(200 / 3), None),
        ('spin', False, 1, 100, 100, None),
    ]
    assert {tuple(each.values()) for each in result['confusions']} == {
        *(('wave', 'bow', 1), ('wave', None, 1), ('jump', 'bow', 1))
    }
    assert {each['index']: each['kind'] for each in result['mistakes']} == {
        5: 'known rejected',
        4: 'known misnamed',
        10: 'unknown accepted',
    }
    assert result['mistakes'][0]['index'] == 5
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_the_metrics_are_the_registered_ones_and_agree_with_scikit_learn():
    predictions, found = make_model().predict(CLIPS), evaluate()['metrics']
    truths = [label if label in LABELS else '?' for label in TRUTHS]

    assert sorted(found) == METRICS.names()
    assert [found['auroc'] / 100, found['all'] / 100] == pytest.approx(
        [
            metrics.roc_auc_score([each != '?' for each in truths], [p.score for p in predictions]),
            metrics.accuracy_score(truths, [each.label or '?' for each in predictions]),
        ]
    )


def test_each_listed_threshold_gives_its_rates_as_it_is_printed():
    rng = np.random.default_rng(0)
    clips = [act(k, 2, k) + rng.normal(0, rng.uniform(1, 60), (17, 2)) for k in [0, 9] * 100]
    scores = np.array([each.score for each in make_model().predict(clips)])

    rows = evaluate(clips, ['wave', 'other'] * 100)['thresholds']

    for row in rows:
        assert row['known_accepted'] == pytest.approx((scores[::2] >= row['threshold']).sum())
        assert row['unknown_rejected'] == pytest.approx((scores[1::2] < row['threshold']).sum())
        assert len(str(row['threshold'])) < 12
    assert THRESHOLD in [row['threshold'] for row in rows]
    assert {100, 99, 95, 90, 80} <= {round(row['known_accepted']) for row in rows}
    assert {50, 80, 90, 95, 100} <= {round(row['unknown_rejected']) for row in rows}


def test_the_graph_decides_a_score_that_rounds_to_the_threshold():
    cases = [('a', float(np.float32(0.95)), None), (None, 0.95, None), (None, 3.0, 'no pose')]
    predictions = [Prediction('', label, 'a', score, why, 0) for label, score, why in cases]

    assert (decisive_scores(predictions, 0.95) >= 0.95).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ('known', 'given'),
    [
        (['wave', 'sit_down', 'x'], ['Wave', ' SIT down']),
        ([7, 8, 9], ['7', '08']),
        (['7', '8', 'x'], [np.int64(7), 8.0]),
        (['Wave', 'wave', 'x'], ['Wave', 'wave']),
        ([0, 1, 2], [0, 1]),
    ],
)
def test_a_label_finds_its_class_however_it_is_spelled(known, given):
    result = evaluate([act(0), act(1), act(9), act(8)], [*given, 70, None], known)

    assert (result['known_clips'], result['metrics']['all']) == (2, 100)
    assert [each['label'] for each in result['classes']] == [*known, 70, None]
    assert bool(result['notes']) == ([*map(str, given)] != [*map(str, known[:2])])


def test_with_one_kind_of_clip_what_is_undefined_is_none_and_a_note_says_why():
    known, unknown = evaluate(CLIPS[:8], TRUTHS[:8]), evaluate(CLIPS[8:], TRUTHS[8:])

    assert (known['known_correct'], known['unknown_rejected']) == (75, None)
    assert (unknown['known_correct'], unknown['unknown_rejected']) == (None, 75)
    assert known['metrics']['auroc'] is unknown['metrics']['auroc'] is None
    assert 'No clip is of an unknown action' in known['notes'][0]
    assert "No label (jump, spin) is one of the model's" in unknown['notes'][0]


def test_a_clip_with_no_pose_is_listed_and_counts_as_neither_right_nor_wrong():
    result = evaluate([nobody(5), *CLIPS, nobody(9)], ['wave', *TRUTHS, 'jump'])

    assert figures(result) == figures(evaluate()) | dict(left_out={'nobody is seen': ['0', '13']})
    assert sorted(each['index'] for each in result['mistakes']) == [5, 6, 11]


@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        (dict(labels=TRUTHS[1:]), '12 clips and 11 labels'),
        (dict(labels=None), 'labels is None'),
        (dict(labels=[np.nan] * 12), 'label of clip 0 is nan'),
        (dict(clips=[], labels=[]), 'no usable clip to evaluate'),
        (dict(clips=[nobody(3)], labels=['a']), r'no usable clip to evaluate \(nobody is seen'),
        (dict(known=['Wave', 'WAVE', 'x']), "could be any of the model's 'Wave', 'WAVE'"),
        (dict(fps=0), 'fps is 0'),
        (dict(report='actions.mmossar'), r'End its name in \.html'),
    ],
)
def test_a_fault_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(**settings)


def test_an_array_of_clips_is_one_for_each_label_even_if_the_model_watches_two():
    result = mmossar.evaluate(make_model(people=2), np.array(CLIPS), np.array(TRUTHS))

    assert result == evaluate()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_model().save('model')
    for index, (label, clip) in enumerate(zip(TRUTHS, CLIPS)):
        write_clips(tmp_path / 'data' / label / f'person{index % 2}', {index: clip})
    return tmp_path


def command(capsys, *words):
    assert main(['evaluate', *map(str, words), '--json']) == 0
    return json.loads(capsys.readouterr().out)


def test_folders_a_zip_a_list_and_an_onnx_file_agree_and_no_model_changes(folder, capsys):
    (folder / 'model.onnx').write_bytes(make_model().graph)
    rows = [[path.relative_to(folder), path.parts[-3]] for path in folder.rglob('*.npy')]
    write_text(folder / 'list.csv', table([['file', 'label'], *rows]))
    shutil.make_archive('data', 'zip', folder, 'data')
    before, expected = (folder / 'model').read_bytes(), evaluate()

    for words in 'model data', 'model data.zip', 'model list.csv', 'model.onnx data --fps 30':
        found = command(capsys, *words.split())
        assert (found['metrics'], found['thresholds']) == (
            expected['metrics'],
            expected['thresholds'],
        )
    assert (folder / 'model').read_bytes() == before


def test_data_in_another_layout_is_converted(folder, capsys):
    more = np.full((30, len(Layout.of('halpe26').joints) - 17, 2), 300)
    write_clips(folder / 'halpe/bow', dict(a=np.concatenate([act(1), more], 1)))

    found = command(capsys, 'model', 'halpe', '--layout', 'halpe26', '--report', 'page.html')

    assert found['known_correct'] == 100


def test_a_tables_columns_can_be_named(folder, capsys):
    titles = [f'{joint}_{axis}' for joint in Layout.of('coco17').joints for axis in 'xy']
    rows = [[k, LABELS[k], *pose.ravel().tolist()] for k in (0, 1) for pose in act(k)]
    write_text(folder / 'poses.csv', table([['go', 'what', *titles], *rows]))

    found = command(capsys, 'model', 'poses.csv', '--columns', 'clip=go,label=what')

    assert (found['known_clips'], found['known_correct']) == (2, 100)


@pytest.mark.parametrize(
    ('data', 'counts'),
    [
        ('data/wave', dict(wave=6)),
        ('data/wave/person0', dict(person0=3)),
        ('only', dict(bow=1)),
        ('only/Bow', dict(bow=1)),
        ('bow.zip', dict(bow=1)),
        ('salute', dict(salute=1)),
        ('kick', dict(wave=1, salute=1)),
    ],
)
def test_one_class_folder_alone_is_that_class(data, counts, folder, capsys):
    for place in 'only/Bow', 'salute', 'kick/wave', 'kick/salute':
        write_clips(folder / place, dict(a=act(1)))
    shutil.make_archive('bow', 'zip', folder, 'only')

    found = command(capsys, 'model', data)

    assert {each['label']: each['clips'] for each in found['classes'] if each['clips']} == counts


def test_a_lone_file_is_not_labelled_by_where_it_happens_to_lie(folder, refused):
    assert 'has no labels' in refused('evaluate', 'model', 'data/spin/person1/11.npy')


def test_the_folder_of_a_class_overrules_the_numbers_in_a_data_sets_file_names(folder):
    (folder / 'msr/wave').mkdir(parents=True)
    np.savetxt(folder / 'msr/wave/a05_s01_e01_skeleton3D.txt', 1 + np.arange(160).reshape(40, 4))

    as_read, for_model = (
        read_labelled('msr', is_class=each)[0][0].label for each in (None, LABELS.__contains__)
    )

    assert (type(as_read), for_model) == (int, 'wave')


def test_the_text_has_the_figures_and_what_was_left_out(folder, capsys):
    write_clips(folder / 'data/a\x1b[2Jb', dict(a=act(9), empty=act(0)[:0], gone=nobody(4)))

    assert main(['evaluate', 'model', 'data']) == 0

    lines = [' '.join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0].startswith('8 known and 5 unknown clips')
    assert sum(line.startswith('Left out 1') for line in lines) == 2
    assert {
        *('80.0 Unknown clips rejected', 'wave known 6 66.7 16.7 100.0', 'wave (rejected) 1'),
        *("the model's: 0.95 87.5 75.0 80.0", r'a\x1b[2Jb unknown 1 100.0 100.0 -'),
    } < {*lines}
    assert any(re.match('O-AUPR .* unknown as positive', line) for line in lines)


def test_the_command_imports_no_torch(folder):
    script = (
        'import sys; from mmossar.cli import main; '
        "sys.exit(main('evaluate model data --report a.html'.split()) or 'torch' in sys.modules)"
    )

    subprocess.run([sys.executable, '-c', script], check=True, capture_output=True)

    assert (folder / 'a.html').read_text('utf-8').count('<animate ') == 3


@pytest.fixture(scope='module')
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp('page') / 'page.html'
    model = make_model(['wave', AWKWARD, 'kick'])
    examples = [act(k, seed=seed)[None] for k in range(3) for seed in range(3)]
    model.templates = make_templates(model.layout, 1, examples, np.arange(9) // 3)
    poses = [*CLIPS, *(act(1, 2000, seed) for seed in range(9))]
    poses[5] = np.where(np.arange(17)[:, None] == 16, np.nan, poses[5])
    clips = [Clip(f'{AWKWARD}{"long" * 30}{at}', each[None]) for at, each in enumerate(poses)]
    labels = [AWKWARD if each == 'bow' else each for each in TRUTHS] + ['<i>挥手'] * 9
    mmossar.evaluate(model, clips, labels, report=path)
    return path


def test_the_page_is_small_and_names_no_other_file(page):
    text = page.read_text('utf-8')

    assert len(text) < 200_000 and 'nan' not in re.sub('base64,[^"]*', '', text)
    assert {url[:5] for url in re.findall(r'(?:src=|href=|url\()"?([^")]*)', text)} == {'data:'}
    assert '4 of 10' in text and 'times the usual spread' in text


MOVING = """
    captions: all('figcaption').map((each) => each.textContent),
    poses: all('svg').map((svg) => new Set([0, 0.2, 0.4, 0.6].map((time) => {
      svg.setCurrentTime(time);
      return svg.querySelector('path').getTotalLength();
    })).size),
"""


@pytest.mark.parametrize('width', [400, 1300])
def test_chromium_moves_the_mistakes_and_shows_names_as_text(page, tmp_path, width):
    seen = seen_in_chromium(page, tmp_path, width, MOVING)

    assert len(seen['poses']) == 6 and min(seen['poses']) > 1
    assert len(seen['widths']) == 1 and seen['widths'][0] > 300
    assert {AWKWARD, '<i>挥手'} <= set(seen['cells'])
    assert all(AWKWARD in caption for caption in seen['captions'])
    assert (seen['injected'], seen['overflow']) == (0, 0)
