"""Measure the models of ``fit`` and ``adapt`` on a data set's class splits, in per cent."""

import copy
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from mmossar.benchmark.classic import CLASSIC, decide, series
from mmossar.benchmark.conditions import (
    PORTRAIT,
    SLOW_CAMERA,
    as_fractions,
    conditions,
    speed_figures,
)
from mmossar.datasets.clips import Clips
from mmossar.datasets.store import write_store
from mmossar.evaluation import open_set_metrics
from mmossar.formats import Clip, read_labelled
from mmossar.registry import DATASETS
from mmossar.runtime import Model
from mmossar.scorers.thresholds import otsu
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError
from mmossar.utils.text import markdown_table, natural_order

METRICS = dict(auroc='O-AUROC', acc='C-ACC', hos='HOS', os_star='OS*', unk='UNK')

Figures = dict[str, float]


def split_files(
    source: str, layout: str | None, subsets: Sequence[str], splits: Sequence[str], store: str
) -> dict[str, Any]:
    """Write labelled files to ``store``, and return the settings of a data fragment for them.

    A split's name seeds the draw of its known classes, two thirds of all. With no training and test
    ``subsets``, every second subject is tested, or with no subjects every second clip of a class.
    """
    clips, chosen = read_labelled(source, layout)
    clips = [clip for clip in clips if not clip.skip]
    classes: list[Any] = sorted({clip.label for clip in clips}, key=_order)
    if not subsets:
        subsets, subjects = ('train', 'test'), sorted({clip.subject for clip in clips}, key=_order)
        for index, clip in enumerate(sorted(clips, key=lambda clip: _order(clip.label))):
            turn = subjects.index(clip.subject) if len(subjects) > 1 else index
            clip.subsets = (subsets[turn % 2],)
    write_store(store, clips, chosen)
    known = round(len(classes) * 2 / 3)
    return dict(
        store=store,
        layout=chosen.as_dict(),
        protocol='given',
        protocols=dict(given=dict(zip(('train', 'test'), subsets))),
        splits={name: dict(known=random.Random(name).sample(classes, known)) for name in splits},
        classes=classes,
    )


def _order(name: Any) -> str:
    return natural_order(str(name))


