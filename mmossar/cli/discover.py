"""Group the clips that a model rejects, so that you can name and enroll them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mmossar.cli._answers import add_model_and_inputs, plain_warnings, print_json, printable

if TYPE_CHECKING:
    from mmossar.runtime import Group, Model

SHOWN = 5  # clips of a group: enough to enroll it


def configure(parser: ArgumentParser) -> None:
    add_model_and_inputs(parser)
    parser.add_argument(
        '--animate',
        type=Path,
        metavar='DIR',
        help="draw each group's typical clip as a GIF",
    )


def run(args: Namespace) -> None:
    from mmossar.runtime import load

    model = load(args.model)
    with plain_warnings():
        groups = model.discover(args.inputs, args.layout, args.columns)
    if args.animate:
        _draw(args, model, groups)
    if args.json:
        print_json(dict(typical=group.typical, **vars(group)) for group in groups)
        return
    print(f'Rejected clips: {sum(len(g.names) for g in groups):,}. Groups: {len(groups):,}.')
    for number, group in enumerate(groups, 1):
        nearest = printable(group.nearest)
        print(f'\nGroup {number} (clips: {len(group.names):,}; nearest known: {nearest})')
        for name in group.names[:SHOWN]:
            print(f'  {printable(name)}')
    if groups:
        print(
            f"\nA group's most typical clips come first; --json lists all. To add a class:\n"
            f'  mmossar enroll {args.model} LABEL CLIP ... --out MODEL2'
        )


def _draw(args: Namespace, model: 'Model', groups: Sequence['Group']) -> None:
    from mmossar.formats import read_inputs
    from mmossar.runtime import Span
    from mmossar.visualization.animation import animate

    numbers = {group.indices[0]: number for number, group in enumerate(groups, 1)}
    clips = read_inputs(args.inputs, model.layout, args.layout, columns=args.columns)
    for index, clip in enumerate(clips):
        if number := numbers.get(index):
            frames = clip.poses.swapaxes(0, 1)
            title = f'Group {number}'
            span = Span(clip.name, title, title, 0.0, None, 0, 0, len(frames))
            animate(args.animate / f'group{number}.gif', frames, model.layout, [span])
