"""Detection by a model that was fitted with a segmenter."""

import copy
import itertools
import json
import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import posted_by
from fitted import BRIEF, KNOWN, acted, flags
from hypothesis import given, settings
from hypothesis import strategies as st
from performances import FPS, SEGMENTER, performance, segmenting_model, training_recordings

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.datasets.synthetic import ACTIONS, LAYOUT
from mmossar.deploy.segmenter import SegmenterGraph
from mmossar.engine.recordings import cut_recordings
from mmossar.engine.segmenting import Footage
from mmossar.engine.training_data import validate_training_data
from mmossar.evaluation.events import Truth, false_alarms, in_terms_of, match
from mmossar.formats import Recording
from mmossar.poses.intervals import Interval
from mmossar.runtime.graph import Session

SCRIPT = None, 'wave', None, 'squat', 'squat', 'squat', None, 'bow', None
POSES, INTERVALS = performance(8, SCRIPT)


@pytest.fixture(scope='module')
def model():
    return segmenting_model()


def outline(events):
    return [(event.start, event.stop, event.label) for event in events]


def hits(events, intervals=INTERVALS, labels=KNOWN, every=1):
    """The labels of the known intervals that are found, and the number of other known events."""
    events = [
        replace(e, name='', start=every * e.start, stop=every * e.stop) for e in events if e.label
    ]
    truths = in_terms_of(labels, [Truth('', *at) for at in intervals])
    found = sorted(match(events, truths).values())
    return [truths[row].label for row in found], len(events) - len(found)


EVERYTHING = ['wave', 'squat', 'squat', 'squat', 'bow'], 0


def test_repetitions_are_counted_and_rest_is_no_event(model):
    events = list(model.detect(POSES))

    assert hits(events) == EVERYTHING and len(events) == len(INTERVALS)
    assert list(model.detect(performance(9, [None], rest=600)[0])) == []


def test_unknown_events_lie_in_new_actions(model):
    """A model that is trained so briefly finds some of them."""
    script = [step for action in ACTIONS if action not in KNOWN for step in (None, action)]
    poses, intervals = performance(8, script)
    middles = [(e.start + e.stop) / 2 for e in model.detect(poses) if e.label is None]

    inside = np.array([[a <= middle < b for middle in middles] for a, b, _ in intervals])
    assert inside.any(0).all() and inside.any(1).sum() >= 2


def test_live_gives_the_same_events_soon_after_they_end(model):
    detector, events, delays = model.detector(FPS), [], []
    for count, frame in enumerate(POSES, 1):
        for event in detector.push(frame):
            events.append(event)
            delays.append(count - event.stop)

    assert outline(events + detector.flush()) == outline(model.detect(POSES))
    assert np.median(delays) <= FPS / 2


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.integers(1, 300), st.integers(0, 400), st.integers(1, 40), st.sampled_from([10, 30, 100]))
def test_pieces_change_nothing_and_a_timeline_has_the_same_events(model, size, at, gap, fps):
    poses = POSES.copy()
    poses[at : at + gap] = np.nan
    whole = Recording('a', poses[None], fps=fps)
    pieces = (
        Recording('a', poses[None, a : a + size], frames=whole.frames[a : a + size], fps=fps)
        for a in range(0, len(poses), size)
    )
    events, spans = outline(model.detect(whole)), outline(model.timeline(whole))

    assert outline(model.detect(pieces)) == events
    assert [0, *(stop for _, stop, _ in spans)] == [*(start for start, *_ in spans), len(poses)]
    assert [s[2] for s in spans if s[2]] == [e[2] for e in events if e[2]]


def test_a_slow_camera_gives_the_same_events(model):
    assert hits(model.detect(POSES[::3], fps=FPS / 3), every=3) == EVERYTHING


def test_eight_people_at_once_each_have_their_own_events(model):
    crowd = np.stack([np.roll(POSES, 57 * k, 0) + 2 * k for k in range(8)])
    events = list(model.detect(crowd))

    for person in 0, 5:
        own = [event for event in events if event.person == person]
        assert outline(own) == outline(model.detect(crowd[person])) != []


def test_a_long_recording_takes_no_more_memory_than_a_short_one(model):
    rest = performance(9, [None], rest=1024)[0][None]

    def peak(pieces):
        frames = (np.arange(1024) + 1024 * n for n in range(pieces))
        tracemalloc.start()
        list(model.detect(Recording('a', rest.copy(), frames=each) for each in frames))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(20) < 1.1 * peak(3)


