"""Estimate and track the poses in videos or a camera, and save a pose file for each."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._answers import plain_warnings, printable
from mmossar.cli._options import add_estimation


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('videos', metavar='VIDEO', nargs='+', help='files, folders, zip archives, or camera')
    add('--out', required=True, type=Path, metavar='DIR', help="it gets the videos' folders")
    add_estimation(parser)


def run(args: Namespace) -> None:
    from mmossar.apis.poses import each_estimated

    with plain_warnings():
        for each in each_estimated(args.videos, args.out):
            print(
                f'{printable(each.path)}: a pose in {each.found:,} of {each.frames:,} frames '
                f'({each.found / max(each.frames, 1):.0%}); tracks: {each.tracks:,}',
                flush=True,
            )
