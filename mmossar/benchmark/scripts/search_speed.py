"""Time CNE scoring beside other exact searches and the bare matmul, on random embeddings.

Run ``python -m mmossar.benchmark.scripts.search_speed``. The defaults are NTU120's size.
"""

import argparse
import importlib.util
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits
from torch import Tensor
from tqdm import tqdm

from mmossar.scorers.crossmax import CNE
from mmossar.scorers.search import QUERIES, ROWS
from mmossar.structures import Outputs
from mmossar.utils.text import markdown_table

NEIGHBOUR = 3


class Result(NamedTuple):
    """Wall and processor seconds, peak MB beyond the inputs, and each query's distance."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    distances: np.ndarray | None


def cne(bank: Tensor, queries: Tensor) -> np.ndarray:
    """Like each search here, turn [S, B, D] and [S, N, D] into the streams' mean distance [N]."""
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


def _peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == 'darwin' else 1024) / 1e6


def measure(search: Callable[..., np.ndarray | None], size: argparse.Namespace) -> Result:
    """Time one search. It needs a process of its own, because peak memory cannot be reset."""
    torch.manual_seed(0)
    bank, queries = (torch.randn(size.streams, n, size.width) for n in (size.stored, size.queries))
    for rows in (bank, queries):
        F.normalize(rows, dim=-1, out=rows)
    search(bank[:, :64], queries[:, :64])  # loads the search's libraries
    torch.set_num_threads(size.threads)
    with threadpool_limits(size.threads):
        before, start, cpu_start = _peak_megabytes(), time.perf_counter(), time.process_time()
        distances = search(bank, queries)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Result(seconds, cpu_seconds, _peak_megabytes() - before, distances)


def table(results: dict[str, Result]) -> str:
    """A Markdown table, in which each search is compared with CNE."""
    ours = results['CNE']
    header = ['Search', 'Seconds', 'CPU seconds', 'CPU time / CNE', 'Peak MB', 'Largest gap to CNE']
    rows = []
    for name, (seconds, cpu, megabytes, distances) in results.items():
        gap = ''
        if name != 'CNE' and distances is not None and ours.distances is not None:
            gap = f'{np.abs(distances - ours.distances).max():.0e}'
        ratio = cpu / ours.cpu_seconds
        rows.append([name, f'{seconds:.2f}', f'{cpu:.2f}', f'{ratio:.2f}', f'{megabytes:.0f}', gap])
    return markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        'python -m mmossar.benchmark.scripts.search_speed', description=__doc__.splitlines()[0]
    )
    for name, default, meaning in [
        ('stored', 60_000, 'training embeddings in each stream'),
        ('queries', 50_000, 'test embeddings in each stream'),
        ('streams', 3, 'streams'),
        ('width', 256, 'features in an embedding'),
        ('threads', torch.get_num_threads(), 'threads for every search'),
    ]:
        parser.add_argument(f'--{name}', type=int, default=default, help=f'{meaning} ({default})')
    size = parser.parse_args()
    if min(vars(size).values()) < 1 or min(size.stored, size.width) < NEIGHBOUR:
        parser.error(f'Give 1 or more of each, and {NEIGHBOUR} or more for --stored and --width.')

    searches = {'CNE': cne, 'Bare matmul': bare_matmul, 'scikit-learn': scikit_learn}
    if importlib.util.find_spec('faiss'):
        searches['faiss-cpu'] = faiss_cpu
    else:
        print('faiss is left out. `pip install faiss-cpu` adds it.', file=sys.stderr)
    with ProcessPoolExecutor(
        1, multiprocessing.get_context('spawn'), max_tasks_per_child=1
    ) as pool:
        results = {
            name: pool.submit(measure, search, size).result()
            for name, search in tqdm(searches.items(), unit='search', leave=False)
        }
    print(', '.join(f'{name} {value:,}' for name, value in vars(size).items()), end='\n\n')
    print(table(results))


if __name__ == '__main__':
    main()
