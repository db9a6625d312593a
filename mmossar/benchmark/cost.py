"""A network's parameters, and its operations on one clip."""

from dataclasses import replace

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from mmossar.benchmark.speed.peak import flops
from mmossar.engine.resolve import Experiment


def cost(experiment: Experiment) -> tuple[int, int]:
    """Count the parameters, and the FLOPs of one clip's logits with every person slot filled.

    The counter sees torch's own operators, also inside an autograd function, but no fused kernel.
    So it runs on the CPU, with plain attention.
    """
    network = experiment.build_model(initialise=False).cpu().eval()
    batch = network.data_preprocessor(experiment.data.train[:1].batch())['batch']
    batch = replace(batch, present=torch.ones_like(batch.present))
    with sdpa_kernel(SDPBackend.MATH), torch.enable_grad():
        return sum(each.numel() for each in network.parameters()), flops(lambda: network(batch))
