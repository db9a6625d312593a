"""Time exported models, one clip at a time on one thread, beside a peer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from mmengine import Config

from mmossar.benchmark.speed.peer import Peer
from mmossar.benchmark.speed.timing import Cost, take_turns, time_call
from mmossar.datasets.synthetic import data_settings
from mmossar.deploy.package import package
from mmossar.engine.config import override
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import MEMBERS
from mmossar.engine.recipe import FRAMES, recipe
from mmossar.engine.resolve import plain, resolve
from mmossar.registry import RECOGNIZERS
from mmossar.runtime import Model
from mmossar.structures import Outputs

KNOWN, STREAMS, CLIP_FRAMES, PEER_FRAMES = 40, 3, 80, 64


@torch.no_grad()
def untrained(cfg: Config, members: int, people: int, frames: int, bank: int) -> Model:
    """A model for NTU's skeleton with random weights, on which no time depends."""
    classes = list(range(KNOWN))
    data = dict(layout='ntu25', people=people, frames=frames, classes=classes)
    data = data_settings('') | data | dict(splits={'1': dict(known=classes)})
    experiment = resolve(override(cfg, dict(data=data)))
    settings = dict(experiment.model, channels=3)
    states = []
    for _ in range(members):
        network = RECOGNIZERS.build(settings)
        scorer = experiment.build_scorer(experiment.cfg.scorer)
        widths = KNOWN, network.backbones[0].out_channels
        logits, features = (torch.rand(bank, len(network.streams), width) for width in widths)
        scorer.fit(Outputs(logits, features), torch.arange(bank) % KNOWN)
        states.append(dict(network=network.state_dict(), scorer=scorer.state_dict()))
    training = dict(model=settings, scorer=plain(experiment.cfg.scorer))
    facts = dict(labels=classes, window=CLIP_FRAMES, threshold=0.0)
    model = package(Ensemble(training, states, 'The model'), facts)
    return Model(model.manifest, model.graph, threads=1)


@torch.no_grad()
def measure(size: int = 1000, repeats: int = 7, peer: Peer | None = None) -> dict[str, Cost]:
    """``size`` is the number of training clips that a scorer keeps."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    clip = np.random.default_rng(0).standard_normal((2, CLIP_FRAMES, 25, 3), np.float32)
    crossmax = untrained(recipe('crossmax', 'ctrgcn', 'sgd'), 1, 2, PEER_FRAMES, size)
    timers: dict[str, Callable[[], Cost]] = {}
    for people, name in (1, 'one person'), (2, 'two people'):
        default = untrained(recipe(), MEMBERS, people, FRAMES, size)
        for title, model, calls in ('Default recipe', default, 20), ('CrossMax', crossmax, 1):
            predict = partial(model.predict, [clip[:people]])
            timers[f'{title}, {name}'] = partial(time_call, predict, calls)
    if peer:
        batch, network = torch.randn(1, 3, PEER_FRAMES, 25, 2), peer.eval()
        timers['Peer, three times'] = partial(time_call, lambda: [*map(network, [batch] * STREAMS)])
    take_turns(timers, repeats=1)  # A warm-up.
    return take_turns(timers, repeats)
