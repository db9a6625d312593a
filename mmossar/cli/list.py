"""Show the registered parts and the shipped configs."""

from argparse import ArgumentParser, Namespace

from mmossar.utils.errors import InputError

FRAGMENTS = 'methods', 'schedules', 'conditions', 'datasets', 'backbones'
FOLDERS = dict(configs='', grids='grids') | {kind: f'_base_/{kind}' for kind in FRAGMENTS}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument('kind', nargs='?', metavar='KIND', help='such as scorers or configs')


def run(args: Namespace) -> None:
    import inspect
    import textwrap

    from mmossar.engine.config import shipped
    from mmossar.registry import KINDS

    kinds = list({**KINDS, **FOLDERS})
    if args.kind:
        asked = [kind for kind in kinds if args.kind.lower() in (kind, kind.removesuffix('s'))]
        if not asked:
            raise InputError(f'{args.kind!r} is not a kind. Choose from: {", ".join(kinds)}.')
        kinds = asked
    for kind in kinds:
        print(f'{kind}:')
        for name in KINDS[kind].names() if kind in KINDS else ():
            summary = (inspect.getdoc(KINDS[kind].find(name)) or '').partition('\n')[0]
            print(f'  {name:<20} {summary.replace("``", "")}'.rstrip())
        if kind in FOLDERS:
            listed = f'configs/{FOLDERS[kind]}: {", ".join(shipped(FOLDERS[kind]))}'
            print(textwrap.fill(listed, 100, initial_indent='  ', subsequent_indent='    '))