def test_the_files_detect_and_an_enrolled_class_is_found(model, tmp_path):
    grown = copy.copy(model).enroll('stretch', next(acted(range(8), ['stretch'])))
    poses, intervals = performance(9, [None, 'bow', None, 'stretch', None, 'kick', None])
    grown.save(tmp_path / 'a.mmossar')
    mmossar.export(tmp_path / 'a.mmossar', tmp_path / 'a.onnx')

    for name in 'a.mmossar', 'a.onnx':
        events = mmossar.load(tmp_path / name).detect(poses)
        assert hits(events, intervals, grown.labels) == (['bow', 'stretch', 'kick'], 0)


PAGE = Path(__file__).parents[1] / 'examples/browser'
REPLAY = """<iframe src="browser/index.html"></iframe><script>onload = async () => {
  const page = frames[0].document, form = page.querySelector('form');
  frames[0].setTimeout = (resume) => resume();
  for (const [input, name] of [[form.model, 'a.onnx'], [form.poses, 'a.npy']]) {
    const chosen = new DataTransfer();
    chosen.items.add(new File([await (await fetch(name)).blob()], name));
    input.files = chosen.files;
  }
  form.fps.value = 20;
  form.requestSubmit();
  const status = page.querySelector('output'), pen = page.querySelector('canvas').getContext('2d');
  while (status.value === 'Playing') await new Promise((resume) => setTimeout(resume, 50));
  const lines = [...page.querySelectorAll('li')].map((item) => item.innerText);
  const drawn = pen.getImageData(0, 0, 640, 360).data.some(Boolean);
  fetch('/', { method: 'POST', body: JSON.stringify([status.value, lines, drawn]) });
}</script>"""


def test_the_browser_page_shows_the_events_of_detect(model, tmp_path):
    if not (PAGE / 'node_modules').exists():
        pytest.skip('run `npm install` in examples/browser')
    poses = np.delete(performance(8, [*SCRIPT, 'march', None, 'clap'])[0], np.s_[::3], 0)
    poses[40:42] = poses[240:252] = poses[100:110, 7] = np.nan
    mmossar.export(model, tmp_path / 'a.onnx')
    np.save(tmp_path / 'a.npy', poses)
    (tmp_path / 'browser').symlink_to(PAGE)
    (tmp_path / 'replay.html').write_text(REPLAY)
    events = outline(model.detect(poses, fps=20))
    lines = [f'{label or "(unknown)"}: frames {start} to {stop}' for start, stop, label in events]

    assert len(lines) > 4
    assert posted_by('replay.html', tmp_path) == ['Done', lines, True]


def test_the_benchmark_shows_no_model_an_unknown_class(model, tmp_path, monkeypatch):
    entries, given = [], []
    for person in range(5):
        poses, intervals = performance(person, [None, *KNOWN, None])
        entries.append(
            dict(
                frame_dir=f'p{person}',
                keypoint=poses[None],
                label=-1,
                subject=person,
                segments=intervals,
            )
        )
    subsets = dict(train=['p0', 'p1', 'p2'], test=['p3', 'p4'])
    (tmp_path / 'a.pkl').write_bytes(pickle.dumps(dict(split=subsets, annotations=entries)))
    monkeypatch.setattr('mmossar.apis.fit.fit', lambda *a, **_: given.extend(a) or model)
    monkeypatch.chdir(tmp_path)
    words = (
        'a.pkl --events --layout kinect20 --subsets train test --fps 30 --splits 1 --skip-every 2'
    )

    assert (
        main(
            [
                'measure',
                *words.split(),
                '--out',
                'a.json',
                *flags({'segmenter.train_cfg.min_steps': 5}),
            ]
        )
        == 0
    )

    runs = {run['model']: run['figures'] for run in json.loads(Path('a.json').read_text())['runs']}
    assert runs['detect']['F1'] == runs['detect']['Sample: live'] > runs['MS-TCN']['F1']
    assert [each.name for each in given[0]] == subsets['train']
    for recording, kept, entry in zip(*given[:2], entries):
        (hidden,) = set(entry['segments']) - {at[:3] for at in kept}
        assert np.flatnonzero(np.isnan(recording.keypoints[0, :, 0, 0])).tolist() == [
            *range(*hidden[:2])
        ]


def test_trimmed_clips_alone_teach_it_and_a_mirror_image_counts():
    clips, labels, people = acted(range(8))
    options = SEGMENTER | {'segmenter.train_cfg.min_steps': 150}
    model = mmossar.fit(clips, labels, LAYOUT, people, 0.9, mirror=True, options=options)

    for poses in POSES, Layout.of(LAYOUT).mirrored(POSES):
        assert hits(model.detect(poses)) == EVERYTHING


