"""Make a model for a new site, from unlabelled clips recorded there."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import add_options, add_reading, check_out, import_layouts, pairs


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('model', metavar='MODEL', type=Path)
    add('source', metavar='SOURCE', help='the labelled clips that the model was fitted on')
    add('target', metavar='TARGET', nargs='+', help="the new site's clips: files or folders")
    add('--out', required=True, type=Path, metavar='MODEL2', help='may be MODEL itself')
    add_reading(parser, "the joints of TARGET's files, if they do not say and are others", fps=True)
    add('--unknown-share', type=float, metavar='SHARE', help='of TARGET (default: estimated)')
    add('--seed', type=int, default=0)
    for kind in 'method', 'schedule':
        add(f'--{kind}', metavar='NAME', help='a fragment, in place of the default one')
    add_options(parser)


def run(args: Namespace) -> None:
    from mmossar.formats import read_inputs, read_labelled
    from mmossar.runtime import load

    check_out(args.out)
    import_layouts(args, 'method', 'schedule')
    model = load(args.model)
    clips, _ = read_labelled(args.source, model.layout, fps=args.fps, columns=args.columns)
    labels, options = [clip.label for clip in clips], pairs(args.cfg_options)
    target = list(read_inputs(args.target, model.layout, args.layout, columns=args.columns))
    names = 'fps', 'unknown_share', 'seed', 'method', 'schedule'
    settings = {name: getattr(args, name) for name in names}
    model.adapt(clips, labels, target, options=options, **settings).save(args.out)
    print(f'Saved {args.out}')
