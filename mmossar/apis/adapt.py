"""From a model and unlabelled clips of a new site to a model for that site."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config

from mmossar.datasets.dataset import Dataset
from mmossar.datasets.store import MemoryStore
from mmossar.deploy.package import package
from mmossar.deploy.segmenter import with_segmenter
from mmossar.engine.config import fragment, override, shipped
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.fit_report import describe_adapted
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import dataset, fragment_of, recipe
from mmossar.engine.resolve import Experiment, resolve
from mmossar.engine.sites import Sites, read_sites
from mmossar.models.adaptation.base import SpanRecognizer
from mmossar.models.adaptation.neighbours import Neighbourhoods
from mmossar.registry import RECOGNIZERS
from mmossar.runtime import Model
from mmossar.runtime.manifest import MAX_WINDOW
from mmossar.runtime.motions import MIN_CLIPS
from mmossar.runtime.templates import make_templates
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
        unknown_share: The fraction of them that shows unknown actions. Estimated if not given.
        seed: The same seed, clips and machine give the same model.
        method, schedule: Fragments, by name or path, instead of the default ones.
        options: Overrides of the config, as in ``{'train_cfg.min_steps': 2000}``.
        verbose: Print what was found, the progress and the report.
    """
    say = print if verbose else str
    check_int_range('seed', seed, 0, 2**32 - 1)
    if unknown_share is not None:
        check_non_negative('The unknown share', unknown_share, below=1)
    start = Ensemble.of_model(model)
    if len(model.labels) < 2 or start.settings['scorer'].get('negatives'):
        raise InputError(
            'A model of one class, or with negatives, cannot be adapted. Fit one on two classes '
            'or more, with the negatives as a class of their own.'
        )
    cfg = _config(start, method or METHOD, schedule, options or {})
    if unknown_share is not None:
        rule = dict(type='unknown_share', share=float(unknown_share))
        cfg = override(cfg, {'scorer.threshold': rule})
    sites = read_sites(model, clips, labels, unlabelled, layout)
    say(sites)

    members = train_members(_experiments(start, sites, model, cfg, seed), verbose)
    ensemble = Ensemble.of_checkpoints(members, model.coords, 'A member')
    outputs = ensemble.outputs(sites.target)
    classes, scores, _ = ensemble.decide(outputs)
    rule_name, threshold = _threshold(cfg, ensemble, outputs, scores)
    report = dict(
        method=Path(method or METHOD).stem,
        rule=rule_name,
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
    adapted = package(ensemble, manifest, sites.target)
    adapted.templates = _templates(adapted, sites, classes.where(scores >= threshold, -1).tolist())
    if model.segmenter:  # It has not seen the site, so it only cuts there.
        settings = dict(model.manifest['segmenter'], odds=None, false_alarms=None)
        adapted = with_segmenter(adapted, model.segmenter.graph, settings)
    say(describe_adapted(adapted.manifest))
    return adapted


def _templates(model: Model, sites: Sites, found: list[int]) -> bytes:
    """Average the new site's accepted clips, and the labelled ones too of a class that has few."""
    counts = Counter(found)
    clips, classes = zip(
        *(pair for pair in zip(sites.target, found) if pair[1] >= 0),
        *(pair for pair in zip(sites.source, sites.classes) if counts[pair[1]] < MIN_CLIPS),
    )
    return make_templates(model.layout, model.people, clips, classes)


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
