"""The methods as whole configs."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmossar.benchmark.far import Far
from mmossar.datasets.clips import TrainLoader
from mmossar.datasets.generated.retargeting import generate_like
from mmossar.datasets.store import MemoryStore, write_store
from mmossar.datasets.synthetic import LAYOUT, data_settings, synthetic_clips
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.lineage import check_start
from mmossar.engine.recipe import recipe
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

ONE_BLOCK = {'backbone.widths': [12], 'backbone.strides': [2]}


def config(store, work_dir, method, options=()):
    return tiny.config(store, work_dir, method, 'tempo', ONE_BLOCK | dict(options))


@pytest.mark.parametrize(
    'method, head',
    [
        ('mcdv', dict(type='DropoutHead')),
        ('dear', dict(type='EvidentialHead')),
        ('rpl', dict(type='RPLHead', temperature=1.0)),
    ],
)
def test_a_checkpoint_keeps_the_head_that_its_fragment_had(method, head, motions, tmp_path, capsys):
    before, now = (config(motions, tmp_path, method) for _ in range(2))
    before.method.head = head
    final = train(before)

    (found,), (expected,) = (evaluate(cfg, final).values() for cfg in (now, before))

    assert found.scores.tolist() == expected.scores.tolist()
    assert capsys.readouterr().err.count('keeps its head') == 1
    with pytest.raises(InputError, match='another run'):
        train(now, resume=True)


def test_the_three_losses_train_beside_another_head_and_pmal_scores_it(motions, tmp_path):
    options = {f'method.losses.{name.lower()}.type': name for name in ('RPL', 'ARPL', 'PMAL')}
    options |= {'method.head.type': 'CosineHead', 'method.streams': ['joint', 'bone']}
    cfg = config(motions, tmp_path, 'softmax', options)
    before = resolve(cfg).build_model().state_dict()

    after = Checkpoint.load(final := train(cfg)).state_dict

    own = [key for key in after if key.startswith('losses.')]
    assert len(own) == 12 and not any(torch.equal(before[key], after[key]) for key in own)
    assert len(set(evaluate(cfg, final, ['PMAL'])['PMAL'].scores)) > 1


@pytest.mark.parametrize(
    'method, options, message',
    [
        ('tempo', {'method.losses.own.type': 'PMAL'}, 'to be PrototypeMining, not TimeOrder'),
        ('pmal', {'method.losses.own.type': 'PMAL'}, 'one set of prototypes'),
        ('pmal', {'method.head.type': 'LinearHead'}, 'one set of prototypes'),
    ],
)
def test_prototypes_need_mining_and_one_holder(method, options, message, motions, tmp_path):
    with pytest.raises(InputError, match=message):
        resolve(config(motions, tmp_path, method, options)).build_model()


def test_the_papers_crossmax_trains_with_the_paper_s_settings(motions, tmp_path):
    paper = config(motions, tmp_path, 'crossmax_paper')
    assert len(set(evaluate(paper, train(paper))['CrossMax'].scores)) > 1
    mmd = dict(type='CrossMMD', weight=0.1 / 2, source='features', octave=0)
    assert paper.method.losses == dict(mmd=mmd) and len(paper.method.streams) == 3
    assert paper.scorer == dict(type='CrossMax', k=1, form='paper')


def test_fit_trains_a_published_method_for_400_steps_however_few_the_clips():
    for method in set(tiny.METHODS) - {'motion'}:
        assert recipe(method).train_cfg.min_steps >= 400


def other_store(path, seed=7):
    """Other performances, whose labels are numbers."""
    rng, clips = np.random.default_rng(seed), list(synthetic_clips(4, 1))
    numbers = list(dict.fromkeys(clip.label for clip in clips))
    moved = (
        replace(clip, poses=clip.poses + rng.random(3, 'f4'), label=100 + numbers.index(clip.label))
        for clip in clips
    )
    return str(write_store(path, moved, LAYOUT).path)


def exposed(motions, work_dir, **outliers):
    return config(motions, work_dir, 'outlier_exposure', {'method.outliers': outliers})


def test_outlier_exposure_adds_the_cross_entropy_from_uniform_and_no_step(motions, tmp_path):
    experiment = resolve(exposed(motions, tmp_path, generated=99))
    network, data = experiment.build_model().eval(), experiment.data
    loader = TrainLoader(data.train, 8, 0, outliers=data.outliers)
    batch = network.data_preprocessor(next(iter(loader)))['batch']

    known, outliers = (network(each).logits[:, 0] for each in (batch, batch.target))

    uniform = torch.full_like(outliers, 1 / len(data.known))
    expected = F.cross_entropy(known, batch.labels), 0.5 * F.cross_entropy(outliers, uniform)
    assert_close(network.loss(batch), dict(zip(['loss_head', 'loss_outliers'], expected)))
    assert len(loader) == len(data.train) // 8


@pytest.mark.parametrize('name', ['kinect20', 'ntu25', 'coco17'])
def test_generated_outliers_have_the_data_s_bones_and_stand_upright(name, motions, tmp_path):
    layout, clips = Layout.of(name), resolve(config(motions, tmp_path, 'softmax')).data.train
    pose = 100 * np.random.default_rng(0).random((1, 1, len(layout.joints), layout.dims), 'f4')
    clips = replace(clips[:1], store=MemoryStore([pose], layout), ids=np.arange(1), layout=layout)
    state = torch.get_rng_state()

    poses = generate_like(clips, 21)

    found, wanted = (np.linalg.norm(x - x[..., layout.tree, :], axis=-1) for x in (poses, pose))
    assert_close(np.median(found, (0, 1, 2)), wanted[0, 0], rtol=1e-4, atol=1e-4)
    knee, ankle = (poses[..., layout.joints.index(f'left_{j}'), :] for j in ('knee', 'ankle'))
    assert np.mean((knee - ankle) @ layout.basis[1] > 0) > 0.8 and poses.any(-1).all()
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(poses, generate_like(clips, 21))


def test_outliers_of_a_store_are_part_of_a_run_s_identity_and_history(motions, tmp_path):
    store = other_store(tmp_path / 'other')
    cfg = exposed(motions, tmp_path / 'run', store=store, subset='test', classes=[100, 101])
    data, final = resolve(cfg).data, train(cfg)
    settings = dict(data_settings(store), classes=list(range(100, 112)), names=())
    settings['splits'] = {settings['split']: dict(known=[100, 101])}
    far = Far('other', settings, ())

    assert sorted(data.outliers.store.labels[n] for n in data.outliers.ids) == [100, 100, 101, 101]
    assert set(far.clips(data, Checkpoint.load(final).lineage)[1]) == {
        f'other {label}' for label in range(102, 112)
    }
    with pytest.raises(InputError, match='has seen 4 of the test clips'):
        check_start(far.data, Checkpoint.load(final), final)
    other_store(store, seed=8)
    with pytest.raises(InputError, match='another run'):
        train(cfg, resume=True)


@pytest.mark.parametrize('kind', ['test clip', 'unknown class', 'name of an unknown class'])
def test_outliers_that_the_data_set_has_are_refused(kind, motions, tmp_path):
    unknown, clips = data_settings('')['classes'][-1], list(synthetic_clips(4, 1))
    test_clip = next(c for c in clips if 'test' in c.subsets and c.label != unknown)
    of_unknown = next(c for c in clips if 'train' in c.subsets and c.label == unknown)
    bad = {
        'test clip': replace(test_clip, label=1),
        'unknown class': replace(of_unknown, label=1),
        'name of an unknown class': replace(test_clip, poses=test_clip.poses + 1, label=unknown),
    }[kind]
    clips = replace(bad, name='renamed'), replace(bad, name='fine', poses=bad.poses + 2, label=2)
    store = str(write_store(tmp_path / 'other', clips, LAYOUT).path)

    with pytest.raises(InputError, match='1 of the outliers, such as renamed'):
        train(exposed(motions, tmp_path, store=store))
    assert len(resolve(exposed(motions, tmp_path, store=store, classes=[2])).data.outliers) == 1


@pytest.mark.parametrize(
    'outliers, message',
    [
        (dict(generated=0), 'outliers.generated is 0'),
        (dict(subset='train'), 'either `generated`, or a `store`'),
        (dict(stor='other'), 'has no `stor`'),
        (dict(store=True, subset='val'), "no subset 'val'"),
        (dict(store=True, classes=['juggle']), 'Choose from the labels'),
    ],
)
def test_a_wrong_declaration_of_outliers_is_named(outliers, message, motions, tmp_path):
    outliers = {key: str(motions) if value is True else value for key, value in outliers.items()}
    with pytest.raises(InputError, match=message):
        train(exposed(motions, tmp_path, **outliers))
