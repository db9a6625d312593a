import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from postures import LABELS, THRESHOLD, act, make_model, nobody, write_clips

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.formats import Clip, as_clip
from mmossar.runtime import PeopleDropped, clusters, graph


@pytest.fixture(scope='module')
def model():
    return make_model()


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / 'actions.mmossar')
    return tmp_path / 'actions.mmossar'


@pytest.fixture
def run(capsys):
    """Run a command that must succeed, and return what it printed."""

    def command(*args):
        capsys.readouterr()
        assert main([str(arg) for arg in args]) == 0
        return capsys.readouterr()

    return command


def labels(predictions):
    return [prediction.label for prediction in predictions]


def scores(predictions):
    return pytest.approx([prediction.score for prediction in predictions], abs=1e-6)


def rewritten(path, compression=zipfile.ZIP_STORED, **changes):
    """Change the parts of a model file, named without their suffix. None removes one."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, 'w', compression) as archive:
        for name, data in parts.items():
            if (data := changes.get(name.split('.')[0], data)) is not None:
                archive.writestr(name, data)
    return path


@pytest.mark.parametrize(
    'names', [['1', '02', 'läuft'], [10, 20, 99], [0, 1.5, 'x'], np.array([7, 8, 9])]
)
def test_labels_keep_their_type_through_a_file(names, tmp_path):
    make_model(names).save(tmp_path / 'model')
    found = labels(mmossar.load(tmp_path / 'model').predict([act(0), act(1), act(2)]))
    assert repr(found) == repr(np.array(names, object).tolist())


def test_a_model_is_the_same_from_its_file_its_graph_and_a_pickle(model, saved, tmp_path):
    clips = [act(0), act(7), nobody(3)]
    expected = model.predict(clips)
    (tmp_path / 'model.onnx').write_bytes(model.graph)
    loaded, bare = mmossar.load(saved), mmossar.load(tmp_path / 'model.onnx', threads=2)

    for other in loaded, bare, pickle.loads(pickle.dumps(model)):
        assert other.predict(clips) == expected
        assert other.manifest == model.manifest
    assert (loaded.weights, bare.weights) == (b'opaque', b'')
    loaded.save(tmp_path / 'again')
    assert (tmp_path / 'again').read_bytes() == saved.read_bytes()


def test_batches_that_run_side_by_side_keep_their_answers_and_order(model, saved):
    many = [act(n % 8, frames=10 + n % 7, seed=n) for n in range(70)]
    side_by_side = mmossar.load(saved)
    side_by_side.session.workers = 4

    found, alone = side_by_side.predict(many), [model.predict([clip])[0] for clip in many]

    assert labels(found) == labels(alone) and [each.score for each in found] == scores(alone)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full(*_):
        raise OSError('No space left')

    before = saved.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, 'writestr', full)
    with pytest.raises(OSError, match='No space'):
        make_model([1, 2]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_model_file_is_not_saved_under_an_onnx_name(model, tmp_path):
    with pytest.raises(InputError, match='mmossar export'):
        model.save(tmp_path / 'model.onnx')


@pytest.mark.parametrize(
    'change, message',
    [
        (dict(version=3), 'version 3.*Upgrade'),
        (dict(labels=['a', 'a']), 'labels'),
        (dict(labels=[[1], [2]]), 'labels'),
        (dict(labels=['a', 'b']), 'not those of its graph'),
        (dict(threshold=None), 'not those of its graph'),
        (dict(people=10**9), 'people'),
        (dict(window=0), 'window'),
        (dict(fps=0), 'fps'),
        (dict(upright='up'), 'upright'),
        (dict(report=dict(left_out=[1])), 'left_out'),
        (dict(training=[]), 'training'),
        (dict(layout='ntu25'), 'cannot run'),
        (dict(layout=dict(joints=['a'], parents=[4])), 'parents'),
    ],
)
def test_a_changed_manifest_is_refused(change, message, model, saved):
    with pytest.raises(InputError, match=f'actions.mmossar.*{message}'):
        mmossar.load(rewritten(saved, manifest=json.dumps(model.manifest | change)))


@pytest.mark.parametrize(
    'change, message',
    [
        (dict(manifest=None), 'no .manifest.json.*checkpoint'),
        (dict(manifest='[1]'), 'not a whole'),
        (dict(manifest='[' * 5000), 'not a whole'),
        (dict(graph=b'junk'), 'cannot run'),
        (dict(manifest=bytes(2**26 + 1), compression=zipfile.ZIP_DEFLATED), 'over the limit'),
        (dict(compression=zipfile.ZIP_BZIP2), 'other than deflate'),
    ],
)
def test_a_foreign_archive_is_refused(change, message, saved):
    with pytest.raises(InputError, match=f'actions.mmossar.*{message}'):
        mmossar.load(rewritten(saved, **change))


def test_a_cut_or_damaged_file_gives_one_message(model, saved, refused, tmp_path):
    (clip,) = write_clips(tmp_path, dict(a=act(0)))
    whole = saved.read_bytes()
    cuts = [data[:size] for data in (whole, model.graph) for size in range(0, len(data) - 1, 397)]
    for data in [*cuts, whole.replace(b'wave', b'cave', 1), b'label,file\n', pickle.dumps([1])]:
        saved.write_bytes(data)
        assert f'{saved} is not a whole mmossar model' in refused('predict', saved, clip)
    assert 'no model file' in refused('predict', tmp_path, clip)


def test_an_onnx_file_needs_our_metadata_and_a_threshold(model, tmp_path):
    foreign, uncalibrated = (onnx.load_from_string(model.graph) for _ in range(2))
    del foreign.metadata_props[:], uncalibrated.graph.output[2]
    for each, message in (foreign, 'no labels'), (uncalibrated, '--threshold'):
        onnx.save(each, tmp_path / 'other.onnx')
        with pytest.raises(InputError, match=message):
            mmossar.load(tmp_path / 'other.onnx')


def test_clips_come_as_arrays_clips_or_paths_alone_or_many(model, tmp_path):
    a, b = act(0), act(1)
    paths = write_clips(tmp_path / 'clips', dict(a=a, b=b))
    sure = np.concatenate([a, np.full((30, 17, 1), 0.8)], -1)
    for one in a, a[None], [a.tolist()], sure, as_clip(a, 'coco17'), paths[0], str(paths[0]):
        assert labels(model.predict(one)) == ['wave']
    mixed = [paths[0], Clip('mine', b[None])]
    for two in [a, b], np.stack([a, b]), iter([a, b]), paths, tmp_path / 'clips', mixed:
        assert labels(model.predict(two)) == ['wave', 'bow']
    assert [p.name for p in model.predict([a, *mixed])] == ['0', str(paths[0]), 'mine']
    assert model.predict([]) == []
    assert labels(make_model(people=2).predict(np.stack([a, a]))) == ['wave']


@pytest.mark.parametrize('given', [None, 3, dict(a=1), [None], [[1, 2]], np.ones((17, 2)), ['?']])
def test_what_is_not_a_clip_is_refused(given, model):
    with pytest.raises(InputError):
        model.predict(given)


def test_another_layout_is_converted_by_joint_names(model, saved, run, tmp_path):
    coco = model.layout.joints
    other = Layout.of('halpe26')
    clip = np.ones((30, 26, 2), np.float32)
    clip[:, [other.joints.index(joint) for joint in coco]] = act(1)
    backwards = Layout(coco[::-1], [0] * 17, dims=2)

    expected = scores(model.predict(act(1)))
    assert [model.predict(act(1)[:, ::-1], backwards)[0].score] == expected
    assert [model.predict(Clip('a', clip[None], layout='halpe26'))[0].score] == expected
    assert labels(model.timeline(act(1)[:, ::-1], layout=backwards)) == ['bow']
    paths = write_clips(tmp_path, dict(a=clip))
    for more in [], ['--timeline']:
        assert 'bow' in run('predict', saved, *paths, '--layout', 'halpe26', *more).out


def test_data_that_does_not_match_the_model_is_refused_before_the_graph(tmp_path, refused):
    model = make_model(layout='ntu25', coords=3)
    model.save(tmp_path / 'ntu.mmossar')
    model.session = None
    clip = np.concatenate([act(0, 40), np.full((40, 17, 1), 0.9)], -1)[None]
    (path,) = write_clips(tmp_path, dict(kick=clip))

    with pytest.raises(InputError, match=r'Clip 1 has 17 joints.*25 joints with 3 coo.*--layout'):
        model.predict([act(0, joints=25, coords=3), clip])
    with pytest.raises(InputError, match=r'Clip 0 has 17 joints with 2 .*25 joints with 3 coo'):
        model.predict([clip], 'coco17')
    for more in [], ['--layout', 'coco17'], ['--timeline']:
        message = refused('predict', tmp_path / 'ntu.mmossar', path, *more)
        assert all(part in message for part in ('kick', '17 joints', '25 joints', '--layout'))


def test_nobody_in_view(model, saved, run, refused, tmp_path):
    late = np.concatenate([nobody(5), act(0, 25)])
    clips = dict(a=late, b=nobody(30), c=np.zeros((30, 17, 2)), d=act(1))
    found = model.predict(clips.values())

    assert labels(found) == ['wave', None, None, 'bow']
    assert [found[0].score, found[3].score] == scores(model.predict([late[5:], act(1)]))
    assert [p.reason for p in found] == [None, 'nobody is seen', 'nobody is seen', None]
    assert all(np.isfinite(p.score) and p.nearest in LABELS for p in found)
    with pytest.raises(InputError, match='Clip 1 has no frames'):
        model.predict([late, late[:0]])

    paths = write_clips(tmp_path / 'in', clips)
    printed = json.loads(run('predict', saved, *paths, '--json').out)
    assert printed == [dict(vars(p), name=str(path)) for p, path in zip(found, paths)]
    assert 'unknown: nobody is seen' in run('predict', saved, paths[1]).out
    assert 'cut.npy has no frames' in refused(
        'predict', saved, *write_clips(tmp_path, dict(cut=late[:0]))
    )


def test_masked_joints_are_missing(model):
    hidden = np.ma.masked_array(act(0), mask=True)
    assert model.predict(hidden)[0].reason == 'nobody is seen'
    assert model.stream(window=1).push(hidden[0]).reason == 'nobody is seen'


def test_a_clip_marked_unusable_gets_no_label(model):
    (found,) = model.predict(Clip('bad', act(0)[None], skip='its skeleton is missing'))
    assert (found.label, found.reason) == (None, 'its skeleton is missing')


def test_the_number_of_people_changes(run, tmp_path):
    def person(pose, confidence):
        return np.column_stack([pose, np.full(17, confidence)]).ravel().tolist()

    def write(name, bystanders):
        small = [person(act(9 + k)[0] / 8 + [70 * k, 0], 0.2) for k in range(bystanders)]
        found = []
        for t, pose in enumerate(act(0)):
            actors = [person(pose, 0.9), person(0.9 * pose + [500, 0], 0.9)]
            people = [actors, small + actors, actors[:1]][t // 10]
            found += [dict(image_id=f'{t}.jpg', keypoints=each, score=1.0) for each in people]
        (tmp_path / name).write_text(json.dumps(found))
        return tmp_path / name

    model, crowd, pair = make_model(people=2), write('crowd.json', 6), write('pair.json', 0)
    model.save(tmp_path / 'model')
    with pytest.warns(PeopleDropped):
        (found,) = model.predict(crowd)
    (expected,) = model.predict(pair)

    assert (found.label, found.score) == ('wave', expected.score)
    assert (found.dropped, expected.dropped) == (6, 0)
    printed = run('predict', tmp_path / 'model', crowd)
    assert 'wave (people dropped: 6)' in printed.out
    assert printed.err.startswith('Note: More people')
    assert not run('predict', tmp_path / 'model', pair).err


def test_the_main_actor_is_kept_whatever_their_place(model):
    people = np.stack([act(1) / 4, act(2)])
    with pytest.warns(PeopleDropped):
        found = model.predict([people, people[::-1], Clip('a', people)])
    assert [(p.label, p.dropped) for p in found] == [('kick', 1)] * 3


def test_one_clip_is_known_or_not_by_the_stored_threshold(saved, run, tmp_path):
    model, clips = mmossar.load(saved), dict(old=act(2), new=0.6 * act(2) + 0.4 * act(7))
    old, new = (model.predict(clip)[0] for clip in clips.values())

    assert (old.label, new.label, new.nearest, new.reason) == ('kick', None, 'kick', None)
    assert new.score < model.threshold == THRESHOLD <= old.score
    lines = [run('predict', saved, path).out for path in write_clips(tmp_path, clips)]
    assert lines[0].endswith(f'{old.score:.3f}  kick\n')
    assert lines[1].endswith('unknown (nearest: kick)\n')


def test_an_answer_does_not_depend_on_the_other_clips(monkeypatch):
    monkeypatch.setattr('mmossar.runtime.model.READ_AHEAD', 5000)
    model, lengths = make_model(people=2), [3000, 1, 2, 5, *range(70, 20, -1)]
    clips = [np.stack([act(k % 5, t)] * (1 + k % 2)) for k, t in enumerate(lengths)]
    together, alone = model.predict(clips), [model.predict([clip])[0] for clip in clips]
    assert labels(together) == labels(alone)
    assert [p.score for p in together] == scores(alone)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 70) | st.integers(0, 50_000))))
def test_batches_hold_each_clip_once_with_bounded_padding_and_size(sizes):
    found = list(graph.batches([(*size, 25, 3) for size in sizes]))
    assert sorted(row for rows in found for row in rows) == list(range(len(sizes)))
    for rows in found:
        people, frames = zip(*(sizes[row] for row in rows))
        assert max(frames) <= graph.MAX_PADDING * min(frames)
        assert len(rows) == 1 or len(rows) * max(people) * max(frames) * 75 <= graph.MAX_VALUES


def test_the_command_loads_neither_torch_nor_other_slow_libraries(saved, tmp_path):
    script = (
        'import sys; from mmossar.cli import main; main(sys.argv[1:]); '
        "print({'torch', 'matplotlib', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    args = 'predict', saved, *write_clips(tmp_path, dict(a=act(1)))
    printed = subprocess.check_output([sys.executable, '-c', script, *args], text=True)
    assert printed.split()[-2:] == ['bow', 'set()']


def test_a_name_cannot_write_to_the_terminal(run, tmp_path):
    make_model(['a\x1b[2J\nb', 'c']).save(tmp_path / 'model')
    printed = run('predict', tmp_path / 'model', *write_clips(tmp_path, dict(a=act(0)))).out
    assert printed.endswith('a\\x1b[2J\\nb\n')


def test_enroll_changes_the_model_that_was_asked(monkeypatch, tmp_path):
    def enroll(model, label, clips):
        assert [clip.poses.shape for clip in clips] == [(1, 30, 17, 2)]
        return make_model([*model.labels, label])

    monkeypatch.setitem(vars(mmossar), 'enroll', enroll)
    model = make_model()
    assert labels(model.predict(act(3))) == [None]
    assert model.enroll('jump', write_clips(tmp_path, dict(a=act(3, seed=1)))) is model
    assert labels(model.predict(act(3))) == ['jump']


@pytest.mark.parametrize('sizes', [[], [1], [2], [9], [7, 4], [8, 6, 5, 3]])
def test_discover_finds_as_many_groups_as_there_are(sizes, model):
    kinds = [10 + kind for kind, size in enumerate(sizes) for _ in range(size)] + [0, 1]
    kinds = np.random.default_rng(0).permutation(kinds)
    found = model.discover([*(act(kind, seed=i) for i, kind in enumerate(kinds)), nobody(4)])
    assert [kinds[group.indices].tolist() for group in found] == [
        [10 + kind] * size for kind, size in enumerate(sizes)
    ]


def test_clips_past_the_limit_join_the_nearest_group(model, monkeypatch):
    monkeypatch.setattr(clusters, 'MAX_COMPARED', 10)
    found = model.discover([act(10 + (i >= 25), seed=i) for i in range(40)])
    assert [sorted(group.indices) for group in found] == [[*range(25)], [*range(25, 40)]]


def test_the_discover_command_shows_each_groups_typical_clip(saved, run, tmp_path):
    blend = {f'a{i}': act(10) + (i - 2) / 20 * act(20) for i in range(5)}
    others = {f'b{i}': act(11, seed=i) for i in range(3)}
    paths = write_clips(tmp_path / 'new', dict(known=act(0), **others, **blend))
    args = 'discover', saved, tmp_path / 'new'

    first, second = json.loads(run(*args, '--json', '--animate', tmp_path / 'gifs').out)
    assert first['typical'] == first['names'][0] == str(paths[6])
    assert sorted(second['names']) == [str(path) for path in paths[1:4]]
    assert [Image.open(path).n_frames for path in (tmp_path / 'gifs').iterdir()] == [15, 15]
    assert 'Rejected clips: 8. Groups: 2.' in run(*args).out
    assert 'Groups: 0.' in run('discover', saved, paths[0]).out
