"""The scorers of CrossMax (Peng et al., AAAI 2024)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import Scorer, pick
from mmossar.scorers.logits import logsumexp_others
from mmossar.scorers.search import neighbours
from mmossar.structures import Outputs
from mmossar.utils.checks import check_choice, check_positive_int
from mmossar.utils.errors import InputError

POOLS: dict[str, Callable[..., Tensor]] = dict(mean=torch.mean, min=torch.amin, max=torch.amax)


def refine(logits: Tensor, distance: Tensor, form: str) -> Tensor:
    """Refine logits [N, S, K] by a distance [N], and return the top class's log-odds [N].

    The class is that of the mean logits before refinement, so a distant clip cannot score
    highly for another class. The result is finite for every distance, 0 and beyond 1 included.
    """
    mean = logits.mean(1)
    top = mean.argmax(1)
    safe = distance.clamp(1e-6, 1 - 1e-6)
    scale = safe.square()
    if form == 'release':
        own = logsumexp_others(scale[:, None, None] * logits, top[:, None]).mean(1)
    else:
        own = scale * mean.amax(1)
    odds = (1 - distance).clamp(1e-6, 1 - 1e-6) / safe
    return (
        odds.log() + own - logsumexp_others(scale[:, None] * mean, top) - (distance - safe).relu()
    )


@SCORERS.register_module()
class CNE(Scorer):
    """Minus the distance to the ``k``-th nearest training clip, in each stream's unit features.

    ``streams`` pools the distances ('mean', 'min' or 'max'), or is the index of the one to use.
    The class is the nearest clip's, in the stream where that clip is closest.
    """

    bank: Tensor  # [S, B, D], unit length
    labels: Tensor  # [B]

    def __init__(self, k: int = 3, streams: str | int = 'mean') -> None:
        super().__init__()
        self.k = check_positive_int(f"{type(self).__name__}'s k", k)
        self.stream: int | None
        if isinstance(streams, int) and streams >= 0:
            self.stream, self.pool = streams, 'mean'
        elif isinstance(streams, str) and streams in POOLS:
            self.stream, self.pool = None, streams
        else:
            raise InputError(
                f"CNE's streams is {streams!r}. Choose 'mean', 'min', 'max' or an index from 0."
            )

    def fit(self, train: Outputs, labels: Tensor) -> None:
        features = pick(train.features, self.stream).transpose(0, 1)
        self.register_buffer('bank', F.normalize(features, dim=-1).contiguous())
        self.register_buffer('labels', labels.to(features.device, copy=True))

    def search(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        """Return the nearest training clip's class [N] and the pooled distance [N]."""
        units = F.normalize(pick(outputs.features, self.stream), dim=-1).unbind(1)
        found = [neighbours(unit, bank, self.k) for unit, bank in zip(units, self.bank.unbind())]
        distances, rows = (torch.stack(part, 1) for part in zip(*found))
        closest = rows.gather(1, distances[..., 0].argmin(1, keepdim=True))[:, 0]
        return self.labels[closest], POOLS[self.pool](distances[..., 1], 1)

    def decide(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        classes, distance = self.search(outputs)
        return classes, -distance


@SCORERS.register_module()
class CrossMax(CNE):
    """The logits, refined by the streams' mean nearest-neighbour distance.

    ``form`` follows the authors' code ('release') or their printed equations ('paper').
    """

    def __init__(self, k: int = 3, form: str = 'release') -> None:
        super().__init__(k)
        self.form = check_choice("CrossMax's form", form, ['release', 'paper'])

    def decide(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        return self.classify(outputs), refine(outputs.logits, self.search(outputs)[1], self.form)
