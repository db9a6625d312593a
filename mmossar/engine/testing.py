"""Score a checkpoint's test clips with any number of scorers, in one pass over the data."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from tqdm import tqdm

from mmossar.engine.checkpoint import Checkpoint, differences, load_weights
from mmossar.engine.resolve import Experiment, plain, resolve, without_rule
from mmossar.engine.scoring import OutputCache, fit_scorer, threshold_of
from mmossar.evaluation.curves import checked
from mmossar.models.recognizers import MultiStream
from mmossar.registry import SCORERS
from mmossar.scorers import Scorer
from mmossar.structures import Outputs, Verdicts
from mmossar.utils.errors import InputError

NETWORK = 'type', 'backbone', 'streams', 'head', 'people', 'frames', 'spans'


def evaluate(cfg: Config, path: str | Path, names: Sequence[str] = ()) -> dict[str, Verdicts]:
    """Test the config's scorer, then those in ``names``. 'all' is every one that fits."""
    experiment = resolve(cfg)
    settings = choose_scorers(experiment, names)
    _, test = score(experiment, path, settings)
    return {n: test(n) for n in tqdm(settings, 'Scoring', unit='scorer', delay=3, leave=False)}


def choose_scorers(experiment: Experiment, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The settings of the config's scorer and of the named ones, by registered name."""
    chosen = {SCORERS.name_of(experiment.cfg.scorer.type): plain(experiment.cfg.scorer)}
    for name in names:
        for each in experiment.usable_scorers() if name.lower() == 'all' else [name]:
            chosen.setdefault(SCORERS.name_of(each), dict(type=SCORERS.name_of(each)))
    return chosen


def check_unseen(experiment: Experiment, checkpoint: Checkpoint, path: str | Path) -> None:
    """Refuse weights that may have seen the unknown classes or the test clips."""
    before, now = checkpoint.training['data'], experiment.training['data']
    if before['known'] != now['known']:
        raise InputError(
            f'{path} is from another class split: it knows the classes {before["known"]}, and '
            f'the config {now["known"]}. Choose its split with --cfg-options data.split=NAME.'
        )
    if before['side'] != now['side']:
        raise InputError(
            f'{path} is from another protocol: it was trained on {before["side"]}, and the config '
            f'trains on {now["side"]}. Choose its protocol with --cfg-options data.protocol=NAME.'
        )
    if before.get('labels') != now.get('labels'):
        raise InputError(
            f'{path} learnt its classes from other labels: as [label, class], {before["labels"]} '
            f'there and {now["labels"]} in the config. Use the `labels` that it was trained with.'
        )
    if seen := sorted(experiment.data.test_names() & set(checkpoint.clips)):
        raise InputError(
            f'{path} was trained on {len(seen):,} of the test clips, such as {seen[0]}. '
            'Use the data and the protocol that it was trained with.'
        )


def check_network(
    experiment: Experiment, checkpoint: Checkpoint, path: str | Path, ignore: Sequence[str] = ()
) -> None:
    """Refuse the weights of another network, even where their shapes would fit."""
    keys = [key for key in NETWORK if key not in ignore]
    before, now = (
        dict({key: model.get(key) for key in keys}, joints=model['layout'].get('joints'))
        for model in (checkpoint.model, experiment.model)
    )
    for key, stored, wanted in differences(before, now):
        raise InputError(
            f'{path} is from another network: {key} is {stored} there and {wanted} in the config. '
            'Use the config.json beside it, or the options that it was trained with.'
        )


def set_up(
    experiment: Experiment, path: str | Path, settings: Mapping[Any, dict[str, Any]]
) -> tuple[Checkpoint, MultiStream, dict[Any, Scorer]]:
    """Load the network, finding every fault that can be found early."""
    scorers = {name: experiment.build_scorer(cfg) for name, cfg in settings.items()}
    checkpoint = Checkpoint.load(path)
    check_unseen(experiment, checkpoint, path)
    check_network(experiment, checkpoint, path)
    network = experiment.build_model(initialise=False)
    if not checkpoint.scorer and checkpoint.stage + 1 < network.stages:
        raise InputError(
            f'{path} is from stage {checkpoint.stage + 1} of {network.stages}, before the tested '
            'layers are trained. Finish the run with --resume, and test its final.pth.'
        )
    load_weights(network, checkpoint.state_dict, path)
    return checkpoint, network, scorers


def score(
    experiment: Experiment, path: str | Path, settings: Mapping[Any, dict[str, Any]]
) -> tuple[Outputs, Callable[[Any], Verdicts]]:
    """Return the test clips' outputs, and a function that tests each scorer, once.

    The scorer stored in the checkpoint is used as it is. Others are fitted on the training clips.
    """
    checkpoint, network, scorers = set_up(experiment, path, settings)
    clips = experiment.data.test
    same_input = checkpoint.model['transforms'] == experiment.model['transforms']
    outputs = OutputCache(
        experiment, network, {need for s in scorers.values() for need in s.requires}
    )
    tested = outputs['test']
    device = tested.logits.device

    def test(name: Any) -> Verdicts:
        scorer = scorers.pop(name)  # Several keep a copy of the training set.
        if same_input and without_rule(settings[name]) == checkpoint.scorer:
            scorer.load_state_dict(checkpoint.scorer_state)
        else:
            fit_scorer(scorer, outputs)
        with torch.no_grad():
            classes, scores = (part.cpu().numpy() for part in scorer.to(device)(tested))
        threshold = threshold_of(scorer, settings[name], outputs)
        try:
            return Verdicts._make([*checked(clips.labels, classes, scores), threshold])
        except InputError as error:
            raise InputError(f'The scorer {type(scorer).__name__} on {path}: {error}') from None

    return tested, test
