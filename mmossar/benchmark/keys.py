"""The hashes under which a task's training and result are stored."""

import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmossar.benchmark.grid import Task
from mmossar.benchmark.results import Keys, Sweep, Trial
from mmossar.benchmark.revisions import SCORING, TRAINING, revisions
from mmossar.engine.checks import as_list
from mmossar.engine.init_cfg import sources

Digests = Mapping[str, str | None]  # Each store's, by its path.


def keys_of(task: Task, digest: str | None, far_digest: str | None = None) -> Keys:
    """Hash all that determines a training and its result: settings, code and the stores' clips."""
    experiment, data, cfg = task.experiment, task.experiment.data, task.experiment.cfg
    files = map(Path, [*as_list(cfg.get('load_from')), *as_list(cfg.get('official_weights'))])
    tuned = (source.path for source in sources(experiment.training['backbone']))
    starts = [_file_hash(path, path.stat().st_mtime_ns) for path in (*files, *tuned)]
    code = revisions([experiment.training, experiment.model, cfg.data.get('type', '')], TRAINING)
    training = _hash(experiment.training, data.protocol, digest, *starts, *code)
    scoring: list[Any] = [task.scorer, data.test_settings, *scoring_revisions(task)]
    if task.metric:
        scoring += [task.metric.name, *revisions([task.metric.name], SCORING)]
    if task.far:
        far = task.far.data
        scoring += [task.far.name, far_digest, far.protocol, far.test_settings, task.far.without]
    return Keys(training, _hash(training, *scoring))


def scoring_revisions(task: Task) -> list[str]:
    return revisions([task.scorer, task.experiment.rule(task.scorer)], SCORING)


def keys_in(task: Task, digests: Digests) -> Keys:
    far = digests[task.far.data.source] if task.far else None
    return keys_of(task, digests[task.experiment.data.source], far)


def entry_of(task: Task, digests: Digests) -> Keys | Sweep:
    """What the index holds for a cell."""
    trials = {
        point: Trial(*(keys_in(each, digests) for each in pair))
        for point, pair in task.trials.items()
    }
    metric = next((trial.metric for trial, _ in task.trials.values()), None)
    return Sweep(metric, trials) if metric else keys_in(task, digests)


@functools.cache
def _file_hash(path: Path, changed: int) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


def _hash(*facts: Any) -> str:
    # The transforms act in the order of their keys, so the keys are not sorted.
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
