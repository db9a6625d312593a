"""From a model and unlabelled clips of a new site to a model for that site."""

import copy
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine import Config

from mmossar.datasets.dataset import Dataset
from mmossar.datasets.store import MemoryStore
from mmossar.deploy.package import package
from mmossar.deploy.segmenter import with_segmenter
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import fragment, override, shipped
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.fit_report import describe_adapted
from mmossar.engine.members import seeded, train_members
from mmossar.engine.mirroring import better_sides
from mmossar.engine.recipe import dataset, fragment_of, recipe, take_options
from mmossar.engine.resolve import Experiment, resolve
from mmossar.engine.shift import Shift
from mmossar.engine.sites import Sites, read_sites
from mmossar.models.adaptation.base import SpanRecognizer
from mmossar.models.adaptation.neighbours import Neighbourhoods
from mmossar.registry import RECOGNIZERS
from mmossar.runtime import Model
from mmossar.runtime.manifest import MAX_WINDOW
from mmossar.runtime.motions import MIN_CLIPS
from mmossar.runtime.templates import make_templates
from mmossar.scorers.thresholds import apply_rule
from mmossar.scorers.variants import VariantDistance
from mmossar.structures import Outputs
from mmossar.utils.checks import check_int_range, check_non_negative
from mmossar.utils.errors import InputError
from mmossar.utils.text import escaping_stdout

METHOD = 'tempo_adapt'
STEPS = 300  # for each new network of the default recipe
MIN_SITE = 20  # clips, to set a threshold on
MIN_TRAINING, PER_CLASS = 120, 10  # clips, to train on: in all, and for each class
MIN_UNKNOWN = 0.15  # of the site's clips; networks that learn from fewer reject later ones badly


class Adapted(NamedTuple):
    """The new model's networks, their outputs for the site's clips, and what was chosen."""

    ensemble: Ensemble
    outputs: list[Outputs]
    method: str | None
    rule: str
    threshold: float
    differs: bool = True


