"""Every setting that the config check accepts takes effect, and any other is refused.

The keys come from the check's own lists, so a new one fails here until it shows its effect.
"""

import contextlib
import hashlib
import itertools
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import imitated_graphs
import numpy as np
import pytest
import tiny
import torch
from mmengine import Config
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.optim import OptimWrapper
from mmengine.registry import HOOKS, LOOPS, METRICS, OPTIM_WRAPPER_CONSTRUCTORS
from mmengine.runner import EpochBasedTrainLoop, set_random_seed
from torch import nn
from torch.testing import assert_close

import mmossar
from mmossar.cli import main
from mmossar.datasets.protocols import open_set_data
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, synthetic_clips
from mmossar.datasets.validation import hold_out
from mmossar.engine import calibration, effects
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.checks import BUILDERS, OPTIM_WRAPPERS, settings_of
from mmossar.engine.compiling import _keywords
from mmossar.engine.config import (
    FIT_KEYS,
    OTHER_KEYS,
    REPLACED,
    TRAINING_KEYS,
    compose,
    fragment,
    override,
    read,
)
from mmossar.engine.members import seeded
from mmossar.engine.recipe import for_data, recipe
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import set_up, train
from mmossar.engine.validation import read_validation
from mmossar.registry import LOSSES
from mmossar.skeleton import Layout
from mmossar.utils import registry
from mmossar.utils.errors import InputError

NAMES = list(ACTIONS)
SMALL = {'backbone.widths': [16], 'backbone.strides': [2]}
VAL = {'val_cfg': {}, 'train_cfg.max_epochs': 3}
PARAMWISE = 'optim_wrapper.paramwise_cfg'
ACCEPTED = {
    *TRAINING_KEYS,
    *OTHER_KEYS,
    *(
        f'{where}.{key}'
        for where, keys in {
            **effects.ENTRIES,
            'data': settings_of(open_set_data),
            'data.splits.1': effects.SPLIT,
            'randomness': settings_of(set_random_seed),
            'optim_wrapper': [*settings_of(OptimWrapper), *BUILDERS[OPTIM_WRAPPERS]],
            'train_cfg': settings_of(EpochBasedTrainLoop, taken=['runner', 'dataloader']),
            'val_cfg': settings_of(hold_out, taken=['whole']),
        }.items()
        for key in keys
    ),
}


class Halving(Hook):
    def after_train_epoch(self, runner):
        runner.network.heads[0].fc.weight.data /= 2


class Twice(EpochBasedTrainLoop):
    def run_iter(self, idx, data_batch):
        for _ in range(2):
            super().run_iter(idx, data_batch)


class Count(BaseMetric):
    default_prefix = 'clips'

    def process(self, data_batch, data_samples):
        self.results += data_samples

    def compute_metrics(self, results):
        return dict(count=len(results))


class HeadsAlone:
    def __init__(self, **settings):
        pass

    def __call__(self, model):
        return OptimWrapper(torch.optim.SGD(model.heads.parameters(), lr=0.1))


class Norms(nn.Module):
    def __init__(self, key='loss_norm'):
        super().__init__()
        self.key = key

    def forward(self, outputs, labels):
        size = outputs.features.square().mean()
        return {self.key: size, 'size': 100 * size} if self.key else size


class Lab:
    """Trains the tiny config with some options, once, and tells what came of it."""

    def __init__(self, store, folder):
        self.store, self.folder, self.numbers = store, folder, itertools.count()
        self.runs = {}

    def config(self, options=()):
        folder = self.folder / str(next(self.numbers))
        return tiny.config(self.store, folder, options=SMALL | dict(options))

    def run(self, options=()):
        if repr(options) not in self.runs:
            self.runs[repr(options)] = train(self.config(options))
        return self.runs[repr(options)]


def weights(lab, options):
    state = Checkpoint.load(lab.run(options)).state_dict
    return hashlib.sha256(b''.join(x.numpy().tobytes() for x in state.values())).digest()


