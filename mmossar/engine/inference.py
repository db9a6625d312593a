"""The one inference loop, for testing, fitting scorers, mining and ensembles."""

import itertools
from collections.abc import Collection
from dataclasses import replace

import torch
from mmengine import dist
from tqdm import tqdm

from mmossar.datasets.clips import Clips
from mmossar.models.recognizers import MultiStream
from mmossar.structures import Outputs

BATCH_SIZE = 16


@torch.no_grad()
def infer(model: MultiStream, clips: Clips, wanted: Collection[str] = ()) -> Outputs:
    """Give every rank the outputs for all ``clips``, in order, with the ``wanted`` extras.

    Each rank takes whole batches, so their number changes no result and no clip is padding.
    """
    rank, ranks = dist.get_dist_info()
    starts = range(0, len(clips), BATCH_SIZE)[rank::ranks]
    training, parts = model.training, []
    model.eval()
    for start in tqdm(starts, 'Embedding', unit='batch', delay=3, leave=False, disable=rank > 0):
        batch = model.data_preprocessor(clips[start : start + BATCH_SIZE].batch())
        parts.append(_moved(model(**batch, wanted=wanted), torch.device('cpu')))
    model.train(training)
    rounds = itertools.zip_longest(*dist.all_gather_object(parts))
    outputs = Outputs.cat([part for part in itertools.chain(*rounds) if part is not None])
    return _moved(outputs, model.data_preprocessor.device)


def _moved(outputs: Outputs, device: torch.device) -> Outputs:
    if outputs.linear:
        weight, bias = (tensor.detach().to(device) for tensor in outputs.linear)
        outputs = replace(outputs, linear=(weight, bias))
    return outputs.map(lambda tensor: tensor.to(device))
