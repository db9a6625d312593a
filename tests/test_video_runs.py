import itertools
import json
import shutil
import sys

import numpy as np
import pytest
import tiny
import torch
from videofiles import write_actions, write_frames, write_video
from windows import like_windows

import mmossar
from mmossar.benchmark.grid import Task
from mmossar.benchmark.run import find_digests
from mmossar.cli import main
from mmossar.datasets.clips import TrainLoader
from mmossar.datasets.store import ClipStore
from mmossar.engine import features
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import compose, fragment, read, shipped
from mmossar.engine.inference import infer
from mmossar.engine.resolve import resolve
from mmossar.engine.training import train
from mmossar.registry import DATASETS
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError

NARROW = {'backbone.width': 0.05, 'backbone.weights': None}
LISTS = dict(source=[0, 1] * 4, target=[0, 1, 2] * 2, test=[0, 1, 2] * 2)


@pytest.fixture(scope='module')
def videos(tmp_path_factory):
    return write_actions(tmp_path_factory.mktemp('videos') / 'actions', LISTS)


@pytest.fixture
def few(tmp_path):
    return write_actions(tmp_path / 'few', dict(train=[0, 1, 2, 0]))


@pytest.fixture
def encoded(monkeypatch):
    """Grows by one with each video that goes through a backbone."""
    calls, real = [], features.Encoder.__call__
    monkeypatch.setattr(features.Encoder, '__call__', lambda *args: calls.append(1) or real(*args))
    return calls


def extract(lists, out, **changes):
    settings = dict(steps=2, views=2, size=16, crop=16) | changes
    return mmossar.extract(lists, out, 'i3d', NARROW, **settings)


def config(store, work_dir, method, backbone, target=True, **options):
    sides = dict(train='all:source', test='all:test') | (
        dict(target='all:target') if target else {}
    )
    data = dict(
        type='DomainData',
        layout='frame',
        frames=6,
        domains=dict(all=dict(store=str(store), size=32, crop=32)),
        protocol='move',
        protocols=dict(move=sides),
        split='a',
        splits=dict(a=dict(known=['red', 'green'])),
    )
    settings = tiny.QUICK | {'data.frames': 6, 'batch_size': 4, 'train_cfg.max_epochs': 1}
    settings = dict(data=data, work_dir=str(work_dir)) | settings | options
    settings |= NARROW if backbone == 'i3d' else {}
    return compose(settings, backbones=backbone, methods=method, schedules='coloseo')


def trained_and_tested(cfg, folder, *options):
    path, out = tiny.config_file(folder / 'config.py', cfg), folder / 'metrics.json'
    assert main(['test', path, str(train(cfg)), '--out', str(out), *options]) == 0
    return json.loads(out.read_text())


def test_coloseo_trains_i3d_on_videos(videos, tmp_path):
    cfg = config(videos, tmp_path, 'coloseo', 'i3d')
    key = 'backbones.0.layers.Conv3d_1a_7x7.conv3d.weight'
    start = resolve(cfg).build_model().state_dict()[key]

    (metrics,) = trained_and_tested(cfg, tmp_path).values()

    assert 0 <= metrics['hos'] <= 100
    assert (Checkpoint.load(tmp_path / 'final.pth').state_dict[key] - start).abs().max() > 1e-4


@pytest.mark.parametrize('method', tiny.ADAPTERS)
def test_every_adaptation_method_steps_and_scores_on_videos(method, videos, tmp_path):
    experiment = resolve(config(videos, tmp_path, method, 'i3d'))
    network, data = experiment.build_model(), experiment.data
    step = next(iter(TrainLoader(data.train, 4, 0, target=data.target if network.adapts else None)))

    sum(network(**network.data_preprocessor(step, training=True), mode='loss').values()).backward()

    stems = [p.grad for name, p in network.named_parameters() if '1a_7x7.conv3d' in name]
    assert any(grad is not None and grad.isfinite().all() and grad.any() for grad in stems)
    assert infer(network, data.test[:2]).logits.shape == (2, 1, 2)