def scores(lab, options):
    (verdicts,) = evaluate(lab.config(options), lab.run({})).values()
    return verdicts.scores.tolist()


def clips(lab, options):
    data = resolve(lab.config(options)).data
    return data.train.batch().poses.tolist(), data.test.names, data.actions()[0]


def held_out(lab, options):
    data = resolve(lab.config(options)).data
    return data.val.names, data.val.labels.tolist()


def curves(lab, options):
    return [
        (each['epoch'], list(each)) for each in read_validation(lab.run(options).parent).history
    ]


def files(lab, options):
    return sorted(path.suffix for path in lab.run(options).parent.rglob('*.*'))


def log_lines(lab, options):
    text = next(lab.run(options).parent.glob('*/*.log')).read_text()
    return [line.count(' Iter(') for line in text.splitlines()]


def calls_of(name):
    """Observe how the run calls a function, which would change the whole process."""

    def calls(lab, options):
        limits = mock.patch('resource.getrlimit', return_value=(99, 9999))
        with (
            torch.backends.cudnn.flags(),
            mock.patch(name) as spy,
            limits,
            mock.patch('resource.setrlimit', spy),
        ):
            train(lab.config({'train_cfg.max_epochs': 0} | options))
        return spy.call_args_list

    return calls


def work_dir(lab, options):
    with contextlib.chdir(lab.folder):
        return lab.run({'train_cfg.max_epochs': 0} | options).parent.name.isdigit()


def other_store(lab, options):
    other = write_store(lab.folder / 'other', synthetic_clips(2, 1), LAYOUT).path
    return clips(lab, {key: str(other) for key in options})


def cudnn(lab, options):
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):
        train(lab.config({'train_cfg.max_epochs': 0} | options))
        return torch.backends.cudnn.benchmark


def compilations(lab, options):
    with mock.patch('torch.compile', side_effect=lambda function, **_: function) as spy:
        train(lab.config(options))
    return spy.call_count


def graphs(lab, options):
    with imitated_graphs.imitated() as found:
        train(lab.config(options))
    return len(found)


def joining(lab, options):
    """What the ranks would be joined with."""
    path = tiny.config_file(lab.folder / 'ranks.py', lab.config(options))
    with mock.patch('mmossar.engine.launch.launched', side_effect=InputError) as spy:
        assert main(['train', path, '--launcher', 'pytorch']) == 1
    return spy.call_args


def first_weights(lab, options):
    tensors = dict(weight=torch.ones(8, 16), bias=torch.ones(8))
    with (
        mock.patch('mmossar.engine.training.read_tensors'),
        mock.patch('mmossar.engine.training.import_official', return_value=tensors.values()),
    ):
        return set_up(resolve(lab.config(options)), False, 1)[0].heads[0].fc.weight.tolist()


def loaded(lab, options):
    return first_weights(lab, {key: str(lab.run({})) for key in options})


def groups(lab, options):
    """Each parameter's rate and decay, in a network with a depthwise and a repeated layer."""
    shared = nn.Conv2d(2, 2, 1, groups=2)
    network = nn.Sequential(shared, nn.BatchNorm2d(2), nn.Linear(2, 2), nn.Sequential(shared))
    wrapper = lab.config(options).to_dict()['optim_wrapper']
    build = OPTIM_WRAPPER_CONSTRUCTORS.get('DefaultOptimWrapperConstructor')
    found = []
    build(wrapper, wrapper.pop('paramwise_cfg', {})).add_params(found, network)
    return [(group.get('lr'), group.get('weight_decay')) for group in found]


def rank_seed(lab, options):
    with mock.patch('mmengine.runner.utils.get_rank', return_value=1):
        return weights(lab, {'log_level': 'ERROR'} | options)


def imported(lab, options):
    with mock.patch('mmengine.utils.misc.import_module') as spy:
        resolve(lab.config(options))
    return spy.call_args_list


