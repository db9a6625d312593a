"""Fine-tuning: ``init_cfg`` loads a file's backbones, and ``frozen_stages`` fixes their start."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.engine.checkpoint import Checkpoint, read_tensors
from mmossar.engine.init_cfg import Source, sources
from mmossar.engine.lineage import check_start, lineage_of
from mmossar.engine.resolve import Experiment
from mmossar.models.backbones.freezing import core, freeze
from mmossar.models.recognizers import MultiStream
from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed

BY_STREAM = '', 'backbone', 'backbones'  # prefixes that give each stream its namesake's backbone


def fine_tune(experiment: Experiment, network: MultiStream) -> None:
    """Load and freeze a new network's backbones, and note in the experiment what they saw."""
    cfg, origin, settings = experiment.cfg, experiment.origin, experiment.training['backbone']
    files, origin.lineage, origin.report = sources(settings), [], []
    if files and (other := next(filter(cfg.get, ['load_from', 'official_weights']), None)):
        raise InputError(f'`{other}` would replace what backbone.init_cfg loads. Remove one.')
    # A teacher inside the network has backbones too.
    owners = [each for each in network.modules() if isinstance(each, MultiStream)]
    streams = {b: s for each in owners for b, s in zip(each.backbones, experiment.model['streams'])}
    loaded = [_fill(experiment, streams, source) for source in files]
    last = -1 if 'frozen_stages' in experiment.model['backbone'] else settings.get('frozen_stages')
    for backbone, stream in streams.items():
        keys = backbone.state_dict().keys()
        fresh = set(keys).difference(*(each[backbone] for each in loaded)) if files else set()
        if whole := bool(fresh) and fresh == keys:
            origin.report += [(WARNING, f'{stream}: nothing is loaded, and so nothing is frozen.')]
        elif fresh:
            names = _layers(fresh, keys)
            origin.report += [(WARNING, f'{stream}: not loaded, nor frozen: {names}.')]
        spared = {backbone.get_submodule(_layer(key)) for key in fresh}
        if not whole and last not in (None, -1):
            names = ', '.join(freeze(backbone, last, spared)) or 'nothing'
            origin.report += [(INFO, f'{stream}: frozen, with batch statistics: {names}.')]
    origin.report = list(dict.fromkeys(origin.report))


def _fill(
    experiment: Experiment, streams: Mapping[nn.Module, str], source: Source
) -> dict[nn.Module, set[str]]:
    """Load what fits of one file into each backbone, and return the keys that it set."""
    tensors, model = _read(experiment, source.path)
    moved = model and model['layout'].get('joints') != experiment.model['layout']['joints']
    bound = _bound_to_joints(experiment, next(iter(streams))) if moved else set()
    loaded = {}
    for backbone, stream in streams.items():
        prefix, own = _prefix(source, model, stream), backbone.state_dict()
        state = {} if prefix is None else _under(prefix, tensors, backbone)
        loaded[backbone] = keys = _load(backbone, {k: state[k] for k in state.keys() - bound})
        if keys:
            line = f'{stream}: loaded {len(keys)} of {len(own)} tensors from {source.path}'
            unused = _layers(state.keys() - own.keys(), state)
            experiment.origin.report += [
                (INFO, f'{line} ({prefix}*). The head is new.'),
                *[(WARNING, f'{stream}: the backbone has no place for: {unused}.')] * bool(unused),
            ]
    if not any(loaded.values()):
        tops = sorted({'.'.join(key.split('.')[:2]) for key in tensors})
        raise InputError(
            f'{source.path} has no layer that fits the backbone. Check its sizes and streams, '
            f'or set backbone.init_cfg.prefix. The file holds: {listed(tops)}.'
        )
    return loaded


