"""Run jobs on this machine or on Slurm. Each has its own process, so a crash ends only that job."""

import itertools
import multiprocessing
import multiprocessing.connection
import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit
import torch

from mmossar.benchmark.jobs import Job
from mmossar.utils.errors import InputError
from mmossar.utils.files import DiskFull, naming_a_full_disk
from mmossar.utils.processes import exit_with_parent

PRELOAD = ['mmossar.benchmark.preload']
POLL = 5  # seconds between polls of the jobs' files
LOOKS = 12  # polls for each call of squeue


def run_locally(waiting: list[Job], workers: int | None) -> Iterator[Job]:
    """Take jobs from the front of ``waiting``, which may grow, and yield each as it ends.

    By default there is a worker for each GPU, or up to 4 on a CPU.
    """
    gpus, cores = torch.cuda.device_count(), torch.get_num_threads()
    workers = min(workers or gpus or min(cores, 4), len(waiting))
    # A fork spares each job seconds of imports, but CUDA does not survive one.
    context: Any = multiprocessing.get_context('spawn' if gpus or os.name == 'nt' else 'forkserver')
    context.set_forkserver_preload(PRELOAD)
    free = list(range(workers))
    running: dict[Any, tuple[Any, Job, int]] = {}
    while waiting or running:
        while waiting and free:
            job, slot = waiting.pop(0), free.pop()
            settings = job, max(cores // workers, 1), slot, dict(os.environ)
            process = context.Process(target=_work, args=settings, daemon=True)
            process.start()
            running[process.sentinel] = process, job, slot
        for ended in multiprocessing.connection.wait(running):
            process, job, slot = running.pop(ended)
            process.join()
            if process.exitcode:
                with naming_a_full_disk(job.log), job.log.open('a', encoding='utf-8') as log:
                    print(f'\nThe process ended with code {process.exitcode}.', file=log)
            free.append(slot)
            yield job


def _work(job: Job, threads: int, slot: int, environment: Mapping[str, str]) -> None:
    exit_with_parent(os.getppid())
    os.environ.update(environment)
    torch.set_num_threads(threads)
    if torch.cuda.is_available():
        torch.cuda.set_device(slot % torch.cuda.device_count())
    try:
        with naming_a_full_disk(job.log):
            job.run()
    except DiskFull:  # Not even the log has room. The parent finds that too, and says it once.
        os._exit(1)


def run_on_slurm(
    jobs: Sequence[Job], workers: int | None, folder: Path, settings: Mapping[str, Any]
) -> Iterator[Job]:
    """Submit the jobs as one array, with at most ``workers`` at once, and yield each as it ends."""
    try:
        executor = submitit.SlurmExecutor(folder)
        defaults = dict(job_name='mmossar', time=24 * 60, array_parallelism=workers or 64)
        executor.update_parameters(**{**defaults, **settings})
        submitted = executor.submit_array([job.run for job in jobs])
    except (RuntimeError, ValueError) as error:
        raise InputError(f'Slurm: {error}\nFix --slurm, or leave it out to run here.') from None
    ours = dict(zip(submitted, jobs))
    try:
        for done in _as_ended(submitted):
            yield ours.pop(done)
    finally:
        for unfinished in ours:
            unfinished.cancel(check=False)


def _as_ended(jobs: Sequence[submitit.Job]) -> Iterator[submitit.Job]:
    """Yield jobs as they end, asking ``squeue`` too: submitit needs ``sacct`` for killed ones."""
    waiting = list(jobs)
    absent: set[submitit.Job] = set()
    for poll in itertools.count():
        gone = set()
        if poll % LOOKS == 0 and (queued := _queued()) is not None:
            # Twice in a row, so that a job's last files have had time to reach this machine.
            before, absent = absent, {job for job in waiting if job.job_id not in queued}
            gone = before & absent
        for job in [job for job in waiting if job in gone or job.done()]:
            waiting.remove(job)
            yield job
        if not waiting:
            return
        time.sleep(POLL)


def _queued() -> set[str] | None:
    """The ids of this user's unfinished jobs, or None if Slurm does not answer."""
    command = 'squeue', '--all', '--array', '--noheader', '--format=%i', f'--user={os.getuid()}'
    try:
        return set(subprocess.check_output(command, text=True, timeout=60).split())
    except (OSError, subprocess.SubprocessError):
        return None
