"""Time a backbone, and optionally a peer, on clips shaped like NTU60's."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from statistics import median
from typing import Any

import numpy as np
import torch
from mmengine import Config
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from mmossar.benchmark.speed.peak import flops, matmul_peak, seconds
from mmossar.benchmark.speed.peer import Peer
from mmossar.datasets.clips import Clips
from mmossar.datasets.store import write_store
from mmossar.engine.compiling import check_compiler, compiled
from mmossar.engine.config import compose
from mmossar.engine.launch import get_device
from mmossar.poses.clip import Clip
from mmossar.registry import RECOGNIZERS
from mmossar.structures import Batch

CLASSES, TWO_PERSON_CLASSES = 60, 11


class TimedModel:
    """A model under test. ``logits`` runs it on a transformed batch."""

    amp = False  # whether training is in bfloat16

    def __init__(self, model: nn.Module, logits: Callable[[Batch], Tensor]) -> None:
        self.model, self.logits = model, logits
        self.optimizer = torch.optim.SGD(
            model.parameters(), lr=0.01, momentum=0.9, nesterov=True, weight_decay=4e-4
        )

    def train(self, batch: Batch, update: bool = True) -> None:
        self.model.train()
        with torch.autocast(get_device(), torch.bfloat16, enabled=self.amp):
            logits = self.logits(batch)
        F.cross_entropy(logits, batch.labels % logits.shape[1]).backward()
        if update:
            self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def infer(self, batch: Batch) -> None:
        self.model.eval()
        self.logits(batch)

    def peak_bytes(self, batch: Batch) -> int:
        """Take the first training step, and return the most memory that its tensors held."""
        os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # The profiler announces itself otherwise.
        with torch.profiler.profile(profile_memory=True) as profile:
            self.train(batch)
        events = profile.profiler.kineto_results.events()  # type: ignore[union-attr]
        changes = [
            event.nbytes()
            for event in sorted(events, key=lambda event: event.start_ns())
            if event.name() == '[memory]'
            and event.device_type().name.lower() == batch.poses.device.type
        ]
        weights = sum(parameter.nbytes for parameter in self.model.parameters())
        return max(accumulate(changes, initial=weights))


def ntu_like_clips(folder: str, clips: int) -> Clips:
    """Store random clips with NTU60's joints, range of lengths and fraction of two-person clips."""
    rng = np.random.default_rng(0)
    people = 1 + (np.arange(clips) < round(clips * TWO_PERSON_CLASSES / CLASSES))
    lengths = rng.lognormal(np.log(80), 0.4, clips).clip(32, 300).astype(int)
    made = (
        Clip(str(index), rng.standard_normal((*size, 25, 3), np.float32))
        for index, size in enumerate(zip(people, lengths))
    )
    store = write_store(folder, made, 'ntu25')
    return Clips(store, np.arange(clips), rng.integers(CLASSES, size=clips), people=2)


def _recognizer(cfg: Config) -> Any:
    shape = dict(layout='ntu25', channels=3, people=2, frames=64, classes=CLASSES, seed=0)
    parts = dict(backbone=cfg.backbone, transforms=cfg.transforms, losses={}, **cfg.method)
    return RECOGNIZERS.build(dict(type='MultiStream', **parts, **shape))


def measure(
    backbone: str,
    peer: Peer | None,
    batch: int,
    repeats: int,
    amp: bool = False,
    compile: bool = False,
) -> dict[str, Any]:
    """Time both models in turn on the same clips, ``repeats`` times after a warm-up.

    ``amp`` and ``compile`` act as in training: on our training step, and on nothing else.

    Returns:
        What ``speed.json`` holds: medians, and ratios of the peer's figure to ours.
    """
    check_compiler(compile)
    torch.manual_seed(0)
    cfg = compose(backbones=backbone, methods='softmax', schedules='sgd')
    network = _recognizer(cfg).to(get_device())
    models = dict(ours=TimedModel(network, lambda clips: network(clips).logits[:, 0]))
    if peer is not None:
        peer.to(get_device())
        models['peer'] = TimedModel(
            peer, lambda x: peer(x.poses.permute(0, 4, 2, 3, 1).contiguous())
        )

    rounds: dict[str, list[float]] = defaultdict(list)
    dtypes = dict(train=torch.bfloat16 if amp else torch.float32, infer=torch.float32)
    rates = dict.fromkeys(dtypes.values(), 0.0)
    with (
        tempfile.TemporaryDirectory() as folder,
        tqdm(desc='Timing', total=(1 + repeats) * len(models), leave=False) as progress,
        ExitStack() as stack,
    ):
        clips = ntu_like_clips(folder, batch)

        def load() -> Batch:
            return network.data_preprocessor.train()(clips.batch())['batch']

        loaded, peaks = load(), {}
        dry_step = partial(models['ours'].train, loaded, update=False)
        counts = dict(train=flops(dry_step), infer=flops(partial(models['ours'].infer, loaded)))
        models['ours'].amp = amp
        stack.enter_context(compiled(network, compile))
        compiling = seconds(dry_step) if compile else None
        for name, timed in models.items():
            peaks[name] = timed.peak_bytes(loaded)
            timed.infer(loaded)
            progress.update()
        for _ in range(repeats):
            rounds['load'].append(seconds(load))
            for dtype, rate in rates.items():
                rates[dtype] = max(rate, matmul_peak(dtype, get_device()))
            for name, timed in models.items():
                rounds[f'{name}_train'].append(seconds(partial(timed.train, loaded)))
                rounds[f'{name}_infer'].append(seconds(partial(timed.infer, loaded)))
                progress.update()

    figures = {
        name: dict(
            train_seconds=median(rounds[f'{name}_train']),
            infer_seconds=median(rounds[f'{name}_infer']),
            peak_bytes=peaks[name],
            parameters=sum(parameter.numel() for parameter in timed.model.parameters()),
        )
        for name, timed in models.items()
    }
    ours, theirs, loading = figures['ours'], figures.get('peer'), median(rounds['load'])
    ratios = dict(
        train_ratio='train_seconds', infer_ratio='infer_seconds', memory_ratio='peak_bytes'
    )
    for work, dtype in dtypes.items():
        ours[f'{work}_flops'], ours[f'{work}_peak_flops'] = counts[work], rates[dtype]
        ours[f'{work}_peak_share'] = counts[work] / ours[f'{work}_seconds'] / rates[dtype]
    return dict(
        backbone=backbone,
        amp=amp,
        compile=compile,
        compile_seconds=compiling,
        **{ratio: theirs[key] / ours[key] if theirs else None for ratio, key in ratios.items()},
        ours=ours,
        peer=dict(theirs, name=peer.name) if theirs and peer else None,
        load_seconds=loading,
        load_share=loading / (loading + ours['train_seconds']),
        batch=batch,
        two_person_clips=int(loaded.present[:, 1].sum()),
        threads=torch.get_num_threads(),
        device=get_device(),
        torch=torch.__version__,
        rounds=dict(rounds),
    )
