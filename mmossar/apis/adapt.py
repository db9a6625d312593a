"""From a model and unlabelled clips of a new site to a model for that site."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine import Config

from mmossar.datasets.base import Data
from mmossar.datasets.store import write_store
from mmossar.deploy.package import package
from mmossar.engine.checkpoint import Checkpoint, load_weights
from mmossar.engine.config import compose, fragment, override, shipped
from mmossar.engine.ensemble import Ensemble, Member
from mmossar.engine.fit_report import describe_adapted
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import DEFAULT, QUIET, Recipe
from mmossar.engine.resolve import resolve
from mmossar.engine.sites import Sites, read_sites
from mmossar.models.adaptation.base import SpanRecognizer
from mmossar.models.adaptation.neighbours import Neighbourhoods
from mmossar.registry import RECOGNIZERS
from mmossar.runtime import Model
from mmossar.runtime.manifest import MAX_WINDOW
from mmossar.scorers.thresholds import apply_rule
from mmossar.structures import Outputs
from mmossar.utils.checks import check_int_range, check_non_negative
from mmossar.utils.errors import InputError
from mmossar.utils.text import escaping_stdout

METHOD = 'tempo_adapt'


@escaping_stdout()
def adapt(
    model: Model,
    clips: Any,
    labels: Any,
    unlabelled: Any,
    *,
    layout: Any = None,
    unknown_share: float | None = None,
    seed: int = 0,
    method: str | None = None,
    schedule: str | None = None,
    options: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Model:
    """Return a model with the same labels for a new site. ``model`` itself is not changed.

    Args:
        clips, labels: What the model was fitted on, with the clips of any enrolled class.
        unlabelled: The new site's clips, of known and unknown actions: whatever ``predict`` takes.
        layout: That of the new site's clips, if they do not say and it is not the model's.
        unknown_share: The share of them that shows unknown actions. Estimated if not given.
        seed: The same seed, clips and machine give the same model.
        method, schedule: Fragments, by name or path, in place of the default ones.
        options: Overrides of the config, as in ``{'train_cfg.min_steps': 2000}``.
        verbose: Print what was found, the progress and the report.
    """
    say = print if verbose else str
    check_int_range('seed', seed, 0, 2**32 - 1)
    if unknown_share is not None:
        check_non_negative('The unknown share', unknown_share, below=1)
    start = Ensemble.of_model(model)
    recipe = _recipe(start, method or METHOD, schedule, options or {}, unknown_share)
    sites = read_sites(model, clips, labels, unlabelled, layout)
    say(sites)

    members = train_members(partial(_configs, start, sites, recipe, seed), recipe, verbose)
    ensemble = Ensemble.of_checkpoints(members, model.coords, 'A member')
    poses = [clip.poses for clip in sites.target]
    outputs = ensemble.outputs(poses)
    classes, scores, _ = ensemble.decide(outputs)
    rule, threshold = _threshold(_config(start, recipe), ensemble, outputs, scores)
    report = dict(
        method=Path(recipe.method).stem,
        rule=rule,
        clips=len(sites.source),
        target_clips=len(poses),
        left_out=sites.left_out,
        found=classes[scores >= threshold].bincount(minlength=len(model.labels)).tolist(),
        rejected=float((scores < threshold).double().mean()),
    )
    manifest = dict(
        labels=model.labels,
        window=min(sites.window, MAX_WINDOW),
        threshold=threshold,
        report=report,
        training=dict(adapted=True),
    )
    adapted = package(ensemble, manifest, poses)
    say(describe_adapted(adapted.manifest))
    return adapted


def _recipe(
    start: Ensemble,
    method: str,
    schedule: str | None,
    options: Mapping[str, Any],
    unknown_share: float | None,
) -> Recipe:
    if not _adapts(method):
        raise InputError(
            f'{method} is not an adaptation method. Choose from: '
            f'{", ".join(filter(_adapts, shipped("_base_/methods")))}.'
        )
    if unknown_share is not None:
        rule = dict(type='unknown_share', share=float(unknown_share))
        options = {**options, 'scorer.threshold': rule}
    # The backbone's fragment only chooses the schedule: the model's own settings replace it.
    is_default = start.settings['model']['backbone']['type'] == 'Tempo'
    return Recipe.choose(method, DEFAULT if is_default else 'ctrgcn_small', schedule, options)


def _adapts(method: str) -> bool:
    kind = RECOGNIZERS.find(fragment('methods', method).method.get('type', 'MultiStream'))
    return kind.adapts or issubclass(kind, SpanRecognizer)


def _config(start: Ensemble, recipe: Recipe) -> Config:
    """The recipe on the model's own backbone and transforms, with data that is yet to be stored."""
    network, cfg = start.settings['model'], compose(QUIET, **recipe.fragments)
    cfg.backbone, cfg.transforms = network['backbone'], network['transforms']
    cfg.data = dict(
        {key: network[key] for key in ('layout', 'people', 'frames')},
        type='DomainData',
        protocol='move',
        protocols=dict(move=dict(train='old:all', target='new:all', test='unused:all')),
        split='all',
    )
    if issubclass(RECOGNIZERS.part_of(cfg.method), Neighbourhoods):
        cfg.method.update(streams=network['streams'], guide_is_loaded=True)
    else:
        cfg.data.frames += -cfg.data.frames % Data.spans
    return override(cfg, recipe.options)


def _configs(
    start: Ensemble, sites: Sites, recipe: Recipe, seed: int, folder: Path
) -> list[Config]:
    """One network for each of the model's, which guides it; or one alone, from scratch."""
    cfg = _config(start, recipe)
    cfg.data.splits = dict(all=dict(known=sorted({clip.label for clip in sites.source})))
    cfg.data.domains = {}
    # A protocol must name test clips, though training reads none.
    for name, clips in dict(old=sites.source, new=sites.target, unused=sites.target[:1]).items():
        listed = (replace(clip, subsets=('all',)) for clip in clips)
        store = write_store(folder / name, listed, cfg.data.layout.to_dict())
        cfg.data.domains[name] = dict(store=str(store.path))
    if not cfg.method.get('guide_is_loaded'):
        return seeded(cfg, seed, 1, folder)
    each = seeded(cfg, seed, len(start.members), folder)
    return [_guided(own, member) for own, member in zip(each, start.members)]


def _guided(cfg: Config, member: Member) -> Config:
    experiment, path = resolve(cfg), Path(f'{cfg.work_dir}.pth')
    network: Any = experiment.build_model()
    load_weights(network.guide.backbones, member.network.backbones.state_dict(), 'The model')
    Checkpoint(experiment.training, experiment.model, '', 0, network.state_dict(), []).save(path)
    return override(cfg, dict(load_from=str(path)))


def _threshold(
    cfg: Config, ensemble: Ensemble, outputs: list[Outputs], scores: torch.Tensor
) -> tuple[str, float]:
    """The name of the rule, and what it makes of the target's scores."""
    inputs, rules = dict(target=scores), [dict(type='otsu')]
    if ensemble.members[0].scorer.has_class_scores:
        seconds = [member.scorer.runner_up(own) for member, own in zip(ensemble.members, outputs)]
        inputs['runners_up'] = torch.stack(seconds).mean(0)
        rules.append(dict(type='guard'))
    rules = [cfg.scorer.threshold] if cfg.scorer.get('threshold') else rules
    return min(((rule['type'], apply_rule(rule, **inputs)) for rule in rules), key=lambda r: r[1])
