"""Fit a scorer and set its threshold with no test clip, then let it judge a subset."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from mmossar.engine.inference import infer
from mmossar.engine.resolve import Experiment, plain
from mmossar.evaluation.curves import checked
from mmossar.models.recognizers import MultiStream
from mmossar.registry import SCORERS
from mmossar.scorers import Scorer
from mmossar.scorers.thresholds import apply_rule, rule_inputs
from mmossar.structures import Outputs, Verdicts
from mmossar.utils.errors import InputError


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


def choose_scorers(experiment: Experiment, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The settings of the config's scorer and of the named ones, by registered name."""
    chosen = {SCORERS.name_of(experiment.cfg.scorer.type): plain(experiment.cfg.scorer)}
    for name in names:
        for each in experiment.usable_scorers() if str(name).lower() == 'all' else [name]:
            chosen.setdefault(SCORERS.name_of(each), dict(type=SCORERS.name_of(each)))
    return chosen


def fit_scorer(scorer: Scorer, cache: OutputCache) -> None:
    wanted, clips = scorer.wanted(cache.network.provides), cache.experiment.data.train
    device, train = cache.network.data_preprocessor.device, None
    if type(scorer).fit is not Scorer.fit:  # Otherwise a pass over the training clips is saved.
        train = cache['train'] if wanted <= {*cache.wanted} else infer(cache.network, clips, wanted)
    torch.manual_seed(cache.experiment.model['seed'])
    scorer.to(device)
    if train is not None:
        scorer.fit(train, torch.tensor(clips.labels, device=device))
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


@torch.no_grad()
def judge(
    scorer: Scorer, settings: Mapping[str, Any], cache: OutputCache, subset: str, weights: Any
) -> Verdicts:
    """A fitted scorer's verdicts on a subset. ``weights`` is what a message calls the network."""
    outputs, labels = cache[subset], getattr(cache.experiment.data, subset).labels
    classes, scores = (part.cpu().numpy() for part in scorer.to(outputs.logits.device)(outputs))
    threshold = threshold_of(scorer, settings, cache)
    try:
        return Verdicts._make([*checked(labels, classes, scores), threshold])
    except InputError as error:
        raise InputError(f'The scorer {type(scorer).__name__} on {weights}: {error}') from None
