"""Run a grid's unfinished cells."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mmossar.benchmark.grid import Task
from mmossar.benchmark.jobs import Job, gather_jobs
from mmossar.benchmark.keys import Digests, entry_of
from mmossar.benchmark.results import UNDECIDED, Cell, Keys, Results
from mmossar.benchmark.revisions import is_plugin
from mmossar.benchmark.workers import run_locally, run_on_slurm
from mmossar.evaluation.catalogue import registered_metrics
from mmossar.registry import METRICS
from mmossar.utils.errors import InputError
from mmossar.utils.files import write_json


def find_digests(tasks: Mapping[Cell, Task], needed: Collection[Cell]) -> dict[str, str | None]:
    """Each store's digest, by path. It is None for a missing store that no ``needed`` cell uses."""
    paths = {data.source for cell in needed for data in tasks[cell].datasets}
    digests: dict[str, str | None] = {}
    datasets = {data.source: data for task in tasks.values() for data in task.datasets}
    for path, data in datasets.items():
        try:
            digests[path] = data.digest
        except InputError:
            if path in paths:
                raise
            digests[path] = None
    return digests


def describe(tasks: Mapping[Cell, Task], chosen: Mapping[Cell, Task], results: Results) -> str:
    """List the jobs and their states, without running any."""
    digests = find_digests(tasks, ())
    jobs = _in_order(gather_jobs(chosen, digests, results))
    states = [
        'no data' if not all(job.digests.values()) else 'to do' if job.missing() else 'done'
        for job in jobs
    ]
    lines = [f'{state:<9}{job}' for state, job in zip(states, jobs)]
    counts = ', '.join(f'{states.count(state):,} {state}' for state in dict.fromkeys(states))
    total = f'{len(chosen):,} cells in {len(jobs):,} trainings: {counts}.'
    return '\n'.join([*lines, total + _still_to_choose(chosen, digests, results)])


def run_grid(
    tasks: Mapping[Cell, Task],
    chosen: Mapping[Cell, Task],
    results: Results,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    titles: Mapping[str, str] | None = None,
) -> None:
    """Run the ``chosen`` cells that have no result. A failed job stops no other, and is named."""
    digests = find_digests(tasks, chosen)
    index, earlier = {}, results.plan().cells
    for cell, task in tasks.items():
        # A data set that is not on this machine leaves its cells as they are.
        absent = not all(digests[data.source] for data in task.datasets)
        index[cell] = earlier[cell] if absent and cell in earlier else entry_of(task, digests)
    results.update_index(index, titles)
    jobs = gather_jobs(chosen, digests, results)
    waiting = _in_order([job for job in jobs if job.missing()])
    total = f'{len(chosen):,} cells in {len(jobs):,} trainings, {len(waiting):,} to do.'
    print(total + _still_to_choose(chosen, digests, results), flush=True)
    queued, failed = {keys for job in waiting for keys in job.scorings}, []
    with tqdm(None, 'Benchmark', len(waiting), unit='training', smoothing=0, delay=0.1) as bar:
        for job in _as_ended(waiting, results, workers, slurm):
            failed += [job] if job.missing() else []
            bar.write(f'{time.strftime("%H:%M:%S")} {"FAILED" if job.missing() else "done"}: {job}')
            swept = {cell: chosen[cell] for cell in job.cells if chosen[cell].trials}
            for choice in gather_jobs(swept, digests, results):
                if choice.missing().keys() - queued:
                    queued |= set(choice.scorings)
                    waiting.insert(0, choice)
                    bar.total += 1
            bar.update()
    ended = {cell: results.keys(index[cell]) for cell in chosen}
    _store_plugin_metrics(set(ended.values()), results)
    if failed:
        raise InputError(_failures(failed))
    for cell in (cell for cell, keys in ended.items() if keys == UNDECIDED):
        raise InputError(f'Every point of the sweep diverged for {cell}. Lower the learning rate.')


def _in_order(jobs: Sequence[Job]) -> list[Job]:
    """Split by split within each study, so that a part of a run gives whole tables."""
    turns = dict.fromkeys((job.cells[0].study, job.cells[0].split) for job in jobs)
    rank = {turn: index for index, turn in enumerate(turns)}
    return sorted(jobs, key=lambda job: rank[job.cells[0].study, job.cells[0].split])


def _as_ended(
    waiting: list[Job], results: Results, workers: int | None, slurm: Mapping[str, Any] | None
) -> Iterator[Job]:
    """Empty ``waiting``, to which the caller may add meanwhile."""
    while waiting:
        if slurm is None:
            yield from run_locally(waiting, workers)
        else:
            array, waiting[:] = list(waiting), []
            yield from run_on_slurm(array, workers, results.folder / 'slurm', slurm)


def _still_to_choose(tasks: Mapping[Cell, Task], digests: Digests, results: Results) -> str:
    swept = (entry_of(task, digests) for task in tasks.values() if task.trials and not task.far)
    count = sum(results.keys(sweep) == UNDECIDED for sweep in swept)
    return f' Sweeps whose choice is then trained: {count:,}.' if count else ''


def _store_plugin_metrics(finished: Collection[Keys], results: Results) -> None:
    """The report imports no module that a folder names, so it needs these computed."""
    own = [each for each in registered_metrics() if is_plugin(METRICS.find(each.name))]
    for keys in finished if own else ():
        if results.result_file(keys).exists():
            found = results.result(keys).metrics
            values = [(metric, found.get(metric.name)) for metric in own]
            defined = [(m, float(x)) for m, x in values if x is not None and math.isfinite(x)]
            write_json(results.metrics_file(keys), defined)


def _failures(failed: Sequence[Job]) -> str:
    lines = [f'{job}\n  {_last_line(job.log)}\n  {job.log}' for job in failed]
    head = f'{len(failed)} of the trainings failed. Fix the cause, then run the same command again.'
    return '\n'.join([head, *lines])


def _last_line(log: Path) -> str:
    text = log.read_text('utf-8', 'replace').strip() if log.exists() else ''
    return text.splitlines()[-1] if text else 'It did not start.'
