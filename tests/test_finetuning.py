"""A checkpoint's backbone under another head, class list or data set, and what it may have seen."""

import copy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tiny
import torch
from torch.testing import assert_close

from mmossar.benchmark.grid import read_grid
from mmossar.benchmark.keys import keys_of
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, synthetic_clips
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import override
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import set_up, train
from mmossar.models.backbones.freezing import freeze, stages_of
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.utils.errors import InputError

EXACT = dict(rtol=0, atol=0)
NAMES = list(ACTIONS)
SMALL = {'backbone.widths': [16, 16], 'backbone.strides': [1, 2], 'train_cfg.max_epochs': 1}
NUMBERED = {'data.classes': list(range(12)), 'data.splits.1.known': list(range(4))}


def start(path, **settings):
    return {'backbone.init_cfg': dict(type='Pretrained', checkpoint=str(path), **settings)}


def under(prefix, state):
    return {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}


def started(cfg):
    """The network as training would start it, and what the log would say."""
    experiment = resolve(cfg)
    network, _ = set_up(experiment, resume=False, ranks=1)
    return network, '\n'.join(line for _, line in experiment.origin.report)


def other_store(folder, layout=LAYOUT):
    """Other clips of other people, whose classes are numbers."""
    clips = (
        replace(
            clip,
            name=f'clip{n}',
            label=NAMES.index(clip.label),
            poses=convert(clip.poses, Layout.of(LAYOUT), Layout.of(layout)),
        )
        for n, clip in enumerate(synthetic_clips(2, 1, seed=5))
    )
    return write_store(folder, clips, layout).path


@pytest.fixture(scope='module')
def first(motions, tmp_path_factory):
    options = SMALL | {'method.streams': ['joint', 'bone']}
    return train(tiny.config(motions, tmp_path_factory.mktemp('first'), options=options))


@pytest.fixture(scope='module')
def other(tmp_path_factory):
    return other_store(tmp_path_factory.mktemp('other'))


@pytest.fixture
def config(motions, tmp_path):
    def make(options, method='softmax', store=motions, folder='run'):
        return tiny.config(store, tmp_path / folder, method, options=SMALL | options)

    return make


@pytest.mark.parametrize('name', [name for name in BACKBONES.names() if name != 'Timm'])
def test_frozen_stages_keep_their_weights_and_statistics_and_the_others_learn(name):
    kind = tiny.takes(BACKBONES.find(name))
    sizes = dict(widths=[36, 36], strides=[1, 2], width=0.05 if kind == 'video' else 8)
    context = dict(layout=Layout.of(LAYOUT), channels=3, people=2, **sizes)
    backbone = BACKBONES.build(dict(type=name), **context)
    stages = stages_of(backbone)
    staged = [id(p) for stage in stages for part in stage for p in part.parameters()]
    assert sorted(staged) == sorted(map(id, backbone.parameters()))
    if not staged:
        return
    names = freeze(backbone, 1)
    backbone = copy.deepcopy(backbone).eval().train()
    before = copy.deepcopy(backbone.state_dict())
    shape = dict(skeletons=(2, 8, len(context['layout'].joints)), video=(1, 8, 32, 32))

    backbone(torch.rand(2, *shape.get(kind, (1, 8, 1)), 3)).square().sum().backward()

    fixed = {key for key in before if key.startswith(tuple(f'{name}.' for name in names))}
    learnt = {key for key, p in backbone.named_parameters() if p.grad is not None}
    assert fixed and learnt == dict(backbone.named_parameters()).keys() - fixed
    for key, value in backbone.state_dict().items():
        if key.endswith('running_var'):
            assert value.equal(before[key]) == (key in fixed), key