def test_video_with_no_target_works_with_every_scorer(videos, tmp_path):
    cfg = config(videos, tmp_path, 'softmax', 'i3d', target=False)
    metrics = trained_and_tested(cfg, tmp_path, '--scorers', 'all')

    assert {*map(str.lower, metrics)} == {*map(str.lower, resolve(cfg).usable_scorers())}
    assert len(metrics) > 8 and all(0 <= each['auroc'] <= 100 for each in metrics.values())


def test_a_timm_network_trains_on_videos(videos, tmp_path):
    pytest.importorskip('timm')
    options = {'backbone.name': 'test_resnet', 'backbone.pretrained': False}
    cfg = config(videos, tmp_path, 'dann', 'resnet18_exposed', **options)

    assert all('hos' in each for each in trained_and_tested(cfg, tmp_path).values())


def test_folders_of_vectors_are_packed_and_learnt(tmp_path):
    for name, labels in LISTS.items():
        for number, label in enumerate(labels):
            (folder := tmp_path / f'lists/{name}{number}').mkdir(parents=True)
            for frame in range(4):
                torch.save(5 * torch.eye(8)[label] + torch.randn(8) / 9, folder / f'{frame}.t7')
        rows = [f'{name}{number} 4 {label}' for number, label in enumerate(labels)]
        (tmp_path / f'lists/{name}.txt').write_text('\n'.join(rows))
    store = mmossar.extract(tmp_path / 'lists', tmp_path / 'store', 'stored', steps=4)

    assert np.array_equal(store[0][0, 3, 0], torch.load(tmp_path / 'lists/source0/3.t7'))
    for data, method in ('store', 'coloseo'), ('lists', 'source_only'):
        cfg = config(tmp_path / data, tmp_path / method, method, 'stored')
        cfg.train_cfg.min_steps, cfg.optim_wrapper.optimizer.lr = 20, 0.03
        (metrics,) = trained_and_tested(cfg, tmp_path).values()
        assert metrics['acc'] == 100


def test_a_backbone_for_another_input_is_refused(videos, motions, tmp_path):
    for cfg, cause in [
        (config(videos, tmp_path, 'softmax', 'ctrgcn_small'), 'takes skeletons.*holds video'),
        (config(videos, tmp_path, 'softmax', 'stored'), 'takes features.*holds video'),
        (tiny.config(motions, tmp_path, backbone='i3d'), 'takes video.*holds skeletons'),
    ]:
        with pytest.raises(InputError, match=cause):
            train(cfg)


def test_a_wrong_setting_of_video_is_named(videos, tmp_path):
    stored = str(extract(videos, tmp_path / 'stored', steps=1, views=1).path)
    apart = {'data.protocols.move.target': 'other:target'}
    for options, cause in [
        ({**apart, 'data.domains.other': dict(store=str(videos))}, 'cropped to 32.*cropped to 224'),
        ({**apart, 'data.domains.other': dict(store=stored)}, 'cropped to 32.*50 channels'),
        ({**apart, 'data.domains.other': dict(store=stored, lables={})}, 'has no `lables`'),
        ({'method.streams': ['bone']}, 'bone is always zero'),
    ]:
        with pytest.raises(InputError, match=cause):
            train(config(videos, tmp_path, 'dann', 'i3d', **options))


def test_video_needs_no_transform_and_does_not_export(videos, tmp_path, refused):
    bare = {f'backbone.transforms.{name}': None for name in ('jitter', 'flip')}
    cfgs = [config(videos, tmp_path, 'source_only', 'i3d', **each) for each in ({}, bare)]

    usual, plain = (infer(e.build_model(), e.data.test) for e in map(resolve, cfgs))

    assert plain.features.equal(usual.features)
    assert 'only skeleton' in refused('export', train(cfgs[1]), '--out', tmp_path / 'video.onnx')


