"""Train the segmenter's networks: one for each fold of recordings, or one for trimmed clips."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config

from mmossar.datasets.excerpts import LAG, Describer, Excerpts
from mmossar.datasets.montage import STEPS, Montage, Take, is_posture, middle, shifted
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.config import join, override, read
from mmossar.engine.folds import ALWAYS_SEEN, MEMBERS, MIN_HELD_OUT, stratified_group_folds
from mmossar.engine.members import seeded, train_members
from mmossar.engine.recipe import QUIET, dataset
from mmossar.engine.recordings import Untrimmed
from mmossar.engine.resolve import resolve
from mmossar.engine.training_data import TrainingData
from mmossar.poses.actors import at_times
from mmossar.poses.clip import Clip
from mmossar.poses.clips import to_clips
from mmossar.poses.people import prominence
from mmossar.runtime.segmenter import PAIR

PREFIX = 'segmenter'
MIN_WINDOW = 6  # frames; shorter clips are postures, with no motion to segment
BRIEF = 100  # steps of training, under which the caller wants a quick model
CLIPS_A_STEP = 2  # Much data is trained on for longer than the config says.
STEP_SECONDS, MAX_STEPS = 0.1, 64  # a step is no longer, unless an action would have more steps
MADE_UP = 0.3  # of a batch, beside real recordings
REUSE = 16  # how often training sees each step of a montage


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Part the options of ``fit`` into the clip model's and the segmenter's, which may be None."""
    clip = {key: value for key, value in options.items() if key.split('.')[0] != PREFIX}
    whole = options.get(PREFIX, {})
    own = {key.partition('.')[2]: options[key] for key in options if key not in (*clip, PREFIX)}
    return clip, dict(whole, **own) if isinstance(whole, Mapping) else None