def _read(experiment: Experiment, path: Path) -> tuple[dict[str, Tensor], dict[str, Any] | None]:
    """A file's tensors, if this run may use them, and their recognizer's settings if it has any."""
    parts, data = read_tensors(path), experiment.data
    if 'mmossar_checkpoint' in parts:
        found = Checkpoint.load(path)
        theirs, ours = (str(each.model['backbone'].get('type')) for each in (found, experiment))
        if theirs.lower() != ours.lower():
            raise InputError(f'{path} holds a {theirs}, not a {ours}. Choose that backbone.')
        check_start(data, found, path)
        experiment.inherited.extend(found.clips)
        experiment.origin.lineage += lineage_of(found)
        return found.state_dict, found.model
    state = parts.get('state_dict', parts)
    items = state.items() if isinstance(state, dict) else ()
    tensors = {str(k).removeprefix('module.'): v for k, v in items if torch.is_tensor(v)}
    matrices = [tensor for tensor in tensors.values() if tensor.dim() == 2]
    classes = len(data.subsets['train'][0].titles)
    if matrices and len(matrices[-1]) == classes > len(data.known):
        raise InputError(
            f'{path} ends in a classifier of {classes} classes, as many as this data set has with '
            'its unknown ones. If it was trained on other data, save it without that layer.'
        )
    line = f'{path} does not record what it saw. It must be no test clip and no unknown class.'
    experiment.origin.report += [(WARNING, line)]
    return tensors, None


def _prefix(source: Source, model: Mapping[str, Any] | None, stream: str) -> str | None:
    """Where a stream's backbone is in the file, if it is there."""
    prefix = (source.prefix or '').rstrip('.')
    if model is None or prefix not in BY_STREAM:
        return prefix and f'{prefix}.'
    theirs = [str(name).lower() for name in model.get('streams', ())]
    return f'backbones.{theirs.index(stream.lower())}.' if stream.lower() in theirs else None


def _under(prefix: str, tensors: Mapping[str, Tensor], backbone: nn.Module) -> dict[str, Tensor]:
    """The tensors under a prefix, by the backbone's names. They may be those of what it wraps."""
    state = {key.removeprefix(prefix): v for key, v in tensors.items() if key.startswith(prefix)}
    inner = next(name for name, part in backbone.named_modules() if part is core(backbone))
    if inner and state.keys().isdisjoint(backbone.state_dict()):
        return {f'{inner}.{key}': value for key, value in state.items()}
    return state


def _load(backbone: nn.Module, state: Mapping[str, Tensor]) -> set[str]:
    """Load each layer whose tensors all fit, and return their keys."""
    own = backbone.state_dict()
    # Files from before torch counted a norm's batches lack that count.
    state = {k: v for k, v in own.items() if k.endswith('num_batches_tracked')} | dict(state)
    unfit = {_layer(key) for key in own if key not in state or state[key].shape != own[key].shape}
    fitting = {key: state[key] for key in own if _layer(key) not in unfit}
    backbone.load_state_dict(own | fitting)
    return set(fitting)


def _bound_to_joints(experiment: Experiment, backbone: nn.Module) -> set[str]:
    """The tensors that grow with a further joint. Another layout's are wrong even if they fit."""
    data, model, layout = experiment.data, experiment.model, experiment.data.layout
    larger = Layout([*layout.joints, ' '], [*layout.parents, layout.root], dims=layout.dims)
    context = {key: model[key] for key in ('people', 'frames', 'spans', 'seed')}
    with suppress(InputError), torch.random.fork_rng([]):  # A setting may fix the joints' number.
        twin = BACKBONES.build(model['backbone'], layout=larger, channels=data.channels, **context)
        shapes = {key: value.shape for key, value in twin.state_dict().items()}
        return {k for k, value in backbone.state_dict().items() if shapes.get(k) != value.shape}
    return set()


def _layer(key: str) -> str:
    return key.rpartition('.')[0]


def _layers(keys: Collection[str], every: Iterable[str]) -> str:
    """List some of ``every`` key, each by the largest part that holds no other."""
    others = {part for key in every if key not in keys for part in _parents(key)}
    names = (next((part for part in _parents(key) if part not in others), key) for key in keys)
    return ', '.join(sorted(set(names)))


def _parents(key: str) -> list[str]:
    return [key[:end] for end, char in enumerate(key) if char == '.']
