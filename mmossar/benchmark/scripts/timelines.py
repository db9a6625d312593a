"""Measure a model's timelines on a split's test clips, joined into one recording per subject."""

from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

import mmossar
from mmossar.datasets.openset import OpenSetData
from mmossar.engine.config import fragment
from mmossar.runtime import Model, Prediction, load
from mmossar.structures import UNKNOWN


def chained(clips: Sequence[np.ndarray]) -> np.ndarray:
    """Join clips [T, V, C], each moved to where the last one ended, so no jump shows a cut."""
    moved = [clips[0]]
    for clip in clips[1:]:
        moved.append(clip + moved[-1][-1].mean(0) - clip[0].mean(0))
    return np.concatenate(moved)


def frame_classes(model: Model, clips: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Each frame's class by each way of cutting, for a model whose labels are classes."""

    def classes(answers: Iterable[Prediction]) -> np.ndarray:
        return np.array([UNKNOWN if each.label is None else each.label for each in answers])

    frames = chained(clips)
    spans = list(model.timeline(frames))
    stream = model.stream()
    windows = [span for span in (*map(stream.push, frames), stream.flush()) if span]
    centres = np.array([(span.start + span.stop) / 2 for span in windows])
    closest = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(len(frames)))
    return {
        'timeline': classes(spans).repeat([span.stop - span.start for span in spans]),
        'stream': classes(windows)[closest],
        'true cuts': classes(model.predict(clips)).repeat([len(clip) for clip in clips]),
    }


def accuracy(
    model: Model, clips: Sequence[np.ndarray], labels: np.ndarray, subjects: Sequence
) -> dict[str, list[float]]:
    """Per cent right of all frames, of the known ones and of the unknown ones."""
    order = np.random.default_rng(0).permutation(len(clips))
    recordings = [[i for i in order if subjects[i] == who] for who in dict.fromkeys(subjects)]
    found = [frame_classes(model, [clips[i] for i in rows]) for rows in recordings]
    truth = np.concatenate([[labels[i]] * len(clips[i]) for rows in recordings for i in rows])
    right = {way: np.concatenate([each[way] for each in found]) == truth for way in found[0]}
    kinds = slice(None), truth != UNKNOWN, truth == UNKNOWN
    return {way: [100 * hits[kind].mean() for kind in kinds] for way, hits in right.items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('dataset', metavar='FRAGMENT')
    parser.add_argument('split')
    parser.add_argument('model', type=Path, help="the split's model; fitted if it is not there")
    args = parser.parse_args()
    settings = fragment('datasets', args.dataset).to_dict()['data']
    data = OpenSetData(**dict(settings, split=args.split))
    train, test = ([data.store[i][0] for i in side.ids] for side in (data.train, data.test))
    seen, new = ([data.store.subjects[i] for i in side.ids] for side in (data.train, data.test))
    if not args.model.exists():
        mmossar.fit(train, data.train.labels, data.layout, seen).save(args.model)
    print(f'{sum(map(len, test)):,} frames; per cent right of all, the known and the unknown')
    for way, figures in accuracy(load(args.model), test, data.test.labels, new).items():
        print(f'{way:<10}', *(f'{figure:6.1f}' for figure in figures))


if __name__ == '__main__':
    main()
