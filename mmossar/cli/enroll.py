"""Add a class to a model from a few clips, with no training."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._answers import clips_of
from mmossar.cli._options import add_reading, check_out
from mmossar.utils.files import updating


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('model', metavar='MODEL', type=Path)
    add('label', metavar='LABEL', help='the new class; a number if all the others are')
    add('inputs', metavar='INPUT', nargs='+', help='its clips: files, folders or a table of events')
    add('--out', required=True, type=Path, metavar='MODEL2', help='may be MODEL itself')
    add_reading(parser, "the joints of files that do not say, if not the model's", fps=True)


def run(args: Namespace) -> None:
    from mmossar.runtime import load

    check_out(args.out)
    with updating(args.out):
        model, label = load(args.model), args.label
        numbered = not any(isinstance(known, str) for known in model.labels)
        if numbered and label.removeprefix('-').isdecimal():
            label = int(label)
        model.enroll(label, clips_of(args, model)).save(args.out)
    print(f'Saved {args.out}, which now knows {label}: {len(model.labels):,} classes in all.')