def test_a_rate_of_false_alarms_is_kept():
    """One group's kicks have no label, so the other's network raises alarms for them."""
    recordings, intervals, groups = training_recordings()
    kicks = [performance(person, [None, 'kick'] * 2)[0] for person in range(14)]
    intervals[1::2] = [[at for at in each if at[2] != 'kick'] for each in intervals[1::2]]
    intervals[1] = training_recordings()[1][1]
    settings = dict(fps=FPS, options=SEGMENTER, verbose=False, false_alarms=6)
    model = mmossar.fit(recordings, intervals, LAYOUT, groups, 0.9, **settings)
    background = np.concatenate(kicks[8:])

    def alarms():
        return len(false_alarms(list(model.detect(background)), [])) / len(background) * FPS * 60

    strict = alarms()
    model.manifest['segmenter']['odds'] = None
    assert strict <= 1.5 * 6 < alarms()


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (dict(false_alarms=1), r'0\.5 minutes of background .* Record 3\.0 minutes, or ask for 5'),
        (dict(false_alarms=0), 'above 0'),
        (dict(false_alarms=9, fps=None), 'frame rate'),
        (dict(false_alarms=9, labels=KNOWN * 2), 'untrimmed recordings'),
        (dict(labels=[[(5, 5, 'a')]] * 8), 'stop after the start'),
        (dict(labels=[[(0, 9999, 'a')]] * 8), 'ends after'),
        (dict(labels=[['a', 'b']] * 8), 'a label for each of its'),
        (dict(groups=[1, 2]), 'one for each recording'),
    ],
)
def test_what_cannot_be_learnt_or_calibrated_is_refused(change, message):
    given = dict(zip(('clips', 'labels', 'groups'), training_recordings()), fps=FPS) | change
    with pytest.raises(InputError, match=message):
        mmossar.fit(**given, layout=LAYOUT, accept=0.5, options=BRIEF, verbose=False)


def test_intervals_may_be_frames_seconds_or_a_label_for_each_frame_beside_clips():
    each = np.full(len(POSES), None)
    apart = [at for at in INTERVALS if at[2] != 'squat']
    for start, stop, label in apart:
        each[start:stop] = label
    timed = [Interval(a / FPS, b / FPS, label, track=1, in_seconds=True) for a, b, label in apart]
    sources = [POSES, POSES, np.stack([POSES[::-1], POSES]), POSES[:50]]

    cut = cut_recordings(
        sources, [apart, each, timed, 'kick'], list('abcd'), FPS, Layout.of(LAYOUT)
    )

    assert cut.labels == [at[2] for at in apart] * 3 + ['kick']
    assert [clip.subject for clip in cut.clips] == list('aabbccd')
    assert [each.spans for each in cut.untrimmed] == [apart] * 3
    for clip, (start, stop, _) in zip(cut.clips[:6], itertools.cycle(apart)):
        np.testing.assert_array_equal(clip.poses[0], POSES[start:stop])


def test_each_action_is_learnt_from_whoever_does_it():
    first, second = (performance(0, each) for each in (['wave', None, None], [None, None, 'kick']))
    both = np.full((2, 200, 20, 3), np.nan)
    both[0, : len(first[0])], both[1, : len(second[0])] = first[0], second[0] + 1
    cut = cut_recordings([both], [first[1] + second[1]], None, FPS, Layout.of(LAYOUT))
    data = validate_training_data(cut.clips, cut.labels, None, cut.layout, people=1)

    takes = [source.take for source in Footage.gather(data, cut.untrimmed).sources]

    learnt = {k: poses[:, a:b] for poses, spans in takes for a, b, k in spans}
    for clip, label in zip(data.clips, data.classes, strict=True):
        np.testing.assert_array_equal(learnt[label], clip.poses)


@pytest.mark.parametrize(('layout', 'people'), [(LAYOUT, 1), (LAYOUT, 2), ('coco17', 2)])
def test_the_features_do_not_depend_on_position_size_or_heading(layout, people):
    layout, rng = Layout.of(layout), np.random.default_rng(0)
    poses = rng.normal(size=(1, people, 5, len(layout.joints), layout.dims))
    poses[0, 0, 2, 3] = 0
    graph = SegmenterGraph(layout, people, np.ones(len(layout.joints))).describer()
    turn = [[0.6, 0, 0.8], [0, 1, 0], [-0.8, 0, 0.6]] if layout.dims == 3 else np.eye(2)
    moved = np.where(poses != 0, 40 * poses @ turn + 100, 0)

    own, other, later = (
        Session(graph).session.run(None, dict(poses=x.astype('f')))[0]
        for x in (poses, moved, poses[:, :, ::-1])
    )
    np.testing.assert_allclose(other, own, atol=1e-3)
    assert np.abs(later - own).max() > 0.5
