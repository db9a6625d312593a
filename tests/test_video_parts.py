import colorsys
import importlib.util
import json
import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny import taking
from torch.testing import assert_close

from mmossar.engine.checks import check_modality, takes
from mmossar.models.backbones.i3d import I3D
from mmossar.models.backbones.image import Timm
from mmossar.registry import BACKBONES, TRANSFORMS
from mmossar.skeleton import Layout
from mmossar.structures import Batch
from mmossar.transforms.features import DrawFeatures
from mmossar.transforms.frames import Expose, Flip, Jitter, hue
from mmossar.utils.errors import InputError

FRAME = Layout.of('frame')
CHANNELS = {'video': 3, 'features': 7}
SMALL = dict(I3D=dict(width=0.1), Timm=dict(name='test_resnet', pretrained=False))
needs_timm = pytest.mark.skipif(
    not importlib.util.find_spec('timm'), reason='timm is not installed'
)


def every(registry):
    names = [name for kind in CHANNELS for name in taking(kind, registry)]
    marked = [pytest.param(name, marks=[needs_timm] * (name == 'Timm')) for name in names]
    return pytest.mark.parametrize('name', marked)


def build(registry, name):
    context = dict(layout=FRAME, channels=CHANNELS[takes(registry.find(name))], people=1, seed=0)
    return registry.build(dict(type=name, **SMALL.get(name, {})), frames=6, spans=3, **context)


def batch_of(poses):
    ids = torch.arange(len(poses))
    present = torch.ones(poses.shape[:2], dtype=torch.bool)
    return Batch(poses, torch.full_like(ids, poses.shape[2]), present, ids, ids, len(ids))


def inputs(part):
    if takes(part) == 'video':
        return torch.randint(256, (4, 1, 6, 33, 33, 3), dtype=torch.uint8)
    return torch.randn(4, 2, 6, 1, 7)


@every(BACKBONES)
def test_a_backbone_gives_a_map_that_trains_every_parameter_and_keeps_clips_apart(name):
    backbone = build(BACKBONES, name)
    clips = inputs(backbone)
    grid = backbone(clips, None)

    assert grid.ndim == 4 and grid.shape[:2] == (4, backbone.out_channels)
    if parameters := list(backbone.parameters()):
        assert all(g.isfinite().all() for g in torch.autograd.grad(grid.sum(), parameters))
    assert_close(backbone.eval()(clips[2:3], None), backbone(clips, None)[2:3])
    assert not torch.equal(grid[0], grid[1])


@every(TRANSFORMS)
@pytest.mark.parametrize('training', [False, True])
def test_a_transform_gives_floats_by_the_seed_and_leaves_its_input(name, training):
    transform = build(TRANSFORMS, name).train(training)
    batch, draws = batch_of(inputs(transform)), []
    before = batch.poses.clone()
    for seed in 1, 1 if training else 2:
        torch.manual_seed(seed)
        draws.append(transform(batch))
    changed = draws[0]

    assert torch.equal(changed.poses, draws[1].poses) and torch.equal(batch.poses, before)
    assert changed.poses.dtype == torch.float32 and changed.poses.isfinite().all()
    assert changed.poses.shape[:3] == (*changed.present.shape, changed.lengths[0])
    assert transform(replace(batch, poses=0 * before)).poses.isfinite().all()
    assert takes(transform) != 'video' or 0 <= changed.poses.min() < changed.poses.max() <= 1


@pytest.mark.parametrize('registry', [BACKBONES, TRANSFORMS], ids=lambda registry: registry.name)
def test_every_part_takes_one_modality_and_refuses_the_others(registry):
    backbones = dict(skeletons='CTRGCN', video='I3D', features='Stored')

    def check(name, modality):
        if registry is BACKBONES:
            return check_modality(dict(type=name), {}, modality)
        return check_modality(dict(type=backbones[modality]), dict(a=dict(type=name)), modality)

    for name in registry.names():
        check(name, own := takes(registry.find(name)))
        for other in backbones.keys() - {own}:
            with pytest.raises(InputError, match=f'takes {own}, but .* holds {other}'):
                check(name, other)


@pytest.mark.parametrize(('transform', 'chance'), [(Jitter(), 0.8), (Flip(), 0.5)])
def test_a_view_is_drawn_once_for_all_the_frames_of_a_clip(transform, chance):
    clips = torch.rand(4, 4, 3).expand(200, 1, 3, -1, -1, -1)
    views = transform(batch_of(clips)).poses

    assert_close(views[:, :, 0], views[:, :, 2])
    assert (views != clips).flatten(1).any(1).float().mean() == pytest.approx(chance, abs=0.1)
    assert torch.equal(transform.eval()(batch_of(clips)).poses, clips)


def test_a_flip_is_left_to_right():
    clips = torch.rand(1, 1, 2, 4, 4, 3)
    assert torch.equal(Flip(1)(batch_of(clips)).poses[0, 0, 1, 1, 0], clips[0, 0, 1, 1, 3])


@pytest.mark.parametrize('turn', [-0.05, 0.3])
def test_hue_is_that_of_hsv(turn):
    pixels = torch.cat([torch.rand(50, 3), torch.tensor([[0.5] * 3, [1, 1, 0], [0, 0, 0]])])
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels.tolist()]
    expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]
    assert_close(hue(pixels, turn), torch.tensor(expected))


def test_exposure_makes_a_dark_copy_equal_to_its_original():
    clip = torch.rand(1, 1, 2, 8, 8, 3)
    bright, dark = Expose()(batch_of(torch.cat([clip, clip / 10]))).poses

    assert_close(bright, dark)
    assert (dark.mean(), dark.std()) == pytest.approx((0.45, 0.225), abs=0.01)