def test_a_grid_tells_one_folders_readings_apart(videos, tmp_path):
    changes = {}, {'data.frames': 12}, {'data.domains.all.crop': 16}
    found = [resolve(config(videos, tmp_path, 'dann', 'i3d', **each)) for each in changes]

    digests = find_digests({n: Task(each, {}) for n, each in enumerate(found)}, ())

    assert [digests[each.data.source] for each in found] == [each.data.digest for each in found]


def test_a_test_video_is_left_out_of_another_stores_list(few, tmp_path):
    (few / 'source.txt').write_text((few / 'train.txt').read_text())
    (few / 'test.txt').write_text('train/3.avi 0\n')
    cfg = config(few / 'source.txt', tmp_path, 'softmax', 'i3d', target=False)
    cfg.data.domains.other = dict(store=str(few / 'test.txt'))
    cfg.data.protocols.move.test = 'other:test'

    assert resolve(cfg).data.train.names == ['all:train/0.avi', 'all:train/1.avi']


def test_the_first_view_is_plain_and_a_video_in_two_lists_is_computed_once(few, tmp_path, encoded):
    (few / 'other.txt').write_text('train/1.avi 1\ntrain/2.avi 7\n')
    store = extract(few, tmp_path / 'a', views=4)
    labels = {name: [store.labels[i] for i in ids] for name, ids in store.subsets.items()}

    assert len(encoded) == len(set(store.originals)) == 4 and len(store) == 5
    assert labels == dict(other=[1, 7], train=[1, 2, 0, 0])
    assert store[0].shape == (4, 2, 1, store.coords)
    assert len(np.unique(store[0], axis=0)) > 2
    assert np.array_equal(store[0][:1], extract(few, tmp_path / 'b', views=1)[0])


