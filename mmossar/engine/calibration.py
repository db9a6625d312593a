"""From out-of-fold scores to those that the finished model will give to new known clips."""

import numpy as np
import scipy  # Its `stats` takes half a second, and is imported when it is used.
import torch
from mmengine import Config

from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import Folds
from mmossar.engine.training_data import TrainingData
from mmossar.registry import SCORERS
from mmossar.scorers.thresholds import shrink_to_ensemble

ENOUGH = 19  # held-out clips, for a conformal threshold at 95%
QUANTILES = 999  # that stand for a distribution
WIDER, PRIOR_CLIPS = 1.2, 40  # the usual spread over that of one-shot models, and what it is worth
FEW_SHOT_VARIANCE = 0.4  # the fraction of a score's that is due to the network and its clips
LIKENESS = 0.9  # what a one-shot model's scores rise by, with those for the nearest other class
REFIT_GAIN = 2  # times the gain that a mean of more clips promises; the ensemble gains too
# The fraction of a score's variance that is due to the network, not the clip. With the method tempo
# it was 0.28 to 0.41 on a development split of each of three data sets.
NETWORK_VARIANCE = 1 / 3


def is_refitted(data: TrainingData, cfg: Config) -> bool:
    """Whether clips are so few that each scorer should see the held-out ones too, in the end."""
    return data.is_few_shot and bool(SCORERS.part_of(cfg.scorer).one_shot)


def is_estimated(folds: Folds, data: TrainingData, cfg: Config) -> bool:
    """Whether a fitted distribution takes the place of the held-out scores themselves."""
    few = data.is_few_shot or folds.held_out.sum() < ENOUGH
    return bool(few and SCORERS.part_of(cfg.scorer).one_shot)


def calibration_scores(
    held_out: np.ndarray, ensemble: Ensemble, folds: Folds, data: TrainingData, cfg: Config
) -> list[float]:
    """The scores, in rising order, of which the threshold accepts the fraction ``accept``."""
    if is_estimated(folds, data, cfg):
        if is_refitted(data, cfg) and len(held_out):
            clips = np.bincount(data.classes)[data.classes[folds.held_out]]
            seen = np.maximum(clips * (1 - 1 / folds.count), 1)
            held_out = held_out + REFIT_GAIN * np.log((1 + 1 / seen) / (1 + 1 / clips))
            held_out = shrink_to_ensemble(held_out, folds.count, FEW_SHOT_VARIANCE)
        mean, spread = SCORERS.part_of(cfg.scorer).one_shot
        if not len(held_out) and len(data.labels) > 1:
            mean += LIKENESS * _likeness(ensemble, data)
        return predictive_quantiles(held_out, mean, spread).tolist()
    if variance := cfg.get('network_variance'):
        held_out = shrink_to_ensemble(held_out, folds.count, variance)
    # Guessed groups may leak people between folds, and need the margin that this would take away.
    elif cfg.get('shrink_scores') and not folds.guessed:
        held_out = shrink_to_ensemble(held_out, folds.count, NETWORK_VARIANCE)
    return sorted(held_out.tolist())


def _likeness(ensemble: Ensemble, data: TrainingData) -> float:
    """The typical second-best score. Where classes are alike, as in one room, their clips are."""
    outputs = ensemble.outputs([clip.poses for clip in data.clips])
    rivals = [member.scorer.runner_up(own) for member, own in zip(ensemble.members, outputs)]
    return float(torch.stack(rivals).mean(0).median())


def predictive_quantiles(scores: np.ndarray, mean: float, spread: float) -> np.ndarray:
    """Student's prediction for one more score, but none below those of single clips' models.

    Example:
        >>> predictive_quantiles(np.array([3.0, 3.2, 3.4]), 0.9, 0.4)[[49, 499]].round(2)
        array([2.29, 3.2 ])
    """
    levels = np.arange(1, QUANTILES + 1) / (QUANTILES + 1)
    usual = scipy.stats.norm.ppf(levels, mean, spread)
    if not len(scores):
        return usual
    freedom = len(scores) - 1 + PRIOR_CLIPS
    variance = (len(scores) * scores.var() + PRIOR_CLIPS * (WIDER * spread) ** 2) / freedom
    own = scipy.stats.t.ppf(
        levels, freedom, scores.mean(), np.sqrt(variance * (1 + 1 / len(scores)))
    )
    return np.maximum(own, usual)
