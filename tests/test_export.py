import dataclasses
import functools
import json
import runpy
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
import tiny
import torch
from fitted import KNOWN, NEW, acted, fitted_model, save_clips, scores
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.deploy import clip_graph
from mmossar.deploy.cleaning import cleaning_graph
from mmossar.deploy.exporter import IR_VERSION, OPSET, capture, graphs
from mmossar.deploy.package import package
from mmossar.deploy.parity import probes
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import fragment
from mmossar.engine.ensemble import Ensemble, unlabelled
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.formats import as_clip
from mmossar.poses.outliers import SENTINELS
from mmossar.poses.people import NO_BODY, require_body
from mmossar.registry import BACKBONES, HEADS, MODELS, RECOGNIZERS, SCORERS, TRANSFORMS
from mmossar.runtime.graph import pad

ARM = Layout(['a', 'b', 'c', 'd', 'e'], [0, 0, 1, 2, 3], dims=2)
TEMPO = dict(type='Tempo', widths=[16], strides=[2])
NARROW = {'backbone.widths': [8], 'backbone.strides': [2]}


def run(graph, clips):
    """Use the graph with ONNX Runtime alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    keypoints = clips if isinstance(clips, np.ndarray) else pad([clip[None] for clip in clips])
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(keypoints=keypoints))))


@pytest.fixture(scope='module')
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp('export')
    model, graph = str(folder / 'model.mmossar'), str(folder / 'model.onnx')
    fitted_model().save(model)
    assert main(['export', model, '--out', graph]) == 0
    assert len(list(folder.iterdir())) == 2
    return model, graph


@pytest.fixture(scope='module')
def finished(motions, tmp_path_factory):
    options = NARROW | {'data.people': 2, 'condition': fragment('conditions', 'noise').condition}
    cfg = tiny.config(motions, tmp_path_factory.mktemp('run'), 'crossmax', options=options)
    return cfg, train(cfg)


@pytest.mark.parametrize('count', [1, 2, 7])
def test_the_onnx_file_answers_as_predict_and_torch_do(files, count):
    model, (clips, *_) = fitted_model(), acted([8, 9], [*KNOWN, NEW])
    found, expected = run(files[1], clips[:count]), model.predict(clips[:count])
    assert [KNOWN[k] for k in found['class']] == [p.nearest for p in expected]
    assert found['known'].tolist() == [p.label is not None for p in expected]
    ensemble = Ensemble.of_model(model)
    _, in_torch, features = ensemble.decide(ensemble.outputs([clip[None] for clip in clips]))
    for other in scores(model, clips), scores(mmossar.load(files[0]), clips), in_torch:
        assert_allclose(found['score'], other[:count], rtol=0, atol=1e-4)
    assert_allclose(found['features'], features[:count], rtol=0, atol=1e-4)


def test_the_file_says_its_axes_and_labels(files):
    session = onnxruntime.InferenceSession(files[1])
    assert session.get_inputs()[0].shape == ['clips', 'people', 'frames', 20, 'values']
    assert json.loads(session.get_modelmeta().custom_metadata_map['mmossar'])['labels'] == [*KNOWN]


def test_a_browser_can_have_the_labels(tmp_path):
    model = fitted_model()
    model.manifest['labels'] = labels = ['鞠躬', 7, 'location', 0.5]
    mmossar.export(model, tmp_path / 'model.onnx')
    found = run(tmp_path / 'model.onnx', np.zeros((1, 1, 1, 20, 3), np.float32))
    assert list(found) == ['class', 'score', 'known', 'usable', 'features', 'labels']
    assert json.loads(found['labels'].tobytes()) == labels


def assert_portable(graph):
    """It is standard ONNX, with no float64, which browsers lack, and no trace of this machine."""
    model = onnx.load_from_string(graph)
    onnx.checker.check_model(model)
    _, *parts = graphs(onnx.shape_inference.infer_shapes(model, strict_mode=True).graph)
    for part in parts:
        values = {each.name: each.type.tensor_type for each in part.value_info}
        types = {each.elem_type for each in values.values()}
        assert onnx.TensorProto.FLOAT in types
        assert onnx.TensorProto.DOUBLE not in types | {each.data_type for each in part.initializer}
        # With WebGPU, the default build of ONNX Runtime Web gets other ranks silently wrong.
        for node in (each for each in part.node if each.input and each.input[0] in values):
            rank = len(values[node.input[0]].shape.dim)
            assert rank <= 4 or node.op_type != 'GatherND'
            assert rank != 1 or node.op_type not in ('ArgMax', 'ArgMin')
    assert_anonymous(graph)


def assert_anonymous(data):
    folders = Path(mmossar.__file__).parent, Path(torch.__file__).parent, tempfile.gettempdir()
    for text in *folders, '.py", line', 'pkg.torch', 'pkg.onnxscript':
        assert str(text).encode() not in data


def test_no_path_leaves_in_a_file(files):
    assert_anonymous(Path(files[0]).read_bytes())
    assert_portable(Path(files[1]).read_bytes())


def test_a_version_1_model_gets_todays_graph_and_loses_its_names(tmp_path):
    old = mmossar.load(Path(__file__).parent / 'stored/model-1/actions.mmossar')
    old.manifest['report']['left_out'] = {'nobody is seen': ['wave/PATIENT/3.csv']}
    for name in 'new.onnx', 'new.mmossar':
        new = mmossar.export(old, tmp_path / name)
        assert b'PATIENT' not in (tmp_path / name).read_bytes()
    assert_portable(new.graph)
    clips = [poses[: old.people] for poses in probes(old.layout, old.people)]
    assert_allclose(scores(new, clips), scores(old, clips), rtol=0, atol=1e-4)


def test_the_graph_takes_sentinels_and_outliers_for_missing_joints(files):
    (clip, *_), *_ = acted([8])
    clip[3:9, 7], clip[5, 2], clip[11, 4, 0] = -9999, -1, 1e5
    found = run(files[1], [clip])['score']
    assert_array_equal(found, scores(fitted_model(), [clip]))
    clip[3:9, 7] = clip[5, 2] = clip[11, 4] = np.nan
    assert_array_equal(found, run(files[1], [clip])['score'])


def test_nobody_in_view_is_never_known_and_disturbs_no_neighbour(files):
    (first, second, *_), *_ = acted([0])
    late = np.concatenate([np.full((5, 20, 3), np.nan), first])
    found = run(files[1], [late, np.full((30, 20, 3), np.nan), second])
    assert_array_equal(found['score'][::2], run(files[1], [first, second])['score'])
    assert found['usable'].tolist() == found['known'].tolist() == [True, False, True]
    assert all(np.isfinite(output).all() for output in found.values())
    for people, frames in (1, 0), (0, 4):
        assert not run(files[1], np.ones((1, people, frames, 20, 3), np.float32))['known']


def test_a_point_or_two_joints_are_no_body_at_any_threshold(tmp_path, capsys):
    (clip, *_), *_ = acted([8])
    model = mmossar.export(fitted_model(), tmp_path / 'lax.mmossar', threshold=-1e9)
    joints = np.arange(20)[:, None]
    point = np.broadcast_to(clip[:, :1], clip.shape)
    rounded = point * (1 + 1e-7 * (joints % 2))
    clips = [np.ones_like(clip), point, rounded, *(clip * (joints < n) for n in (1, 2, 3))]
    reasons = [NO_BODY] * 5 + [None]

    found = run(model.graph, clips)
    assert found['usable'].tolist() == found['known'].tolist() == [not r for r in reasons]
    assert all(np.isfinite(output).all() for output in found.values())
    answers = model.predict(clips)
    assert [(p.reason, p.label is None) for p in answers] == [(r, bool(r)) for r in reasons]
    paths = map(str, save_clips(tmp_path, clips, 'aaaaaa'))
    assert main(['predict', str(tmp_path / 'lax.mmossar'), *paths, '--json']) == 0
    assert [answer['reason'] for answer in json.loads(capsys.readouterr().out)] == reasons
    spans = list(model.timeline(np.concatenate([clip, point, clip])))
    assert [(s.start, s.stop) for s in spans if s.label is None] == [(len(clip), 2 * len(clip))]


def test_the_graph_takes_confidences_and_drops_bystanders(files):
    (clip, *_), *_ = acted([8])
    crowd = np.ones((1, 3, *clip.shape[:2], 4), np.float32)
    crowd[0, 0, ..., :3], crowd[0, 1, ..., :3], crowd[0, 2, ..., :3] = clip[0] / 9, clip, clip * 9
    crowd[0, 2, ..., 3] = crowd[0, 1, 4:9, 7, 3] = 0.01
    crowd[0, 1, 12, 3, 1] = np.inf
    clip[4:9, 7] = clip[12, 3] = 0
    assert_array_equal(run(files[1], crowd)['score'], run(files[1], [clip])['score'])


def test_a_clip_of_any_length_scores_the_same_alone_and_in_a_batch(files, tmp_path, capsys):
    (clip, *_), *_ = acted([8])
    clips = [clip[:1], clip[:2], clip[:5], np.resize(clip, (3000, 20, 3))]
    alone = [scores(fitted_model(), [clip])[0] for clip in clips]
    assert np.isfinite(alone).all()
    assert_array_equal(run(files[1], clips)['score'], alone)
    paths = save_clips(tmp_path, [*clips, np.zeros((30, 20, 3))], 'aaaaa')
    capsys.readouterr()
    assert main(['predict', files[0], *map(str, paths), '--json']) == 0
    *answers, nobody = json.loads(capsys.readouterr().out)
    assert_allclose([answer['score'] for answer in answers], alone, rtol=0, atol=1e-4)
    assert nobody['label'] is None


@functools.cache
def cleaning(joints):
    graph = cleaning_graph(2, joints, 2)
    opsets = [onnx.helper.make_opsetid('', OPSET)]
    model = onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    return onnxruntime.InferenceSession(model.SerializeToString())


def assert_cleans_alike(raw):
    joints = raw.shape[2]
    layout = Layout([f'joint {n}' for n in range(joints)], [0] * joints, dims=2)
    clip = require_body(as_clip(raw, layout).keep(2))
    expected = clip.poses
    poses, usable = cleaning(joints).run(None, {'cleaning.keypoints': raw})
    assert usable.item() == (clip.skip is None)
    assert_array_equal(poses[0, : len(expected), : expected.shape[1]], expected)
    assert poses.shape[2] == max(expected.shape[1], 1)
    assert not poses[0, len(expected) :].any()


@pytest.mark.parametrize('joints', [4, 12])
@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 2**16), st.integers(1, 4), st.integers(1, 6), st.sampled_from([2, 3]))
def test_the_graph_cleans_as_the_readers_do(joints, seed, people, frames, values):
    rng = np.random.default_rng(seed)
    raw = rng.random((people, frames, joints, values), np.float32) - 0.1
    if seed % 3 == 0:
        raw[0] = np.where(rng.random((frames, 1, 1)) < 0.8, raw[0, :, :1], raw[0])
    wild = rng.random(raw.shape[:3]) < rng.uniform(0, 0.3)
    raw[wild, :2] *= 10 ** rng.uniform(0, 3, (wild.sum(), 1))
    raw[rng.random(raw.shape[:3]) < 0.1, : rng.integers(1, 4)] = rng.choice(
        [*SENTINELS, -2, 2000, 65535]
    )
    if seed % 4 == 0:
        raw[..., :2] = np.where(
            abs(raw[..., :2]) < 1, (300 * abs(raw[..., :2])).round(), raw[..., :2]
        )
    for axes, fault in (1, np.nan), (2, 0), (3, 0), (4, np.inf), (4, np.nan):
        raw[rng.random(raw.shape[:axes]) < rng.uniform(0, 0.2)] = fault
    assert_cleans_alike(raw)


@pytest.mark.parametrize('frames', [5, 20_000])
def test_float32_chooses_people_as_float64_does(frames):
    rng = np.random.default_rng(0)
    person = rng.random((frames, 12, 2))
    for _ in range(5):
        shifts = rng.uniform(-3, 3, (3, 1, 1, 2))
        assert_cleans_alike(np.float32(person + shifts))
        assert_cleans_alike(np.float32([person, person * 1.001, person * 1.002] + 100 * shifts))
    assert_cleans_alike(np.float32([np.full_like(person, 3e38), person]))


def test_another_rate_needs_no_training(files, tmp_path, refused):
    out, (clips, *_) = str(tmp_path / 'strict.mmossar'), acted(range(8, 14))
    assert main(['export', files[0], '--accept', '0.1', '--out', out]) == 0
    strict, model = mmossar.load(out), fitted_model()
    assert strict.accept == 0.1
    assert strict.threshold == model.manifest['training']['held_out_scores'][28]
    assert_array_equal(scores(strict, clips), scores(model, clips))
    rejected = [p.label is None for p in strict.predict(clips)]
    assert rejected == (scores(model, clips) < strict.threshold).tolist()
    assert 'at least 99 clips' in refused('export', files[0], '--accept', 0.99, '--out', out)
    assert 'no weights' in refused('export', files[1], '--out', out)


def test_a_checkpoint_exports_with_no_invented_threshold(finished, tmp_path, capsys, refused):
    (cfg, path), out = finished, tmp_path / 'crossmax.onnx'
    assert main(['export', str(path), '--out', str(out)]) == 0
    assert 'no calibrated threshold' in capsys.readouterr().out
    cfg = cfg.copy()
    cfg.condition = None
    with mock.patch.object(SCORERS.find('CrossMax'), 'fit', stored_fit(path)):
        (expected,) = evaluate(cfg, path).values()
    test = resolve(cfg).data.test
    clips = [test.store[i][0] for i in test.ids]
    found = run(out, clips)
    assert 'known' not in found
    assert_array_equal(found['class'], expected.classes)
    assert_allclose(found['score'], expected.scores, rtol=1e-4, atol=1e-4)

    model = tmp_path / 'crossmax.mmossar'
    assert '--threshold' in refused('export', path, '--out', model)
    assert 'no held-out scores' in refused('export', path, '--out', out, '--accept', 0.9)
    middle = float(np.median(expected.scores))
    mmossar.export(path, model, threshold=middle)
    assert sum(p.label is None for p in mmossar.load(model).predict(clips)) == len(clips) // 2
    assert 'cannot add a class' in refused(
        'enroll', model, 'new', *save_clips(tmp_path, clips[:1], 'a'), '--out', model
    )


def stored_fit(path):
    return lambda scorer, *_: scorer.load_state_dict(Checkpoint.load(path).scorer_state)


def test_an_unfinished_run_is_refused(finished, tmp_path, refused):
    dataclasses.replace(Checkpoint.load(finished[1]), scorer={}).save(tmp_path / 'renamed')
    assert 'not finished' in refused('export', tmp_path / 'renamed', '--out', tmp_path / 'a.onnx')


@torch.no_grad()
def random_ensemble(backbone, scorer, people=1, frames=8, first=None):
    """A shaken network with a head that serves the scorer, which is fitted on random clips."""
    fitted = SCORERS.build(dict(type=scorer))
    head = next(h for h in HEADS.names() if set(fitted.requires) <= set(HEADS.find(h).provides))
    shape = dict(layout=ARM.as_dict(), classes=3, channels=2, people=people, frames=frames, seed=0)
    parts = dict(backbone=backbone, head=dict(type=head), streams=['bone'], losses={})
    model = dict(
        type='MultiStream', transforms=dict(first=first, resize=dict(type='CropResize')), **parts
    )
    network = RECOGNIZERS.build(model | shape).eval()
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor += 0.2 * (torch.rand_like(tensor) - (0 if 'var' in name else 0.5))
    batch = unlabelled(0.3 * torch.randn(12, people, frames, 5, 2), torch.full((12,), frames))
    fitted.fit(network(batch, wanted=fitted.requires), torch.arange(12) % 3)
    states = dict(network=network.state_dict(), scorer=fitted.state_dict())
    return Ensemble(dict(model=model | shape, scorer=dict(type=scorer)), [states], scorer)


def assert_exports(ensemble):
    model = package(ensemble, dict(labels=[0, 1, 2], window=8, threshold=0.0))
    clips = [as_clip(poses[..., ::-1], ARM).poses for poses in probes(ARM, ensemble.people)]
    _, in_torch, features = ensemble.decide(ensemble.outputs(clips))
    found = run(model.graph, pad(clips))
    assert_portable(model.graph)
    assert_allclose(found['score'], in_torch, rtol=1e-4, atol=1e-4)
    assert_close(torch.from_numpy(found['features']), features)


@pytest.mark.parametrize('scorer', SCORERS.names())
def test_every_scorer_exports(scorer):
    assert_exports(random_ensemble(TEMPO, scorer))


@pytest.mark.parametrize('name', tiny.BACKBONES)
def test_every_backbone_exports_with_people_present_and_absent(name):
    backbone = fragment('backbones', name).to_dict()['backbone']
    backbone.update(widths=[backbone['widths'][0], backbone['widths'][-1]], strides=[1, 2])
    assert_exports(random_ensemble(backbone, 'MaxLogit', people=2))


def test_the_parts_of_the_example_package_export():
    BACKBONES.names(), SCORERS.names()  # The shipped parts register first, and so stay.
    with ExitStack() as stack:
        for registry in BACKBONES, MODELS, SCORERS:
            stack.enter_context(mock.patch.dict(registry.module_dict))
        for name in 'backbone', 'scorer':
            runpy.run_path(str(Path(__file__).parents[1] / f'examples/mmossar_example/{name}.py'))
        assert_exports(random_ensemble(dict(type='PoseConv', width=8), 'NearestMean'))


def test_a_feature_map_of_any_length_is_pooled_into_spans():
    backbone = dict(type='CTRGCN', widths=[8], strides=[1])
    assert_exports(random_ensemble(backbone, 'Humpty', people=2, frames=13))


@pytest.fixture
def captured():
    """Give the later tests their graphs back, which a failed check forgets."""
    with mock.patch.dict(clip_graph.CAPTURED):
        yield


def test_a_captured_graph_serves_other_weights_until_a_part_is_redefined(monkeypatch, captured):
    assert_exports(random_ensemble(TEMPO, 'MaxLogit'))
    monkeypatch.setattr(clip_graph, 'capture', counted := mock.Mock(wraps=capture))
    assert_exports(random_ensemble(TEMPO, 'MaxLogit'))
    assert not counted.called
    monkeypatch.setitem(SCORERS.module_dict, 'MaxLogit', SCORERS.find('Energy'))
    assert_exports(random_ensemble(TEMPO, 'MaxLogit'))
    assert counted.called


def test_a_graph_that_differs_from_torch_fails_the_export(monkeypatch, captured):
    class ByLength(torch.nn.Module):
        def forward(self, batch):
            poses = batch.poses * (2 if batch.poses.shape[2] > 200 else 1)
            return dataclasses.replace(batch, poses=poses)

    monkeypatch.setitem(TRANSFORMS.module_dict, 'ByLength', ByLength)
    with pytest.raises(InputError, match='does not answer as torch does'):
        assert_exports(random_ensemble(TEMPO, 'MaxLogit', first=dict(type='ByLength')))


def test_damaged_weights_are_refused(tmp_path):
    model = fitted_model()
    model.weights = model.weights[:1000]
    with pytest.raises(InputError, match='damaged'):
        mmossar.export(model, tmp_path / 'model.onnx')


def test_two_people_export_in_segments(motions, tmp_path):
    """An adaptation baseline gives its backbone each third of a clip as a clip of its own."""
    options = {'data.people': 2, 'data.frames': 12, 'train_cfg.max_epochs': 0}
    cfg = tiny.config(motions, tmp_path, method='source_only', options=options)

    model = mmossar.export(train(cfg), tmp_path / 'a.onnx', threshold=0)

    assert model.people == 2
