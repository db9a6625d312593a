"""Exact nearest-neighbour search by inner product."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.scorers.base import exporting

QUERIES, ROWS = 1024, 4096  # one tile of products, 16 MB, which fits a processor's cache
CHUNK = 16


def _top(products: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The ``k`` largest of each row and their columns, in no order, or all if there are fewer.

    They lie in the ``k`` chunks with the largest maxima, and a maximum costs far less than topk.
    """
    width, left_over = divmod(products.shape[1], CHUNK)
    if left_over or width <= k:
        return products.topk(min(k, products.shape[1]), sorted=False)
    chunks = products.unflatten(1, (CHUNK, width))
    best = chunks.amax(1).topk(k, sorted=False).indices
    members = chunks.gather(2, best[:, None].expand(-1, CHUNK, -1)).flatten(1)
    values, indices = members.topk(k, sorted=False)
    return values, indices // k * width + best.gather(1, indices % k)


def _search(queries: Tensor, bank: Tensor, k: int, buffer: Tensor) -> tuple[Tensor, Tensor]:
    found = []
    for start in range(0, len(bank), ROWS):
        rows = bank[start : start + ROWS]
        tile = buffer[: len(queries) * len(rows)].view(len(queries), len(rows))
        values, columns = _top(torch.mm(queries, rows.T, out=tile), k)
        found.append((values, start + columns))
    values, columns = (torch.cat(part, 1) for part in zip(*found))
    values, indices = values.topk(k)
    return values, columns.gather(1, indices)


def largest_products(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Find the ``k`` rows of ``bank`` [B, D] with the largest product with each query [N, D].

    Returns:
        The products [N, k], largest first, and the rows' indices [N, k]. ``k`` is at most B.
    """
    k = min(k, len(bank))
    if exporting() or len(bank) <= ROWS:
        values, rows = (queries @ bank.T).topk(k)
        return values, rows
    queries, bank = queries.detach(), bank.detach()
    # One buffer for all tiles, because mapping fresh memory takes a third as long as the matmul.
    buffer = queries.new_empty(min(len(queries), QUERIES) * ROWS)
    parts = zip(*(_search(part, bank, k, buffer) for part in queries.split(QUERIES)))
    values, rows = map(torch.cat, parts)
    return values, rows


def neighbours(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Search a bank [B, D] for queries [N, D], both of unit length.

    Returns:
        The Euclidean distances [N, 2] to the nearest and the ``k``-th nearest row, and the
        nearest row's index [N].
    """
    cosines, rows = largest_products(queries, bank, k)
    cosines, rows = cosines[:, [0, -1]], rows[:, [0, -1]]
    # Near zero, the root turns a cosine's rounding into an error of 1e-3; subtraction does not.
    near = (queries[:, None] - F.embedding(rows, bank)).norm(dim=-1)
    return torch.where(cosines > 0.5, near, (2 - 2 * cosines).clamp_min(0).sqrt()), rows[:, 0]
