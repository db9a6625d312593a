"""Measure how well a checkpoint names known actions and rejects unknown ones."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import add_config, as_a_rank, config_of
from mmossar.cli._tables import metrics_table
from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable, write_json
from mmossar.utils.text import listed


def configure(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint', metavar='CHECKPOINT', type=Path)
    parser.add_argument('--out', type=Path, metavar='FILE', help='save the metrics as JSON')
    parser.add_argument('--val', action='store_true', help='use the validation clips instead')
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
    cfg = config_of(args)

    from mmengine import dist

    from mmossar.datasets.validation import Validated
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
    subset, data = 'val' if args.val else 'test', resolve(cfg).data
    verdicts = evaluate(cfg, args.checkpoint, args.scorers, subset)
    tables = [metrics_table(verdicts, 'validation' if args.val else 'test')]
    if not args.val and isinstance(data, Validated) and data.stand_ins:
        apart = evaluate(cfg, args.checkpoint, args.scorers, 'test_stand_ins')
        title = f'\nApart, with the stand-ins as unknown ({listed(data.stand_ins)}):'
        tables += [title, metrics_table(apart)]
        verdicts |= {f'{name} on stand-ins': each for name, each in apart.items()}
    if dist.is_main_process():
        print(*tables, sep='\n')
        if args.out:
            write_json(args.out, {k: open_set_metrics(*v) for k, v in verdicts.items()})
