"""``detect``, and ``fit``, ``evaluate`` and ``discover`` on untrimmed recordings."""

import csv
import importlib
import json
import re
import signal

import numpy as np
import pytest
from annotationfiles import eaf
from numpy.testing import assert_array_equal
from posefiles import write_text
from postures import act, make_model, nobody, write_clips

import mmossar
from mmossar.cli import main
from mmossar.engine.recordings import cut_recordings
from mmossar.formats import read_annotated
from mmossar.poses.intervals import Interval
from mmossar.runtime import Detector
from mmossar.runtime.event_table import write_events

LABELS = ['=wave()', '<i>bow</i>', 'kick']


def sway(first, second):
    """An unknown action, which goes to and fro between two unknown postures."""
    mix = np.sin(np.linspace(0, 2 * np.pi, 32))[:, None, None] ** 2
    return (mix * act(first, 32) + (1 - mix) * act(second, 32)).astype('f4')


def apart(*actions):
    """Each of 32 frames, and then 28 of nobody."""
    return np.concatenate([part for action in actions for part in (action, nobody(28))])


TAKE = apart(act(0, 32), act(1, 32), sway(7, 8), act(0, 32, 1))
EVENTS = [(0, 32, LABELS[0]), (60, 92, LABELS[1]), (120, 152, None), (180, 212, LABELS[0])]
# The model misnames one action, and finds one where there is none.
TRUTH = [(0, 32, LABELS[0]), (60, 92, 'Kick'), (120, 152, 'dance')]


@pytest.fixture(scope='module')
def model():
    return make_model(LABELS)


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save('m.mmossar')
    write_clips(tmp_path / 'takes', dict(a=TAKE))

    def run(command, *args, status=0):
        assert main([command, 'm.mmossar', *map(str, args)]) == status
        return capsys.readouterr().out

    return run


def test_detect_prints_each_event_and_the_counts(run):
    lines = run('detect', 'takes', '--fps', 20).splitlines()
    events = json.loads(run('detect', 'takes/a.npy', '--json'))

    assert re.fullmatch(r'takes/a.npy +person 0 +frames 60-92 +3.00-4.60 s .* <i>bow</i>', lines[1])
    assert lines[4:] == ['Events: 4 (=wave() 2, <i>bow</i> 1, kick 0, unknown 1)']
    assert [(at['start'], at['stop'], at['label']) for at in events] == EVENTS


def test_detect_takes_each_recording_of_a_folder_but_not_its_labels(run, tmp_path):
    write_clips(tmp_path / 'takes', dict(b=act(2, 40), c=nobody(40), a_labels=np.zeros(len(TAKE))))

    assert [at['name'] for at in json.loads(run('detect', 'takes', '--json'))][-2:] == [
        'takes/a.npy',
        'takes/b.npy',
    ]
    assert json.loads(run('detect', 'takes/c.npy', '--json')) == []


def test_the_table_is_safe_in_a_spreadsheet_and_reads_back(run, tmp_path):
    write_clips(tmp_path / 'out', {'=b': np.stack([nobody(40), act(2, 40)])})
    run('detect', 'takes', 'out', '--out', 'out/events.csv', '--fps', 20)
    rows = list(csv.reader((tmp_path / 'out/events.csv').read_text().splitlines()))

    recordings = read_annotated('out/events.csv', 'coco17')[0]

    assert not any(cell.startswith('=') for row in rows for cell in row)
    assert [[(*at[:3], at.track) for at in each.intervals] for each in recordings] == [
        [(*event, 0) for event in EVENTS],
        [(0, 40, 'kick', 1)],
    ]
    assert json.loads(run('evaluate', 'out/events.csv', '--json'))['f1'] == 100


def test_a_pair_reads_back_as_its_two_people(tmp_path):
    (path,) = write_clips(tmp_path, dict(a=np.stack([act(0, 40) + at for at in (0, 2000, 2090)])))
    model = make_model(people=2)
    write_events(tmp_path / 'events.csv', model.detect(path))

    assert mmossar.evaluate(model, tmp_path / 'events.csv')['f1'] == 100
    assert {at.name[-4:] for at in model.predict(tmp_path / 'events.csv')} == {'0]#0', '#1+2'}


def test_the_table_replaces_no_input_and_is_no_annotation_unless_named(run, refused, tmp_path):
    write_text(tmp_path / 'takes/notes.csv', 'mine')
    for _ in range(2):
        run('detect', 'takes', '--out', 'takes/events.csv')

    assert 'would replace' in refused('detect', 'm.mmossar', 'takes', '--out', 'takes/notes.csv')
    assert 'End its name in .csv' in refused('detect', 'm.mmossar', 'takes', '--out', 'a.npy')
    assert 'has no labels' in refused('fit', 'takes', '--layout', 'coco17', '--out', 'b.mmossar')


def test_ctrl_c_reports_the_events_so_far_and_saves_them(run, tmp_path, monkeypatch):
    write_clips(tmp_path / 'takes', dict(a=np.concatenate([nobody(1000), act(1, 200)]), b=TAKE))
    feed = Detector.feed

    def interrupted(*args):
        monkeypatch.setattr(Detector, 'feed', feed)
        signal.raise_signal(signal.SIGINT)
        return feed(*args)

    monkeypatch.setattr(Detector, 'feed', interrupted)
    events = json.loads(run('detect', 'takes', '--json', '--out', 'e.csv', status=130))

    assert [(at['start'], at['label']) for at in events] == [(1000, LABELS[1])]
    assert len((tmp_path / 'e.csv').read_text().splitlines()) == 2
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_detect_draws_a_video_of_one_recording(run, refused, tmp_path):
    av = pytest.importorskip('av')
    write_clips(tmp_path / 'takes', dict(a=act(1, 24)))

    assert 'bow</i> 1,' in run('detect', 'takes', '--render', 'a.mp4')
    with av.open('a.mp4') as video:
        assert sum(1 for _ in video.decode(video=0)) == 24
    assert 'one input' in refused('detect', 'm.mmossar', 'takes', 'b.npy', '--render', 'a.mp4')


