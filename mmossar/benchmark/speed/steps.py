"""The models that ``mmossar speed`` times: mmossar's under its Runner, and copies of a peer."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from mmengine import DefaultScope
from torch import nn
from torch.nn import functional as F

from mmossar.benchmark.speed.peak import seconds
from mmossar.benchmark.speed.peer import Peer
from mmossar.datasets.clips import Clips
from mmossar.engine.launch import get_device
from mmossar.engine.replay import accelerated
from mmossar.engine.resolve import Experiment
from mmossar.engine.runner import Runner
from mmossar.structures import Batch


@dataclass
class TimedModel:
    """A model with its training ``step``, and its ``forward`` pass on the same clips."""

    model: nn.Module
    step: Callable[[], Any]
    forward: Callable[[], Any]
    compiles: bool

    def train_seconds(self) -> float:
        """On a GPU it is the mean of several steps, in which the host runs ahead as in training."""
        self.model.train()
        return seconds(self.step, 10 if get_device() == 'cuda' else 1)

    @torch.no_grad()
    def infer_seconds(self) -> float:
        self.model.eval()
        return seconds(self.forward)

    def warm_up(self) -> tuple[float | None, int]:
        """Return the seconds of any compiling step, and the most bytes held in a later one."""
        self.model.train()
        weights = sum(parameter.nbytes for parameter in self.model.parameters())
        first, held = self._on_a_gpu() if get_device() == 'cuda' else self._on_a_cpu()
        self.infer_seconds()
        return first if self.compiles else None, weights + held

    def _on_a_gpu(self) -> tuple[float, int]:
        """Count reserved memory: a graph's activations belong to no tensor."""
        torch.cuda.empty_cache()
        before, first = torch.cuda.memory_reserved(), seconds(self.step)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        self.step()
        return first, torch.cuda.max_memory_reserved() - before

    def _on_a_cpu(self) -> tuple[float, int]:
        first = seconds(self.step) if self.compiles else 0
        os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # The profiler announces itself otherwise.
        with torch.profiler.profile(profile_memory=True) as profile:
            self.step()
        events = profile.profiler.kineto_results.events()  # type: ignore[union-attr]
        changes = [
            event.nbytes()
            for event in sorted(events, key=lambda event: event.start_ns())
            if event.name() == '[memory]'
        ]
        return first, max(accumulate(changes, initial=0))


@contextmanager
def own_model(experiment: Experiment, clips: Clips, loaded: Batch) -> Iterator[TimedModel]:
    """The step of ``mmossar train``, from gathering ``clips`` to the config's optimizer."""
    network, cfg = experiment.build_model(initialise=False), experiment.cfg
    with (
        DefaultScope.overwrite_default_scope('mmengine'),
        closing(Runner(experiment, network, Path(cfg.work_dir))) as runner,
        accelerated(network, cfg),
    ):
        optimizer = runner.build_optim_wrapper(runner.optim_wrapper)
        yield TimedModel(
            network,
            lambda: network.train_step(clips.batch(), optimizer),
            lambda: network(loaded),
            cfg.compile,
        )


def peer_model(
    peers: list[Peer], loaded: Batch, amp: bool = False, compile: bool = False
) -> TimedModel:
    """A bare loop over one network for each stream, on a batch that is ready for it."""
    model = nn.ModuleList(peers).to(get_device())
    clips = loaded.poses.permute(0, 4, 2, 3, 1).contiguous()
    trained = [peer.compiled() if compile else peer for peer in peers]
    optimizer = torch.optim.SGD(
        model.parameters(), lr=0.01, momentum=0.9, nesterov=True, weight_decay=4e-4
    )

    def step() -> None:
        with torch.autocast(get_device(), torch.bfloat16, enabled=amp):
            logits = [peer(clips) for peer in trained]
            losses = [F.cross_entropy(each, loaded.labels % each.shape[1]) for each in logits]
        torch.stack(losses).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return TimedModel(model, step, lambda: [peer(clips) for peer in peers], compile)
