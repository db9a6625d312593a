"""Read raw skeleton files into a clip store."""

from argparse import ArgumentParser, Namespace

from mmossar.cli._options import add_reading


def configure(parser: ArgumentParser) -> None:
    parser.add_argument('sources', nargs='+', metavar='SOURCE', help='a file, folder or zip')
    parser.add_argument('--out', required=True, metavar='STORE', help='such as data/ntu60')
    add_reading(parser, 'the joints, where the files do not say', fps=True)


def run(args: Namespace) -> None:
    from mmossar.datasets.prepare import prepare, summary

    store = prepare(args.sources, args.out, args.layout, fps=args.fps, columns=args.columns)
    print(summary(store))