def test_evaluate_scores_events(model):
    result = mmossar.evaluate(model, [TAKE], [TRUTH], fps=2)
    (line,) = result['timelines']

    assert json.loads(json.dumps(result)) == result
    assert [result[key] for key in ('f1', 'recall', 'unknown_f1', 'live_f1')] == [40, 50, 100, 40]
    assert (result['false_alarms'], result['background_minutes']) == (1, (240 - 96) / 120)
    assert 0 < result['delay_frames'] == 2 * result['delay_seconds'] < 28
    assert [(at['label'], at['hit']) for at in line['truths']] == [
        (LABELS[0], True),
        ('kick', False),
        ('dance', True),
    ]
    assert [at['hits'] for at in result['classes']] == [1, 0, 0, 1]


def test_instants_are_scored_by_what_holds_them_and_other_tracks_are_left_out(model):
    instants = [Interval(start + 5, start + 6, x or 'new', track=1) for start, _, x in EVENTS]

    result = mmossar.evaluate(model, [np.stack([TAKE[::-1] + 900, TAKE])], [instants])

    assert (result['overlap'], result['f1'], result['false_alarms_per_minute']) == (None, 100, None)
    with pytest.raises(mmossar.InputError, match='2 recordings and 1 lists'):
        mmossar.evaluate(model, [TAKE, TAKE], [TRUTH, 'wave'])


def test_the_command_evaluates_annotations_as_events_or_as_clips(run, model, tmp_path):
    tiers = {('action', ''): [(start / 20, stop / 20, label) for start, stop, label in TRUTH]}
    write_text(tmp_path / 'takes/a.eaf', eaf(tiers))

    text = run('evaluate', 'takes', '--fps', 20, '--report', 'page.html')
    page = (tmp_path / 'page.html').read_text()

    assert re.search(r'40.0  F1 of known events\n.*\n +8.33  False alarms a minute', text)
    assert len(re.findall('class="bar wrong', page)) == 3
    assert '<i>' not in page
    assert '&lt;i&gt;bow' in page
    clips = json.loads(run('evaluate', 'takes', '--fps', 20, '--trimmed', '--json'))
    assert (clips['known_clips'], clips['known_correct']) == (2, 50)
    assert mmossar.evaluate(model, ['takes/a.npy'], [TRUTH])['f1'] == 40


def test_discover_groups_unknown_events_into_tables(run, model, tmp_path):
    kinds = [(7, 8), (9, 10), (7, 8), (9, 10), (7, 8)]
    take = apart(act(0, 32), *(sway(*kind) + at for at, kind in enumerate(kinds)))
    write_clips(tmp_path / 'takes', dict(a=take))

    groups = model.discover(take, events=True)
    text = run('discover', 'takes', '--events', '--out', 'groups')

    starts = [{event.start for event in group.events} for group in groups]
    assert starts == [{60, 180, 300}, {120, 240}]
    assert text.startswith('Unknown events: 5. Groups: 2.')
    assert {at.name for at in model.predict('groups/group2.csv')} == {
        f'../takes/a.npy[{start}:{start + 32}]#0' for start in starts[1]
    }


@pytest.mark.parametrize('command', ['predict', 'discover'])
def test_the_frame_rate_reaches_the_clips(run, monkeypatch, command):
    rates = []

    def noted(self, clips, hints=False):
        clips = list(clips)
        rates.extend(clip.fps for clip in clips)
        return predictions(self, clips, hints)

    predictions = mmossar.Model._predictions
    monkeypatch.setattr(mmossar.Model, '_predictions', noted)
    run(command, 'takes', '--fps', 12)

    assert rates[-1] == 12


def test_fit_gets_whole_recordings_without_their_unlabelled_intervals(model, tmp_path, monkeypatch):
    take, given = np.concatenate([act(at, 20) for at in range(5)]), []
    write_clips(tmp_path, dict(a=take))
    write_text(tmp_path / 'list.csv', 'file,label,start,stop\na,x,0,20\na,,30,40\na,y,60,80')

    def fit(clips, labels, layout, **_):
        given.append(cut_recordings(clips, labels, None, None, layout))
        return model

    monkeypatch.setattr(importlib.import_module('mmossar.apis.fit'), 'fit', fit)
    command = ['fit', str(tmp_path), '--layout', 'coco17', '--out', str(tmp_path / 'm.mmossar')]
    assert main(command) == main([*command, '--trimmed']) == 0

    ((whole, spans, _),), cut = given[0].untrimmed, given[1]
    assert spans == [(0, 20, 'x'), (50, 70, 'y')]
    assert_array_equal(whole.poses[0], np.delete(take, slice(30, 40), 0))
    assert (cut.labels, cut.untrimmed) == (['x', None, 'y'], [])
    intervals = [[(0, 20, 'x'), (30, 40, None), (60, 80, 'y')]]
    assert cut_recordings([take], intervals, None, None, model.layout).untrimmed[0].spans == spans
    assert mmossar.evaluate(model, [TAKE], [EVENTS])['unknown_f1'] == 100
