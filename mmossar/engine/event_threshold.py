"""Calibrate how much the segmenter must believe an event, on what its members did not see.

An event's score is its clip's, less ``weight`` for each unit by which the segmenter's log odds for
the class fall short of ``odds``. So an event passes the model's threshold for every ``odds`` up to
its *slack*: its own log odds, plus its clip's margin over the threshold in units of ``weight``.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from mmossar.datasets.montage import Change, Montage, Take
from mmossar.engine.segmenting import Footage
from mmossar.evaluation import events as metrics
from mmossar.poses.clip import Clip
from mmossar.runtime import Event, Model
from mmossar.runtime.graph import Session
from mmossar.runtime.segmenter import Segmenter, log_odds
from mmossar.utils.checks import check_positive
from mmossar.utils.errors import InputError

MIN_HITS = 20
SAMPLE = 100  # clips in a montage
MAX_ODDS, MAX_SEEN_ODDS = 2.0, 0.5  # from held-out recordings, and from the training clips
CAUTION = 6  # Over the root of the hits, it lowers the odds: a few people understate the spread.
MIN_EXPECTED = 3  # false alarms that the asked rate must allow in the held-out background


def check_false_alarms(rate: float, footage: Footage | None) -> None:
    """Refuse a rate that cannot be calibrated, before any training."""
    check_positive('false_alarms', rate)
    if not (footage and footage.is_untrimmed):
        raise InputError(
            'A rate of false alarms is calibrated on background, by the segmenter. Fit on '
            'untrimmed recordings with their intervals, or leave the rate out.'
        )
    if not footage.fps:
        raise InputError('False alarms a minute need the frame rate. Give it with --fps.')
    _expected(rate, footage.minutes)


def _expected(rate: float, minutes: float) -> float:
    if rate * minutes < MIN_EXPECTED:
        least = minutes and math.ceil(100 * MIN_EXPECTED / minutes) / 100
        raise InputError(
            f'{minutes:.1f} minutes of background can be held out, too short to calibrate '
            f'{rate:g} false alarms a minute. Record {MIN_EXPECTED / rate:.1f} minutes'
            + f', or ask for {least:g} or more' * bool(least)
            + '.'
        )
    return rate * minutes


def for_false_alarms(settings: Mapping[str, Any], rate: float) -> dict[str, Any]:
    """Set ``odds`` to pass one standard deviation fewer held-out alarms than the rate allows."""
    expected, slack = _expected(rate, settings['minutes']), settings['alarms']
    allowed = int(expected - math.sqrt(expected))
    odds = slack[allowed] + 1e-3 if allowed < len(slack) else None
    return dict(settings, odds=odds, false_alarms=rate)


def calibrate(
    model: Model,
    footage: Footage,
    describe: Change,
    members: Sequence[bytes],
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    """Add ``weight``, the ``odds`` for the model's acceptance rate, and the false alarms' slack.

    Args:
        members: Each member's own graph.
    """
    held_out = np.array(model.manifest['training']['held_out_scores'])
    weight = float(np.ptp(np.quantile(held_out, [0.16, 0.84])) / 2) or 1.0
    events, truths, odds = [], [], []
    for member, graph in enumerate(members):
        session = Session(graph, threads=1)
        for row, take, pace in _held_out(footage, describe, member):
            cutter = Segmenter(session, settings, pace * model.window, model.people)
            segments = [each for each in cutter.advance(take.poses, 0, True) if not each.idle]
            fps = model.fps and model.fps * pace
            clips = [Clip('', take.poses[:, each.start : each.stop], fps=fps) for each in segments]
            truths += _truths(row, take)
            for segment, answer in zip(segments, model.predict(clips, hints=False)):
                if answer.label is not None:
                    label = model.labels.index(answer.label)
                    events.append(Event(str(row), 0, *segment[:2], label, label, answer.score))
                    odds.append(log_odds(segment.beliefs[label]))
    margins = (np.array([event.score for event in events]) - model.threshold) / weight
    rows, alarms = list(metrics.match(events, truths)), set(metrics.false_alarms(events, truths))
    # The clip model has seen these people, so take the held-out score of the same rank.
    ranks = (margins[rows].argsort().argsort() + 0.5) / max(len(rows), 1)
    unseen = np.quantile(np.maximum(held_out - model.threshold, 0), 1 - (1 - ranks) * model.accept)
    least = _for_acceptance(np.array(odds)[rows] + unseen / weight, model.accept)
    if least is not None and footage.holds_out:
        least = min(least, MAX_ODDS) - CAUTION / math.sqrt(len(rows))
    elif least is not None:
        least = min(least, MAX_SEEN_ODDS)
    slack = [each for each, event in zip(odds + margins, events) if event in alarms]
    return dict(
        settings,
        weight=weight,
        odds=least,
        false_alarms=None,
        minutes=footage.minutes,
        alarms=sorted(slack, reverse=True) if footage.minutes else [],
    )


def _for_acceptance(slack: np.ndarray, accept: float) -> float | None:
    """A quantile of the Gaussian with the hits' quartiles. Their own tail is too thin to trust."""
    if len(slack) < MIN_HITS:
        return None
    low, middle, high = np.quantile(slack, [0.25, 0.5, 0.75])
    return float(middle + NormalDist().inv_cdf(1 - accept) * (high - low) / 1.349)


def _held_out(footage: Footage, describe: Change, member: int) -> Iterator[tuple[int, Take, float]]:
    """The recordings that a member did not see, and their pace. Failing those, a montage."""
    sources, data, rng = footage.sources, footage.data, np.random.default_rng(0)
    if footage.holds_out:
        rows = (
            row
            for row in np.flatnonzero(footage.of == member).tolist()
            if sources[row].is_untrimmed
        )
        yield from ((row, sources[row].take, sources[row].pace) for row in rows)
    elif member == 0:
        takes = [footage.in_steps(sources[row]) for row in rng.permutation(len(sources))[:SAMPLE]]
        montage = Montage(
            takes, data.layout, describe, len(data.labels), rng, fidgets=False, mirrors=False
        )
        yield 0, montage.of_length(SAMPLE * footage.steps), footage.steps / data.window


def _truths(row: int, take: Take) -> list[metrics.Truth]:
    return [metrics.Truth(str(row), *span) for span in take.spans]
