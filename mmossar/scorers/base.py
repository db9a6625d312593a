"""The base class of post-hoc scorers."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from mmossar.structures import Outputs
from mmossar.utils.errors import InputError

CLIPS_AT_ONCE = 2048


def exporting() -> bool:
    """Whether a graph is being recorded, in which a loop would fix the number of clips."""
    return torch.compiler.is_compiling()


def pick(streams: Tensor, index: int | None) -> Tensor:
    """Keep one stream of [N, S, ...] as [N, 1, ...], or all of them for None."""
    if index is None:
        return streams
    if index >= streams.shape[1]:
        raise InputError(
            f'The scorer is set to stream {index}, but the last stream of this method is '
            f'{streams.shape[1] - 1}. Choose a lower index, or add to `method.streams`.'
        )
    return streams[:, index : index + 1]


class Scorer(nn.Module):
    """A post-hoc scorer: a network's outputs in, a class and a familiarity score out.

    Familiarity is an out-of-distribution score that is higher for known actions.

    A subclass defines ``familiarity``, and ``classify`` unless the mean logits give its class;
    or it overrides ``forward``. ``fit`` keeps what it learns in buffers, so that it moves,
    saves and exports with the module.

    Attributes:
        requires: What the scorer reads beyond logits and features: ``'linear'`` for
            ``Outputs.linear``, or keys of ``Outputs.extras``.
        fit_requires: Further extras that ``fit`` and ``enroll`` use, if the recognizer has them.
        has_class_scores: Whether it defines ``per_class``, which an ensemble then averages.
        can_enroll: Whether it defines ``enroll``.
        takes_negatives: Whether it has the setting ``negatives``.
        one_shot: The mean and spread of known clips' scores after a fit on one clip of each class,
            if they are known. ``fit`` then needs no held-out clip.
    """

    requires: tuple[str, ...] = ()
    fit_requires: tuple[str, ...] = ()
    has_class_scores = False
    can_enroll = False
    takes_negatives = False
    one_shot: tuple[float, float] | None = None

    def wanted(self, provided: Collection[str]) -> set[str]:
        """What it requires, and those of the ``provided`` extras that its fit uses."""
        return {*self.requires, *(name for name in self.fit_requires if name in provided)}

    def fit(self, train: Outputs, labels: Tensor) -> None:
        """Fit to the training clips and their classes [N], forgetting any earlier fit."""

    def adapt(self, target: Outputs) -> None:
        """After ``fit``, learn from the target domain's unlabelled training clips, if any."""

    def classify(self, outputs: Outputs) -> Tensor:
        """Return each clip's predicted known class, [N]."""
        return outputs.logits.mean(1).argmax(1)

    def familiarity(self, outputs: Outputs) -> Tensor:
        """Return each clip's score, [N]."""
        raise NotImplementedError

    def per_class(self, outputs: Outputs) -> Tensor:
        """Return each clip's score for each class, [N, K]. The highest is its familiarity."""
        raise NotImplementedError

    def runner_up(self, outputs: Outputs) -> Tensor:
        """Return each clip's second-best class score, [N]."""
        return self.per_class(outputs).topk(2).values[:, 1]

    def enroll(self, outputs: Outputs) -> None:
        """Add class K from a few of its clips, without training."""
        raise NotImplementedError

    def decide(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        """Return the class and the score at once. Override it to reuse work."""
        return self.classify(outputs), self.familiarity(outputs)

    def forward(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        """Return the class [N] and the familiarity [N], in memory that does not grow with N."""
        if outputs.logits.shape[-1] < 2 and not self.has_class_scores:
            raise InputError('There is only one known class. Scoring needs at least two.')
        if exporting() or len(outputs) <= CLIPS_AT_ONCE:
            return self.decide(outputs)
        starts = range(0, len(outputs), CLIPS_AT_ONCE)
        classes, scores = zip(*(self.decide(outputs[i : i + CLIPS_AT_ONCE]) for i in starts))
        return torch.cat(classes), torch.cat(scores)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        # Buffers take their shapes from the training set, which a new scorer has not seen.
        for key, stored in state.items():
            name = key.removeprefix(prefix)
            if key.startswith(prefix) and '.' not in name and name not in self._parameters:
                device = getattr(self, name, stored).device
                self.register_buffer(name, torch.empty_like(stored, device=device))
        super()._load_from_state_dict(state, prefix, *rest)