def test_a_stopped_extraction_goes_on_and_gives_the_same_store(few, tmp_path, encoded, monkeypatch):
    whole, real = extract(few, tmp_path / 'whole'), features.Encoder.__call__

    def stop_at_the_third(*args):
        if len(encoded) == 6:
            raise KeyboardInterrupt
        return real(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(features.Encoder, '__call__', stop_at_the_third)
        extract(few, tmp_path / 'stopped')

    assert extract(few, tmp_path / 'stopped').digest == whole.digest and len(encoded) == 8


def test_a_bad_file_is_named_and_mending_it_computes_it_alone(few, tmp_path, encoded, capsys):
    bad, out = few / 'train/0.avi', tmp_path / 'store'
    good = bad.read_bytes()
    bad.write_bytes(good[:100])
    command = f'extract {few} --out {out} --backbone i3d --steps 1 --size 16 --crop 16'.split()
    command += ['--cfg-options', *(f'{key}={value}' for key, value in NARROW.items())]

    assert main(command) == 0
    assert all('train/0.avi' in stream for stream in capsys.readouterr())
    assert len(ClipStore(out)) == len(encoded) == 3
    bad.write_bytes(good)
    assert main(command) == 0
    assert len(ClipStore(out)) == len(encoded) == 4 and not ClipStore(out).skipped
    assert main([*command, 'backbone.width=0.06']) == 0
    assert len(encoded) == 8


def test_features_of_frames_that_were_shown_otherwise_are_made_anew(
    few, tmp_path, encoded, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules['mmossar.apis.extract'], 'PICTURES', 1)
        extract(few, tmp_path / 'store')
    extract(few, tmp_path / 'store')

    assert len(encoded) == 8


def test_extracting_again_lets_go_of_the_old_store(few, tmp_path):
    extract(few, out := tmp_path / 'store')
    (few / 'other.txt').write_text('train/2.avi 7\n')

    with like_windows(out) as refused:
        assert len(extract(few, out)) == 5

    assert not refused and len(list(out.glob('*poses*'))) == 1


def test_a_wrong_extraction_is_refused(few, tmp_path, refused):
    out = '--out', tmp_path / 'store'

    assert 'takes skeletons' in refused('extract', few, *out, '--backbone', 'ctrgcn')
    assert 'steps is 0' in refused('extract', few, *out, '--steps', 0)
    assert 'no pretrained weights' in refused('extract', few, *out, '--backbone', 'i3d')
    assert 'no data at' in refused('extract', tmp_path / 'absent', *out)
    shutil.rmtree(few / 'train')
    assert 'does not exist' in refused('extract', few, *out, '--backbone', 'i3d')


def write_benchmark(data, folder):
    """Write lists in the form of COLOSEO's for every side, with two unknown rows in a target's."""
    (domain, *_), rows = data.domains.values(), itertools.count()
    frames = write_frames(folder / 'frames', 4)
    for sides, (split, classes) in itertools.product(data.protocols.values(), data.splits.items()):
        for side, place in sides.items():
            labels = [*range(len(classes.known)), *[len(classes.known)] * 2 * (side != 'train')]
            file = folder / domain.store / f'{place.split(":")[1].format(split=split)}.txt'
            file.parent.mkdir(parents=True, exist_ok=True)
            lines = []
            for label, row in zip(labels, rows):
                (folder / domain.store / f'{row}.avi').symlink_to(frames)
                lines += [f'{domain.prefix}/{row}.avi {"1 3 " * ("epic" in domain.store)}{label}']
            file.write_text('\n'.join(lines))


def cells(data):
    for protocol, split in itertools.product(data.protocols, data.splits):
        yield DATASETS.build(dict(data, protocol=protocol, split=split))


@pytest.mark.parametrize(
    ('name', 'count'), [('hmdb_ucf', 8), ('ucf_olympic', 2), ('epic_kitchens', 6)]
)
def test_every_pair_of_a_benchmark_opens_from_its_lists(name, count, tmp_path, monkeypatch):
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    data = fragment('datasets', name).data
    write_benchmark(data, tmp_path)

    found = list(cells(data))

    assert len(found) == count
    for cell in found:
        known = list(range(len(cell.known)))
        assert cell.train.labels.tolist() == known
        assert cell.test.labels.tolist() == [*known, UNKNOWN, UNKNOWN]
        assert cell.target.labels.tolist() == [UNKNOWN] * (len(known) + 2)
    assert cell.test[:1].batch().poses.shape == (1, 1, 48, 224, 224, 3)
    model = resolve(read(f'coloseo_i3d_{name}')).build_model(initialise=False)
    assert model.backbones[0].out_channels == 1024


def test_the_small_pairs_open_as_videos_and_as_features(tmp_path, monkeypatch):
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    lists = dict.fromkeys(['train', 'validate', 'validate_odd', 'validate_even'], range(6))
    write_actions(tmp_path / 'arid', lists, frames=2)
    for shade, name in enumerate(['train', 'validate'], 1):
        pixels = np.random.default_rng(shade).integers(0, 256, (6, 32, 32, 3), np.uint8)
        write_video(tmp_path / f'kth/{name}.avi', pixels, 'mpeg4')
        actions = enumerate(['boxing', 'running', 'walking'])
        rows = [f'{name}.avi,{label},{2 * i},{2 * i + 2}' for i, label in actions]
        (tmp_path / f'kth/{name}.csv').write_text('\n'.join(['file,label,start,stop', *rows]))
    for name in 'arid', 'kth':
        extract(tmp_path / name, tmp_path / f'{name}_resnet18', steps=1, views=1)

    for name, (protocol, split, known, unknown) in itertools.product(
        [name for name in shipped('_base_/datasets') if name.startswith('arid_kth')],
        [
            ('kth_to_arid', 'two', 2, 4),
            ('arid_to_kth', 'two', 2, 1),
            ('arid_to_arid', 'four', 4, 2),
        ],
    ):
        cell = DATASETS.build(dict(fragment('datasets', name).data, protocol=protocol, split=split))
        assert len(cell.train) == known and len(cell.target) == known + unknown
        assert sorted(cell.test.labels) == [*[UNKNOWN] * unknown, *range(known)]
    assert resolve(read('coloseo_stored_arid_kth')).build_model().backbones[0].out_channels > 3
