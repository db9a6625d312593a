"""How fast each class is done, and how far a clip's speed is from that."""

import torch
from torch import Tensor, nn

SPREAD, PRIOR_CLIPS = 0.2, 4  # of a class's log speeds before any is seen, and what that is worth
FREE, LEAST_FREE = 3, 0.5  # the spreads, and the log ratio, within which a speed costs nothing
SLOPE = 6  # the cost of each further unit of log speed
FLOOR = 0.1  # of the typical speed; it is added to all, as a held posture has none
APART = 0.7  # Classes whose log speeds differ by more are told apart even with no frame rate,
MAX_BONUS = 1.5  # if their scores differ by less than this.


class Speeds(nn.Module):
    """A tolerance interval for each class's log speed.

    A ``pace`` [N, 2] holds each clip's speed in a frame, and its frame rate or 0.
    """

    rate: Tensor  # [1], the training clips' typical frame rate, or 0
    floor: Tensor  # [1]
    classes: Tensor  # [K, 3]: the mean log speed, the free range, and 1 if the rate was known

    def __init__(self) -> None:
        super().__init__()
        for name, shape in dict(rate=(1,), floor=(1,), classes=(0, 3)).items():
            self.register_buffer(name, torch.zeros(shape))

    def fit(self, pace: Tensor, labels: Tensor, classes: int) -> None:
        speeds, rates = pace.unbind(1)
        self.rate = torch.where(rates > 0, rates, torch.nan).nanmedian().nan_to_num()[None]
        self.floor = FLOOR * speeds.median()[None] + 1e-4
        self.classes = torch.stack([self._interval(pace[labels == k]) for k in range(classes)])

    def insert(self, index: int, pace: Tensor) -> None:
        rows = self.classes[:index], self._interval(pace)[None], self.classes[index:]
        self.classes = torch.cat(rows)

    def forward(self, scores: Tensor, pace: Tensor) -> Tensor:
        """Lower the class scores [N, K] by their speeds' costs, where both frame rates are known.

        Where one is not, speed only chooses between like classes, and the best score stays.
        """
        logs, timed = self._logs(pace)
        means, free, known = self.classes.unbind(1)
        costs = SLOPE * ((logs[:, None] - means).abs() - free).relu()
        best, nearest = scores.max(1, keepdim=True)
        rivals = (means[nearest] - means).abs() > APART
        chosen = scores + rivals * (costs.gather(1, nearest) - costs).clamp(0.0, MAX_BONUS)
        chosen = chosen + (best - chosen.amax(1, keepdim=True))
        by_rate = scores - known * costs
        return torch.where(timed[:, None], by_rate, chosen)

    def _logs(self, pace: Tensor) -> tuple[Tensor, Tensor]:
        """The log speeds at the training clips' frame rate, and for which clips that is known."""
        speeds, rates = pace.unbind(1)
        timed = rates * self.rate > 0
        ratios = torch.where(timed, rates / self.rate.clamp(min=1e-9), 1)
        return (speeds * ratios + self.floor).log(), timed

    def _interval(self, pace: Tensor) -> Tensor:
        logs, timed = self._logs(pace)
        mean = logs.sum() / max(len(logs), 1)
        squares = (logs - mean).square().sum() + PRIOR_CLIPS * SPREAD**2
        spread = (squares / (len(logs) - 1 + PRIOR_CLIPS)).sqrt()
        return torch.stack([mean, (FREE * spread).clamp(min=LEAST_FREE), timed.all().to(mean)])

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        self.classes = torch.empty_like(state.get(f'{prefix}classes', self.classes))
        super()._load_from_state_dict(state, prefix, *rest)