def fit_steps(lab, options):
    small = SimpleNamespace(is_few_shot=True, layout=Layout(['a', 'b'], [-1, 0]), clips=range(9))
    cfg = override(lab.config({'train_cfg.min_steps': 500}), options)
    return [each.train_cfg.min_steps for each in seeded(for_data(cfg, small), 0, 2)]


def fit_fragments(lab, options):
    parts = dict(methods='softmax', backbones='ctrgcn_small')
    paths = [
        tiny.config_file(lab.folder / f'{kind}.py', override(fragment(kind, name), options))
        for kind, name in parts.items()
    ]
    found = recipe(paths[0], None if 'default_backbone' in options else paths[1])
    return found.backbone, found.train_cfg


def fit_scores(lab, options):
    folds = SimpleNamespace(count=4, guessed=False, held_out=np.ones(50, bool))
    data = SimpleNamespace(is_few_shot=False)
    return calibration.calibration_scores(np.arange(50.0), None, folds, data, lab.config(options))


def changing(observe, base=()):
    """Cases in which ``observe`` tells the ``base`` options from those with one value more."""
    return lambda values: {key: (observe, dict(base), value) for key, value in values.items()}


PROTOCOLS = {'data.protocols.back': dict(train='test', test='train')}
EFFECTS = {
    **changing(weights)(
        {
            'amp': True,
            'batch_size': 4,
            'backbone.widths': [32],
            'condition': fragment('conditions', 'noise').condition,
            'custom_hooks': [dict(type='Halving')],
            'data.frames': 12,
            'method.clip_grad': 0.01,
            'method.streams': 'bone',
            'method.losses': [dict(type='Norms')],
            'optim_wrapper.accumulative_counts': 2,
            'optim_wrapper.constructor': 'HeadsAlone',
            'optim_wrapper.optimizer.momentum': 0.5,
            'optim_wrapper.type': 'AmpOptimWrapper',
            f'{PARAMWISE}.custom_keys': dict(heads=dict(lr_mult=0.5)),
            'param_scheduler': dict(type='ConstantLR'),
            'randomness.seed': 2,
            'train_cfg.max_epochs': 1,
            'train_cfg.min_steps': 6,
            'train_cfg.type': 'Twice',
            'transforms.rotate': None,
        }
    ),
    **changing(weights, {'method.clip_grad': 40})({'optim_wrapper.clip_grad': dict(max_norm=0.01)}),
    **changing(weights, VAL | {'param_scheduler': [dict(type='ReduceOnPlateauLR', threshold=1)]})(
        {'param_scheduler.0.patience': 0}
    ),
    **changing(weights, {'custom_hooks': [dict(type='EMAHook')]})({'custom_hooks.0.momentum': 0.3}),
    **changing(groups)({f'{PARAMWISE}.{key}': 2 for key in effects.ENTRIES[PARAMWISE][1:]}),
    **changing(scores)({'scorer': dict(type='KNN')}),
    **changing(scores, {'scorer.type': 'KNN'})({'scorer.k': 5}),
    **changing(clips, {**PROTOCOLS, 'data.splits.2': dict(known=NAMES[2:])})(
        {
            'data.classes': NAMES[:-1],
            'data.layout': dict(Layout.of(LAYOUT).as_dict(), axes='x z y'),
            'data.names': list('abcdefghijkl'),
            'data.people': 2,
            'data.protocol': 'back',
            'data.protocols.cs.classes': NAMES[1:],
            'data.split': 2,
            'data.splits.1.known': NAMES[:4],
            'data.splits.1.unknown': NAMES[-2:],
        }
    ),
    **changing(held_out, VAL)({'val_cfg.fold': 1, 'val_cfg.stand_ins': 3, 'val_cfg.subjects': [0]}),
    **changing(curves, VAL)(
        {
            'train_cfg.dynamic_intervals': [[1, 2]],
            'train_cfg.val_begin': 2,
            'train_cfg.val_interval': 2,
            'val_cfg.scorers': 'KNN',
            'val_evaluator': dict(type='Count'),
        }
    ),
    **changing(files)(
        {
            'default_hooks.checkpoint.max_keep_ckpts': 1,
            'visualizer.vis_backends': [dict(type='LocalVisBackend')],
        }
    ),
    **changing(log_lines)({'log_level': 'INFO'}),
    **changing(log_lines, {'log_level': 'INFO'})({'log_processor.by_epoch': False}),
    **changing(joining)({'env_cfg.dist_cfg.backend': 'gloo', 'env_cfg.dist_cfg.timeout': 60}),
    **changing(cudnn)({'env_cfg.cudnn_benchmark': True}),
    **changing(calls_of('resource.setrlimit'))({'env_cfg.resource_limit': 5000}),
    **changing(calls_of('mmengine.runner.runner.set_multi_processing'))(
        {'env_cfg.mp_cfg.mp_start_method': 'spawn'}
    ),
    **changing(calls_of('torch.use_deterministic_algorithms'))({'randomness.deterministic': True}),
    **changing(work_dir)({'work_dir': 'named'}),
    **changing(other_store)({'data.store': ''}),
    **changing(rank_seed)({'randomness.diff_rank_seed': True}),
    **changing(compilations)({'compile': {}}),
    **changing(graphs)({'cuda_graphs': True}),
    **changing(loaded)({'load_from': '', 'official_weights': ''}),
    **changing(imported)({'custom_imports.imports': ['mine']}),
    **changing(fit_steps)(
        {key: {'train_cfg.min_steps': 5} for key in ('few_shot', 'no_body', 'every_second')}
        | dict(steps_per_clip=2)
    ),
    **changing(fit_fragments)(dict(default_backbone='tempo', default_schedule='sgd')),
    **changing(fit_scores)(dict(network_variance=0.5, shrink_scores=True)),
}


