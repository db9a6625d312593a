"""Score a checkpoint's test clips with any number of scorers, in one pass over the data."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config
from tqdm import tqdm

from mmossar.datasets.validation import Validated
from mmossar.engine.checkpoint import Checkpoint, differences, load_weights
from mmossar.engine.lineage import check_lineage
from mmossar.engine.resolve import Experiment, resolve, without_rule
from mmossar.engine.scoring import OutputCache, choose_scorers, fit_scorer, judge
from mmossar.models.recognizers import MultiStream
from mmossar.scorers import Scorer
from mmossar.structures import Outputs, Verdicts
from mmossar.utils.errors import InputError

NETWORK = 'type', 'backbone', 'streams', 'head', 'people', 'frames', 'spans'
LATER_SETTINGS = 'std', 'hidden'


def evaluate(
    cfg: Config, path: str | Path, names: Sequence[str] = (), subset: str = 'test'
) -> dict[str, Verdicts]:
    """Test the config's scorer, then those in ``names``. 'all' is every one that fits."""
    experiment = resolve(cfg)
    settings = choose_scorers(experiment, names)
    _, test = score(experiment, path, settings, subset)
    return {n: test(n) for n in tqdm(settings, 'Scoring', unit='scorer', delay=3, leave=False)}


def check_unseen(experiment: Experiment, checkpoint: Checkpoint, path: str | Path) -> None:
    """Refuse weights that may have seen the unknown classes or the test clips."""
    before, now = checkpoint.training['data'], experiment.training['data']
    then, here = (each.get('val', {}).get('stand_ins', []) for each in (before, now))
    if then != here:
        raise InputError(
            f'{path} was trained with the stand-in classes {then}, and the config has {here}. '
            'Use the config.json beside it, or the `val_cfg` and split that it was trained with.'
        )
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
    if seen := sorted(experiment.data.test_names() & set(checkpoint.val_clips)):
        raise InputError(
            f'{path} was validated on {len(seen):,} of the test clips, such as {seen[0]}. '
            'Use the data and the protocol that it was trained with.'
        )
    check_unvalidated(experiment, checkpoint, path)
    check_lineage(experiment.data, checkpoint.lineage[:-1], path)


def check_unvalidated(experiment: Experiment, checkpoint: Checkpoint, path: str | Path) -> None:
    """Refuse weights that were trained on the validation clips."""
    data = experiment.data
    if isinstance(data, Validated) and (seen := data.names_of(data.val) & set(checkpoint.clips)):
        raise InputError(
            f'{path} was trained on {len(seen):,} of the validation clips, such as {min(seen)}. '
            'Use the `val_cfg` that it was trained with, or none.'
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
            'Use the config.json beside it, or the options that it was trained with. To '
            'train on from its backbone alone, set `backbone.init_cfg`.'
        )


def with_stored_head(
    experiment: Experiment, checkpoint: Checkpoint, path: str | Path
) -> Experiment:
    """Keep the head of a checkpoint that is older than a setting which its fragment now has."""
    stored, wanted = checkpoint.model.get('head', {}), experiment.model['head']
    later = [key for key in LATER_SETTINGS if key in wanted and key not in stored]
    if not later or stored.get('type') != wanted['type']:
        return experiment
    print(f'{path} has no `method.head.{later[0]}`, and keeps its head: {stored}.', file=sys.stderr)
    return replace(experiment, model=dict(experiment.model, head=stored))


def set_up(
    experiment: Experiment, path: str | Path, settings: Mapping[Any, dict[str, Any]]
) -> tuple[Checkpoint, MultiStream, dict[Any, Scorer]]:
    """Load the network, finding every fault that can be found early."""
    scorers = {name: experiment.build_scorer(cfg) for name, cfg in settings.items()}
    checkpoint = Checkpoint.load(path)
    check_unseen(experiment, checkpoint, path)
    experiment = with_stored_head(experiment, checkpoint, path)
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
    experiment: Experiment,
    path: str | Path,
    settings: Mapping[Any, dict[str, Any]],
    subset: str = 'test',
) -> tuple[Outputs, Callable[[Any], Verdicts]]:
    """Return the outputs for the 'test' or 'val' clips, and a function that tests a scorer, once.

    The scorer stored in the checkpoint is used as it is. Others are fitted on the training clips.
    """
    if subset == 'val' and not isinstance(experiment.data, Validated):
        raise InputError('The config has no validation set. Use the one that had `val_cfg`.')
    checkpoint, network, scorers = set_up(experiment, path, settings)
    same_input = checkpoint.model['transforms'] == experiment.model['transforms']
    outputs = OutputCache(
        experiment, network, {need for s in scorers.values() for need in s.requires}
    )

    def test(name: Any) -> Verdicts:
        scorer = scorers.pop(name)  # Several keep a copy of the training set.
        if same_input and without_rule(settings[name]) == checkpoint.scorer:
            scorer.load_state_dict(checkpoint.scorer_state)
        else:
            fit_scorer(scorer, outputs)
        return judge(scorer, settings[name], outputs, subset, path)

    return outputs[subset], test
