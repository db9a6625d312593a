"""MMAction2's backbones by their scoped names: from a stand-in, and the real package if any."""

import sys
from dataclasses import replace
from importlib.util import find_spec
from multiprocessing import get_context
from unittest import mock

import pytest
import tiny
import torch

import mmossar
from mmossar.benchmark.grid import read_grid
from mmossar.benchmark.results import Results
from mmossar.benchmark.run import run_grid
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import set_up, train
from mmossar.models.backbones import mmaction
from mmossar.registry import BACKBONES, MODELS
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

SMALL = dict(base_channels=16, num_stages=2, inflate_stages=[2], down_stages=[2])
STAND_IN = """
import torch
from torch import nn

class STGCN(nn.Module):
    def __init__(self, graph_cfg, in_channels=3, num_person=2, base_channels=64, **settings):
        super().__init__()
        self.graph_cfg, self.people = graph_cfg, num_person
        self.data_bn = nn.BatchNorm1d(graph_cfg['layout']['num_node'] * in_channels)
        self.gcn = nn.ModuleList([nn.Conv2d(in_channels, base_channels, 1)])

    def init_weights(self):
        nn.init.ones_(self.gcn[0].bias)

    def forward(self, x):
        rows = self.data_bn(x.flatten(0, 1).flatten(2).mT).mT.unflatten(2, x.shape[3:])
        return self.gcn[0](rows.permute(0, 3, 1, 2)).relu().unflatten(0, x.shape[:2])

AAGCN = STGCN
"""
installed = pytest.mark.skipif(not find_spec('mmaction'), reason='MMAction2 is not installed')


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """A package like MMAction2's wheel, whose `models` fails after importing its backbones."""
    (models := tmp_path / 'site' / 'mmaction' / 'models').mkdir(parents=True)
    (models.parent / '__init__.py').touch()
    (models.parent / 'engine.py').write_text('class ConvBranchInit: ...')
    (models / '__init__.py').write_text('from . import backbones\nfrom .localizers import drn')
    (models / 'backbones.py').write_text(STAND_IN)
    monkeypatch.syspath_prepend(tmp_path / 'site')
    MODELS.names()
    for name in 'mmaction', 'mmaction.engine', 'mmaction.models', 'mmaction.models.backbones':
        monkeypatch.setitem(sys.modules, name, None)  # So that what is there now comes back.
        del sys.modules[name]
    for registry in BACKBONES, MODELS:
        monkeypatch.setattr(registry, '_module_dict', dict(registry.module_dict))
    mmaction.register()
    return models


def config(motions, folder, name='STGCN', **settings):
    backbone = dict(_delete_=True, type=f'mmaction.{name}', **SMALL | settings)
    return tiny.config(motions, folder, options=dict(backbone=backbone))


def test_it_follows_the_data_and_runs_in_a_grid(stand_in, motions, tmp_path):
    experiment = resolve(config(motions, tmp_path))
    layout, (backbone,) = experiment.data.layout, experiment.build_model().backbones
    (tmp_path / 'theirs.py').write_text("backbone = dict(type='mmaction.AAGCN', base_channels=4)")
    tasks = read_grid(tiny.grid_file(tmp_path, motions, backbones='theirs.py'))

    # A fork server that is already running has no stand-in.
    with mock.patch('multiprocessing.get_context', return_value=get_context('fork')):
        run_grid(tasks, tasks, results := Results(tmp_path / 'out'), workers=1)

    bones = dict(backbone.network.graph_cfg['layout']['inward'])
    assert bones == {j: parent for j, parent in enumerate(layout.parents) if j != layout.root}
    assert (backbone.out_channels, backbone.network.people) == (16, 1)
    assert backbone.network.gcn[0].bias.eq(1).all()
    (keys,) = results.finished().values()
    assert len(set(results.result(keys).scores)) > 1


def test_its_own_checkpoints_are_fine_tuned(stand_in, motions, tmp_path):
    theirs = resolve(config(motions, tmp_path)).build_model().backbones[0].network.state_dict()
    state = {f'backbone.{key}': value + 1 for key, value in theirs.items()}
    torch.save(dict(meta=dict(epoch=1), state_dict=state), file := tmp_path / 'theirs.pth')
    start = dict(type='Pretrained', checkpoint=str(file), prefix='backbone')

    cfg = config(motions, tmp_path, init_cfg=start, frozen_stages=0)
    network = set_up(resolve(cfg), resume=False, ranks=1)[0].train().backbones[0].network

    assert network.gcn[0].bias.eq(2).all() and network.gcn[0].bias.requires_grad
    assert not network.data_bn.training


@pytest.mark.parametrize(
    ('backbone', 'message'),
    [
        (dict(type='mmaction.ResNet'), 'not among the backbones'),
        (dict(type='mmaction.models.backbones.STGCN'), 'not among the backbones'),
        (dict(gcn_act='marker.Act'), 'takes no `gcn_act`'),
        (dict(tcn_init_cfg=dict(type='marker.Act')), 'takes no `tcn_init_cfg`'),
        (dict(init_cfg=dict(type='marker.Act')), 'takes no `init_cfg`'),
        (dict(graph_cfg=dict(mode='__init__')), 'Choose from: spatial'),
        (dict(in_channels=5), 'fails on clips'),
    ],
)
def test_a_stored_checkpoint_builds_nothing_else(backbone, message, stand_in, motions, tmp_path):
    (tmp_path / 'site' / 'marker.py').write_text('Act = dict')
    experiment = resolve(config(motions, tmp_path))
    model = experiment.model | dict(backbone=experiment.model['backbone'] | backbone)
    found = Checkpoint(experiment.training, model, '', 1, {})
    replace(found, scorer=dict(type='SoftMax')).save(tmp_path / 'final.pth')

    with pytest.raises(InputError, match=message):
        mmossar.export(tmp_path / 'final.pth', tmp_path / 'out.onnx')
    assert 'marker' not in sys.modules


def test_a_broken_installation_is_named(stand_in):
    (stand_in.parent / '__init__.py').write_text("assert False, 'MMCV==9 is incompatible'")

    with pytest.raises(InputError, match='MMAction2 cannot be imported: MMCV==9'):
        BACKBONES.build(
            dict(type='mmaction.STGCN'), layout=Layout.of('ntu25'), channels=3, people=1
        )


@installed
@pytest.mark.parametrize(
    ('name', 'settings'),
    [
        ('STGCN', dict(graph_cfg=dict(mode='stgcn_spatial'))),
        ('STGCN', dict(gcn_adaptive='init', gcn_with_res=True, tcn_type='mstcn')),
        ('AAGCN', {}),
    ],
)
def test_the_real_ones_train_test_and_export(name, settings, motions, tmp_path):
    cfg = config(motions, tmp_path, name, **settings)
    start, final = resolve(cfg).build_model().state_dict(), train(cfg)

    assert all(x.abs().min() < 1e-5 for k, x in start.items() if k.endswith('gcn.bn.weight')) == (
        name == 'AAGCN'
    )
    model = mmossar.export(final, tmp_path / 'model.mmossar', threshold=0)

    (verdicts,), test = evaluate(cfg, final).values(), resolve(cfg).data.test
    scores = [answer.score for answer in model.predict([test.store[clip] for clip in test.ids])]
    assert scores == pytest.approx(verdicts.scores, abs=1e-3) and len(set(scores)) > 1