@pytest.fixture(scope='module')
def lab(motions, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for kinds, part in (
            *[(HOOKS, Halving), (LOOPS, Twice), (METRICS, Count), (LOSSES, Norms)],
            (OPTIM_WRAPPER_CONSTRUCTORS, HeadsAlone),
        ):
            patch.setitem(kinds.module_dict, part.__name__, part)
        yield Lab(motions, tmp_path_factory.mktemp('settings'))


def test_every_key_that_the_check_accepts_has_a_case():
    covered = {key.rsplit('.', cut)[0] for key in EFFECTS for cut in range(4)}

    assert ACCEPTED - covered == set()


@pytest.mark.parametrize('key', EFFECTS)
@pytest.mark.filterwarnings('ignore:Detected call')  # Accumulating skips the first step.
def test_a_setting_takes_effect(key, lab):
    observe, base, value = EFFECTS[key]

    assert observe(lab, base | {key: value}) != observe(lab, base)


@pytest.mark.parametrize('observe', [weights, files, log_lines, rank_seed])
def test_two_runs_look_the_same_where_no_setting_differs(observe, lab):
    """Or any setting would seem to take effect."""
    same = {'train_cfg.type': 'EpochBasedTrainLoop', 'optim_wrapper.type': 'OptimWrapper'}

    assert observe(lab, same) == observe(lab, {})


def hook(kind, **settings):
    return {'custom_hooks': [dict(type=kind, **settings)]}


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        *(({f'{where}.nonsense': 1}, 'has no `nonsense`') for where in effects.ENTRIES),
        *(({key: 1}, f'{key} would change nothing') for key in REPLACED),
        ({'train_cfg.by_epoch': False}, 'min_steps=2000'),
        ({'train_cfg': dict(_delete_=True, type='IterBasedTrainLoop', max_iters=9)}, 'min_steps='),
        ({'train_cfg.type': 'ValLoop'}, 'Name EpochBasedTrainLoop'),
        (VAL | {'train_cfg.val_interval': 0}, 'val_interval is 0'),
        (VAL | {'train_cfg.val_begin': 4}, 'past the last epoch'),
        (VAL | {'val_evaluator': dict(type='AccMetric')}, 'unknown type'),
        (
            VAL | {'val_evaluator': dict(type='Count')} | hook('EarlyStoppingHook', monitor='top1'),
            'clips/count',
        ),
        ({'amp': 'no'}, 'True or False'),
        ({'work_dir': 2024}, 'Give a path'),
        ({'method.clip_grad': -1}, 'above 0'),
        ({'method.streams.0': 'bone'}, 'Give a list whole'),
        ({'method.losses': [dict(type='Norms', key='norm')]}, 'none would be trained'),
        ({'scorer.k': 5}, 'KNN.* scorer.type=NAME scorer.k=5'),
        ({'data.splits.1.unkown': NAMES[-2:]}, 'has no `unkown`'),
        ({'data.splits.1.unknown': NAMES[:2]}, 'no known class'),
        ({'data.splits.1.unknown': ['fly']}, 'not in `data.classes`'),
        ({'transforms.condition': dict(type='Rotate')}, 'top-level `condition`'),
        ({'backbone.transforms': {}, 'transforms.rotate.angle': 1}, 'Change `backbone.transforms`'),
        ({'optim_wrapper.optimizer.type': 'AdamW'}, '_delete_=True'),
        ({'optim_wrapper.clip_grad': 5}, 'optim_wrapper cannot be built'),
        ({'optim_wrapper.type': 'AmpOptimWrapper', 'optim_wrapper.dtype': 'float16'}, 'bfloat16'),
        ({f'{PARAMWISE}.custom_keys.cls_head.lr_mult': 1}, 'heads.0.fc'),
        ({f'{PARAMWISE}.custom_keys.heads.lr_multi': 1}, 'has no `lr_multi`'),
        ({'param_scheduler': [dict(type='OneCycleLR'), dict(type='StepLR')]}, 'would undo'),
        ({'param_scheduler': dict(type='LinearLR', begin=5)}, 'param_scheduler cannot be built'),
        ({'param_scheduler': dict(type='ReduceOnPlateauLR')}, 'needs validation'),
        ({'param_scheduler': ['StepLR']}, 'Write dict'),
        ({'default_hooks.checkpoint.rule': 'less'}, 'needs `save_best`'),
        ({'default_hooks.runtime_info.type': 'Halving'}, 'cannot be replaced'),
        ({'default_hooks.logger.interval': 0}, 'A hook cannot be built'),
        (hook('CheckpointHook', published_keys=['meta']), 'cannot follow'),
        (hook('EarlyStoppingHook', monitor='acc'), 'needs validation'),
        (hook('EMAHook', decay=0.9), 'has no `decay`'),
        (hook('EMAHook', momentum=2), 'A hook cannot be built'),
        (hook('NaiveVisualizationHook'), 'test loop'),
        ({'log_processor.window': 5}, 'log_processor cannot be built'),
        ({'visualizer.type': 'ActionVisualizer'}, 'visualizer cannot be built'),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(options, message, lab):
    with pytest.raises(InputError, match=message):
        lab.run(options)


@pytest.mark.parametrize(
    'scheduler',
    [dict(type='OneCycleLR', by_epoch=False), dict(type='CosineAnnealingLR', eta_min=0.05)],
)
def test_a_rate_multiplied_by_zero_freezes_a_part(scheduler, lab):
    options = {f'{PARAMWISE}.custom_keys.backbone.lr_mult': 0, 'param_scheduler': [scheduler]}
    start = resolve(lab.config(options)).build_model().named_parameters()

    end = tiny.weights(lab.run(options))

    assert all(torch.equal(x, end[name]) == name.startswith('backbones') for name, x in start)


def test_the_tighter_of_two_limits_on_the_gradient_binds(lab):
    tight, loose = 0.01, dict(max_norm=1e9)

    both = weights(lab, {'method.clip_grad': tight, 'optim_wrapper.clip_grad': loose})

    assert both == weights(lab, {'method.clip_grad': tight})


def test_the_final_weights_are_the_average_that_ema_keeps(lab):
    every_step = dict(type='CheckpointHook', by_epoch=False, interval=1)
    folder = lab.run({'custom_hooks': [every_step]}).parent
    steps = [tiny.weights(folder / f'iter_{n}.pth')['heads.0.fc.weight'] for n in (1, 2, 3, 4)]

    averaged = tiny.weights(lab.run(hook('EMAHook', ema_type='StochasticWeightAverage')))

    assert_close(averaged['heads.0.fc.weight'], torch.stack(steps).mean(0))


def test_checkpoint_hooks_files_are_tested_and_its_run_resumes(lab):
    cfg = lab.config({'default_hooks.checkpoint.type': 'CheckpointHook'})

    *stops, final = (tiny.train_one_epoch(cfg) for _ in range(3))

    first, second, last = (
        evaluate(cfg, final.with_name(name))['SoftMax'].scores.tolist()
        for name in ('epoch_1.pth', 'epoch_2.pth', 'final.pth')
    )
    assert stops == [None, None] and first != second == last == scores(lab, {})


def test_only_the_terms_of_a_dict_with_loss_in_their_name_are_trained_on(lab):
    as_dict, as_number = ({'method.losses': dict(type='Norms', key=k)} for k in ('loss_norm', ''))

    assert weights(lab, as_dict) == weights(lab, as_number) != weights(lab, {})


def test_a_run_whose_settings_had_no_effect_still_resumes_and_is_tested(lab):
    cfg = lab.config({'train_cfg.val_interval': 1} | hook('EarlyStoppingHook', monitor='acc'))
    with mock.patch('mmossar.engine.training.check_effects'):
        tiny.train_one_epoch(cfg)

    assert evaluate(cfg, train(cfg, resume=True))['SoftMax'].scores.tolist() == scores(lab, {})


def test_delete_acts_first_wherever_it_stands_among_the_options(lab):
    options = dict(type='AdamW', lr=0.01, _delete_=True)

    cfg = lab.config({f'optim_wrapper.optimizer.{key}': value for key, value in options.items()})

    assert cfg.optim_wrapper.optimizer == dict(type='AdamW', lr=0.01)


@pytest.mark.parametrize('given', [dict(fullgraph=True), dict(mode='max-autotune')])
def test_a_dict_as_compile_keeps_the_defaults(given):
    keywords = _keywords(given)

    assert keywords['options']['layout_optimization'] is keywords['dynamic'] is False
    assert keywords.get('fullgraph') or keywords['options']['max_autotune']


def test_a_teacher_that_nothing_loads_is_refused(motions, tmp_path):
    cfg = tiny.config(motions, tmp_path, 'tempo_adapt', options={'method.guide_is_loaded': True})

    with pytest.raises(InputError, match='nothing loads one'):
        train(cfg)


def test_test_clips_in_a_separate_training_store_are_left_out(motions, tmp_path):
    every = [replace(c, name=f'{c.name}b', subsets=('train',)) for c in synthetic_clips(4, 1)]
    every[-12].poses[0, 0] += 1  # It differs from a test clip in one frame alone.
    pair = tiny.pair_settings(write_store(tmp_path, every[::-1], LAYOUT).path, motions)
    pair['splits']['1']['unknown'] = NAMES[-1:]

    data = resolve(tiny.config(motions, tmp_path, 'dann', options={'data': pair})).data

    assert sorted(data.train.store.subjects[n] for n in data.train.ids) == [0] * 8 + [2] * 8 + [3]
    assert {data.test.store.labels[n] for n in data.test.ids} == {*NAMES[:8], NAMES[-1]}


def test_a_config_finds_shipped_bases_and_its_own_fragments_from_anywhere(tmp_path):
    (tmp_path / 'mine.py').write_text("_base_ = 'mmossar::_base_/methods/arpl.py'")
    (tmp_path / 'run.py').write_text("fragments = dict(methods='mine.py', schedules='sgd')")

    assert read(tmp_path / 'run.py').to_dict() == compose(methods='arpl', schedules='sgd').to_dict()
    assert Config.fromfile(tmp_path / 'mine.py').method == fragment('methods', 'arpl').method
    assert read('mmossar::tempo_utd.py').to_dict() == read('tempo_utd').to_dict()


def test_a_variable_may_be_used_but_not_stand_for_a_setting(lab, refused, capsys):
    path = Path(tiny.config_file(lab.folder / 'variables.py', lab.config()))
    text = path.read_text() + "default_scope = 'mmossar'\nsize = 4\nbatch_size = size\n"

    path.write_text(text)
    assert main(['train', str(path), '--check']) == 0 and not capsys.readouterr().err
    assert 'size would change nothing' in refused('train', path, '--cfg-options', 'size=2')
    for key in FIT_KEYS:
        assert 'for `mmossar fit`' in refused('train', path, '--cfg-options', f'{key}=2')
    for line, remedy in ('lr = 0.1  # lr', 'mere variable'), ('model = {}', '`backbone`'):
        path.write_text(text + line)
        assert remedy in refused('train', path)


@pytest.mark.parametrize('source', ['import no_such_library', 'no_such_library.load()'])
def test_the_cause_is_named_where_a_plugins_own_import_fails(source, lab, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / 'faulty.py').write_text(source)
    (tmp_path / 'run.py').write_text("custom_imports = dict(imports=['faulty'])")
    plugin = EntryPoint('faulty', 'faulty', 'mmossar.plugins')
    monkeypatch.setattr(registry, 'entry_points', lambda group: [plugin])

    with pytest.raises(InputError, match=r'no_such_library.*faulty\.py, line 1'):
        read(tmp_path / 'run.py')
    with pytest.raises(InputError, match=r'no_such_library.*faulty\.py, line 1'):
        resolve(lab.config({'custom_imports.imports': 'faulty'}))
    with pytest.raises(InputError, match=r'The plugin faulty .*no_such_library'):
        registry._import_plugins.__wrapped__()


@pytest.mark.parametrize('way', ['option', 'fragment'])
def test_fit_finds_a_layout_that_custom_imports_bring(way, tmp_path, monkeypatch, refused):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry.LAYOUTS, 'module_dict', dict(registry.LAYOUTS.module_dict))
    (tmp_path / f'stick_{way}.py').write_text(
        'from mmossar import Layout\nfrom mmossar.registry import LAYOUTS\n'
        "LAYOUTS.register_module('stick', module=lambda: Layout(['a', 'b'], [-1, 0]))"
    )
    (tmp_path / 'method.py').write_text(f"custom_imports = dict(imports=['stick_{way}'])")
    for n, label in enumerate('aabb'):
        (tmp_path / 'clips' / label).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f'clips/{label}/{n}.npy', np.random.default_rng(n).random((9, 2, 3)))
    ways = dict(
        option=['--cfg-options', 'custom_imports.imports=stick_option'],
        fragment=['--method', tmp_path / 'method.py'],
    )
    command = 'fit', tmp_path / 'clips', '--out', tmp_path / 'm.mmossar', '--layout', 'stick'

    assert 'not among the layouts' in refused(*command)
    with mock.patch('mmossar.apis.fit.cut_recordings', side_effect=InputError('read')) as spy:
        refused(*command, *ways[way])
    assert list(spy.call_args.args[-1].joints) == ['a', 'b']


@pytest.mark.parametrize(
    'key', ['randomness.seed', 'work_dir', 'few_shot.batch_size', 'scorer.threshold.at']
)
def test_fit_refuses_an_option_that_it_would_ignore(key):
    with pytest.raises(InputError, match=f'{key} would change nothing'):
        mmossar.fit([], [], LAYOUT, options={key: 1})
