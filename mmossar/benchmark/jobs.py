"""A job is one training, with every scorer that the grid asks of it."""

import functools
import json
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from filelock import FileLock
from mmengine import Config

from mmossar.benchmark.cost import cost
from mmossar.benchmark.far import Far
from mmossar.benchmark.grid import Task
from mmossar.benchmark.keys import Digests, entry_of, keys_in, scoring_revisions
from mmossar.benchmark.results import Cell, Embeddings, Keys, Result, Results
from mmossar.datasets.validation import Validated
from mmossar.engine.config import override
from mmossar.engine.hooks import Diverged
from mmossar.engine.inference import infer
from mmossar.engine.resolve import Experiment, plain, resolve, without_rule
from mmossar.engine.scoring import OutputCache, fit_scorer, judge
from mmossar.engine.testing import set_up
from mmossar.engine.training import run
from mmossar.engine.validation import read_validation
from mmossar.evaluation import open_set_metrics
from mmossar.evaluation.curves import checked
from mmossar.registry import SCORERS
from mmossar.scorers import Scorer
from mmossar.structures import UNKNOWN, Outputs, Verdicts
from mmossar.utils.errors import InputError
from mmossar.utils.files import write_json

EMBEDDED_CLIPS = 3000


class Scoring(NamedTuple):
    """A ``Task`` less its experiment. A ``revised`` scorer may not be the one in a checkpoint."""

    scorer: dict[str, Any]
    revised: bool
    far: Far | None
    metric: str | None


