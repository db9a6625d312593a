"""A model's networks and scorers in torch: what the graph is made from, and checked against."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmossar.datasets.clips import Clips
from mmossar.datasets.store import MemoryStore
from mmossar.datasets.tensors import load_tensors
from mmossar.engine.checkpoint import Checkpoint, load_weights
from mmossar.engine.inference import infer
from mmossar.registry import RECOGNIZERS, SCORERS
from mmossar.runtime import Model
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN, Batch, Outputs, Verdicts
from mmossar.utils.errors import InputError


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

    def decide(self, outputs: Sequence[Outputs]) -> tuple[Tensor, Tensor, Tensor]:
        """Each clip's class by majority [N], its mean score [N] and its unit features [N, F]."""
        votes = [member.vote(own, len(outputs)) for member, own in zip(self.members, outputs)]
        support, scores, features = zip(*votes)
        classes = torch.stack(support).sum(0).argmax(1)
        return classes, torch.stack(scores).mean(0), torch.cat(features, 1)

    def outputs(
        self, clips: Sequence[np.ndarray], rates: Any = (), fitting: bool = False
    ) -> list[Outputs]:
        """Each member's outputs for poses [M, T, V, C] in the model's layout, main actor first.

        ``rates`` has each clip's frames a second, or None.
        """
        layout = Layout.of(self.settings['model']['layout'])
        store = MemoryStore((poses[: self.people] for poses in clips), layout, rates=rates)
        whole = Clips(store, np.arange(len(store)), np.full(len(store), UNKNOWN), self.people)
        wanted = self.members[0].scorer.wanted(self.members[0].network.provides if fitting else ())
        return [infer(member.network, whole, wanted) for member in self.members]

    def predict(self, clips: Sequence[np.ndarray], rates: Any = ()) -> Verdicts:
        classes, scores, _ = self.decide(self.outputs(clips, rates))
        return Verdicts(np.full(len(clips), UNKNOWN), classes.numpy(), scores.numpy())

    def refit(self, clips: Sequence[np.ndarray], rates: Any, classes: np.ndarray) -> None:
        """Fit each scorer again, on these clips."""
        for member, outputs in zip(self.members, self.outputs(clips, rates, fitting=True)):
            member.scorer.fit(outputs, torch.from_numpy(classes))

    def enroll(self, clips: Sequence[np.ndarray], rates: Any = ()) -> None:
        """Add the next class, from a few of its clips."""
        if not self.members[0].scorer.can_enroll:
            raise InputError(
                f'The scorer {self.settings["scorer"]["type"]} cannot add a class without '
                'training. Fit again with the new clips, or fit with the default method.'
            )
        for member, outputs in zip(self.members, self.outputs(clips, rates, fitting=True)):
            member.scorer.enroll(outputs)


def unlabelled(poses: Tensor, lengths: Tensor) -> Batch:
    """The batch of padded poses [N, M, T, V, C] that belong to no store."""
    present = poses.abs().amax((2, 3, 4)) > 0
    nothing = torch.full_like(lengths, UNKNOWN)
    return Batch(poses, lengths, present, nothing, nothing, poses.shape[0])
