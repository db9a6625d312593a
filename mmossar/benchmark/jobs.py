"""A job is one training, with every scorer that the grid asks of it."""

import functools
import hashlib
import json
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mmengine import Config

from mmossar.benchmark.grid import Task
from mmossar.benchmark.results import Cell, Embeddings, Keys, Result, Results
from mmossar.engine.checks import as_list
from mmossar.engine.config import override
from mmossar.engine.init_cfg import sources
from mmossar.engine.resolve import plain, resolve
from mmossar.engine.testing import score
from mmossar.engine.training import train
from mmossar.registry import SCORERS
from mmossar.utils.errors import InputError

EMBEDDED_CLIPS = 3000


def keys_of(task: Task, digest: str | None) -> Keys:
    """Hash all that determines a cell's training and its result. ``digest`` is its store's."""
    data, cfg = task.experiment.data, task.experiment.cfg
    files = map(Path, [*as_list(cfg.get('load_from')), *as_list(cfg.get('official_weights'))])
    tuned = (source.path for source in sources(task.experiment.training['backbone']))
    starts = [_file_hash(path, path.stat().st_mtime_ns) for path in (*files, *tuned)]
    training = _hash(task.experiment.training, data.protocol, digest, *starts)
    return Keys(training, _hash(training, task.scorer, data.test_settings))


@functools.cache
def _file_hash(path: Path, changed: int) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


def _hash(*facts: Any) -> str:
    # The transforms act in the order of their keys, so the keys are not sorted.
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


@dataclass
class Job:
    """It holds plain values alone, so that another process or machine can run it."""

    results: Results
    cfg: dict[str, Any]
    digest: str | None
    cells: list[Cell] = field(default_factory=list)
    scorers: dict[Keys, dict[str, Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        cell = self.cells[0]
        methods = '+'.join(dict.fromkeys(each.method for each in self.cells))
        return (
            f'{cell.dataset} {cell.protocol} split {cell.split} {cell.condition} '
            f'{cell.backbone} {methods} seed {cell.seed}'
        )

    @property
    def log(self) -> Path:
        return self.results.work_dir(next(iter(self.scorers))) / 'output.log'

    def missing(self) -> dict[Keys, dict[str, Any]]:
        """The scorers that have no result yet."""
        files = self.results.result_file, self.results.embeddings_file
        return {k: cfg for k, cfg in self.scorers.items() if not all(f(k).exists() for f in files)}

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
            if self.missing():
                self._train_and_score()

    def _train_and_score(self) -> None:
        cfg = Config(self.cfg, format_python_code=False)
        experiment = resolve(override(cfg, dict(work_dir=str(self.log.parent))))
        if experiment.data.digest != self.digest:
            raise InputError(f'{experiment.data.source} has changed. Run the grid again.')
        checkpoint = train(experiment.cfg, resume=True)
        names, actions = experiment.data.actions()
        indices = np.sort(np.random.default_rng(0).permutation(len(actions))[:EMBEDDED_CLIPS])
        missing = self.missing()
        outputs, verdicts_of = score(experiment, checkpoint, missing)
        features = outputs.features[indices].cpu().numpy()
        self.results.save(
            next(iter(missing)), Embeddings(features, indices, experiment.model['streams'])
        )
        for keys, scorer in missing.items():
            with _logging_errors():
                found, name = verdicts_of(keys), SCORERS.name_of(scorer['type'])
                self.results.save(keys, Result(*found[:3], actions, names, name, found.threshold))


@contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        traceback.print_exc()


def gather_jobs(
    tasks: Mapping[Cell, Task], digests: Mapping[str, str | None], results: Results
) -> list[Job]:
    """One job for the cells of each training. ``digests`` has each store's, by its path."""
    jobs: dict[str, Job] = {}
    for cell, task in tasks.items():
        digest = digests[task.experiment.data.source]
        keys = keys_of(task, digest)
        if keys.training not in jobs:
            jobs[keys.training] = Job(results, plain(task.experiment.cfg.to_dict()), digest)
        jobs[keys.training].cells.append(cell)
        jobs[keys.training].scorers[keys] = task.scorer
    return list(jobs.values())
