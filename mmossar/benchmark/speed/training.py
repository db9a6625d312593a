"""Time a backbone, and optionally a peer, on clips shaped like NTU60's."""

import tempfile
from collections import defaultdict
from contextlib import ExitStack, nullcontext
from statistics import median
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from mmossar.benchmark.speed.peak import flops, matmul_peak, seconds
from mmossar.benchmark.speed.peer import Peer
from mmossar.benchmark.speed.steps import own_model, peer_model
from mmossar.datasets.clips import Clips
from mmossar.datasets.dataset import Dataset
from mmossar.datasets.store import write_store
from mmossar.engine.compiling import check_compiler
from mmossar.engine.config import compose, override
from mmossar.engine.launch import get_device
from mmossar.engine.recipe import QUIET
from mmossar.engine.replay import replays, tf32_products
from mmossar.engine.resolve import Experiment, resolve
from mmossar.poses.clip import Clip
from mmossar.structures import Batch
from mmossar.utils.errors import InputError

CLASSES, TWO_PERSON_CLASSES = 60, 11
RATIOS = dict(  # a peer, one of our models, and the figure
    train_ratio=('peer', 'ours', 'train_seconds'),
    infer_ratio=('peer', 'ours', 'infer_seconds'),
    memory_ratio=('peer', 'ours', 'peak_bytes'),
    no_flags_ratio=('peer', 'ours_no_flags', 'train_seconds'),
    same_flags_ratio=('peer_same_flags', 'ours', 'train_seconds'),
)


def ntu_like_clips(folder: str, clips: int) -> Clips:
    """Store random clips with NTU60's joints, range of lengths and fraction of two-person clips."""
    rng = np.random.default_rng(0)
    people = 1 + (np.arange(clips) < round(clips * TWO_PERSON_CLASSES / CLASSES))
    lengths = rng.lognormal(np.log(80), 0.4, clips).clip(32, 300).astype(int)
    made = (
        Clip(str(index), rng.standard_normal((*size, 25, 3), np.float32), index % CLASSES)
        for index, size in enumerate(zip(people, lengths))
    )
    store = write_store(folder, made, 'ntu25')
    return Clips(store, np.arange(clips), rng.integers(CLASSES, size=clips), people=2)


def _experiment(folder: str, backbone: str, method: str, **flags: bool) -> Experiment:
    """The paper's schedule, at a rate that needs no warm-up, for 60 classes and 64 frames."""
    clips = ntu_like_clips(f'{folder}/classes', CLASSES)
    subsets = dict(train=clips.ids)
    data = Dataset.from_indices(clips.store, range(CLASSES), subsets, people=2, frames=64)
    settings = dict(flags, data={}, work_dir=folder)
    cfg = compose(settings, backbones=backbone, methods=method, schedules='sgd')
    return resolve(override(cfg, QUIET | {'optim_wrapper.optimizer.lr': 0.01}), data)


def _flops(network: Any, batch: Batch) -> dict[str, int]:
    train = flops(lambda: network.parse_losses(network(batch, 'loss'))[0].backward())
    with torch.no_grad():
        return dict(train=train, infer=flops(lambda: network.eval()(batch)))


def measure(
    backbone: str,
    peer: Peer | None,
    batch: int,
    repeats: int,
    amp: bool = False,
    compile: bool = False,
    cuda_graphs: bool = False,
    method: str = 'softmax',
    peer_flags: bool = False,
) -> dict[str, Any]:
    """Time the models in turn on the same clips, ``repeats`` times after a warm-up.

    ``amp``, ``compile`` and ``cuda_graphs`` act as in training, and on our step alone.
    ``peer_flags`` adds the peer with the first two, and our step without them.

    Returns:
        What ``speed.json`` holds: medians, and ratios of the peer's figure to ours.
    """
    if peer_flags and not (peer and (amp or compile)):
        raise InputError('--peer-flags gives --amp and --compile to --peer. Add those too.')
    check_compiler(compile)
    flags = dict(amp=amp, compile=compile, cuda_graphs=replays(dict(cuda_graphs=cuda_graphs)))
    rounds: dict[str, list[float]] = defaultdict(list)
    precisions = dict(
        train=(torch.bfloat16 if amp else torch.float32, flags['cuda_graphs']),
        infer=(torch.float32, False),
    )
    rates = dict.fromkeys(precisions.values(), 0.0)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        experiment = _experiment(folder, backbone, method, **flags)
        clips, counted = ntu_like_clips(f'{folder}/batch', batch), experiment.build_model(False)

        def load() -> Batch:
            return counted.data_preprocessor.train()(clips.batch())['batch']

        loaded, streams = load(), len(counted.streams)
        counts = _flops(counted, loaded)
        models = dict(ours=stack.enter_context(own_model(experiment, clips, loaded)))
        if peer:
            models['peer'] = peer_model([peer, *(peer.copy() for _ in range(1, streams))], loaded)
        if peer and peer_flags:
            cfg = override(experiment.cfg, dict(amp=False, compile=False))
            plain = own_model(resolve(cfg, experiment.data), clips, loaded)
            models['ours_no_flags'] = stack.enter_context(plain)
            copies = [peer.copy() for _ in range(streams)]
            models['peer_same_flags'] = peer_model(copies, loaded, amp, compile)

        warmed = {
            name: each.warm_up() for name, each in tqdm(models.items(), 'Warming up', leave=False)
        }
        for _ in tqdm(range(repeats), 'Timing', leave=False):
            rounds['load'].append(seconds(load))
            for (dtype, tf32), rate in rates.items():
                with tf32_products() if tf32 else nullcontext():
                    rates[dtype, tf32] = max(rate, matmul_peak(dtype, get_device()))
            for name, timed in models.items():
                rounds[f'{name}_train'].append(timed.train_seconds())
                rounds[f'{name}_infer'].append(timed.infer_seconds())

    figures: dict[str, dict[str, Any]] = {
        name: dict(
            train_seconds=median(rounds[f'{name}_train']),
            infer_seconds=median(rounds[f'{name}_infer']),
            compile_seconds=warmed[name][0],
            peak_bytes=warmed[name][1],
            parameters=sum(parameter.numel() for parameter in timed.model.parameters()),
        )
        for name, timed in models.items()
    }
    ours, loading = figures['ours'], median(rounds['load'])
    for work, precision in precisions.items():
        ours[f'{work}_flops'], ours[f'{work}_peak_flops'] = counts[work], rates[precision]
        ours[f'{work}_peak_share'] = counts[work] / ours[f'{work}_seconds'] / rates[precision]
    if peer:
        figures['peer']['name'] = peer.name
    ratios = {
        ratio: figures[theirs][key] / figures[own][key] if {theirs, own} <= {*figures} else None
        for ratio, (theirs, own, key) in RATIOS.items()
    }
    return dict(
        backbone=backbone,
        method=method,
        streams=streams,
        **flags,
        compile_seconds=ours['compile_seconds'],
        **ratios,
        **dict(peer=None) | figures,
        load_seconds=loading,
        load_share=loading / ours['train_seconds'],
        batch=batch,
        two_person_clips=int(loaded.present[:, 1].sum()),
        threads=torch.get_num_threads(),
        device=get_device(),
        gpu=torch.cuda.get_device_name() if get_device() == 'cuda' else None,
        torch=torch.__version__,
        rounds=dict(rounds),
    )
