import json
import pickle
from unittest import mock

import numpy as np
import pytest
import tiny
from fitted import KNOWN, flags
from postures import act, make_model

import mmossar
from mmossar.benchmark.class_splits import clip_figures, frame_accuracy, split_files, summary
from mmossar.cli import main
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, data_settings, synthetic_clips
from mmossar.formats import Clip
from mmossar.formats.store import ClipStore

NO_STEPS = flags({'train_cfg.max_epochs': 0})


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, tempo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr('mmossar.engine.folds.MEMBERS', 2)


def write_pickle(path, subjects):
    entries = [
        dict(
            frame_dir=clip.name,
            label=list(ACTIONS).index(clip.label),
            keypoint=clip.poses,
            subject=clip.subject if subjects else -1,
        )
        for clip in synthetic_clips(6, 1)
    ]
    path.write_bytes(pickle.dumps(entries))
    return str(path)


def measured(tmp_path, *words):
    assert main(['measure', *words, '--out', 'runs.json', *NO_STEPS]) == 0
    return json.loads((tmp_path / 'runs.json').read_text())['runs']


def test_fit_gets_the_known_training_clips_alone(tmp_path, capsys):
    clips = list(synthetic_clips(10, 1))
    store = write_store(tmp_path / 'clips', clips, LAYOUT).path
    data = dict(data_settings(str(store), known=4), classes=list(ACTIONS)[:5])
    (tmp_path / 'motions.py').write_text(f'data = {data}')

    with mock.patch('mmossar.apis.fit.fit', wraps=mmossar.fit) as fit:
        (run,) = measured(tmp_path, 'motions.py', '--flat', '--enroll', '2')

    given, _, layout, groups = fit.call_args.args
    known = list(ACTIONS)[:4]
    expected = [clip for clip in clips if clip.label in known and clip.subsets == ('train',)]
    assert [clip.name for clip in given] == [clip.name for clip in expected]
    assert (layout.dims, groups) == (2, [clip.subject for clip in expected])
    figures = run['figures']
    assert figures['Enrolled: accepted'] <= figures['Enrolled: nearest'] > 0
    assert f'| motions.py | fit | {figures["O-AUROC"]:.1f} |' in capsys.readouterr().out


def test_a_pair_of_domains_is_adapted_to_each_target(tmp_path):
    store = write_store(tmp_path / 'clips', synthetic_clips(10, 1), LAYOUT).path
    settings = tiny.pair_settings(store, splits=dict(four=dict(known=KNOWN)), split='four')
    (tmp_path / 'pair.py').write_text(f'data = {settings}')

    runs = measured(tmp_path, 'pair.py')

    assert [run['model'] for run in runs] == ['fit', 'fit, Otsu', 'adapt']
    assert runs[0]['figures']['O-AUROC'] == runs[1]['figures']['O-AUROC']


@pytest.mark.parametrize('subjects', [True, False])
def test_files_are_halved_by_subject_or_else_within_each_class(subjects, tmp_path):
    source = write_pickle(tmp_path / 'all.pkl', subjects)

    settings = split_files(source, LAYOUT, (), ['a', 'b'], 'store')

    store = ClipStore('store')
    train, test = ({store.subjects[i] for i in store.subsets[name]} for name in ('train', 'test'))
    assert train.isdisjoint(test) == subjects
    assert np.bincount([store.labels[i] for i in store.subsets['test']]).tolist() == [3] * 12
    first, second = (set(split['known']) for split in settings['splits'].values())
    assert len(first) == len(second) == 8 and first != second
    assert split_files(source, LAYOUT, (), ['b'], 'again')['splits']['b'] == settings['splits']['b']


def test_a_pickle_with_no_subjects_is_measured(tmp_path):
    source = write_pickle(tmp_path / 'all.pkl', subjects=False)

    (run,) = measured(tmp_path, source, '--layout', LAYOUT, '--splits', 'a', '--accept', '0.8')

    assert run['split'] == 'a' and run['figures']['C-ACC'] > 100 / 8


def test_clips_and_frames_are_counted_by_their_labels():
    model, labels = make_model([0, 1, 2]), np.array([0, 1, -1, 0])
    poses = act(0, 32), act(1, 64), act(7, 32), act(2, 32)
    clips = [Clip(str(index), each[None]) for index, each in enumerate(poses)]

    by_clip = clip_figures(model, clips, labels, model.threshold)
    by_frame = frame_accuracy(model, clips, labels, [1, 1, 2, 2])

    assert [round(by_clip[key]) for key in ('C-ACC', 'UNK', 'Known accepted')] == [67, 100, 100]
    assert by_frame['Frames'] == pytest.approx(80, abs=4)


def test_the_summary_gives_the_sample_deviation():
    rows = [dict(data='d', model='fit', figures=dict(HOS=value)) for value in (1, 3)]

    assert summary(rows).endswith('| d | fit | 2.0 ± 1.4 |')


@pytest.mark.parametrize(
    ('words', 'message'),
    [
        ('utd --splits dev1 absent', 'report5'),
        ('utd --protocol absent', 'cs'),
        ('utd --layout utd20', 'its own'),
        ('utd --site-clips 0', '--site-clips'),
        ('utd_msr --unknown-shares 1', '--unknown-shares'),
        ('utd_msr --enroll 5', 'one domain'),
        ('absent.pkl', 'absent.pkl'),
    ],
)
def test_a_mistake_gives_one_message(words, message, capsys):
    assert main(['measure', *words.split()]) == 1
    assert message in capsys.readouterr().err


def test_few_clips_are_drawn_and_the_classic_methods_learn_from_them(tmp_path):
    source = write_pickle(tmp_path / 'all.pkl', subjects=True)
    words = '--layout', LAYOUT, '--splits', '1', '--per-class', '2', '--classic', '--fps', '30'

    runs = measured(tmp_path, source, *words, '--method', 'motion')

    assert [run['model'] for run in runs] == ['fit', 'MiniRocket', 'DTW']
    assert all(run['figures']['C-ACC'] > 70 for run in runs)
    assert runs[0]['figures']['Speed told'] > 70
