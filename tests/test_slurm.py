"""The grid's wait for Slurm, against scripts that stand in for a cluster with no accounting."""

import os
from types import SimpleNamespace

from mmossar.benchmark import workers

# Job 0 is killed at once. Job 1 outlives a look that gets no answer, and one that misses it.
COMMANDS = dict(
    sbatch='echo Submitted batch job 7',
    srun='exit 1',
    sacct='exit 1',
    scancel='touch cancelled',
    squeue="""
        echo >> looks
        case $(($(wc -l < looks))) in
            2 | 3) exit 1 ;;
            4) ;;
            1 | 5) echo 7_1 ;;
        esac""",
)


def test_a_job_that_slurm_killed_ends_the_wait(tmp_path, monkeypatch):
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f'#!/bin/sh\n{script}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('PATH', str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(workers, 'POLL', 0)
    jobs = [SimpleNamespace(run=int, number=number) for number in range(2)]

    ended = [
        (job.number, len((tmp_path / 'looks').read_text()))
        for job in workers.run_on_slurm(jobs, None, tmp_path / 'slurm', {})
    ]

    assert ended == [(0, 4), (1, 7)]
    assert not (tmp_path / 'cancelled').exists()