@escaping_stdout()
def adapt(
    model: Model,
    clips: Any,
    labels: Any,
    unlabelled: Any,
    *,
    layout: Any = None,
    fps: Any = None,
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
        fps: The frame rate of the new site's clips that state none, as in ``predict``.
        unknown_share: The fraction of them that shows unknown actions. Estimated if not given.
        seed: The same seed, clips and machine give the same model.
        method: An adaptation method, by name or path, to train by whatever the site is like.
        schedule: A fragment, by name or path, instead of the default one.
        options: Overrides of the config, as in ``{'train_cfg.min_steps': 2000}``.
        verbose: Print what was found, the progress and the report.
    """
    say = print if verbose else str
    take_options(options, method=method, schedule=schedule)
    check_int_range('seed', seed, 0, 2**32 - 1)
    if unknown_share is not None:
        check_non_negative('The unknown share', unknown_share, below=1)
    start = Ensemble.of_model(model)
    keeps_recipe = method is None and isinstance(start.members[0].scorer, VariantDistance)
    if not (keeps_recipe or _can_train(model, start)):
        raise InputError(
            'A model of one class, or with negatives, cannot be adapted by this method. Fit and '
            'adapt it with the default ones, or make the negatives a class of their own.'
        )
    steps = {'train_cfg.min_steps': STEPS} if keeps_recipe and not schedule else {}
    cfg = _config(start, method or METHOD, schedule, {**steps, **(options or {})})
    if unknown_share is not None:
        rule = dict(type='unknown_share', share=float(unknown_share))
        cfg = override(cfg, {'scorer.threshold': rule})
    least = MIN_SITE if keeps_recipe else PER_CLASS * len(model.labels)
    sites = read_sites(model, clips, labels, unlabelled, layout, fps, least)
    say(sites)

    if keeps_recipe:
        new = _as_needed(model, start, sites, cfg, seed, verbose)
    else:
        members = train_members(_experiments(start, sites, model, cfg, seed), verbose)
        ensemble = Ensemble.of_checkpoints(members, model.coords, 'A member')
        outputs = ensemble.outputs(sites.target, sites.rates)
        name = Path(method or METHOD).stem
        new = Adapted(ensemble, outputs, name, *_threshold(cfg, ensemble, outputs))
    (classes, scores, _), threshold = new.ensemble.decide(new.outputs), new.threshold
    report = dict(
        method=new.method,
        rule=new.rule,
        clips=len(sites.source),
        target_clips=len(sites.target),
        left_out=sites.left_out,
        found=classes[scores >= threshold].bincount(minlength=len(model.labels)).tolist(),
        rejected=float((scores < threshold).double().mean()),
    )
    manifest = dict(
        sites.facts,
        labels=model.labels,
        window=min(sites.facts['window'], MAX_WINDOW),
        threshold=threshold,
        sided=model.manifest['sided'],
        report=report,
        training=dict(adapted=True),
    )
    settings = model.manifest['segmenter']
    if settings and new.differs:  # It has not seen such a site, so it only cuts there.
        settings = dict(settings, odds=None, false_alarms=None)
    # A model of the same recipe lends its graph, and with it its segmenter.
    parent = Model(dict(model.manifest, segmenter=settings), model.graph) if keeps_recipe else None
    adapted = package(new.ensemble, manifest, sites.target, parent)
    adapted.templates = _templates(adapted, sites, classes.where(scores >= threshold, -1).tolist())
    if model.segmenter and not parent:
        adapted = with_segmenter(adapted, model.segmenter.graph, settings)
    say(describe_adapted(adapted.manifest))
    return adapted


def _as_needed(
    model: Model, ensemble: Ensemble, sites: Sites, cfg: Config, seed: int, verbose: bool
) -> Adapted:
    """Keep the model's recipe. Train its networks anew only at a site where that pays."""
    if model.manifest['sided'] is not None:
        target = better_sides(ensemble, sites.target, sites.rates, model.manifest['sided'])
        sites = replace(sites, target=target)
    outputs, rule = ensemble.outputs(sites.target, sites.rates), cfg.scorer.get('threshold')
    if len(model.labels) < 2:  # With no second class, a low score may always be another action.
        name, limit = _threshold(cfg, ensemble, outputs) if rule else ('model', model.threshold)
        return Adapted(ensemble, outputs, None, name, limit, False)
    shift = Shift.of(model, **_scores(ensemble, outputs))
    share = (rule or {}).get('share')
    trains = (
        shift.differs
        and (shift.unknown >= 0.5 if share is None else share >= MIN_UNKNOWN)
        and len(sites.target) >= max(MIN_TRAINING, PER_CLASS * len(model.labels))
        and _can_train(model, ensemble)
    )
    if trains:
        cfg = override(cfg, {'method.guide': ensemble.settings['model']['type']})
        students = train_members(_experiments(ensemble, sites, model, cfg, seed), verbose)
        _take_backbones(ensemble, students, sites, cfg.scorer.shrinkage)
        outputs = ensemble.outputs(sites.target, sites.rates)
    scores, old = ensemble.decide(outputs)[1], None if trains else model.threshold
    chosen = _threshold(cfg, ensemble, outputs) if rule else shift.threshold(scores, old)
    return Adapted(ensemble, outputs, METHOD if trains else None, *chosen, shift.differs)


def _take_backbones(
    ensemble: Ensemble, students: list[Checkpoint], sites: Sites, shrinkage: float
) -> None:
    """Give each member its student's backbone, and refit its class means. Their speeds stay."""
    for member, student in zip(ensemble.members, students):
        own = member.network.backbones.state_dict(prefix='backbones.')
        member.network.load_state_dict({key: student.state_dict[key] for key in own}, strict=False)
        member.scorer.shrinkage = shrinkage
    ensemble.settings['scorer'] = dict(ensemble.settings['scorer'], shrinkage=shrinkage)
    speeds = [copy.deepcopy(member.scorer.speeds) for member in ensemble.members]
    ensemble.refit(sites.source, (), np.array(sites.classes))
    for member, kept in zip(ensemble.members, speeds):
        member.scorer.speeds = kept


def _can_train(model: Model, ensemble: Ensemble) -> bool:
    return len(model.labels) > 1 and not ensemble.settings['scorer'].get('negatives')


def _templates(model: Model, sites: Sites, found: list[int]) -> bytes:
    """Average the new site's accepted clips, and the labelled ones too of a class that has few."""
    counts = Counter(found)
    clips, classes = zip(
        *(pair for pair in zip(sites.target, found) if pair[1] >= 0),
        *(pair for pair in zip(sites.source, sites.classes) if counts[pair[1]] < MIN_CLIPS),
    )
    return make_templates(model.layout, model.people, clips, classes, model.manifest)


def _adapts(method: str) -> bool:
    kind = RECOGNIZERS.find(fragment('methods', method).method.get('type', 'MultiStream'))
    return kind.adapts or issubclass(kind, SpanRecognizer)


def _config(
    start: Ensemble, method: str, schedule: str | None, options: Mapping[str, Any]
) -> Config:
    """The method on the model's own backbone and transforms."""
    if not _adapts(method):
        raise InputError(
            f'{method} is not an adaptation method. Choose from: '
            f'{", ".join(filter(_adapts, shipped("_base_/methods")))}.'
        )
    network = start.settings['model']
    cfg = recipe(method, fragment_of(network['backbone']), schedule)
    cfg.backbone, cfg.transforms = network['backbone'], network['transforms']
    cfg.data = dict(people=network['people'], frames=network['frames'])
    if issubclass(RECOGNIZERS.part_of(cfg.method), Neighbourhoods):
        cfg.method.update(streams=network['streams'], guide_is_loaded=True)
    else:
        cfg.data.frames += -cfg.data.frames % Dataset.spans
    return override(cfg, options)


def _experiments(
    start: Ensemble, sites: Sites, model: Model, cfg: Config, seed: int
) -> list[Experiment]:
    """One network for each of the model's, which is its teacher; or one alone, from scratch."""
    store = MemoryStore([*sites.source, *sites.target], model.layout, sites.classes)
    train, target = np.split(np.arange(len(store)), [len(sites.source)])
    data = dataset(cfg, store, range(len(model.labels)), train=train, target=target)
    starts: list[dict[str, torch.Tensor]] = [{}]
    if cfg.method.get('guide_is_loaded'):
        starts = [m.network.backbones.state_dict(prefix='guide.backbones.') for m in start.members]
    configs = seeded(cfg, seed, len(starts))
    return [replace(resolve(own, data), start=weights) for own, weights in zip(configs, starts)]


def _scores(ensemble: Ensemble, outputs: list[Outputs]) -> dict[str, torch.Tensor]:
    """What a threshold's rule may read of the site."""
    scores, scorer = dict(target=ensemble.decide(outputs)[1]), ensemble.members[0].scorer
    if scorer.has_class_scores and scorer.per_class(outputs[0][:1]).shape[1] > 1:
        seconds = [member.scorer.runner_up(own) for member, own in zip(ensemble.members, outputs)]
        scores['runners_up'] = torch.stack(seconds).mean(0)
    return scores


def _threshold(cfg: Config, ensemble: Ensemble, outputs: list[Outputs]) -> tuple[str, float]:
    """The name of the rule, and what it makes of the target's scores."""
    inputs = _scores(ensemble, outputs)
    rules = [dict(type='otsu'), *[dict(type='guard')] * ('runners_up' in inputs)]
    rules = [cfg.scorer.threshold] if cfg.scorer.get('threshold') else rules
    return min(((rule['type'], apply_rule(rule, **inputs)) for rule in rules), key=lambda r: r[1])
