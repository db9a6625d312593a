"""Measure how well a checkpoint names known actions and rejects unknown ones."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import add_config, as_a_rank, pairs
from mmossar.cli._tables import metrics_table
from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable, write_json


def configure(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint', metavar='CHECKPOINT', type=Path)
    parser.add_argument('--out', type=Path, metavar='FILE', help='save the metrics as JSON')
    parser.add_argument(
        '--scorers',
        nargs='+',
        action='extend',
        default=[],
        metavar='NAME',
        help="further scorers, or 'all'",
    )


def run(args: Namespace) -> None:
    with as_a_rank(args):
        _test(args)


def _test(args: Namespace) -> None:
    from mmossar.engine.config import override, read

    cfg = override(read(args.config), pairs(args.cfg_options))

    from mmengine import dist

    from mmossar.engine.launch import check_gpus
    from mmossar.engine.resolve import resolve
    from mmossar.engine.scoring import choose_scorers
    from mmossar.engine.testing import evaluate, set_up
    from mmossar.evaluation import open_set_metrics

    if args.out and args.out.suffix.lower() in ('.pth', '.py'):
        raise InputError(f'--out {args.out} names a checkpoint or a config. Name a .json file.')
    if args.out and dist.is_main_process():
        check_writable(args.out)
    if args.check is not None:
        check_gpus(args.check)
        experiment = resolve(cfg)
        set_up(experiment, args.checkpoint, choose_scorers(experiment, args.scorers))
        return
    verdicts = evaluate(cfg, args.checkpoint, args.scorers)
    if dist.is_main_process():
        print(metrics_table(verdicts))
        if args.out:
            write_json(args.out, {k: open_set_metrics(*v) for k, v in verdicts.items()})
