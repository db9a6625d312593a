"""Train a config's method, fit its scorer, and save final.pth."""

from argparse import ArgumentParser, Namespace

from mmossar.cli._options import add_config, pairs


def configure(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('--work-dir', metavar='DIR', help='by default, work_dirs/CONFIG')
    parser.add_argument('--resume', action='store_true', help='go on from the last whole epoch')
    parser.add_argument('--amp', action='store_true', help='train in bfloat16')
    parser.add_argument('--compile', action='store_true', help='train with torch.compile')


def run(args: Namespace) -> None:
    from mmossar.engine.config import override, read

    flags = {key: vars(args)[key] for key in ('work_dir', 'amp', 'compile') if vars(args)[key]}
    cfg = override(read(args.config), pairs(args.cfg_options) | flags)

    from mmossar.engine.launch import check_gpus, launched
    from mmossar.engine.training import set_up, train

    if args.check is not None:
        check_gpus(args.check)
        set_up(cfg, args.resume, args.check)
        return
    with launched(args.launcher):
        train(cfg, args.resume, args.launcher)
