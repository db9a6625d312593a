"""A differentiable all-gather, so that every loss sees the clips of all ranks."""

import torch
from mmengine import dist
from torch import Tensor


def gather(shard: Tensor, total: int) -> Tensor:
    """Gather the ranks' shards of a batch, where rank r holds the rows r, r + ranks, and so on.

    Every rank then computes the same loss, and DDP averages their gradients. Scaling the gradient
    of this rank's rows by the number of ranks makes that average exact, with no communication in
    the backward pass.
    """
    rank, ranks = dist.get_dist_info()
    if ranks == 1:
        return shard
    full = shard.new_zeros(total, *shard.shape[1:])
    full[rank::ranks] = shard.detach()
    torch.distributed.all_reduce(full)
    full[rank::ranks] += ranks * (shard - shard.detach())
    return full
