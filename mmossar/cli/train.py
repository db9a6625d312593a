"""Train a config's method, fit its scorer, and save final.pth."""

import threading
from argparse import ArgumentParser, Namespace

from mmossar.cli._options import add_config, as_a_rank, config_of
from mmossar.utils.files import FULL


def configure(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('--work-dir', metavar='DIR', help='by default, work_dirs/CONFIG')
    parser.add_argument('--resume', action='store_true', help='go on from the last whole epoch')
    parser.add_argument('--amp', action='store_true', help='train in bfloat16')
    parser.add_argument('--compile', action='store_true', help='train with torch.compile')
    parser.add_argument(
        '--cuda-graphs', action='store_true', help='on a GPU, replay the backbones (experimental)'
    )


def run(args: Namespace) -> None:
    threading.excepthook = _unless_a_full_disk
    with as_a_rank(args):
        _train(args)


def _unless_a_full_disk(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer hands its error to the main thread too, which explains it."""
    if getattr(failure.exc_value, 'errno', None) not in FULL:
        threading.__excepthook__(failure)


def _train(args: Namespace) -> None:
    keys = 'work_dir', 'amp', 'compile', 'cuda_graphs'
    flags = {key: vars(args)[key] for key in keys if vars(args)[key]}
    cfg = config_of(args, **flags)

    from mmossar.engine.launch import check_gpus
    from mmossar.engine.resolve import resolve
    from mmossar.engine.training import set_up, train

    if args.check is not None:
        check_gpus(args.check)
        set_up(resolve(cfg), args.resume, args.check)
        return
    train(cfg, args.resume, args.launcher)
