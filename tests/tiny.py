"""Configs that train in a fraction of a second."""

from unittest import mock

from mmossar.datasets.synthetic import data_settings
from mmossar.engine.checkpoint import LAST, Checkpoint
from mmossar.engine.checks import takes
from mmossar.engine.config import compose, fragment, override, shipped
from mmossar.engine.training import train
from mmossar.registry import RECOGNIZERS


def taking(kind, registry):
    """The names of the registered parts that take one kind of input."""
    return [name for name in registry.names() if takes(registry.find(name)) == kind]


def adapts(method):
    kind = RECOGNIZERS.find(fragment('methods', method).method.get('type', 'MultiStream'))
    return kind.__module__.startswith('mmossar.models.adaptation')


def parts_of(name):
    method = fragment('methods', name).method
    return method.get('type'), method.head.type, *method.streams, *method.get('losses', ())


ADAPTERS = list(filter(adapts, shipped('_base_/methods')))
METHODS = [name for name in shipped('_base_/methods') if name not in ADAPTERS]
BACKBONES = [name for name in shipped('_base_/backbones') if name.endswith('_small')]
# One method for each way to train. The others differ from these in their scorer or settings.
RECIPES = list({parts_of(name): name for name in METHODS}.values())
EACH_PART = [(recipe, BACKBONES[0]) for recipe in RECIPES]
EACH_PART += [('softmax', backbone) for backbone in BACKBONES[1:]]

QUICK = {
    'data.frames': 8,
    'batch_size': 8,
    'train_cfg.max_epochs': 2,
    'log_level': 'WARNING',
    'visualizer.vis_backends': [],
}
# All that validation can steer. It stops after four epochs, and lowers the rate after each.
STEERED = {
    'train_cfg.max_epochs': 6,
    'default_hooks.checkpoint.save_best': 'auroc',
    'param_scheduler': [dict(type='ReduceOnPlateauLR', monitor='oscr', patience=0, threshold=9)],
    'custom_hooks': [
        dict(type='EMAHook', momentum=0.4),
        dict(type='EarlyStoppingHook', monitor='acc', patience=3, min_delta=101),
    ],
}


def pair_settings(source, target=None, **changes):
    """Two domains of synthetic clips. By default the target is the source, with all its actions."""
    data = data_settings(str(source))
    return (
        dict(
            {key: data[key] for key in ('layout', 'split', 'splits')},
            type='DomainData',
            spans=2,
            domains=dict(old=dict(store=str(source)), new=dict(store=str(target or source))),
            protocol='move',
            protocols=dict(move=dict(train='old:train', target='new:train', test='new:test')),
        )
        | changes
    )


def config(store, work_dir, method='softmax', backbone='ctrgcn_small', options=()):
    data = pair_settings(store) if method in ADAPTERS else data_settings(str(store))
    settings = dict(data=data, work_dir=str(work_dir))
    cfg = compose(settings, backbones=backbone, methods=method, schedules='short')
    return override(cfg, QUICK | dict(options))


def shallow(store, work_dir, method='softmax', backbone='ctrgcn_small', options=()):
    """With the backbone's first and last blocks alone, for a test that trains many times."""
    first, *_, last = fragment('backbones', backbone).backbone.widths
    blocks = {'backbone.widths': [first, last], 'backbone.strides': [1, 2]}
    return config(store, work_dir, method, backbone, blocks | dict(options))


def bare_network(experiment):
    """Its network, with no data and no weights."""
    return RECOGNIZERS.build(dict(experiment.model, channels=experiment.data.layout.dims or 3))


def config_file(path, cfg):
    path.write_text(''.join(f'{key} = {value!r}\n' for key, value in cfg.to_dict().items()))
    return str(path)


def weights(path):
    found = Checkpoint.load(path)
    return found.state_dict | {f'scorer.{key}': value for key, value in found.scorer_state.items()}


class Stopped(Exception):
    pass


def train_one_epoch(cfg, launcher='none'):
    """Resume for one epoch. Return the final checkpoint, or None if there is more to do."""
    save = Checkpoint.save

    def save_and_stop(self, path):
        save(self, path)
        if path.name == LAST:
            raise Stopped

    with mock.patch.object(Checkpoint, 'save', save_and_stop):
        try:
            return train(cfg, resume=True, launcher=launcher)
        except Stopped:
            return None


def grid_file(folder, store, **study):
    """Write a grid of one study, beside its data fragment."""
    data = data_settings(str(store))
    data['splits']['2'] = dict(known=data['classes'][-8:])
    (folder / 'motions.py').write_text(f'data = {data}')
    axes = dict(
        datasets='motions.py', backbones='ctrgcn_small', methods='softmax', schedule='short'
    )
    (folder / 'grid.py').write_text(f'studies = dict(main={dict(axes, options=QUICK) | study})')
    return folder / 'grid.py'