@dataclass(frozen=True)
class Trial:
    """One class split and one seed.

    Attributes:
        settings: A data fragment's ``data``, with the chosen protocol and split.
        training: The keywords that ``fit`` and ``adapt`` both get.
        flat: Drop the depth axis.
        groups: Give ``fit`` the subjects, if there are several.
        shots: Also enroll each unknown class, alone, from this many clips.
        timeline: Also measure the frame accuracy on joined test clips.
        unknown_shares: Also adapt to targets with these fractions of unknown clips.
        site_clips: Also adapt to this many clips of each target.
        fitting: The keywords that ``fit`` alone gets.
        negatives: Give ``fit`` every second unknown class's training clips as negatives.
        conditions: Also test the known clips under other recording conditions.
        aspect: Give all clips as fractions of an image with this ratio of width to height.
        per_class: Train on only this many clips of each class, drawn at random.
        classic: Also measure MiniRocket and DTW.
        fps: The clips' frame rate. With it, also measure how speed counts.
    """

    settings: Mapping[str, Any]
    seed: int
    training: Mapping[str, Any]
    flat: bool = False
    groups: bool = True
    shots: int = 0
    timeline: bool = False
    unknown_shares: Sequence[float] = ()
    site_clips: Sequence[int] = ()
    fitting: Mapping[str, Any] = field(default_factory=dict)
    negatives: bool = False
    conditions: bool = False
    aspect: float | None = None
    per_class: int = 0
    classic: bool = False
    fps: float | None = None

    def __post_init__(self) -> None:
        self._data()  # A wrong split or protocol is named before any training.
        if (self.shots or self.negatives) and 'domains' in self.settings:
            raise InputError('--enroll and --negatives need one domain, and the data has several.')

    def run(self, fit: Callable[..., Model]) -> Iterator[tuple[str, Figures]]:
        """Fit on the known training clips, and yield the test figures of each model by name."""
        data, keywords = self._data(), dict(self.training, seed=self.seed, verbose=False)
        target, data.test = self._site(data)
        train = data.train[drawn(data.train.labels, self.per_class, self.seed)]
        source, test = (self._clips(train), train.labels), self._clips(data.test)
        subjects = _subjects(train)
        groups = subjects if self.groups and len(set(subjects)) > 1 else None
        layout = self._layout(data.layout, data.train.store.coords)
        fitting = dict(self.fitting, people=self.settings.get('people'))
        declared = np.zeros(len(test), bool)
        if self.negatives:
            pool, pooled, tested = self._unknown_pool(data.test)
            chosen = np.unique(pooled)[::2]
            fitting['negatives'] = self._clips(pool[np.isin(pooled, chosen)])
            declared = np.isin(tested, chosen)
        unused: Any = {} if self.timeline else dict(segmenter=None)
        fitting['options'] = {**unused, **self.training.get('options', {})}
        model = fit(*source, layout, groups, **keywords | fitting)
        others = self._clips(data.test[~declared])
        figures = clip_figures(model, others, data.test.labels[~declared], model.threshold)
        if self.negatives:
            answers = model.predict(self._clips(data.test[declared]))
            figures['Negatives rejected'] = 100 * float(np.mean([a.label is None for a in answers]))
        if self.conditions:
            figures |= self._conditions(model, data.test[data.test.labels != UNKNOWN])
        if self.shots:
            figures |= self._enrollment(model, data.test)
        if self.timeline:
            figures |= frame_accuracy(model, test, data.test.labels, _subjects(data.test))
        if self.fps:
            known = data.test[data.test.labels != UNKNOWN]
            refit = partial(fit, layout=layout, groups=groups, **keywords | fitting)
            figures |= speed_figures(model, refit, source, (self._clips(known), known.labels))
        yield 'fit', figures
        for name, method in CLASSIC.items() if self.classic else ():
            inputs = series(source[0], layout), torch.tensor(train.labels), series(test, layout)
            metrics = open_set_metrics(data.test.labels, *decide(method(*inputs)), None)
            yield name, {METRICS[k]: x for k in ('auroc', 'acc') if (x := metrics[k]) is not None}
        if target is not None:
            adapt = partial(model.adapt, *source, **keywords)
            yield from self._adaptation(model, adapt, target, data.test)

    def _site(self, data: Any) -> tuple[Clips | None, Clips]:
        """The clips to adapt on and to test on: with no target, half the test subjects each."""
        if data.target is not None:
            return self._labelled('target'), data.test
        if not (self.unknown_shares or self.site_clips):
            return None, data.test
        subjects = np.unique(list(map(str, _subjects(data.test))), return_inverse=True)[1]
        first = (subjects if subjects.any() else np.arange(len(subjects))) % 2 == 0
        return data.test[first], data.test[~first]

    def _adaptation(
        self, model: Model, adapt: Callable[..., Model], target: Clips, test: Clips
    ) -> Iterator[tuple[str, Figures]]:
        """The target's labels choose which clips a site has. No model is given them."""
        clips, rng = self._clips(test), np.random.default_rng(self.seed)
        cut = otsu(torch.tensor([answer.score for answer in model.predict(self._clips(target))]))
        yield 'fit, Otsu', clip_figures(model, clips, test.labels, cut)
        for size in None, *self.site_clips:
            for fraction in None, *self.unknown_shares:
                rows = rng.permutation(thinned(target.labels == UNKNOWN, fraction, self.seed))
                adapted = adapt(self._clips(target[rows[:size]]))
                figures = clip_figures(adapted, clips, test.labels, adapted.threshold)
                figures['Site accepted'] = 100 * (1 - adapted.report['rejected'])
                if self.conditions:
                    figures |= self._conditions(adapted, test[test.labels != UNKNOWN])
                share = '' if fraction is None else f', {fraction:.0%} unknown'
                yield 'adapt' + f', {size} clips' * bool(size) + share, figures

    def _data(self, **changes: Any) -> Any:
        return DATASETS.build({'type': 'OpenSetData', **self.settings, **changes})

    def _labelled(self, role: str) -> Clips:
        """All of a protocol's ``train`` or ``target`` clips, the unknown ones too, with labels."""
        name = self.settings['protocol']
        protocol = self.settings['protocols'][name]
        return self._data(protocols={name: dict(train=protocol['test'], test=protocol[role])}).test

    def _layout(self, stored: Layout, coords: int) -> Layout:
        dims = 2 if self.flat else coords
        axes = ' '.join(['-x', '-y', 'z'][:dims]) if self.aspect else stored.axes
        return replace(stored, dims=dims, axes=axes)

    def _clips(self, clips: Clips, change: Callable = lambda poses, _: poses) -> list[Clip]:
        store = clips.store
        whole = replace(store.layout, dims=store.coords)
        layout, each = (
            self._layout(whole, store.coords),
            (change(store[i], whole) for i in clips.ids),
        )
        if self.aspect:
            each = (as_fractions(poses, whole, self.aspect) for poses in each)
        named = zip((store.names[i] for i in clips.ids), each)
        return [
            Clip(name, x[..., : layout.dims].copy(), layout=layout, fps=self.fps)
            for name, x in named
        ]

    def _conditions(self, model: Model, known: Clips) -> Figures:
        """The known clips that are accepted and correctly named, under each condition."""
        changes = conditions(known.store.coords, self.flat)
        clips = {name: self._clips(known, change) for name, change in changes.items()}
        for clip in clips[SLOW_CAMERA]:
            clip.fps = self.fps and self.fps / 6
        if self.aspect:
            clips['Portrait'] = replace(self, aspect=PORTRAIT)._clips(known)
        found = {
            name: [a.label for a in model.predict(each, hints=False)]
            for name, each in clips.items()
        }
        return {name: 100 * float(np.mean(known.labels == each)) for name, each in found.items()}

    def _unknown_pool(self, test: Clips) -> tuple[Clips, np.ndarray, np.ndarray]:
        """The training subset's unknown clips, their own labels, and the test clips' own."""
        pool = self._labelled('train')
        pool = pool[(pool.labels == UNKNOWN) & ~pool.copies_of(test)]
        pooled, tested = (np.array(each.store.labels)[each.ids] for each in (pool, test))
        return pool, pooled, tested

    def _enrollment(self, model: Model, test: Clips) -> Figures:
        (pool, pooled, tested), rng = self._unknown_pool(test), np.random.default_rng(self.seed)
        rates = []
        for action in np.intersect1d(pooled, tested):
            shots = pool[rng.permutation(np.flatnonzero(pooled == action))[: self.shots]]
            grown = copy.copy(model).enroll(new := len(model.labels), self._clips(shots))
            answers = grown.predict(self._clips(test[tested == action]))
            rates.append(np.mean([(a.nearest == new, a.label == new) for a in answers], 0))
        names = 'Enrolled: nearest', 'Enrolled: accepted'
        return {name: 100 * float(np.mean(each)) for name, each in zip(names, zip(*rates))}


