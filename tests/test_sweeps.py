"""Config keys as axes, sweeps, far unknowns and the code's revisions. Jobs run in this process."""

import csv
import importlib
import sys
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from mmossar.benchmark import cost, jobs
from mmossar.benchmark.grid import read_grid
from mmossar.benchmark.keys import keys_of
from mmossar.benchmark.report import sweeps, tables
from mmossar.benchmark.report.sheets import sweeps_csv
from mmossar.benchmark.report.studies import measure_grid
from mmossar.benchmark.results import Results
from mmossar.benchmark.speed.peak import flops
from mmossar.benchmark.study import label
from mmossar.cli import main
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, data_settings, synthetic_clips
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.models.heads.linear import LinearHead
from mmossar.registry import LOSSES, MODELS
from mmossar.scorers.logits import Energy
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.utils.errors import InputError

LR = 'optim_wrapper.optimizer.lr'
NARROW = tiny.QUICK | {'backbone.widths': [8], 'backbone.strides': [2]}
BEST = {
    'val_cfg': {},
    'default_hooks.best': dict(
        type='CheckpointHook', save_best='loss', rule='greater', interval=-1
    ),
}
pytestmark = pytest.mark.usefixtures('jobs_in_this_process')


def benchmark(folder, store, *args, **study):
    folder.mkdir(exist_ok=True)
    grid = tiny.grid_file(folder, store, **dict(options=NARROW) | study)
    assert main(['benchmark', str(grid), '--out', str(folder / 'out'), *args]) == 0
    return Results(folder / 'out')


def trainings(results):
    return len(list(results.folder.glob('trainings/*/final.pth')))


@pytest.mark.parametrize('best', [{}, BEST], ids=['last epoch', 'best epoch'])
def test_no_test_clip_and_no_unknown_class_sways_the_choice_or_the_checkpoint(best, tmp_path):
    clips, rng = list(synthetic_clips(6, 1)), np.random.default_rng(0)
    unseen = [c for c in clips if 'test' in c.subsets or c.label not in list(ACTIONS)[:8]]
    shuffled = {c.name: 3 * unseen[i].poses for c, i in zip(unseen, rng.permutation(len(unseen)))}
    changed = [replace(clip, poses=shuffled.get(clip.name, clip.poses)) for clip in clips]
    study = dict(sweep={LR: [1e-4, 0.1]}, choose='auroc', scorers='KNN', options=NARROW | best)
    found = []
    for name, own in dict(plain=clips, changed=changed).items():
        store = write_store(tmp_path / f'{name}.store', own, LAYOUT).path
        results = benchmark(tmp_path / name, store, **study)
        (sweep,), (keys,) = results.plan().cells.values(), results.finished().values()
        weights = {path.name: tiny.weights(path) for path in results.work_dir(keys).glob('*.pth')}
        found.append((results.validated(sweep), weights, results.result(keys)))

    (validated, weights, result), (again, same, other) = found
    assert validated == again and len(set(validated.values())) == 2
    rate = results.config(keys)['optim_wrapper']['optimizer']['lr']
    assert label({LR: rate}) == max(validated, key=validated.get)
    torch.testing.assert_close(weights, same, rtol=0, atol=0)
    assert (len(weights) > 1) == bool(best) and not np.array_equal(result.scores, other.scores)
    assert result.labels.max() == (5 if best else 7)  # The choice is trained on all 8 classes.


def test_a_scorers_key_trains_nothing_more_and_a_choice_equals_the_varied_point(motions, tmp_path):
    ks = dict(KNN={'scorer.k': [1, 2, 5]})
    swept = benchmark(tmp_path, motions, scorers=['own', 'KNN'], sweep_for=ks)
    assert trainings(swept) == 2  # One on validation, and the one that is tested.
    grid = measure_grid(swept, None)
    (cell,) = grid.sweeps
    lines = list(csv.DictReader(sweeps_csv(grid).splitlines()))
    assert [line['chosen'] for line in lines].count('True') == 1 and len(lines) == 3
    curves, marked = sweeps.validation_curves(grid, grid.studies['main'][0].rows)
    line = curves['SoftMax + KNN: k']['Split 1, seed 1']
    assert list(line.values()) == list(grid.sweeps[cell].values.values())
    assert list(marked['SoftMax + KNN: k']['Split 1, seed 1'].values()) == [max(line.values())]

    varied = benchmark(tmp_path, motions, scorers='KNN', vary=ks['KNN'])

    assert trainings(varied) == 2
    assert varied.finished()[replace(cell, point=grid.sweeps[cell].choice)] == grid.index[cell]
    assert len({varied.result(keys).scores.sum() for keys in varied.finished().values()}) == 3


