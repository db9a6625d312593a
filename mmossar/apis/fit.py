"""From labelled clips to a calibrated model."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from mmengine import Config

from mmossar.deploy.detection import add_segmenter
from mmossar.deploy.package import package, prepare
from mmossar.engine.calibration import calibration_scores, is_estimated
from mmossar.engine.checks import has_custom_parts
from mmossar.engine.config import check_options, override
from mmossar.engine.crossfit import cross_fit
from mmossar.engine.event_threshold import check_false_alarms
from mmossar.engine.fit_report import describe_folds, describe_report, make_report
from mmossar.engine.folds import Folds, make_folds
from mmossar.engine.mirroring import sided_classes
from mmossar.engine.recipe import FRAMES, for_data, recipe, take_options
from mmossar.engine.recordings import cut_recordings
from mmossar.engine.segmenting import Footage, segmenter_recipe, split_options
from mmossar.engine.training_data import TrainingData, validate_training_data, with_negatives
from mmossar.formats.layouts import LayoutLike, as_layout
from mmossar.poses.clip import MAX_PEOPLE
from mmossar.registry import RECOGNIZERS, SCORERS
from mmossar.runtime import Model
from mmossar.runtime.manifest import MAX_WINDOW
from mmossar.runtime.templates import make_templates
from mmossar.scorers.thresholds import check_calibration_size, miscoverage, source_rate
from mmossar.transforms.proportions import fit_proportions
from mmossar.utils.checks import check_int_range
from mmossar.utils.errors import InputError
from mmossar.utils.text import escaping_stdout


@escaping_stdout()
def fit(
    clips: Any,
    labels: Any,
    layout: LayoutLike,
    groups: Any = None,
    accept: float = 0.95,
    seed: int = 0,
    *,
    fps: Any = None,
    mirror: bool = False,
    negatives: Any = None,
    false_alarms: float | None = None,
    method: str | None = None,
    backbone: str | None = None,
    schedule: str | None = None,
    people: int | None = None,
    options: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Model:
    """Train, calibrate and export a model that names these classes and rejects other actions.

    Args:
        clips: Arrays [T, V, C] or [M, T, V, C] of any lengths, or paths of pose files or videos.
        labels: A string or a number for each clip. For an untrimmed recording, a list of
            (start, stop, label) in frames or of ``Interval`` objects, and the rest is background;
            or a label for each frame, with None for the background.
        layout: The joints: a ``Layout``, a name such as ``'coco17'``, or a layout file.
        groups: Who acts in each clip, or which recording it is from. Guessed if not given.
        accept: The fraction of known actions by new people that the model should accept.
        seed: The same seed, clips and machine give the same model.
        fps: Frames a second, one number or one for each clip, where a clip does not state it.
        mirror: Let each class accept its mirror image too, unless that is another class.
        negatives: Clips of what is none of the actions, as ``predict`` takes them.
        false_alarms: The most known events that ``detect`` should find in a minute of background.
        method, backbone, schedule: Fragments, by name or path, instead of the default recipe's.
        people: How many people the model watches. By default two if a class shows two, else one.
        options: Overrides of the config, as in ``{'train_cfg.min_steps': 2000}``.
        verbose: Print what was found, the progress and the report.
    """
    say = print if verbose else str
    take_options(options, method=method, backbone=backbone, schedule=schedule)
    check_options(options or {}, ['scorer.threshold'], 'The threshold follows from `accept`.')
    miscoverage(accept)
    check_int_range('seed', seed, 0, 2**32 - 1)
    if people is not None:
        check_int_range('people', people, 1, MAX_PEOPLE)
    rate = fps if isinstance(fps, Real) else None  # A list is the labelled clips' own.
    clips, labels, groups, layout, fps, untrimmed = cut_recordings(
        clips, labels, groups, fps, replace(as_layout(layout), in_pixels=True)
    )
    data = validate_training_data(clips, labels, groups, layout, people and int(people), fps)
    data = data if negatives is None else with_negatives(data, negatives, rate)
    say(data)
    folds = make_folds(data.clips, data.classes, data.layout, seed)

    cfg = for_data(recipe(method, backbone, schedule), data)
    cfg.data = dict(people=data.people, frames=FRAMES)
    poses = [clip.poses for clip in data.clips]
    first = dict(origin=dict(type='KeepOrigin'), proportions=fit_proportions(poses, data.layout))
    cfg.transforms = {**first, **cfg.transforms}
    cfg = override(cfg, split_options(options or {})[0])
    _check_classes(cfg, data)
    if not is_estimated(folds, data, cfg):
        check_calibration_size(int(folds.held_out.sum()), accept)
    say(describe_folds(data, folds))
    segmenter = segmenter_recipe(options or {}, data, bool(untrimmed))
    footage = Footage.gather(data, untrimmed) if segmenter else None
    if false_alarms is not None:
        check_false_alarms(false_alarms, footage)
    if has_custom_parts(cfg):
        _check_exportable(data, folds, cfg)
    ensemble, held_out = cross_fit(data, folds, cfg, seed, verbose, prepare)
    scores = calibration_scores(held_out.scores, ensemble, folds, data, cfg)
    threshold = source_rate(scores, accept)
    manifest = dict(
        data.facts,
        labels=data.labels,
        window=min(data.window, MAX_WINDOW),
        threshold=threshold,
        accept=float(str(accept)),
        report=make_report(data, folds, held_out),
        training=dict(held_out_scores=scores),
    )
    if mirror:
        manifest['sided'] = sided_classes(ensemble, poses, data.classes, threshold)
    model = package(ensemble, manifest, poses)
    model.templates = make_templates(
        model.layout, model.people, poses, data.classes, model.manifest
    )
    if footage:
        model = add_segmenter(model, footage, segmenter, false_alarms, seed, verbose)
    say(describe_report(model.manifest))
    return model


def _check_classes(cfg: Config, data: TrainingData) -> None:
    """Refuse a method that cannot learn these classes."""
    scorer, kind = SCORERS.part_of(cfg.scorer), cfg.method.get('type', 'MultiStream')
    if data.negatives and not scorer.takes_negatives:
        raise InputError(
            f'The scorer {cfg.scorer.type} takes no negatives. Use the default method, or make '
            'them a class of their own.'
        )
    if len(data.labels) < 2 and not (
        scorer.has_class_scores and RECOGNIZERS.find(kind).pretexts > 1
    ):
        raise InputError(
            f'The clips have the one label {data.labels[0]!r}, and this method needs two or more. '
            'Use the default method, or add a class.'
        )


def _check_exportable(data: TrainingData, folds: Folds, cfg: Config) -> None:
    """Export a user's own parts untrained, so that one which cannot export costs no training."""
    untrained = override(cfg, {'train_cfg.max_epochs': 0})
    ensemble, _ = cross_fit(data, folds, untrained, seed=0, verbose=False)
    package(ensemble, dict(labels=data.labels, window=1))