def _subjects(clips: Clips) -> list[Any]:
    return [clips.store.subjects[i] for i in clips.ids]


def drawn(labels: np.ndarray, per_class: int, seed: int) -> np.ndarray:
    """The indices of so many clips of each class, or with 0 of all."""
    order = np.random.default_rng(seed).permutation(len(labels))
    each = [order[labels[order] == k][: per_class or None] for k in np.unique(labels)]
    return np.sort(np.concatenate(each))


def thinned(unknown: np.ndarray, fraction: float | None, seed: int) -> np.ndarray:
    """The indices of every known clip, and of unknown ones up to ``fraction`` of the result.

    Example:
        >>> thinned(np.array([False, True, False, True, False]), fraction=0.25, seed=0)
        array([0, 2, 4, 1])
    """
    known, others = np.flatnonzero(~unknown), np.flatnonzero(unknown)
    kept = None if fraction is None else round(len(known) * fraction / (1 - fraction))
    return np.concatenate([known, np.random.default_rng(seed).permutation(others)[:kept]])


def clip_figures(model: Model, clips: list[Clip], labels: np.ndarray, threshold: float) -> Figures:
    classes, scores = zip(
        *((answer.nearest, answer.score) for answer in model.predict(clips, hints=False))
    )
    metrics = open_set_metrics(labels, classes, scores, threshold)
    figures = {
        title: value for key, title in METRICS.items() if (value := metrics[key]) is not None
    }
    known, others = (np.array(scores)[rows] for rows in (labels != UNKNOWN, labels == UNKNOWN))
    figures['Known accepted'] = 100 * float(np.mean(known >= threshold))
    if len(others):
        figures['UNK at 95'] = 100 * float(np.mean(others < np.quantile(known, 0.05)))
    return figures


def frame_accuracy(model: Model, clips: list[Clip], labels: np.ndarray, subjects: list) -> Figures:
    """Join each subject's shuffled clips into a recording, and score its timeline by frame."""
    order, truth, found = np.random.default_rng(0).permutation(len(clips)), [], []
    for subject in dict.fromkeys(subjects):
        joined: list[np.ndarray] = []
        for index in (index for index in order if subjects[index] == subject):
            poses = clips[index].poses[0]
            # Start where the last clip ended, so that no jump shows the cut.
            shift = joined[-1][-1].mean(0) - poses[0].mean(0) if joined else 0
            joined.append(np.where(poses.any(-1, keepdims=True), poses + shift, 0))
            truth += [labels[index]] * len(poses)
        for span in model.timeline(np.concatenate(joined), layout=clips[0].layout):
            found += [UNKNOWN if span.label is None else span.label] * (span.stop - span.start)
    right, known = np.equal(truth, found), np.not_equal(truth, UNKNOWN)
    kinds = {'Frames': right, 'Frames: known': right[known], 'Frames: unknown': right[~known]}
    return {name: 100 * float(each.mean()) for name, each in kinds.items() if len(each)}


def summary(rows: Sequence[Mapping[str, Any]]) -> str:
    """A Markdown table of each model's means and standard deviations over splits and seeds."""
    titles = list(dict.fromkeys(title for row in rows for title in row['figures']))
    runs = defaultdict(list)
    for row in rows:
        runs[row['data'], row['model']].append(row['figures'])
    lines = (
        [*names, *(_mean([run[title] for run in each if title in run]) for title in titles)]
        for names, each in runs.items()
    )
    return markdown_table(['Data', 'Model', *titles], lines, labels=2)


def _mean(values: Sequence[float]) -> str:
    spread = f' ± {np.std(values, ddof=1):.1f}' if len(values) > 1 else ''
    return f'{np.mean(values):.1f}{spread}' if values else ''
