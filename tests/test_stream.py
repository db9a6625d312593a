import itertools
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from postures import act, make_model, nobody, write_clips

from mmossar import InputError
from mmossar.cli import main
from mmossar.runtime import PeopleDropped
from mmossar.visualization import animation
from mmossar.visualization.timeline import timeline_plot


@pytest.fixture(scope='module')
def model():
    return make_model()


def recording(*parts):
    """Join (posture, frames) pairs. The posture None is nobody."""
    return np.concatenate([nobody(t) if k is None else act(k, t) for k, t in parts])


def pushed(stream, frames):
    return [span for span in map(stream.push, frames) if span]


def outline(spans):
    return [(span.label, span.start, span.stop) for span in spans]


def test_a_live_stream_says_a_then_nothing_then_b(model):
    frames = recording((0, 60), (None, 60), (1, 60))
    stream, spans = model.stream(), []
    for count, frame in enumerate(frames, 1):
        if span := stream.push(frame):
            assert (span.start, span.stop) == (count - 32, count)
            spans.append(span)

    assert [span.stop for span in spans] == list(range(32, 181, 4))
    assert [label for label, _ in itertools.groupby(s.label for s in spans)] == [
        'wave',
        None,
        'bow',
    ]
    for span in spans:
        (expected,) = model.predict(frames[span.start : span.stop])
        assert vars(span).items() >= dict(vars(expected), name='stream').items()


def test_a_long_stream_keeps_only_its_window(model, monkeypatch):
    sizes, session = set(), model.session
    monkeypatch.setattr(
        model, 'session', lambda clips, _: sizes.add(clips[0].size) or session(clips)
    )
    stream, frames = model.stream(stride=32), itertools.cycle(act(0))
    pushed(stream, itertools.islice(frames, 98_000))
    tracemalloc.start()
    held = []
    for _ in range(2):
        last = pushed(stream, itertools.islice(frames, 1000))[-1]
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert (last.label, last.stop) == ('wave', 100_000)
    assert held[1] - held[0] < 4000
    assert sizes == {32 * 17 * 2}


def test_frames_may_differ_in_people_and_confidences_and_share_a_buffer(model):
    clip, buffer = act(2, 8), np.zeros((17, 2), np.float32)
    stream = model.stream(window=8)
    for pose in clip[:4]:
        buffer[:] = pose
        stream.push(buffer)
    sure = np.column_stack([clip[4], np.ones(17)]).tolist()
    with pytest.warns(PeopleDropped):
        (span,) = pushed(stream, [None, sure, [], [clip[5], clip[5] / 9]])
    assert (span.score, span.dropped) == (model.predict(clip[:6])[0].score, 1)


def test_flush_answers_for_the_frames_since_the_last_answer(model):
    stream = model.stream()
    assert stream.flush() is None
    assert not pushed(stream, act(1, 10))
    assert outline([stream.flush()]) == [('bow', 0, 10)]
    assert stream.flush() is None


@pytest.mark.parametrize(
    'frame', [np.ones((25, 3)), np.ones(35), np.ones((1, 1, 17, 2)), np.ones((17, 4)), 'pose']
)
def test_a_bad_frame_is_refused_and_the_stream_goes_on(frame, model):
    stream = model.stream(window=2)
    stream.push(act(0)[0])
    with pytest.raises(InputError, match='Frame 1 '):
        stream.push(frame)
    assert outline([stream.push(act(0)[1])]) == [('wave', 0, 2)]


@pytest.mark.parametrize('bad', [dict(window=0), dict(stride=1.5), dict(window=10**9)])
def test_window_and_stride_are_counts(bad, model):
    with pytest.raises(InputError, match='whole number'):
        model.stream(**bad)