@dataclass
class Job:
    """It holds plain values alone, so that another process or machine can run it."""

    results: Results
    cfg: dict[str, Any]
    digests: dict[str, str | None]
    point: str = ''
    cells: list[Cell] = field(default_factory=list)
    scorings: dict[Keys, Scoring] = field(default_factory=dict)

    def __str__(self) -> str:
        cell = self.cells[0]
        methods = '+'.join(dict.fromkeys(each.method for each in self.cells))
        stage = 'validation' if all(each.metric for each in self.scorings.values()) else ''
        varied = cell.point if all(each.point == cell.point for each in self.cells) else ''
        words = (
            f'{cell.dataset} {cell.protocol} split {cell.split} {cell.condition} '
            f'{cell.backbone} {methods} seed {cell.seed}'
        )
        return ' '.join(filter(None, [words, varied, stage, self.point]))

    @property
    def log(self) -> Path:
        return self.results.work_dir(next(iter(self.scorings))) / 'output.log'

    def missing(self) -> dict[Keys, Scoring]:
        """The scorings that have no result yet."""
        tested = self.results.result_file, self.results.embeddings_file
        return {
            keys: each
            for keys, each in self.scorings.items()
            for files in [[self.results.validation_file] if each.metric else tested]
            if not all(file(keys).exists() for file in files)
        }

    def run(self) -> None:
        """Train and score whatever is missing. Output and errors go to the job's log."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(self.log.with_name('.job.lock')),
            self.log.open('a', buffering=1, encoding='utf-8') as log,
            redirect_stdout(log),
            redirect_stderr(log),
            _logging_errors(),
        ):
            if missing := self.missing():
                self._train_and_score(missing)

    def _train_and_score(self, missing: Mapping[Keys, Scoring]) -> None:
        cfg, folder = Config(self.cfg, format_python_code=False), self.log.parent
        experiment = resolve(override(cfg, dict(work_dir=str(folder))))
        for data in experiment.data, *(each.far.data for each in missing.values() if each.far):
            if data.digest != self.digests[data.source]:
                raise InputError(f'{data.source} has changed. Run the grid again.')
        try:
            path = run(experiment, resume=True)
        except Diverged:  # That point of a sweep has lost. Any other failure must choose nothing.
            for keys in (keys for keys, each in missing.items() if each.metric):
                write_json(self.results.validation_file(keys), None)
            raise
        if isinstance(experiment.data, Validated):
            path = folder / read_validation(folder).checkpoint
        trained = _Trained(experiment, path, missing)
        for keys, scoring in missing.items():
            with _logging_errors():
                if scoring.metric:
                    write_json(self.results.validation_file(keys), trained.validate(scoring))
                    continue
                if not self.results.embeddings_file(keys).exists():
                    self.results.save(keys, trained.embeddings())
                self.results.save(keys, trained.test(scoring))


class _Trained:
    """A checkpoint, which embeds each set of clips once, whatever the number of scorers."""

    def __init__(self, experiment: Experiment, path: Path, asked: Mapping[Keys, Scoring]) -> None:
        self.experiment, self.path = experiment, path
        settings = {keys: each.scorer for keys, each in asked.items()}
        self.checkpoint, network, scorers = set_up(experiment, path, settings)
        wanted = {need for scorer in scorers.values() for need in scorer.requires}
        self.outputs = OutputCache(experiment, network, wanted)
        self._last: tuple[dict[str, Any], Scorer] | None = None  # Some hold the training set.
        self._far: dict[str, tuple[Outputs, list[str]]] = {}

    def validate(self, scoring: Scoring) -> float:
        value = open_set_metrics(*self._verdicts(scoring, 'val')).get(str(scoring.metric))
        if value is None or not np.isfinite(value):
            raise InputError(
                f'{scoring.metric} is undefined on the validation clips. '
                "Change the study's `choose`, or give its `validation` some `stand_ins`."
            )
        return float(value)

    def test(self, scoring: Scoring) -> Result:
        *arrays, threshold = self._verdicts(scoring, 'test')
        names, actions = self.experiment.data.actions()
        if scoring.far:
            outputs, theirs = self._far_outputs(scoring.far)
            with torch.no_grad():
                classes, scores = (part.cpu().numpy() for part in self._fitted(scoring)(outputs))
            others, which = np.unique(theirs, return_inverse=True)
            far = *checked(np.full(len(which), UNKNOWN), classes, scores), len(names) + which
            known = arrays[0] != UNKNOWN
            *arrays, actions = (np.r_[a[known], b] for a, b in zip([*arrays, actions], far))
            names = [*names, *others.tolist()]
        labels, classes, scores = arrays
        name, rule = SCORERS.name_of(scoring.scorer['type']), self.experiment.rule(scoring.scorer)
        settings = json.dumps(dict(scoring.scorer, threshold=rule))
        return Result(
            labels, classes, scores, actions, names, name, threshold, settings, *self.cost
        )

    def embeddings(self) -> Embeddings:
        features = self.outputs['test'].features
        indices = np.sort(np.random.default_rng(0).permutation(len(features))[:EMBEDDED_CLIPS])
        streams = self.experiment.model['streams']
        return Embeddings(features[indices].cpu().numpy(), indices, streams)

    @functools.cached_property
    def cost(self) -> tuple[int, int]:
        return cost(self.experiment)

    def _verdicts(self, scoring: Scoring, subset: str) -> Verdicts:
        return judge(self._fitted(scoring), scoring.scorer, self.outputs, subset, self.path)

    def _fitted(self, scoring: Scoring) -> Scorer:
        settings = without_rule(scoring.scorer)
        if self._last is None or self._last[0] != settings:
            self._last, scorer = None, self.experiment.build_scorer(scoring.scorer)
            if settings == self.checkpoint.scorer and not scoring.revised:
                scorer.load_state_dict(self.checkpoint.scorer_state)
            else:
                fit_scorer(scorer, self.outputs)
            self._last = settings, scorer
        return self._last[1]

    def _far_outputs(self, far: Far) -> tuple[Outputs, list[str]]:
        if (key := repr(far)) not in self._far:
            clips, actions = far.clips(self.experiment.data, self.checkpoint.lineage)
            self._far[key] = infer(self.outputs.network, clips, self.outputs.wanted), actions
        return self._far[key]


@contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        traceback.print_exc()


def gather_jobs(tasks: Mapping[Cell, Task], digests: Digests, results: Results) -> list[Job]:
    """One job for the cells of each training. A sweep has its trials, and then its choice."""
    jobs: dict[str, Job] = {}
    for cell, whole in tasks.items():
        for point, task in _stages(whole, digests, results):
            keys = keys_in(task, digests)
            if keys.training not in jobs:
                cfg = plain(task.experiment.cfg.to_dict())
                jobs[keys.training] = Job(results, cfg, {}, point)
            job = jobs[keys.training]
            job.cells.append(cell)
            job.digests |= {data.source: digests[data.source] for data in task.datasets}
            job.scorings[keys] = Scoring(
                task.scorer,
                bool(scoring_revisions(task)),
                task.far and Far(task.far.name, task.far.settings, task.far.without),  # unopened
                task.metric and task.metric.name,
            )
    return list(jobs.values())


def _stages(task: Task, digests: Digests, results: Results) -> Iterator[tuple[str, Task]]:
    sweep = entry_of(task, digests) if task.trials else None
    if sweep is None or isinstance(sweep, Keys):
        yield '', task
        return
    yield from ((point, trial) for point, (trial, _) in task.trials.items())
    if (chosen := sweep.choice(results.validated(sweep))) is not None:
        yield chosen, task.trials[chosen][1]
