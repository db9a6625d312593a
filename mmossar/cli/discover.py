"""Group the clips or events that a model rejects, so that you can name and enroll them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmossar.cli._answers import (
    add_model_and_inputs,
    clips_of,
    plain_warnings,
    print_json,
    printable,
)
from mmossar.utils.errors import InputError

if TYPE_CHECKING:
    from mmossar.runtime import Group, Model

SHOWN = 5  # clips of a group: enough to enroll it


def configure(parser: ArgumentParser) -> None:
    add_model_and_inputs(parser)
    add = parser.add_argument
    add('--events', action='store_true', help='the inputs are recordings: group unknown events')
    add('--out', type=Path, metavar='DIR', help="with --events, write each group's table to enroll")
    add('--animate', type=Path, metavar='DIR', help="draw each group's typical clip as a GIF")


def run(args: Namespace) -> None:
    from mmossar.runtime import load
    from mmossar.runtime.event_table import write_events

    if args.out and not args.events:
        raise InputError('--out writes tables of events. Give --events too.')
    model = load(args.model)
    with plain_warnings():
        groups = model.discover(
            args.inputs, args.layout, args.columns, events=args.events, fps=args.fps
        )
    for number, group in enumerate(groups if args.out else (), 1):
        write_events(args.out / f'group{number}.csv', group.events)
    if args.animate:
        _draw(args, model, groups)
    if args.json:
        return print_json(_as_dict(group) for group in groups)
    kind, title = ('events', 'Unknown') if args.events else ('clips', 'Rejected')
    print(f'{title} {kind}: {sum(len(g.names) for g in groups):,}. Groups: {len(groups):,}.')
    for number, group in enumerate(groups, 1):
        nearest = printable(group.nearest)
        print(f'\nGroup {number} ({kind}: {len(group.names):,}; nearest known: {nearest})')
        for name in group.names[:SHOWN]:
            print(f'  {printable(name)}')
    if groups:
        how = ', write the tables with --out DIR' * (args.events and not args.out)
        source = f'{(args.out or Path("DIR")) / "group1.csv"}' if args.events else 'CLIP ...'
        print(
            f"\nA group's most typical {kind} come first; --json lists all. To add a class{how}:\n"
            f'  mmossar enroll {args.model} LABEL {source} --out MODEL2'
        )


def _as_dict(group: 'Group') -> dict[str, Any]:
    facts = dict(typical=group.typical, **asdict(group))
    return {key: value for key, value in facts.items() if key != 'events' or value}


def _draw(args: Namespace, model: 'Model', groups: Sequence['Group']) -> None:
    from mmossar.runtime import Span
    from mmossar.runtime.event_clips import unknown_events
    from mmossar.runtime.inputs import Inputs
    from mmossar.visualization.animation import animate

    numbers = {group.indices[0]: number for number, group in enumerate(groups, 1)}
    inputs = Inputs(model.layout, args.layout, args.columns)
    pairs = unknown_events(model, inputs, args.inputs, args.fps)
    clips = (clip for _, clip in pairs) if args.events else clips_of(args, model)
    for index, clip in enumerate(clips):
        if number := numbers.get(index):
            frames = clip.poses.swapaxes(0, 1)
            title = f'Group {number}'
            span = Span(clip.name, title, title, 0.0, None, 0, 0, len(frames))
            animate(args.animate / f'group{number}.gif', frames, model.layout, [span])
