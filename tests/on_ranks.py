"""Run by torchrun: ``on_ranks.py JOB STORE FOLDER``. Each rank saves what JOB returns."""

import sys
from pathlib import Path

import tiny
import torch
from imitated_graphs import imitated
from mmengine import dist

from mmossar.datasets.clips import TrainLoader
from mmossar.engine.launch import launched
from mmossar.engine.resolve import resolve
from mmossar.engine.runner import Runner
from mmossar.engine.testing import evaluate
from mmossar.engine.training import set_up, train

PARTS = tiny.EACH_PART + [(method, tiny.BACKBONES[0]) for method in tiny.ADAPTERS]
RESUMED = dict(crossmax=2, coloseo=4, cevt=2)


def each_part(store, folder):
    """This rank's trained weights, for each method and each backbone."""
    found = {}
    for method, backbone in PARTS:
        cfg = tiny.shallow(store, folder / f'{method}-{backbone}', method, backbone)
        network, _ = set_up(experiment := resolve(cfg), False, dist.get_world_size())
        Runner(experiment, network, Path(cfg.work_dir), 'pytorch').train()
        found[method, backbone] = network.state_dict()
    return found


def one_step(store, folder, method='crossmax', stage=0):
    """The losses and the gradients of one step, with nothing random and no batch statistics."""
    experiment = resolve(tiny.shallow(store, folder / 'step', method))
    network = experiment.build_model().eval()
    launcher = 'pytorch' if dist.is_distributed() else 'none'
    wrapped = Runner(experiment, network, folder / 'step', launcher).model
    network.stage, data = stage, experiment.data
    batch = next(iter(TrainLoader(data.train, 8, seed=0, target=data.target)))
    losses = wrapped(**network.data_preprocessor(batch, training=True), mode='loss')
    sum(losses.values()).backward()
    return losses | {name: p.grad for name, p in network.named_parameters()}


def steps(store, folder):
    """With two spans, COLOSEO's wrong order is not random either."""
    runs = ('crossmax', 0), ('dann', 0), ('coloseo', 0), ('coloseo', 1)
    return {f'{method}{stage}': one_step(store, folder, method, stage) for method, stage in runs}


def scores(store, folder):
    cfg = tiny.shallow(store, folder, 'crossmax')
    verdicts = evaluate(cfg, folder / 'trained/final.pth', ['KNN', 'ViM'])
    return {name: [torch.tensor(part) for part in each[:3]] for name, each in verdicts.items()}


def step_and_scores(store, folder):
    return dict(steps=steps(store, folder), scores=scores(store, folder))


def steered(store, folder):
    options = {'val_cfg.scorers': ['KNN'], 'backbone.widths': [16], 'backbone.strides': [2]}
    return tiny.config(store, folder, options=tiny.STEERED | options)


def also_resume(store, folder):
    for method, epochs in RESUMED.items():
        train(tiny.shallow(store, folder / method / 'unbroken', method), launcher='pytorch')
        for _ in range(epochs + 1):
            tiny.train_one_epoch(tiny.shallow(store, folder / method / 'broken', method), 'pytorch')
            dist.barrier()
    train(steered(store, folder / 'steered/unbroken'), launcher='pytorch')
    for _ in range(5):
        tiny.train_one_epoch(steered(store, folder / 'steered/broken'), 'pytorch')
        dist.barrier()
    return step_and_scores(store, folder)


def replays(store, folder):
    """Weights without and with imitated graphs, from accumulated gradients. PMAL idles some."""
    options = {'backbone.widths': [8], 'backbone.strides': [2], 'data.people': 2}
    options |= {'optim_wrapper.accumulative_counts': 2, 'optim_wrapper.optimizer.lr': 0.01}
    found = []
    for on in False, True:
        cfg = tiny.config(store, folder / 'replays', 'pmal', options=options | dict(cuda_graphs=on))
        network, _ = set_up(experiment := resolve(cfg), False, dist.get_world_size())
        for parameter in network.parameters():  # Zeros put absent people on ReLU's kink.
            parameter.data += 0.1 * torch.randn_like(parameter)
        with imitated() as graphs:
            Runner(experiment, network, Path(cfg.work_dir), 'pytorch').train()
        found.append((network.state_dict(), len(graphs)))
    return found


def also_each_part(store, folder):
    found = dict(parts=each_part(store, folder), replays=replays(store, folder))
    return step_and_scores(store, folder) | found


if __name__ == '__main__':
    job, store, folder = globals()[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3])
    with launched('pytorch', 'gloo', timeout=345):
        group = torch.distributed.group.WORLD._get_backend(torch.device('cpu'))
        assert group.options._timeout.total_seconds() == 345
        torch.save(job(store, folder), folder / f'{dist.get_world_size()}-{dist.get_rank()}.pt')
