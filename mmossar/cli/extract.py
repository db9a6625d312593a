"""Run a backbone over listed videos once, and store the features."""

from argparse import ArgumentParser, Namespace

from mmossar.cli._options import add_options, pairs

SETTINGS = dict(
    steps=(12, 'equal parts of a video, each with one vector'),
    views=(4, 'the plain view, and draws of the training transforms'),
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
    from mmossar.apis.extract import extract_features, summary

    settings = {name: getattr(args, name) for name in (*SETTINGS, 'prefix', 'root')}
    options = pairs(args.cfg_options)
    print(summary(extract_features(args.lists, args.out, args.backbone, options, **settings)))