def test_a_point_that_diverges_loses_and_any_other_failure_chooses_nothing(
    motions, tmp_path, refused, monkeypatch
):
    results = benchmark(tmp_path, motions, sweep={LR: [1e30, 0.01]})
    (keys,) = results.finished().values()
    assert results.config(keys)['optim_wrapper']['optimizer']['lr'] == 0.01

    grid = tiny.grid_file(tmp_path, motions, options=NARROW, sweep={LR: [1e30]})
    assert 'Every point' in refused('benchmark', grid, '--out', results.folder)

    monkeypatch.setattr(jobs, 'run', lambda *_, **__: 1 / 0)
    grid = tiny.grid_file(tmp_path, motions, options=NARROW, sweep={LR: [0.01, 0.02]})
    assert f'validation {{"{LR}": 0.02}}' in refused('benchmark', grid, '--out', results.folder)
    assert not results.finished()


def test_an_adaptation_method_is_swept_and_its_rule_is_reported(motions, tmp_path):
    (tmp_path / 'pair.py').write_text(f'data = {tiny.pair_settings(motions)}')
    study = dict(datasets='pair.py', methods='dann', choose='HOS')

    results = benchmark(tmp_path, motions, sweep={'method.strength': [0.1, 1]}, **study)

    grid = measure_grid(results, None)
    table = tables.means(grid.studies['main'], grid.metrics)
    assert [entry.text for entry in table.rows[0][:2]] == ['DANN', 'Otsu on OSVM']
    assert trainings(results) == 3


def test_a_grid_tests_the_best_checkpoint_where_one_is_saved(motions, tmp_path):
    results = benchmark(tmp_path, motions, options=NARROW | BEST | {'train_cfg.max_epochs': 3})

    ((task,), (keys,)) = read_grid(tmp_path / 'grid.py').values(), results.finished().values()
    (best,) = results.work_dir(keys).glob('best_*.pth')
    first, last = (
        evaluate(task.experiment.cfg, path)['SoftMax'].scores
        for path in (best, best.with_name('final.pth'))
    )
    assert results.result(keys).scores == pytest.approx(first) and not np.allclose(first, last)


def test_far_unknowns_in_another_layout_are_reported_apart(motions, tmp_path):
    ours, theirs = Layout.of(LAYOUT), Layout.of('msr20')
    clips = [
        replace(clip, poses=convert(clip.poses, ours, theirs), layout=theirs)
        for clip in synthetic_clips(4, 1)
    ]
    store = write_store(tmp_path / 'other.store', clips, theirs).path
    (tmp_path / 'other.py').write_text(f'data = {data_settings(str(store)) | dict(layout="msr20")}')
    *kept, dropped = list(ACTIONS)[8:]

    results = benchmark(tmp_path, motions, far=['motions.py', 'other.py'], far_without=dropped)

    near, far = map(results.result, results.finished().values())
    assert trainings(results) == 1
    assert {far.names[a] for a in far.actions[far.labels < 0]} == {f'other {a}' for a in kept}
    assert (far.scores[far.labels >= 0] == near.scores[near.labels >= 0]).all()
    # They are the split's own unknown clips with their joints in another order.
    same = (near.labels < 0) & (near.actions != near.names.index(dropped))
    assert far.scores[far.labels < 0] == pytest.approx(near.scores[same], abs=1e-3)
    comparisons = measure_grid(results, None).studies['main']
    assert [each.facts['Unknowns'] for each in comparisons] == ['near', 'far: other']

    # These weights know other names, but were trained on some of the far clips.
    seen = [replace(c, label=f'a{c.label}', name=f'a{c.name}', subsets=('train',)) for c in clips]
    seen[0] = replace(seen[0], subsets=('test',))
    earlier = data_settings(str(write_store(tmp_path / 'seen', seen, theirs).path))
    labels = [f'a{name}' for name in ACTIONS]
    earlier |= dict(layout='msr20', classes=labels, splits={'1': dict(known=labels)})
    cfg = tiny.config(motions, tmp_path / 'start', options=NARROW)
    cfg.data = earlier
    lineage = Checkpoint.load(train(cfg)).lineage
    task = list(read_grid(tmp_path / 'grid.py').values())[-1]
    with pytest.raises(InputError, match='far=other: the network has seen 6 of the test clips'):
        task.far.clips(task.experiment.data, lineage)


@pytest.mark.parametrize(
    ('study', 'cause'),
    [
        (dict(sweep={LR: 0.1}), 'Give each dotted key a list'),
        (dict(vary=dict(method=dict(streams=[['bone']]))), 'Give each dotted key a list'),
        (dict(vary={'lr': [1]}), 'would change nothing'),
        (dict(sweep={'scorer.kk': [1]}), "'kk'"),
        (dict(sweep={'data.split': [1, 2]}), 'one validation set'),
        (dict(sweep={'randomness.seed': [1, 2]}), 'one validation set'),
        (dict(sweep={LR: [1]}, vary={LR: [1]}), 'both `vary` and `sweep`'),
        (dict(sweep={LR: [1]}, choose='hos'), 'needs a threshold'),
        (dict(sweep={LR: [1]}, choose='aurok'), "Did you mean 'auroc'"),
        (dict(choose='auroc'), 'this study has none'),
        (dict(sweep_for=dict(rpl={LR: [1]})), '`sweep_for` names rpl'),
        (dict(vary={LR: range(10**9)}), 'The limit is 1,000'),
        (dict(vary={'amp': [True]}), 'Take it out of --cfg-options'),
        (dict(far='penn'), '2-D and 3-D do not mix'),
        (dict(far='msr', far_without='hamer'), '`far_without` names hamer'),
    ],
)
def test_a_wrong_axis_is_named_before_any_job(study, cause, motions, tmp_path, refused):
    grid = tiny.grid_file(tmp_path, motions, **study)

    assert cause in refused('benchmark', grid, '--dry-run', '--cfg-options', 'amp=False')


