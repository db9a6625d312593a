"""Turn your labelled clips or annotated recordings into a calibrated model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import (
    add_options,
    add_reading,
    add_untrimmed,
    check_out,
    import_layouts,
    pairs,
)
from mmossar.utils.errors import InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        'data',
        metavar='DATA',
        help='a folder for each class, a CSV of labels, or annotations',
    )
    add('--out', required=True, type=Path, metavar='MODEL', help='such as actions.mmossar')
    add_reading(parser, 'the joints, where the files do not say', fps=True)
    add('--accept', type=float, default=0.95, help='of known actions by new people (default: 0.95)')
    add('--mirror', action='store_true', help='let each class accept its mirror image too')
    add('--negatives', nargs='+', metavar='DATA', help='clips of what is none of the actions')
    add('--false-alarms', type=float, metavar='PER_MINUTE', help='the most for `detect` to raise')
    add('--seed', type=int, default=0)
    add('--people', type=int, help='how many to watch (default: 2 if a class shows two, else 1)')
    for kind in 'method', 'backbone', 'schedule':
        add(f'--{kind}', metavar='NAME', help="a fragment, in place of the default recipe's")
    add_untrimmed(parser)
    add_options(parser)


def run(args: Namespace) -> None:
    from mmossar.formats import Recording, read_annotated, read_inputs, read_labelled

    check_out(args.out)
    import_layouts(args, 'method', 'backbone', 'schedule')
    hints, recordings = dict(fps=args.fps, columns=args.columns), list[Recording]()
    if args.trimmed:
        clips, layout = read_labelled(args.data, args.layout, **hints)
    else:
        found = read_annotated(args.data, args.layout, background=args.background, **hints)
        recordings, clips, layout = found
    if not recordings:
        _check_not_wrapped(Path(args.data), clips)
    negatives = args.negatives and list(read_inputs(args.negatives, layout, **hints))

    from mmossar.apis.fit import fit

    settings = {key: getattr(args, key) for key in ('method', 'backbone', 'schedule', 'people')}
    model = fit(
        [*recordings, *clips],
        [*(each.intervals for each in recordings), *(clip.label for clip in clips)],
        layout,
        accept=args.accept,
        seed=args.seed,
        mirror=args.mirror,
        negatives=negatives,
        false_alarms=args.false_alarms,
        options=pairs(args.cfg_options),
        **settings,
    )
    model.save(args.out)
    print(f'Saved {args.out}')


def _check_not_wrapped(data: Path, clips: list) -> None:
    """One folder of folders may be a class with its groups, or a wrapper around the classes."""
    labels, groups = ({getattr(c, key) for c in clips} - {None} for key in ('label', 'subject'))
    if len(labels) == 1 and len(groups) > 1 and (inner := data / str(*labels)).is_dir():
        raise InputError(
            f'{data} holds the one folder {inner.name}, whose folders may be classes or people. '
            f'If they are classes, give {inner}. For one class, list its files in a table.'
        )