def segmenter_recipe(
    options: Mapping[str, Any], data: TrainingData, untrimmed: bool
) -> Config | None:
    """The segmenter's config, unless it is not wanted. It is brief if the clip model's is."""
    (clip, own), cfg = split_options(options), join([read(PREFIX, '_base_')], QUIET)
    steps = clip.get('train_cfg.min_steps', cfg.train_cfg.min_steps)
    steps = 0 if clip.get('train_cfg.max_epochs') == 0 else steps
    if own is None or data.window < MIN_WINDOW or (steps < BRIEF and not (own or untrimmed)):
        return None
    usual = max(cfg.train_cfg.min_steps, len(data.clips) // CLIPS_A_STEP)
    return override(cfg, {'train_cfg.min_steps': usual if steps >= BRIEF else 3 * steps + 1} | own)


class Source(NamedTuple):
    """A take in its own frames, of which ``pace`` stand for one of the model's."""

    take: Take
    pace: float
    group: Any
    is_untrimmed: bool


@dataclass(frozen=True)
class Footage:
    """What a segmenter learns from. Negatives are the class after the known ones.

    Attributes:
        of: The member that does not see each source, [N]. Trimmed clips alone are all seen.
        steps: The steps of a typical action.
    """

    data: TrainingData
    sources: list[Source]
    of: np.ndarray
    steps: float
    fps: float | None

    @classmethod
    def gather(cls, data: TrainingData, untrimmed: Sequence[Untrimmed]) -> 'Footage':
        fps, sources = data.facts['fps'], list[Source]()
        cut = {name for each in untrimmed for name in each.names}
        classes = {label: index for index, label in enumerate(data.labels)}

        def add(clip: Clip, take: Take, is_untrimmed: bool) -> None:
            pace, group = clip.fps / fps if fps and clip.fps else 1, clip.subject or len(sources)
            sources.append(Source(take, pace, group, is_untrimmed))

        for clip, spans, _ in (each for each in untrimmed if not each.clip.skip):
            poses = to_clips(clip, data.layout)[0].poses
            for take in _actors(
                Take(poses, [(a, b, classes[k]) for a, b, k in spans]), data.people
            ):
                add(clip, take, True)
        for clip, label in zip(data.clips, data.classes):
            if clip.name not in cut:
                add(clip, Take(clip.poses, [(0, clip.poses.shape[1], label)]), False)
        if untrimmed and (_folds(sources) >= 0).mean() < MIN_HELD_OUT:
            sources = [part for source in sources for part in _quarters(source)]
        of = _folds(sources) if untrimmed else np.full(len(sources), ALWAYS_SEEN)
        for poses in (clip.poses for clip in data.negatives):
            sources.append(Source(Take(poses, [(0, poses.shape[1], len(classes))]), 1, None, False))
        steps = np.clip(data.window / fps / STEP_SECONDS, STEPS, MAX_STEPS) if fps else STEPS
        return cls(
            data, sources, np.append(of, [ALWAYS_SEEN] * len(data.negatives)), float(steps), fps
        )

    @property
    def is_untrimmed(self) -> bool:
        return any(source.is_untrimmed for source in self.sources)

    @property
    def holds_out(self) -> bool:
        """Whether some recording is kept from a member."""
        return any(each.is_untrimmed and fold >= 0 for each, fold in zip(self.sources, self.of))

    @property
    def minutes(self) -> float:
        """The background that is held out, or zero if its frame rate is not known."""
        frames = 0.0
        for (take, pace, _, is_untrimmed), fold in zip(self.sources, self.of):
            idle = np.full(take.poses.shape[1], is_untrimmed and fold >= 0)
            for start, stop, _ in take.spans:
                idle[start:stop] = False
            frames += idle.sum() / pace
        return frames / self.fps / 60 if self.fps else 0

    @property
    def members(self) -> int:
        return int(max(self.of.max() + 1, 1))

    @property
    def usual_bones(self) -> np.ndarray:
        """Each bone's mean length over the mean of all, [V]."""
        lengths = np.array([_bones(clip.poses, self.data.layout.tree) for clip in self.data.clips])
        lengths /= np.maximum(lengths.mean(1, keepdims=True), 1e-9)
        return lengths.sum(0) / np.maximum(np.count_nonzero(lengths, axis=0), 1)

    def all_seen(self) -> 'Footage':
        return replace(self, of=np.full(len(self.sources), ALWAYS_SEEN))

    def in_steps(self, source: Source) -> Take:
        """A source at the segmenter's steps and people, in mean bone lengths, near the origin."""
        poses, step = source.take.poses, source.pace * self.data.window / self.steps
        poses = at_times(poses[:PAIR], np.arange(0, poses.shape[1], step))
        poses = np.concatenate([poses, 0 * poses])[: min(self.data.people, PAIR)]
        size = float(_bones(poses, self.data.layout.tree).mean()) or 1
        spans = [(round(a / step), round(b / step), k) for a, b, k in source.take.spans]
        spans = [(a, min(b, poses.shape[1]), k) for a, b, k in spans]
        return Take(
            shifted(poses, size / 2 - middle(poses, 0)) / size, [s for s in spans if s[0] < s[1]]
        )

    def classes(self) -> tuple[list[float], list[int]]:
        """Each class's typical steps, and the classes that are held postures."""
        lengths, active = [], []
        for index in range(len(self.data.labels)):
            own = [
                (source.take.poses[:, a:b], source.pace)
                for source in self.sources
                for a, b, label in source.take.spans
                if label == index
            ]
            frames = np.median([poses.shape[1] / pace for poses, pace in own])
            lengths.append(max(frames * self.steps / self.data.window, STEPS / 4))
            active.append(not is_posture([poses for poses, _ in own]))
        return lengths, [index for index, each in enumerate(active) if not each]

    def train(
        self,
        cfg: Config,
        describe: Describer,
        sided: Sequence[int] | None,
        seed: int,
        verbose: bool,
        lag: int = LAG,
    ) -> list[Checkpoint]:
        """Train the members. ``sided`` is the manifest's."""
        takes, other = list(map(self.in_steps, self.sources)), len(self.data.labels)
        mirrored = None
        if sided is not None:
            mirrored = np.where(
                np.isin(np.arange(-1, other + 2), sided), other + 1, range(other + 3)
            )
        share, experiments = MADE_UP if self.is_untrimmed else 1, []
        seen = cfg.train_cfg.get('min_steps', 1) * cfg.batch_size * cfg.data.frames
        for member, own in enumerate(seeded(cfg, seed, self.members)):
            rows, rng = np.flatnonzero(self.of != member), np.random.default_rng([seed, member])
            real = [takes[row] for row in rows if self.sources[row].is_untrimmed]
            montage = Montage(
                [takes[row] for row in rows],
                self.data.layout,
                describe,
                other,
                rng,
                not real,
                sided is None,
            )
            sources = [([montage.of_length(1 + share * seen // REUSE)], share if real else 1)]
            sources += [(real, 1 - share)] if real else []
            store: Any = Excerpts(
                sources, self.data.layout, describe, other + 3, cfg.data.frames, mirrored, lag
            )
            own.data.people = 1
            train = np.arange(max(cfg.batch_size, other + 3))
            experiments.append(resolve(own, dataset(own, store, range(other + 3), train=train)))
        return train_members(experiments, verbose)


def _actors(take: Take, people: int) -> list[Take]:
    """Give each action to its main actors, as its clip does. Those who never act are left out."""
    if len(take.poses) <= people:
        return [take]
    own: dict[tuple, list] = defaultdict(list)
    for span in take.spans or [(0, take.poses.shape[1], -1)]:
        main = np.argsort(-prominence(take.poses[:, span[0] : span[1]]), kind='stable')[:people]
        own[tuple(sorted(main))] += [span] * bool(take.spans)
    return [Take(take.poses[list(rows)], spans) for rows, spans in own.items()]


def _bones(poses: np.ndarray, tree: Sequence[int]) -> np.ndarray:
    """The first person's mean bone lengths, [V]. One that is never seen is zero."""
    seen = poses[0].any(-1)
    whole = seen & seen[:, tree]
    lengths = np.linalg.norm(poses[0] - poses[0][:, tree], axis=-1) * whole
    return lengths.sum(0) / np.maximum(whole.sum(0), 1)


def _folds(sources: Sequence[Source]) -> np.ndarray:
    """Each source's fold. One with a class that its fold alone has is always seen."""
    groups = np.unique([repr(source.group) for source in sources], return_inverse=True)[1]
    # The background counts as a class.
    pairs = [
        (row, k + 1)
        for row, each in enumerate(sources)
        for *_, k in each.take.spans or [(0, 0, -1)]
    ]
    rows, classes = np.transpose(pairs)
    of = np.full(len(sources), MEMBERS)
    np.minimum.at(
        of, rows, stratified_group_folds(groups[rows], np.unique(classes, return_inverse=True)[1])
    )
    return of


def _quarters(source: Source) -> Iterator[Source]:
    """Cut a recording between its actions, into a part for each fold."""
    poses, spans = source.take
    if not source.is_untrimmed:
        yield source
        return
    cuts = np.linspace(0, poses.shape[1], MEMBERS + 1).astype(int)
    for start, stop, _ in sorted(spans):
        cuts[(start < cuts) & (cuts < stop)] = stop
    for part, (first, last) in enumerate(itertools.pairwise(np.unique(cuts))):
        own = [(a - first, b - first, label) for a, b, label in spans if first <= a < last]
        yield source._replace(take=Take(poses[:, first:last], own), group=f'part {part}')
