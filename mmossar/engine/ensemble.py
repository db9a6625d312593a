"""A model's networks and scorers in torch: what the graph is made from, and checked against."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.datasets.tensors import load_tensors
from mmossar.engine.checkpoint import Checkpoint, load_weights
from mmossar.poses.clip import clean
from mmossar.registry import RECOGNIZERS, SCORERS
from mmossar.runtime import Model
from mmossar.runtime.graph import batches, pad
from mmossar.structures import UNKNOWN, Batch, Outputs
from mmossar.utils.errors import InputError


class Answers(NamedTuple):
    """Each clip's nearest class [N], its familiarity [N] and its unit features [N, F]."""

    classes: Tensor
    scores: Tensor
    features: Tensor


class Member(nn.Module):
    """One network with its fitted scorer."""

    def __init__(self, training: Mapping[str, Any], state: Mapping[str, Any], source: str) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            self.network = RECOGNIZERS.build(training['model'])
            self.scorer = SCORERS.build(training['scorer'])
        load_weights(self.network, state['network'], source)
        self.scorer.load_state_dict(state['scorer'])

    def forward(self, batch: Batch) -> Outputs:
        """Run the network on a transformed batch."""
        return self.network(batch, wanted=self.scorer.requires)

    def vote(self, outputs: Outputs, members: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each class's support [N, K], the score [N] and the features, as one of ``members``."""
        features = F.normalize(outputs.features.flatten(1)) / members**0.5
        if self.scorer.has_class_scores:
            support = self.scorer.per_class(outputs)
            return support, support.amax(1), features
        classes, scores = self.scorer(outputs)
        belief = outputs.logits.mean(1).softmax(1)
        chosen = torch.arange(belief.shape[1]) == classes[:, None]
        return chosen.float() + belief / (2 * members), scores, features  # Belief breaks ties.


class Ensemble(nn.Module):
    """Members of one method, on the CPU. They share their transforms, and average their scores.

    Args:
        training: The settings of the recognizer (``model``) and of the ``scorer``.
        states: Each member's tensors, under ``network`` and ``scorer``.
        source: What messages call it.
    """

    def __init__(
        self, training: Mapping[str, Any], states: Sequence[Mapping[str, Any]], source: str
    ) -> None:
        super().__init__()
        self.settings = {key: training[key] for key in ('model', 'scorer')}
        self.people: int = training['model']['people']
        self.members: Any = nn.ModuleList(Member(training, state, source) for state in states)
        self.eval().requires_grad_(False)

    @classmethod
    def of_checkpoints(cls, found: Sequence[Checkpoint], coords: int, source: str) -> 'Ensemble':
        model: dict[str, Any] = dict(found[0].model, channels=coords)
        # Noise and occlusion belong to an experiment, not to the model.
        model['transforms'] = dict(model['transforms'], condition=None)
        states = [dict(network=each.state_dict, scorer=each.scorer_state) for each in found]
        return cls(dict(model=model, scorer=found[0].scorer), states, source)

    @classmethod
    def of_model(cls, model: Model) -> 'Ensemble':
        if not model.weights:
            raise InputError(
                'This model came from an ONNX file, which has no weights to start from. '
                'Load the model file that `mmossar fit` wrote.'
            )
        try:
            states = load_tensors(model.weights, "The model's weights.pt")
            return cls(model.manifest['training'], states, 'The model')
        except InputError:
            raise
        except Exception as error:  # Foreign settings and tensors fail with many kinds of error.
            raise InputError(
                "The model's weights are damaged, or do not fit its settings "
                f'({type(error).__name__}). Copy the file again, or fit it again.'
            ) from error

    def weights(self) -> bytes:
        file = io.BytesIO()
        parts = [dict(member.named_children()) for member in self.members]
        torch.save([{name: part.state_dict() for name, part in m.items()} for m in parts], file)
        return file.getvalue()

    def transform(self, batch: Batch) -> Batch:
        return self.members[0].network.data_preprocessor.transforms(batch)

    def forward(self, batch: Batch) -> Answers:
        """Answer for a transformed batch."""
        return self.decide([member(batch) for member in self.members])

    def decide(self, outputs: Sequence[Outputs]) -> Answers:
        """Join the members' verdicts. Where they name different classes, the majority wins."""
        votes = [member.vote(own, len(outputs)) for member, own in zip(self.members, outputs)]
        support, scores, features = zip(*votes)
        return Answers(
            torch.stack(support).sum(0).argmax(1),
            torch.stack(scores).mean(0),
            torch.cat(features, 1),
        )

    def outputs(self, clips: Sequence[np.ndarray]) -> list[Outputs]:
        """Each member's outputs for clean clips [M, T, V, C], main actor first."""
        order, parts = [], []
        for rows, batch in self._batches([clean(poses[: self.people])[0] for poses in clips]):
            order += rows
            parts.append([member(batch) for member in self.members])
        return [Outputs.cat(own)[torch.tensor(order).argsort()] for own in zip(*parts)]

    def judge(self, clips: Sequence[np.ndarray]) -> Answers:
        return self.decide(self.outputs(clips))

    def enroll(self, clips: Sequence[np.ndarray]) -> None:
        """Add the next class, from a few of its clips."""
        if not self.members[0].scorer.can_enroll:
            raise InputError(
                f'The scorer {self.settings["scorer"]["type"]} cannot add a class without '
                'training. Fit again with the new clips, or fit with the default method.'
            )
        for member, outputs in zip(self.members, self.outputs(clips)):
            member.scorer.enroll(outputs)

    def _batches(self, clips: Sequence[np.ndarray]) -> Iterator[tuple[list[int], Batch]]:
        for rows in batches([poses.shape for poses in clips]):
            poses = torch.from_numpy(pad([clips[row] for row in rows]))
            poses = F.pad(poses, (0, 0) * 3 + (0, self.people - poses.shape[1]))
            lengths = torch.tensor([clips[row].shape[1] for row in rows])
            yield rows, self.transform(unlabelled(poses, lengths))


def unlabelled(poses: Tensor, lengths: Tensor) -> Batch:
    """The batch of padded poses [N, M, T, V, C] that belong to no store."""
    present = poses.abs().amax((2, 3, 4)) > 0
    nothing = torch.full_like(lengths, UNKNOWN)
    return Batch(poses, lengths, present, nothing, nothing, poses.shape[0])
