"""Measure ``detect`` on untrimmed recordings of one person, over splits of their classes."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmossar.benchmark.class_splits import Figures
from mmossar.benchmark.mstcn import MSTCN
from mmossar.engine.event_threshold import for_false_alarms
from mmossar.engine.recordings import cut_recordings
from mmossar.engine.segmenting import Footage, split_options
from mmossar.engine.training_data import validate_training_data
from mmossar.evaluation import events as metrics
from mmossar.evaluation.detections import evaluate_recordings
from mmossar.formats import Clip, Recording, read_annotated
from mmossar.poses.clips import to_clips
from mmossar.poses.recording import part_of
from mmossar.runtime import Event, Model
from mmossar.runtime.graph import pad
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.text import natural_order

SAMPLE = 16  # test recordings, for the figures that are live or in a crowd
RATES = 1, 0.2  # false alarms a minute


@dataclass(frozen=True)
class EventData:
    """Recordings and clips to train on, and recordings to test on."""

    train: list[Recording | Clip]
    test: list[Recording]
    layout: Layout

    @classmethod
    def read(
        cls, source: str, layout: Any, subsets: Sequence[str], fps: float | None, skip_every: int
    ) -> 'EventData':
        """``skip_every`` leaves out test recordings 1, 1 + N and so on, by their names' order."""
        recordings, clips, layout = read_annotated(source, layout, fps=fps)
        recordings.sort(key=lambda each: natural_order(each.name))
        both: list[Recording | Clip] = [*recordings, *clips]
        train = [each for each in both if subsets[0] in each.subsets]
        test = [each for each in recordings if subsets[1] in each.subsets]
        test = [each for at, each in enumerate(test) if not skip_every or at % skip_every]
        if not (train and test and all(each.fps for each in test)):
            raise InputError(
                f'{source} has no subsets {subsets[0]} and {subsets[1]}, with untrimmed recordings '
                'of a known frame rate in the second. Check --subsets and --fps.'
            )
        return cls(train, test, layout)

    def run(
        self, split: str, seed: int, options: Mapping[str, Any], fit: Callable[..., Model]
    ) -> Iterator[tuple[str, Figures]]:
        """Fit with a third of the classes cut out, drawn by the split's name. Yield the figures."""
        classes = sorted({at.label for each in self.test for at in each.intervals or ()}, key=str)
        known = random.Random(split).sample(classes, round(len(classes) * 2 / 3))
        sources, labels = zip(*_without_unknown(self.train, known))
        model = fit(sources, labels, self.layout, seed=seed, options=options, verbose=False)
        start = time.process_time()
        events = self._found(model.detect)
        speed = sum(len(each.frames) for each in self.test) / (time.process_time() - start)
        slow = self._figures(model, self._found(lambda each: _every_third(model, each)))
        figures = {'A third of the rate': slow['F1'], 'Frames a CPU second': speed}
        figures |= self._sampled(model) | self._at_rates(model)
        yield 'detect', self._figures(model, events) | figures
        yield 'predict, given the cuts', self._figures(model, self._found(lambda x: _cut(model, x)))

        given = cut_recordings(sources, labels, None, None, self.layout)
        data = validate_training_data(given.clips, given.labels, None, given.layout, 1)
        baseline = MSTCN(
            Footage.gather(data, given.untrimmed), seed, split_options(options)[1] or {}
        )
        yield 'MS-TCN', self._figures(model, self._found(baseline.detect))

    def _found(self, detect: Callable[[Recording], Iterable[Event]]) -> list[Event]:
        return [replace(event, name=each.name) for each in self.test for event in detect(each)]

    def _figures(self, model: Model, events: Sequence[Event]) -> Figures:
        given = [metrics.Truth(x.name, *at[:3]) for x in self.test for at in x.intervals or ()]
        truths = metrics.in_terms_of(model.labels, given)
        scores = metrics.f1_scores(events, truths)
        lengths: Any = {each.name: (len(each.frames), each.fps) for each in self.test}
        minutes = metrics.background_minutes(truths, lengths)
        return {
            'F1': scores['known']['f1'] or 0,
            'Precision': scores['known']['precision'] or 0,
            'Recall': scores['known']['recall'] or 0,
            'F1: instants': metrics.f1_scores(events, truths, metrics.INSTANT)['known']['f1'] or 0,
            'F1: unknown': scores['unknown']['f1'] or 0,
            'False alarms an hour': 60 * len(metrics.false_alarms(events, truths)) / minutes,
        }

    def _sampled(self, model: Model) -> Figures:
        """Live and in a crowd, on a sample of the recordings."""
        sample = replace(self, test=random.Random(0).sample(self.test, min(SAMPLE, len(self.test))))
        result = evaluate_recordings(model, sample.test)
        figures = {'Sample': result['f1'], 'Sample: live': result['live_f1']}
        for size in 2, 8:
            crowds = (sample.test[at : at + size] for at in range(0, len(sample.test), size))
            events = [event for crowd in crowds for event in _side_by_side(model, crowd)]
            figures[f'Sample: {size} at once'] = sample._figures(model, events)['F1']
        figures['Delay, ms'] = result['delay_seconds'] and 1000 * result['delay_seconds']
        return {name: value for name, value in figures.items() if value is not None}

    def _at_rates(self, model: Model) -> Figures:
        """At each rate of false alarms that ``fit`` would not refuse."""
        figures = {}
        for rate in RATES if model.segmenter else ():
            with suppress(InputError):
                settings = for_false_alarms(model.manifest['segmenter'], rate)
                asked = Model(dict(model.manifest, segmenter=settings), model.graph)
                own = self._figures(asked, self._found(asked.detect))
                for key in 'False alarms an hour', 'Recall':
                    figures[f'Asked for {60 * rate:g} an hour: {key.lower()}'] = own[key]
        return figures


def _without_unknown(sources: Sequence[Any], known: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """What ``fit`` gets. A recording with no known action is left out whole."""
    for source in sources:
        if isinstance(source, Clip):
            yield from [(source, source.label)] * (source.label in known)
        elif kept := [at for at in source.intervals if at.label in known]:
            keypoints = source.keypoints.copy()
            for at in (at for at in source.intervals if at.label not in known):
                keypoints[:, at.start : at.stop] = np.nan
            yield replace(source, keypoints=keypoints, intervals=kept), kept


def _every_third(model: Model, recording: Recording) -> Iterator[Event]:
    third = part_of(recording, slice(None, None, 3))
    for event in model.detect(replace(third, frames=None, times=None, fps=(third.fps or 0) / 3)):
        yield replace(event, start=3 * event.start, stop=3 * event.stop)


def _cut(model: Model, recording: Recording) -> Iterator[Event]:
    intervals = recording.intervals or ()
    for at, answer in zip(intervals, model.predict(to_clips(recording, intervals=intervals))):
        yield Event(
            '', 0, int(at.start), int(at.stop or 0), answer.label, answer.nearest, answer.score
        )


def _side_by_side(model: Model, crowd: Sequence[Recording]) -> Iterator[Event]:
    poses = pad([each.keypoints[:1] for each in crowd])[:, 0]
    places = np.ptp(poses[..., 0]) * np.arange(len(crowd))
    poses[..., 0] += poses.any(-1) * places[:, None, None]
    for event in model.detect(poses, crowd[0].fps, crowd[0].layout):
        yield replace(event, name=crowd[event.person].name)  # type: ignore[call-overload]