def coded(views, steps):
    """Features whose value is 100 times their view plus their step."""
    values = 100.0 * torch.arange(views)[:, None] + torch.arange(steps)
    return batch_of(values[None, :, :, None, None].expand(300, -1, -1, 1, 50))


def test_training_draws_one_view_and_a_step_from_each_span():
    drawn = DrawFeatures(3)(coded(4, 12)).poses[:, 0, :, 0, 0].long()

    assert (drawn // 100 == drawn[:, :1] // 100).all() and len((drawn // 100).unique()) == 4
    assert [sorted(set(span)) for span in (drawn % 100).T.tolist()] == [
        list(range(start, start + 4)) for start in (0, 4, 8)
    ]


@pytest.mark.parametrize(
    ('steps', 'means'), [(6, [0.5, 2.5, 4.5]), (4, [0.25, 1.5, 2.75]), (1, [0, 0, 0])]
)
def test_testing_averages_each_span_of_the_plain_view_and_reads_no_padding(steps, means):
    batch = replace(coded(2, 9), lengths=torch.full((300,), steps))
    assert DrawFeatures(3).eval()(batch).poses[0, 0, :, 0, 0].tolist() == pytest.approx(means, 1e-5)


def test_a_single_view_loses_the_same_features_in_every_span():
    lost = DrawFeatures(3, dropout=0.3)(batch_of(torch.ones(50, 1, 6, 1, 50))).poses == 0

    assert torch.equal(lost[:, :, 0], lost[:, :, 2])
    assert lost.float().mean() == pytest.approx(0.3, abs=0.03)


def test_i3d_matches_the_original_network(shared, tmp_path):
    folder = shared / 'spec/parity-da'
    made, vectors = runpy.run_path(str(folder / 'fill.py')), np.load(folder / 'i3d.npz')
    shapes = json.loads((folder / 'i3d.json').read_text())
    state = {key: torch.as_tensor(made['fill'](key, shape, 7)) for key, shape in shapes.items()}
    torch.save(state, tmp_path / 'kinetics.pt')
    backbone = I3D(str(tmp_path / 'kinetics.pt')).eval().requires_grad_(False)
    backbone.init_weights()

    def check(found, key, within=1e-4):
        expected = torch.tensor(vectors[key]).reshape(found.shape)
        assert_close(found, expected, atol=within, rtol=within)

    def run(case):
        scaled = torch.tensor(made['noise']('input', vectors[f'{case}.input_shape'], 7)).float()
        return backbone((scaled.permute(0, 2, 3, 4, 1)[:, None] + 1) / 2)

    check(run('odd'), 'odd.map')
    feature = run('full').mean((2, 3))
    check(feature, 'full.feature')
    head = state['logits.conv3d.weight'].flatten(1), state['logits.conv3d.bias']
    check(torch.nn.functional.linear(feature, *head), 'full.logits')
    backbone.train()
    check(run('odd'), 'train.map', 2e-3)
    for name in 'running_mean', 'running_var':
        check(getattr(backbone.layers[0].bn, name), f'train.Conv3d_1a_7x7.bn.{name}')


def test_i3d_has_the_published_size():
    with torch.device('meta'):
        backbone = I3D()
        assert backbone(torch.empty(1, 1, 16, 224, 224, 3)).shape == (1, 1024, 2, 49)
    assert sum(parameter.numel() for parameter in backbone.parameters()) == 12_287_264


def test_i3d_loads_a_file_of_weights_or_says_why_not(tmp_path, monkeypatch):
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    source, clips = I3D(width=0.1).eval(), inputs(I3D)
    state = {k: v for k, v in source.layers.state_dict().items() if 'num_batches' not in k}
    torch.save({f'module.{key}': value for key, value in state.items()}, tmp_path / 'whole.pt')
    torch.save(dict(list(state.items())[1:]), tmp_path / 'part.pt')
    torch.save(source, tmp_path / 'object.pt')
    backbone = I3D('whole.pt', 0.1).eval()
    backbone.init_weights()

    assert torch.equal(backbone(clips), source(clips / 255))
    for name, cause in dict(part='does not fit', object='plain state dict', gone='no pre').items():
        with pytest.raises(InputError, match=cause):
            I3D(f'{name}.pt', 0.1).init_weights()


@needs_timm
@pytest.mark.parametrize('suffix', ['.pth', '.safetensors'])
def test_timm_runs_a_files_weights_on_frames_scaled_as_they_expect(suffix, tmp_path):
    import timm
    from safetensors.torch import save_file

    source, path = timm.create_model('test_resnet').eval(), tmp_path / f'weights{suffix}'
    (torch.save if suffix == '.pth' else save_file)(source.state_dict(), path)
    backbone, clips = Timm('test_resnet', weights=str(path)).eval(), inputs(Timm)
    backbone.init_weights()
    mean, std = (torch.tensor(source.pretrained_cfg[key]) for key in ('mean', 'std'))
    images = ((clips[1, 0] / 255 - mean) / std).permute(0, 3, 1, 2)
    expected = source.forward_head(source.forward_features(images), pre_logits=True)

    assert_close(backbone(clips)[1, :, :, 0].T, expected)
    with pytest.raises(InputError, match='does not fit the backbone'):
        Timm('test_vit', weights=str(path)).init_weights()


@needs_timm
def test_timm_names_a_wrong_model_or_size():
    for name in 'resnet17', 'local-dir:resnet18', 'resnet18.no_such_weights':
        with pytest.raises(InputError, match=name):
            Timm(name)
    with pytest.raises(InputError, match=r'takes frames of \(160, 160\)'):
        Timm('test_vit')(inputs(Timm))


def test_without_timm_one_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, 'timm', None)
    with pytest.raises(InputError, match=r'mmossar\[timm\]'):
        Timm()