def test_a_backbone_goes_under_another_head_and_class_list_and_resumes(first, config, tmp_path):
    options = start(shutil.copy(first, tmp_path / 'start.pth'), prefix='backbone.')
    options |= {'backbone.frozen_stages': 1, 'data.splits.1.known': NAMES[:10]}
    options |= {'train_cfg.max_epochs': 2, 'log_level': 'INFO', 'method.streams': ['bone']}
    cfg = config(options, 'arpl')
    final = train(cfg)

    before, after = under('backbones.1.', tiny.weights(first)), tiny.weights(final)
    same = {key for key, value in before.items() if value.equal(after[f'backbones.0.{key}'])}
    assert same == {key for key in before if not key.startswith('blocks.1.')}
    (log,) = Path(cfg.work_dir).glob('*/*.log')
    assert f'bone: loaded {len(before)} of {len(before)} tensors' in log.read_text()
    assert 'frozen, with batch statistics: norm, blocks.0.' in log.read_text()
    broken = config(options, 'arpl', folder='broken')
    *_, resumed = (tiny.train_one_epoch(broken) for _ in range(3))
    assert_close(tiny.weights(resumed), after, **EXACT)
    assert Checkpoint.load(resumed).lineage == Checkpoint.load(final).lineage
    (tmp_path / 'start.pth').unlink()
    assert all((found.labels >= 0).sum() == 20 for found in evaluate(cfg, final).values())


def test_each_stream_takes_its_namesake_unless_a_prefix_names_one(first, config):
    options = {'method.streams': ['velocity', 'bone', 'joint'], 'backbone.frozen_stages': 2}
    joint, bone = (under(f'backbones.{n}.', tiny.weights(first)) for n in range(2))

    network, report = started(config(options | start(first)))

    assert_close([each.state_dict() for each in network.backbones[1:]], [bone, joint], **EXACT)
    assert 'velocity: nothing is loaded' in report
    assert [each.norm.weight.requires_grad for each in network.backbones] == [True, False, False]
    network, _ = started(config(options | start(first, prefix='backbones.1')))
    assert_close([each.state_dict() for each in network.backbones], [bone] * 3, **EXACT)


def test_a_teacher_is_loaded_too(first, config):
    network, _ = started(config(start(first), 'tempo_adapt'))

    joint = under('backbones.0.', tiny.weights(first))
    assert_close(network.guide.backbones[0].state_dict(), joint, **EXACT)


def test_layers_of_other_joints_start_afresh_even_where_they_fit(config, tmp_path):
    stores = {name: other_store(tmp_path / name, name) for name in ('utd20', 'msr20')}
    utd, msr = ({**NUMBERED, 'data.layout': name} for name in stores)
    final = train(config(utd, store=stores['utd20']))

    options = msr | start(final) | {'backbone.frozen_stages': 1}
    network, report = started(config(options, store=stores['msr20']))

    backbone = network.train().backbones[0]
    assert 'blocks.1.spatial.graph, norm.' in report and 'statistics: blocks.0.' in report
    assert backbone.norm.training and not backbone.norm.running_mean.any()
    unit = backbone.blocks[0].spatial
    assert unit.graph.requires_grad and not unit.norm.training
    assert not unit.values.weight.requires_grad


def test_a_chain_of_fine_tunings_remembers_what_each_saw(first, other, config):
    second = train(config(NUMBERED | start(first), store=other, folder='second'))
    swapped = {'data.protocols.cs': dict(train='test', test='train')}

    started(config(start(second)))
    with pytest.raises(InputError, match=f'unknown among the test clips: {NAMES[7]}'):
        started(config(start(second) | {'data.splits.1.known': NAMES[:7]}))
    with pytest.raises(InputError, match='seen 16 of the test clips'):
        started(config(start(second) | swapped))
    with pytest.raises(InputError, match='unknown among the test clips: 2, 3'):
        started(config(NUMBERED | start(second) | {'data.splits.1.known': [0, 1]}, store=other))


def test_validation_takes_only_weights_that_held_out_the_same(first, config):
    held = {'val_cfg': dict(subjects=[0], stand_ins=NAMES[:2])}
    final = train(config(held))

    started(config(start(final) | held))
    started(config(start(final)))
    with pytest.raises(InputError, match='seen 8 of the validation clips'):
        started(config(start(first) | held))
    with pytest.raises(InputError, match='seen 6 of the validation clips'):
        started(config(start(final) | held | {'val_cfg.subjects': [2]}))
    with pytest.raises(InputError, match=f'unknown among the validation clips: {NAMES[2]}'):
        started(config(start(final) | held | {'val_cfg.stand_ins': NAMES[:3]}))
    with pytest.raises(InputError, match=f'unknown among the test clips: {NAMES[0]}'):
        started(config(start(final) | {'data.splits.1.known': NAMES[1:8]}))


