"""The one inference loop, for testing, fitting scorers, mining and ensembles."""

import itertools
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar

import torch
from mmengine import dist
from tqdm import tqdm

from mmossar.datasets.clips import Clips
from mmossar.models.recognizers import MultiStream
from mmossar.structures import Outputs

BATCH_SIZE = 16
GPU_BATCH_SIZE = 256  # skeleton clips or stored features; 16 videos are enough

Item = TypeVar('Item')


def fills_gpu(device: torch.device) -> bool:
    """Whether to use large batches, which have not yet run on a GPU and so are asked for."""
    return device.type == 'cuda' and os.environ.get('MMOSSAR_FILL_GPU', '') not in ('', '0')


def within_memory(work: Callable[[Any], Item], batch: Any) -> list[Item]:
    """Apply ``work`` to a batch or, if the GPU has no room for that, to its halves."""
    try:
        return [work(batch)]
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    half = len(batch) // 2  # Only here is the error gone, which holds the failed pass's tensors.
    return within_memory(work, batch[:half]) + within_memory(work, batch[half:])


@torch.no_grad()
def infer(model: MultiStream, clips: Clips, wanted: Collection[str] = ()) -> Outputs:
    """Give every rank the outputs for all ``clips``, in order, with the ``wanted`` extras.

    Each rank takes whole batches, so their number changes no result and no clip is padding.
    """

    def outputs_of(some: Clips) -> Outputs:
        batch = model.data_preprocessor(some.batch())
        return _moved(model(**batch, wanted=wanted), torch.device('cpu'))

    rank, ranks = dist.get_dist_info()
    is_large = fills_gpu(model.data_preprocessor.device) and clips.store.modality != 'video'
    size = GPU_BATCH_SIZE if is_large else BATCH_SIZE
    starts = range(0, len(clips), size)[rank::ranks]
    training, parts = model.training, []
    hidden = rank > 0 or None  # None shows it on a terminal alone.
    model.eval()
    for start in tqdm(starts, 'Embedding', unit='batch', delay=3, leave=False, disable=hidden):
        parts.append(Outputs.cat(within_memory(outputs_of, clips[start : start + size])))
    model.train(training)
    rounds = itertools.zip_longest(*dist.all_gather_object(parts))
    outputs = Outputs.cat([part for part in itertools.chain(*rounds) if part is not None])
    return _moved(outputs, model.data_preprocessor.device)


def _moved(outputs: Outputs, device: torch.device) -> Outputs:
    if outputs.linear:
        weight, bias = (tensor.detach().to(device) for tensor in outputs.linear)
        outputs = replace(outputs, linear=(weight, bias))
    return outputs.map(lambda tensor: tensor.to(device))
