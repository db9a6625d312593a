"""Run a backbone over listed videos once, and store the features."""

from argparse import ArgumentParser, Namespace

from mmossar.cli._options import add_options, pairs

SETTINGS = dict(
    steps=(12, 'equal parts of a video, each with one vector'),
    views=(4, 'the plain video, and augmentations of it'),
    size=(256, "the length that a frame's short side is scaled to"),
    crop=(224, 'the side of the square that is kept'),
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument('lists', metavar='LISTS', help='a list of videos, or a folder of lists')
    parser.add_argument('--out', required=True, metavar='STORE', help='such as data/arid_resnet18')
    parser.add_argument(
        '--backbone', default='resnet18', metavar='NAME', help='a fragment: resnet18, i3d, stored'
    )
    for name, (default, meaning) in SETTINGS.items():
        parser.add_argument(
            f'--{name}', type=int, default=default, metavar='N', help=f'{meaning} ({default})'
        )
    parser.add_argument('--prefix', default='', help='leading folders to take off each path')
    parser.add_argument('--root', metavar='DIR', help='where relative paths start')
    add_options(parser)


def run(args: Namespace) -> None:
    from mmossar.apis.extract import extract
    from mmossar.datasets.store import describe_skipped

    settings = {name: getattr(args, name) for name in (*SETTINGS, 'prefix', 'root')}
    store = extract(args.lists, args.out, args.backbone, pairs(args.cfg_options), **settings)
    views, steps, _, width = store[0].shape
    print(
        f'{store.path}: {len(set(store.names)):,} videos, each {views} views x {steps} steps x '
        f'{width:,} features\n  subsets ',
        ', '.join(f'{name} {len(ids):,}' for name, ids in store.subsets.items()),
    )
    if store.skipped:
        print(f'{describe_skipped(store.skipped)}\nMend them and run this again to add them.')