def test_a_class_left_out_of_the_data_may_be_inherited_but_is_never_tested(first, config):
    cfg = config(start(first) | {'data.splits.1.known': NAMES[1:8], 'data.classes': NAMES[1:]})
    final = train(cfg)

    evaluate(cfg, final)
    with pytest.raises(InputError, match=f'unknown among the test clips: {NAMES[0]}'):
        evaluate(override(cfg, {'data.classes': NAMES}), final)


@pytest.mark.parametrize(
    ('change', 'known', 'message'),
    [
        (lambda clip: dict(subsets=('test',) if clip.subject else ('train',)), 8, '8 of the test'),
        (lambda clip: {}, 7, 'clips of the class 7'),
    ],
)
def test_renamed_copies_are_recognised(change, known, message, first, config, tmp_path):
    clips = (
        replace(clip, name=str(n), label=NAMES.index(clip.label), **change(clip))
        for n, clip in enumerate(synthetic_clips(4, 1))
    )
    store = write_store(tmp_path / 'copy', clips, LAYOUT).path
    cfg = config(NUMBERED | start(first) | {'data.splits.1.known': [*range(known)]}, store=store)

    with pytest.raises(InputError, match=message):
        started(cfg)


def test_weights_that_saw_a_test_person_are_refused(first, config, tmp_path):
    def moved(clip):  # The weights saw this person, but only in the known classes.
        return clip.subject == 0 and clip.label not in NAMES[:8]

    clips = (replace(c, subsets=('test',)) if moved(c) else c for c in synthetic_clips(4, 1))
    clips = (replace(c, subsets=()) if c.subject == 0 and not moved(c) else c for c in clips)
    store = write_store(tmp_path / 'moved', clips, LAYOUT).path

    with pytest.raises(InputError, match='subject 0, who is held out for test'):
        started(config(start(first), store=store))


def test_a_checkpoint_with_no_lineage_is_judged_by_its_names(first, config, tmp_path):
    replace(Checkpoint.load(first), lineage=[]).save(old := tmp_path / 'old.pth')
    swapped = {'data.protocols.move': dict(train='old:test', target=None, test='new:train')}

    started(config(start(old)))
    with pytest.raises(InputError, match='unknown among the test clips'):
        started(config(start(old) | {'data.splits.1.known': NAMES[:7]}))
    with pytest.raises(InputError, match='16 of the test clips'):
        started(config(start(old) | swapped, 'source_only'))


def test_another_programs_file_loads_by_its_prefix_and_is_doubted(first, config, tmp_path):
    joint, file = under('backbones.0.', tiny.weights(first)), tmp_path / 'theirs.pth'
    state = {f'module.backbone.{key}': value for key, value in joint.items()}
    torch.save(dict(state_dict=state | {'module.backbone.extra.bias': torch.ones(1)}), file)

    network, report = started(config(start(file, prefix='backbone')))

    assert_close(network.backbones[0].state_dict(), joint, **EXACT)
    assert 'does not record what it saw' in report and 'no place for: extra.' in report
    torch.save(state | {'head.weight': torch.ones(12, 16)}, file)
    with pytest.raises(InputError, match='classifier of 12 classes'):
        started(config(start(file, prefix='backbone')))


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'backbone.init_cfg.prefix': 'neck'}, 'The file holds: backbones.0, backbones.1, heads.0'),
        ({'backbone.init_cfg.checkpoint': 'absent.pth'}, 'absent.pth: no such file'),
        ({'backbone.init_cfg.type': 'Kaiming'}, "Write dict(type='Pretrained'"),
        ({'backbone.init_cfg.prefx': 'a'}, 'unknown field `prefx`'),
        ({'backbone.frozen_stages': 3}, 'from -1 to 2'),
        ({'backbone.type': 'STGCNPP'}, 'holds a CTRGCN, not a STGCNPP'),
        ({'load_from': 'a.pth'}, 'Remove one'),
    ],
)
def test_a_wrong_setting_is_named(options, message, first, config):
    with pytest.raises(InputError) as error:
        started(config(start(first) | options))

    assert message in str(error.value)


def test_the_weights_decide_a_results_key(first, motions, tmp_path):
    found, file = Checkpoint.load(first), tmp_path / 'start.pth'
    (task,) = read_grid(tiny.grid_file(tmp_path, motions), start(file)).values()

    keys = []
    for each in found, replace(found, state_dict=under('heads', found.state_dict)):
        each.save(file)
        keys.append(keys_of(task, 'digest').training)

    assert keys[0] != keys[1]
