"""Time exported models on one core, one clip at a time, beside three copies of a peer."""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch
from mmengine import DictAction

from mmossar.benchmark.speed.peak import flops, matmul_peak
from mmossar.benchmark.speed.peer import load_peer
from mmossar.benchmark.speed.training import CLASSES, TWO_PERSON_CLASSES
from mmossar.datasets.synthetic import data_settings
from mmossar.deploy.package import package
from mmossar.engine.config import compose
from mmossar.engine.crossfit import FRAMES
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import MEMBERS
from mmossar.engine.recipe import Recipe
from mmossar.engine.resolve import plain, resolve
from mmossar.models.backbones.ctrgcn import CTRGCN
from mmossar.registry import RECOGNIZERS
from mmossar.runtime import Model
from mmossar.skeleton import Layout
from mmossar.structures import Outputs
from mmossar.utils.checks import check_positive_int

KNOWN, STREAMS, CLIP_FRAMES, PEER_FRAMES = 40, 3, 80, 64


@torch.no_grad()
def untrained(recipe: Recipe, members: int, people: int, frames: int, bank: int) -> Model:
    """A model for NTU's skeleton with random weights, on which no time depends."""
    classes = list(range(KNOWN))
    data = dict(layout='ntu25', people=people, frames=frames, classes=classes)
    data = data_settings('') | data | dict(splits={'1': dict(known=classes)})
    experiment = resolve(compose(dict(data=data), **recipe.fragments))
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
    model = package(Ensemble(training, states, recipe.method), facts)
    return Model(model.manifest, model.graph, threads=1)


def milliseconds(work: Callable[[], Any], calls: int) -> float:
    start = time.process_time()
    for _ in range(calls):
        work()
    return 1e3 * (time.process_time() - start) / calls


@torch.no_grad()
def least_milliseconds() -> float:
    """What the products of CrossMax's networks would take for one person, at the matmul peak."""
    backbone = CTRGCN(Layout.of('ntu25'), channels=3, people=1).eval()
    counted = flops(partial(backbone, torch.zeros(1, 1, PEER_FRAMES, 25, 3)))
    return 1e3 * STREAMS * counted / matmul_peak(torch.float32, 'cpu')


@torch.no_grad()
def measure(peers: Sequence[torch.nn.Module], rounds: int, bank: int) -> dict[str, float]:
    """Median CPU milliseconds for one clip. The models take turns, after a warm-up."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    two = np.random.default_rng(0).standard_normal((2, CLIP_FRAMES, 25, 3), np.float32)
    default = untrained(Recipe.choose(), MEMBERS, 1, FRAMES, bank)
    pairs = untrained(Recipe.choose(), MEMBERS, 2, FRAMES, bank)
    crossmax = untrained(Recipe.choose('crossmax', 'ctrgcn', 'sgd'), 1, 2, PEER_FRAMES, bank)
    work: dict[str, tuple[Callable[[], Any], int]] = {
        'default, one person': (partial(default.predict, [two[:1]]), 20),
        'default, two people': (partial(pairs.predict, [two]), 20),
        'crossmax, one person': (partial(crossmax.predict, [two[:1]]), 1),
        'crossmax, two people': (partial(crossmax.predict, [two]), 1),
    }
    if peers:
        ready = torch.randn(1, 3, PEER_FRAMES, 25, 2)
        work['peer'] = (lambda: [peer(ready) for peer in peers]), 1
    taken = [[milliseconds(*each) for each in work.values()] for _ in range(1 + rounds)]
    times = dict(zip(work, map(median, zip(*taken[1:]))))
    share = TWO_PERSON_CLASSES / CLASSES
    mix = (1 - share) * times['crossmax, one person'] + share * times['crossmax, two people']
    least = least_milliseconds()
    return times | {
        "crossmax, NTU60's mix": mix,
        'at the peak, two people': 2 * least,
        "at the peak, NTU60's mix": (1 + share) * least,
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--peer', metavar='MODULE:FACTORY', help='as in `mmossar speed`')
    add('--peer-args', nargs='+', action=DictAction, default={}, metavar='KEY=VALUE')
    add('--rounds', type=int, default=9)
    add('--bank', type=int, default=1000, help='training clips that a scorer keeps')
    args = parser.parse_args(argv)
    copies = STREAMS if args.peer else 0
    peers = [load_peer(args.peer, args.peer_args).eval() for _ in range(copies)]
    times = measure(
        peers, check_positive_int('--rounds', args.rounds), check_positive_int('--bank', args.bank)
    )
    for name, spent in sorted(times.items()):
        ratio = f'{times["peer"] / spent:8.1f}x' if peers else ''
        print(f'{name:<24}{spent:8.2f} ms{ratio}')


if __name__ == '__main__':
    main()