def test_a_timeline_finds_actions_of_different_lengths(model):
    frames = recording((0, 20), (7, 40), (1, 300), (2, 24), (None, 61), (0, 48), (1, 17))
    frames[[5, 100, 101, 102]] = np.nan  # Missed detections do not end an action.
    spans = list(model.timeline(frames))

    assert [span.label for span in spans] == ['wave', None, 'bow', 'kick', None, 'wave', 'bow']
    step = model.window / 8
    assert [s.stop for s in spans] == pytest.approx([20, 60, 360, 384, 445, 493, 510], abs=step)
    assert outline(spans)[4] == (None, 384, 445)
    assert [span.reason for span in spans if span.label is None] == [None, 'nobody is seen']
    assert list(model.timeline(frames[None])) == list(model.timeline(iter(frames))) == spans


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 7, None]), st.integers(1, 90)), min_size=1, max_size=4
    ),
    st.sampled_from([1, 20, 64]),
)
def test_spans_cover_every_frame_once(model, parts, window):
    frames = recording(*parts)
    spans = list(model.timeline(frames, window))
    assert [0, *(span.stop for span in spans)] == [*(span.start for span in spans), len(frames)]
    assert all(span.start < span.stop for span in spans)
    assert all(
        span.label is None for span in spans if np.isnan(frames[span.start : span.stop]).all()
    )


def test_a_timeline_answers_before_an_endless_recording_ends(model):
    count = itertools.count()
    endless = (frame for frame, _ in zip(itertools.cycle(recording((0, 32), (1, 32))), count))
    for span in itertools.islice(model.timeline(endless), 20):
        assert span.stop - span.start == 32
        assert next(count) - span.stop < 12 * model.window


def test_a_recording_needs_frames(model):
    with pytest.raises(InputError, match='no frames'):
        list(model.timeline([]))


def test_the_command_prints_draws_and_animates_a_timeline(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(animation, 'MAX_PICTURES', 18)
    make_model([0, r'$\bad$']).save(tmp_path / 'model')
    (path,) = write_clips(tmp_path / 'in', dict(a=recording((0, 60), (None, 60), (1, 60))))
    args = ['predict', str(tmp_path / 'model'), str(path), '--timeline']
    pictures = ['--plot', str(tmp_path / 'a.png'), '--animate', str(tmp_path / 'a.gif')]

    assert main([*args, '--json', *pictures]) == 0
    spans = [(s['label'], s['start'], s['stop']) for s in json.loads(capsys.readouterr().out)]
    assert spans == [(0, 0, 60), (None, 60, 120), (r'$\bad$', 120, 180)]
    assert Image.open(tmp_path / 'a.png').format == 'PNG'
    gif, drawn = Image.open(tmp_path / 'a.gif'), []
    for number in range(gif.n_frames):
        gif.seek(number)
        drawn.append(np.asarray(gif.convert('L'))[40:300].min() < 255)
    assert drawn == [True] * 6 + [False] * 6 + [True] * 6
    assert main(args) == 0
    assert capsys.readouterr().out.splitlines()[0].split()[::2] == [f'{path}[0:60]', '0']


def test_pictures_are_checked_before_the_work(tmp_path, refused):
    assert '.gif' in refused('predict', 'model', 'a', '--animate', tmp_path / 'a.mp4')
    assert 'one input' in refused('predict', 'model', 'a', 'b', '--plot', tmp_path / 'a.png')


def test_the_plot_puts_each_span_in_its_labels_row(model):
    spans = list(model.timeline(recording((1, 32), (7, 32), (1, 32), (None, 20))))
    bars = timeline_plot(spans, model.threshold).axes[0]
    rows = {
        name.get_text(): [tuple(bar.get_extents().intervalx) for bar in row.get_paths()]
        for name, row in zip(bars.get_yticklabels(), bars.collections)
    }
    assert rows == {'bow': [(0, 32), (64, 96)], '(unknown)': [(32, 64)], '(no pose)': [(96, 116)]}


def test_a_recording_of_nobody_is_animated(model, tmp_path):
    spans = list(model.timeline(nobody(4)))
    animation.animate(tmp_path / 'a.gif', np.zeros((4, 1, 17, 2)), model.layout, spans)
    assert Image.open(tmp_path / 'a.gif').n_frames == 2
