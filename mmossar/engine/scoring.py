"""Fit a scorer and set its threshold, from every subset of the data but the test clips."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from mmossar.engine.inference import infer
from mmossar.engine.resolve import Experiment
from mmossar.models.recognizers import MultiStream
from mmossar.scorers import Scorer
from mmossar.scorers.thresholds import apply_rule, rule_inputs
from mmossar.structures import Outputs


@dataclass
class OutputCache:
    """A network's outputs for each subset of the data, computed once and when first asked for."""

    experiment: Experiment
    network: MultiStream
    wanted: Collection[str]
    _found: dict[str, Outputs] = field(default_factory=dict)

    def __getitem__(self, subset: str) -> Outputs:
        if subset not in self._found:
            clips = getattr(self.experiment.data, subset)
            self._found[subset] = infer(self.network, clips, self.wanted)
        return self._found[subset]


def fit_scorer(scorer: Scorer, cache: OutputCache) -> None:
    wanted, clips = scorer.wanted(cache.network.provides), cache.experiment.data.train
    train = cache['train'] if wanted <= {*cache.wanted} else infer(cache.network, clips, wanted)
    torch.manual_seed(cache.experiment.model['seed'])
    device = train.logits.device
    scorer.to(device).fit(train, torch.tensor(cache.experiment.data.train.labels, device=device))
    if 'target' in cache.experiment.data.subsets:
        scorer.adapt(cache['target'])


@torch.no_grad()
def threshold_of(scorer: Scorer, settings: Mapping[str, Any], cache: OutputCache) -> float | None:
    """Apply the rule in a fitted scorer's settings, if it has one."""
    rule = cache.experiment.rule(settings)
    if rule is None:
        return None
    scores = {
        name: scorer.runner_up(cache['target']) if name == 'runners_up' else scorer(cache[name])[1]
        for name in rule_inputs(rule)
    }
    return apply_rule(rule, **scores)