def test_axes_multiply_and_a_list_of_them_adds_up(motions, tmp_path):
    vary = [{LR: [1, 2], 'batch_size': [4, 8]}, {'data.frames': [4]}]
    own = dict(rpl={'scorer.stream': [0, None]})
    study = dict(methods=['softmax', 'rpl'], scorers=['own', 'KNN'], vary=vary, vary_for=own)

    tasks = read_grid(tiny.grid_file(tmp_path, motions, **study))

    counts = [
        sum((c.method, c.scorer) == row for c in tasks) for row in (('rpl', 'own'), ('rpl', 'KNN'))
    ]
    assert (len(tasks), counts) == (25, [10, 5])
    assert {t.experiment.data.frames for c, t in tasks.items() if 'frames' in c.point} == {4}
    assert len({keys_of(task, 'data').training for task in tasks.values()}) == 10


def test_paths_are_from_the_file_that_names_them(motions, tmp_path, monkeypatch):
    (tmp_path / 'parts').mkdir()
    (tmp_path / 'parts/base.py').write_text("fragments = dict(methods='arpl')")
    (tmp_path / 'parts/mine.py').write_text("fragments = dict(methods='base.py')")
    tiny.grid_file(tmp_path, motions, methods='parts/mine.py')
    monkeypatch.chdir(tmp_path.parent)

    (task,) = read_grid(f'{tmp_path.name}/grid.py').values()

    assert task.experiment.model['head']['type'] == 'ARPLHead'


def test_a_revised_part_has_new_keys_and_a_revised_scorer_keeps_its_training(
    motions, tmp_path, monkeypatch
):
    (task,) = read_grid(tiny.grid_file(tmp_path, motions, scorers='Energy')).values()
    first = keys_of(task, 'data')

    monkeypatch.setattr(Energy, 'revision', 1, raising=False)
    assert keys_of(task, 'data') == first
    monkeypatch.setattr(Energy, 'revision', 2)
    rescored = keys_of(task, 'data')
    monkeypatch.setattr(LinearHead.__base__, 'revision', 2, raising=False)

    assert rescored.training == first.training != keys_of(task, 'data').training
    assert rescored.result != first.result


def test_an_edited_plugin_has_new_keys_but_a_comment_does_not_count(motions, tmp_path, monkeypatch):
    for registry in LOSSES, MODELS:
        registry.import_from_location()
        monkeypatch.setattr(registry, '_module_dict', dict(registry.module_dict))
    helper, plugin = tmp_path / 'its_helper.py', tmp_path / 'a_plugin.py'
    helper.write_text('def scale(): return 1')
    plugin.write_text(
        'from its_helper import scale\nfrom torch import nn\nfrom mmossar.registry import LOSSES\n'
        '@LOSSES.register_module()\nclass Edited(nn.Module): pass\n'
    )
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module('a_plugin')
    options = {'method.losses.own.type': 'Edited'}
    (task,) = read_grid(tiny.grid_file(tmp_path, motions, options=options)).values()

    seen = [keys_of(task, 'data').training]
    for path, more in (plugin, '# A comment\n'), (plugin, 'WEIGHT = 2\n'), (helper, '0'):
        path.write_text(path.read_text() + more)
        seen.append(keys_of(task, 'data').training)
    del sys.modules['a_plugin'], sys.modules['its_helper']

    assert seen[0] == seen[1] and len(set(seen)) == 3


class Products(TorchDispatchMode):
    """Notes every product of matrices and every convolution that runs."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__.rstrip('_')
        if name.endswith(('mm', 'mv', 'dot')) or 'convolution' in name or 'attention' in name:
            self.seen.add(operator.overloadpacket)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize('backbone', tiny.BACKBONES)
def test_flops_miss_no_product_and_match_the_hand_written_functions(backbone, motions, tmp_path):
    one, three = (
        resolve(tiny.config(motions, tmp_path, method, backbone))
        for method in ('softmax', 'ensemble')
    )
    network = one.build_model().cpu()
    batch = network.data_preprocessor(one.data.train[:2].batch())['batch']

    parameters, counted = cost.cost(one)

    assert cost.cost(three) == (3 * parameters, 3 * counted)
    assert parameters == sum(each.numel() for each in network.parameters())
    assert flops(lambda: network(batch)) == pytest.approx(2 * counted, rel=0.05)  # in training
    with Products() as products:
        network.eval()(batch)
    assert products.seen and products.seen <= {*flop_registry, torch.ops.aten.baddbmm_}
