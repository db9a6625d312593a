"""Train and test a grid of methods, backbones, data sets, protocols, splits and seeds."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import add_only, add_options, only, pairs
from mmossar.utils.checks import check_positive_int


def configure(parser: ArgumentParser) -> None:
    parser.add_argument('grid', metavar='GRID', help="a file, or a shipped grid's name")
    parser.add_argument('--out', type=Path, metavar='DIR', help='by default, work_dirs/GRID')
    parser.add_argument('--dry-run', action='store_true', help='list the jobs, and run none')
    parser.add_argument('--workers', type=int, metavar='N', help='trainings at once')
    add_only(parser)
    parser.add_argument(
        '--slurm',
        nargs='*',
        metavar='KEY=VALUE',
        help='submit to Slurm, as in partition=gpu gpus_per_node=1 time=600',
    )
    add_options(parser)


def run(args: Namespace) -> None:
    from mmossar.benchmark.grid import read_grid, read_titles
    from mmossar.benchmark.results import Results, select
    from mmossar.benchmark.run import describe, run_grid

    if args.workers is not None:
        check_positive_int('--workers', args.workers)
    slurm = None if args.slurm is None else pairs(args.slurm)
    results = Results(args.out or Path('work_dirs', Path(args.grid).stem))
    tasks = read_grid(args.grid, pairs(args.cfg_options))
    chosen = select(tasks, only(args))
    if args.dry_run:
        print(describe(tasks, chosen, results))
    else:
        run_grid(tasks, chosen, results, args.workers, slurm, read_titles(args.grid))
        print(f'For tables and figures, run: mmossar report {results.folder}')
