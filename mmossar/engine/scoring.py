"""Fit a scorer and set its threshold, from every side of the data but the test clips."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from mmossar.engine.extract import extract
from mmossar.engine.resolve import Experiment
from mmossar.models.recognizers import MultiStream
from mmossar.scorers import Scorer
from mmossar.scorers.thresholds import apply_rule, rule_inputs
from mmossar.structures import Outputs


@dataclass
class Sides:
    """A network's outputs for each side of the data, computed once and when first asked for."""

    experiment: Experiment
    network: MultiStream
    wanted: Collection[str]
    _found: dict[str, Outputs] = field(default_factory=dict)

    def __contains__(self, side: str) -> bool:
        return side in self.experiment.data.sides

    def __getitem__(self, side: str) -> Outputs:
        if side not in self._found:
            clips = getattr(self.experiment.data, side)
            self._found[side] = extract(self.network, clips, self.wanted)
        return self._found[side]


def fit_scorer(scorer: Scorer, sides: Sides) -> None:
    train = sides['train']
    torch.manual_seed(sides.experiment.model['seed'])
    device = train.logits.device
    scorer.to(device).fit(train, torch.tensor(sides.experiment.data.train.labels, device=device))
    if 'target' in sides:
        scorer.adapt(sides['target'])


@torch.no_grad()
def threshold_of(scorer: Scorer, settings: Mapping[str, Any], sides: Sides) -> float | None:
    """Apply the rule in a fitted scorer's settings, if it has one."""
    rule = sides.experiment.rule(settings)
    if rule is None:
        return None
    scores = {
        name: scorer.runner_up(sides['target']) if name == 'runners_up' else scorer(sides[name])[1]
        for name in rule_inputs(rule)
    }
    return apply_rule(rule, **scores)
