"""Time CNE's neighbour search beside other exact searches and the bare matrix products.

A search turns stored features [S, B, D] and queries [S, N, D] into the streams' mean distance [N].
"""

import importlib.util
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits
from torch import Tensor

from mmossar.benchmark.speed.timing import Cost, take_turns, time_call
from mmossar.scorers.crossmax import CNE
from mmossar.scorers.search import QUERIES, ROWS
from mmossar.structures import Outputs
from mmossar.utils.checks import check_int_range

NEIGHBOUR, STREAMS, WIDTH = 3, 3, 256


def cne(bank: Tensor, queries: Tensor) -> np.ndarray:
    train, test = (Outputs(x[..., :2], x) for x in (bank.transpose(0, 1), queries.transpose(0, 1)))
    scorer = CNE(NEIGHBOUR)
    scorer.fit(train, torch.zeros(len(train), dtype=torch.long))
    return -scorer(test)[1].numpy()


def bare_matmul(bank: Tensor, queries: Tensor) -> None:
    """Compute every product into one reused tile, and search nothing."""
    space = torch.empty(QUERIES * ROWS)
    for stored, asked in zip(bank, queries):
        for part in asked.split(QUERIES):
            for rows in stored.split(ROWS):
                torch.mm(part, rows.T, out=space[: len(part) * len(rows)].view(len(part), -1))


def scikit_learn(bank: Tensor, queries: Tensor) -> np.ndarray:
    index = NearestNeighbors(n_neighbors=NEIGHBOUR, algorithm='brute')
    found = [index.fit(b).kneighbors(q)[0][:, -1] for b, q in zip(bank.numpy(), queries.numpy())]
    return np.mean(found, 0)


def faiss_cpu(bank: Tensor, queries: Tensor) -> np.ndarray:
    import faiss

    pairs = zip(bank.numpy(), queries.numpy())
    found = [faiss.knn(q, b, NEIGHBOUR, faiss.METRIC_INNER_PRODUCT)[0][:, -1] for b, q in pairs]
    return np.sqrt(np.maximum(2 - 2 * np.array(found), 0)).mean(0)


def measure(size: int = 60_000, repeats: int = 1) -> dict[str, Cost]:
    """``size`` clips are stored, and 5/6 as many are queries, as in NTU120."""
    check_int_range('--size', size, NEIGHBOUR, 10**7)
    torch.manual_seed(0)
    features = [F.normalize(torch.randn(STREAMS, n, WIDTH), dim=-1) for n in (size, size * 5 // 6)]
    searches = {'CNE': cne, 'Matrix products alone': bare_matmul, 'scikit-learn': scikit_learn}
    if importlib.util.find_spec('faiss'):
        searches['faiss-cpu'] = faiss_cpu
    for search in searches.values():  # Load its libraries, so that the limit reaches them.
        search(*(each[:, :64] for each in features))
    timers = {name: partial(time_call, partial(each, *features)) for name, each in searches.items()}
    with threadpool_limits(torch.get_num_threads()):
        return take_turns(timers, repeats)
