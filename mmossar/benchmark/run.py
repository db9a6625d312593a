"""Run a grid's unfinished cells."""

import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mmossar.benchmark.grid import Task
from mmossar.benchmark.jobs import Job, gather_jobs, keys_of
from mmossar.benchmark.results import AXES, Cell, Results
from mmossar.benchmark.workers import run_locally, run_on_slurm
from mmossar.utils.errors import InputError


def select(tasks: Mapping[Cell, Task], only: Mapping[str, Collection[str]]) -> dict[Cell, Task]:
    """Keep the cells that have one of the given values on each given axis."""
    for axis, values in only.items():
        if axis not in AXES:
            raise InputError(f'--only {axis}: no such axis. Choose from: {", ".join(AXES)}.')
        present = dict.fromkeys(str(getattr(cell, axis)) for cell in tasks)
        if absent := [value for value in values if value not in present]:
            raise InputError(f'The grid has no {axis} {absent[0]}. It has: {", ".join(present)}.')
        tasks = {cell: task for cell, task in tasks.items() if str(getattr(cell, axis)) in values}
    return dict(tasks)


def find_digests(tasks: Mapping[Cell, Task], needed: Collection[Cell]) -> dict[str, str | None]:
    """Each store's digest, by path. It is None for a missing store that no ``needed`` cell uses."""
    paths = {tasks[cell].experiment.data.source for cell in needed}
    digests: dict[str, str | None] = {}
    datasets = {task.experiment.data.source: task.experiment.data for task in tasks.values()}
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
    jobs = gather_jobs(chosen, find_digests(tasks, ()), results)
    states = ['no data' if not j.digest else 'to do' if j.missing() else 'done' for j in jobs]
    lines = [f'{state:<9}{job}' for state, job in zip(states, jobs)]
    counts = ', '.join(f'{states.count(state):,} {state}' for state in dict.fromkeys(states))
    return '\n'.join([*lines, f'{len(chosen):,} cells in {len(jobs):,} trainings: {counts}.'])


def run_grid(
    tasks: Mapping[Cell, Task],
    chosen: Mapping[Cell, Task],
    results: Results,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
) -> None:
    """Run the ``chosen`` cells that have no result. A failed job stops no other, and is named."""
    digests = find_digests(tasks, chosen)
    index, earlier = {}, results.index()
    for cell, task in tasks.items():
        digest = digests[task.experiment.data.source]
        # A data set that is not on this machine leaves its cells as they are.
        index[cell] = earlier[cell] if not digest and cell in earlier else keys_of(task, digest)
    results.update_index(index)
    jobs = gather_jobs(chosen, digests, results)
    left = [job for job in jobs if job.missing()]
    print(f'{len(chosen):,} cells in {len(jobs):,} trainings, {len(left):,} to do.', flush=True)
    if not left:
        return
    if slurm is None:
        ended = run_locally(left, workers)
    else:
        ended = run_on_slurm(left, workers, results.folder / 'slurm', slurm)
    for job in tqdm(ended, 'Benchmark', len(left), unit='training', smoothing=0):
        tqdm.write(f'{time.strftime("%H:%M:%S")} {"FAILED" if job.missing() else "done"}: {job}')
    if failed := [job for job in left if job.missing()]:
        raise InputError(_failures(failed))


def _failures(failed: Sequence[Job]) -> str:
    lines = [f'{job}\n  {_last_line(job.log)}\n  {job.log}' for job in failed]
    head = f'{len(failed)} of the trainings failed. Fix the cause, then run the same command again.'
    return '\n'.join([head, *lines])


def _last_line(log: Path) -> str:
    text = log.read_text('utf-8', 'replace').strip() if log.exists() else ''
    return text.splitlines()[-1] if text else 'It did not start.'
